//! Dividing work into even parts, and putting their results together.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::artifact::{FamilyManifest, RowCounts};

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

/// One of so many even parts of `whole`.
pub(crate) fn share_of(whole: Range<u64>, number: usize, shares: usize) -> Range<u64> {
    let len = u128::from(whole.end - whole.start);
    let edge = |number: usize| whole.start + (len * number as u128).div_ceil(shares as u128) as u64;
    edge(number)..edge(number + 1)
}
