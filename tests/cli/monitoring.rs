//! What a scheduler and its monitoring see, and the limits that an operator sets.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

const BUILD: &str = r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --out out"#;

#[test]
fn logs_can_be_json_and_metrics_tell_the_outcome() {
    let (shell, build) = (Shell::new(), format!("{BUILD} --json --json-logs --metrics 'day \"1\".prom'"));
    let logs = |outcome: &Outcome| outcome.stderr.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>();
    let has_metric = |line: &str| shell.read("day \"1\".prom").lines().any(|found| found == line);

    let built = shell.run(&build).ok();
    assert!(logs(&built).iter().any(|line| line["stage"] == "writing" && line["done"] == 2000));
    assert!(built.json()["stages"]["reading"].is_number());
    assert!(has_metric(r#"hfilegen_exit_code{name="day \"1\""} 0"#));
    assert!(has_metric(r#"hfilegen_stage_rows{name="day \"1\"",stage="reading"} 2000"#));
    assert_eq!(shell.run("stat -c %a day*").stdout, "644\n");

    assert_eq!(logs(&shell.run(&build)).pop().unwrap()["level"], "error");
    assert!(has_metric(r#"hfilegen_exit_code{name="day \"1\""} 2"#));
}

#[test]
fn an_upload_is_no_quicker_than_its_bandwidth() {
    let shell = Shell::new();
    let bytes =
        shell.run(&format!("{BUILD} --splits hex:8 --json")).ok().json()["tables"][0]["bytes"].as_u64().unwrap();
    let started = Instant::now();
    shell.run(&format!("hfilegen upload out staged --max-bandwidth {bytes}; diff -r out staged")).ok();
    assert!(started.elapsed() > Duration::from_millis(900));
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
