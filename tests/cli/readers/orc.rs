//! ORC files of one column `v`, most of them laid out byte by byte as some writer does.

use orc_prost::Message;
use orc_rust::proto::column_encoding::Kind::DirectV2;
use orc_rust::proto::stream::Kind::{Data, Length, Present, Secondary};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnStatistics, Type};

use crate::support::*;

const JOB: &str = "in --rowkey 'row_number()'";

/// One stripe with no codec.
pub struct File {
    pub footer: proto::Footer,
    pub postscript: proto::PostScript,
    pub stripe: proto::StripeFooter,
    data: Vec<u8>,
}

pub fn of_kind(kind: Kind, subtypes: &[u32]) -> Type {
    Type { kind: Some(kind.into()), subtypes: subtypes.into(), ..Default::default() }
}

/// A direct run of 64-bit numbers.
pub fn run(values: &[u64]) -> Vec<u8> {
    [0x7e, values.len() as u8 - 1].into_iter().chain(values.iter().flat_map(|value| value.to_be_bytes())).collect()
}

impl File {
    /// `types` are those from 1 on.
    pub fn new(rows: u64, types: Vec<Type>, streams: &[(u32, proto::stream::Kind, &[u8])]) -> Self {
        let root = Type { field_names: vec!["v".into()], ..of_kind(Kind::Struct, &[1]) };
        let types = [vec![root], types].concat();
        let stream = |&(column, kind, bytes): &(u32, proto::stream::Kind, &[u8])| proto::Stream {
            column: Some(column),
            kind: Some(kind.into()),
            length: Some(bytes.len() as u64),
        };
        let encoding = proto::ColumnEncoding { kind: Some(DirectV2.into()), ..Default::default() };
        Self {
            stripe: proto::StripeFooter {
                streams: streams.iter().map(stream).collect(),
                columns: vec![encoding; types.len()],
                ..Default::default()
            },
            footer: proto::Footer { types, number_of_rows: Some(rows), ..Default::default() },
            postscript: proto::PostScript { metadata_length: Some(0), writer_version: Some(9), ..Default::default() },
            data: streams.iter().flat_map(|stream| stream.2).copied().collect(),
        }
    }

    pub fn write(mut self, shell: &Shell) -> &Shell {
        let stripe = self.stripe.encode_to_vec();
        self.footer.stripes = vec![proto::StripeInformation {
            offset: Some(3),
            data_length: Some(self.data.len() as u64),
            footer_length: Some(stripe.len() as u64),
            number_of_rows: self.footer.number_of_rows,
            ..Default::default()
        }];
        let footer = self.footer.encode_to_vec();
        let postscript =
            proto::PostScript { footer_length: Some(footer.len() as u64), ..self.postscript }.encode_to_vec();
        shell.write("in", [&b"ORC"[..], &self.data, &stripe, &footer, &postscript, &[postscript.len() as u8]].concat());
        shell
    }
}

fn values(shell: &Shell) -> Vec<String> {
    shell.build(JOB).iter().map(|cell| cell.split_once('=').unwrap().1.into()).collect()
}

fn counted(values: u64) -> ColumnStatistics {
    ColumnStatistics { number_of_values: Some(values), ..Default::default() }
}

#[test]
fn counts_of_zero_mean_nothing_in_a_file_with_no_row_index() {
    let shell = Shell::new();
    let file = |stride, rows| {
        let mut file = File::new(2, vec![of_kind(Kind::Long, &[])], &[(1, Data, &run(&[2, 4]))]);
        (file.footer.row_index_stride, file.footer.statistics) = (Some(stride), vec![counted(rows), counted(0)]);
        file
    };
    assert_eq!(values(file(0, 2).write(&shell)), ["1", "2"]);
    assert_eq!(values(file(10_000, 0).write(&shell)), ["1", "2"]);
    file(10_000, 2).write(&shell).refuses(JOB, 1, &["is damaged", "does not match"]);
}

#[test]
fn a_patched_run_may_span_the_whole_range_of_its_type() {
    // From a base of -30,000, four bits each, and twelve more for the second value.
    let patched = [0x86, 1, 0x2b, 0x01, 0xf5, 0x30, 0x10, 0xf5, 0x30];
    // From that base, sixteen bits each, and a patch of nothing.
    let wide = [0x9e, 1, 0x20, 0x01, 0xf5, 0x30, 0, 1, 0xea, 0x60, 0];
    let file = File::new(4, vec![of_kind(Kind::Short, &[])], &[(1, Data, &[&patched[..], &wide].concat())]);
    assert_eq!(values(file.write(&Shell::new())), ["-29999", "30000", "-29999", "30000"]);
}

#[test]
fn a_decimal_with_more_places_than_its_column_is_rounded_half_up() {
    let decimal = Type { precision: Some(5), scale: Some(1), ..of_kind(Kind::Decimal, &[]) };
    // 0.15, -0.15, 0.14 and 3, zigzagged.
    let file = File::new(4, vec![decimal], &[(1, Data, &[30, 29, 28, 6]), (1, Secondary, &run(&[4, 4, 4, 0]))]);
    assert_eq!(values(file.write(&Shell::new())), ["0.2", "-0.2", "0.1", "3.0"]);
}

