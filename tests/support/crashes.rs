//! `kill -9` at seeded points all over a `run`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::java::Cluster;
use super::scenarios::write_ledger_job;
use super::*;

/// Kills as many runs as `kills`. Gives the stages after whose end one was killed.
pub fn kill_runs_and_finish_them(cluster: &Cluster, name: &str, kills: usize, rows: usize) -> BTreeSet<String> {
    let shell = cluster.shell();
    shell.python(&format!(r#""$ROOT/scripts/make_ledger.py" in/dt=2024-01-15 {rows} --files 4"#));
    write_ledger_job(&shell, "in/dt=${dt}", "${table}", 4);
    let command = |table: &str| {
        format!(
            "mkdir -p {table}/a {table}/b; exec hfilegen run --job job.toml --var dt=2024-01-15 --var table={table} --timestamp $TIME \
            --work {table}/work --tmp-dir {table}/a --tmp-dir {table}/b --tasks 4 --cluster $CONF --staging $HOME_URL/{table} \
            --create-table --json --json-logs"
        )
    };
    let start = |table: &str| {
        let mut run = shell.command(&command(table)).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines =
            BufReader::new(run.stderr.take().unwrap()).lines().map(|line| line.unwrap().parse::<Value>().unwrap());
        let ends = lines.filter(|line| line["state"] == "done");
        (run, ends.map(|line| line["stage"].as_str().unwrap().split(' ').next().unwrap().to_owned()))
    };
    let cells =
        |table: &str| [cluster.ask(&["scan", table]), cluster.ask(&["scan", &format!("{table}_by_order")])].concat();

    let ((mut undisturbed, ends), mut last) = (start(name), Instant::now());
    let lengths: Vec<Duration> = ends.map(|_| std::mem::replace(&mut last, Instant::now()).elapsed()).collect();
    assert!(undisturbed.wait().unwrap().success());
    let expected = cells(name);

    let (killed_after, trials) = (Mutex::new(Vec::new()), Mutex::new(0..));
    let trial = |seed: usize| {
        let (table, mut random, passed) =
            (format!("{name}_{seed}"), fastrand::Rng::with_seed(seed as u64), seed % lengths.len());
        let (mut run, mut ends) = start(&table);
        let stage = ends.by_ref().take(passed).last().unwrap_or("the start".into());
        std::thread::sleep(lengths[passed].mul_f64(random.f64()));
        run.kill().unwrap();
        if run.wait().unwrap().code().is_none() {
            killed_after.lock().unwrap().push(stage);
        }
        shell.run(&command(&table)).ok();
        assert_same_lines(&cells(&table), &expected, &table);
        let left = shell.run(&format!("cd {table}; find . -mindepth 2")).ok().lines();
        assert_eq!(left, [format!("./work/{table}"), format!("./work/{table}/2024-01-15.json")]);
        assert_eq!(cluster.ask(&["list", &format!("/user/alice/{table}")]), [""; 0], "{table}");
    };
    // They mostly wait, for ZooKeeper to let go of the dead run's lock.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while killed_after.lock().unwrap().len() < kills {
                    let seed = trials.lock().unwrap().next().unwrap();
                    trial(seed);
                }
            });
        }
    });
    killed_after.into_inner().unwrap().into_iter().collect()
}
