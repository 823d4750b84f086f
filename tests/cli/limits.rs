//! Limits of size, nesting and memory, and how a command ends when it is stopped.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

/// Runs a command, and gives the most memory that it took, in MiB.
fn peak_memory(shell: &Shell, command: &str) -> u64 {
    let measure = "import resource, subprocess, sys
subprocess.run(sys.argv[1], shell=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    shell.write("measure.py", measure);
    shell.write("measured.sh", command);
    shell.run("python3 measure.py 'bash measured.sh'").ok().stdout.trim().parse().unwrap()
}

#[test]
fn a_template_that_multiplies_its_input_is_refused() {
    let shell = Shell::new();
    let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "hex(".repeat(depth), ")".repeat(depth));
    let key = |template: &str| shell.run(&format!("ulimit -v 2000000; hfilegen key --rowkey '{template}' s=a"));
    assert_eq!(key(&nested(6, "${s}")).ok().stdout.trim().len(), 64);
    for template in [
        nested(31, "${s}"),
        format!("md5({})", nested(30, "1")),
        nested(3, &"reverse(${s})".repeat(9)),
        "md5(lpad(${s}, 30000, 0)lpad(${s}, 30000, 0)lpad(${s}, 30000, 0))".into(),
    ] {
        key(&template).fails(2, &["makes values too long"]);
    }
}

#[test]
fn cells_as_json_are_not_collected_first() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints(0..60_000))]);
    shell.run("hfilegen build in --rowkey '${id}' --out out").ok();
    let few = peak_memory(&shell, "hfilegen inspect out --cells --json --limit 1 >printed");
    let all = peak_memory(&shell, "hfilegen inspect out --cells --json >printed");
    assert!(all < few + 16, "{all} MiB, and {few} MiB for one cell");
    let printed = shell.run("cat printed").json();
    assert_eq!((printed["cells"].as_array().unwrap().len(), &printed["status"]), (60_000, &"ok".into()));

    let failed = shell.run("hfilegen inspect in/0 --cells --json").fails(1, &["not an HFile"]).json();
    assert!(failed["status"] == "failed" && failed["exit_code"] == 1 && failed["error"].is_string(), "{failed}");
}

#[test]
fn a_sample_of_long_keys_stays_within_the_memory() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", texts((0..60_000).map(|id| format!("{id:05}{}", "x".repeat(4000)))))]);
    let splits = "hfilegen splits sample:4 in --rowkey '${id}' --memory 64MiB";
    let idle = peak_memory(&shell, "hfilegen splits hex:4 >/dev/null");
    let peak = peak_memory(&shell, &format!("{splits} --threads 2 >points"));
    assert!(peak < idle + 64, "{peak} MiB, and {idle} MiB for nothing");
    let points = shell.read("points");
    for (point, quarter) in points.lines().zip([15_000, 30_000, 45_000]) {
        assert!(format!("{point:0<5}").parse::<u32>().unwrap().abs_diff(quarter) < 2000, "{points}");
    }
    assert_eq!(points.lines().count(), 3);
}

#[test]
fn a_hangup_stops_a_build_cleanly_unless_it_runs_under_nohup() {
    for (launcher, code, left) in [("env --default-signal=HUP", 3, &["in"][..]), ("nohup", 0, &["in", "out"])] {
        let shell = Shell::new();
        shell.parquet("in/0", &[("id", ints(0..300_000))]);
        let build =
            format!("exec {launcher} hfilegen build in --out out --rowkey 'md5(${{id}})' --level 12 --threads 1");
        let mut child = shell.command(&build).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        log.find(|line| line.contains("reading")).unwrap();
        shell.run(&format!("kill -HUP {0}; kill -HUP {0} || true", child.id())).ok();
        assert_eq!(child.wait().unwrap().code(), Some(code), "{launcher}");
        assert_eq!(shell.list(""), left);
    }
}

#[test]
fn a_stage_that_fails_is_logged_as_failed() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", texts(["a", "a"])), ("v", ints([1, 2]))]);
    let log = shell.run("hfilegen build in --rowkey '${k}' --out out --json-logs").stderr;
    let lines = log.lines().map(|line| line.parse::<Value>().unwrap()).filter(|line| line["stage"].is_string());
    let states: Vec<String> = lines.map(|line| format!("{} {}", line["stage"], line["state"])).collect();
    assert_eq!(states, [r#""reading" "done""#, r#""writing" "failed""#]);
}
