//! Finding an export's files, and refusing the exports that are not safe to load.

use hfilegen::build::{Resources, build};
use hfilegen::job::JobSpec;
use hfilegen::resolve::Target;
use hfilegen::storage::Storage;
use hfilegen::{Fault, Progress, Silent, Unit};

use crate::support::*;

fn one_row(shell: &Shell, name: &str, id: i64) {
    shell.parquet(name, &[("id", ints([id]))]);
}

#[test]
fn a_warehouse_dir_gives_its_data_files_and_partitions() {
    let shell = Shell::new();
    one_row(&shell, "t/dt=2024-01-15/City=a%2Fb/000000_0", 1);
    shell.orc("t/dt=2024-01-15/City=__HIVE_DEFAULT_PARTITION__/HIVE_UNION_SUBDIR_1/x.parquet", &[("ID", ints([2]))]);
    one_row(&shell, "t/dt=2024-01-16/city=c/000000_0", 3);
    one_row(&shell, "t/dt=2024-01-15/.hive-staging_1/-ext-10000/000000_0", 9);
    one_row(&shell, "t/dt=2024-01-15/_temporary/0/part-0", 9);
    for name in ["_SUCCESS", "City=a%2Fb/000001_0", "City=a%2Fb/.000000_0.crc"] {
        shell.write(&format!("t/dt=2024-01-15/{name}"), if name.ends_with("crc") { "crc" } else { "" });
    }
    let day = ["1 d:city=a/b", "1 d:dt=2024-01-15", "2 d:dt=2024-01-15"];
    for input in [
        "t/dt=2024-01-15",
        "'t/dt=*-15/*'",
        "t/dt=2024-01-15 t/dt=2024-01-15/City=a%2Fb",
        "t --where \"dt < '2024-01-16'\"",
    ] {
        assert_eq!(shell.build(&format!("{input} --rowkey '${{id}}' --exclude id")), day, "{input}");
        let manifest = shell.manifest("out");
        assert_eq!(
            [&manifest["tables"][0]["rows"]["read"], &manifest["job"]["source"]["empty_files"]],
            [2, 1],
            "{input}"
        );
    }
    assert_eq!(shell.build("t/dt=2024-01-16 --rowkey '${city}' --columns dt"), ["c d:dt=2024-01-16"]);
}

#[test]
fn positional_columns_take_their_names_from_a_list() {
    let shell = Shell::new();
    shell.orc("in/0", &[("_col0", ints([1])), ("_col1", texts(["old"]))]);
    shell.refuses("in --rowkey '${id}'", 2, &["--column-names"]);
    shell.refuses("in --rowkey '${id}' --column-names id", 1, &["it has 2 columns"]);
    shell.orc("in/1", &[("note", texts(["new"])), ("id", ints([2]))]);
    assert_eq!(
        shell.build("in --rowkey '${id}' --column-names 'ID, note' --exclude id"),
        ["1 d:note=old", "2 d:note=new"]
    );
    shell.parquet("in/2", &[("id", ints([1])), ("Id", ints([2]))]);
    shell.refuses("in --rowkey '${id}'", 1, &["two of its columns are named `id`"]);
}

#[test]
fn table_formats_and_writers_at_work_are_refused() {
    let cases = [
        ("t", "t/dt=1/delta_0000001_0000001_0000/bucket_00000", "ACID"),
        ("t/dt=1", "t/_delta_log/00.json", "Delta"),
        ("t/dt=1/0", "t/.hoodie/hoodie.properties", "Hudi"),
        ("t", "t/metadata/v1.metadata.json", "Iceberg"),
        ("t/data", "t/metadata/v1.metadata.json", "Iceberg"),
        ("t", "t/dt=1/1._COPYING_", "still being copied"),
        ("t", "t/_temporary/0/task/part-0", "still writing"),
        ("t/dt=1", "t/_temporary/0/task/dt=1/part-0", "still writing"),
        ("'t/dt=1/*0'", "t/dt=1/_temporary/0/task/part-0", "still writing"),
        ("'t/dt=1/*0'", "t/dt=1/10._COPYING_", "still being copied"),
        ("t/dt=1", "t/dt=1/notes.txt", "neither Parquet nor ORC"),
    ];
    for (input, mark, words) in cases {
        let shell = Shell::new();
        one_row(&shell, if input == "t/data" { "t/data/0" } else { "t/dt=1/0" }, 1);
        shell.build(&format!("{input} --rowkey '${{id}}'"));
        shell.write(mark, "text");
        shell.refuses(&format!("{input} --rowkey '${{id}}'"), 1, &[words]);
    }
}

#[test]
fn an_empty_export_needs_a_flag() {
    let shell = Shell::new();
    shell.write("none/_SUCCESS", "");
    shell.parquet("rowless/0", &[("id", ints([]))]);
    one_row(&shell, "filtered/0", 1);
    for input in ["none", "none --where 'id = 2'", "rowless", "filtered --where 'id = 2'"] {
        shell.refuses(&format!("{input} --rowkey '${{id}}'"), 1, &["no rows", "--allow-empty"]);
        assert_eq!(shell.build(&format!("{input} --rowkey '${{id}}' --allow-empty")), [""; 0]);
        assert_eq!(shell.list("out"), ["manifest.json"]);
    }
    shell.refuses("none --rowkey '${id}' --allow-empty --expect-rows 5", 1, &["has 0 rows"]);
}

