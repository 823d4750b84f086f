//! What each writer of Parquet and ORC wrote.

mod memory;
mod orc;
mod parquet;

use crate::support::*;

const NEW_YORK: &str = "--time-zone America/New_York";

/// The cells of `fixtures/hive/rows.txt`.
fn hive_rows() -> Vec<String> {
    let rows = std::fs::read_to_string(fixture("hive/rows.txt")).unwrap().replace("上海", r"\xE4\xB8\x8A\xE6\xB5\xB7");
    let cells = |row: &str| {
        let [id, ts, s, h, l, m, d, n] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let l = format!(r#"["{}"]"#, l.replace(',', r#"",""#));
        let m = format!(r#"{{"{}}}"#, m.replace('~', r#"":"#).replace(',', r#",""#));
        [("d", d), ("h", h), ("id", id), ("l", &l), ("m", &m), ("n", n), ("s", s), ("ts", ts)]
            .map(|(name, value)| format!("{id} d:{name}={value}"))
    };
    rows.lines().flat_map(cells).collect()
}

fn hive(name: &str, flags: &str) -> String {
    format!(r#""$FIXTURES/hive/{name}" --rowkey '${{id}}' {flags}"#)
}

#[test]
fn every_release_of_hive_gives_the_rows_that_it_was_given() {
    let (shell, mut files) = (Shell::new(), 0);
    for name in shell.run(r#"ls "$FIXTURES/hive" | grep -v 'rows\|orders'"#).lines() {
        let flags = match name.as_str() {
            "0.12.0.orc" => "--type 'n=decimal(18,2)'",
            "3.1.1.orc" | "3.1.3.orc" => "--calendar proleptic",
            _ => "",
        };
        assert_same_lines(&shell.build(&hive(&name, &format!("{NEW_YORK} {flags}"))), &hive_rows(), &name);
        files += 1;
    }
    assert_eq!(files, 17);
}

#[test]
fn a_stated_calendar_wins_over_a_guess_and_not_over_the_file() {
    let shell = Shell::new();
    let first = |name, calendar| shell.build(&hive(name, &format!("--columns d --calendar {calendar}")))[0].clone();
    for guessed in ["1.2.2.orc", "2.3.9.orc", "2.3.9.parquet"] {
        assert_eq!(first(guessed, "proleptic"), "0 d:d=0000-12-30", "{guessed}");
    }
    assert_eq!(first("3.1.1.parquet", "legacy"), "0 d:d=0001-01-03");
    for named in ["4.0.1.orc", "4.0.1.parquet"] {
        assert_eq!(first(named, "proleptic"), "0 d:d=0001-01-01", "{named}");
    }
    shell.refuses(&hive("3.1.3.orc", ""), 1, &["row 1", "--calendar"]);
}

#[test]
fn orc_with_no_zone_stops_at_the_times_that_depend_on_one() {
    let shell = Shell::new();
    shell.refuses(&hive("1.1.1.orc", "--columns ts --where 'id = 6'"), 1, &["row 7", "`ts`", "--time-zone"]);
    // All the zones that were five hours behind UTC when 2015 began were so in the January of 2015.
    assert_eq!(shell.build(&hive("1.1.1.orc", "--columns ts --where 'id = 5'")), ["5 d:ts=2015-01-15 08:00:00.017"]);
    assert_eq!(shell.build(&hive("1.1.1.orc", "--columns s")).len(), 10);
}

#[test]
fn strings_that_share_a_prefix_across_pages_are_whole() {
    let expected: Vec<String> = (1..=1000).map(|n| format!("ORDER-2024-{n:08} d:s=ORDER-2024-{n:08}")).collect();
    let found = Shell::new().build(r#""$FIXTURES/hive/1.2.2-orders.parquet" --rowkey '${s}'"#);
    assert_same_lines(&found, &expected, "orders");
}

#[test]
fn files_without_page_checksums_are_counted() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints([1]))]);
    shell.orc("in/1", &[("id", ints([2]))]);
    let write = r#"q.write_table(a.table({"id": [3]}), "in/2", write_page_checksum=True)"#;
    shell.python(&format!("-c 'import pyarrow as a, pyarrow.parquet as q; {write}'"));
    for (input, count) in [("in", 2), ("in/2", 0)] {
        shell.build(&format!("{input} --rowkey '${{id}}'"));
        assert_eq!(shell.manifest("out")["job"]["source"]["files_without_checksums"], count);
    }
}
