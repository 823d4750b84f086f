//! Gets and Scans on a snapshot, for one thread. It keeps the files of one region open.

use std::ops::RangeInclusive;

use hfile_format::{FileError, Half, OpenMob, Reader, Region, Selection, Store, StoreFile, StoredRow};
use hfilegen_base::{Error, KeyRange, Refusal, Result};
use serde::{Deserialize, Serialize};

use super::layout::Location;
use super::source::{FileSource, ReadLimits};
use super::{Snapshot, SnapshotRegion};
use crate::proto::{self, FamilyFiles, TOP_HALF};
use crate::{Query, REPLY_BYTES};

/// What an open file takes beside its reads: indexes, a Bloom chunk and a block.
const FILE_OVERHEAD: usize = 768 << 10;

/// A store file. Its content never changes, so what is known of it in one snapshot holds in the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId(String);

impl FileId {
    fn new(region: &SnapshotRegion, family: &str, name: &str) -> Self {
        Self(format!("{}/{family}/{name}", region.name))
    }
}

/// What a store file holds, and how much of it the reads have met.
#[derive(Clone, Debug)]
pub struct FileUse {
    pub id: FileId,
    /// Also those of the other half, if the region has only one.
    pub cells: u64,
    pub cells_found: u64,
    /// It covers a timestamp of each row that Gets have found in it.
    pub times_found: Option<RangeInclusive<i64>>,
    pub is_bulk_loaded: bool,
    /// The timestamps that its values may have.
    pub times: RangeInclusive<i64>,
}

pub struct SnapshotRows<'a> {
    snapshot: &'a Snapshot<'a>,
    limits: &'a ReadLimits,
    memory: usize,
    is_read: &'a (dyn Fn(&FileId) -> bool + Sync),
    /// With its position in the snapshot, and the families that it was opened for.
    open: Option<(usize, Vec<String>, Region<'a, FileSource<'a>>)>,
    /// What is left of the scan that the open region is in.
    scan: Option<(KeyRange, Selection)>,
    /// Of the regions that have been closed.
    used: Vec<FileUse>,
}

impl<'a> Snapshot<'a> {
    /// A reader that takes about `memory` bytes, and passes over each file that is not `is_read`.
    pub fn rows(
        &'a self,
        memory: usize,
        limits: &'a ReadLimits,
        is_read: &'a (dyn Fn(&FileId) -> bool + Sync),
    ) -> SnapshotRows<'a> {
        SnapshotRows { snapshot: self, limits, memory, is_read, open: None, scan: None, used: Vec::new() }
    }

    /// What a reader needs for the region with the most files, however little it is given.
    pub fn min_memory(&self) -> usize {
        let files = |region: &SnapshotRegion| region.families.iter().map(|family| family.store_files.len()).sum();
        self.regions.iter().map(files).max().unwrap_or(0_usize) * FILE_OVERHEAD
    }

    fn selection(&self, query: &Query) -> Selection {
        let (families, times) = (query.families.clone(), query.times.clone().unwrap_or(0..i64::MAX));
        Selection { families, times, is_raw: query.is_raw, versions: query.max_versions(), now: self.now }
    }

    fn failed(&self, FileError { file, cause }: FileError) -> Error {
        match cause {
            _ if self.cluster.progress.is_interrupted() => Error::Interrupted,
            hfile_format::Error::Unsupported(_) | hfile_format::Error::Encrypted => {
                self.cluster.files_refusal(Refusal::Other, &self.table, format_args!("in {file}, {cause}"))
            }
            _ => Error::hfile(format_args!("the store file {file} of {} on {}", self.table, self.cluster.name), cause),
        }
    }
}

fn half_of(reference: &proto::Reference) -> Option<Half> {
    let (len, rest) = reference.splitkey.split_first_chunk()?;
    let row = rest.get(..u16::from_be_bytes(*len).into())?.to_vec();
    Some(if reference.range == TOP_HALF { Half::Top(row) } else { Half::Bottom(row) })
}

