//! A set of an export's rows, by their positions.

use prost::encoding::{decode_varint, encode_varint};

use super::Resources;
use crate::Result;
use crate::job::Job;

/// A bit for each row. Its pages cost nothing until a bit in them is set.
pub(crate) struct RowSet(Vec<u64>);

impl RowSet {
    /// What is left of `resources` beside the set of a job's losing duplicates.
    pub fn resources_beside(job: &Job, resources: &Resources) -> Result<Resources> {
        let bytes = if job.index_depends_on_dedup() { job.source.rows().div_ceil(8) } else { 0 };
        resources.less(bytes as usize, "--on-duplicate with an index, which takes a bit for each row")
    }

    pub fn new(rows: u64) -> Self {
        Self(vec![0; rows.div_ceil(64) as usize])
    }

    pub fn insert(&mut self, ordinal: u64) {
        self.0[ordinal as usize / 64] |= 1 << (ordinal % 64);
    }

    pub fn contains(&self, ordinal: u64) -> bool {
        self.0[ordinal as usize / 64] >> (ordinal % 64) & 1 == 1
    }

    /// A varint for each row: its distance from the one before.
    pub fn to_bytes(&self) -> Vec<u8> {
        let words = (0..).zip(&self.0).filter(|(_, word)| **word != 0);
        let ordinals = words.flat_map(|(at, _)| 64 * at..64 * (at + 1)).filter(|&ordinal| self.contains(ordinal));
        let (mut bytes, mut previous) = (Vec::new(), 0);
        ordinals.for_each(|ordinal| encode_varint(ordinal - std::mem::replace(&mut previous, ordinal), &mut bytes));
        bytes
    }

    pub fn insert_from(&mut self, mut bytes: &[u8]) {
        let mut ordinal = 0;
        while let Ok(distance) = decode_varint(&mut bytes) {
            ordinal += distance;
            self.insert(ordinal);
        }
    }
}
