//! What `build` makes.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn a_build_has_the_documented_layout_and_is_private() {
    let shell = Shell::new();
    shell.run(r#"umask 0; hfilegen build "$FIXTURES/ledger" --out out --rowkey "$KEY" --table ledger:orders --splits hex:4 --json"#).ok();
    assert_eq!(
        (shell.list(""), shell.list("out")),
        (vec!["out".to_owned()], vec!["ledger.orders".to_owned(), "manifest.json".to_owned()])
    );
    let files = shell.list("out/ledger.orders/d");
    assert!(files.len() == 4 && files.iter().all(|name| name.len() == 32 && u128::from_str_radix(name, 16).is_ok()));
    let mode = |name: &str| std::fs::metadata(shell.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["out", "out/ledger.orders/d", "out/manifest.json", &format!("out/ledger.orders/d/{}", files[0])].map(mode),
        [0o700, 0o700, 0o600, 0o600]
    );
}

#[test]
fn a_build_reports_in_plain_lines_and_has_the_default_settings() {
    let shell = Shell::new();
    let done = shell.run(r#"hfilegen build "$FIXTURES/ledger" --out out --rowkey "$KEY" --json"#).ok();
    assert_eq!(done.json()["tables"][0]["rows"]["written"], 2000);
    assert!(done.stderr.contains("reading: 2,000 rows in") && !done.stderr.contains('\x1b'), "{}", done.stderr);
    let summary = shell.run("hfilegen inspect out --json").ok().json();
    assert_eq!(
        ["compression", "encoding", "bloom"].map(|name| summary["files"][0][name].clone()),
        ["GZ", "FAST_DIFF", "ROW"]
    );
}

#[test]
fn a_terminal_gets_a_bar_with_rate_and_time_left() {
    let shown = Shell::new()
        .run(r#"TERM=xterm script -qec 'hfilegen build "$FIXTURES/ledger" --out out --rowkey "$KEY"' /dev/null"#)
        .ok()
        .stdout;
    assert!(shown.contains('█') && shown.contains("rows/s") && shown.contains("one region"), "{shown}");
}

#[test]
fn null_is_no_cell_and_the_empty_string_is_one() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("ID", ints([1, 2, 3])), ("note", texts(["NULL", "", "x"]))]);
    assert_eq!(shell.build("in --rowkey '${id}'"), ["1 d:id=1", "2 d:id=2", "2 d:note=", "3 d:id=3", "3 d:note=x"]);
    assert_eq!(
        shell.build("in --rowkey '${id}' --columns note --on-null delete"),
        ["1 d:note= DeleteColumn", "2 d:note=", "3 d:note=x"]
    );
    shell.refuses("in --rowkey '${id}' --columns note", 1, &["in/0, row 1", "would have no cell"]);
}

#[test]
fn duplicates_collapse_or_lose_by_a_stated_order_and_the_rows_add_up() {
    let shell = Shell::new();
    shell.parquet(
        "in/0",
        &[("k", texts(["a", "b", "b", "NULL", "z"])), ("v", texts(["3", "same", "same", "bad", "cut"]))],
    );
    shell.orc("in/1", &[("k", texts(["a", "a", "a"])), ("v", texts(["9", "NULL", "5"]))]);
    let winner = |flags: &str| {
        shell.build(&format!("in --rowkey '${{k}}' --max-rejects 1 --where \"k is null or k < 'x'\" {flags}"))[1]
            .clone()
    };
    assert_eq!(winner("--on-duplicate first"), "a d:v=3");
    assert_eq!(winner("--on-duplicate last"), "a d:v=5");
    assert_eq!(winner("--on-duplicate first --order-by v"), "a d:v=3");
    assert_eq!(winner("--on-duplicate last --order-by v"), "a d:v=9");

    let rows = json!({ "read": 8, "written": 2, "duplicates": 4, "filtered": 1, "rejected": 1, "superseded": 3, "null_keys": 0 });
    assert_eq!(shell.manifest("out")["tables"][0]["rows"], rows);
    let reject: serde_json::Value = shell.read("out/rejects.jsonl").parse().unwrap();
    assert_eq!(
        (&reject["file"], &reject["row"], &reject["values"]),
        (&json!(shell.path("in/0")), &json!(4), &json!({ "v": "bad" }))
    );
}

