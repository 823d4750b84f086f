//! Parquet files in the layouts of other writers, made from a schema and levels, or by editing a footer.

use std::sync::Arc;

use parquet::column::writer::ColumnWriter;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::*;

const JOB: &str = "in --rowkey 'row_number()'";

/// The values of a leaf, its definition levels and its repetition levels. An INT32 is given as one byte.
type Leaf<'a> = (&'a [&'a [u8]], &'a [i16], &'a [i16]);

fn file_with(fields: &str, leaves: &[Leaf], properties: WriterProperties) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {fields} }}")).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for &(values, definitions, repetitions) in leaves {
        let mut column = group.next_column().unwrap().unwrap();
        let [definitions, repetitions] =
            [definitions, repetitions].map(|levels| (!levels.is_empty()).then_some(levels));
        match column.untyped() {
            ColumnWriter::Int32ColumnWriter(to) => {
                to.write_batch(&Vec::from_iter(values.iter().map(|value| value[0].into())), definitions, repetitions)
            }
            ColumnWriter::ByteArrayColumnWriter(to) => {
                to.write_batch(&Vec::from_iter(values.iter().map(|&value| value.into())), definitions, repetitions)
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => to.write_batch(
                &Vec::from_iter(values.iter().map(|value| value.to_vec().into())),
                definitions,
                repetitions,
            ),
            _ => panic!("{fields}"),
        }
        .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

fn file(fields: &str, leaves: &[Leaf]) -> Vec<u8> {
    file_with(fields, leaves, WriterProperties::default())
}

/// Replaces the last `old` in the footer.
fn edited(mut file: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let tail = file.split_off(file.len() - 8);
    let at = file.windows(old.len()).rposition(|found| found == old).unwrap();
    file.splice(at..at + old.len(), new.iter().copied());
    let len = u32::from_le_bytes(tail[..4].try_into().unwrap()) + new.len() as u32 - old.len() as u32;
    [&file[..], &len.to_le_bytes(), b"PAR1"].concat()
}

fn values(file: Vec<u8>) -> Vec<String> {
    let shell = Shell::new();
    shell.write("in", file);
    shell.build(JOB).iter().map(|cell| cell.split_once('=').unwrap().1.into()).collect()
}

const ONE: Leaf = (&[&[1]], &[], &[]);

#[test]
fn an_enum_is_text() {
    let file = file("required group v { required binary channel (ENUM); }", &[(&[b"CARD"], &[], &[])]);
    assert_eq!(values(file), [r#"{"channel":"CARD"}"#]);
}

#[test]
fn lists_are_read_in_every_layout() {
    let (flat, nested): (Leaf, Leaf) = ((&[&[1], &[2]], &[1, 1], &[0, 1]), (&[&[1], &[2]], &[2, 2], &[0, 1]));
    let entries = "repeated group map (MAP_KEY_VALUE) { required int32 key; required int32 value; }";
    for (items, leaves, expected) in [
        ("repeated int32 array;", &[flat][..], "[1,2]"),
        ("repeated group bag { required int32 array; }", &[flat], "[1,2]"),
        ("repeated group array { required int32 n; }", &[flat], r#"[{"n":1},{"n":2}]"#),
        ("repeated group v_tuple { required int32 n; }", &[flat], r#"[{"n":1},{"n":2}]"#),
        ("repeated group array (LIST) { repeated int32 array; }", &[nested], "[[1],[2]]"),
        (&format!("repeated group array (MAP) {{ {entries} }}"), &[nested, nested], r#"[{"1":1},{"2":2}]"#),
    ] {
        assert_eq!(values(file(&format!("required group v (LIST) {{ {items} }}"), leaves)), [expected], "{items}");
    }
}

#[test]
fn a_null_key_makes_a_bad_row() {
    let (shell, entries) = (Shell::new(), "repeated group map { optional int32 key; required int32 value; }");
    let leaves: [Leaf; 2] = [(&[&[1]], &[2, 1], &[0, 0]), (&[&[2], &[3]], &[1, 1], &[0, 0])];
    shell.write("in", file(&format!("required group v (MAP) {{ {entries} }}"), &leaves));
    shell.refuses(JOB, 1, &["row 2", "NULL key"]);
}

#[test]
fn a_decimal_may_be_padded_to_any_length() {
    let (positive, negative) = ([&[0; 38][..], &[1, 0]].concat(), [&[0xff; 39][..], &[0xce]].concat());
    let too_long = [&[1][..], &[0; 39]].concat();
    for physical in ["binary", "fixed_len_byte_array(40)"] {
        let field = format!("required {physical} v (DECIMAL(10,2));");
        assert_eq!(values(file(&field, &[(&[&positive, &negative], &[], &[])])), ["2.56", "-0.50"]);
        let shell = Shell::new();
        shell.write("in", file(&field, &[(&[&too_long], &[], &[])]));
        shell.refuses(JOB, 1, &["row 1", "more digits"]);
    }
}

#[test]
fn a_footer_field_of_another_type_is_skipped() {
    // After the writer's name: a field 7 that lists numbers in place of structs, and a field 15 that is a map.
    let named = WriterProperties::builder().set_created_by("writer".into()).build();
    let odd_fields = b"writer\x09\x0e\x14\x02\x0b\x1e\x01\x85\x01k\x02\x03\x0c\x00";
    assert_eq!(values(edited(file_with("required int32 v;", &[ONE], named), b"writer", odd_fields)), ["1"]);
}

#[test]
fn a_version_2_page_need_not_count_its_nulls() {
    let version_2 = WriterProperties::builder().set_writer_version(WriterVersion::PARQUET_2_0);
    let properties = version_2.set_statistics_enabled(EnabledStatistics::None).build();
    let mut file = file_with(
        "required int32 id; optional int32 v;",
        &[(&[&[1], &[2]], &[], &[]), (&[&[7]], &[0, 1], &[])],
        properties,
    );
    // Two values and one NULL become two values and -1.
    let at = file.windows(5).position(|found| found == [0x5c, 0x15, 4, 0x15, 2]).unwrap();
    file[at + 4] = 1;
    assert_eq!(values(file), ["1", "2", "7"]);
}

#[test]
fn duckdbs_deltas_may_be_wider_than_their_integers() {
    let shell = Shell::new();
    let rows = "select i as id, (i * 2654435761 % 4294967296 - 2147483648)::int as h, (4294967295 - i)::uinteger as u from range(3000) t(i)";
    shell.python(&format!(
        r#"-c "import duckdb; duckdb.sql('copy ({rows}) to \"in\" (format parquet, parquet_version v2)')""#
    ));
    let cells = |i: i64| {
        [
            format!("{i:04} d:h={}", i * 2_654_435_761 % (1 << 32) - (1 << 31)),
            format!("{i:04} d:u={}", (1 << 32) - 1 - i),
        ]
    };
    let found = shell.build("in --rowkey 'lpad(${id}, 4, 0)' --exclude id");
    assert_same_lines(&found, &Vec::from_iter((0..3000).flat_map(cells)), "deltas");
}

#[test]
fn a_type_that_is_not_understood_is_refused_only_if_it_is_used() {
    let shell = Shell::new();
    let refused_alone = |what: &str| {
        let outcome = shell.refuses(JOB, 2, &["`v`", "--exclude"]);
        assert!(outcome.stderr.contains("not supported"), "{what}");
        assert_eq!(shell.build(&format!("{JOB} --exclude v")), ["1 d:id=1"], "{what}");
    };
    let interval =
        file("required int32 id; required fixed_len_byte_array(12) v (INTERVAL);", &[ONE, (&[&[0; 12]], &[], &[])]);
    shell.write("in", edited(interval, b"\x01v\x25\x2a", b"\x01v\x25\x2a\x4c\xbc\0\0"));
    refused_alone("parquet-mr's interval");

    let wrapped = file("required int32 id; required group v { required int32 metadata; }", &[ONE, ONE]);
    for (what, logical_type) in [("a variant", 32), ("a later type", 100)] {
        let annotated = [b"\x01v\x15\x02\x5c\x0c", &[logical_type, 0, 0][..]].concat();
        shell.write("in", edited(wrapped.clone(), b"\x01v\x15\x02", &annotated));
        refused_alone(what);
    }

    let schema = r#"{"fields":[{"name":"id","type":"integer"},{"name":"v","type":"interval year to month"}]}"#;
    let note = KeyValue::new("org.apache.spark.sql.parquet.row.metadata".into(), schema.to_owned());
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![note])).build();
    shell.write("in", file_with("required int32 id; required int32 v;", &[ONE, ONE], properties));
    refused_alone("Spark's interval");

    shell.parquet("in", &[("id", ints([1])), ("v", array(arrow_array::DurationSecondArray::from(vec![60])))]);
    refused_alone("Arrow's duration");
}

#[test]
fn a_value_in_a_column_that_is_said_to_be_null_is_not_dropped() {
    let shell = Shell::new();
    let file = file("required int32 id; optional int32 v;", &[ONE, (&[&[7]], &[1], &[])]);
    shell.write("in", edited(file, b"\x02\x18\x01v\0", b"\x02\x18\x01v\x6c\xbc\0\0\0"));
    shell.refuses(JOB, 1, &["row 1", "`v`", "always NULL"]);
}

#[test]
fn nesting_ends_at_64_levels() {
    let structs = |depth: usize| {
        // More groups of one field each, in the footer's flat list.
        let elements = [vec![0xfc], orc_prost::Message::encode_to_vec(&(depth as u64 + 2))[1..].into()].concat();
        let groups = [b"\x35\0\x18\x01g\x15\x02\0".repeat(depth), b"\x15\x02\x25\0\x18\x01v".into()].concat();
        let deep = edited(file("required int32 v;", &[ONE]), b"\x15\x02\x25\0\x18\x01v", &groups);
        edited(deep, b"\x2c\x48\x01m", &[&elements[..], b"\x48\x01m"].concat())
    };
    assert_eq!(values(structs(64)), [format!(r#"{}{{"v":1{}"#, r#"{"g":"#.repeat(63), "}".repeat(64))]);
    let shell = Shell::new();
    for depth in [65, 20_000] {
        shell.write("in", structs(depth));
        shell.refuses(JOB, 1, &["nested over 64 deep"]);
    }

    let lists = "required group v (LIST) { repeated group list { ".repeat(64) + "required int32 v;" + &"}".repeat(128);
    assert_eq!(values(file(&lists, &[(&[&[1]], &[64], &[0])])), ["[".repeat(64) + "1" + &"]".repeat(64)]);
}

#[test]
fn a_page_of_lists_may_start_with_bytes_that_look_like_a_header() {
    use arrow_array::ListArray;
    use arrow_array::types::Int64Type;
    let (shell, mut random) = (Shell::new(), fastrand::Rng::with_seed(1));
    let rows: Vec<Vec<i64>> = (0..2000).map(|_| (0..random.usize(1..4)).map(|_| random.i64(..)).collect()).collect();
    let lists = rows.iter().map(|row| Some(row.iter().copied().map(Some)));
    let small_pages = WriterProperties::builder().set_write_batch_size(1).set_data_page_row_count_limit(70);
    // Such a page starts with 18 groups of packed levels, whose first byte is also that of a header's length.
    let properties = small_pages.set_dictionary_enabled(false).set_writer_version(WriterVersion::PARQUET_2_0);
    let columns = [("id", ints(0..2000)), ("v", array(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)))];
    shell.parquet_with("in", &columns, properties.build());
    let expected = rows.iter().enumerate().map(|(id, row)| format!("{id:04} d:v={}", serde_json::json!(row)));
    let found = shell.build("in --rowkey 'lpad(${id}, 4, 0)' --columns v");
    assert_same_lines(&found, &Vec::from_iter(expected), "lists");
}
