//! Which of a row's cells a read returns: the rules of HBase's `ScanQueryMatcher`.

use std::collections::HashSet;

use super::Selection;
use crate::wire::Input;
use crate::{Cell, CellKind, Error, Result};

const MOB_POINTER_TAG: u8 = 5;
const MOB_TABLE_TAG: u8 = 6;
const TTL_TAG: u8 = 8;
const ACL_TAG: u8 = 1;
const VISIBILITY_TAGS: [u8; 3] = [2, 4, 7];

/// The settings of a family that decide what a read returns. `NEW_VERSION_BEHAVIOR` must be off.
#[derive(Clone, Copy, Debug)]
pub struct FamilyRules {
    /// `VERSIONS`
    pub versions: u32,
    /// `MIN_VERSIONS`
    pub min_versions: u32,
    /// `TTL`, if it is not forever.
    pub ttl_seconds: Option<u32>,
    /// Whether `KEEP_DELETED_CELLS` is other than `FALSE`.
    pub keeps_deleted_cells: bool,
}

impl Default for FamilyRules {
    fn default() -> Self {
        Self { versions: 1, min_versions: 0, ttl_seconds: None, keeps_deleted_cells: false }
    }
}

/// What a cell's tags say.
#[derive(Default)]
pub(super) struct Tags<'a> {
    ttl_millis: Option<i64>,
    pub is_mob_pointer: bool,
    pub mob_table: Option<&'a [u8]>,
}

impl<'a> Tags<'a> {
    /// Fails on the tags that only a coprocessor can judge.
    #[inline]
    pub fn of(cell: &Cell<'a>) -> Result<Self> {
        let (mut tags, mut input) = (Self::default(), Input(cell.tags));
        while !input.0.is_empty() {
            match input.len16().and_then(|len| input.take(len)) {
                Ok([TTL_TAG, millis @ ..]) => {
                    tags.ttl_millis = tags.ttl_millis.or(millis.try_into().ok().map(i64::from_be_bytes))
                }
                Ok([MOB_POINTER_TAG, ..]) => tags.is_mob_pointer = true,
                Ok([MOB_TABLE_TAG, table @ ..]) => tags.mob_table = Some(table),
                Ok([ACL_TAG, ..]) => return Err(Error::Unsupported("a cell with its own ACL".into())),
                Ok([kind, ..]) if VISIBILITY_TAGS.contains(kind) => {
                    return Err(Error::Unsupported("a cell with a visibility label".into()));
                }
                Ok(_) => {}
                Err(_) => return Err(Error::Unsupported(format!("the form of the tags of {}", cell.key))),
            }
        }
        Ok(tags)
    }
}

/// What the cells so far have said of one column.
#[derive(Default)]
struct ColumnState {
    deleted_up_to: Option<i64>,
    deleted_version: Option<i64>,
    versions: u32,
    last_shown: Option<(i64, CellKind)>,
}

/// Takes the cells of one family in their merged order.
pub(super) struct VisibleCells {
    rules: FamilyRules,
    family_deleted_up_to: Option<i64>,
    deleted_versions: HashSet<i64>,
    qualifier: Vec<u8>,
    column: ColumnState,
}

impl VisibleCells {
    pub fn new(rules: FamilyRules) -> Self {
        let (family_deleted_up_to, deleted_versions, qualifier, column) = Default::default();
        Self { rules, family_deleted_up_to, deleted_versions, qualifier, column }
    }

    #[inline]
    pub fn start_row(&mut self) {
        (self.family_deleted_up_to, self.column) = Default::default();
        self.deleted_versions.clear();
    }

    #[inline]
    pub fn shows(&mut self, Cell { key, .. }: &Cell, tags: &Tags, selection: &Selection) -> bool {
        if key.qualifier != self.qualifier {
            key.qualifier.clone_into(&mut self.qualifier);
            self.column = ColumnState::default();
        }
        let (time, is_put) = (key.timestamp, key.kind == CellKind::Put);
        if tags.ttl_millis.is_some_and(|ttl| time.wrapping_add(ttl) < selection.now) {
            return false;
        }
        if !selection.is_raw && !is_put {
            // Under KEEP_DELETED_CELLS, a read of the past sees what was deleted since.
            if !self.rules.keeps_deleted_cells || selection.ends_after(time) {
                self.note_marker(key.kind, time);
            }
            return false;
        }
        if self.is_deleted(time)
            || time < selection.times.start
            || !selection.ends_after(time)
            || self.column.last_shown == Some((time, key.kind))
        {
            return false;
        }
        self.column.versions = self.column.versions.saturating_add(is_put.into());
        let is_shown = if selection.is_raw {
            self.column.versions <= selection.versions || key.kind.deletes_family()
        } else {
            let has_expired = self.rules.ttl_seconds.is_some_and(|ttl| time < selection.now - i64::from(ttl) * 1000);
            self.column.versions <= selection.versions.min(self.rules.versions)
                && (!has_expired || self.column.versions <= self.rules.min_versions)
        };
        if is_shown {
            self.column.last_shown = Some((time, key.kind));
        }
        is_shown
    }

    fn note_marker(&mut self, kind: CellKind, time: i64) {
        match kind {
            CellKind::DeleteFamily => self.family_deleted_up_to = self.family_deleted_up_to.max(Some(time)),
            CellKind::DeleteFamilyVersion => drop(self.deleted_versions.insert(time)),
            CellKind::DeleteColumn => self.column.deleted_up_to = self.column.deleted_up_to.max(Some(time)),
            _ => self.column.deleted_version = Some(time),
        }
    }

    #[inline]
    fn is_deleted(&self, time: i64) -> bool {
        Some(time) <= self.family_deleted_up_to.max(self.column.deleted_up_to)
            || Some(time) == self.column.deleted_version
            || (!self.deleted_versions.is_empty() && self.deleted_versions.contains(&time))
    }
}
