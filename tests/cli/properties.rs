//! Through the library: whatever the threads, memory and regions, the cells are those of a plain sorted map.

use std::collections::BTreeMap;

use fastrand::Rng;
use hfilegen::build::{Resources, build, sort_rows, write_table};
use hfilegen::job::{Job, JobSpec};
use hfilegen::regions::{KeyRange, region_of};
use hfilegen::resolve::Target;
use hfilegen::sort::SortSizes;
use hfilegen::storage::Storage;
use hfilegen::{EscapedBytes, Silent};
use parquet::file::properties::WriterProperties;

use crate::support::*;

fn job(shell: &Shell, toml: &str) -> Job {
    shell.write("job.toml", toml);
    let spec = JobSpec::load(shell.path("job.toml").as_ref(), BTreeMap::new()).unwrap();
    spec.resolve(&Storage::default(), &Target::default(), &Silent).unwrap()
}

fn resources(threads: usize, slab: usize, slabs: usize) -> Resources {
    let sizes = SortSizes { slab, resident: slab * slabs, frame: slab / 8, window: slab, read_ahead: slab };
    Resources { memory: 64 << 20, threads, tmp_dirs: Vec::new(), sort_sizes: Some(sizes) }
}

fn key(shape: u64, i: usize, random: &mut Rng) -> Vec<u8> {
    match shape {
        0 => (0..random.usize(1..12)).map(|_| random.u8(..)).collect(),
        1 => format!("{i:08}").into(),
        2 => format!("{}{:x}", "a-long-common-prefix/".repeat(3), random.u16(..)).into(),
        3 if random.u8(..10) > 0 => format!("f{:03}", random.u16(..400)).into(),
        4 if random.bool() => b"hot".into(),
        _ => format!("{:x}", random.u32(..)).into(),
    }
}

#[test]
fn any_threads_memory_and_regions_give_the_cells_of_a_sorted_map() {
    let (storage, mut spilled) = (Storage::default(), 0);
    for seed in 0..36 {
        let (shell, mut random, mut map) = (Shell::new(), Rng::with_seed(seed), BTreeMap::new());
        let rule = ["first", "last"][random.usize(..2)];
        let mut read = 0;
        for file in 0..random.usize(1..4) {
            let keys: Vec<Vec<u8>> = (0..random.usize(1..3000)).map(|i| key(seed % 6, read + i, &mut random)).collect();
            let mut value = |_| if random.u8(..5) == 0 { "NULL".into() } else { "v".repeat(random.usize(..7).pow(4)) };
            let values: Vec<String> = (0..keys.len()).map(&mut value).collect();
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(random.usize(50..4000))).build();
            shell.parquet_with(&format!("in/{file}"), &[("k", blobs(&keys)), ("v", texts(&values))], properties);
            read += keys.len();
            for (key, value) in keys.into_iter().zip(values) {
                let kept: &mut String = map.entry(EscapedBytes(key)).or_insert(value.clone());
                *kept = if rule == "last" { value } else { kept.clone() };
            }
        }
        let cells = |(key, value): (&EscapedBytes, &String)| {
            [Some(format!("{key}\td\tk\t7\t{key}")), (value != "NULL").then(|| format!("{key}\td\tv\t7\t{value}"))]
        };
        let expected: Vec<String> = map.iter().flat_map(cells).flatten().collect();

        let splits = ["hex:1", "hex:7", "uniform:40", "decimal:100", "sample:3"]
            [random.usize(..if map.len() > 9 { 5 } else { 4 })];
        let job = job(
            &shell,
            &format!(
                "source.path = 'in'\n[table]\nrowkey = '${{k}}'\ntimestamp = 7\nsplits = '{splits}'\non_duplicate = '{rule}'\n\
            max_file_size = '64KiB'\nfamilies.d = {{ block_size = 1024, compression = 'none' }}"
            ),
        );
        let mut manifests = Vec::new();
        for (out, resources) in [
            ("a", resources(1, 1 << 20, 16)),
            ("b", resources(random.usize(1..9), 4096 << random.u8(..4), random.usize(3..20))),
        ] {
            let built =
                build(&job, &storage.path(&shell.path(out)).unwrap(), None, &storage, &resources, &Silent).unwrap();
            spilled += usize::from(built.sort.runs_on_disk > 0);
            manifests.push(built.manifest);
        }
        assert_same_lines(&shell.cells("b"), &expected, &format!("seed {seed}"));
        assert!(manifests[0] == manifests[1], "seed {seed}: the files differ");
        let table = &manifests[0].tables[0];
        assert_eq!(
            (table.rows.written, table.rows.duplicates),
            (map.len() as u64, (read - map.len()) as u64),
            "seed {seed}"
        );
        let region = |key: &EscapedBytes| region_of(&job.tables[0].splits, key);
        assert!(table.files().all(|file| region(&file.first_row) == region(&file.last_row)), "seed {seed}");
        assert!(table.files().zip(table.files().skip(1)).all(|(a, b)| a.last_row < b.first_row), "seed {seed}");
    }
    assert!(spilled >= 15, "{spilled}");
}

