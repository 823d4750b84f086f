//! Reading from HDFS, building into it, and `upload`.

use crate::support::java::{CLUSTER, Cluster};

const BUILD: &str = r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --timestamp $TIME --splits hex:24"#;

/// The path, mode, owner and time of all that is below `path`.
fn listing(cluster: &Cluster, path: &str) -> Vec<Vec<String>> {
    cluster.ask(&["list", path]).iter().map(|line| line.split('\t').map(Into::into).collect()).collect()
}

#[test]
fn a_build_reads_from_hdfs_and_streams_into_it() {
    let shell = CLUSTER.shell();
    // Row groups and stripes of several read-ahead pieces.
    shell.python(r#""$ROOT/scripts/make_ledger.py" in/a 300000 --files 1"#);
    shell.python(r#""$ROOT/scripts/make_ledger.py" in/b 300000 --files 1 --format orc --seed 2"#);
    CLUSTER.ask(&["copy-in", &shell.path("in"), "/tmp/export"]);
    let flags = r#"--rowkey "$KEY" --timestamp $TIME --splits hex:5 --compression lz4 --memory 128MiB"#;
    shell.run(&format!("hfilegen build in --out local {flags}")).ok();
    let printed = shell
        .run(&format!("hfilegen build '{}/tmp/export/*' --out $HOME_URL/streamed {flags}", CLUSTER.hdfs))
        .ok()
        .stdout;
    assert!(printed.contains("hbase completebulkload -Dcreate.table=no hdfs://"), "{printed}");
    assert_eq!(shell.list(""), ["in", "local"]);

    CLUSTER.ask(&["copy-out", "/user/alice/streamed", &shell.path("copied")]);
    shell.run("diff -r local/table copied/table").ok();
    assert_eq!(shell.run("hfilegen inspect --check $HOME_URL/streamed").ok().lines().len(), 5);
    assert!(listing(&CLUSTER, "/user/alice/streamed").iter().all(|entry| ["600", "711"].contains(&entry[1].as_str())));
}

#[test]
fn a_second_upload_sends_only_what_is_missing_or_damaged() {
    let shell = CLUSTER.shell();
    shell.run(&format!("{BUILD} --out out")).ok();
    let upload = || shell.run("hfilegen upload out $HOME_URL/again/day --json").ok().json();
    assert_eq!(upload()["files_sent"], 24);
    let before = listing(&CLUSTER, "/user/alice/again/day/table/d");
    assert!(before.iter().all(|file| file[1..3] == ["600", "alice"]));
    assert_eq!(upload()["files_sent"], 0);

    CLUSTER.ask(&["delete", &before[3][0]]);
    CLUSTER.ask(&["damage", &before[7][0]]);
    assert_eq!(upload()["files_sent"], 2);
    let after = listing(&CLUSTER, "/user/alice/again/day/table/d");
    assert_eq!(before.iter().zip(&after).filter(|(before, after)| before == after).count(), 22);
    CLUSTER.ask(&["copy-out", "/user/alice/again", &shell.path("copied")]);
    assert_eq!(shell.list("copied"), ["day"]);
    shell.run("diff -r out copied/day").ok();

    shell
        .run(&format!("{BUILD} --out other --compression none; hfilegen upload other $HOME_URL/again/day"))
        .fails(2, &["something other than this build"]);
}

#[test]
fn an_upload_that_fails_publishes_nothing_and_goes_on_later() {
    let shell = CLUSTER.shell();
    shell.run(&format!("{BUILD} --out out; cp -r out good")).ok();
    let last = shell.manifest("out")["tables"][0]["families"][0]["files"][23]["name"].as_str().unwrap().to_owned();
    shell.run(&format!("printf X | dd of=out/table/d/{last} bs=1 seek=50 conv=notrunc")).ok();
    shell.run("hfilegen upload out $HOME_URL/resumed/day").fails(1, &[&last, "not those that were built"]);
    assert!(listing(&CLUSTER, "/user/alice/resumed").iter().all(|entry| entry[0].contains("/.day.uploading-")));

    let resumed = shell.run("hfilegen upload good $HOME_URL/resumed/day --json").ok().json();
    assert_eq!([&resumed["files_sent"], &resumed["files_kept"]], [1, 23]);
    assert!(listing(&CLUSTER, "/user/alice/resumed").iter().all(|entry| !entry[0].contains("/.")));
}

#[test]
fn access_is_private_unless_the_group_is_let_in() {
    let shell = CLUSTER.shell();
    shell.run(&format!("{BUILD} --out out; hfilegen upload out $HOME_URL/shared/day --group-access")).ok();
    assert!(listing(&CLUSTER, "/user/alice/shared").iter().all(|entry| ["660", "771"].contains(&entry[1].as_str())));
    shell
        .run(&format!("hfilegen upload out {}/user/bob/day", CLUSTER.hdfs))
        .fails(3, &["Permission denied", "/user/bob"]);
}

#[test]
fn a_full_quota_leaves_nothing_on_hdfs() {
    let shell = CLUSTER.shell();
    shell.run(&format!("{BUILD} --out $HOME_URL/full/first")).ok();
    CLUSTER.ask(&["delete", "/user/alice/full/first"]);
    CLUSTER.ask(&["space-quota", "/user/alice/full", "1000"]);
    shell.run(&format!("{BUILD} --out $HOME_URL/full/second")).fails(3, &["quota", "Free some space"]);
    assert_eq!(listing(&CLUSTER, "/user/alice/full").len(), 0);
}

#[test]
fn an_upload_follows_a_failover_and_outlasts_a_datanodes_restart() {
    let cluster = Cluster::start("ha", &["ha", "hdfs-only"]);
    let shell = cluster.shell();
    assert_eq!(cluster.hdfs, "hdfs://ns1");
    shell.run(&format!("{BUILD} --out out; hfilegen upload out hdfs://ns1/user/alice/before")).ok();
    cluster.ask(&["fail-over"]);
    cluster.ask(&["stop-datanode"]);
    let mut upload = shell.command("hfilegen upload out hdfs:///user/alice/after 2>log").spawn().unwrap();
    shell.run("for _ in $(seq 600); do grep -qs 'trying again' log && exit; sleep 0.1; done; false").ok();
    cluster.ask(&["start-datanode"]);
    assert!(upload.wait().unwrap().success(), "{}", shell.read("log"));
    cluster.ask(&["copy-out", "/user/alice/after", &shell.path("copied")]);
    shell.run("diff -r out copied").ok();
}

#[test]
fn the_libraries_log_shows_only_when_asked_for() {
    let get = |flags: &str| {
        CLUSTER.shell().run(&format!("hfilegen get --cluster $CONF --table absent --key k {flags}")).stderr
    };
    assert!(get("-v").contains("zookeeper_client") && !get("").contains("zookeeper_client"));
}
