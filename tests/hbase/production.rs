//! Tables and client configs as production has them, on a plain cluster.

use std::net::TcpListener;

use crate::support::java::{CLUSTER, STANDBY, with_rows};
use crate::support::scenarios::{assert_loaded, field};
use crate::support::*;

const LOAD: &str = "hfilegen load out --cluster $CONF --staging $HOME_URL/production";
const PUT: &str = "hfilegen put out --cluster $CONF";

/// Creates the table, and builds `rows` rows for it into `out`.
fn built_for(table: &str, family: &str, rows: usize) -> Shell {
    CLUSTER.ask(&["create", table, "", family]);
    let shell = with_rows(CLUSTER.shell(), rows);
    shell.run(&format!("hfilegen build $SOURCE --table {table} --timestamp $TIME --out out")).ok();
    shell
}

fn is_empty(table: &str) -> bool {
    CLUSTER.ask(&["scan", table]).is_empty()
}

fn calls(table: &str, kind: &str) -> Vec<String> {
    CLUSTER.ask(&["calls", table]).into_iter().filter(|call| field(call, 0) == kind).collect()
}

#[test]
fn a_client_that_is_to_use_tls_sends_nothing_in_the_clear() {
    let shell = built_for("tls", "d", 3);
    for setting in ["hbase.client.netty.tls.enabled", "hbase.zookeeper.property.client.secure"] {
        CLUSTER.write_conf(&shell, "tls", &[(setting, "TRUE")]);
        shell.run("hfilegen put out --cluster tls").fails(2, &[setting, "TLS"]);
    }
    let address = format!("zk://127.0.0.1:{}/hbase", CLUSTER.setting("hbase.zookeeper.property.clientPort"));
    shell.run(&format!("HADOOP_CONF_DIR=tls hfilegen put out --cluster {address}")).fails(2, &["TLS"]);
    assert!(is_empty("tls"));
}

#[test]
fn a_phoenix_table_takes_only_a_job_that_writes_its_layout() {
    let shell = built_for("phoenix", "d", 3);
    CLUSTER.ask(&[
        "set-on-table",
        "phoenix",
        "coprocessor$1",
        "|org.apache.phoenix.coprocessor.ScanRegionObserver|805306366|",
    ]);
    let run = "hfilegen run $SOURCE --table phoenix --cluster $CONF --staging $HOME_URL/production --work work";
    for command in [LOAD, PUT, run, "hfilegen verify out --cluster $CONF --repair"] {
        shell.run(command).fails(2, &["Phoenix table", "phoenix_layout"]);
    }
    assert!(is_empty("phoenix"));
    shell.run(&format!("rm -r out; hfilegen build $SOURCE --table phoenix --phoenix-layout --out out; {LOAD}")).ok();
    assert_loaded(&shell, &CLUSTER, "phoenix");
}

#[test]
fn a_missing_or_disabled_table_is_a_refusal_and_no_outage() {
    let shell = built_for("disabled", "d", 3);
    shell
        .run("hfilegen get --cluster $CONF --table no_such_table --key k")
        .fails(2, &["there is no table no_such_table"]);
    CLUSTER.ask(&["disable", "disabled"]);
    STANDBY.ask(&["create", "disabled", "", "d"]);
    shell.run(&format!("{PUT} --cluster {}", STANDBY.conf)).fails(2, &["not enabled"]);
    assert_eq!(STANDBY.ask(&["scan", "disabled"]).len(), 0);
}

#[test]
fn a_staging_dir_that_is_closed_to_us_stops_every_cluster() {
    let shell = built_for("closed_staging", "d", 3);
    STANDBY.ask(&["create", "closed_staging", "", "d"]);
    let standby = format!("--cluster {} --staging {}/user/bob/bulk", STANDBY.conf, STANDBY.hdfs);
    shell.run(&format!("{LOAD} {standby}")).fails(2, &["--staging", "Permission denied", "/user/bob"]);
    assert!(is_empty("closed_staging"));
}

#[test]
fn a_loaded_marker_hides_its_column_from_a_read_of_an_earlier_time() {
    CLUSTER.ask(&["create", "markers", "", "d,TTL=2000000000"]);
    CLUSTER.ask(&["put", "markers", "a", "d", "v", "5", "deleted", "b", "d", "v", "5", "kept"]);
    CLUSTER.ask(&["flush", "markers"]);
    let shell = CLUSTER.shell();
    shell.parquet("in/0", &[("k", texts(["a"])), ("v", texts(["NULL"]))]);
    let build = "hfilegen build in --rowkey '${k}' --on-null delete";
    shell.run(&format!("{build} --table markers --timestamp $TIME --out $HOME_URL/markers")).ok();
    shell.run("hbase completebulkload $HOME_URL/markers/markers markers").ok();
    assert_eq!(CLUSTER.ask(&["rows-before", "markers", "100"]), ["b\tv"]);

    // The file's time range starts in 1970, and none of its cells has expired.
    CLUSTER.ask(&["create", "markers_ttl", "", "d,TTL=86400"]);
    shell.run(&format!("{build} --table markers_ttl --timestamp now --out out; {LOAD}")).ok();
    assert_eq!(CLUSTER.ask(&["scan", "markers_ttl"]).len(), 1);
}

