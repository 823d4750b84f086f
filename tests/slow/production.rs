//! Clusters that are set up as production's are: quotas, ACLs, labels, peers, other file systems, a clock of their own.

use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::support::java::{Cluster, await_that, with_rows};
use crate::support::scenarios::{assert_loaded, field};
use crate::support::*;

const LOAD: &str = "hfilegen load out --cluster $CONF --staging $HOME_URL/bulk";
const PUT: &str = "hfilegen put out --cluster $CONF";
/// Quotas that take effect within seconds.
const QUOTAS: [&str; 8] = [
    "hbase.quota.enabled=true",
    "hbase.quota.refresh.period=1000",
    "hbase.master.quotas.observer.chore.delay=500",
    "hbase.master.quotas.observer.chore.period=500",
    "hbase.regionserver.quotas.fs.utilization.chore.delay=500",
    "hbase.regionserver.quotas.fs.utilization.chore.period=500",
    "hbase.regionserver.quotas.region.size.reporting.chore.period=500",
    "hbase.regionserver.quotas.policy.refresher.chore.period=500",
];

/// Alice may do and see all. Bob and Carol see every label, and have no rights yet.
static GUARDED: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start("guarded", &[&QUOTAS[..], &["acls", "labels"]].concat());
    cluster.ask(&["grant", "alice"]);
    for user in ["alice", "bob", "carol"] {
        await_that("labels can be given", || cluster.try_ask(&["give-label", user, "system"]).is_ok());
        cluster.ask(&["grant-on", user, "R", "hbase:labels"]);
    }
    cluster
});

/// Creates the table, and builds `rows` rows for it into `out`.
fn built_for(cluster: &Cluster, table: &str, family: &str, rows: usize) -> Shell {
    cluster.ask(&["create", table, "", family]);
    let shell = with_rows(cluster.shell(), rows);
    shell.run(&format!("hfilegen build $SOURCE --table {table} --timestamp $TIME --out out")).ok();
    shell
}

fn values(cluster: &Cluster, table: &str) -> Vec<String> {
    cluster.ask(&["scan", table]).iter().map(|cell| field(cell, 4).into()).collect()
}

#[test]
fn under_quotas_files_load_and_stay_private() {
    let shell = built_for(&GUARDED, "quota", "d", 3);
    shell.run("hfilegen upload out $HOME_URL/quota/day").ok();
    let modes: Vec<String> = GUARDED.ask(&["list", "/user/alice/quota"]).iter().map(|it| field(it, 1).into()).collect();
    let load = "hfilegen load out --cluster $CONF --staging $HOME_URL/quota/day";
    GUARDED.ask(&["set-mode", "/user/alice/quota", "700"]);
    shell.run(load).fails(2, &[&format!("chmod go+x {}/user/alice/quota\n", GUARDED.hdfs)]);
    GUARDED.ask(&["set-mode", "/user/alice/quota", "711"]);
    shell.run(load).ok();
    assert_loaded(&shell, &GUARDED, "quota");
    assert_eq!(modes, ["711", "600", "711", "711", "600"]);

    GUARDED.ask(&["create", "quota_copied", "HexStringSplit:2", "d"]);
    shell.run("hfilegen build $SOURCE --table quota_copied --out $HOME_URL/quota/built").ok();
    shell.run("hfilegen load $HOME_URL/quota/built --cluster $CONF").ok();
    assert_eq!(values(&GUARDED, "quota_copied"), ["v0000", "v0001", "v0002"]);
}

#[test]
fn a_space_quota_that_is_used_up_is_a_refusal_at_once() {
    let shell = built_for(&GUARDED, "full", "d", 3);
    GUARDED.ask(&["put-now", "full", "a", "x"]);
    GUARDED.ask(&["flush", "full"]);
    GUARDED.ask(&["limit-space", "full", "100"]);
    await_that("the quota is in force", || GUARDED.try_ask(&["put-now", "full", "a", "x"]).is_err());
    for command in [PUT, LOAD] {
        shell.run(&format!("timeout 60 {command}")).fails(2, &["SpaceLimitingException"]);
    }
    assert_eq!(values(&GUARDED, "full"), ["x"]);
}

#[test]
fn a_user_who_reads_only_some_columns_or_none_cannot_pass_the_check() {
    for (table, early_out) in [("by_qualifier", "true"), ("no_early_out", "false")] {
        let shell = built_for(&GUARDED, table, "d", 3).with("HADOOP_USER_NAME", "bob");
        GUARDED.ask(&["set-on-table", table, "hbase.security.access.early_out", early_out]);
        GUARDED.ask(&["put", table, "k0001", "d", "v", "5", "booked"]);
        GUARDED.ask(&["grant-on", "bob", "WC", table]);
        if early_out == "true" {
            GUARDED.ask(&["grant-on", "bob", "R", table, "d", "another"]);
        }
        let get = format!("hfilegen get --cluster $CONF --table {table} --key k0001");
        for command in [PUT, "hfilegen verify out --cluster $CONF", &get] {
            shell.run(command).fails(2, &["lacks READ on the whole"]);
        }
        assert_eq!(values(&GUARDED, table), ["booked"]);
        GUARDED.ask(&["grant-on", "bob", "R", table, "d"]);
        shell.run(PUT).fails(1, &["k0001"]);
    }
}

