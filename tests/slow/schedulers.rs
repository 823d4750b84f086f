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

#[test]
fn airflow_retries_the_environment_and_nothing_else() {
    let shell = CLUSTER.shell();
    for day in 1..=5 {
        shell.python(&format!(r#""$ROOT/scripts/make_ledger.py" in/dt=2024-01-0{day} 1000 --files 2 --seed {day}"#));
    }
    write_ledger_job(&shell, "in/dt=${dt}", "airflow", 4);
    fail_once(&shell, "run", "ulimit -f 64");
    let variables = [
        ("AIRFLOW_HOME", shell.path("airflow")),
        ("AIRFLOW__CORE__DAGS_FOLDER", shell.path("dags")),
        ("AIRFLOW__CORE__LOAD_EXAMPLES", "false".into()),
        ("AIRFLOW_VAR_HFILEGEN_JOB", shell.path("job.toml")),
        ("AIRFLOW_VAR_HFILEGEN_WORK", shell.path("work")),
        ("AIRFLOW_VAR_HFILEGEN_JOB_FLAGS", format!("--cluster {} --exclude remark", CLUSTER.conf)),
        ("AIRFLOW_VAR_HFILEGEN_RUN_FLAGS", "--create-table --staging hdfs:///user/alice/airflow".into()),
    ];
    let shell = variables.into_iter().fold(shell, |shell, (name, value)| shell.with(name, &value));
    let airflow = |arguments: &str| {
        shell.run(&format!(r#": >calls; PATH=$PWD/bin:$PATH "$ROOT/scripts/python.sh" --with apache-airflow==3.4.1 -m airflow {arguments}"#))
    };
    shell.run(r#"mkdir dags; cp "$ROOT/scripts/airflow_dags.py" dags"#).ok();
    airflow("db migrate").ok();
    airflow("dags reserialize").ok();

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

#[test]
fn spark_executors_give_the_files_of_one_build_though_a_task_fails() {
    let shell = CLUSTER.shell().with("SPARK_LOCAL_IP", "127.0.0.1").with("SPARK_SCALA_VERSION", "2.13");
    shell.python(r#""$ROOT/scripts/make_ledger.py" in 100000 --files 16"#);
    CLUSTER.ask(&["copy-in", &shell.path("in"), "/tmp/spark-in"]);
    write_ledger_job(&shell, &format!("{}/tmp/spark-in", CLUSTER.hdfs), "spark", 32);
    // Killed in the middle of its work.
    fail_once(&shell, "merge-3", &format!("'{BINARY}' \"$@\" >/dev/null & sleep 0.2; kill -9 $! $$"));
    let submit = r#"
        python=$("$ROOT/scripts/python.sh" --with pyspark==4.3.0 -c 'import sys; print(sys.executable)')
        PYSPARK_PYTHON=$python "$(dirname "$python")/spark-submit" --master 'local-cluster[2,1,1024]' --conf spark.ui.enabled=false \
          --conf spark.local.dir="$PWD" --conf spark.hadoop.fs.defaultFS=file:/// "$ROOT/scripts/spark_build.py" \
          --binary bin/hfilegen --tasks 16 --out "$HOME_URL/spark" -- --job job.toml --timestamp $TIME"#;
    assert_eq!(shell.run(submit).ok().json()["tables"][0]["files"], 32);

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
