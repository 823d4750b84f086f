//! A table's regions, from the meta table, and calls that follow a region when it moves or splits.

use std::sync::{Arc, Mutex, OnceLock};

use hfile_format::StoredRow;
use hfilegen_base::{EscapedBytes, KeyRange, Result, TableName, lock};
use prost::Message;

use crate::Cluster;
use crate::data::Query;
use crate::failure::{CallResult, Failure, Refusal};
use crate::proto::{self, REGION_NAME, RegionInfo, RegionSpecifier, TABLE_ENABLED, TABLE_ENABLING, TableState};

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    name: Vec<u8>,
    pub range: KeyRange,
    /// Empty while it has none, or may have left it.
    pub server: String,
}

impl Region {
    pub(crate) fn specifier(&self) -> RegionSpecifier {
        RegionSpecifier { kind: REGION_NAME, value: self.name.clone() }
    }
}

pub struct TableClient<'c> {
    pub cluster: &'c Cluster<'c>,
    pub name: TableName,
    /// In key order; empty until they are needed.
    regions: Mutex<Arc<Vec<Region>>>,
    durability: OnceLock<i32>,
}

impl Cluster<'_> {
    pub fn table(&self, name: &TableName) -> TableClient<'_> {
        TableClient { cluster: self, name: name.clone(), regions: Mutex::default(), durability: OnceLock::new() }
    }

    /// There are none if meta does not know the table.
    pub(crate) fn read_regions(&self, table: &TableName) -> CallResult<Vec<Region>> {
        let regions = self.regions_starting_in(table, &KeyRange::ALL)?;
        if regions.is_empty() || cover(&regions, &KeyRange::ALL) {
            return Ok(regions);
        }
        Err(Failure::Retryable(format!("the regions of {table} have a gap or an overlap")))
    }

    fn regions_starting_in(&self, table: &TableName, range: &KeyRange) -> CallResult<Vec<Region>> {
        let meta = Region { name: b"hbase:meta,,1".into(), range: KeyRange::ALL, server: self.meta_server()? };
        let name = table.to_string();
        let name = name.strip_prefix("default:").unwrap_or(&name);
        let before = |key: &[u8]| EscapedBytes([name.as_bytes(), b",", key, b","].concat());
        // The table's own row holds its state, and sorts just before those of its regions.
        let own_row = self.read_meta(&meta, KeyRange { start: EscapedBytes(name.into()), end: before(b"") })?;
        let state =
            own_row.first().and_then(|row| row.value(b"table", b"state")).map(TableState::decode).transpose()?;
        match state.map(|table| table.state) {
            None | Some(TABLE_ENABLED) => {}
            Some(TABLE_ENABLING) => return Err(Failure::Retryable(format!("the table {table} is not enabled yet"))),
            Some(_) => return Err(Failure::refused(format!("the table {table} is not enabled"))),
        }

        let end = if range.end.is_empty() { EscapedBytes(format!("{name} ,,").into()) } else { before(&range.end) };
        let mut regions = Vec::new();
        for row in self.read_meta(&meta, KeyRange { start: before(&range.start), end })? {
            let Some(info) = row.value(b"info", b"regioninfo").and_then(|info| info.strip_prefix(b"PBUF")) else {
                continue;
            };
            let RegionInfo { start_key, end_key, offline, split, .. } = RegionInfo::decode(info)?;
            let server = String::from_utf8_lossy(row.value(b"info", b"server").unwrap_or_default()).into();
            // The parent of a split lingers.
            if !offline && !split {
                let range = KeyRange { start: EscapedBytes(start_key), end: EscapedBytes(end_key) };
                regions.push(Region { name: row.key().into(), range, server });
            }
        }
        Ok(regions)
    }

    fn read_meta(&self, meta: &Region, mut range: KeyRange) -> CallResult<Vec<StoredRow>> {
        let mut rows = Vec::<StoredRow>::new();
        loop {
            let (page, has_more) = self.scan_region(meta, &range, &Query::default(), 5000)?;
            // Meta has an order of its own, in which a key and a zero byte need not come next. So pages overlap.
            let known = rows.len();
            rows.extend(page.into_iter().filter(|row| known == 0 || row.key() != &*range.start));
            match rows[known..].last() {
                _ if !has_more => return Ok(rows),
                Some(last) => range.start = EscapedBytes(last.key().into()),
                None => return Err(Failure::Retryable("a scan of meta makes no headway".into())),
            }
        }
    }
}

fn cover(regions: &[Region], range: &KeyRange) -> bool {
    range.is_made_of(regions.iter().map(|region| &region.range))
}