#[test]
fn a_user_from_whom_labels_may_hide_rows_cannot_pass_the_check() {
    let shell = built_for(&GUARDED, "labelled", "d", 3);
    GUARDED.ask(&["give-label", "eve", "secret"]);
    await_that("the label is known", || GUARDED.try_ask(&["put-now", "labelled", "k0001", "booked", "secret"]).is_ok());
    GUARDED.ask(&["grant-on", "dave", "RWC", "labelled"]);
    let as_dave = format!("HADOOP_USER_NAME=dave {PUT}");
    shell.run(&as_dave).fails(2, &["visibility labels", "set_auths"]);
    GUARDED.ask(&["grant-on", "dave", "R", "hbase:labels"]);
    shell.run(&as_dave).fails(2, &["visibility labels"]);
    shell.run(PUT).fails(1, &["k0001"]);
    assert_eq!(values(&GUARDED, "labelled"), ["booked"]);
}

#[test]
fn a_cluster_that_denies_access_stops_the_others() {
    let (open, shell) = (Cluster::start("open", &[]), built_for(&GUARDED, "denied", "d", 3));
    open.ask(&["create", "denied", "", "d"]);
    let shell = shell.with("HADOOP_USER_NAME", "carol").with("OPEN", &open.conf);
    let put = "hfilegen put out --cluster $OPEN --cluster $CONF";
    shell.run(put).fails(2, &["AccessDenied"]);
    GUARDED.ask(&["grant-on", "carol", "RC", "denied"]);
    shell.run(put).fails(2, &["lacks WRITE"]);
    shell
        .run("hfilegen load out --cluster $CONF --staging hdfs:///tmp/carol --on-existing overwrite")
        .fails(2, &["lacks WRITE"]);
    assert_eq!(values(&open, "denied").len(), 0);

    let create = "hfilegen put $SOURCE --table not_hers --create-table --cluster $OPEN --cluster $CONF";
    shell.run(create).fails(2, &["lacks CREATE"]);
    assert!(open.try_ask(&["describe", "not_hers"]).is_err());
}

#[test]
fn peers_that_the_user_may_not_list_count_as_unnamed() {
    let shell = built_for(&GUARDED, "unlisted", "d,REPLICATION_SCOPE=1", 3).with("HADOOP_USER_NAME", "bob");
    GUARDED.ask(&["grant-on", "bob", "RWC", "unlisted"]);
    shell.run(PUT).fails(2, &["without ADMIN", "--allow-unnamed-peers"]);
    // This cluster replicates no bulk loads, so none is missed.
    let loaded = shell.run("hfilegen load out --cluster $CONF --staging hdfs:///user/bob/bulk").ok();
    assert!(loaded.stderr.contains("gets none of the files"), "{}", loaded.stderr);
    assert_loaded(&shell, &GUARDED, "unlisted");
}

#[test]
fn a_throttle_below_the_size_of_a_batch_is_met() {
    let cluster = Cluster::of_version("2.4.18", "throttled", &QUOTAS);
    let shell = built_for(&cluster, "throttled", "d", 1500);
    await_that("the throttle is set", || cluster.try_ask(&["throttle", "throttled", "300"]).is_ok());
    cluster.ask(&["put-now", "throttled", "k0000", "v0000"]);
    // The servers' refresh of their quotas.
    std::thread::sleep(Duration::from_secs(5));
    cluster.write_conf(&shell, "hasty", &[("hbase.client.operation.timeout", "20000")]);
    let started = Instant::now();
    shell.run("hfilegen put out --cluster hasty").ok();
    assert!(started.elapsed() > Duration::from_secs(4), "the throttle was not in force");
    assert_eq!(values(&cluster, "throttled").len(), 1500);
}

