//! The check, `verify` and `export` in tasks: they must find what one process finds, and nothing without every task.

use serde_json::json;

use crate::support::days::{Days, FIRST_DAY, RUN, now};
use crate::support::java::CLUSTER;
use crate::support::*;

/// Gives the tasks of all waves, in order.
#[track_caller]
fn prepare(shell: &Shell, command: &str) -> Vec<String> {
    shell.run(&format!("hfilegen shard {command}")).ok().stdout.split_whitespace().map(String::from).collect()
}

#[track_caller]
fn work(shell: &Shell, out: &str, tasks: &[String]) {
    tasks.iter().for_each(|task| drop(shell.run(&format!("hfilegen shard work {out} {task}")).ok()));
}

/// Does all the tasks of `command` into a new `result`, and gives their join.
#[track_caller]
fn in_tasks(shell: &Shell, command: &str) -> Outcome {
    shell.run("rm -rf result").ok();
    work(shell, "result", &prepare(shell, &format!("{command} --tasks 3 --out result")));
    shell.run("hfilegen shard join result --json")
}

fn snapshots(table: &str) -> Vec<String> {
    CLUSTER.ask(&["snapshots", table]).iter().map(|line| scenarios::field(line, 0).into()).collect()
}

const DAY_1: &str = "--job job.toml --var dt=2024-01-01";

/// A table of three regions and an index of one. The first day has a row in each region.
fn three_regions(table: &str) -> Days<'static> {
    let days = Days { shell: CLUSTER.shell(), cluster: &CLUSTER, table: table.into(), index: format!("{table}_i") };
    CLUSTER.ask(&["create", table, "HexStringSplit:3", "d"]);
    CLUSTER.ask(&["create", &days.index, "", "d"]);
    days.write_job("", true);
    days.export(1, &["0 a", "7 b", "f c"]);
    days
}

#[test]
fn verify_in_tasks_finds_what_one_process_finds() {
    let shell = CLUSTER.shell();
    scenarios::write_ledger_job(&shell, &fixture("ledger"), "tasks_ledger", 5);
    let job = "--job job.toml --cluster $CONF";
    shell
        .run(&format!("hfilegen build {job} --out out; hfilegen load out {job} --create-table --staging $HOME_URL/tl"))
        .ok();
    let rows_read = CLUSTER.ask(&["rows-read", "tasks_ledger"]);
    let sound = in_tasks(&shell, &format!("verify {job}")).ok().json();
    assert_eq!(sound["places"][0]["tables"][0]["matched"], 2000);
    assert_eq!(CLUSTER.ask(&["rows-read", "tasks_ledger"]), rows_read);
    assert_eq!(sound["places"], shell.run(&format!("hfilegen verify {job} --json")).ok().json()["places"]);

    let (cells, time) = (CLUSTER.ask(&["scan", "tasks_ledger"]), now().to_string());
    let [first, last] = [&cells[0], &cells[cells.len() - 1]].map(|cell| scenarios::field(cell, 0));
    CLUSTER.ask(&["delete-cells", "tasks_ledger", first, &time]);
    CLUSTER.ask(&["put", "tasks_ledger", last, "d", "amount", &time, "1.00"]);
    let found = in_tasks(&shell, &format!("verify {job}")).fails(1, &["2 differences"]).json();
    assert_eq!(found["places"], shell.run(&format!("hfilegen verify {job} --json")).json()["places"]);
    assert_eq!(shell.run("cat result/differences-*.jsonl").ok().lines().len(), 2);
    shell.run("hfilegen shard join result").fails(1, &["2 differences"]);
    assert_eq!([snapshots("tasks_ledger"), snapshots("tasks_ledger_by_order")], [[""; 0]; 2]);
}

#[test]
fn verify_in_tasks_expects_no_index_entry_for_a_row_that_lost() {
    let days = three_regions("tasks_losers");
    days.write_job("table.on_duplicate = 'first'\ntable.order_by = 'v'", true);
    days.export(1, &["0 a o1", "0 b lost1", "f c o2", "f d lost2"]);
    days.on(1, RUN).ok();
    let verified = in_tasks(&days.shell, &format!("verify {DAY_1}")).ok().json();
    assert_eq!(verified["places"][0]["tables"][1]["matched"], 2);
}

#[test]
fn a_receipt_says_verified_only_once_every_task_is_done() {
    let days = three_regions("tasks_receipt");
    let (shell, command) = (&days.shell, format!("verify {DAY_1} --tasks 2 --out proof"));
    days.on(1, &format!("{RUN} --load-only")).ok();
    let tasks = prepare(shell, &command);
    assert_eq!(tasks, ["sort-0", "sort-1", "verify-0", "verify-1"]);
    work(shell, "proof", &tasks[..3]);
    shell.run("hfilegen shard join proof").fails(1, &["verify-1 is not done"]);
    assert_eq!((days.stages(""), shell.list("").contains(&"proof".into())), (vec!["loaded".into()], false));

    assert_eq!((prepare(shell, &command), snapshots(&days.table).len()), (vec!["verify-1".into()], 1));
    work(shell, "proof", &tasks);
    assert!(shell.run("hfilegen shard join proof").ok().stdout.contains("says: verified on primary"));
    assert_eq!(days.on(1, &format!("{RUN} --json")).ok().json()["batches"][0]["was_done"], true);
    shell.run(&format!("hfilegen shard {command}")).fails(2, &["exists already"]);

    days.delete("7", now());
    in_tasks(shell, &format!("verify {DAY_1}")).fails(1, &["1 difference"]);
    assert_eq!(days.stages(""), ["differs"]);
}

