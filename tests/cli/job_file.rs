//! Job files and splits files.

use crate::support::*;

const JOB: &str = r#"[source]
path = "in/dt=${dt}"

[table]
name = "t_${region}"
rowkey = "${region}/${ID}"
splits = "file:splits.txt"

[table.families.a]
columns = ["*"]
exclude = ["note", "dt"]
rename = { id = "i" }
binary = ["id"]
compression = "SNAPPY"
block_size = 4096

[table.families.b]
columns = ["Note"]
computed = { short = "upper(substr(${note}, 1, 2))" }
encoding = "row_index_v1"
"#;

fn prepared() -> Shell {
    let shell = Shell::new();
    shell.parquet("jobs/in/dt=2024-01-15/0", &[("id", ints([1, 2])), ("note", texts(["hello", "NULL"]))]);
    shell.write("jobs/job.toml", JOB);
    shell.write("jobs/splits.txt", "eu/2\n");
    shell
}

const RUN: &str = "--job jobs/job.toml --var dt=2024-01-15 --var region=eu --timestamp 5";

#[test]
fn families_choose_rename_and_compute_their_cells() {
    let shell = prepared();
    let zeros = r"\x00".repeat(7);
    assert_eq!(
        shell.build(RUN),
        [&format!(r"eu/1 a:i={zeros}\x01"), &format!(r"eu/2 a:i={zeros}\x02"), "eu/1 b:Note=hello", "eu/1 b:short=HE"]
    );
    let settings = |family: &str| {
        let file = &shell.run(&format!("hfilegen inspect out/t_eu/{family} --json")).ok().json()["files"][0];
        format!("{} {}", file["compression"], file["encoding"]).replace('"', "")
    };
    assert_eq!([settings("a"), settings("b")], ["SNAPPY FAST_DIFF", "GZ ROW_INDEX_V1"]);
    assert_eq!(shell.list("out/t_eu/a").len(), 2);
    shell.build(&format!("{RUN} --compression lz4"));
    assert_eq!([settings("a"), settings("b")], ["LZ4 FAST_DIFF", "LZ4 ROW_INDEX_V1"]);
}

#[test]
fn files_as_windows_saves_them_give_the_same_build() {
    let shell = prepared();
    shell.build(RUN);
    let clean = shell.manifest("out")["fingerprint"].clone();
    shell.write("jobs/job.toml", format!("\u{feff}\r\n{}", JOB.replace('\n', "\r\n\r\n")));
    shell.write("jobs/splits.txt", "\u{feff}\r\n  \r\neu/2\r\neu/2\r\n\r\n");
    shell.build(RUN);
    assert_eq!(shell.manifest("out")["fingerprint"], clean);
    shell.write("jobs/splits.txt", "a\n\n\\xff\n");
    shell.refuses(RUN, 2, &["splits.txt, line 3", r"write \xFF"]);
}

#[test]
fn mistakes_are_pointed_at_with_the_nearest_name() {
    let shell = prepared();
    let cases = [
        ("compression =", "compresion =", vec!["line 14", "did you mean `compression`"]),
        ("[source]", "[sorce]", vec!["line 1", "did you mean `source`"]),
        ("\"SNAPPY\"", "\"snapy\"", vec!["line 14", "did you mean `snappy`"]),
        ("[\"Note\"]", "[\"notes\"]", vec!["family `b`", "did you mean `note`"]),
        ("upper(", "uper(", vec!["cell b:short", "did you mean `upper`"]),
        ("short =", "Note =", vec!["two cells are named `Note`"]),
        ("${dt}", "${day}", vec!["--var day="]),
    ];
    for (right, wrong, words) in cases {
        shell.write("jobs/job.toml", JOB.replace(right, wrong));
        shell.refuses(RUN, 2, &words);
    }
}

#[test]
fn an_empty_variable_does_not_widen_the_input() {
    prepared().refuses("--job jobs/job.toml --var dt= --var region=eu", 2, &["${dt} has no value"]);
    let shell = Shell::new();
    shell.refuses(r#""$FIXTURES/ledger" --rowkey '${system}_${id}' --var system="#, 2, &["--var system is empty"]);
}

#[test]
fn init_writes_a_job_that_builds() {
    let shell = Shell::new();
    shell.run(r#"hfilegen init "$FIXTURES/ledger" > job.toml"#).ok();
    assert!(shell.read("job.toml").contains("#   amount          decimal(18,2)\n"));
    assert_eq!(shell.build("--job job.toml").iter().filter(|cell| cell.contains(" d:id=")).count(), 2000);
    shell.run(r#"hfilegen init "$FIXTURES/ledger" --out job.toml"#).fails(2, &["exists already"]);
}

#[test]
fn init_does_not_drop_a_column_whose_types_disagree() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", ints([1])), ("v", ints([1]))]);
    shell.parquet("in/1", &[("k", ints([2])), ("v", texts(["x"]))]);
    shell.run("hfilegen init in > job.toml").ok();
    shell.refuses("--job job.toml", 2, &["`v`"]);
}

#[test]
fn a_wildcard_in_a_variable_is_text() {
    let shell = Shell::new();
    shell.parquet("in/1/0", &[("k", ints([1]))]);
    let job = "'in/${day}' --rowkey '${k}' --var 'day=*'";
    shell.run(&format!("hfilegen build {job} --out out")).fails(2, &["in/"]);
    shell.parquet("in/*/0", &[("k", ints([2]))]);
    assert_eq!(shell.build(job), ["2 d:k=2"]);
}
