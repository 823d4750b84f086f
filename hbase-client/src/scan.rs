//! Scans, a page at a time. No scanner stays open between pages.
//!
//! Half way through a call's time a server answers with what it has: nothing, if it is passing over deleted rows,
//! or a part of a row. A page therefore takes as many calls as its first whole row needs.

use std::time::Instant;

use hfile_format::StoredRow;
use hfilegen_base::size::GIB;
use hfilegen_base::{KeyRange, Result};

use crate::data::{Query, REPLY_BYTES, take_row};
use crate::failure::{CallResult, Failure};
use crate::proto::{self, ScanRequest, ScanResponse};
use crate::{Cluster, Region, TableClient};

/// A server's own default limit for a row that it sends whole.
const MAX_ROW_BYTES: usize = GIB;
const FIRST_CELL_FILTER: &str = "org.apache.hadoop.hbase.filter.FirstKeyOnlyFilter";

#[derive(Default)]
struct Page {
    rows: Vec<StoredRow>,
    /// Of a row that may have more cells.
    parts: Vec<StoredRow>,
}

impl Page {
    fn add(&mut self, part: StoredRow, may_have_more: bool) {
        if self.parts.first().is_some_and(|first| first.key() != part.key()) {
            self.end_row();
        }
        self.parts.push(part);
        if !may_have_more {
            self.end_row();
        }
    }

    fn end_row(&mut self) {
        if self.parts.len() > 1 {
            self.rows.extend(StoredRow::of_cells(self.parts.iter().flat_map(StoredRow::cells)));
            self.parts.clear();
        }
        self.rows.append(&mut self.parts);
    }
}

fn opening(region: &Region, range: &KeyRange, query: &Query, rows: u32) -> ScanRequest {
    let scan = proto::Scan {
        column: query.columns(),
        attribute: query.attributes(),
        start_row: range.start.to_vec(),
        stop_row: range.end.to_vec(),
        filter: query
            .needs_only_keys
            .then(|| proto::Filter { name: FIRST_CELL_FILTER.into(), serialized_filter: Vec::new() }),
        time_range: query.time_range(),
        max_versions: query.max_versions(),
        cache_blocks: false,
        // The server counts what cells take in its own memory, which is about twice what it sends.
        max_result_size: 2 * query.reply_bytes.unwrap_or(REPLY_BYTES) as u64,
        // Otherwise the server ends the page after a few blocks, to go over to streaming.
        read_type: proto::PREAD,
    };
    ScanRequest {
        region: Some(region.specifier()),
        scan: Some(scan),
        scanner_id: None,
        number_of_rows: rows,
        close_scanner: false,
        client_handles_partials: true,
        client_handles_heartbeats: true,
        limit_of_rows: rows,
    }
}

impl Cluster<'_> {
    /// Up to `rows` rows, and whether the region may have more within the range. If so, there is at least one.
    pub(crate) fn scan_region(
        &self,
        region: &Region,
        range: &KeyRange,
        query: &Query,
        rows: usize,
    ) -> CallResult<(Vec<StoredRow>, bool)> {
        let mut request = opening(region, range, query, rows.clamp(1, i32::MAX as usize) as u32);
        let page = self.read_page(region, &mut request, query);
        if request.scanner_id.is_some() && !matches!(page, Err(Failure::Unreachable { .. })) {
            let closing = ScanRequest { scanner_id: request.scanner_id, close_scanner: true, ..ScanRequest::default() };
            // Otherwise its lease runs out.
            let _ = self.call::<ScanResponse>(&region.server, "ClientService", "Scan", &closing);
        }
        page.map_err(|failure| match failure {
            passing if query.one_try_within.is_some() && !passing.is_fatal() => Failure::Fatal(passing.to_string()),
            other => other,
        })
    }

    /// `request` names the scanner for as long as that is open.
    fn read_page(
        &self,
        region: &Region,
        request: &mut ScanRequest,
        query: &Query,
    ) -> CallResult<(Vec<StoredRow>, bool)> {
        let (mut page, started) = (Page::default(), Instant::now());
        loop {
            let (reply, block): (ScanResponse, _) =
                self.call_with_cells(&region.server, "ClientService", "Scan", request, &[], query.one_try_within)?;
            // A server says nothing at all of a scanner that it has closed.
            let has_more =
                reply.more_results_in_region.ok_or_else(|| Failure::Retryable("a scanner was closed".into()))?;
            let is_open = has_more && reply.more_results;
            request.scanner_id = request.scanner_id.or(reply.scanner_id).filter(|_| is_open);
            (request.region, request.scan) = (None, None);
            let mut block = &block[..];
            for (at, &cells) in reply.cells_per_result.iter().enumerate() {
                if let Some(part) = take_row(&mut block, cells as usize)? {
                    page.add(part, reply.partial_flag_per_result.get(at) == Some(&true));
                }
            }
            if !has_more {
                page.end_row();
            }
            if !has_more || !page.rows.is_empty() {
                return Ok((page.rows, has_more));
            }
            if page.parts.iter().map(StoredRow::size).sum::<usize>() > MAX_ROW_BYTES {
                return Err(Failure::refused("a row is larger than 1 GiB"));
            }
            let is_late = query.one_try_within.is_some_and(|limit| started.elapsed() > limit * 3 / 4);
            if !is_open || is_late || self.progress.is_interrupted() {
                return Err(Failure::Retryable("a scan makes no headway".into()));
            }
        }
    }
}

impl TableClient<'_> {
    /// Up to `limit` rows from the start of `range`, which then becomes what is left of it, if anything.
    pub fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        while let Some(rest) = range.take() {
            let (rows, next_start) = self.at_row("scan", &rest.start, |region| {
                let (rows, has_more) = self.cluster.scan_region(region, &rest, query, limit)?;
                self.cluster.pace(&region.server, rows.len());
                let after_last = rows.last().filter(|_| has_more).map(|last| KeyRange::after(last.key()));
                Ok((rows, after_last.unwrap_or_else(|| region.range.end.clone())))
            })?;
            *range = (!next_start.is_empty() && rest.contains(&next_start))
                .then_some(KeyRange { start: next_start, end: rest.end });
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }
}
