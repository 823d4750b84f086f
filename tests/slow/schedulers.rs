//! The scripts for Airflow and Spark, on the real ones.

use crate::support::java::CLUSTER;
use crate::support::scenarios::write_ledger_job;
use crate::support::*;

/// Writes `bin/hfilegen`, which notes each call in `calls`. The first one with `word` first does `failure`.
fn fail_once(shell: &Shell, word: &str, failure: &str) {
    let [calls, failed] = ["calls", "failed"].map(|name| shell.path(name));
    let script = format!(
        "#!/bin/bash\necho \"$PPID $*\" >>'{calls}'\nif [[ \" $* \" = *' {word} '* ]] && mkdir '{failed}' 2>/dev/null; then {failure}; fi\nexec '{BINARY}' \"$@\""
    );
    shell.write("bin/hfilegen", script);
    shell.run("chmod +x bin/hfilegen").ok();
}

fn airflow(shell: &Shell, arguments: &str) -> Outcome {
    shell.run(&format!(
        r#": >calls; PATH=$PWD/bin:$PATH "$ROOT/scripts/python.sh" --with apache-airflow==3.4.1 -m airflow {arguments}"#
    ))
}

/// With the DAGs, and a job that loads five days of 1,000 rows into `table`.
fn with_airflow(table: &str) -> Shell {
    let shell = CLUSTER.shell();
    for day in 1..=5 {
        shell.python(&format!(r#""$ROOT/scripts/make_ledger.py" in/dt=2024-01-0{day} 1000 --files 2 --seed {day}"#));
    }
    write_ledger_job(&shell, "in/dt=${dt}", table, 4);
    let variables = [
        ("AIRFLOW_HOME", shell.path("airflow")),
        ("AIRFLOW__CORE__DAGS_FOLDER", shell.path("dags")),
        ("AIRFLOW__CORE__LOAD_EXAMPLES", "false".into()),
        ("AIRFLOW_VAR_HFILEGEN_JOB", shell.path("job.toml")),
        ("AIRFLOW_VAR_HFILEGEN_WORK", shell.path("work")),
        ("AIRFLOW_VAR_HFILEGEN_JOB_FLAGS", format!("--cluster {} --exclude remark", CLUSTER.conf)),
        ("AIRFLOW_VAR_HFILEGEN_RUN_FLAGS", format!("--create-table --staging hdfs:///user/alice/{table}")),
    ];
    let shell = variables.into_iter().fold(shell, |shell, (name, value)| shell.with(name, &value));
    shell.run(r#"mkdir dags; cp "$ROOT/scripts/airflow_dags.py" dags"#).ok();
    airflow(&shell, "db migrate").ok();
    airflow(&shell, "dags reserialize").ok();
    shell
}

#[test]
fn airflow_checks_verifies_and_exports_in_tasks() {
    let shell = with_airflow("airflow_tasks");
    fail_once(&shell, "verify-1", "exit 3");
    shell.run(r#"hfilegen run --job job.toml --var dt=2024-01-01 --work work $AIRFLOW_VAR_HFILEGEN_JOB_FLAGS $AIRFLOW_VAR_HFILEGEN_RUN_FLAGS"#).ok();
    airflow(&shell, r#"dags test hfilegen_all_in_tasks --conf '{"first": "2024-01-02", "last": "2024-01-03", "tasks": 2, "out": "hdfs:///user/alice/in_tasks"}'"#).ok();
    let calls = shell.read("calls");
    assert_eq!([" check-", " verify-", "--checked="].map(|word| calls.matches(word).count()), [2, 3, 1], "{calls}");
    shell.run("hfilegen status --work work --from 2024-01-01 --to 2024-01-03").ok();
    // The last `run` has found the receipt verified, and so made no attempt.
    let receipt: serde_json::Value = shell.run("cat work/*/2024-01-02*03.json").ok().stdout.parse().unwrap();
    assert_eq!(receipt["attempts"].as_array().unwrap().len(), 1);

    airflow(
        &shell,
        r#"dags test hfilegen_export --conf '{"tasks": 2, "out": "hdfs:///user/alice/audit", "flags": "--cells"}'"#,
    )
    .ok();
    assert_eq!(shell.run("hfilegen shard join hdfs:///user/alice/audit --json").ok().json()["rows"], 3000);
}

#[test]
fn airflow_retries_the_environment_and_nothing_else() {
    let shell = with_airflow("airflow");
    fail_once(&shell, "run", "ulimit -f 64");
    let airflow = |arguments: &str| airflow(&shell, arguments);

    airflow("dags test hfilegen_daily 2024-01-02T03:00:00+00:00").ok();
    assert_eq!(shell.read("calls").matches("--from=2024-01-01").count(), 2, "{}", shell.read("calls"));
    shell.write("xcom.py", "import sqlite3\nprint(*sqlite3.connect('airflow/airflow.db').execute(\"SELECT value FROM xcom_v2 WHERE key = 'return_value'\").fetchone())");
    assert_eq!(shell.python("xcom.py").json()["batches"][0]["clusters"][0]["stage"], "verified");

    let missing = airflow(r#"dags test hfilegen_backfill --conf '{"first": "2024-01-09", "last": "2024-01-09"}'"#);
    assert_eq!((missing.code, shell.read("calls").lines().count()), (1, 1), "{}", missing.stdout);
    airflow(r#"dags test hfilegen_backfill --conf '{"first": "2024-01-01", "last": "2024-01-03"}'"#).ok();
    airflow(r#"dags test hfilegen_sharded --conf '{"first": "2024-01-04", "last": "2024-01-05", "tasks": 2, "out": "hdfs:///user/alice/sharded"}'"#).ok();
    assert_eq!(shell.read("calls").matches("shard work").count(), 4);
    shell.run("hfilegen status --work work --from 2024-01-01 --to 2024-01-05").ok();
    assert_eq!(CLUSTER.ask(&["scan", "airflow_by_order"]).len(), 5000);
}

fn spark(shell: &Shell, arguments: &str) -> Outcome {
    let submit = r#"
        export SPARK_LOCAL_IP=127.0.0.1 SPARK_SCALA_VERSION=2.13
        python=$("$ROOT/scripts/python.sh" --with pyspark==4.3.0 -c 'import sys; print(sys.executable)')
        PYSPARK_PYTHON=$python "$(dirname "$python")/spark-submit" --master 'local-cluster[2,1,1024]' --conf spark.ui.enabled=false \
          --conf spark.local.dir="$PWD" --conf spark.hadoop.fs.defaultFS=file:/// "$ROOT/scripts/spark_build.py" \
          --binary bin/hfilegen"#;
    shell.run(&format!("{submit} {arguments}"))
}

#[test]
fn spark_executors_check_verify_and_export_though_a_task_fails() {
    let shell = CLUSTER.shell();
    write_ledger_job(&shell, &fixture("ledger"), "spark_reads", 4);
    fail_once(&shell, "verify-1", "kill -9 $$");
    let job = "--job job.toml --cluster $CONF";
    let read = |what: &str, flags: &str| {
        spark(&shell, &format!("--do {what} --tasks 2 --out $HOME_URL/spark_{what} -- {flags} {job}")).ok().json()
    };
    shell
        .run(&format!(
            "hfilegen build {job} --out out; hfilegen load out {job} --create-table --staging $HOME_URL/reads"
        ))
        .ok();
    assert_eq!(read("check", "out")["clusters"][0]["tables"]["spark_reads"]["same"], 2000);
    assert_eq!(read("verify", "")["places"][0]["tables"][0]["matched"], 2000);
    assert_eq!(read("export", "")["rows"], 2000);
    assert_eq!(shell.read("calls").matches(" verify-1").count(), 2);
}

#[test]
fn spark_executors_give_the_files_of_one_build_though_a_task_fails() {
    let shell = CLUSTER.shell();
    shell.python(r#""$ROOT/scripts/make_ledger.py" in 100000 --files 16"#);
    CLUSTER.ask(&["copy-in", &shell.path("in"), "/tmp/spark-in"]);
    write_ledger_job(&shell, &format!("{}/tmp/spark-in", CLUSTER.hdfs), "spark", 32);
    // Killed in the middle of its work.
    fail_once(&shell, "merge-3", &format!("'{BINARY}' \"$@\" >/dev/null & sleep 0.2; kill -9 $! $$"));
    let built = spark(&shell, r#"--tasks 16 --out "$HOME_URL/spark" -- --job job.toml --timestamp $TIME"#);
    assert_eq!(built.ok().json()["tables"][0]["files"], 32);

    let calls = shell.read("calls");
    let workers: std::collections::HashSet<_> =
        calls.lines().filter(|call| call.contains(" work ")).map(|call| call.split(' ').next()).collect();
    assert!(workers.len() >= 2 && calls.matches(" work ").count() == 33, "{calls}");
    CLUSTER.ask(&["copy-out", "/user/alice/spark", &shell.path("sharded")]);
    shell
        .run(
            "hfilegen build --job job.toml --timestamp $TIME --out whole; diff -r -I '^ *\"started_at\"' -I '^ *\"checksum\"' whole sharded",
        )
        .ok();
    assert!(CLUSTER.ask(&["list", "/user/alice"]).iter().all(|entry| !entry.contains(".spark.shards")));
}
