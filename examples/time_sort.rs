//! Times the sorter against the extsort crate, on one thread and in about the same memory: `time_sort DIR [ROWS]`

use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Instant;

use hfilegen::Silent;
use hfilegen::sort::{Filler, Record, SortSizes, Sorter};

const MEMORY: usize = 256 << 20;
/// As in a ledger row.
const KEY_LEN: usize = 56;
const ROW_LEN: usize = 216;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row([u8; ROW_LEN]);

impl extsort::Sortable for Row {
    fn encode<W: Write>(&self, out: &mut W) -> std::io::Result<()> {
        out.write_all(&self.0)
    }

    fn decode<R: Read>(from: &mut R) -> std::io::Result<Self> {
        let mut row = [0; ROW_LEN];
        from.read_exact(&mut row).map(|()| Self(row))
    }
}

fn rows(count: usize) -> impl Iterator<Item = Row> {
    (0..count).map(|number| {
        let mut row = [b'x'; ROW_LEN];
        row[..8].copy_from_slice(&xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()).to_le_bytes());
        Row(row)
    })
}

/// Depends on the keys and on their order.
fn digest(so_far: u64, key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(&key[..8], so_far)
}

fn ours(dir: PathBuf, count: usize) -> hfilegen::Result<u64> {
    let (mut sorter, mut filler) = (Sorter::new(SortSizes::new(MEMORY, 1), vec![dir]), Filler::default());
    for (Row(row), left) in rows(count).zip((0..count).rev()) {
        filler.push(&sorter, &Record::encode(&row[..KEY_LEN], &[], &row[KEY_LEN..]))?;
        if sorter.is_full() {
            sorter.spill((left * ROW_LEN) as u64, &Silent)?;
        }
    }
    filler.flush(&sorter)?;
    let sorted = sorter.finish(&Silent)?;
    let (mut merge, mut all) = (sorted.range(&[], None), 0);
    while let Some(records) = merge.next_window()? {
        all = records.iter().fold(all, |all, record| digest(all, record.key()));
    }
    Ok(all)
}

fn theirs(dir: PathBuf, count: usize) -> std::io::Result<u64> {
    let sorter = extsort::ExternalSorter::new().with_segment_size(MEMORY / ROW_LEN).with_sort_dir(dir);
    sorter.sort(rows(count))?.try_fold(0, |all, row| Ok(digest(all, &row?.0)))
}

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let dir = tempfile::tempdir_in(arguments.next().unwrap_or(".".into()))?;
    let count = arguments.next().map_or(Ok(10_000_000), |rows| rows.parse())?;
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;

    let started = Instant::now();
    let (our_digest, our_time) = (ours(dir.path().into(), count)?, started.elapsed());
    anyhow::ensure!(theirs(dir.path().into(), count)? == our_digest, "the two gave different rows");
    println!("hfilegen {our_time:.1?}, extsort {:.1?}", started.elapsed() - our_time);
    Ok(())
}
