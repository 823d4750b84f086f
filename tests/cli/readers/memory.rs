//! Small files that decode to a great deal, and files that only claim to.

use orc_rust::proto::stream::Kind::{Data, Length};
use orc_rust::proto::r#type::Kind;

use super::orc::{File, of_kind, run};
use crate::support::*;

/// The process may hold little more than the budget.
fn build(shell: &Shell, flags: &str) -> Outcome {
    let build = format!("hfilegen build in --out out --rowkey 'row_number()' --memory 128MiB --threads 2 {flags}");
    shell.run(&format!("rm -rf out; ulimit -d 200000; {build}"))
}

/// Writes the Arrow array that `column` makes in Python, beside its row numbers.
fn write(shell: &Shell, column: &str, writer: &str) {
    let script = format!(
        "import pyarrow as a, pyarrow.orc, pyarrow.parquet
def lists(lens, values): return a.ListArray.from_arrays([sum(lens[:i]) for i in range(len(lens) + 1)], values)
def same(value, count): return a.DictionaryArray.from_arrays(a.repeat(0, count), [value])
v = {column}
t = a.table({{'id': range(len(v)), 'v': v}})
{writer}"
    );
    shell.write("write.py", script);
    shell.python("write.py");
}

const PARQUET: &str = "a.parquet.write_table(t, 'in', store_schema=False, compression='zstd')";
const ORC: &str = "a.orc.write_table(t, 'in', compression='zstd', dictionary_key_size_threshold=1)";

#[test]
fn lists_of_long_strings_from_a_dictionary_are_read_in_slices() {
    let shell = Shell::new();
    write(&shell, "lists([4] * 1000, same('x' * 60_000, 4000))", PARQUET);
    shell.write("job.toml", "[table.families.d]\ncolumns = []\ncomputed = { end = 'substr(${v}, -4)' }");
    build(&shell, "--job job.toml").ok();
    assert_eq!(shell.cells("out").iter().filter(|cell| cell.ends_with(r#"xx"]"#)).count(), 1000);
}

#[test]
fn one_huge_array_is_refused_before_it_is_decoded() {
    let shell = Shell::new();
    for (column, writer) in [
        ("lists([20_000_000], a.repeat(0, 20_000_000))", PARQUET),
        ("lists([20_000_000], a.repeat(0, 20_000_000))", ORC),
        ("lists([2000], same('x' * 100_000, 2000))", PARQUET),
    ] {
        write(&shell, column, writer);
        build(&shell, "").fails(2, &["--memory", "/in has a row of"]);
        build(&shell, "--exclude v").ok();
    }
}

#[test]
fn large_rows_among_small_ones_are_all_read() {
    let shell = Shell::new();
    let lens = [vec![1; 700], vec![400_000; 3], vec![2; 4000]].concat();
    let values = format!("a.array([n % 7 for n in range({})])", lens.iter().sum::<usize>());
    let mut next = 0..;
    let mut cell = |(id, len)| {
        let elements: Vec<String> = next.by_ref().take(len).map(|n: usize| (n % 7).to_string()).collect();
        format!("{id:04} d:v=[{}]", elements.join(","))
    };
    let expected: Vec<String> = lens.iter().copied().enumerate().map(&mut cell).collect();
    for writer in [PARQUET, ORC] {
        write(&shell, &format!("lists([1] * 700 + [400_000] * 3 + [2] * 4000, {values})"), writer);
        let found = shell.build("in --rowkey 'lpad(${id}, 4, 0)' --columns v --memory 64MiB --threads 2");
        assert!(found == expected, "{writer}");
    }
}

#[test]
fn a_damaged_length_allocates_nothing() {
    let shell = Shell::new();
    let huge = run(&[2_000_000_000]);
    for types in [vec![of_kind(Kind::String, &[])], vec![of_kind(Kind::List, &[2]), of_kind(Kind::Long, &[])]] {
        File::new(1, types, &[(1, Length, &huge), (1, Data, b"abc")]).write(&shell);
        build(&shell, "").fails(1, &["is damaged"]);
    }

    // A Snappy block that claims to hold 4 GiB.
    let write = r#"o.write_table(a.table({"v": ["abc" * 99]}), "in", compression="snappy")"#;
    shell.python(&format!("-c 'import pyarrow as a, pyarrow.orc as o; {write}'"));
    let mut bytes = std::fs::read(shell.path("in")).unwrap();
    let starts: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\xa9\x02\x08abc")).collect();
    bytes[starts[0]..][..5].copy_from_slice(b"\xff\xff\xff\xff\x0f");
    shell.write("in", bytes);
    build(&shell, "").fails(1, &["is damaged"]);
}

#[test]
fn a_parquet_page_that_claims_gigabytes_is_damaged() {
    let shell = Shell::new();
    write(&shell, "a.array([1])", &PARQUET.replace("zstd", "snappy"));
    let mut bytes = std::fs::read(shell.path("in")).unwrap();
    // The first page's header has its type and then its length. The page's end makes room.
    bytes.splice(7..8, *b"\xfe\xff\xff\xff\x0f");
    bytes.drain(28..32);
    shell.write("in", bytes);
    build(&shell, "").fails(1, &["is damaged", "longer than its column"]);
}
