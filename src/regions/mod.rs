//! Regions: where they start, which holds a key, and how evenly they are filled.

mod splits;

pub use hfilegen_base::KeyRange;
pub use splits::{MAX_REGIONS, Splits, splits_file_line};

use crate::EscapedBytes;
use crate::size::Size;

/// The number of the region that holds `key`, given where each but the first starts.
pub fn region_of(splits: &[EscapedBytes], key: &[u8]) -> usize {
    splits.partition_point(|start| **start <= *key)
}

/// [`region_of`] for many keys among many splits, which mostly compares integers.
pub(crate) struct KeySearch<'a> {
    splits: &'a [EscapedBytes],
    heads: Vec<u64>,
}

impl<'a> KeySearch<'a> {
    fn head(key: &[u8]) -> u64 {
        u64::from_be_bytes(
            key.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| key.get(at).copied().unwrap_or(0))),
        )
    }

    pub fn new(splits: &'a [EscapedBytes]) -> Self {
        Self { splits, heads: splits.iter().map(|split| Self::head(split)).collect() }
    }

    pub fn regions(&self) -> usize {
        self.splits.len() + 1
    }

    pub fn region_of(&self, key: &[u8]) -> usize {
        let head = Self::head(key);
        let below = self.heads.partition_point(|other| *other < head);
        if self.heads.get(below) == Some(&head) { below + region_of(&self.splits[below..], key) } else { below }
    }
}

/// How many regions a new table needs: enough to keep every CPU of all servers but one busy,
/// and enough that none has to split before the table has its final size.
pub fn regions_for(servers_and_cpus: Option<(u32, u32)>, final_and_region_size: Option<(Size, Size)>) -> Option<u64> {
    let for_load =
        servers_and_cpus.map(|(servers, cpus)| u64::from(servers.saturating_sub(1).max(1)) * u64::from(cpus));
    let for_size = final_and_region_size.map(|(table, region)| table.0.div_ceil(region.0.max(1)));
    for_load.max(for_size)
}

/// The rows of the fullest region over the mean: 1 is even, and the number of regions is the worst.
pub fn skew(rows_per_region: &[u64]) -> f64 {
    let (most, total) = (rows_per_region.iter().max().unwrap_or(&0), rows_per_region.iter().sum::<u64>());
    if total == 0 { 1.0 } else { *most as f64 * rows_per_region.len() as f64 / total as f64 }
}
