//! Values and template functions against what Spark SQL computes, kept in `fixtures/types`.

use arrow_array::{Decimal128Array, Float32Array, Float64Array, Int32Array, TimestampMicrosecondArray};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::support::*;

#[test]
fn every_type_and_function_gives_sparks_text_from_every_format() {
    assert_equals_sparks(&Shell::new(), &fixture("types"));
}

fn with_notes(notes: &[(&str, &str)]) -> WriterProperties {
    let notes = notes.iter().map(|(key, value)| KeyValue::new(key.to_string(), value.to_string())).collect();
    WriterProperties::builder()
        .set_key_value_metadata(Some(notes))
        .set_created_by("parquet-mr version 1.10".into())
        .build()
}

#[test]
fn instants_are_shown_in_the_jobs_zone_or_the_writers_and_never_the_hosts() {
    let shell = Shell::new().with("TZ", "America/New_York");
    let columns = |id| {
        [
            ("at", array(TimestampMicrosecondArray::from(vec![1_705_276_800_017_000]).with_timezone("+00:00"))),
            ("id", ints([id])),
        ]
    };
    let shown = |flags: &str| shell.build(&format!("in --rowkey '${{id}}' {flags}"))[0].clone();
    shell.parquet_with("in/0", &columns(1), with_notes(&[("writer.time.zone", "GMT+08:00")]));
    assert_eq!(shown(""), "1 d:at=2024-01-15 08:00:00.017");
    assert_eq!(shown("--time-zone Europe/Paris"), "1 d:at=2024-01-15 01:00:00.017");
    shell.refuses("in --rowkey '${at}'", 2, &["set --time-zone"]);
    shell.parquet("in/1", &columns(2));
    assert_eq!(shown(""), "1 d:at=2024-01-15 00:00:00.017Z");

    shell.parquet("in/1", &[("at", array(TimestampMicrosecondArray::from(vec![0]))), ("id", ints([2]))]);
    shell.refuses("in --rowkey '${id}'", 2, &["instants in one and wall-clock times in the other"]);
    assert_eq!(
        shell.build("in --rowkey '${id}' --time-zone +8 --columns at"),
        ["1 d:at=2024-01-15 08:00:00.017", "2 d:at=1970-01-01 00:00:00"]
    );
}

#[test]
fn an_orc_file_written_in_a_zone_with_no_name_keeps_its_wall_clock() {
    assert_eq!(
        Shell::new().build(r#""$FIXTURES/types/orc_gmt_plus_8" --rowkey '${id}' --columns at"#),
        ["1 d:at=2024-01-15 08:00:00.017", "2 d:at=1970-01-01 03:00:00.5"]
    );
}

#[test]
fn an_ancient_date_of_unknown_calendar_is_not_guessed() {
    let shell = Shell::new();
    shell.parquet_with("in/0", &[("day", array(arrow_array::Date32Array::from(vec![-719_164])))], with_notes(&[]));
    shell.refuses("in --rowkey '${day}'", 1, &["row 1", "`day`", "--calendar"]);
    assert_eq!(shell.build("in --rowkey '${day}' --calendar legacy"), ["0001-01-01 d:day=0001-01-01"]);
    assert_eq!(shell.build("in --rowkey '${day}' --calendar proleptic"), ["0000-12-30 d:day=0000-12-30"]);
}

fn with_widened_types() -> Shell {
    let shell = Shell::new();
    let decimal = |value, precision, scale| {
        array(Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap())
    };
    shell.parquet(
        "in/0",
        &[
            ("n", array(Int32Array::from(vec![1]))),
            ("m", decimal(15, 5, 1)),
            ("f", array(Float32Array::from(vec![0.5]))),
        ],
    );
    shell.parquet("in/1", &[("N", ints([2])), ("f", array(Float64Array::from(vec![0.1]))), ("M", decimal(1505, 5, 3))]);
    shell
}

#[test]
fn types_that_widened_give_one_form_from_every_file() {
    let shell = with_widened_types();
    let wide = r"\x00\x00\x00\x00\x00\x00\x00";
    let expected = [
        "1 d:f=0.5",
        "1 d:m=1.500",
        &format!(r"1 d:n={wide}\x01"),
        "2 d:f=0.1",
        "2 d:m=1.505",
        &format!(r"2 d:n={wide}\x02"),
    ];
    assert_eq!(shell.build("in --rowkey '${n}' --binary n"), expected);
    assert_eq!(shell.build("in/0 --rowkey '${n}' --binary n --type n=bigint --type 'm=decimal(18,3)'"), expected[..3]);
    shell.refuses("in --rowkey '${n}' --type n=int", 2, &["int does not hold"]);
}

#[test]
fn a_column_that_changed_its_kind_or_is_missing_from_a_file_is_refused() {
    let shell = with_widened_types();
    shell.parquet("in/2", &[("n", ints([3])), ("m", texts(["x"]))]);
    shell.refuses("in --rowkey '${n}' --exclude f", 2, &["`m` is decimal(7,3) in", "string in", "in/2"]);
    shell.refuses("in --rowkey '${n}' --exclude m", 2, &["`f` is in", "not in", "--allow-missing-columns"]);
    assert_eq!(shell.build("in --rowkey '${n}' --exclude m --allow-missing-columns")[4..], ["3 d:n=3"]);
}

#[test]
fn a_parquet_string_that_is_not_utf8_stays_as_it_is() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("s", texts(["caf?e"]))]);
    let mut bytes = std::fs::read(shell.path("in/0")).unwrap();
    let at = bytes.windows(5).position(|at| at == b"caf?e").unwrap();
    bytes[at + 3] = 0xe9;
    shell.write("in/0", bytes);
    assert_eq!(shell.build("in --rowkey '${s}'"), [r"caf\xE9e d:s=caf\xE9e"]);
    shell.refuses("in --rowkey '${s}' --json-cell row", 1, &["the column `s` holds a string that is not UTF-8"]);
}

