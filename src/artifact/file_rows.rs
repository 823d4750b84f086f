//! A build's HFiles back into rows.

use std::ops::Range;

use hfile_format::{Cell, CellKind, Checker, Key, Reader, common_prefix_len};

use super::{FamilyManifest, FileManifest};
use crate::job::{Family, Job, OnNull};
use crate::regions::KeyRange;
use crate::row::{Row, RowStream, push_value};
use crate::storage::{FsPath, RangeReader};
use crate::{Error, Result};

const BATCH_BYTES: usize = 1 << 20;

pub fn open_hfile(path: &FsPath) -> Result<Reader<RangeReader>> {
    Reader::open(RangeReader::new(path.open()?, 0, if path.is_local() { 64 << 10 } else { 1 << 20 }))
        .map_err(|cause| Error::hfile(path, cause))
}

/// The rows of some families of one table, in a key range. A cell that the job would not have made is an error.
pub(crate) struct FileRows<'a> {
    families: Vec<FamilyRows<'a>>,
    bytes: Vec<u8>,
}

impl<'a> FileRows<'a> {
    /// `dir` holds a directory for each family.
    pub fn new(
        job: &Job,
        dir: &FsPath,
        families: impl Iterator<Item = (&'a Family, &'a FamilyManifest)>,
        range: &'a KeyRange,
    ) -> Self {
        let open = |(family, built): (&'a Family, &'a FamilyManifest)| FamilyRows {
            family,
            dir: dir.join(&family.name),
            files: built.files_in(range),
            range,
            has_markers: job.on_null == OnNull::Delete,
            checks_files: false,
            reader: None,
            complete: FamilyPart::default(),
            growing: FamilyPart::default(),
        };
        Self { families: families.map(open).collect(), bytes: Vec::new() }
    }

    /// Also checks each file as `inspect --check` does. The range must not cut one.
    pub fn checking_files(mut self) -> Self {
        self.families.iter_mut().for_each(|family| family.checks_files = true);
        self
    }
}

impl RowStream for FileRows<'_> {
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>> {
        self.bytes.clear();
        let mut spans: Vec<(Range<usize>, usize)> = Vec::new();
        while self.bytes.len() < BATCH_BYTES {
            self.families.iter_mut().try_for_each(FamilyRows::complete_a_row)?;
            let rows = self.families.iter().map(|family| &family.complete).filter(|part| !part.key.is_empty());
            let Some(first) = rows.min_by_key(|part| &part.key) else { break };
            let (key, timestamp) = (self.bytes.len()..self.bytes.len() + first.key.len(), first.timestamp);
            self.bytes.extend_from_slice(&first.key);
            self.bytes.extend_from_slice(&timestamp.to_le_bytes());
            for family in &mut self.families {
                let mut nulls = family.family.cells.len();
                if family.complete.key == self.bytes[key.clone()] {
                    if family.complete.timestamp != timestamp {
                        return Err(Error::damaged(
                            &family.dir,
                            "a row has another timestamp here than in another family",
                        ));
                    }
                    self.bytes.extend_from_slice(&family.complete.values);
                    nulls -= family.complete.count;
                    family.complete.key.clear();
                }
                if nulls > 0 && family.has_markers {
                    return Err(Error::damaged(&family.dir, "a row lacks a cell or a delete marker"));
                }
                (0..nulls).for_each(|_| push_value(&mut self.bytes, None));
            }
            spans.push((key, self.bytes.len()));
        }
        let row =
            |(key, end): &(Range<usize>, usize)| Row::from_parts(&self.bytes[key.clone()], &self.bytes[key.end..*end]);
        Ok((!spans.is_empty()).then(|| spans.iter().map(row).collect()))
    }
}

/// One family's part of a row; none if the key is empty.
#[derive(Default)]
struct FamilyPart {
    key: Vec<u8>,
    timestamp: i64,
    values: Vec<u8>,
    /// How many values are packed.
    count: usize,
}

impl FamilyPart {
    /// False if the cell is not one that the family can have next.
    #[inline]
    fn add(&mut self, Cell { key, value, .. }: &Cell, family: &Family, has_markers: bool) -> bool {
        let Some(skipped) = family.cells[self.count..].iter().position(|rule| {
            rule.qualifier.len() == key.qualifier.len()
                && common_prefix_len(rule.qualifier.as_bytes(), key.qualifier) == key.qualifier.len()
        }) else {
            return false;
        };
        (0..skipped).for_each(|_| push_value(&mut self.values, None));
        push_value(&mut self.values, (key.kind == CellKind::Put).then_some(value));
        self.count += skipped + 1;
        let is_expected = if has_markers {
            skipped == 0 && matches!(key.kind, CellKind::Put | CellKind::DeleteColumn)
        } else {
            key.kind == CellKind::Put
        };
        is_expected && key.timestamp == self.timestamp && key.family.iter().eq(family.name.as_bytes())
    }
}

struct FamilyRows<'a> {
    family: &'a Family,
    dir: FsPath,
    /// Those not yet opened.
    files: &'a [FileManifest],
    range: &'a KeyRange,
    has_markers: bool,
    checks_files: bool,
    reader: Option<(FsPath, Reader<RangeReader>, Option<Checker>)>,
    complete: FamilyPart,
    /// A row is complete only when the next one has begun.
    growing: FamilyPart,
}

impl FamilyRows<'_> {
    /// Leaves `complete` empty only at the end.
    fn complete_a_row(&mut self) -> Result<()> {
        while self.complete.key.is_empty() {
            let Some((path, reader, checker)) = &mut self.reader else {
                let Some(file) = self.files.split_off_first() else {
                    std::mem::swap(&mut self.complete, &mut self.growing);
                    return Ok(());
                };
                let path = self.dir.join(&file.name);
                let mut reader = open_hfile(&path)?;
                let checker = match self.checks_files {
                    true => reader.checker().map(Some),
                    false => reader.seek(&Key::first_on_row(&self.range.start)).map(|()| None),
                };
                let checker = checker.map_err(|cause| Error::hfile(&path, cause))?;
                self.reader = Some((path, reader, checker));
                continue;
            };
            let next = match checker {
                Some(checker) => checker.next_cell(reader),
                None => reader.next_cell(),
            };
            let Some(cell) = next.map_err(|cause| Error::hfile(&*path, cause))? else {
                self.reader = None;
                continue;
            };
            let starts_row = cell.key.row != self.growing.key;
            if starts_row && !self.checks_files && !self.range.contains(cell.key.row) {
                (self.reader, self.files) = (None, &[]);
                continue;
            }
            let is_in_order = !starts_row || *cell.key.row > *self.growing.key;
            if starts_row {
                std::mem::swap(&mut self.complete, &mut self.growing);
                cell.key.row.clone_into(&mut self.growing.key);
                self.growing.values.clear();
                (self.growing.timestamp, self.growing.count) = (cell.key.timestamp, 0);
            }
            if !is_in_order || !self.growing.add(&cell, self.family, self.has_markers) {
                return Err(Error::damaged(
                    &*path,
                    format!("the cell {} is not one that the job makes there", cell.key),
                ));
            }
        }
        Ok(())
    }
}
