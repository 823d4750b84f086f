//! Directories that hold more than their table: staged, uncommitted and replaced files.

use hfilegen::source::{Dataset, ScanOptions};
use hfilegen::storage::Storage;
use hfilegen::{Error, Silent};
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::support::*;

const BY_ID: &str = "--rowkey '${id}' --columns id";

/// A file of one row, last modified on that day of January 2024.
fn written(shell: &Shell, name: &str, id: i64, day: u8) {
    shell.parquet(name, &[("id", ints([id]))]);
    touch(shell, name, day);
}

fn touch(shell: &Shell, name: &str, day: u8) {
    shell.run(&format!("touch -d 2024-01-{day:02} '{name}'")).ok();
}

#[track_caller]
fn ids(shell: &Shell, input: &str) -> Vec<String> {
    shell.build(&format!("{input} {BY_ID}")).iter().map(|cell| cell.split(' ').next().unwrap().into()).collect()
}

/// What the last build skipped, by paths within the shell's directory.
fn skipped(shell: &Shell) -> Vec<String> {
    let listed = shell.manifest("out")["job"]["source"]["skipped"].as_array().cloned().unwrap_or_default();
    listed.iter().map(|line| line.as_str().unwrap().replace(&shell.path(""), "")).collect()
}

#[test]
fn staged_files_are_a_writer_at_work_until_they_are_older_or_the_job_has_ended() {
    let cases = [
        ("t/dt=1", "t/dt=1/.hive-staging_hive_1", "/-ext-10000/000001_0"),
        ("t", "t/dt=1/.hive-staging_hive_1", "/_task_tmp.-ext-10000/_tmp.000001_0"),
        ("t/dt=1", "t/.hive-staging_hive_1", "/-ext-10000/dt=1/000001_0"),
        ("'t/dt=*/0'", "t/.spark-staging-7f", "/dt=1/part-1"),
        ("t --where 'dt = 1'", "t/.spark-staging-7f", "/_temporary/0/task_1/dt=1/part-1"),
        ("t/dt=1", "t/dt=1/_impala_insert_staging", "/a/b.parq"),
        ("t/dt=1", "t/dt=1/.part-0-1.inprogress.7f", ""),
    ];
    for (input, staging, below) in cases {
        let (shell, staged) = (Shell::new(), &format!("{staging}{below}"));
        let refused = || shell.refuses(&format!("{input} {BY_ID}"), 1, &["still writing"]);
        written(&shell, "t/dt=1/0", 1, 10);
        written(&shell, staged, 2, 10);
        refused();
        touch(&shell, "t/dt=1/_SUCCESS", 9);
        refused();

        touch(&shell, "t/dt=1/_SUCCESS", 11);
        assert_eq!(ids(&shell, input), ["1"]);
        shell.run("rm t/dt=1/_SUCCESS").ok();
        touch(&shell, staged, 9);
        assert_eq!(ids(&shell, input), ["1"]);
        assert_eq!(skipped(&shell), [format!("{staging}: an earlier writer left it behind")]);
    }
}

#[test]
fn a_writer_stops_only_the_partitions_that_it_writes() {
    let shell = Shell::new();
    written(&shell, "t/dt=1/0", 1, 10);
    written(&shell, "t/.hive-staging_1/-ext-10000/dt=2/0", 2, 12);
    assert_eq!(ids(&shell, "t/dt=1"), ["1"]);
    assert_eq!(ids(&shell, "t --where 'dt < 2'"), ["1"]);
    shell.refuses(&format!("t {BY_ID}"), 1, &["still writing", ".hive-staging_1"]);

    // The table's mark may be another partition's, and a partition with nothing visible is not empty.
    touch(&shell, "t/_SUCCESS", 13);
    shell.run("mkdir t/dt=2").ok();
    shell.refuses(&format!("t/dt=2 {BY_ID} --allow-empty"), 1, &["still writing"]);
}

#[test]
fn an_earlier_jobs_success_does_not_cover_one_that_appends() {
    let shell = Shell::new();
    written(&shell, "t/0", 1, 10);
    touch(&shell, "t/_SUCCESS", 10);
    written(&shell, "t/_temporary/0/task_1/part-1", 2, 11);
    shell.refuses(&format!("t {BY_ID}"), 1, &["still writing", "_temporary"]);
}