impl<'a> SnapshotRows<'a> {
    /// As [`TableClient::get`](crate::TableClient::get), but `keys` must be in order.
    pub fn get(&mut self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>> {
        let (snapshot, selection, mut rows) =
            (self.snapshot, self.snapshot.selection(query), Vec::with_capacity(keys.len()));
        self.scan = None;
        while let rest @ [first, ..] = &keys[rows.len()..] {
            let number = snapshot.region_of(first);
            let count = rest.iter().take_while(|key| snapshot.regions[number].range.contains(key)).count();
            rows.extend(
                self.region(number, query)?.get(&rest[..count], &selection).map_err(|error| snapshot.failed(error))?,
            );
        }
        Ok(rows)
    }

    /// As [`TableClient::scan`](crate::TableClient::scan). After an error, `range` is as it was or lacks only empty parts.
    pub fn scan(&mut self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        let (snapshot, selection) = (self.snapshot, self.snapshot.selection(query));
        let (mut rows, mut room) = (Vec::new(), query.reply_bytes.unwrap_or(REPLY_BYTES));
        while rows.is_empty()
            && let Some(rest) = range.clone()
        {
            let number = snapshot.region_of(&rest.start);
            let region_end = &snapshot.regions[number].range.end;
            let goes_on = !region_end.is_empty() && rest.contains(region_end);
            let is_under_way = self.scan.take().is_some_and(|(left, its)| left == rest && its == selection);
            let (region, failed) = (self.region(number, query)?, |error| snapshot.failed(error));
            if !is_under_way {
                region.scan(&rest.start, if goes_on { region_end } else { &rest.end }, &selection).map_err(failed)?;
            }
            while rows.len() < limit.max(1)
                && room > 0
                && let Some(row) = region.next_row(&selection).map_err(failed)?
            {
                room = room.saturating_sub(row.size());
                rows.push(row);
            }
            *range = match rows
                .last()
                .filter(|_| rows.len() >= limit || room == 0)
                .map(|last| KeyRange::after(last.key()))
            {
                Some(start) if !start.is_empty() && rest.contains(&start) => {
                    let left = KeyRange { start, end: rest.end };
                    self.scan = (snapshot.region_of(&left.start) == number).then(|| (left.clone(), selection.clone()));
                    Some(left)
                }
                Some(_) => None,
                None => goes_on.then(|| KeyRange { start: region_end.clone(), end: rest.end }),
            };
        }
        Ok(rows)
    }

    /// Whether the files' key ranges show that `range` has no cell of the query's families, and no marker.
    pub fn has_no_file_in(&mut self, range: &KeyRange, query: &Query) -> Result<bool> {
        let (snapshot, selection) = (self.snapshot, self.snapshot.selection(query));
        let starts_within = |number: &usize| range.end.is_empty() || snapshot.regions[*number].range.start < range.end;
        for number in (snapshot.region_of(&range.start)..snapshot.regions.len()).take_while(starts_within) {
            if !self.region(number, query)?.has_no_file_between(&range.start, &range.end, &selection) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Of all the files that it has opened since the last call.
    pub fn take_file_uses(&mut self) -> Vec<FileUse> {
        self.close();
        std::mem::take(&mut self.used)
    }

    fn close(&mut self) {
        self.scan = None;
        let Some((number, _, mut region)) = self.open.take() else { return };
        self.used.extend(region.files().map(|(family, file)| FileUse {
            id: FileId::new(&self.snapshot.regions[number], family, file.name()),
            cells: file.cells(),
            cells_found: file.cells_found,
            times_found: file.times_found.clone(),
            is_bulk_loaded: file.is_bulk_loaded(),
            times: file.times(),
        }));
    }

    fn region(&mut self, number: usize, query: &Query) -> Result<&mut Region<'a, FileSource<'a>>> {
        let open = match self.open.take_if(|(open, families, _)| *open == number && *families == query.families) {
            Some(open) => open,
            None => {
                self.close();
                (number, query.families.clone(), self.open_region(&self.snapshot.regions[number], query)?)
            }
        };
        Ok(&mut self.open.insert(open).2)
    }

    fn open_region(&self, region: &'a SnapshotRegion, query: &Query) -> Result<Region<'a, FileSource<'a>>> {
        let is_wanted = |it: &&FamilyFiles| query.families.is_empty() || query.families.contains(&it.family_name);
        let files: usize = region.families.iter().filter(is_wanted).map(|family| family.store_files.len()).sum();
        // A file holds half a window more than it has under way.
        let window = (self.memory / files.max(1)).saturating_sub(FILE_OVERHEAD) * 2 / 3;
        let stores = region.families.iter().filter(is_wanted).map(|family| self.open_store(region, family, window));
        Ok(Region::new(stores.collect::<Result<_>>()?))
    }

    fn open_store(
        &self,
        region: &SnapshotRegion,
        listed: &'a FamilyFiles,
        window: usize,
    ) -> Result<Store<'a, FileSource<'a>>> {
        let (snapshot, limits, family) = (self.snapshot, self.limits, listed.family_name.as_str());
        let open = move |location: Location, window: usize| {
            Reader::open(FileSource::open(
                location.paths(&snapshot.root, family),
                window,
                limits,
                snapshot.cluster.progress,
            )?)
        };
        let open_file = |proto::StoreFile { name, reference }: &proto::StoreFile| {
            let unknown = || hfile_format::Error::Unsupported("this kind of store file".into());
            let half = reference.as_ref().map(|reference| half_of(reference).ok_or_else(unknown)).transpose()?;
            let location = Location::of(&snapshot.table, &region.name, name, half.is_some()).ok_or_else(unknown)?;
            let mut file = StoreFile::new(name, open(location, window)?, half);
            file.is_skipped = !(self.is_read)(&FileId::new(region, family, name));
            Ok(file)
        };
        let named = |file: &proto::StoreFile| {
            open_file(file).map_err(|cause| snapshot.failed(FileError { file: file.name.clone(), cause }))
        };
        let files = listed.store_files.iter().map(named).collect::<Result<_>>()?;
        // A clone's pointers name the table that it was cloned from.
        let open_mob: OpenMob<_> = Box::new(move |table, file| {
            let table = table.and_then(|name| name.parse().ok());
            open(Location::of_mob(table.as_ref().unwrap_or(&snapshot.table), file), 0)
        });
        Ok(Store::new(
            family,
            snapshot.descriptor.rules(family),
            files,
            snapshot.descriptor.is_mob(family).then_some(open_mob),
        ))
    }
}
