//! `verify` against live tables.

use crate::support::java::{CLUSTER, STANDBY};
use crate::support::scenarios::*;
use crate::support::*;

#[test]
fn each_planted_fault_is_found_named_and_repaired() {
    verify_finds_and_repairs_each_fault(&CLUSTER, &STANDBY, "audited", 20_000);
}

/// 3,000 rows that an application wrote at all sorts of times, with no partition column.
fn written_by_the_application(table: &str) -> Shell {
    let shell = CLUSTER.shell();
    let keys: Vec<String> = (0..3000).map(|i| format!("{i:04}")).collect();
    shell.parquet("in/dt=1/0", &[("k", texts(&keys)), ("note", texts(["NULL"; 3000]))]);
    CLUSTER.ask(&["create", table, "", "d"]);
    let stamps: Vec<String> = (0..3000).map(|i| (1000 + i * 7 % 500).to_string()).collect();
    let cells = keys.iter().zip(&stamps).flat_map(|(key, stamp)| [key, "d", "k", stamp, key]);
    CLUSTER.ask(&["put", table].into_iter().chain(cells).collect::<Vec<_>>());
    shell.with("VERIFY", &format!("hfilegen verify in --table {table} --cluster {}", CLUSTER.conf))
}

#[test]
fn a_key_template_is_proved_on_a_table_that_something_else_wrote() {
    let shell = written_by_the_application("foreign");
    assert!(shell.run("$VERIFY --rowkey '${k}'").ok().stdout.contains("3,000 matched, 0 missing"));
    assert!(shell.run("$VERIFY --rowkey 'x${k}'").fails(1, &["3,000 differences"]).stdout.contains("x0000: missing"));

    let sampled = shell.run("$VERIFY --rowkey '${k}' --sample 300 --json").ok().json();
    assert!(
        sampled["sampled"] == true
            && (200..400).contains(&sampled["places"][0]["tables"][0]["matched"].as_u64().unwrap())
    );
}

#[test]
fn an_old_cell_where_the_source_has_null_is_found_and_is_overwritten_only_when_told() {
    let shell = written_by_the_application("leftover");
    // Older than any cell that the scan asks for.
    CLUSTER.ask(&[
        "put", "leftover", "0100", "d", "note", "1", "old", "zzz", "d", "dt", "1", "1", "zzzz", "d", "dt", "1", "2",
    ]);
    for _ in 0..2 {
        assert!(
            shell
                .run("$VERIFY --rowkey '${k}' --repair")
                .fails(1, &["1 difference"])
                .stdout
                .contains("0100: different in d:note")
        );
    }
    shell.run("$VERIFY --rowkey '${k}' --repair --overwrite; $VERIFY --rowkey '${k}'").ok();
    let whole = shell.run("$VERIFY --rowkey '${k}' --whole-table").fails(1, &["1 difference"]).stdout;
    assert!(whole.contains("zzz: extra"), "{whole}");
}

#[test]
fn newer_cells_and_markers_in_a_file_that_a_scan_by_time_skips_are_found() {
    let shell = CLUSTER.shell();
    shell.parquet("in/0", &[("k", ints(10_000..40_000)), ("v", ints(0..30_000))]);
    shell.build("in --rowkey '${k}' --table later --timestamp 10");
    shell.run("hfilegen load out --cluster $CONF --staging $HOME_URL/bulk --create-table").ok();
    // The first of them come after the first Gets, and within the first scan by time.
    for start in (10_000..40_000).step_by(3000) {
        let key = |offset: i32| (start + offset).to_string();
        CLUSTER.ask(&["delete-cells", "later", &key(50), "20"]);
        CLUSTER.ask(&["delete-cells", "later", &key(60), "20", "d", "v"]);
        CLUSTER.ask(&["put", "later", &key(70), "d", "v", "20", "other"]);
    }
    CLUSTER.ask(&["flush", "later"]);
    let found = shell.run("hfilegen verify out --cluster $CONF").fails(1, &["30 differences"]).stdout;
    assert!(found.contains("29,970 matched, 10 missing, 20 different"), "{found}");
}

#[test]
fn a_source_file_that_is_gone_is_no_reason_to_retry() {
    let shell = CLUSTER.shell();
    (0..2).for_each(|file| shell.parquet(&format!("in/{file}"), &[("k", ints([file]))]));
    shell.build("in --rowkey '${k}' --table sourceless");
    CLUSTER.ask(&["create", "sourceless", "", "d"]);
    shell.run("rm in/0; hfilegen verify out --cluster $CONF").fails(1, &["its files have changed"]);
}