#[test]
fn an_older_snapshot_does_not_undo_a_difference_that_was_found_since() {
    let days = three_regions("tasks_stale");
    days.on(1, &format!("{RUN} --load-only")).ok();
    let tasks = prepare(&days.shell, &format!("verify {DAY_1} --tasks 1 --out proof"));
    days.delete("7", now());
    days.on(1, RUN).fails(1, &["differs"]);
    work(&days.shell, "proof", &tasks);
    assert!(days.shell.run("hfilegen shard join proof").ok().stdout.contains("says: differs on primary"));
    assert_eq!(days.stages(""), ["differs"]);
}

#[test]
fn a_check_in_tasks_counts_the_conflicts_of_all_regions() {
    let days = three_regions("tasks_check");
    for (key, cells) in [("0", "v=other"), ("7", "v=b id=7 order=o7"), ("f", "v=other")] {
        days.put(key, cells, FIRST_DAY);
    }
    days.on(1, "hfilegen build --job job.toml --out out").ok();
    let found =
        in_tasks(&days.shell, "check out --job job.toml").fails(1, &["2 of the build's keys", "first keys: 0 f"]);
    assert_eq!(found.json()["clusters"][0]["tables"]["tasks_check"]["same"], 1);
    in_tasks(&days.shell, "check out --job job.toml --on-existing keep").ok();
    days.shell.run("hfilegen load out --job job.toml --checked result").fails(1, &["first keys: 0 f"]);
    assert_eq!(snapshots(&days.table), [""; 0]);
}

#[test]
fn a_load_skips_the_files_that_tasks_have_checked_and_sees_what_was_written_since() {
    let days = three_regions("tasks_checked");
    let (shell, load) = (&days.shell, "hfilegen load --job job.toml --check-only --checked result");
    days.export(2, &["6 a", "8 b"]);
    days.put("6", "v=other", FIRST_DAY);
    days.put("9", "v=other", FIRST_DAY);
    shell.run("for n in 1 2; do hfilegen build --job job.toml --var dt=2024-01-0$n --out day$n; done").ok();
    in_tasks(shell, "check day2 --job job.toml").fails(1, &["first keys: 6"]);
    let result = || shell.read("result/_result.json").parse::<serde_json::Value>().unwrap();
    let id_of_day2 = result()["outcome"]["checked"]["checked"]["build_id"].take();

    in_tasks(shell, "check day1 --job job.toml").ok();
    shell.run(&format!("{load} day1")).ok();
    shell.run(&format!("{load} day2")).fails(2, &["the check of another build"]);
    days.put("7", "v=late", FIRST_DAY);
    shell.run(&format!("{load} day1")).fails(1, &["first keys: 7"]);

    // Only a load that skips the file with the key 6 can miss that conflict.
    let mut forged = result();
    forged["outcome"]["checked"]["checked"]["build_id"] = id_of_day2;
    shell.forge("result/_result.json", forged);
    shell.run(&format!("{load} day2")).ok();
}

fn exported_cells(shell: &Shell, dir: &str) -> Vec<String> {
    shell.python(&format!(r#""$ROOT/tests/exports/read_back.py" cells {dir}"#)).lines()
}

#[test]
fn an_export_in_tasks_is_the_table_as_it_was_and_appears_only_whole() {
    let days = three_regions("tasks_export");
    days.on(1, RUN).ok();
    let (shell, out, before) = (&days.shell, "$HOME_URL/tasks_export_out", CLUSTER.ask(&["scan", &days.table]));
    let tasks = prepare(shell, &format!("export --cluster $CONF --table tasks_export --tasks 2 --out {out}"));
    days.put("1", "v=late", now());
    work(shell, out, &tasks[..1]);
    shell.run(&format!("hfilegen shard join {out}")).fails(1, &["export-1 is not done"]);
    assert!(CLUSTER.ask(&["list", "/user/alice"]).iter().all(|entry| !entry.contains("/tasks_export_out")));

    // Two attempts at once, of which one counts.
    shell.run(&format!("hfilegen shard work {out} export-1 & hfilegen shard work {out} export-1; wait $!")).ok();
    assert_eq!(shell.run(&format!("hfilegen shard join {out} --json")).ok().json()["rows"], 3);
    CLUSTER.ask(&["copy-out", "/user/alice/tasks_export_out", &shell.path("copy")]);
    assert_same_lines(&exported_cells(shell, "copy"), &before, "the export");
    assert_eq!(snapshots(&days.table), [""; 0]);
}

#[test]
fn tasks_start_anew_without_their_snapshot_and_delete_only_their_own() {
    let days = three_regions("tasks_snapshots");
    let (shell, command) = (&days.shell, "export --cluster $CONF --table tasks_snapshots --tasks 2 --out parquet");
    let tasks = prepare(shell, command);
    work(shell, "parquet", &tasks[..1]);
    CLUSTER.ask(&["delete-snapshot", &snapshots(&days.table)[0]]);
    shell.run("hfilegen shard work parquet export-1").fails(2, &["expired or was deleted"]);
    assert_eq!(prepare(shell, command), tasks);
    shell.run("hfilegen shard discard parquet; test ! -e .parquet.shards").ok();

    CLUSTER.ask(&["snapshot", &days.table, "tasks_named"]);
    let empty = in_tasks(shell, "export --cluster $CONF --snapshot tasks_named").ok().json();
    assert_eq!(json!([empty["rows"], empty["files"], snapshots(&days.table)]), json!([0, 1, ["tasks_named"]]));
}
