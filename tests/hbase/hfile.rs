//! Our files in HBase's reader, and its files in ours.

use std::sync::LazyLock;

use hfile_format::{Bloom, CellKind, Compression, Encoding, Escaped, Matching, Reader, WriterOptions, ZstdFraming};

use crate::bulk_load::upload_and_load;
use crate::support::cells::{OwnedCell, assert_holds, awkward_cells, regular_cells, write, write_matching};
use crate::support::java::{CLUSTER, Java};
use crate::support::*;

static JUDGE: LazyLock<Java> = LazyLock::new(|| Java::judge("judge", &[]));
static BARE_ZSTD_JUDGE: LazyLock<Java> = LazyLock::new(|| Java::judge("bare-zstd-judge", &["bare-zstd"]));

const BARE_ZSTD: Compression = Compression::Zstd { level: 3, framing: ZstdFraming::Hadoop };
const CODECS: [Compression; 6] = [
    Compression::None,
    Compression::Gz { level: 1 },
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd { level: 1, framing: ZstdFraming::HBase },
    BARE_ZSTD,
];

struct Bench {
    shell: Shell,
    cells: Vec<OwnedCell>,
}

impl Bench {
    fn new(cells: Vec<OwnedCell>) -> Self {
        let mut bytes = Vec::new();
        for cell in &cells {
            for field in [&cell.row, &cell.qualifier, &cell.value, &cell.tags] {
                bytes.extend([&(field.len() as u32).to_be_bytes(), &field[..]].concat());
            }
            bytes.extend(
                [&cell.timestamp.to_be_bytes()[..], &[cell.kind as u8], &cell.sequence_id.to_be_bytes()].concat(),
            );
        }
        let shell = Shell::new();
        shell.write("cells", bytes);
        Self { shell, cells }
    }

    fn judge(options: WriterOptions) -> &'static Java {
        if options.compression == BARE_ZSTD { &BARE_ZSTD_JUDGE } else { &JUDGE }
    }

    /// HBase's findings: index levels, the mid-key's row, the Bloom type and its rate of false positives.
    fn hbase_reads_ours(&self, options: WriterOptions) -> Vec<String> {
        self.hbase_reads(write(&self.cells, options), options)
    }

    fn hbase_reads(&self, file: Vec<u8>, options: WriterOptions) -> Vec<String> {
        self.shell.write("0a", file);
        let answer = Self::judge(options).try_ask(&["check", &self.shell.path("cells"), &self.shell.path("0a")]);
        answer.unwrap_or_else(|failure| panic!("{options:?}: {failure}"))
    }

    fn hbase_writes(&self, options: WriterOptions, features: &[&str]) -> Vec<u8> {
        let prefix = if let Bloom::RowPrefix(len) = options.bloom { len } else { 1 };
        let WriterOptions { encoding, bloom, block_size, index_block_size, .. } = options;
        let settings =
            format!("{} {encoding} {bloom} {prefix} {block_size} {index_block_size}", options.compression.codec());
        let (cells, out) = (self.shell.path("cells"), self.shell.path("0b"));
        let words: Vec<&str> =
            ["write", &cells, &out].into_iter().chain(settings.split(' ')).chain(features.iter().copied()).collect();
        Self::judge(options).ask(&words);
        std::fs::read(out).unwrap()
    }
}

fn options(compression: Compression, encoding: Encoding, bloom: Bloom) -> WriterOptions {
    WriterOptions { compression, encoding, bloom, block_size: 1024, index_block_size: 300, created_at: None }
}

fn every_codec_and_encoding() -> impl Iterator<Item = (Compression, Encoding)> {
    CODECS.into_iter().flat_map(|codec| Encoding::ALL.map(|encoding| (codec, encoding)))
}

#[test]
fn every_encoding_codec_and_bloom_type_reads_both_ways() {
    for (seed, (codec, encoding)) in every_codec_and_encoding().enumerate() {
        let bench = Bench::new(awkward_cells(seed as u64, 400));
        for bloom in [Bloom::None, Bloom::Row, Bloom::RowCol, Bloom::RowPrefix(5)] {
            let options = options(codec, encoding, bloom);
            let found = bench.hbase_reads_ours(options);
            assert!(found[0].parse::<u8>().unwrap() >= 3 && found[2] == bloom.to_string(), "{options:?}: {found:?}");
            assert_eq!(found[3].parse::<f64>().unwrap() < 0.02, bloom != Bloom::None, "{options:?}: {found:?}");
            assert_holds(&bench.hbase_writes(options, &["small-bloom-chunks"]), &bench.cells, &format!("{options:?}"));
        }
    }
}