/// One row, with a time in each column.
fn with_times() -> Shell {
    let shell = Shell::new();
    let at = array(arrow_array::TimestampMillisecondArray::from(vec![1_705_305_600_017]));
    shell.parquet(
        "in/dt=2024-01-15/0",
        &[("at", at), ("ms", ints([1_705_276_800_001])), ("s", ints([1_705_276_800])), ("far", ints([i64::MAX]))],
    );
    shell
}

#[test]
fn the_cell_timestamp_is_a_constant_or_comes_from_a_column() {
    let shell = with_times();
    let stamp = |flags: &str| {
        shell.build(&format!("in --rowkey '${{s}}' --timestamp {flags}"));
        shell.cells("out")[0].split('\t').nth(3).unwrap().to_owned()
    };
    assert_eq!(stamp("2024-01-15T08:00:00+08:00"), TIME);
    assert_eq!(stamp("'${ms}'"), "1705276800001");
    assert_eq!(stamp("'${at}' --time-zone Asia/Shanghai"), "1705276800017");
    assert_eq!(stamp("'${dt}'"), TIME);
}

#[test]
fn a_timestamp_in_seconds_in_the_future_or_past_the_ttl_is_refused() {
    let shell = with_times();
    shell.refuses("in --rowkey '${s}' --timestamp '${s}'", 1, &["row 1", "looks like seconds"]);
    shell.refuses("in --rowkey '${s}' --timestamp '${far}'", 1, &["row 1", "in the future"]);
    shell.refuses("in --rowkey '${s}' --timestamp 2999-01-01", 2, &["in the future"]);
    shell.write("job.toml", "table.families.d.ttl = 86400");
    shell.refuses("in --job job.toml --rowkey '${s}' --timestamp $TIME", 2, &["TTL"]);
}

#[test]
fn a_row_can_be_one_json_cell() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints([1])), ("b", texts(["say \"hi\""])), ("a", texts(["NULL"]))]);
    assert_eq!(shell.build("in --rowkey '${id}' --json-cell row"), [r#"1 d:row={"id":1,"b":"say \x5C"hi\x5C""}"#]);
}

#[test]
fn the_same_job_gives_the_same_bytes() {
    let build = r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --timestamp $TIME --splits hex:3"#;
    let shell = Shell::new();
    shell
        .run(&format!(
            "{build} --out a --threads 1; {build} --out b --threads 7 --memory 200m; diff -r a/table b/table"
        ))
        .ok();
    assert_eq!(shell.manifest("a")["fingerprint"], shell.manifest("b")["fingerprint"]);
}

#[test]
fn a_large_region_rolls_into_several_files_and_says_so() {
    let shell = Shell::new();
    let done = shell
        .run(r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --out out --compression none --max-file-size 200k"#)
        .ok();
    assert_eq!(shell.list("out/table/d").len(), 4);
    assert!(done.stderr.contains("oversized-regions"), "{}", done.stderr);
}

#[test]
fn upload_quotes_the_command_that_it_prints() {
    let shell = Shell::new();
    let printed = shell.run(r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --out out --table a:b; hfilegen upload out "it's; \$x""#).ok().lines();
    let echoed = shell.run(&format!(r#"hbase() {{ printf '%s\n' "$@"; }}; {}"#, printed.last().unwrap())).ok().lines();
    assert_eq!(echoed, ["completebulkload", "-Dcreate.table=no", &shell.path("it's; $x/a.b"), "a:b"]);
}

#[test]
fn a_manifest_of_every_released_version_opens() {
    let shell = Shell::new();
    for build in ["build-v2", "build-v1"] {
        shell
            .run(&format!(
                r#"rm -rf staged; hfilegen upload "$FIXTURES/{build}" staged; diff -r "$FIXTURES/{build}" staged"#
            ))
            .ok();
    }
    shell.run(r#"sed -i 's/"format_version": 1/"format_version": 99/' staged/manifest.json; hfilegen upload staged other"#).fails(2, &["version 99"]);
}