fn position_of(regions: &[Region], row: &[u8]) -> usize {
    regions.partition_point(|region| *region.range.start <= *row) - 1
}

impl TableClient<'_> {
    fn known_regions(&self) -> CallResult<Arc<Vec<Region>>> {
        let mut regions = lock(&self.regions);
        self.fill(&mut regions)?;
        Ok(regions.clone())
    }

    fn fill(&self, regions: &mut Arc<Vec<Region>>) -> CallResult<()> {
        if regions.is_empty() {
            *regions = Arc::new(self.cluster.read_regions(&self.name)?);
        }
        if regions.is_empty() {
            return Err(Failure::Refused(Refusal::NoTable, format!("there is no table {}", self.name)));
        }
        Ok(())
    }

    /// Of a region that may have moved or split, only its own rows in meta are read again.
    fn locate(&self, row: &[u8]) -> CallResult<Region> {
        let mut regions = lock(&self.regions);
        self.fill(&mut regions)?;
        let at = position_of(&regions, row);
        if regions[at].server.is_empty() {
            let found = self.cluster.regions_starting_in(&self.name, &regions[at].range)?;
            if cover(&found, &regions[at].range) {
                Arc::make_mut(&mut regions).splice(at..=at, found);
            } else {
                // As after a merge.
                *regions = Arc::default();
                self.fill(&mut regions)?;
            }
        }
        let region = &regions[position_of(&regions, row)];
        if region.server.is_empty() {
            Err(Failure::Retryable("a region has no server".into()))
        } else {
            Ok(region.clone())
        }
    }

    /// Has the next call for this region look it up first.
    pub(crate) fn forget(&self, region: &Region) {
        let mut regions = lock(&self.regions);
        if let Some(at) = regions.iter().position(|known| known == region) {
            Arc::make_mut(&mut regions)[at].server.clear();
        }
    }

    /// As last seen, which is right for each region that has turned a call down since.
    pub fn known_splits(&self) -> Result<Vec<EscapedBytes>> {
        self.cluster.retrying(format_args!("find the regions of {}", self.name), || {
            for region in self.known_regions()?.iter().filter(|region| region.server.is_empty()) {
                self.locate(&region.range.start)?;
            }
            Ok(self.known_regions()?.iter().skip(1).map(|region| region.range.start.clone()).collect())
        })
    }

    /// What our writes ask of the WAL.
    pub(crate) fn durability(&self) -> Result<i32> {
        if let Some(known) = self.durability.get() {
            return Ok(*known);
        }
        let descriptor = self.cluster.descriptor(&self.name)?;
        // A mutation's own setting replaces the table's, so it is stated only where the table's is weaker.
        let durability =
            if descriptor.is_some_and(|table| table.syncs_wal()) { proto::USE_DEFAULT } else { proto::SYNC_WAL };
        Ok(*self.durability.get_or_init(|| durability))
    }

    /// As they are now.
    pub fn regions(&self) -> Result<Arc<Vec<Region>>> {
        *lock(&self.regions) = Arc::default();
        self.cluster.retrying(format_args!("find the regions of {}", self.name), || self.known_regions())
    }

    pub fn splits(&self) -> Result<Vec<EscapedBytes>> {
        Ok(self.regions()?.iter().skip(1).map(|region| region.range.start.clone()).collect())
    }

    /// The regions in an order that takes the servers in turn, and how many to work on at once.
    pub fn regions_across_servers(&self) -> Result<(Vec<Region>, usize)> {
        let mut counts = std::collections::HashMap::new();
        let regions = self.regions()?;
        let mut ranked: Vec<(usize, &Region)> = regions
            .iter()
            .map(|region| (*counts.entry(&region.server).and_modify(|count| *count += 1).or_insert(0), region))
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok((ranked.into_iter().map(|(_, region)| region.clone()).collect(), (2 * counts.len()).min(32)))
    }

    /// Makes `attempt` on the region that holds `row`, again and again as need be.
    pub(crate) fn at_row<T>(
        &self,
        verb: &str,
        row: &[u8],
        mut attempt: impl FnMut(&Region) -> CallResult<T>,
    ) -> Result<T> {
        self.cluster.retrying(format_args!("{verb} {}", self.name), || {
            let region = self.locate(row)?;
            attempt(&region).inspect_err(|failure| self.note(&region, failure))
        })
    }

    pub(crate) fn note(&self, region: &Region, failure: &Failure) {
        match failure {
            Failure::Overloaded(_) => self.cluster.hold_back(&region.server),
            _ if failure.may_mean_a_move() => self.forget(region),
            _ => {}
        }
    }
}