#[test]
fn cells_of_several_mebibytes_read_both_ways() {
    let mut cells = awkward_cells(1, 150);
    let mut random = fastrand::Rng::with_seed(1);
    let mut puts = cells.iter_mut().filter(|cell| !cell.value.is_empty());
    puts.nth(9).unwrap().value = (0..2 << 20).map(|_| random.u8(..)).collect();
    puts.nth(99).unwrap().value = vec![7; 3 << 20];
    let bench = Bench::new(cells);
    for (codec, encoding) in every_codec_and_encoding() {
        let options = options(codec, encoding, Bloom::Row);
        assert_eq!(bench.hbase_reads_ours(options)[2], "ROW");
        assert_holds(&bench.hbase_writes(options, &[]), &bench.cells, &format!("{options:?}"));
    }
}

/// At 4 MiB, a block is several chunks.
fn guided_options() -> impl Iterator<Item = WriterOptions> {
    let sizes = |codec| [1024, 64 << 10, 4 << 20].map(|block_size| (codec, block_size));
    let settings = [Compression::Snappy, Compression::Lz4].into_iter().flat_map(sizes);
    settings.map(|(compression, block_size)| WriterOptions { compression, block_size, ..WriterOptions::default() })
}

#[test]
fn hbase_reads_guided_blocks_in_every_encoding() {
    for cells in [awkward_cells(4, 1500), regular_cells(4, 1500, false), regular_cells(4, 1500, true)] {
        let bench = Bench::new(cells);
        for options in guided_options().flat_map(|all| Encoding::ALL.map(|encoding| WriterOptions { encoding, ..all }))
        {
            let file = write_matching(&bench.cells, options, Matching::Guided);
            assert_eq!(bench.hbase_reads(file, options)[2], "ROW");
        }
    }
}

/// Whether the first chunk of a file's first block is other than the library makes it.
fn starts_guided(file: &[u8], compression: Compression) -> bool {
    let chunk = &file[41..][..u32::from_be_bytes(file[37..41].try_into().unwrap()) as usize];
    if compression == Compression::Lz4 {
        let plain = lz4::block::decompress(chunk, Some(1 << 20)).unwrap();
        return lz4::block::compress(&plain, None, false).unwrap() != chunk;
    }
    let plain = snap::raw::Decoder::new().decompress_vec(chunk).unwrap();
    snap::raw::Encoder::new().compress_vec(&plain).unwrap() != chunk
}

#[test]
fn a_region_server_reads_guided_blocks_with_markers_and_each_rows_own_time() {
    let (shell, mut random) = (CLUSTER.shell(), fastrand::Rng::with_seed(1));
    let keys: Vec<String> = (0..1000).map(|row| format!("{row:04}_20240115{:09}", random.u32(..1 << 29))).collect();
    let times: Vec<i64> = keys.iter().map(|_| 1_705_276_800_000 + random.i64(0..86_400_000)).collect();
    let mut job = "source.path = 'in'\n[table]\nname = 'guided'\nrowkey = '${k}'\n".to_owned();
    job += "timestamp = '${at}'\non_null = 'delete'\n";
    let mut columns = vec![("k".to_owned(), texts(&keys)), ("at".to_owned(), ints(times.clone()))];
    let mut expected = Vec::new();
    for (family, WriterOptions { compression, block_size, .. }) in ('a'..).zip(guided_options()) {
        let notes =
            Vec::from_iter((0..1000).map(|row| if row % 3 == 0 { "NULL".into() } else { format!("refund {row}") }));
        // Noise, beside which the library gains too little to take over.
        let tokens = Vec::from_iter((0..1000).map(|_| String::from_iter((0..400).map(|_| random.alphanumeric()))));
        for (name, values) in [(format!("note_{family}"), notes), (format!("token_{family}"), tokens)] {
            let puts = keys.iter().zip(&times).zip(&values).filter(|(_, value)| *value != "NULL");
            expected.extend(puts.map(|((key, time), value)| format!("{key}\t{family}\t{name}\t{time}\t{value}")));
            columns.push((name, texts(values)));
        }
        let codec = compression.codec().to_string().to_lowercase();
        job += &format!("families.{family} = {{ columns = ['note_{family}', 'token_{family}'], ");
        job += &format!("compression = '{codec}', block_size = {block_size} }}\n");
    }
    shell.parquet("in/0", &Vec::from_iter(columns.iter().map(|(name, values)| (name.as_str(), values.clone()))));
    shell.write("job.toml", job);
    shell.run("hfilegen build --job job.toml --out out").ok();
    for (family, options) in ('a'..).zip(guided_options()) {
        let dir = format!("out/guided/{family}");
        let file = std::fs::read(shell.path(&format!("{dir}/{}", shell.list(&dir)[0]))).unwrap();
        assert!(starts_guided(&file, options.compression), "{options:?}");
    }

    CLUSTER.ask(&["create", "guided", "", "a", "b", "c", "d", "e", "f"]);
    for family in ["a", "b", "c", "d", "e", "f"] {
        CLUSTER.ask(&["put", "guided", &keys[600], family, &format!("note_{family}"), "5", "a marker hides this"]);
    }
    upload_and_load(&shell, "guided");
    expected.sort();
    assert_same_lines(&CLUSTER.ask(&["scan", "guided"]), &expected, "a scan");
}

