//! `shard`: a build in tasks must be the very build that `build` makes.

use fastrand::Rng;
use parquet::file::properties::WriterProperties;

use crate::support::*;

/// Gives the waves that are left.
fn prepare(shell: &Shell, flags: &str) -> Vec<Vec<String>> {
    let prepared = shell.run(&format!("hfilegen shard prepare --out out {flags} --json")).ok().json();
    serde_json::from_value(prepared["waves"].clone()).unwrap()
}

fn work(shell: &Shell, tasks: &[String]) {
    shell.run(&format!("echo {} | xargs -n1 -P2 hfilegen shard work -q --memory 32MiB out", tasks.join(" "))).ok();
}

#[test]
fn any_number_of_tasks_gives_the_files_and_the_manifest_of_one_build() {
    for seed in 0..8 {
        let (shell, mut random, mut read) = (Shell::new(), Rng::with_seed(seed), 0);
        for file in 0..random.usize(1..4) {
            let rows = random.i64(1..3000);
            let key = |_| if random.u8(..100) == 0 { "NULL".into() } else { format!("{:03x}", random.u16(..4096)) };
            let columns = [("k", texts((0..rows).map(key))), ("id", ints(read..read + rows))];
            let properties = WriterProperties::builder().set_max_row_group_row_count(Some(random.usize(50..900)));
            shell.parquet_with(&format!("in/{file}"), &columns, properties.build());
            read += rows;
        }
        let index = format!("[[index]]\nname = 'by_id'\nrowkey = 'md5(${{id}})'\nsplits = 'hex:{}'", random.u8(1..9));
        shell.write(
            "job.toml",
            format!(
                "source = {{ path = 'in', where = 'id > 60' }}\n[table]\nrowkey = '${{k}}'\ntimestamp = 7\nmax_rejects = 999\n\
                on_duplicate = 'last'\nsplits = 'hex:{}'\nfamilies = {{ a.columns = ['k'], b.columns = ['id'] }}\n{}",
                random.u8(1..9),
                if seed % 2 == 0 { &index } else { "" },
            ),
        );
        shell.run("hfilegen build --job job.toml --out whole").ok();
        let waves = prepare(&shell, &format!("--job job.toml --tasks {}", random.u8(1..12)));
        assert_eq!(waves.len(), 3 - seed as usize % 2, "seed {seed}");
        waves.iter().for_each(|tasks| work(&shell, tasks));
        shell.run("hfilegen shard join out; diff -r -I '^ *\"started_at\"' -I '^ *\"checksum\"' whole out; test -s out/rejects.jsonl").ok();
        assert_eq!(shell.list(""), ["in", "job.toml", "out", "whole"]);
    }
}

const LEDGER: &str = r#""$FIXTURES/ledger" --rowkey "$KEY" --splits hex:4 --tasks 2"#;

/// Prepares the ledger's two waves, and does so many of their four tasks.
fn after_tasks(done: usize) -> (Shell, Vec<Vec<String>>) {
    let shell = Shell::new();
    let waves = prepare(&shell, LEDGER);
    waves.concat()[..done].chunks(2).for_each(|tasks| work(&shell, tasks));
    (shell, waves)
}

#[test]
fn a_task_must_exist_and_wait_for_the_wave_before_it() {
    let (shell, waves) = after_tasks(1);
    shell.run("hfilegen shard work out sort-2").fails(2, &["no such task"]);
    shell.run("hfilegen shard work out merge-0").fails(1, &["sort-1 is not done"]);
    assert_eq!(prepare(&shell, LEDGER), [&waves[0][1..], &waves[1]]);
}

#[test]
fn a_damaged_run_is_found() {
    let (shell, _) = after_tasks(2);
    shell.run("for run in .out.shards/runs/sort-1/*/[0-9]*; do echo changed | dd of=$run conv=notrunc; done").ok();
    shell.run("hfilegen shard work out merge-0").fails(1, &["runs/sort-1/", "is damaged"]);
}

#[test]
fn a_missing_or_mismatched_result_stops_the_join_until_its_task_is_done_again() {
    let (shell, waves) = after_tasks(3);
    shell.run("hfilegen shard join out").fails(1, &["merge-1 is not done"]);
    shell.run("cd .out.shards; cp merge-0.json merge-1.json; hfilegen shard join ../out").fails(1, &["another task"]);
    shell.run("rm .out.shards/merge-1.json; test ! -e out").ok();
    work(&shell, &waves[1]);
    shell.run("hfilegen shard join out; hfilegen verify out").ok();
}

