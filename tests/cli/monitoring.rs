//! What a scheduler and its monitoring see, and the limits that an operator sets.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use hfilegen::Progress;
use hfilegen::artifact::Manifest;
use hfilegen::storage::Storage;
use hfilegen::upload::{Upload, UploadOptions};
use serde_json::Value;

use crate::support::*;

const BUILD: &str = r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --out out"#;

fn logs(outcome: &Outcome) -> Vec<Value> {
    outcome.stderr.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn logs_can_be_json_and_so_can_errors() {
    let (shell, build) = (Shell::new(), format!("{BUILD} --json --json-logs"));
    let built = shell.run(&build).ok();
    assert!(logs(&built).iter().any(|line| line["stage"] == "writing" && line["done"] == 2000));
    assert!(built.json()["stages"]["reading"].is_number());
    assert_eq!(logs(&shell.run(&build)).pop().unwrap()["level"], "error");
}

#[test]
fn metrics_tell_the_outcome_to_any_user() {
    let (shell, build) = (Shell::new(), format!("{BUILD} --metrics 'day \"1\".prom'"));
    let has_metric = |line: &str| shell.read("day \"1\".prom").lines().any(|found| found == line);
    shell.run(&build).ok();
    assert!(has_metric(r#"hfilegen_exit_code{name="day \"1\""} 0"#));
    assert!(has_metric(r#"hfilegen_stage_rows{name="day \"1\"",stage="reading"} 2000"#));
    assert_eq!(shell.run("stat -c %a day*").stdout, "644\n");
    shell.run(&build);
    assert!(has_metric(r#"hfilegen_exit_code{name="day \"1\""} 2"#));
}

#[test]
fn a_stage_reports_what_it_counted_and_not_what_it_expected() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", texts(["0", "1", "2", "f"]))]);
    shell.run("hfilegen shard prepare in --rowkey '${k}' --splits hex:2 --tasks 2 --out out").ok();
    shell.run("hfilegen shard work out sort-0; hfilegen shard work out sort-1").ok();
    let ended = logs(&shell.run("hfilegen shard work out merge-0 --json-logs").ok()).pop().unwrap();
    assert_eq!([&ended["done"], &ended["total"]], [3, 2], "{ended}");
}

/// Notes until when it is asked to sleep, and does not.
#[derive(Default)]
struct Sleepless(Mutex<Vec<Instant>>);

impl Progress for Sleepless {
    fn sleep_until(&self, then: Instant) -> hfilegen::Result<()> {
        self.0.lock().unwrap().push(then);
        Ok(())
    }
}

#[test]
fn an_upload_paces_all_its_files_together() {
    const RATE: u64 = 20;
    let (shell, progress) = (Shell::new(), Sleepless::default());
    shell.parquet("in/0", &[("k", texts(["0", "f"]))]);
    shell.build("in --rowkey '${k}' --splits hex:2");
    let [build, to] = &["out", "staged"].map(|name| Storage::default().path(&shell.path(name)).unwrap());
    let (manifest, options) =
        (&Manifest::read(build).unwrap(), UploadOptions { max_bandwidth: Some(RATE), ..UploadOptions::default() });
    let sent = Upload { build, manifest, to, cluster: None, options }.run(|_| true, &progress).unwrap();

    // At this rate, each byte has a turn of its own.
    let mut turns = progress.0.into_inner().unwrap();
    turns.sort();
    assert_eq!((sent.files_sent, turns.len() as u64), (2, sent.bytes_sent));
    assert!(turns.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(1000 / RATE)));
    shell.run("diff -r out staged").ok();
}

#[test]
fn a_bandwidth_needs_its_unit() {
    let shell = Shell::new();
    shell.run(&format!("{BUILD}; hfilegen upload out staged --max-bandwidth 1GiB/s; diff -r out staged")).ok();
    shell.run("hfilegen upload out other --max-bandwidth 100").fails(2, &["with its unit"]);
}

#[test]
fn receipts_of_every_released_version_open() {
    for (fixture, last_stage, code) in [("work-v1", "sampled", 1), ("work-v2", "verified", 0)] {
        let shown = Shell::new().run(&format!(r#"hfilegen status --work "$FIXTURES/{fixture}" --json"#));
        let dates = shown.json()["tables"][0]["dates"].as_array().unwrap().clone();
        let stages: Vec<_> =
            dates.iter().map(|date| (date["rows"].as_u64().unwrap(), date["stages"][0].as_str().unwrap())).collect();
        assert_eq!((shown.code, stages), (code, vec![(20, "verified"), (30, "verified"), (40, last_stage)]));
    }
}

#[test]
fn a_date_that_the_job_ignores_or_a_mistyped_cluster_is_refused() {
    let shell = Shell::new();
    shell.write("job.toml", "source.path = 'in/dt=2024-01-01'\ntable.rowkey = '${k}'\nclusters.primary.conf = 'conf'");
    for command in ["run", "status"] {
        shell.run(&format!("hfilegen {command} --job job.toml --var dt=2024-01-02")).fails(2, &["does not use it"]);
    }
    shell.run("hfilegen run --job job.toml --cluster primry").fails(2, &["the job file has: primary"]);
    shell.run("hfilegen plan job.toml").fails(2, &["after --job"]);
}

#[test]
fn plan_finds_keys_that_repeat() {
    let shell = Shell::new();
    let planned = shell.run(r#"hfilegen plan "$FIXTURES/ledger" --rowkey 'md5(${biz_no})_${biz_no}'"#).ok();
    assert!(planned.stdout.contains("repeated-keys: in table, 50%"), "{}", planned.stdout);
}

#[test]
fn help_and_completions_list_a_flags_words() {
    let shell = Shell::new();
    assert!(
        shell
            .run("hfilegen load --help | tr -s ' \\n' ' '")
            .ok()
            .stdout
            .contains("[possible values: fail, keep, overwrite]")
    );
    assert!(shell.run("hfilegen completions bash").ok().stdout.contains("none gz snappy lz4 zstd"));
}
