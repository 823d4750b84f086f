//! The default timestamp comes from the data, and a date's cells do not depend on its batch.

use arrow_array::Int32Array;

use crate::support::days::{DAY, FIRST_DAY, now};
use crate::support::scenarios::field;
use crate::support::*;

fn timestamp(shell: &Shell, arguments: &str) -> i64 {
    shell.build(&format!("{arguments} --rowkey '${{id}}'"));
    field(&shell.cells("out")[0], 3).parse().unwrap()
}

/// Builds the first three days of 2024 as one batch, into `batch`.
fn build_batch(shell: &Shell, arguments: &str) -> Outcome {
    shell.run(&format!(
        "rm -rf batch; tasks=$(hfilegen shard prepare {arguments} --from 2024-01-01 --to 2024-01-03 --tasks 2 --out batch)
        for task in $tasks; do hfilegen shard work batch $task; done; hfilegen shard join batch; hfilegen verify batch"
    ))
}

const DATED: &str = "'in/dt=${dt}' --var dt=2024-01-01";

fn with_a_past_and_a_future_date() -> Shell {
    let shell = Shell::new();
    ["in/dt=2024-01-01/0", "in/dt=2024-01-01/1", "in/dt=2999-01-01/0"]
        .iter()
        .for_each(|name| shell.parquet(name, &[("id", ints([1]))]));
    shell
}

#[test]
fn a_date_gives_its_start() {
    let shell = with_a_past_and_a_future_date();
    assert_eq!(timestamp(&shell, DATED), FIRST_DAY);
    assert_eq!(timestamp(&shell, &format!("{DATED} --time-zone America/New_York")), 1_704_085_200_000);
    shell.refuses("'in/dt=${dt}' --var dt=2999-01-01 --rowkey '${id}'", 2, &["start of the job's date", "future"]);
}

#[test]
fn an_undated_export_gives_its_age_and_never_the_future() {
    let shell = with_a_past_and_a_future_date();
    shell.run("touch -d @1600000000 in/dt=2024*/1; touch -d '+1 day' in/dt=2999*/0").ok();
    assert_eq!(timestamp(&shell, "in/dt=2024-01-01"), 1_600_000_000_000);
    for arguments in ["in/dt=2999-01-01", &format!("{DATED} --timestamp now")] {
        let (before, found) = (now(), timestamp(&shell, arguments));
        assert!((before..=now()).contains(&found), "{arguments}");
    }
}

#[test]
fn a_ttl_leaves_no_default_timestamp() {
    let shell = with_a_past_and_a_future_date();
    shell.write("job.toml", "table.families.d.ttl = 999999999");
    shell.refuses(&format!("{DATED} --job job.toml --rowkey '${{id}}'"), 2, &["has a TTL", "`now`"]);
}

#[test]
fn each_date_of_a_batch_has_the_cells_that_it_has_alone() {
    let shell = Shell::new();
    let date = |id: i64| format!("2024-01-0{}", 1 + id % 3);
    (0..3).for_each(|id| shell.parquet(&format!("in/dt={}/0", date(id)), &[("id", ints([id, id + 3]))]));
    (0..2).for_each(|file| {
        let ids = 5000 * file..5000 * (file + 1);
        shell.parquet(&format!("flat/{file}"), &[("id", ints(ids.clone())), ("day", texts(ids.map(date)))]);
    });
    for source in ["'in/dt=${dt}'", r#"in --where "dt = '\${dt}'""#, r#"flat --where "day = '\${dt}'""#] {
        let (job, mut alone) = (format!("{source} --rowkey '${{id}}'"), Vec::new());
        for day in 0..3 {
            shell.build(&format!("{job} --var dt={}", date(day)));
            alone.extend(shell.cells("out"));
            assert_eq!(field(alone.last().unwrap(), 3), (FIRST_DAY + day * DAY).to_string());
        }
        build_batch(&shell, &job).ok();
        let mut together = shell.cells("batch");
        alone.sort();
        together.sort();
        assert_same_lines(&together, &alone, source);
    }
}

#[test]
fn a_batch_that_would_change_a_dates_cells_is_refused() {
    let shell = Shell::new();
    shell.parquet("in/dt=2024-01-01/0", &[("id", array(Int32Array::from(vec![1])))]);
    shell.parquet("in/dt=2024-01-02/0", &[("id", ints([1, 2]))]);
    shell.parquet("in/dt=2024-01-03/0", &[("id", ints([3])), ("more", ints([3]))]);
    let batch =
        |flags: &str| build_batch(&shell, &format!("'in/dt=${{dt}}' --exclude dt --allow-missing-columns {flags}"));
    batch("--rowkey 'bytes(${id})'").fails(2, &["`id` is int on 2024-01-01 and bigint in its batch"]);
    batch("--rowkey '${id}' --binary id").fails(2, &["--type 'id=bigint'"]);
    batch("--rowkey 'row_number()'").fails(2, &["row_number()"]);
    batch("--rowkey '${id}' --on-null delete").fails(2, &["2024-01-01 lacks a column"]);
    // The row that two dates have is no conflict.
    batch("--rowkey 'bytes(${id})' --type id=bigint").ok();
    batch("--rowkey '${id}'").ok();
    assert_eq!(shell.cells("batch").len(), 4);
}