#[test]
fn puts_are_as_durable_as_the_table_asks_and_always_reach_the_wal() {
    for (table, setting, sent) in [("fsynced", "FSYNC_WAL", "USE_DEFAULT"), ("unlogged", "SKIP_WAL", "SYNC_WAL")] {
        let shell = built_for(table, "d", 3);
        CLUSTER.ask(&["set-on-table", table, "DURABILITY", setting]);
        CLUSTER.ask(&["watch", table, "0", "0"]);
        shell.run(PUT).ok();
        assert_eq!(calls(table, "batch"), [format!("batch\t3\t{sent}")]);
        assert_loaded(&shell, &CLUSTER, table);
    }
}

#[test]
fn a_scan_gets_past_more_deleted_rows_than_one_call_has_time_for() {
    let shell = built_for("deleted", "d,hbase.cells.scanned.per.heartbeat.check=10", 3);
    shell.run(PUT).ok();
    CLUSTER.ask(&["delete-many", "deleted", "a", "500"]);
    CLUSTER.ask(&["watch", "deleted", "0", "10"]);
    CLUSTER.write_conf(&shell, "hasty", &[("hbase.rpc.timeout", "3000"), ("hbase.client.operation.timeout", "15000")]);
    let found = shell.run("hfilegen get --cluster hasty --table deleted --start a").ok();
    assert_eq!(found.stdout, "k0000\n  d:v  v0000\nk0001\n  d:v  v0001\nk0002\n  d:v  v0002\n");
}

#[test]
fn rows_larger_than_a_reply_are_read_whole() {
    CLUSTER.ask(&["create", "wide", "", "d"]);
    let (shell, value) = (CLUSTER.shell(), "x".repeat(3 << 20));
    for row in ["a", "b"] {
        (0..5).for_each(|column| drop(CLUSTER.ask(&["put", "wide", row, "d", &format!("q{column}"), "5", &value])));
    }
    CLUSTER.ask(&["put", "wide", "c", "d", "q", "5", "small"]);
    let found = shell.run("hfilegen get --cluster $CONF --table wide --start a --json").ok().json();
    let rows = found["clusters"][0]["rows"].as_array().unwrap().iter();
    assert_eq!(rows.map(|row| row["cells"].as_object().unwrap().len()).collect::<Vec<_>>(), [5, 5, 1]);
}

#[test]
fn a_busy_region_gets_smaller_batches_and_meta_is_left_alone() {
    let searches_of_meta = |table: &str, refusals: &str| {
        let shell = built_for(table, "d", 800);
        CLUSTER.ask(&["watch", table, refusals, "0"]);
        shell.run(PUT).ok();
        assert_loaded(&shell, &CLUSTER, table);
        calls(table, "meta").len()
    };
    assert_eq!(searches_of_meta("busy", "3"), searches_of_meta("idle", "0"));
    let sizes: Vec<usize> = calls("busy", "batch").iter().map(|call| field(call, 1).parse().unwrap()).collect();
    assert!(sizes[..4].is_sorted_by(|before, after| *after <= before / 2), "{sizes:?}");
}

#[test]
fn a_region_that_has_moved_is_looked_up_alone() {
    CLUSTER.ask(&["create", "moved", "HexStringSplit:4", "d"]);
    let shell = with_rows(CLUSTER.shell(), 4000);
    shell.run("hfilegen build $SOURCE --table moved --timestamp $TIME --out out").ok();
    CLUSTER.ask(&["watch", "moved", "0", "0"]);
    let mut put = shell.command(&format!("{PUT} --max-rate 300 >log 2>&1")).spawn().unwrap();
    java::await_that("a batch is written", || !calls("moved", "batch").is_empty());
    CLUSTER.ask(&["watch", "moved", "0", "0"]);
    CLUSTER.ask(&["split", "moved", "k3000"]);
    assert!(put.wait().unwrap().success(), "{}", shell.read("log"));
    assert_loaded(&shell, &CLUSTER, "moved");
    assert!(calls("moved", "meta").contains(&"meta\tmoved,c0000000,\tmoved ,,".into()), "{:?}", calls("moved", "meta"));
}