#[test]
fn a_joined_build_can_be_joined_and_prepared_again() {
    let (shell, _) = after_tasks(4);
    shell.run("hfilegen shard join out; hfilegen shard join out; hfilegen verify out").ok();
    assert_eq!(prepare(&shell, LEDGER).len(), 0);
}

#[test]
fn what_only_all_shares_together_show_still_stops_the_build() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", texts(["a", "NULL"])), ("v", ints([1, 2]))]);
    shell.parquet("in/1", &[("k", texts(["NULL", "a"])), ("v", ints([3, 4]))]);
    let cases: [(_, &[&str]); 3] = [
        ("--max-rejects 2", &["two different rows", "in/0, row 1", "in/1, row 2"]),
        ("--max-rejects 1", &["2 bad rows"]),
        ("--max-rejects 2 --expect-sum v=11", &["adds up to 10"]),
    ];
    for (flags, words) in cases {
        work(&shell, &prepare(&shell, &format!("in --rowkey '${{k}}' --tasks 2 {flags}"))[0]);
        shell.run("hfilegen shard work out merge-0").fails(1, words);
        shell
            .run("hfilegen shard prepare in --rowkey '${v}' --tasks 2 --out out")
            .fails(2, &["their keys) has changed", "discard"]);
        shell.run("hfilegen shard discard out").ok();
        assert_eq!(shell.list(""), ["in"]);
    }
}

fn assert_joins_to_the_fixtures_cells(shell: &Shell, flags: &str) {
    shell.run("hfilegen shard join out").ok();
    shell.run(&format!("hfilegen build {FIXTURES_JOB} {flags} --out whole")).ok();
    assert_same_lines(&shell.cells("out"), &shell.cells("whole"), flags);
}

const FIXTURES_JOB: &str =
    r#"--job "$FIXTURES/orders.toml" --var dt=2024-01-15 --where 'id < 7000000040' --on-duplicate last"#;

#[test]
fn tasks_of_version_2_are_finished_from_their_runs() {
    let shell = Shell::new();
    shell.run(r#"cp -r "$FIXTURES/shards-v2" .out.shards"#).ok();
    for tasks in [["merge-0", "merge-1"], ["index-0", "index-1"]] {
        work(&shell, &tasks.map(String::from));
    }
    assert_joins_to_the_fixtures_cells(&shell, "--exclude biz_no");
}

#[test]
fn tasks_of_version_1_are_done_again_from_their_stored_job() {
    let shell = Shell::new();
    let prepare = |out: &str| {
        let command = format!("hfilegen shard prepare {FIXTURES_JOB} --timestamp $TIME --tasks 2 --out {out}");
        shell.run(&command).ok().lines()
    };
    // The export has another path and other times here than where the tasks were made.
    prepare("here");
    shell.run(r#"cp -r "$FIXTURES/shards-v1" .out.shards"#).ok();
    let [here, mut plan]: [serde_json::Value; 2] =
        ["here", "out"].map(|out| shell.read(&format!(".{out}.shards/division.json")).parse().unwrap());
    for field in ["/options/inputs", "/files/0/url", "/files/1/url", "/listing_digest"] {
        let path = format!("/job/source{field}");
        *plan.pointer_mut(&path).unwrap() = here.pointer(&path).unwrap().clone();
    }
    shell.write(".out.shards/division.json", plan.to_string());
    shell.write(".out.shards/joined/ledger.orders/d/left-by-a-stopped-join", "");

    shell.run("hfilegen shard work out merge-0").fails(1, &["sort-", "is not done"]);
    let waves = prepare("out");
    assert_eq!(waves, ["sort-0 sort-1", "merge-0 merge-1", "index-0 index-1"]);
    assert_eq!(shell.read(".out.shards/division.json"), plan.to_string());
    waves.iter().for_each(|wave| work(&shell, &Vec::from_iter(wave.split(' ').map(String::from))));
    assert_joins_to_the_fixtures_cells(&shell, "--timestamp $TIME");
}
