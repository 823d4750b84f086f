//! Ranges of rowkeys.

use serde::{Deserialize, Serialize};

use crate::EscapedBytes;

/// Rowkeys from `start` up to, but not including, `end`. As in HBase, an empty bound is open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: EscapedBytes,
    pub end: EscapedBytes,
}

impl KeyRange {
    pub const ALL: Self = Self { start: EscapedBytes(Vec::new()), end: EscapedBytes(Vec::new()) };

    /// The least key that sorts after `key`.
    pub fn after(key: &[u8]) -> EscapedBytes {
        // No key can be longer than the limit, and HBase refuses a bound that is.
        if key.len() < hfile_format::MAX_ROW_LEN {
            EscapedBytes([key, &[0]].concat())
        } else {
            Self::of_prefix(key).end
        }
    }

    /// Of the regions with these numbers, given where each but the first starts.
    pub fn of_regions(splits: &[EscapedBytes], regions: &std::ops::Range<u64>) -> Self {
        if regions.is_empty() {
            return Self { start: Self::after(b""), end: Self::after(b"") };
        }
        let start_of = |region: u64| splits.get((region as usize).wrapping_sub(1)).cloned().unwrap_or_default();
        Self { start: start_of(regions.start), end: start_of(regions.end) }
    }

    pub fn of_row(key: &[u8]) -> Self {
        Self { start: EscapedBytes(key.into()), end: Self::after(key) }
    }

    pub fn of_prefix(prefix: &[u8]) -> Self {
        let end = prefix.iter().rposition(|&byte| byte < 0xff).map(|at| [&prefix[..at], &[prefix[at] + 1]].concat());
        Self { start: EscapedBytes(prefix.into()), end: EscapedBytes(end.unwrap_or_default()) }
    }

    /// Whether `parts`, in their order, make up just this range, with no gap and no overlap.
    pub fn is_made_of<'p>(&self, parts: impl Iterator<Item = &'p Self> + Clone) -> bool {
        let starts = parts.clone().map(|part| &*part.start).chain([&*self.end]);
        parts.clone().next().is_some() && starts.eq([&*self.start].into_iter().chain(parts.map(|part| &*part.end)))
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && (self.end.is_empty() || *key < *self.end)
    }
}
