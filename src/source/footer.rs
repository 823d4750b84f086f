//! What Parquet and ORC files have in common, so that the rest of the source need not tell them apart.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::convert::{Clock, Stored};

use super::guard::{Decoded, Guarded};
use super::{orc, parquet};
use crate::storage::{Place, ReadAt};
use crate::value::Zone;
use crate::{Error, Result};

/// Levels of arrays, maps and structs within one another.
pub(super) const MAX_NESTING: usize = 64;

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

    /// `columns` rise, and there is at least one.
    fn open(&self, file: Arc<Guarded>, part: usize, columns: &[usize], batch_rows: usize) -> Decoded<(Decoder, Clock)>;
}

pub(super) struct Footer {
    pub columns: Vec<(String, Stored)>,
    pub part_rows: Vec<u64>,
    /// The zone in which its writer showed instants, if it says.
    pub writer_zone: Option<Zone>,
    /// Differs between files that hold different rows.
    pub digest: u64,
    pub format: Box<dyn Format>,
}

impl Footer {
    pub fn read(place: Place) -> Result<(Arc<Guarded>, Self)> {
        let file = Guarded::open(place)?;
        let head = file.decode(|| Ok(file.read_at(0..file.size().min(4))?))?;
        let footer = match &head[..] {
            b"PAR1" => file.decode(|| parquet::read_footer(&file)),
            [b'O', b'R', b'C', ..] => file.decode(|| orc::read_footer(&file)),
            b"PARE" => Err(Error::export(&file.place, "it is encrypted Parquet. Export it without encryption")),
            _ => {
                let problem =
                    "it is neither Parquet nor ORC. Move it away, or start its name with _ to have it skipped";
                Err(Error::export(&file.place, problem))
            }
        }?;
        Ok((file, footer))
    }

    pub fn rows(&self) -> u64 {
        self.part_rows.iter().fold(0, |sum, rows| sum.saturating_add(*rows))
    }
}
