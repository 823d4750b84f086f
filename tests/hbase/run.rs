//! `run` and `status`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::crashes::kill_runs_and_finish_them;
use crate::support::java::{CLUSTER, STANDBY};
use crate::support::*;

/// `job.toml` takes the days in `in` into `table` on the first of the two clusters, or on both.
fn job(table: &str, clusters: usize, source: &str) -> Shell {
    let cluster = |(name, cluster): (&str, &java::Cluster)| {
        format!("clusters.{name} = {{ conf = '{}', staging = '{}/user/alice/{table}' }}\n", cluster.conf, cluster.hdfs)
    };
    let named: String = [("primary", &CLUSTER), ("standby", &STANDBY)]
        .into_iter()
        .take(clusters)
        .map(|(name, it)| cluster((name, it)))
        .collect();
    let shell = CLUSTER.shell();
    shell.write(
        "job.toml",
        format!("source = {{ {source} }}\n{named}[table]\nname = '{table}'\nrowkey = 'md5(${{id}})'\nsplits = 'hex:2'"),
    );
    shell
}

const BY_PATH: &str = "path = 'in/dt=${dt}'";
const RUN: &str = "hfilegen run --job job.toml --create-table --json";

/// The day has as many rows as its number.
fn export(shell: &Shell, days: impl IntoIterator<Item = i64>) {
    for day in days {
        shell.parquet(&format!("in/dt=202401{day:02}/0"), &[("id", ints(100 * day..101 * day))]);
    }
}

fn rows_in(table: &str) -> usize {
    CLUSTER.ask(&["scan", table]).iter().filter(|line| line.contains("\tid\t")).count()
}

fn each(result: &Value, pointer: &str) -> Value {
    result["batches"].as_array().unwrap().iter().map(|batch| batch.pointer(pointer).cloned()).collect()
}

/// Of days 1 to 6, the third is on one of two clusters, the sixth is only sampled, and the fifth is not exported.
fn half_done(table: &str) -> Shell {
    let shell = job(table, 2, BY_PATH);
    export(&shell, [1, 2, 3, 4, 6]);
    shell.write(&format!("job.work/{table}/notes"), "mine");
    shell.run(&format!("{RUN} --var dt=20240103 --cluster primary")).ok();
    shell.run(&format!("{RUN} --var dt=20240106 --sample 2")).ok();
    shell
}

#[test]
fn status_shows_what_each_date_lacks_and_the_command_for_the_first_gap() {
    let shell = half_done("gaps");
    let shown = shell.run("hfilegen status --job job.toml --from 20240101 --to 20240106").fails(1, &["6 dates"]);
    let words: Vec<String> = shown
        .lines()
        .iter()
        .map(|line| line.split_whitespace().filter(|word| !word.ends_with('Z')).collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "gaps rows primary standby checked",
        "2024-01-01..2024-01-02 missing missing",
        "2024-01-03 3 verified pending run with --create-table",
        "2024-01-04..2024-01-05 missing missing",
        "2024-01-06 6 sampled sampled run with --create-table --sample 2",
    ];
    assert_eq!(words[..5], expected);
    assert!(words[5].ends_with("--from 20240101 --to 20240102"), "{}", words[5]);
    shell.run("test -e job.work/gaps/2024-01-03.work/build/manifest.json").ok();
}

#[test]
fn a_backfill_batches_the_dates_that_are_left_and_status_leads_to_its_end() {
    let shell = half_done("backfill");

    let backfill = format!("{RUN} --from 20240101 --to 20240106 --batch-days 3");
    let stopped = shell.run(&backfill).fails(2, &["dt=20240105", "no such file"]).json();
    assert_eq!(each(&stopped, "/name"), json!(["2024-01-01..2024-01-02", "2024-01-03"]));
    assert_eq!(stopped["batches"][0]["dates"][1], json!({ "date": "20240102", "rows": 2, "totals": {} }));
    export(&shell, [5]);
    for _ in 0..2 {
        let status = shell.run("hfilegen status --work job.work --json").json();
        shell.run(status["tables"][0]["next_command"].as_str().unwrap()).ok();
    }
    assert_eq!(each(&shell.run(&backfill).ok().json(), "/was_done"), json!(vec![true; 4]));
    shell.run("hfilegen status --job job.toml").ok();
    assert_eq!((rows_in("backfill"), STANDBY.ask(&["scan", "backfill"])), (21, CLUSTER.ask(&["scan", "backfill"])));
    assert!(shell.list("job.work/backfill").iter().all(|name| name.ends_with(".json") || name == "notes"));
    assert_eq!(shell.read("job.work/backfill/notes"), "mine");
}