#[test]
fn a_tables_or_a_familys_own_limit_on_files_decides_when_a_load_waits() {
    const SETTING: &str = "hbase.hstore.blockingStoreFiles";
    for (table, family) in [("crowded_table", "d".to_owned()), ("crowded_family", format!("d,{SETTING}=2"))] {
        let shell = built_for(table, &family, 3);
        CLUSTER.ask(&["set-on-table", table, SETTING, if family == "d" { "2" } else { "100" }]);
        for row in ["a", "b"] {
            CLUSTER.ask(&["put", table, row, "d", "v", "5", "x"]);
            CLUSTER.ask(&["flush", table]);
        }
        shell.run(&format!("{LOAD} --max-wait 0s")).fails(3, &["2 files or more"]);
        assert_eq!(CLUSTER.ask(&["scan", table]).len(), 2);
    }
}

#[test]
fn cells_past_the_ttl_are_loaded_where_min_versions_keeps_them() {
    let shell = built_for("kept_versions", "d,TTL=60,MIN_VERSIONS=1,VERSIONS=2", 3);
    shell
        .run("rm -r out; hfilegen build $SOURCE --table kept_versions --timestamp $TIME --cluster $CONF --out out")
        .ok();
    shell.run(LOAD).ok();
    assert_loaded(&shell, &CLUSTER, "kept_versions");
}

#[test]
fn clients_use_the_zookeeper_that_is_set_aside_for_them() {
    let (shell, silent) = (built_for("client_quorum", "d", 3), TcpListener::bind("127.0.0.1:0").unwrap());
    let settings = [
        ("hbase.zookeeper.quorum", &*silent.local_addr().unwrap().to_string()),
        ("hbase.client.zookeeper.quorum", "127.0.0.1"),
    ];
    CLUSTER.write_conf(&shell, "clients", &settings);
    shell.run("hfilegen put out --cluster clients").ok();
    assert_loaded(&shell, &CLUSTER, "client_quorum");
}

#[test]
fn a_cluster_with_no_core_site_is_staged_on_its_own_hdfs() {
    let shell = built_for("own_hdfs", "d", 3);
    STANDBY.ask(&["create", "own_hdfs", "", "d"]);
    STANDBY.write_conf(&shell, "standby", &[("fs.defaultFS", "")]);
    let both =
        "--cluster $CONF --staging hdfs:///user/alice/first --cluster standby --staging hdfs:///user/alice/second";
    shell.run(&format!("unset HADOOP_CONF_DIR; hfilegen load out {both}")).ok();
    assert!(STANDBY.try_ask(&["list", "/user/alice/second"]).is_ok());
    assert!(CLUSTER.try_ask(&["list", "/user/alice/second"]).is_err());
    assert_loaded(&shell, &STANDBY, "own_hdfs");

    STANDBY.write_conf(&shell, "standby", &[("fs.defaultFS", ""), ("hbase.rootdir", "")]);
    shell.run(&format!("unset HADOOP_CONF_DIR; hfilegen load out {both}")).fails(2, &["no name service"]);
}

#[test]
fn a_manifest_whose_key_range_is_not_its_files_loads_nothing() {
    let shell = CLUSTER.shell();
    shell.run(r#"cp -r "$FIXTURES/build-v1" out; cd out; for it in ledger.*; do mv $it flipped.${it#*.}; done"#).ok();
    let manifest = shell.read("out/manifest.json").replace("ledger:", "flipped:");
    shell.write("out/manifest.json", manifest.replace(r#""last_row": "7a99"#, r#""last_row": "6a99"#));
    for command in [LOAD, PUT] {
        shell.run(&format!("{command} --create-table")).fails(1, &["other rows than the manifest says"]);
    }
    assert!(CLUSTER.try_ask(&["describe", "flipped:orders"]).is_err());
}

#[test]
fn a_family_with_a_ttl_takes_only_a_stated_timestamp() {
    CLUSTER.ask(&["create", "expiring", "", "d,TTL=86400"]);
    let shell = with_rows(CLUSTER.shell(), 3);
    shell.run("hfilegen build $SOURCE --table expiring --out out").ok();
    for command in [LOAD, PUT, "hfilegen verify out --cluster $CONF --repair"] {
        shell.run(command).fails(2, &["--timestamp", "TTL of 86400 s"]);
    }
    shell.run("hfilegen verify out --cluster $CONF").fails(1, &[]);
    shell.run(&format!("rm -r out; hfilegen build $SOURCE --table expiring --timestamp now --out out; {LOAD}")).ok();
    assert_loaded(&shell, &CLUSTER, "expiring");
}
