//! Each way to fail gives one clear error and the right exit code, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

const DAY: &str = "ledger/dt=2024-01-15";

/// Enough to spill with the least memory.
pub fn write_large_export(shell: &Shell) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |_| std::iter::repeat_with(|| random.alphanumeric()).take(200).collect::<String>();
    shell.parquet("in/0", &[("id", ints(0..100_000)), ("noise", texts((0..100_000).map(&mut noise)))]);
}

#[test]
fn a_truncated_input_is_named() {
    let shell = Shell::new();
    for name in ["000000_0", "000001_0"] {
        let bytes = std::fs::read(fixture(&format!("{DAY}/{name}"))).unwrap();
        for len in [3, 4, 11, bytes.len() / 2, bytes.len() - 1] {
            shell.write("in/cut", &bytes[..len]);
            shell.refuses(r#"in --rowkey "$KEY""#, 1, &["in/cut"]);
        }
    }
}

#[test]
fn a_page_whose_checksum_fails_is_refused() {
    let (shell, mut bytes) = (Shell::new(), std::fs::read(fixture(&format!("{DAY}/000000_0"))).unwrap());
    bytes[700] ^= 1;
    shell.write("in/0", bytes);
    shell.refuses(r#"in --rowkey "$KEY""#, 1, &["in/0 is damaged", "CRC"]);
}

#[test]
fn no_damage_to_an_input_ends_in_a_panic() {
    let (shell, mut random, mut refused) = (Shell::new(), fastrand::Rng::with_seed(4), 0);
    for name in ["types/parquet", "types/orc"] {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for round in 0..150 {
            let mut damaged = bytes.clone();
            let at = random.usize(if round % 2 == 0 { 4 } else { bytes.len() * 4 / 5 }..bytes.len());
            damaged[at] = [0, 0xff, damaged[at] ^ 1 << random.u8(..8)][round % 3];
            shell.write("in/0", damaged);
            let outcome = shell.run("rm -rf out; hfilegen build -q in --out out --rowkey 'row_number()' --threads 1");
            assert!(
                outcome.code <= 2 && outcome.code >= 0 && !outcome.stderr.contains("panicked"),
                "{name} at {at}: {}",
                outcome.stderr
            );
            assert_eq!(shell.list("").len(), if outcome.code == 0 { 2 } else { 1 });
            refused += usize::from(outcome.code == 1);
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn an_orc_value_that_changed_is_caught_by_the_writers_sum() {
    let shell = Shell::new();
    shell.python(
        r#"-c 'import pyarrow as pa, pyarrow.orc as orc; orc.write_table(pa.table({"n": [0x1234_5678_9A]}), "good")'"#,
    );
    assert_eq!(shell.build("good --rowkey '${n}'"), ["78187493530 d:n=78187493530"]);
    let mut bytes = std::fs::read(shell.path("good")).unwrap();
    let value = bytes.windows(5).position(|at| at == &(0x12_3456_789a_u64 << 1).to_be_bytes()[3..]).unwrap();
    bytes[value + 2] ^= 4;
    shell.write("bad", bytes);
    shell.refuses("bad --rowkey '${n}'", 1, &["column `n` of stripe 1 does not match"]);
}

#[test]
fn a_bad_key_names_file_row_and_column() {
    let shell = Shell::new();
    let long = "x".repeat(32768);
    for (value, problem) in
        [("NULL", "the column `b` is NULL"), ("", "from `b`, is 0 bytes"), (&long, "is 32768 bytes long")]
    {
        shell.parquet("in/0", &[("a", ints([1, 2, 3])), ("b", texts(["p", value, "q"]))]);
        shell.refuses("in --rowkey '${b}'", 1, &["in/0, row 2", problem]);
    }
    shell.parquet("in/0", &[("a", ints([1, 2, 3])), ("b", texts(["NULL", "p", "NULL"]))]);
    shell.refuses("in --rowkey '${a}${b}' --max-rejects 1", 1, &["in/0, row 3", "more bad rows than the 1"]);
    shell.parquet("in/0", &[("a", ints([1])), ("b", texts([&long]))]);
    shell.refuses("in --rowkey '${a}' --max-cell-size 1k", 1, &["the cell `b` is 32 KiB"]);
}

#[test]
fn conflicting_duplicates_name_the_key_and_both_rows_but_no_value() {
    let shell = Shell::new();
    shell.parquet(
        "in/0",
        &[("a", texts(["x", "p_q"])), ("b", texts(["y", "r"])), ("secret", texts(["hidden1", "hidden2"]))],
    );
    shell.orc(
        "in/1",
        &[
            ("a", texts(["p", "z", "x"])),
            ("b", texts(["q_r", "z", "y"])),
            ("secret", texts(["hidden2", "", "hidden3"])),
        ],
    );
    let failed = shell.refuses(
        "in --rowkey '${a}/${b}' --json",
        1,
        &["key x/y", "in/0, row 1", "in/1, row 3", "differ in: secret"],
    );
    assert!(!failed.stderr.contains("hidden") && failed.json()["exit_code"] == 1);
    shell.refuses("in --rowkey '${a}_${b}'", 1, &["key p_q_r", "a separator occurs in the values"]);
}

#[test]
fn a_full_disk_leaves_no_output_and_no_spill() {
    let shell = Shell::new();
    write_large_export(&shell);
    // A limit on the size of files stands in for it, since mounting a small disk takes root.
    for (memory, words) in [("32MiB", ["spill file", "Free some space"]), ("1GiB", ["cannot write", "Free some space"])]
    {
        let build = format!("hfilegen build in --out disk/out --tmp-dir disk --rowkey '${{id}}' --memory {memory}");
        shell.run(&format!("mkdir -p disk; ulimit -f 500; {build}")).fails(3, &words);
        assert_eq!(shell.list("disk"), [""; 0]);
    }
}

#[test]
fn an_unreachable_namenode_is_the_environments_fault() {
    // Bound and never listening, so that it refuses connections and no one else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (shell, url) = (Shell::new(), format!("hdfs://{}/x", socket.local_addr().unwrap()));
    shell.refuses(&format!("{url} --rowkey '${{id}}'"), 3, &[&url, "not reachable"]);
    shell.run(&format!(r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --out {url}"#)).fails(3, &[&url]);
    shell.refuses("hdfs://warehouse/x --rowkey '${id}'", 2, &["no name service"]);
}

#[test]
fn a_signal_stops_a_build_cleanly() {
    let shell = Shell::new();
    write_large_export(&shell);
    let build = "exec hfilegen build in --out out --rowkey '${id}' --level 12 --threads 1";
    let mut child = shell.command(build).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    log.find(|line| line.contains("reading")).unwrap();
    shell.run(&format!("kill -TERM {}", child.id())).ok();
    assert_eq!(log.last().unwrap(), "error: stopped by a signal");
    assert_eq!((child.wait().unwrap().code(), shell.list("")), (Some(3), vec!["in".to_owned()]));
}

#[test]
fn a_wrong_command_exits_with_2_and_touches_nothing() {
    let shell = Shell::new();
    let cases = [
        ("nowhere --rowkey '${id}'", "no such file"),
        ("$FIXTURES/ledger", "--rowkey: it is missing"),
        ("$FIXTURES/ledger --rowkey _", "single quotes"),
        ("$FIXTURES/ledger --rowkey '${bizno}'", "did you mean `biz_no`"),
        ("$FIXTURES/ledger --rowkey '${id}' --memory 1m", "at least 32 MiB"),
        ("$FIXTURES/ledger --rowkey '${id}' --compression zstd", "--zstd-framing"),
        ("$FIXTURES/ledger --rowkey '${id}' --compression snapy", "did you mean `snappy`"),
        ("$FIXTURES/ledger --rowkey '${id}' --splits hex:0", "number of regions"),
        ("$FIXTURES/ledger --rowkey '${id}' --table ../x", "not a table name"),
        ("$FIXTURES/ledger --rowkey '${id}' --family a/b", "not a family name"),
        ("s3://bucket/x --rowkey '${id}'", "only local paths and hdfs://"),
    ];
    for (arguments, words) in cases {
        assert_eq!(shell.refuses(&format!("{arguments} --json"), 2, &[words]).json()["status"], "failed");
    }
    shell.write("mine/file", "precious");
    shell.run("hfilegen build $FIXTURES/ledger --rowkey '${id}' --out mine").fails(2, &["exists already"]);
    assert_eq!(shell.list("mine"), ["file"]);
}

#[test]
fn rows_that_differ_only_in_a_key_column_that_is_not_stored_do_not_collapse() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("a", texts(["x_y", "x_y", "x"])), ("b", texts(["z", "z", "y_z"])), ("v", ints([1; 3]))]);
    let job = "in --rowkey '${a}_${b}' --columns v";
    shell.refuses(job, 1, &["x_y_z", "row 3", "a key column that is not stored", "Change the rowkey"]);
    assert_eq!(shell.build(&format!(r#"{job} --where "b = 'z'""#)), ["x_y_z d:v=1"]);
}

#[test]
fn a_signal_ends_a_run_that_is_stuck_in_a_read() {
    // The pipe opens once the run reads it. If the run outlasts the sleep, it finds an empty job.
    let stuck = "mkfifo job.toml; hfilegen run --job job.toml & run=$!; exec 3>job.toml; sleep 20 >&3 2>&3 & exec 3>&-";
    Shell::new().run(&format!("{stuck}; kill $run; wait $run")).fails(3, &["stopped by a signal"]);
}