#[test]
fn dates_stay_done_once_their_export_is_dropped_but_not_for_another_path() {
    let shell = job("export_dropped", 1, BY_PATH);
    export(&shell, 1..=3);
    let backfill = format!("{RUN} --from 20240101 --to 20240103 --batch-days 2");
    shell.run(&format!("{backfill}; rm -r in/dt=20240101; {backfill}")).ok();
    shell
        .run(&format!("mv in other; {RUN} --var dt=20240103 'other/dt=${{dt}}'"))
        .fails(2, &["the job (its path) has changed"]);
    assert_eq!(each(&shell.run(&backfill).ok().json(), "/was_done"), json!([true, true]));
    shell.run("hfilegen status --job job.toml").ok();
}

#[test]
fn an_empty_day_needs_a_flag_only_once() {
    let shell = job("holiday", 1, BY_PATH);
    export(&shell, [1, 3]);
    let days = format!("{RUN} --from 20240101 --to 20240103");
    shell.run(&format!("mkdir in/dt=20240102; {days}")).fails(1, &["--allow-empty"]);
    shell.run(&format!("{days} --allow-empty=20240102; {days}; hfilegen status --job job.toml")).ok();
    shell.run(&format!("{RUN} --var dt=20240101 --expect-rows 7")).fails(2, &["expected rows"]);
    assert_eq!(rows_in("holiday"), 4);
}

#[test]
fn rejected_rows_outlast_their_build() {
    let shell = job("rejected", 1, BY_PATH);
    shell.parquet("in/dt=20240101/0", &[("id", texts(["1", "NULL"]))]);
    let run = format!("{RUN} --var dt=20240101 --max-rejects 1");
    shell.run(&format!("{run} --sample 1; {run} --compression lz4; test ! -e job.work/*/*.work")).ok();
    assert_eq!(shell.run("cat job.work/rejected/2024-01-01.rejects-*.jsonl").ok().json()["row"], 2);
}