#[test]
fn plan_shows_what_is_skipped() {
    let shell = Shell::new();
    written(&shell, "t/part-0", 1, 10);
    written(&shell, "t/_old/part-0", 2, 10);
    for (name, contents) in [("part-1", ""), ("_SUCCESS", "{}"), (".part-0.crc", "crc")] {
        shell.write(&format!("t/{name}"), contents);
    }
    let plan = format!("hfilegen plan t {BY_ID} --strict");
    let expected = ["t/_old: its name starts with _", "t/part-1: it has zero bytes"].map(|line| shell.path(line));
    assert_eq!(shell.run(&format!("{plan} --json")).ok().json()["skipped"], json!(expected));
    assert!(shell.run(&plan).ok().stdout.contains(&format!("Skipped: {}\n", expected[1])));

    shell.run("touch t/empty-{001..150}").ok();
    assert_eq!(ids(&shell, "t"), ["1"]);
    assert_eq!(skipped(&shell)[100..], ["and 52 more"]);
}

#[test]
fn plan_says_when_nothing_would_notice_damage() {
    let shell = Shell::new();
    shell.orc("t/0", &[("id", ints([1, 2]))]);
    let plan = |flags: &str| shell.run(&format!("hfilegen plan t {BY_ID} {flags}")).ok();
    assert!(plan("--strict").stdout.contains("No checksums cover the data in 1 of the export's 1 files"));
    assert!(plan("--json").json()["unchecked"].is_string());
    assert!(plan("--json --expect-sum id=3").json()["unchecked"].is_null());
}