#[test]
fn each_named_peer_is_loaded_once_and_no_other_is_touched_in_silence() {
    let sources = Shell::new();
    let dir = format!("hbase.replication.conf.dir={}", sources.path(""));
    let start = |name: &str| {
        let id = format!("hbase.replication.cluster.id={name}");
        Cluster::start(name, &["hbase.replication.bulkload.enabled=true", &id, &dir])
    };
    let (source, peer) = (start("source"), start("peer"));
    // The peer fetches files from the source's HDFS with this config.
    sources.run(&format!("cp -r {} source", source.conf)).ok();
    let port = peer.setting("hbase.zookeeper.property.clientPort");
    // Not as the peer's own config spells it.
    source.ask(&["add-peer", "standby", &format!("localhost:{port}:/hbase")]);
    peer.ask(&["create", "orders", "", "d"]);
    let shell = built_for(&source, "orders", "d,REPLICATION_SCOPE=1", 3);
    // Only the servers know that they replicate bulk loads.
    source.write_conf(&shell, "client", &[("hbase.replication.bulkload.enabled", "")]);
    let load = "hfilegen load out --cluster client --staging $HOME_URL/bulk";
    let and_peer = format!("--cluster {} --staging {}/user/alice/bulk", peer.conf, peer.hdfs);
    // What HBase's own tool loads arrives after all that the one region has logged before.
    let await_replication = |mark: &str| {
        shell.parquet(&format!("{mark}/0"), &[("k", texts([mark]))]);
        shell.run(&format!("hfilegen build {mark} --rowkey '${{k}}' --out $HOME_URL/{mark}")).ok();
        shell.run(&format!("hbase completebulkload $HOME_URL/{mark}/table orders")).ok();
        await_that("the peer has the file", || values(&peer, "orders").contains(&mark.into()));
    };

    peer.ask(&["put", "orders", "k0001", "d", "v", "5", "booked"]);
    shell.run(&format!("{load} {and_peer} --on-existing keep")).ok();
    await_replication("y");
    assert_eq!(values(&source, "orders"), ["v0000", "v0001", "v0002", "y"]);
    assert_eq!(values(&peer, "orders"), ["v0000", "booked", "v0002", "y"]);

    shell.parquet("in/0", &[("k", texts(["m"])), ("v", texts(["more"]))]);
    shell.run("rm -r out; hfilegen build $SOURCE --table orders --timestamp $TIME --out out").ok();
    for command in [load, PUT] {
        shell.run(command).fails(2, &["`standby`", "not named", "--allow-unnamed-peers"]);
    }
    assert_eq!(values(&source, "orders").len(), 4);
    let allowed = shell.run(&format!("{load} --allow-unnamed-peers")).ok();
    assert!(allowed.stderr.contains("`standby`"), "{}", allowed.stderr);
    await_replication("z");
    assert_eq!([&source, &peer].map(|cluster| values(cluster, "orders").contains(&"more".into())), [true, false]);

    // The second run has only the source left to load, and still names both.
    let run =
        format!("hfilegen run $SOURCE --table orders --work work --cluster client --staging $HOME_URL/bulk {and_peer}");
    shell.parquet("in/0", &[("k", texts(["n"])), ("v", texts(["next"]))]);
    source.ask(&["set-on-table", "orders", "hbase.hstore.blockingStoreFiles", "1"]);
    shell.run(&format!("{run} --max-wait 0s")).fails(3, &["files or more"]);
    assert!(values(&peer, "orders").contains(&"next".into()));
    shell.run(&format!("{run} --max-files 100")).ok();
    assert_eq!([&source, &peer].map(|cluster| values(cluster, "orders").contains(&"next".into())), [true, true]);
}

#[test]
fn files_are_copied_into_an_encryption_zone() {
    let cluster = Cluster::start("zone", &["zone"]);
    let shell = built_for(&cluster, "zoned", "d", 3);
    shell.run(LOAD).ok();
    assert_loaded(&shell, &cluster, "zoned");
    assert!(cluster.ask(&["list", "/user/alice/bulk"]).iter().all(|entry| !entry.contains("/zoned/d/")));

    cluster.ask(&["set-mode", "/user/hbase", "777"]);
    let inside = "hfilegen run $SOURCE --table zoned --work work --cluster $CONF --staging hdfs:///user/hbase/bulk";
    shell.run(inside).fails(2, &["/user/hbase/bulk", "in an HDFS encryption zone"]);
}

#[test]
fn a_load_goes_on_after_a_split_where_hbases_files_are_not_on_plain_hdfs() {
    let cluster = Cluster::start("viewfs", &["viewfs"]);
    let shell = built_for(&cluster, "mounted", "d", 100);
    cluster.ask(&["set-trap", "mounted", "before", "0"]);
    let load = shell.command(LOAD).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    cluster.ask(&["await-trap"]);
    cluster.ask(&["split", "mounted", "k0050"]);
    cluster.ask(&["release-trap"]);
    Outcome::from(load.wait_with_output().unwrap()).ok();
    assert_loaded(&shell, &cluster, "mounted");
    shell.run("hfilegen load out --cluster $CONF --staging here").fails(2, &["cannot read a local directory"]);
}

#[test]
fn a_timestamp_ahead_of_the_clusters_clock_is_waited_for_or_refused() {
    let cluster = Cluster::start("behind", &["clock=-600000"]);
    cluster.ask(&["create", "clock", "", "d"]);
    let shell = with_rows(cluster.shell(), 1);
    let run = "hfilegen run $SOURCE --table clock --timestamp now --cluster $CONF --staging $HOME_URL/bulk --work work";
    // The export's own time, which is the default, came from this host's clock too.
    let by_default = "hfilegen put $SOURCE --table clock --cluster $CONF";
    for command in [run, by_default, &format!("{by_default} --timestamp now")] {
        shell.run(command).fails(2, &["ahead of the clock"]);
    }
    assert_eq!(values(&cluster, "clock").len(), 0);

    cluster.ask(&["set-clock", "-20000"]);
    await_that("the servers have reported", || shell.run(&format!("{by_default} --timestamp now")).code == 0);
    cluster.ask(&["put-now", "clock", "k0000", "updated"]);
    assert_eq!(values(&cluster, "clock"), ["updated"]);
}
