//! The values of a MOB family. A store holds a pointer in their place: an i32 length, and the name of a MOB file.

use super::Source;
use crate::{Cell, Error, Key, Reader, Result};

/// Each flush of a region adds one, until a compaction merges them, and a scan goes through all of them at once.
const MAX_OPEN_FILES: usize = 32;

/// Opens a MOB file by its name, and by that of the table that wrote it, if the pointer says.
pub type OpenMob<'a, R> = Box<dyn FnMut(Option<&str>, &str) -> Result<Reader<R>> + Send + 'a>;

pub(super) struct MobFiles<'a, R> {
    open: OpenMob<'a, R>,
    /// By name, the one last used last.
    readers: Vec<(String, Reader<R>)>,
}

impl<'a, R: Source> MobFiles<'a, R> {
    pub fn new(open: OpenMob<'a, R>) -> Self {
        Self { open, readers: Vec::new() }
    }

    pub fn value_of(&mut self, pointer: &Cell, table: Option<&[u8]>) -> Result<Vec<u8>> {
        let name = String::from_utf8_lossy(pointer.value.get(4..).unwrap_or_default());
        let (name, mut reader) = match self.readers.iter().position(|(open, _)| *open == name) {
            Some(at) => self.readers.remove(at),
            None => (name.to_string(), (self.open)(table.map(String::from_utf8_lossy).as_deref(), &name)?),
        };
        reader.seek(&pointer.key)?;
        let is_its = |cell: &Cell| Key { kind: pointer.key.kind, ..cell.key } == pointer.key;
        let value = reader.next_cell()?.filter(is_its).map(|cell| cell.value.to_vec());
        let lacking =
            || Error::Unsupported(format!("the pointer {}, whose value is not in the MOB file {name},", pointer.key));
        let value = value.ok_or_else(lacking)?;
        if self.readers.len() == MAX_OPEN_FILES {
            self.readers.remove(0);
        }
        self.readers.push((name, reader));
        Ok(value)
    }
}