#[test]
fn a_large_file_has_the_middle_row_as_its_mid_key_and_a_filter_of_several_chunks() {
    let cell = awkward_cells(0, 1).remove(0);
    let row =
        |i: u32| OwnedCell { row: [&b"\xff"[..], &i.to_be_bytes(), b"\x90"].concat(), value: vec![], ..cell.clone() };
    let bench = Bench::new((0..230_000).map(row).collect());
    for bloom in [Bloom::Row, Bloom::RowCol] {
        let found = bench.hbase_reads_ours(WriterOptions {
            index_block_size: 2048,
            ..options(Compression::Snappy, Encoding::FastDiff, bloom)
        });
        let middle = hfile_format::unescape(&found[1]).unwrap();
        assert!((row(114_900).row..row(115_100).row).contains(&middle), "{}", Escaped(&middle));
    }
}

#[test]
fn uncompressed_data_blocks_equal_hbases_byte_for_byte() {
    let bench = Bench::new(awkward_cells(2, 3000));
    for (encoding, block_size) in Encoding::ALL.into_iter().flat_map(|encoding| [(encoding, 1024), (encoding, 65536)]) {
        let options = WriterOptions {
            block_size,
            index_block_size: 16 << 20,
            ..options(Compression::None, encoding, Bloom::None)
        };
        let [ours, theirs] = [write(&bench.cells, options), bench.hbase_writes(options, &[])];
        let end = Reader::open(std::io::Cursor::new(&ours)).unwrap().trailer().load_on_open_offset as usize;
        assert_eq!(ours[..end].iter().zip(&theirs).position(|(a, b)| a != b), None, "{encoding}, {block_size}");
        assert!(end > 500_000 && !theirs[end..].starts_with(b"DATABLK"));
    }
}

fn with_tags_and_sequence_ids(mut cells: Vec<OwnedCell>) -> Vec<OwnedCell> {
    let mut random = fastrand::Rng::with_seed(5);
    for cell in &mut cells {
        // More kinds of tag than the dictionary has slots.
        cell.tags = (0..random.usize(..3)).flat_map(|_| [0, 2, 70, random.u8(..200)]).collect();
        cell.sequence_id = random.i64(0..i64::MAX) >> random.u8(..64);
    }
    cells
}

#[test]
fn tags_sequence_ids_other_checksums_and_version_2_are_read() {
    let (plain, tagged) =
        (Bench::new(awkward_cells(3, 600)), Bench::new(with_tags_and_sequence_ids(awkward_cells(3, 600))));
    for encoding in Encoding::ALL {
        let options =
            WriterOptions { block_size: 65536, ..options(Compression::Gz { level: 1 }, encoding, Bloom::Row) };
        let cases: [(&Bench, &[&str]); 5] = [
            (&tagged, &["tags", "sequence-ids"]),
            (&tagged, &["tags", "sequence-ids", "compressed-tags"]),
            (&plain, &["crc32"]),
            (&plain, &["no-checksum"]),
            (&plain, &["v2", "sequence-ids"]),
        ];
        for (bench, features) in cases {
            let file = bench.hbase_writes(options, features);
            assert_eq!(file.last(), Some(if features[0] == "v2" { &2 } else { &3 }));
            assert_holds(&file, &bench.cells, &format!("{encoding} with {features:?}"));
        }
    }
}

