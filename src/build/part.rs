//! Dividing work into even parts, and putting their results together.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::artifact::{FamilyManifest, RowCounts};
use crate::job::Table;
use crate::regions::KeyRange;

/// What was written of neighbouring regions. It is part of the tasks' stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TablePart {
    pub rows: RowCounts,
    pub families: Vec<FamilyManifest>,
    pub rows_per_region: Vec<u64>,
}

impl TablePart {
    /// `next` is of the regions that follow.
    pub fn followed_by(mut self, mut next: Self) -> Self {
        next.rows.written += self.rows.written;
        next.rows.duplicates += self.rows.duplicates;
        next.rows.superseded += self.rows.superseded;
        self.rows_per_region.append(&mut next.rows_per_region);
        for (earlier, later) in self.families.iter_mut().zip(&mut next.families) {
            earlier.files.append(&mut later.files);
            std::mem::swap(earlier, later);
        }
        Self { rows_per_region: self.rows_per_region, ..next }
    }
}

/// One of so many even parts of the work.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub number: usize,
    pub of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { number: 0, of: 1 };

    pub fn part_of(self, whole: Range<u64>) -> Range<u64> {
        let len = u128::from(whole.end - whole.start);
        let edge = |number: usize| whole.start + (len * number as u128).div_ceil(self.of as u128) as u64;
        edge(self.number)..edge(self.number + 1)
    }

    pub fn of_slice<T>(self, whole: &[T]) -> &[T] {
        let part = self.part_of(0..whole.len() as u64);
        &whole[part.start as usize..part.end as usize]
    }

    /// Whole regions, so that none gets an extra file. There may be none.
    pub fn regions_of(self, table: &Table) -> Range<u64> {
        self.part_of(0..table.splits.len() as u64 + 1)
    }

    /// Whether the rejected rows go with this share of `tables`.
    pub fn has_rejects(self, tables: &Range<usize>) -> bool {
        self.number == 0 && tables.contains(&0)
    }

    pub fn keys_of(self, table: &Table) -> KeyRange {
        KeyRange::of_regions(&table.splits, &self.regions_of(table))
    }
}
