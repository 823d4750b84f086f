//! `export`: pyarrow must read what Java's client scans, or what was loaded.

use crate::support::java::{CLUSTER, await_that, with_rows};
use crate::support::*;

const EVER: &str = "9223372036854775807";
const RUN: &str = "hfilegen run --cluster $CONF --staging $HOME_URL/bulk --create-table";

#[track_caller]
fn read_back(shell: &Shell, arguments: &str) -> Vec<String> {
    shell.python(&format!(r#""$ROOT/tests/exports/read_back.py" {arguments}"#)).lines()
}

#[track_caller]
fn export(shell: &Shell, arguments: &str) -> Outcome {
    shell.run(&format!("rm -rf parquet; hfilegen export --cluster $CONF --out parquet {arguments}")).ok()
}

/// Demands an export that fails, and leaves nothing behind.
#[track_caller]
fn refuses(shell: &Shell, arguments: &str, code: i32, words: &[&str]) {
    let command = format!("mkdir -p refused; hfilegen export --cluster $CONF --out refused/parquet {arguments}");
    shell.run(&command).fails(code, words);
    assert_eq!(shell.list("refused"), [""; 0]);
}

fn put(table: &str, cells: &[[String; 5]]) {
    let words = ["put", table].into_iter().chain(cells.iter().flatten().map(String::as_str));
    CLUSTER.ask(&words.collect::<Vec<_>>());
}

#[test]
fn a_line_for_each_cell_is_what_a_scan_returns() {
    let (table, shell) = ("audit:cells", CLUSTER.shell());
    CLUSTER.ask(&["create", table, "UniformSplit:3", "a,VERSIONS=3", "b"]);
    let mut random = fastrand::Rng::with_seed(1);
    let cell = |number: u32| {
        let row = format!("\\x{:02X}{}", random.u8(..), random.u8(..4));
        let family = if random.bool() { "a" } else { "b" };
        // More qualifiers than one byte numbers, and the empty one.
        let qualifier =
            if random.bool() { format!("\\xFF{}", random.u32(..900)) } else { "q".repeat(random.usize(..2)) };
        [
            row,
            family.into(),
            qualifier,
            random.u32(1..6).to_string(),
            format!("{number}\\x00").repeat(random.usize(..3)),
        ]
    };
    put(table, &(0..6000).map(cell).collect::<Vec<_>>());
    CLUSTER.ask(&["snapshot", table, "audit_cells"]);
    let at_snapshot = CLUSTER.ask(&["scan", table]);
    CLUSTER.ask(&["delete-cells", table, scenarios::field(&at_snapshot[0], 0), "9"]);

    let cases: [(&str, &[&str]); 4] = [
        ("", &["1", "", "", "0", EVER]),
        ("--versions all --start '\\x40' --stop '\\xC0'", &["9", "\\x40", "\\xC0", "0", EVER]),
        ("--versions 2 --family a --since 2 --until 1970-01-01T00:00:00.005Z", &["2", "", "", "2", "5", "a"]),
        ("--prefix '\\xFF'", &["1", "\\xFF", "", "0", EVER]),
    ];
    for ((flags, query), read) in cases.into_iter().flat_map(|case| [(case, "files"), (case, "rpc")]) {
        let done = export(&shell, &format!("--table {table} --read {read} --json {flags}")).json();
        let expected = CLUSTER.ask(&[&["query", table], query].concat());
        assert_same_lines(&read_back(&shell, "cells parquet"), &expected, &format!("{flags} by {read}"));
        assert_eq!((&done["read"], &done["cells"]), (&read.into(), &expected.len().into()));
    }

    shell.run("hfilegen export --cluster $CONF --snapshot audit_cells --out $HOME_URL/audit/cells").ok();
    CLUSTER.ask(&["copy-out", "/user/alice/audit", &shell.path("copy")]);
    assert_eq!(shell.list("copy"), ["cells"]);
    assert_same_lines(&read_back(&shell, "cells copy/cells"), &at_snapshot, "the snapshot");
    let snapshots = CLUSTER.ask(&["snapshots", table]);
    assert_eq!(snapshots.iter().map(|line| scenarios::field(line, 0)).collect::<Vec<_>>(), ["audit_cells"]);

    // An empty export still has a schema.
    export(&shell, &format!("--table {table} --since 100"));
    assert_eq!(read_back(&shell, "cells parquet"), [""; 0]);

    refuses(&shell, &format!("--table {table} --family c"), 2, &["family", "`c`"]);
    refuses(&shell, &format!("--table {table} --family c --read rpc"), 2, &["amily"]);
    refuses(&shell, "--table audit:none", 2, &["audit:none"]);
    refuses(&shell, "--snapshot none", 2, &["no such snapshot"]);
    refuses(&shell, "--snapshot audit_cells --table other", 2, &["is of the table audit:cells"]);
    refuses(&shell, "--snapshot audit_cells --read rpc", 2, &["only from its files"]);
    refuses(&shell, &format!("--table {table} --start b --stop a"), 2, &["--stop"]);
    shell.run(&format!("hfilegen export --cluster $CONF --table {table} --out parquet")).fails(2, &["exists already"]);
}

#[test]
fn many_pages_and_row_groups_read_back_and_a_killed_export_publishes_nothing() {
    let shell = with_rows(CLUSTER.shell(), 60_000);
    let job = "source.path = 'in'\ntable.name = 'export_large'\ntable.rowkey = '${k}'\n[table.families.d]\ncolumns = ['v']\n\
        computed = { h = 'sha256(${k})sha256(${v})' }";
    shell.write("job.toml", job);
    shell.run(&format!("{RUN} --job job.toml")).ok();

    let slowly = "exec hfilegen export --cluster $CONF --table export_large --max-bandwidth 64KiB --out parquet";
    let mut killed = shell.command(slowly).spawn().unwrap();
    await_that("it is writing", || shell.list(".").iter().any(|name| name.starts_with(".parquet")));
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!(!shell.list(".").contains(&"parquet".into()));

    export(&shell, "--table export_large --memory 64MiB --threads 1");
    assert_eq!(CLUSTER.ask(&["snapshots", "export_large"]), [""; 0]);
    assert_same_lines(&read_back(&shell, "cells parquet"), &CLUSTER.ask(&["scan", "export_large"]), "cells");
    let groups =
        "-c 'import pyarrow.parquet as p; print(p.read_metadata(\"parquet/part-00000-000.parquet\").num_row_groups)'";
    assert_ne!(shell.python(groups).lines(), ["1"]);
    export(&shell, "--job job.toml --memory 64MiB");
    assert_eq!(read_back(&shell, "same parquet in"), ["60000 rows"]);
}

#[test]
fn a_line_for_each_row_gives_back_every_type_however_it_was_stored() {
    let shell = CLUSTER.shell();
    for (name, family) in [("text", ""), ("binary", "binary = ['*']"), ("json", "json = 'j'")] {
        let source = format!("[source]\npath = '{}'\ntime_zone = 'UTC'", fixture("types/parquet"));
        let table = format!("[table]\nname = 'export_{name}'\nrowkey = '${{id}}'\n[table.families.d]\n{family}");
        shell.write("job.toml", format!("{source}\n{table}"));
        shell.run(&format!("{RUN} --job job.toml")).ok();
        export(&shell, "--job job.toml --hive-timestamps");
        assert_eq!(read_back(&shell, r#"same parquet "$FIXTURES/types/parquet""#), ["60 rows"], "{name}");
    }
}

#[test]
fn the_ledger_comes_back_with_its_key_columns_when_its_export_is_gone() {
    let shell = CLUSTER.shell();
    shell.run(r#"cp -r "$FIXTURES/ledger" ledger"#).ok();
    let table = format!("[table]\nname = 'export_ledger'\nrowkey = '{LEDGER_KEY}'\nsplits = 'hex:3'");
    let family = "[table.families.d]\nexclude = ['biz_no', 'system_code', 'event_code']";
    let index = "[[index]]\nname = 'export_by_order'\nrowkey = 'md5(${business_order})'";
    shell.write("job.toml", format!("source.path = 'ledger/dt=${{dt}}'\n{table}\n{family}\n{index}"));
    shell.run(&format!("{RUN} --job job.toml --var dt=2024-01-15; rm -r ledger")).ok();

    let done = export(&shell, "--job job.toml");
    assert!(done.stdout.contains("2,000 rows") && done.stdout.contains("job.work"), "{}", done.stdout);
    assert_eq!(read_back(&shell, r#"same parquet "$FIXTURES/ledger/dt=2024-01-15""#), ["2000 rows"]);

    export(&shell, "--job job.toml --index export_by_order");
    let (entries, stored) = (read_back(&shell, "rows parquet"), CLUSTER.ask(&["scan", "export_by_order"]));
    let key_and_value = |cell: &String| [0, 4].map(|at| scenarios::field(cell, at)).join("\t");
    assert_eq!(entries[0], "index_key binary, rowkey binary");
    assert_same_lines(&entries[1..], &stored.iter().map(key_and_value).collect::<Vec<_>>(), "the index");
    refuses(&shell, "--job job.toml --work nowhere", 2, &["--types-from"]);
}

#[test]
fn a_row_that_is_not_of_the_jobs_types_stops_the_export_or_is_set_aside() {
    let (table, shell) = ("export_bad", CLUSTER.shell());
    shell.parquet("in/0", &[("k", texts(["a", "b", "c"])), ("m", texts(["x", "NULL", "z"])), ("n", ints([1, 2, 3]))]);
    shell.write("job.toml", format!("source.path = 'in'\n[table]\nname = '{table}'\nrowkey = '${{k}}'\ntimestamp = 5"));
    shell.run(&format!("{RUN} --job job.toml")).ok();
    CLUSTER.ask(&["put", table, "a", "d", "n", "7", "one", "c", "d", "n", "9", "30", "c", "d", "note", "9", "new"]);

    refuses(&shell, "--job job.toml", 1, &["row a", "`n` is not of type bigint", "--max-rejects"]);
    let done = export(&shell, "--job job.toml --max-rejects 1");
    assert!(done.stderr.contains("no column for were left out: 1"), "{}", done.stderr);
    assert_eq!(read_back(&shell, "rows parquet"), ["k string, m string, n int64", "b\tNone\t2", "c\tz\t30"]);
    assert!(shell.read("parquet/_rejects-00000.jsonl").contains(r#""d:n":"one""#));

    // A row with a cell in the time range comes whole.
    export(&shell, "--job job.toml --type n=string --since 6 --until 8 --with-rowkey");
    assert_eq!(read_back(&shell, "rows parquet"), ["rowkey binary, k string, m string, n string", "a\ta\tx\tone"]);
}
