//! The check and `verify` from a table's own files, and the search for a date's extra rows.

use serde_json::{Value, json};

use crate::support::days::*;
use crate::support::java::CLUSTER;
use crate::support::*;

fn verdict(days: &Days, flags: &str, code: i32, table: usize) -> Value {
    let outcome = days.on(1, &format!("{VERIFY} {flags} --json"));
    assert_eq!(outcome.code, code, "{}{}", outcome.stdout, outcome.stderr);
    let found = &outcome.json()["places"][0]["tables"][table];
    json!([found["read"], found["searched"], found["first_differences"]])
}

/// Each day's keys lie between those of the others.
fn export_days(days: &Days, count: usize, rows: usize) {
    for day in 1..=count {
        days.export(day, &Vec::from_iter((0..rows).map(|row| format!("k{row:05}_{day} {row}"))));
    }
}

fn receipt(days: &Days, run: &Outcome) -> Value {
    days.shell.run(&format!("cat {}", run.json()["batches"][0]["receipt"])).stdout.parse().unwrap()
}

#[test]
fn no_region_server_reads_a_row_for_a_run_and_no_snapshot_stays() {
    let days = Days::new(&CLUSTER, "unread");
    days.write_job("", true);
    export_days(&days, 3, 2000);
    let how = |day, flags: &str| {
        let record = &receipt(&days, &days.on(day, &format!("{RUN} {flags} --json")).ok())["clusters"][0];
        json!([record["stage"], record["load"]["tables"]["unread"]["read"], record["verify"]["tables"][1]["read"]])
    };
    let rows_read = || [&days.table, &days.index].map(|table| CLUSTER.ask(&["rows-read", table]).concat());
    assert_eq!(
        [how(1, ""), how(2, "")],
        [json!(["verified", "files", "files"]), json!(["verified", "files", "files"])]
    );
    assert_eq!(rows_read(), ["0", "0"]);
    assert_eq!([&days.table, &days.index].map(|table| CLUSTER.ask(&["snapshots", table]).len()), [0, 0]);

    assert_eq!(how(3, "--read rpc"), json!(["verified", "rpc", "rpc"]));
    assert!(rows_read().iter().all(|rows| rows != "0"));
}

#[test]
fn a_write_between_the_check_and_verify_is_seen_and_so_is_an_old_row_in_a_file_of_its_own() {
    let days = Days::new(&CLUSTER, "overtaken");
    export_days(&days, 2, 100);
    days.on(2, RUN).ok();
    days.put("k00007_1", "id=k00007_1 v=7 order=ok00007_1", now());
    let run = format!("{RUN} --var dt=2024-01-01");
    let outcome = days.during_load(&run, "before", |_| days.put("k00009_1", "v=other", now()));
    outcome.fails(1, &["in 1 of the rows", "k00009_1: different in d:v"]);
}

#[test]
fn a_dates_extra_rows_and_stale_entries_are_found_in_its_own_files() {
    let days = Days::new(&CLUSTER, "surplus");
    days.write_job("", true);
    export_days(&days, 2, 5);
    days.shell.run(&format!("{RUN} --from 2024-01-01 --to 2024-01-02 --batch-days 2")).ok();
    assert_eq!(verdict(&days, "", 0, 0), json!(["files", "date_files", []]));

    days.export(1, &["k00000_1 0", "k00001_1 1", "k00002_1 2"]);
    days.delete("k00004_1", now());
    days.put("planted", "v=1 dt=2024-01-01", FIRST_DAY);
    days.put("of no date", "v=1", FIRST_DAY);
    assert_eq!(verdict(&days, "", 1, 0), json!(["files", "date_files", ["k00003_1: extra", "planted: extra"]]));
    assert_eq!(verdict(&days, "", 1, 1), json!(["files", "timestamp", ["ok00004_1: stale"]]));
    assert_eq!(verdict(&days, "--read rpc", 1, 0), json!(["rpc", "timestamp", ["k00003_1: extra", "planted: extra"]]));
}

#[test]
fn once_a_compaction_has_merged_the_dates_extra_rows_are_looked_for_only_on_request() {
    let days = Days::new(&CLUSTER, "merged");
    export_days(&days, 4, 2000);
    days.shell.run(&format!("{RUN} --from 2024-01-01 --to 2024-01-04")).ok();
    days.put("planted", "v=1 dt=2024-01-01", FIRST_DAY);
    CLUSTER.ask(&["flush", "merged"]);
    CLUSTER.ask(&["compact-major", "merged"]);
    let said = days.on(1, VERIFY).ok().stdout;
    assert!(
        said.contains("2,000 matched") && !said.contains("0 extra") && said.contains("Not checked: whether"),
        "{said}"
    );
    assert_eq!(verdict(&days, "--whole-table", 1, 0), json!(["files", "whole_table", ["planted: extra"]]));
}

#[test]
fn a_run_that_found_an_extra_row_is_verified_only_once_that_is_gone() {
    let days = Days::new(&CLUSTER, "crowded_date");
    days.export(1, &["a 1"]);
    days.put("b", "v=2 dt=2024-01-01", FIRST_DAY);
    for flags in ["--read rpc", "", "--read rpc"] {
        days.on(1, &format!("{RUN} {flags}")).fails(1, &["b: extra", "--shared-date"]);
    }
    days.delete("b", now());
    assert!(days.on(1, RUN).ok().stdout.contains("primary: verified"));
}

#[test]
fn another_jobs_rows_of_the_date_are_not_extra_once_the_user_says_so() {
    let days = Days::new(&CLUSTER, "shared_date");
    days.export(1, &["a 1"]);
    days.on(1, &format!("{RUN} --work first")).ok();
    days.export(1, &["b 1"]);
    days.on(1, RUN).fails(1, &["a: extra"]);
    days.on(1, &format!("{RUN} --shared-date")).ok();
    assert!(days.on(1, VERIFY).ok().stdout.contains("0 extra; 1 that do not show"));
    assert_eq!(days.rows(), ["a 1", "b 1"]);
}

#[test]
fn a_job_with_no_partition_calls_no_row_extra_by_its_timestamp_alone() {
    let shell = CLUSTER.shell().with("JOB", "--rowkey ${k} --table undated_twice --timestamp 5 --create-table");
    for key in ["a", "b"] {
        shell.parquet(&format!("{key}/0"), &[("k", texts([key]))]);
        shell.run(&format!("hfilegen run {key} $JOB --cluster $CONF --staging $HOME_URL/bulk --work {key}.work")).ok();
    }
    assert_eq!(CLUSTER.ask(&["scan", "undated_twice"]).len(), 2);
}

#[test]
fn a_cell_that_another_loader_gave_no_timestamp_is_a_conflict() {
    let days = Days::new(&CLUSTER, "timeless");
    days.export(1, &["a 1"]);
    CLUSTER.ask(&["load-cells", "timeless", "true", "Put", "a", "d", "v", &i64::MAX.to_string(), "other", ""]);
    assert_eq!(days.rows(), ["a other"]);
    days.on(1, &format!("{RUN} --read files")).fails(1, &["with other values"]);
}

#[test]
fn a_search_by_rpc_gives_up_where_other_dates_have_the_same_timestamp() {
    let days = Days::new(&CLUSTER, "one_timestamp");
    days.write_job("table.timestamp = 5", false);
    export_days(&days, 2, 20_000);
    days.export(1, &["a 1"]);
    days.shell.run(&format!("{RUN} --from 2024-01-01 --to 2024-01-02")).ok();
    assert_eq!(verdict(&days, "--read rpc", 0, 0), json!(["rpc", "nowhere", []]));
}