#[test]
fn impalas_unmarked_strings_are_text() {
    let shell = Shell::new();
    let impala = WriterProperties::builder().set_created_by("impala version 3.4.0".into()).build();
    shell.parquet_with("in/0", &[("k", ints([1])), ("v", blobs(["text"]))], impala);
    assert_eq!(shell.build("in --rowkey '${k}' --columns v --json-cell row"), [r#"1 d:row={"v":"text"}"#]);
}

#[test]
fn a_string_with_an_offset_needs_a_zone_to_be_a_day_in_a_key() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("at", texts(["2024-01-15T00:30:00+08:00"]))]);
    let job = r#"in --rowkey "date_format(\${at}, 'yyyyMMdd')""#;
    shell.refuses(job, 1, &["has an offset", "--time-zone"]);
    assert!(shell.build(&format!("{job} --time-zone Asia/Shanghai"))[0].starts_with("20240115 "));
}

#[test]
fn a_declared_type_converts_as_an_altered_column_does() {
    let shell = Shell::new();
    let money = array(Decimal128Array::from(vec![12_500]).with_precision_and_scale(10, 4).unwrap());
    let day = array(arrow_array::Date32Array::from(vec![19_737]));
    for (old, new, declared, expected) in [
        (ints([5]), texts(["A6"]), "string", ["5", "A6"]),
        (ints([5]), array(Float64Array::from(vec![0.5])), "double", ["5.0", "0.5"]),
        (money.clone(), texts(["x"]), "varchar(9)", ["1.2500", "x"]),
        (money.clone(), texts(["7"]), "decimal(5,2)", ["1.25", "7.00"]),
        (texts(["007"]), ints([8]), "bigint", ["7", "8"]),
        (day, texts(["2024-01-16 08:00"]), "timestamp", ["2024-01-15 00:00:00", "2024-01-16 08:00:00"]),
    ] {
        shell.parquet("in/0", &[("v", old)]);
        shell.parquet("in/1", &[("v", new)]);
        let found = shell.build(&format!("in --rowkey 'row_number()' --type 'v={declared}'"));
        assert_eq!(found, [format!("1 d:v={}", expected[0]), format!("2 d:v={}", expected[1])]);
    }
    for (stored, declared) in [(money, "decimal(5,1)"), (ints([1000]), "decimal(3,0)"), (texts(["1,000"]), "int")] {
        shell.parquet("in/0", &[("v", stored)]);
        shell.refuses(&format!("in/0 --rowkey 'row_number()' --type 'v={declared}'"), 1, &["row 1", "does not hold"]);
    }
}

#[test]
fn a_float_halfway_between_two_spellings_takes_the_even_one() {
    let shell = Shell::new();
    let floats = array(Float32Array::from(vec![30_500.0 + 0.3125, 2_133_272.0 + 0.75]));
    shell.parquet("in", &[("d", array(Float64Array::from(vec![2_838_231_202_108.0 + 0.53125, 0.5]))), ("f", floats)]);
    let expected = ["1 d:d=2.8382312021085312E12", "1 d:f=30500.312", "2 d:d=0.5", "2 d:f=2133272.8"];
    assert_eq!(shell.build("in --rowkey 'row_number()'"), expected);
}
