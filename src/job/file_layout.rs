//! What a job says of its files, apart from their cells. A change of it needs a new build, and no new load.

use serde::{Deserialize, Serialize};

use super::{BloomName, Codec, EncodingName, FamilySpec, Framing, JobSpec};

/// As stated: unlike a job's regions, it stays the same when a live one splits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileLayout {
    /// The table's, then those of its indexes.
    splits: Vec<Option<String>>,
    max_file_size: Option<u64>,
    families: Vec<FamilyLayout>,
    /// These and the next decide whether there are files at all.
    may_be_empty: bool,
    max_rejects: Option<u64>,
    expected_totals: usize,
    phoenix_layout: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FamilyLayout {
    compression: Option<Codec>,
    level: Option<i32>,
    zstd_framing: Option<Framing>,
    encoding: Option<EncodingName>,
    bloom: Option<BloomName>,
    bloom_prefix: Option<u16>,
    block_size: Option<u64>,
    ttl: Option<u64>,
}

impl JobSpec {
    pub(crate) fn file_layout(&self) -> FileLayout {
        let of_family = |family: &FamilySpec| {
            let FamilySpec {
                compression,
                level,
                zstd_framing,
                encoding,
                bloom,
                bloom_prefix,
                block_size,
                ttl,
                // These become cell rules.
                columns: _,
                exclude: _,
                rename: _,
                computed: _,
                binary: _,
                json: _,
            } = *family;
            let block_size = block_size.map(|size| size.0);
            FamilyLayout { compression, level, zstd_framing, encoding, bloom, bloom_prefix, block_size, ttl }
        };
        FileLayout {
            splits: self.stated_splits().cloned().collect(),
            max_file_size: self.table.max_file_size.map(|size| size.0),
            families: self.table.families.values().map(of_family).collect(),
            may_be_empty: self.may_be_empty(),
            max_rejects: self.table.max_rejects,
            expected_totals: usize::from(self.source.expect_rows.is_some()) + self.source.expect_sum.len(),
            phoenix_layout: self.table.phoenix_layout,
        }
    }
}