fn sink_log(paths: &[&str]) -> String {
    let line = |path| json!({ "path": format!("hdfs://old/events/{path}"), "size": 1, "action": "add" }).to_string();
    format!("v1\n{}", paths.iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// Of the files with the ids 1 to 4, its log has 1 and 3.
fn streaming_sink() -> Shell {
    let shell = Shell::new();
    for (id, name) in (1..).zip(["h=8%3A00/part-a", "h=8%3A00/part-b", "h=9/part-c", "h=9/part-d"]) {
        written(&shell, &format!("t/{name}"), id, 10);
    }
    shell.write("t/_spark_metadata/8", "superseded");
    shell.write("t/_spark_metadata/9.compact", sink_log(&["h=8%253A00/part-a", "h=7/part-of-a-dropped-hour"]));
    shell.write("t/_spark_metadata/10", sink_log(&["h=9/part-c"]));
    shell.write("t/_spark_metadata/.11.7f.tmp", sink_log(&["h=9/part-d"]));
    shell
}

#[test]
fn of_a_streaming_sink_only_the_files_in_its_log_are_read() {
    let shell = streaming_sink();
    assert_eq!(ids(&shell, "t"), ["1", "3"]);
    for input in ["t/h=9", "'t/h=9/part-*'"] {
        assert_eq!(ids(&shell, input), ["3"]);
        assert_eq!(skipped(&shell), ["t/h=9/part-d: _spark_metadata does not list it"]);
    }
}

#[test]
fn a_streaming_sink_with_another_writers_file_is_refused() {
    let shell = streaming_sink();
    for other_writers in ["t/_SUCCESS", "t/h=9/000000_0"] {
        shell.write(other_writers, "text");
        shell.refuses(&format!("t {BY_ID}"), 1, &["a job other than the stream"]);
        shell.run(&format!("rm {other_writers}")).ok();
    }
}

#[test]
fn a_streaming_sink_whose_log_or_files_have_a_gap_is_refused() {
    let shell = streaming_sink();
    let refused = |words| shell.refuses(&format!("t {BY_ID}"), 1, &[words]);
    shell.write("t/_spark_metadata/12", sink_log(&["h=8%253A00/part-e"]));
    refused("batch 11 is missing");
    shell.write("t/_spark_metadata/11", "v2\n");
    refused("no version 1 log");
    shell.write("t/_spark_metadata/11", sink_log(&[]));
    refused("h=8%3A00/part-e: it is missing");
}

#[test]
fn files_that_databricks_did_not_commit_or_has_replaced_are_refused() {
    let name = |transaction: u8, attempt: u8| format!("part-00000-tid-{transaction}-7f-{attempt}-1-c000.parquet");
    let commit = |added: &[String], removed: &[String]| json!({ "added": added, "removed": removed }).to_string();
    let cases = [
        (name(2, 0), None, "never committed"),
        (name(1, 1), None, "a task that failed"),
        (name(2, 0), Some(commit(&[name(2, 0)], &[name(1, 0)])), "has replaced it"),
        (name(2, 0), Some("{\"added\":[".into()), "no whole commit mark"),
    ];
    for (other, second_commit, words) in cases {
        let shell = Shell::new();
        written(&shell, &format!("t/dt=1/{}", name(1, 0)), 1, 10);
        shell.run("touch t/dt=1/_started_{1,2} t/dt=1/_SUCCESS").ok();
        shell.write("t/dt=1/_committed_1", commit(&[name(1, 0)], &[]));
        assert_eq!(ids(&shell, "t"), ["1"]);

        written(&shell, &format!("t/dt=1/{other}"), 2, 10);
        second_commit.iter().for_each(|text| shell.write("t/dt=1/_committed_2", text));
        for input in ["t", "'t/*/part-*'"] {
            shell.refuses(&format!("{input} {BY_ID}"), 1, &["Databricks", words]);
        }
    }
}

#[test]
fn any_part_of_a_hudi_or_paimon_table_is_refused() {
    let tables: [(&str, &[&str], &str); 3] = [
        ("t/2024/01/0", &["t/2024/01/.hoodie_partition_metadata.parquet"], "Hudi"),
        ("t/2024/01/0", &["t/2024/01/.hoodie_partition_metadata.orc"], "Hudi"),
        ("t/dt=1/bucket-0/0", &["t/schema/schema-0", "t/snapshot/LATEST"], "Paimon"),
    ];
    for (file, marks, format) in tables {
        let shell = Shell::new();
        written(&shell, file, 1, 10);
        assert_eq!(ids(&shell, "t"), ["1"]);
        marks.iter().for_each(|mark| shell.write(mark, "text"));
        for input in std::iter::successors(Some(file), |path| Some(path.rsplit_once('/')?.0)) {
            shell.refuses(&format!("{input} {BY_ID}"), 1, &[&format!("a {format} table")]);
        }
    }
}

#[test]
fn a_file_rewritten_with_its_size_and_time_is_another_file() {
    // The first changes the footer's statistics, and the second leaves the footer as it was.
    for corrected in [[1, 5, 10], [1, 6, 9]] {
        let shell = Shell::new();
        let write = |amounts: [i64; 3]| {
            let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
            shell.parquet_with("t/0", &[("id", ints(0..3)), ("amount", ints(amounts))], plain);
            touch(&shell, "t/0", 10);
            shell.run("stat -c '%s %Y' t/0").ok().stdout
        };
        let prepare = || shell.run("hfilegen shard prepare t --rowkey '${id}' --timestamp $TIME --tasks 1 --out out");
        let before = write([1, 5, 9]);
        prepare().ok();
        prepare().ok();
        assert_eq!(write(corrected), before);
        prepare().fails(1, &["the export", "has changed"]);
    }
}

#[test]
fn a_listing_is_compared_without_opening_a_file() {
    let (shell, storage) = (Shell::new(), Storage::default());
    written(&shell, "t/0", 1, 10);
    let options = ScanOptions { inputs: vec![shell.path("t")], ..Default::default() };
    let export = Dataset::scan(options, &storage, &Silent).unwrap();
    let is_same = || export.has_same_listing(&storage, &Silent);
    shell.write("t/0", vec![0; export.files[0].len as usize]);
    assert!(!is_same().unwrap());
    touch(&shell, "t/0", 10);
    assert!(is_same().unwrap());
    written(&shell, "t/_temporary/1", 2, 11);
    assert!(!is_same().unwrap());
    shell.run("rm -r t").ok();
    assert!(matches!(is_same(), Err(Error::NoSuchInput { .. })));
}