#[test]
fn an_export_that_changes_while_it_is_read_is_refused() {
    struct Meddler<'a>(&'a Shell, &'a str);
    impl Progress for Meddler<'_> {
        fn begin(&self, _: &str, _: u64, _: Unit) {
            one_row(self.0, self.1, 2);
        }
    }
    for changed in ["in/0", "in/1"] {
        let (shell, storage) = (Shell::new(), Storage::default());
        one_row(&shell, "in/0", 1);
        let spec = JobSpec::parse(
            &format!("source.path = '{}'\ntable.rowkey = '${{id}}'", shell.path("in")),
            Default::default(),
        )
        .unwrap();
        let job = spec.resolve(&storage, &Target::default(), &Silent).unwrap();
        let out = storage.path(&shell.path("out")).unwrap();
        let error =
            build(&job, &out, None, &storage, &Resources::of(&spec).unwrap(), &Meddler(&shell, changed)).unwrap_err();
        assert!(error.fault() == Fault::Data && error.to_string().contains("changed since the job started"), "{error}");
        assert_eq!(shell.list(""), ["in"]);
    }
}

#[test]
fn totals_from_upstream_must_hold() {
    let shell = Shell::new();
    let sql = "import duckdb, pyarrow.orc, pyarrow.parquet, sys; a = pyarrow.parquet.read_table(sys.argv[1], partitioning=None); \
        b = pyarrow.orc.read_table(sys.argv[2]); print(*duckdb.sql(\"select count(*), sum(amount) from (from a union all from b) where direction = 1\").fetchall()[0])";
    let printed = shell.python(&format!("-c '{sql}' \"$FIXTURES\"/ledger/*/*")).stdout;
    let (rows, sum) = printed.trim().split_once(' ').unwrap();
    let source = r#""$FIXTURES/ledger" --rowkey "$KEY" --where 'direction = 1' --columns id"#;
    shell.build(&format!("{source} --expect-rows {rows} --expect-sum AMOUNT={sum}0"));
    assert_eq!(shell.manifest("out")["totals"]["amount"], sum);
    shell.refuses(&format!("{source} --expect-rows 2000"), 1, &["has 1000 rows"]);
    shell.refuses(&format!("{source} --expect-sum amount={sum}1"), 1, &[&format!("adds up to {sum}")]);
}

#[test]
fn where_skips_partitions_without_reading_them() {
    let shell = Shell::new();
    shell.parquet("t/h=10/0", &[("id", ints(0..300))]);
    shell.write("t/h=1/0", "not even Parquet");
    assert_eq!(
        shell.build("t --rowkey '${id}' --where 'h > 9 and id in (150, 299)' --columns h"),
        ["150 d:h=10", "299 d:h=10"]
    );
    assert_eq!(shell.manifest("out")["tables"][0]["rows"]["filtered"], 298);
}

#[test]
fn where_finds_the_extreme_values_of_every_type() {
    let shell = Shell::new();
    let predicates = [
        ("c_bigint = 9223372036854775807", "101"),
        ("c_decimal_money <= -9999999999999999.99", "101"),
        ("c_decimal_wide >= 9999999999999999999999999999.9999999999", "100"),
        ("c_date < '0001-01-02'", "100"),
        ("c_timestamp > '9999-12-31 23:00:00'", "110"),
        ("c_timestamp_ntz = '0001-01-01'", "100"),
        ("c_string = '' and id < 101", "100"),
        ("c_int is null", "104"),
        ("c_double > 1e308 and c_float = 'NaN'", "100"),
    ];
    for (name, (predicate, id)) in
        ["parquet", "orc", "legacy_int64"].into_iter().flat_map(|name| predicates.map(|case| (name, case)))
    {
        let flags = format!(
            r#""$FIXTURES/types/{name}" --rowkey '${{id}}' --columns id --time-zone Asia/Shanghai --where "{predicate}""#
        );
        assert_eq!(shell.build(&flags), [format!("{id} d:id={id}")], "{name}: {predicate}");
    }
}

#[test]
fn ten_thousand_files_and_a_thousand_columns_need_few_descriptors() {
    let shell = Shell::new();
    (0..10_000).for_each(|id| one_row(&shell, &format!("many/part={}/{id}", id % 7), id));
    let names: Vec<String> = (0..1000).map(|i| format!("c{i}")).collect();
    let columns: Vec<_> = names.iter().map(|name| (name.as_str(), ints(0..2000))).collect();
    shell.parquet("wide/0", &columns);
    shell.orc("wide/1", &columns);
    for (input, key, cells) in [("many", "id", 20_000), ("wide", "c0", 2_000_000)] {
        let build = format!(
            "hfilegen build {input} --out {input}.out --rowkey 'md5(${{{key}}})' --splits hex:500 --memory 256MiB --threads 64 --json"
        );
        assert_eq!(shell.run(&format!("ulimit -n 256; {build}")).ok().json()["tables"][0]["cells"], cells);
    }
}

#[test]
fn a_glob_keeps_its_partitions_and_another_days_writer_is_no_obstacle() {
    let shell = Shell::new();
    one_row(&shell, "t/dt=1/batch_a/0", 1);
    shell.write("t/_temporary/0/task/dt=10/part-0", "text");
    for input in ["'t/dt=*/batch_*'", "'t/dt=1/*/*'", "t/dt=1"] {
        assert_eq!(shell.build(&format!("{input} --rowkey '${{id}}' --columns dt")), ["1 d:dt=1"], "{input}");
    }
}