#[test]
fn dates_that_a_predicate_picks_go_into_one_load_only_if_they_stay_apart() {
    let shell = job("picked", 1, r#"path = 'in', where = "dt = '${dt}' -- the day""#);
    export(&shell, 1..=4);
    let batch = format!("{RUN} --from 20240102 --to 20240103 --batch-days 9");
    shell.run(&format!("{batch} --where \"dt >= '\\${{dt}}'\"")).fails(2, &["--batch-days", "16 rows, and together 9"]);
    shell.run(&batch).ok();
    shell.run("mv in/dt=20240103/0 in/dt=20240103/1").ok();
    shell.run(&format!("{RUN} --var dt=20240103 --again")).fails(2, &["--from 20240102 --to 20240103"]);
    shell
        .run(&format!("echo torn >in/dt=20240102/0; mv in/dt=20240102/0 in/dt=20240102/1; {batch}"))
        .fails(1, &["neither"]);
    assert_eq!((rows_in("picked"), CLUSTER.ask(&["regions", "picked"])), (5, vec!["\t1".into(), "80000000\t1".into()]));
}

/// With an index, and the command that runs its day.
fn indexed_job(table: &str) -> (Shell, String) {
    let shell = job(table, 1, BY_PATH);
    shell.write(
        "job.toml",
        format!("{}\n[[index]]\nname = '{table}_by_id'\nrowkey = '${{id}}'", shell.read("job.toml")),
    );
    (shell, format!("{RUN} --var dt=20240101"))
}

#[test]
fn a_changed_export_starts_unloaded_work_anew() {
    let (shell, run) = indexed_job("started_anew");
    shell.parquet("in/dt=20240101/0", &[("id", ints([1, 2, 2])), ("v", ints([1, 2, 3]))]);
    shell.run(&run).fails(1, &["two different rows"]);
    shell.parquet("in/dt=20240101/0", &[("id", ints([1, 2])), ("v", ints([1, 2]))]);
    assert!(shell.run(&run).ok().stderr.contains("the export (its files"));
}

#[test]
fn a_change_stops_loaded_work_until_it_is_run_again_with_a_rule_for_conflicts() {
    let (shell, run) = indexed_job("changed");
    shell.parquet("in/dt=20240101/0", &[("id", ints([1, 2])), ("v", ints([1, 2]))]);
    shell.run(&run).ok();

    shell.run(&format!("{run} --exclude v")).fails(2, &["the job (its columns) has changed", "--again"]);
    shell.parquet("in/dt=20240101/0", &[("id", ints([1, 2, 3])), ("v", ints([1, 7, 3]))]);
    shell.run(&run).fails(1, &["the export (its files", "--again"]);
    assert!(shell.run("hfilegen status --job job.toml").fails(1, &[]).stdout.contains("outdated"));
    shell.run(&format!("{run} --again")).fails(1, &["other values"]);
    shell.run(&format!("{run} --exclude v")).fails(2, &["--again"]);
    shell.run(&format!("{run} --on-existing keep")).ok();
    let receipt: Value = shell.read("job.work/changed/2024-01-01.json").parse().unwrap();
    assert_eq!(receipt["attempts"][1]["overrides"], json!(["--on-existing keep", "--create-table"]));
    assert_eq!((rows_in("changed"), &receipt["clusters"][0]["left_out"][0]["count"]), (3, &json!(1)));
    assert!(shell.list("job.work/changed").iter().any(|name| name.contains("replaced")));
}

#[test]
fn a_difference_keeps_the_build_and_fails_until_it_is_repaired() {
    let shell = job("differs", 1, BY_PATH);
    export(&shell, [9]);
    let run = format!("{RUN} --var dt=20240109");
    shell.run(&format!("{run} --sample 1")).ok();
    let row = CLUSTER.ask(&["scan", "differs"]).remove(0);
    CLUSTER.ask(&["delete-cells", "differs", scenarios::field(&row, 0), "4000000000000"]);
    assert_eq!(each(&shell.run(&run).fails(1, &["in 1 of the rows"]).json(), "/clusters/0/stage"), json!(["differs"]));
    shell
        .run(&format!(
            "hfilegen verify job.work/differs/2024-01-09.work/build --job job.toml --repair --overwrite; {run}"
        ))
        .ok();
    shell.run("hfilegen status --job job.toml; test ! -e job.work/differs/2024-01-09.work").ok();
}

#[test]
fn what_a_cluster_would_refuse_fails_before_a_row_is_read() {
    let shell = job("refused_early", 1, BY_PATH);
    export(&shell, [1]);
    let run = "hfilegen run --job job.toml --var dt=20240101";
    let cases: [(_, _, &[&str]); 3] = [
        ("", 2, &["no such table"]),
        ("--create-table --staging hdfs:///user/bob/x", 2, &["Permission denied"]),
        ("--create-table --staging here", 2, &["local directory"]),
    ];
    for (flags, code, words) in cases {
        assert!(!shell.run(&format!("{run} {flags}")).fails(code, words).stderr.contains("reading"));
    }
}

#[test]
fn a_cluster_that_is_down_holds_nobody_back_and_is_waited_for_until_it_is_dropped() {
    let shell = job("early", 1, BY_PATH);
    export(&shell, [1]);
    let run = "hfilegen run --job job.toml --var dt=20240101";
    // It accepts and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    shell
        .run(&format!(
            "sed -i \"1a clusters.down = {{ conf = 'zk://{}/hbase', staging = 'hdfs:///user/alice/down' }}\" job.toml",
            silent.local_addr().unwrap()
        ))
        .ok();
    let result = shell.run(&format!("{run} --create-table --json")).fails(3, &["on down"]).json();
    let stages: Vec<_> =
        result["batches"][0]["clusters"].as_array().unwrap().iter().map(|it| it["stage"].clone()).collect();
    assert_eq!((stages, rows_in("early")), (vec!["pending".into(), "verified".into()], 1), "down comes first");
    shell.run(&format!("sed -i /clusters.down/d job.toml; {run}; test -e job.work/early/2024-01-01.work/build")).ok();
    shell.run("hfilegen status --work job.work").fails(1, &["1 date"]);
    shell.run(&format!("{run} --drop-cluster down; test ! -e job.work/early/2024-01-01.work")).ok();
    shell.run("hfilegen status --work job.work").ok();
}

/// Starts `line`, and returns once it has logged `words`.
fn start_until(shell: &Shell, line: &str, words: &str) -> Child {
    let mut run = shell.command(&format!("exec {line}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(run.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains(words)));
    run
}

/// Of three days, the last finds too many files in its regions. Also gives the command that runs them.
fn crowded(table: &str) -> (Shell, String) {
    let shell = job(table, 1, BY_PATH);
    export(&shell, [21, 22, 23]);
    let run = format!("{RUN} --max-files 2 --from 20240121 --to 20240123");
    shell.run(&format!("{run} --max-wait 1s")).fails(3, &["2 files or more", "--max-files"]);
    assert_eq!(rows_in(table), 21 + 22);
    (shell, run)
}

#[test]
fn a_run_that_waits_for_crowded_regions_holds_its_date_until_a_signal() {
    let (shell, run) = crowded("crowded_held");
    let waiting = start_until(&shell, &run, "waiting for a compaction");
    shell.run(&format!("{RUN} --var dt=20240123")).fails(3, &["another run has it"]);
    shell.run(&format!("kill {}", waiting.id())).ok();
    Outcome::from(waiting.wait_with_output().unwrap()).fails(3, &["stopped by a signal"]);
}

#[test]
fn a_load_goes_on_after_a_compaction_with_the_build_that_it_had() {
    let (shell, run) = crowded("crowded");

    let key = &shell.run("hfilegen key --job job.toml id=2300").ok().lines()[0];
    CLUSTER.ask(&["put", "crowded", key, "d", "id", "5", "old"]);
    let waiting = start_until(&shell, &format!("{run} --on-existing overwrite"), "waiting for a compaction");
    CLUSTER.ask(&["compact", "crowded"]);
    let stages = &Outcome::from(waiting.wait_with_output().unwrap()).ok().json()["stages"];
    assert_eq!(shell.run("cat $(find job.work -name '*overwritten*')").ok().lines().len(), 1);
    assert!(stages["writing"].is_null() && stages["uploading to primary"].is_number(), "{stages}");
    assert_eq!(rows_in("crowded"), 21 + 22 + 23);
}

#[test]
fn a_build_that_was_killed_late_keeps_its_sort_and_its_files() {
    let shell = job("late", 1, BY_PATH);
    shell.parquet("in/dt=20240101/0", &[("id", ints(0..30_000))]);
    let run = format!("{RUN} --var dt=20240101 --splits hex:10 --tasks 10 --level 12 --sample 9 --metrics run.prom");
    let done = "job.work/late/2024-01-01.work/.build.shards/merge-6.json";
    shell.run(&format!("{run} & until [ -e {done} ]; do kill -0 $!; sleep 0.002; done; kill -9 $!")).ok();
    shell.run(&run).ok();
    let metrics = shell.read("run.prom");
    let written =
        metrics.lines().find_map(|line| line.strip_prefix(r#"hfilegen_stage_rows{name="run",stage="writing"} "#));
    // Three of ten regions at most were left.
    assert!(
        !metrics.contains("reading\"} 60000") && written.is_some_and(|rows| rows.parse::<u32>().unwrap() < 10_000),
        "{metrics}"
    );
    assert_eq!(rows_in("late"), 30_000);
}

#[test]
fn a_run_stops_before_it_builds_if_the_spill_will_not_fit() {
    let shell = job("cramped", 1, BY_PATH);
    shell.parquet("in/dt=20240101/0", &[("id", ints(0..1_000_000))]);
    // The kernel's own file system has no room at all.
    let run = format!("{RUN} --var dt=20240101 --memory 32MiB --tmp-dir /proc");
    shell.run(&run).fails(3, &["start the build", "too-little-disk", "--tmp-dir"]);
}

#[test]
fn a_full_disk_and_then_a_damaged_build_are_got_over() {
    let shell = job("mended", 1, BY_PATH);
    shell.parquet("in/dt=20240101/0", &[("id", ints(0..5000))]);
    let run = format!("{RUN} --var dt=20240101");
    shell.run(&format!("mkdir small large; ulimit -f 64; {run} --tmp-dir small")).fails(3, &["small/hfilegen-"]);
    let slowly = format!("{run} --tmp-dir large --max-bandwidth 16KiB");
    let mut uploading = start_until(&shell, &format!("{slowly} --no-lock"), "checking primary");
    uploading.kill().and_then(|()| uploading.wait()).unwrap();
    shell
        .run(
            "for file in job.work/*/*.work/build/mended/d/*; do printf x | dd of=$file bs=1 seek=99 conv=notrunc; done",
        )
        .ok();
    shell.run(&run).fails(3, &["the build was dropped"]);
    shell.run(&format!("{run}; rmdir small large; hfilegen status --job job.toml")).ok();
    assert_eq!(rows_in("mended"), 5000);
}

#[test]
fn each_value_of_a_variable_counts_apart() {
    let shell = job("by_site", 1, "path = '${site}/dt=${dt}'");
    export(&shell, [1]);
    shell.run(&format!("{RUN} --var dt=20240101 --var site=in; hfilegen status --job job.toml --var site=in")).ok();
    shell.run("hfilegen status --job job.toml --var site=other").fails(1, &["no receipt", "site=other"]);
    shell.run("hfilegen status --job job.toml --var dt=20240102").fails(1, &["from 2024-01-02"]);
}

#[test]
fn a_build_that_tasks_made_on_hdfs_is_loaded_only_for_its_own_dates() {
    let shell = job("given", 1, BY_PATH);
    export(&shell, 1..=3);
    let (dates, out) = ("--from 20240101 --to 20240102", "$HOME_URL/given-builds/days");
    shell
        .run(&format!(
            "for task in $(hfilegen shard prepare --job job.toml {dates} --tasks 2 --out {out}); do hfilegen shard work {out} $task; done
            hfilegen shard join {out}"
        ))
        .ok();
    shell.run(&format!("{RUN} --var dt=20240103 --build {out}")).fails(2, &["other dates"]);
    shell.run(&format!("{RUN} {dates} --build {out} --remove-build")).ok();
    assert_eq!((rows_in("given"), CLUSTER.ask(&["list", "/user/alice/given-builds"]).len()), (3, 0));
}

#[test]
fn a_run_says_whether_it_loaded() {
    let shell = job("told", 1, BY_PATH);
    export(&shell, [9]);
    let run = "hfilegen run --job job.toml --create-table --var dt=20240109";
    assert_eq!(
        each(&shell.run(&format!("{run} --sample 1 --json")).ok().json(), "/clusters/0/files_loaded"),
        json!([2])
    );
    assert!(shell.run(run).ok().stdout.contains("primary: verified; an earlier run loaded it\n"));
    assert!(shell.run(&format!("{run} --again")).ok().stdout.contains("primary: verified; no file had to be loaded\n"));
}

#[test]
#[cfg(feature = "registry")]
fn the_key_registry_stops_a_run_before_it_loads() {
    let shell = job("registered", 1, BY_PATH);
    for (day, value) in [(1, 1), (2, 2)] {
        shell.parquet(&format!("in/dt=2024010{day}/0"), &[("id", ints([7])), ("v", ints([value]))]);
    }
    let (run, keys) = (format!("{RUN} --var dt=20240102"), "--key-registry keys");
    shell.run(&format!("hfilegen build --job job.toml --offline --var dt=20240101 {keys} --out first")).ok();
    shell.run(&format!("{run} {keys}")).fails(1, &["partition 1 of the key registry", "dt=20240101"]);
    shell.run("hfilegen build --job job.toml --offline --var dt=20240102 --out second").ok();
    shell.run(&format!("{run} {keys} --build second")).fails(1, &["partition 1 of the key registry"]);
    assert!(shell.run("hfilegen status --job job.toml").fails(1, &[]).stdout.contains("pending"));

    shell.run(&format!("hfilegen registry keys --drop 1; {run} {keys}")).ok();
    let partitions = shell.run("hfilegen registry keys").ok().lines();
    assert!(partitions.len() == 1 && partitions[0].ends_with("dt=20240102"), "{partitions:?}");
    assert_eq!(rows_in("registered"), 1);
}

#[test]
fn a_killed_run_ends_as_an_undisturbed_one() {
    assert!(kill_runs_and_finish_them(&CLUSTER, "killed", 5, 2000).len() >= 4);
}
