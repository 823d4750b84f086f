//! Writes a first corpus for the fuzz target: `fuzz_seeds FOLDER [HFILE]...`

#[path = "../tests/support/cells.rs"]
#[allow(dead_code)]
mod cells;
#[path = "../tests/support/damage.rs"]
#[allow(dead_code)]
mod damage;

use hfile_format::{Bloom, Compression, Encoding, WriterOptions};

fn main() -> std::io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let folder = std::path::PathBuf::from(arguments.next().unwrap_or_default());
    let mut files: Vec<Vec<u8>> = arguments.map(std::fs::read).collect::<Result<_, _>>()?;
    for seed in 0..25 {
        let options = WriterOptions {
            compression: cells::CODECS.get(seed).copied().unwrap_or(Compression::None),
            encoding: Encoding::ALL[seed % 5],
            bloom: [Bloom::None, Bloom::Row, Bloom::RowCol, Bloom::RowPrefix(2)][seed % 4],
            block_size: 100,
            index_block_size: [1, 100, 9999][seed % 3],
            created_at: Some(1),
        };
        files.push(cells::write(&cells::awkward_cells(seed as u64, 10), options));
    }
    std::fs::create_dir_all(&folder)?;
    let write = |(number, file): (usize, Vec<u8>)| {
        std::fs::write(folder.join(format!("seed-{number}")), damage::without_checksums(file))
    };
    files.into_iter().enumerate().try_for_each(write)
}
