//! The files of one family in one region, merged cell by cell.

use std::collections::HashSet;

use super::mob::{MobFiles, OpenMob};
use super::visible::{FamilyRules, Tags, VisibleCells};
use super::{FileError, Selection, Source, StoreFile};
use crate::bloom::KeyHash;
use crate::{Cell, CellKind, Result, RowBuilder};

/// One family of a [`Region`](super::Region).
pub struct Store<'a, R> {
    pub(super) family: String,
    /// Lowest rank first.
    files: Vec<StoreFile<R>>,
    /// The positions of the files that the read under way looks at, and of those whose next cell is of its row.
    in_use: Vec<usize>,
    on_row: Vec<usize>,
    output: Output<'a, R>,
}

/// Turns the merged cells of a row into those that it shows.
struct Output<'a, R> {
    visible: VisibleCells,
    mob: Option<MobFiles<'a, R>>,
}

impl<R: Source> Output<'_, R> {
    /// Gives whether it is a shown Put with no tags. The first cell of each later column is then shown too if it is such
    /// a Put with the same timestamp, since nothing before it in its column can hide it.
    #[inline]
    fn add(&mut self, cell: &Cell, selection: &Selection, out: &mut RowBuilder) -> Result<bool> {
        let tags = Tags::of(cell)?;
        let is_shown = self.visible.shows(cell, &tags, selection);
        match &mut self.mob {
            _ if !is_shown => {}
            Some(mob) if tags.is_mob_pointer => out.push(&cell.key, &mob.value_of(cell, tags.mob_table)?),
            _ => out.push(&cell.key, cell.value),
        }
        Ok(is_shown && cell.key.kind == CellKind::Put && cell.tags.is_empty())
    }
}

impl<'a, R: Source> Store<'a, R> {
    /// A MOB family needs `open_mob`. As in HBase, a file that a compaction made drops those that it replaces.
    pub fn new(
        family: &str,
        rules: FamilyRules,
        mut files: Vec<StoreFile<R>>,
        open_mob: Option<OpenMob<'a, R>>,
    ) -> Self {
        let replaced: HashSet<Vec<u8>> = files.iter().flat_map(StoreFile::replaced_files).collect();
        files.retain(|file| !replaced.contains(file.name().as_bytes()));
        files.sort_by_cached_key(StoreFile::rank);
        let output = Output { visible: VisibleCells::new(rules), mob: open_mob.map(MobFiles::new) };
        Self { family: family.into(), files, in_use: Vec::new(), on_row: Vec::new(), output }
    }

    pub(super) fn files(&mut self) -> impl Iterator<Item = (&str, &mut StoreFile<R>)> {
        self.files.iter_mut().map(|file| (self.family.as_str(), file))
    }

    /// Each with its position.
    pub(super) fn files_for(&mut self, selection: &Selection) -> impl Iterator<Item = (usize, &mut StoreFile<R>)> {
        let is_selected = selection.families.is_empty() || selection.families.contains(&self.family);
        self.files
            .iter_mut()
            .enumerate()
            .filter(move |(_, file)| is_selected && !file.is_skipped && file.has_times_of(selection))
    }

    pub(super) fn plan_gets(
        &mut self,
        rows: &[&[u8]],
        hashes: &[KeyHash],
        selection: &Selection,
    ) -> Result<(), FileError> {
        // All files fetch their Bloom chunks before any is waited for.
        let narrowed: Vec<(usize, Vec<usize>)> =
            self.files_for(selection).map(|(at, file)| (at, file.narrow(rows))).collect();
        self.in_use.clear();
        for (at, positions) in narrowed.into_iter().filter(|(_, positions)| !positions.is_empty()) {
            self.files[at].plan_gets(positions, rows, hashes).map_err(|cause| self.files[at].failed(cause))?;
            self.in_use.push(at);
        }
        Ok(())
    }

    pub(super) fn plan_scan(&mut self, start: &[u8], end: &[u8], selection: &Selection) -> Result<(), FileError> {
        self.in_use =
            self.files_for(selection).filter(|(_, file)| file.overlaps(start, end)).map(|(at, _)| at).collect();
        let mut plan = |&at: &usize| self.files[at].plan_scan(start, end).map_err(|cause| self.files[at].failed(cause));
        self.in_use.iter().try_for_each(&mut plan)
    }

    /// Finds the files that have the row at this position of the Gets.
    #[inline]
    pub(super) fn move_to(&mut self, position: usize, row: &[u8]) -> Result<(), FileError> {
        self.on_row.clear();
        for &at in &self.in_use {
            if self.files[at].move_to(position, row).map_err(|cause| self.files[at].failed(cause))? {
                self.on_row.push(at);
            }
        }
        Ok(())
    }

    /// Of a scan: the least row that a file has yet to give.
    #[inline]
    pub(super) fn next_key(&self) -> Result<Option<&[u8]>, FileError> {
        let mut least = None;
        for file in self.in_use.iter().map(|&at| &self.files[at]) {
            least = least.into_iter().chain(file.next_key().map_err(|cause| file.failed(cause))?).min();
        }
        Ok(least)
    }

    /// Finds the files whose scan has reached `row`.
    #[inline]
    pub(super) fn find_scanned(&mut self, row: &[u8]) -> Result<(), FileError> {
        self.on_row.clear();
        for &at in &self.in_use {
            if self.files[at].next_key().map_err(|cause| self.files[at].failed(cause))? == Some(row) {
                self.on_row.push(at);
            }
        }
        Ok(())
    }

    /// Takes `row` from the files that were found to have it.
    #[inline]
    pub(super) fn read_row(
        &mut self,
        row: &[u8],
        selection: &Selection,
        out: &mut RowBuilder,
    ) -> Result<(), FileError> {
        self.output.visible.start_row();
        while !self.on_row.is_empty() {
            let first = self.first_on_row()?;
            let (file, is_alone) = (&mut self.files[self.on_row[first]], self.on_row.len() == 1);
            let mut take_cells = || {
                let mut is_plain =
                    file.next_cell()?.map_or(Ok(false), |cell| self.output.add(&cell, selection, out))?;
                loop {
                    if is_alone
                        && is_plain
                        && let Some(last) = file.take_alike(out)?
                    {
                        // Older versions of its column may follow.
                        self.output.visible.shows(&last, &Tags::default(), selection);
                    }
                    match file.step_within(row)? {
                        Some(cell) if is_alone => is_plain = self.output.add(&cell, selection, out)?,
                        next => return Ok(next.is_some()),
                    }
                }
            };
            if !take_cells().map_err(|cause| file.failed(cause))? {
                self.on_row.remove(first);
            }
        }
        Ok(())
    }

    /// Which of the files on the row has the next cell: by key, then the higher sequence id, then the higher rank.
    #[inline]
    fn first_on_row(&self) -> Result<usize, FileError> {
        let mut first: Option<(usize, Cell)> = None;
        for (position, file) in
            self.on_row.iter().map(|&at| &self.files[at]).enumerate().filter(|_| self.on_row.len() > 1)
        {
            let Some(cell) = file.next_cell().map_err(|cause| file.failed(cause))? else { continue };
            let order =
                |other: &Cell| cell.key.cmp_in_family(&other.key).then(other.sequence_id.cmp(&cell.sequence_id));
            if first.as_ref().is_none_or(|(_, other)| order(other).is_le()) {
                first = Some((position, cell));
            }
        }
        Ok(first.map_or(0, |(position, _)| position))
    }
}
