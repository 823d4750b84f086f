//! Random tables, written by Spark, pyarrow, DuckDB and Polars under varied options, against the cells that they must give.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde::Deserialize;

use crate::support::*;

/// What `tests/exports/random_files` says of one file.
#[derive(Deserialize)]
struct Case {
    /// The writer, its options and the columns.
    about: String,
    zone: String,
    predicates: Vec<Predicate>,
    /// By id, the cells as `qualifier=value`.
    rows: Vec<Vec<String>>,
}

#[derive(Deserialize)]
struct Predicate {
    sql: String,
    ids: Vec<usize>,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// The first way in which a build differs from the rows with these ids.
fn compare(shell: &Shell, seed: &str, case: &Case, filter: Option<&str>, ids: &[usize]) -> Result<(), String> {
    shell.write("where.sql", filter.unwrap_or_default());
    let flags =
        format!("--time-zone {} {}", case.zone, filter.map_or("", |_| r#"--allow-empty --where="$(cat where.sql)""#));
    let built = shell.run(&format!(
        "rm -rf out; hfilegen -q build {seed}/data --out out --rowkey 'lpad(${{id}}, 5, 0)' --timestamp 1 \
        --compression none --threads 2 {flags} >/dev/null; hfilegen inspect --cells out"
    ));
    let cells =
        |&id: &usize| case.rows[id].iter().map(move |cell| format!("{id:05}\td\t{}", cell.replacen('=', "\t1\t", 1)));
    let (found, expected): (_, Vec<String>) = (built.lines(), ids.iter().flat_map(cells).collect());
    let differing = (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at));
    let problem = match differing {
        _ if built.code != 0 => built.stderr.trim().lines().last().unwrap_or_default().to_owned(),
        Some(at) => format!("found {:?}, expected {:?}", found.get(at), expected.get(at)),
        None => return Ok(()),
    };
    Err(format!("seed {seed}, {}, where {}: {problem}\n  {}", case.zone, filter.unwrap_or("true"), case.about))
}

/// `WRITERS_FILES` says how many files, and `WRITERS_SEED` the first one's seed. The file of a case that fails is kept.
#[test]
fn cells_equal_what_each_writer_was_given() {
    let (shell, first, count) = (Shell::new(), setting("WRITERS_SEED", 0), setting("WRITERS_FILES", 120));
    let write = format!(
        r#"exec "$ROOT/scripts/python.sh" --with pyspark==4.3.0 --with polars==2.2.0 -B "$ROOT/tests/exports/random_files" {first} {count}"#
    );
    let mut writers = shell.command(&write).stdout(Stdio::piped()).spawn().unwrap();
    let (mut compared, mut failed) = (0, Vec::new());
    for seed in BufReader::new(writers.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let case: Case = serde_json::from_str(&shell.read(&format!("{seed}/case.json"))).unwrap();
        let filtered = |Predicate { sql, ids }: &Predicate| compare(&shell, &seed, &case, Some(sql), ids);
        let whole = compare(&shell, &seed, &case, None, &Vec::from_iter(0..case.rows.len()));
        if let Err(problem) = whole.and_then(|()| case.predicates.iter().try_for_each(filtered)) {
            let kept = format!("{}/writers-{seed}", env!("CARGO_TARGET_TMPDIR"));
            std::fs::copy(shell.path(&format!("{seed}/data")), &kept).unwrap();
            eprintln!("{problem}\n  kept as {kept}");
            failed.push(seed.clone());
        }
        std::fs::remove_dir_all(shell.path(&seed)).unwrap();
        compared += 1;
    }
    assert!(writers.wait().unwrap().success());
    assert_eq!((compared, failed), (count, Vec::new()), "the files compared, and the seeds that failed");
}
