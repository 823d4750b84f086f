//! What Parquet and ORC files have in common, so that the rest of the source need not tell them apart.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::convert::StoredType;
use super::times::Clock;

use super::guard::{Decoded, Guarded, Undecodable};
use super::{orc, parquet};
use crate::storage::{FsPath, ReadAt};
use crate::value::Zone;
use crate::{Error, Result};

/// Levels of arrays, maps and structs within one another.
pub(super) const MAX_NESTING: usize = 64;
pub(super) const MAX_ROW_BYTES: u64 = 512 << 20;
/// The bytes that one decoded value counts for, besides those of a string.
pub(super) const VALUE_WEIGHT: u64 = 8;

/// What decoding one column of one part takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub memory: u64,
    /// Of all its values, once decoded; an estimate.
    pub bytes: u64,
}

/// Gives the next rows of the columns asked for, in the file's order of columns.
pub(super) type Decoder = Box<dyn FnMut() -> Decoded<Option<Vec<ArrayRef>>> + Send>;

/// A file whose *parts*, row groups or stripes, can each be decoded alone.
pub(super) trait Format: Send + Sync {
    fn costs(&self, part: usize) -> Vec<Cost>;

    fn open(&self, file: Arc<Guarded>, request: &DecodeRequest) -> Decoded<(Decoder, Clock)>;

    /// Whether decoding notices any change to the data.
    fn has_checksums(&self, file: &Guarded) -> Decoded<bool>;
}

/// What to decode, and within which bounds.
pub(super) struct DecodeRequest<'a> {
    pub part: usize,
    /// Rising; at least one.
    pub columns: &'a [usize],
    pub batch_rows: usize,
    /// A batch that would take more is [`Undecodable::LargeRows`].
    pub batch_bytes: u64,
    /// A page, or dictionaries, that would take more are [`Undecodable::LargeBlock`].
    pub block_bytes: u64,
    /// For a writer that does not name its own.
    pub stated_zone: Option<&'a Zone>,
}

pub(super) struct Footer {
    pub columns: Vec<(String, StoredType)>,
    pub part_rows: Vec<u64>,
    /// The zone in which its writer showed instants, if it says.
    pub writer_zone: Option<Zone>,
    /// Differs between files that hold different rows.
    pub digest: u64,
    pub format: Box<dyn Format>,
}

impl Footer {
    pub fn read(path: FsPath) -> Result<(Arc<Guarded>, Self)> {
        let file = Guarded::open(path)?;
        let head = file.decode(|| Ok(file.read_at(0..file.size().min(4))?))?;
        let footer = match &head[..] {
            b"PAR1" => file.decode(|| parquet::read_footer(&file)),
            [b'O', b'R', b'C', ..] => file.decode(|| orc::read_footer(&file)),
            b"PARE" => Err(Error::export(&file.path, "it is encrypted Parquet. Export it without encryption")),
            _ => {
                let problem = "it is neither Parquet nor ORC. If it holds rows, export them in one of those formats. \
                    If not, move it away, or start its name with _ to have it skipped";
                Err(Error::export(&file.path, problem))
            }
        }?;
        file.decode(|| match footer.columns.iter().any(|(_, stored)| stored.nesting() > MAX_NESTING) {
            true => Err(Undecodable::too_deep()),
            false => Ok(()),
        })?;
        Ok((file, footer))
    }

    pub fn rows(&self) -> u64 {
        self.part_rows.iter().fold(0, |sum, rows| sum.saturating_add(*rows))
    }
}