/// With `WRITE_FIXTURES=1`, this also renews the files that keep the check alive without a JVM.
#[test]
fn the_fixtures_are_what_hbase_writes() {
    let cases: [(&str, Compression, Encoding, Bloom, &[&str]); 7] = [
        ("none-prefix-rowcol.hfile", CODECS[0], Encoding::Prefix, Bloom::RowCol, &[]),
        ("gz-diff-v2.hfile", CODECS[1], Encoding::Diff, Bloom::None, &["v2"]),
        ("snappy-fast_diff-row.hfile", CODECS[2], Encoding::FastDiff, Bloom::Row, &["crc32"]),
        ("lz4-row_index_v1-rowprefix.hfile", CODECS[3], Encoding::RowIndexV1, Bloom::RowPrefix(2), &[]),
        ("zstd-none-row.hfile", CODECS[4], Encoding::None, Bloom::Row, &[]),
        (
            "none-fast_diff-tags.hfile",
            CODECS[0],
            Encoding::FastDiff,
            Bloom::Row,
            &["tags", "compressed-tags", "sequence-ids"],
        ),
        ("encrypted", CODECS[0], Encoding::None, Bloom::None, &["encrypted"]),
    ];
    let line = |cell: &OwnedCell| {
        let marker = if cell.kind == CellKind::Put { String::new() } else { format!("\t{:?}", cell.kind) };
        format!(
            "{}\tfam\t{}\t{}\t{}{marker}\n",
            Escaped(&cell.row),
            Escaped(&cell.qualifier),
            cell.timestamp,
            Escaped(&cell.value)
        )
    };
    let bench = Bench::new(with_tags_and_sequence_ids(awkward_cells(8, 16)));
    let expected: String = bench.cells.iter().map(line).collect();
    for (name, codec, encoding, bloom, features) in cases {
        let file = bench.hbase_writes(
            WriterOptions { block_size: 256, index_block_size: 100, ..options(codec, encoding, bloom) },
            features,
        );
        if std::env::var_os("WRITE_FIXTURES").is_some() {
            std::fs::write(fixture(&format!("hfiles/{name}")), &file).unwrap();
            std::fs::write(fixture("hfiles/cells.tsv"), &expected).unwrap();
        }
        // The file info has the time of writing, and the encryption key is random.
        let stored = std::fs::read(fixture(&format!("hfiles/{name}"))).unwrap();
        let is_alike = if name == "encrypted" {
            stored[..8] == file[..8] && stored.len() == file.len()
        } else {
            stored[..1000] == file[..1000]
        };
        assert!(is_alike, "{name}");
    }
    assert_eq!(std::fs::read_to_string(fixture("hfiles/cells.tsv")).unwrap(), expected);
}

#[test]
fn split_points_equal_region_splitters() {
    let shell = Shell::new();
    for (ours, theirs) in [("hex", "HexStringSplit"), ("decimal", "DecimalStringSplit"), ("uniform", "UniformSplit")] {
        for regions in ["2", "3", "7", "10", "64", "255", "1000", "9973"] {
            let unescaped =
                |lines: Vec<String>| lines.iter().map(|line| hfile_format::unescape(line).unwrap()).collect::<Vec<_>>();
            let points = shell.run(&format!("hfilegen splits {ours}:{regions}")).ok().lines();
            assert_eq!(unescaped(points), unescaped(JUDGE.ask(&["splits", theirs, regions])), "{ours}:{regions}");
        }
    }
}

#[test]
fn binary_values_equal_those_of_hbases_bytes() {
    let shell = Shell::new();
    let source = r#""$FIXTURES/types/parquet" --rowkey '${id}' --time-zone UTC"#;
    let (texts, binaries) = (shell.build(source), shell.build(&format!("{source} --binary '*'")));
    let mut compared = 0;
    for (text, binary) in texts.iter().zip(&binaries) {
        let (name, value) = text.split_once('=').unwrap();
        let kind = name.split_once(":c_").map_or("", |(_, kind)| kind.split('_').next().unwrap());
        if ["boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "decimal"].contains(&kind) {
            assert_eq!(*binary, format!("{name}={}", JUDGE.ask(&["to-bytes", kind, value])[0]), "{text}");
            compared += 1;
        }
    }
    assert!(compared > 400, "{compared}");
}