#[test]
fn a_null_key_makes_a_bad_row_of_that_row_alone() {
    let types = vec![of_kind(Kind::Map, &[2, 3]), of_kind(Kind::Long, &[]), of_kind(Kind::Long, &[])];
    let (lengths, keys, items) = (run(&[1, 1]), run(&[2]), run(&[4, 6]));
    let streams = [(1, Length, &lengths[..]), (2, Present, &[0xff, 0x80]), (2, Data, &keys), (3, Data, &items)];
    let shell = Shell::new();
    File::new(2, types, &streams).write(&shell).refuses(JOB, 1, &["row 2", "NULL key"]);
    assert_eq!(shell.build(&format!("{JOB} --max-rejects 1")), [r#"1 d:v={"1":2}"#]);
}

#[test]
fn a_union_is_an_object_with_its_tag() {
    let types = vec![of_kind(Kind::Union, &[2, 3]), of_kind(Kind::Long, &[]), of_kind(Kind::String, &[])];
    let (numbers, lengths) = (run(&[14]), run(&[1, 1]));
    let streams = [(1, Data, &[0xfd, 1, 0, 1][..]), (2, Data, &numbers), (3, Length, &lengths), (3, Data, b"ab")];
    assert_eq!(
        values(File::new(3, types, &streams).write(&Shell::new())),
        [r#"{"1":"a"}"#, r#"{"0":7}"#, r#"{"1":"b"}"#]
    );
}

#[test]
fn a_string_that_is_not_utf8_stays_as_it_is() {
    let file = File::new(1, vec![of_kind(Kind::String, &[])], &[(1, Length, &run(&[4])), (1, Data, b"caf\xe9")]);
    assert_eq!(values(file.write(&Shell::new())), [r"caf\xE9"]);
}

#[test]
fn a_type_that_is_stored_as_another_is_refused() {
    let shell = Shell::new();
    for name in ["time(6)", "interval day to second", "timestamp_ntz(9)", "variant"] {
        let note = proto::StringPair { key: Some("spark.sql.catalyst.type".into()), value: Some(name.into()) };
        let disguised = Type { attributes: vec![note], ..of_kind(Kind::Long, &[]) };
        File::new(1, vec![disguised], &[(1, Data, &run(&[2]))]).write(&shell).refuses(
            JOB,
            2,
            &["`v`", "not supported"],
        );
    }
}

#[test]
fn what_is_not_supported_is_not_called_damaged() {
    let shell = Shell::new();
    let changes: [fn(&mut File); 4] = [
        |file| file.postscript.compression = Some(6),
        |file| file.postscript.version = vec![1, 9999],
        |file| file.footer.encryption = Some(Default::default()),
        |file| file.stripe.writer_timezone = Some("Mars/Olympus".into()),
    ];
    for change in changes {
        let mut file = File::new(1, vec![of_kind(Kind::Timestamp, &[])], &[]);
        change(&mut file);
        assert!(!file.write(&shell).refuses(JOB, 1, &["not supported"]).stderr.contains("damaged"));
    }
}

#[test]
fn nesting_ends_at_64_levels() {
    let shell = Shell::new();
    let file = |depth: u32| {
        let lists = (0..depth).map(|level| of_kind(Kind::List, &[level + 2]));
        File::new(1, lists.chain([of_kind(Kind::Long, &[])]).collect(), &[(1, Length, &run(&[0]))])
    };
    assert_eq!(values(file(64).write(&shell)), ["[]"]);
    for depth in [65, 20_000] {
        assert!(!file(depth).write(&shell).refuses(JOB, 1, &["nested over 64 deep"]).stderr.contains("damaged"));
    }
}

#[test]
fn pyarrows_times_before_1970_keep_their_fractions() {
    let shell = Shell::new();
    let write = r#"o.write_table(a.table({"v": a.array([-1500, -500, -1000, 500], "timestamp[ms]")}), "in")"#;
    shell.python(&format!("-c 'import pyarrow as a, pyarrow.orc as o; {write}'"));
    let expected = ["1969-12-31 23:59:58.5", "1969-12-31 23:59:59.5", "1969-12-31 23:59:59", "1970-01-01 00:00:00.5"];
    assert_eq!(values(&shell), expected);
}

#[test]
fn fields_that_pyarrow_stored_for_a_null_struct_pass_only_if_no_row_shows_them() {
    let shell = Shell::new();
    let script = "import pyarrow as a, pyarrow.orc as o, sys
inner = a.StructArray.from_arrays([a.array([1, 2])], ['n'], mask=a.array([True, sys.argv[1] == 'hidden']))
o.write_table(a.table({'v': a.StructArray.from_arrays([inner], ['inner'])}), 'in')";
    shell.write("write.py", script);
    shell.python("write.py hidden");
    assert_eq!(values(&shell), ["{}", "{}"]);
    shell.python("write.py shown");
    shell.refuses(JOB, 1, &["is damaged"]);
}