#[test]
fn which_blocks_the_library_compresses_follows_from_the_rows_alone() {
    let (shell, storage, mut random) = (Shell::new(), Storage::default(), Rng::with_seed(1));
    // Stretches of prose, for which the library wins, among stretches of noise.
    let value = |row: usize| match row / 170 % 2 {
        0 => (0..30).map(|_| ["ledger ", "payment ", "order "][random.usize(..3)]).collect(),
        _ => (0..200).map(|_| random.alphanumeric()).collect::<String>(),
    };
    let keys = texts((0..6000).map(|row| format!("{:08}", row * 16_666)));
    shell.parquet("in/0", &[("k", keys), ("v", texts((0..6000).map(value)))]);
    for codec in ["snappy", "lz4"] {
        let family = format!("families.d = {{ block_size = 1024, compression = '{codec}' }}");
        let table = "[table]\nrowkey = '${k}'\ntimestamp = 7\nsplits = 'decimal:3'";
        let job = job(&shell, &format!("source.path = 'in'\n{table}\n{family}"));
        let manifests = [(1, 4 << 20), (2, 4096), (5, 32 << 10)].map(|(threads, slab)| {
            let out = storage.path(&shell.path(&format!("{codec}-{threads}"))).unwrap();
            build(&job, &out, None, &storage, &resources(threads, slab, 8), &Silent).unwrap().manifest
        });
        assert!(manifests[0] == manifests[1] && manifests[0] == manifests[2], "{codec}: the files differ");
    }
}

#[test]
fn no_row_is_lost_where_a_batch_a_buffer_or_a_block_ends() {
    let storage = Storage::default();
    // A record is 64 bytes, so 64 fill a buffer; a cell is 128 bytes, so 8 fill a block; a batch is 4096 rows.
    for rows in [1, 8, 64, 128, 256, 320, 4096, 8192].into_iter().flat_map(|edge| [edge, edge + 1, 2 * edge - 1]) {
        let shell = Shell::new();
        let keys: Vec<String> = (0..rows).map(|i| format!("{:045}", i * 7919 % rows)).collect();
        shell.parquet("in/0", &[("k", texts(&keys))]);
        let qualifier = "q".repeat(17);
        let job = job(
            &shell,
            &format!(
                "source.path = 'in'\n[table]\nrowkey = '${{k}}'\nfamilies.d = {{ block_size = 1024, rename.k = '{qualifier}' }}"
            ),
        );
        let built =
            build(&job, &storage.path(&shell.path("out")).unwrap(), None, &storage, &resources(2, 4096, 4), &Silent)
                .unwrap();
        // With fewer batches than threads, an idle thread may find the export's end before memory is full.
        assert!(rows <= 4097 || built.sort.spilled_bytes > 0, "{rows} rows: nothing was spilled");
        assert!(built.sort.spilled_bytes.is_multiple_of(64), "{rows} rows: a record is not 64 bytes");
        let found: Vec<String> = shell.cells("out").iter().map(|line| line[..45].into()).collect();
        assert_same_lines(&found, &(0..rows).map(|i| format!("{i:045}")).collect::<Vec<_>>(), &format!("{rows} rows"));
    }
}

#[test]
fn two_key_ranges_of_two_tables_give_the_cells_of_one_whole_build() {
    let (shell, storage) = (Shell::new(), Storage::default());
    let job = job(
        &shell,
        &format!(
            "source.path = '{}'\n[table]\nname = 'orders'\nrowkey = 'md5(${{biz_no}})'\non_duplicate = 'last'\nsplits = 'hex:3'\n\
        families.a.columns = ['amount', 'remark']\nfamilies.b.columns = ['id', 'currency']\n\
        [[index]]\nname = 'by_id'\nrowkey = 'md5(${{id}})'",
            fixture("ledger"),
        ),
    );
    let path = |name: &str| storage.path(&shell.path(name)).unwrap();
    let resources = resources(3, 8192, 5);
    build(&job, &path("whole"), None, &storage, &resources, &Silent).unwrap();

    let middle = EscapedBytes(b"7a".into());
    for range in [KeyRange { start: middle.clone(), ..KeyRange::ALL }, KeyRange { end: middle, ..KeyRange::ALL }] {
        // Each range is sorted and written on its own, as another machine would.
        let write = || {
            let sorted = sort_rows(&job, None, &storage, &resources, &Silent)?;
            for (number, table) in job.tables.iter().enumerate() {
                write_table(
                    &job,
                    number,
                    &mut sorted.rows(number, &range, &Silent)?,
                    &path("parts").join(&table.name.dir()),
                    1,
                    &Silent,
                )?;
            }
            Ok(())
        };
        resources.run(write).unwrap();
    }
    assert_eq!((shell.list("whole/orders/a").len(), shell.list("parts/orders/a").len()), (3, 4));
    assert_eq!(shell.cells("parts/by_id").len(), 1000);
    assert_same_lines(&shell.cells("parts"), &shell.cells("whole"), "the two ranges");
}
