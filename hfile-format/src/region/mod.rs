//! A region's store files, merged into the rows that a Get or a Scan returns.

mod mob;
mod store;
mod store_file;
#[cfg(test)]
mod tests;
mod visible;

use std::io::{Read, Seek};
use std::ops::Range;

pub use mob::OpenMob;
pub use store::Store;
pub use store_file::{Half, StoreFile};
pub use visible::FamilyRules;

use crate::bloom::KeyHash;
use crate::{Error, RowBuilder, StoredRow};

/// The bytes of a store file.
pub trait Source: Read + Seek {
    /// Says that these ranges, which are in order, will be read next. It replaces what was said before.
    fn will_read(&mut self, _ranges: &[Range<u64>]) {}
}

impl<T: AsRef<[u8]>> Source for std::io::Cursor<T> {}

impl Source for std::fs::File {}

/// A failure in one of several files.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct FileError {
    /// The file's name in its store.
    pub file: String,
    /// What went wrong. [`Error::Unsupported`] means that only HBase can tell what a read returns.
    pub cause: Error,
}

/// Which cells of a row to return.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// With none, all.
    pub families: Vec<String>,
    /// Only cells with these timestamps.
    pub times: Range<i64>,
    /// With delete markers and what they hide, and whatever the family's TTL.
    pub is_raw: bool,
    /// So many of each column at most.
    pub versions: u32,
    /// The time by which cells expire, in milliseconds since 1970.
    pub now: i64,
}

impl Selection {
    /// As in HBase, the widest range also has the greatest timestamp, which a loaded cell can have.
    #[inline]
    fn ends_after(&self, time: i64) -> bool {
        time < self.times.end || self.times == (0..i64::MAX)
    }
}

/// The stores of one region. It holds a block, a Bloom chunk and an index path of each file.
pub struct Region<'a, R> {
    stores: Vec<Store<'a, R>>,
    row: RowBuilder,
    /// Of a scan: the key of the row that is being read, and the end.
    key: Vec<u8>,
    end: Vec<u8>,
}

impl<'a, R: Source> Region<'a, R> {
    /// The stores may come in any order.
    pub fn new(mut stores: Vec<Store<'a, R>>) -> Self {
        stores.sort_by(|a, b| a.family.cmp(&b.family));
        Self { stores, row: RowBuilder::default(), key: Vec::new(), end: Vec::new() }
    }

    /// Each file that counts, with its family.
    pub fn files(&mut self) -> impl Iterator<Item = (&str, &mut StoreFile<R>)> {
        self.stores.iter_mut().flat_map(Store::files)
    }

    /// Whether the files' key ranges show that there is no cell from `start` up to `end`, which is open if it is empty.
    pub fn has_no_file_between(&mut self, start: &[u8], end: &[u8], selection: &Selection) -> bool {
        self.stores.iter_mut().flat_map(|store| store.files_for(selection)).all(|(_, file)| !file.overlaps(start, end))
    }

    /// What a Get returns for each of `rows`, which must be in order. It ends a scan.
    ///
    /// It reads only the blocks that may hold one of them by the key ranges and Bloom filters, and announces those first.
    pub fn get(&mut self, rows: &[&[u8]], selection: &Selection) -> Result<Vec<Option<StoredRow>>, FileError> {
        if !rows.is_sorted() {
            return Err(FileError { file: String::new(), cause: Error::Invalid("the rows are out of order".into()) });
        }
        let hashes: Vec<KeyHash> = rows.iter().map(|row| KeyHash::of(row)).collect();
        self.stores.iter_mut().try_for_each(|store| store.plan_gets(rows, &hashes, selection))?;
        let mut found: Vec<Option<StoredRow>> = Vec::with_capacity(rows.len());
        self.row.take();
        for (at, row) in rows.iter().enumerate() {
            if at > 0 && rows[at - 1] == *row {
                found.push(found[at - 1].clone());
                continue;
            }
            for store in &mut self.stores {
                store.move_to(at, row)?;
                store.read_row(row, selection, &mut self.row)?;
            }
            found.push(self.row.take());
        }
        Ok(found)
    }

    /// Starts a scan from `start` up to `end`, which is open if it is empty.
    pub fn scan(&mut self, start: &[u8], end: &[u8], selection: &Selection) -> Result<(), FileError> {
        self.row.take();
        end.clone_into(&mut self.end);
        self.stores.iter_mut().try_for_each(|store| store.plan_scan(start, end, selection))
    }

    /// The scan's next row. `selection` must be the scan's.
    pub fn next_row(&mut self, selection: &Selection) -> Result<Option<StoredRow>, FileError> {
        loop {
            let mut least: Option<&[u8]> = None;
            for store in &mut self.stores {
                least = least.into_iter().chain(store.next_key()?).min();
            }
            let Some(least) = least.filter(|key| self.end.is_empty() || **key < *self.end) else { return Ok(None) };
            least.clone_into(&mut self.key);
            for store in &mut self.stores {
                store.find_scanned(&self.key)?;
                store.read_row(&self.key, selection, &mut self.row)?;
            }
            if let Some(row) = self.row.take() {
                return Ok(Some(row));
            }
        }
    }
}
