//! `load`, `put` and `get`, read back with the Java client.

use serde_json::Value;

use crate::support::java::{CLUSTER, STANDBY};
use crate::support::scenarios::*;
use crate::support::*;

const LOAD: &str = "hfilegen load out --cluster $CONF --staging $HOME_URL/bulk --json";

fn of_table(result: &Value, name: &str) -> Value {
    result["clusters"][0]["tables"][name].clone()
}

#[test]
fn parquet_becomes_a_new_table_and_its_index_and_a_second_load_does_nothing() {
    let shell = CLUSTER.shell();
    load_a_new_table(&shell, &CLUSTER, "fresh:orders", "");
    assert!(CLUSTER.ask(&["describe", "fresh:orders"])[0].contains("COMPRESSION => 'GZ'"));
    let again = of_table(&shell.run(LOAD).ok().json(), "fresh:orders");
    assert_eq!([&again["files_loaded"], &again["files_already_loaded"], &again["same"]], [0, 4, 2000]);
}

/// Makes a table of three regions, with settings that are not the defaults. Gives the flags of a job for it.
fn live_table(name: &str) -> String {
    let family = "d,COMPRESSION=snappy,DATA_BLOCK_ENCODING=DIFF,BLOOMFILTER=ROWCOL,TTL=86400";
    CLUSTER.ask(&["create", name, "HexStringSplit:3", family]);
    format!(r#""$FIXTURES/ledger" --rowkey "$KEY" --table {name}"#)
}

#[test]
fn a_build_takes_its_regions_and_settings_from_the_live_table() {
    let (shell, source) = (CLUSTER.shell(), live_table("live"));
    for cluster in [
        "$CONF".into(),
        format!("zk://127.0.0.1:{}/hbase", CLUSTER.setting("hbase.zookeeper.property.clientPort")),
        format!("hbase://{}", CLUSTER.setting("hbase.masters")),
    ] {
        shell.build(&format!("{source} --cluster {cluster} --timestamp now"));
        let files = shell.run("hfilegen inspect out --json").ok().json()["files"].clone();
        assert_eq!(
            ["compression", "encoding", "bloom"].map(|name| files[2][name].clone()),
            ["SNAPPY", "DIFF", "ROWCOL"],
            "{cluster}"
        );
        assert_eq!(files.as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_family_that_the_live_table_lacks_or_cells_past_its_ttl_are_refused() {
    let (shell, source) = (CLUSTER.shell(), live_table("live_ttl"));
    shell.refuses(&format!("{source} --cluster $CONF --family dd"), 2, &["no family `dd`"]);
    shell.refuses(&format!("{source} --cluster $CONF --timestamp $TIME"), 2, &["TTL"]);
    shell.build(&format!("{source} --timestamp $TIME"));
    shell.run(LOAD).fails(1, &["older than the TTL"]);
}

#[test]
fn a_config_that_names_no_cluster_is_refused() {
    let (shell, source) = (Shell::new(), r#""$FIXTURES/ledger" --rowkey "$KEY""#);

    shell.write("bare/hbase-site.xml", "<configuration/>");
    shell.refuses(&format!("{source} --cluster bare"), 2, &["hbase.zookeeper.quorum"]);
}

#[test]
fn an_encrypted_family_takes_puts_but_no_files() {
    let shell = CLUSTER.shell();
    CLUSTER.ask(&["create", "secret", "", "d,ENCRYPTION=AES"]);
    shell.parquet("in/0", &[("k", ints([1]))]);
    shell.refuses("in --rowkey '${k}' --table secret --cluster $CONF", 2, &["is encrypted"]);
    shell.build("in --rowkey '${k}' --table secret");
    shell.run(LOAD).fails(2, &["is encrypted"]);
    shell.run("hfilegen put out --cluster $CONF").ok();
    assert_loaded(&shell, &CLUSTER, "secret");
}

/// Rows a, b and c; the table has a as the application wrote it, and b with other values and a later time.
fn with_a_conflict(name: &str) -> Shell {
    let shell = CLUSTER.shell();
    shell.parquet(
        "in/dt=1/0",
        &[("k", texts(["a", "b", "c"])), ("v", texts(["1", "2", "3"])), ("note", texts(["NULL"; 3]))],
    );
    let index = format!("[[index]]\nname = '{name}_i'\nrowkey = '${{v}}'");
    shell.write("job.toml", format!("source.path = 'in'\n[table]\nname = '{name}'\nrowkey = '${{k}}'\ntimestamp = 10\nfamilies.d.exclude = ['k']\n{index}"));
    shell.build("--job job.toml");
    [name, &format!("{name}_i")].iter().for_each(|table| drop(CLUSTER.ask(&["create", table, "", "d"])));
    CLUSTER.ask(&["put", name, "a", "d", "v", "5", "1", "b", "d", "v", "99", "other", "b", "d", "note", "5", "old"]);
    shell
}

fn values(table: &str) -> Vec<String> {
    CLUSTER
        .ask(&["scan", table])
        .iter()
        .filter(|line| field(line, 2) != "dt")
        .map(|line| format!("{} {}", field(line, 0), field(line, 4)))
        .collect()
}

#[test]
fn a_conflicting_row_stops_a_load_and_a_put_with_the_table_untouched() {
    let shell = with_a_conflict("conflict");
    let before = CLUSTER.ask(&["scan", "conflict"]);
    let printed = shell.run("hfilegen upload out $HOME_URL/conflict").ok().lines();
    let check = format!("HBASE_CONF_DIR=$CONF; {}", printed[1]);
    for command in [LOAD, &check, "hfilegen put --job job.toml --cluster $CONF"] {
        let failed = shell.run(command).fails(1, &["1 of the build's keys", "d:note in 1, d:v in 1", "first keys: b"]);
        assert!(!failed.stderr.contains("other\n") && !failed.stdout.contains("\"old\""));
        assert_eq!((CLUSTER.ask(&["scan", "conflict"]), values("conflict_i").len()), (before.clone(), 0));
    }
}

/// As [`with_a_conflict`], after the application has given b the source's values.
fn with_equal_rows(name: &str) -> Shell {
    let shell = with_a_conflict(name);
    CLUSTER.ask(&["delete-cells", name, "b", "7", "d", "note"]);
    CLUSTER.ask(&["put", name, "b", "d", "v", "100", "2"]);
    shell
}

#[test]
fn another_rows_entry_in_a_unique_index_stops_a_load() {
    let shell = with_equal_rows("entry_taken");
    CLUSTER.ask(&["put", "entry_taken_i", "3", "d", "rowkey", "5", "someone else's"]);
    shell.run(LOAD).fails(1, &["entry_taken_i", "first keys: 3"]);
}

#[test]
fn equal_rows_pass_the_printed_check_and_an_uploaded_build_is_then_loaded() {
    let shell = with_equal_rows("equal_rows");
    CLUSTER.ask(&["put", "equal_rows_i", "3", "d", "rowkey", "7", "c"]);
    let printed = shell.run("hfilegen upload out $HOME_URL/equal_rows").ok().lines();
    shell.run(&format!("HBASE_CONF_DIR=$CONF; {}", printed[1])).ok();
    assert_eq!(values("equal_rows").len(), 2);
    let staged = shell.run("hfilegen load out --cluster $CONF --staging $HOME_URL/equal_rows --json").ok();
    assert!(of_table(&staged.json(), "equal_rows")["same"] == 2 && !staged.stderr.contains("error"));
    assert_eq!(values("equal_rows"), ["a 1", "b 2", "c 3"]);
    assert!(CLUSTER.ask(&["list", "/user/alice/equal_rows"]).iter().all(|entry| !entry.contains("/d/")));
}

#[test]
fn existing_rows_can_be_kept_or_overwritten() {
    for (method, command) in [("load", LOAD), ("put", "hfilegen put out --cluster $CONF")] {
        let name = &format!("kept_by_{method}");
        let shell = with_a_conflict(name);
        shell.run(&format!("{command} --on-existing keep")).ok();
        assert_eq!(values(name), ["a 1", "b old", "b other", "c 3"]);
        assert_eq!(values(&format!("{name}_i")), ["1 a", "3 c"]);

        shell.run(&format!("{command} --on-existing overwrite --restamp --backup old.jsonl")).ok();
        assert_eq!(values(name), ["a 1", "b 2", "c 3"]);
        assert_eq!(values(&format!("{name}_i")), ["1 a", "2 b", "3 c"]);
        let saved: Value = shell.read("old.jsonl").parse().unwrap();
        assert!(
            saved["key"] == "b"
                && saved["cells"][1]
                    == serde_json::json!({ "family": "d", "qualifier": "v", "timestamp": 99, "value": "other" })
        );
    }
}

#[test]
fn of_two_conflicting_loads_started_together_exactly_one_succeeds() {
    let shell = CLUSTER.shell();
    CLUSTER.ask(&["create", "raced", "", "d"]);
    for value in ["x", "y"] {
        shell.parquet(&format!("in/{value}"), &[("k", ints([1, 2])), ("v", texts([value; 2]))]);
        shell.run(&format!("hfilegen build in/{value} --rowkey '${{k}}' --table raced --columns v --out {value}")).ok();
    }
    let start = |value: &str| {
        shell
            .command(&format!("hfilegen load {value} --cluster $CONF --staging $HOME_URL/bulk 2>/dev/null >&2"))
            .spawn()
            .unwrap()
    };
    let codes = [start("x"), start("y")].map(|mut load| load.wait().unwrap().code().unwrap());
    assert!(codes == [0, 1] || codes == [1, 0], "{codes:?}");
    let winner = if codes[0] == 0 { "x" } else { "y" };
    assert_eq!(values("raced"), [format!("1 {winner}"), format!("2 {winner}")]);
}

#[test]
fn a_build_on_hdfs_loads_from_where_it_is_and_stays_whole() {
    let shell = CLUSTER.shell();
    CLUSTER.ask(&["create", "in_place", "HexStringSplit:3", "d"]);
    let build =
        r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --table in_place --splits hex:6 --timestamp $TIME"#;
    shell.run(&format!("{build} --out out; {build} --out $HOME_URL/in_place")).ok();
    CLUSTER.ask(&["split", "in_place", "1"]);
    shell.run("hfilegen load $HOME_URL/in_place --cluster $CONF; hfilegen verify $HOME_URL/in_place").ok();
    assert_loaded(&shell, &CLUSTER, "in_place");
}

/// The address of a cluster that is down, for as long as the socket lives: it is bound and never listens.
fn cluster_that_is_down() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("zk://{}", socket.local_addr().unwrap());
    (socket, address)
}

/// The flags of the job that [`on_two_clusters`] writes, with this as its second cluster.
fn job(backup: &str) -> String {
    format!("--job job.toml --var primary=$CONF --var backup={backup}")
}

fn on_two_clusters(table: &str) -> Shell {
    let shell = CLUSTER.shell().with("STANDBY", &STANDBY.conf);
    write_ledger_job(&shell, &fixture("ledger"), table, 4);
    let clusters = format!(
        "[clusters.primary]\nconf = '${{primary}}'\nstaging = '{}/user/alice/bulk'\n\
        [clusters.backup]\nconf = '${{backup}}'\nstaging = '{}/user/alice/bulk'",
        CLUSTER.hdfs, STANDBY.hdfs
    );
    shell.write("job.toml", format!("{}\n[table.families.d]\nbinary = ['amount']\n{clusters}", shell.read("job.toml")));
    shell
}

#[test]
fn two_clusters_with_different_regions_get_the_same_cells_though_one_was_down() {
    let (shell, (_socket, down)) = (on_two_clusters("twice"), cluster_that_is_down());
    STANDBY.ask(&["create", "twice", "DecimalStringSplit:5", "d"]);

    shell.run(&format!("hfilegen build {} --out out", job(&down))).ok();
    let partly = shell
        .run(&format!("hfilegen load out {} --create-table --json", job(&down)))
        .fails(3, &["on backup", "does not answer"])
        .json();
    assert_eq!([&partly["clusters"][0]["loaded"], &partly["clusters"][1]["loaded"]], [true, false]);
    let rest = shell.run(&format!("hfilegen load out {} --create-table --json", job("$STANDBY"))).ok().json();
    assert_eq!(
        [&of_table(&rest, "twice")["files_loaded"], &rest["clusters"][1]["tables"]["twice"]["files_recut"]],
        [0, 2]
    );
    for (cluster, table) in
        [&*CLUSTER, &*STANDBY].into_iter().flat_map(|cluster| [(cluster, "twice"), (cluster, "twice_by_order")])
    {
        assert_loaded(&shell, cluster, table);
    }
}

#[test]
fn get_finds_a_row_by_its_values_an_index_or_a_range() {
    let shell = on_two_clusters("gotten");
    shell.run(&format!("hfilegen build {0} --out out; hfilegen load out {0} --create-table", job("$STANDBY"))).ok();
    let cells = shell.build(r#""$FIXTURES/ledger" --rowkey "$KEY""#);
    let value = |name: &str| cells.iter().find_map(|cell| cell.split_once(&format!(" d:{name}="))).unwrap();
    let (key, values) = (
        value("id").0,
        ["biz_no", "system_code", "event_code"].map(|name| format!("{name}={}", value(name).1)).join(" "),
    );
    let get = |backup: &str, what: &str| shell.run(&format!("hfilegen get {} {what}", job(backup)));
    let found = get("$STANDBY", &values).ok().stdout;
    assert!(found.starts_with(key) && found.contains(&format!("d:amount          {}\n", value("amount").1)), "{found}");
    assert_eq!(
        get("$STANDBY", &format!("--index gotten_by_order business_order={}", value("business_order").1)).ok().stdout,
        found
    );
    assert_eq!(
        get("$STANDBY", "--start 5 --stop 6 --limit 7 --json").ok().json()["clusters"][1]["rows"]
            .as_array()
            .unwrap()
            .len(),
        7
    );
}

#[test]
fn get_tells_an_absent_row_from_a_silent_cluster_and_from_clusters_that_differ() {
    let (shell, (_socket, down)) = (on_two_clusters("compared"), cluster_that_is_down());
    let key = "k";
    for cluster in [&*CLUSTER, &*STANDBY] {
        cluster.ask(&["create", "compared", "", "d"]);
        cluster.ask(&["put", "compared", key, "d", "currency", "5", "CNY"]);
    }
    let get = |backup: &str, what: &str| shell.run(&format!("hfilegen get {} {what}", job(backup)));
    get("$STANDBY", "--key nothing").fails(4, &["absent from every cluster"]);
    get(&down, "--key nothing").fails(3, &["not every cluster answered"]);
    STANDBY.ask(&["put", "compared", key, "d", "currency", &i64::MAX.to_string(), "XXX"]);
    get("$STANDBY", &format!("--key {key}")).fails(1, &["the clusters differ", "d:currency"]);
}

#[test]
fn a_kept_row_gets_no_entry_in_a_new_index_and_no_replicated_put() {
    let shell = with_a_conflict("kept_new").with("STANDBY", &STANDBY.conf);
    shell.write("job.toml", shell.read("job.toml").replace("kept_new_i", "kept_new_j"));
    shell.build("--job job.toml");
    let both = "--cluster $CONF --cluster $STANDBY --create-table";
    shell.run(&format!("hfilegen put out {both} --on-existing keep")).fails(1, &["different rows to keep"]);
    shell.run(&format!("{LOAD} --on-existing keep --create-table")).ok();
    assert_eq!(values("kept_new_j"), ["1 a", "3 c"]);

    // The row that differs on one cluster is not repaired on the other either.
    ["kept_new", "kept_new_j"].iter().for_each(|table| drop(STANDBY.ask(&["create", table, "", "d"])));
    shell.run("hfilegen verify out --cluster $STANDBY --cluster $CONF --repair").fails(1, &["differences"]);
    let repaired = STANDBY.ask(&["scan", "kept_new"]);
    assert!(!repaired.is_empty() && repaired.iter().all(|cell| field(cell, 0) != "b"), "{repaired:?}");
}

#[test]
fn a_changed_byte_is_found_before_the_servers_would_take_the_file() {
    let shell = CLUSTER.shell();
    CLUSTER.ask(&["create", "flipped", "", "d"]);
    shell.build(r#""$FIXTURES/ledger" --rowkey "$KEY" --table flipped"#);
    shell.run("printf X | dd of=$(ls out/flipped/d/*) bs=1 seek=99 conv=notrunc").ok();
    shell.run("hfilegen load out --cluster $CONF --check-only").fails(1, &["not those that were built"]);
}

#[test]
fn a_lock_that_zookeeper_has_dropped_fails_its_check() {
    let cluster =
        hfilegen::hbase::Cluster::new("primary", &CLUSTER.conf, &Default::default(), &hfilegen::Silent).unwrap();
    let locks = cluster.lock_tables([&"lost_lock".parse().unwrap()]).unwrap();
    locks[0].check().unwrap();
    let quorum = format!("127.0.0.1:{}", CLUSTER.setting("hbase.zookeeper.property.clientPort"));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let session = zookeeper_client::Client::connect(&quorum).await.unwrap();
        session.delete("/hfilegen/hbase/default:lost_lock", None).await.unwrap();
    });
    assert!(locks[0].check().unwrap_err().to_string().contains("the lock on the table was lost"));
}
