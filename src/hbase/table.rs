//! A table's regions, from the meta table, and calls that follow a region when it moves or splits.

use std::sync::{Arc, Mutex};

use prost::Message;

use super::Cluster;
use super::data::{Query, StoredRow};
use super::failure::{Attempt, Failure};
use super::proto::{self, REGION_NAME, RegionInfo, RegionSpecifier, TABLE_ENABLED, TABLE_ENABLING, TableState};
use crate::job::TableName;
use crate::regions::KeyRange;
use crate::words::Binary;
use crate::{Result, lock};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Region {
    name: Vec<u8>,
    pub range: KeyRange,
    /// Empty while it has none.
    pub server: String,
}

impl Region {
    pub(super) fn specifier(&self) -> RegionSpecifier {
        RegionSpecifier { kind: REGION_NAME, value: self.name.clone() }
    }
}

pub(crate) struct TableClient<'c> {
    pub cluster: &'c Cluster<'c>,
    pub name: TableName,
    /// In key order; empty until they are needed, and again when one of them has failed us.
    regions: Mutex<Arc<Vec<Region>>>,
}

impl TableName {
    pub(super) fn to_message(&self) -> proto::TableName {
        let (namespace, qualifier) = self.parts();
        proto::TableName { namespace: namespace.into(), qualifier: qualifier.into() }
    }
}

impl Cluster<'_> {
    pub(crate) fn table(&self, name: &TableName) -> TableClient<'_> {
        TableClient { cluster: self, name: name.clone(), regions: Mutex::default() }
    }

    /// There are none if meta does not know the table.
    pub(super) fn read_regions(&self, table: &TableName) -> Attempt<Vec<Region>> {
        let meta = Region { name: b"hbase:meta,,1".into(), range: KeyRange::ALL, server: self.meta_server()? };
        let name = table.to_string();
        let name = name.strip_prefix("default:").unwrap_or(&name);
        // The table's own row holds its state, and sorts just before those of its regions.
        let mut range = KeyRange { start: Binary(name.into()), end: Binary(format!("{name} ,,").into()) };
        let (mut regions, mut has_more) = (Vec::<Region>::new(), true);
        while has_more {
            let rows;
            (rows, has_more) = self.scan_region(&meta, &range, &Query::default(), 5000)?;
            let is_new = |row: &&StoredRow| regions.last().is_none_or(|last| last.name != row.key());
            for row in rows.iter().filter(is_new).collect::<Vec<_>>() {
                match row.value(b"table", b"state").map(TableState::decode).transpose()?.map(|table| table.state) {
                    None | Some(TABLE_ENABLED) => {}
                    Some(TABLE_ENABLING) => {
                        return Err(Failure::Passing(format!("the table {table} is not enabled yet")));
                    }
                    Some(_) => return Err(Failure::Final(format!("the table {table} is not enabled"))),
                }
                let Some(info) = row.value(b"info", b"regioninfo").and_then(|info| info.strip_prefix(b"PBUF")) else {
                    continue;
                };
                let RegionInfo { start_key, end_key, offline, split, .. } = RegionInfo::decode(info)?;
                let server = String::from_utf8_lossy(row.value(b"info", b"server").unwrap_or_default()).into();
                // The parent of a split lingers.
                if !offline && !split {
                    regions.push(Region {
                        name: row.key().into(),
                        range: KeyRange { start: Binary(start_key), end: Binary(end_key) },
                        server,
                    });
                }
            }
            // Meta has an order of its own, in which a key and a zero byte need not come next.
            range.start = rows.last().map_or(range.start, |last| Binary(last.key().into()));
        }
        let open = Binary::default();
        let starts = regions.iter().map(|region| &region.range.start).chain([&open]);
        let ends = [&open].into_iter().chain(regions.iter().map(|region| &region.range.end));
        let is_whole = starts.eq(ends);
        if regions.is_empty() || is_whole {
            return Ok(regions);
        }
        Err(Failure::Passing(format!("the regions of {table} have a gap or an overlap")))
    }
}

impl TableClient<'_> {
    fn known_regions(&self) -> Attempt<Arc<Vec<Region>>> {
        let mut regions = lock(&self.regions);
        if regions.is_empty() {
            *regions = Arc::new(self.cluster.read_regions(&self.name)?);
        }
        if regions.is_empty() {
            Err(Failure::Final(format!("there is no table {}", self.name)))
        } else {
            Ok(regions.clone())
        }
    }

    /// As they are now.
    pub fn regions(&self) -> Result<Arc<Vec<Region>>> {
        *lock(&self.regions) = Arc::default();
        self.cluster.retrying(format_args!("find the regions of {}", self.name), || self.known_regions())
    }

    pub fn splits(&self) -> Result<Vec<Binary>> {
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
    pub(super) fn at_row<T>(
        &self,
        verb: &str,
        row: &[u8],
        mut attempt: impl FnMut(&Region) -> Attempt<T>,
    ) -> Result<T> {
        self.cluster.retrying(format_args!("{verb} {}", self.name), || {
            let regions = self.known_regions()?;
            let region = &regions[regions.partition_point(|region| *region.range.start <= *row) - 1];
            let outcome = if region.server.is_empty() {
                Err(Failure::Passing("a region has no server".into()))
            } else {
                attempt(region)
            };
            outcome.inspect_err(|_| {
                let mut known = lock(&self.regions);
                if Arc::ptr_eq(&known, &regions) {
                    *known = Arc::default();
                }
            })
        })
    }
}
