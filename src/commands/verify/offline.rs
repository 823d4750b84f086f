//! A build against its source, trusting neither the sort, nor the writer, nor the manifest's counts.
//!
//! Both sides are summed into digests that ignore order, one for each small key range. Only the
//! ranges that differ, as those with duplicates do, are sorted and compared row by row.

use std::sync::Mutex;

use rayon::prelude::*;
use serde_json::json;

use super::tally::{Recorder, Surplus, Tally};
use super::{Verified, VerifyReport};
use crate::artifact::{Manifest, family_dir, manifest_path, open_hfile};
use crate::build::{InputStats, Resources, open_reader, sort_rows};
use crate::mapping::Mapping;
use crate::regions::{KeyRange, KeySearch};
use crate::row::{Row, RowDigest, RowStream};
use crate::sort::Record;
use crate::source::Sampling;
use crate::storage::{FsPath, JsonLines, Storage};
use crate::stored::zip_streams;
use crate::{Error, EscapedBytes, Progress, Result, Unit, lock};

/// More ranges would sort fewer rows, and take more memory on each thread.
const MAX_RANGES: u64 = 16_384;

/// A table of the build, in ranges of rows.
#[derive(Default)]
struct Ranges {
    /// Where each range starts; the first at the empty key.
    starts: Vec<EscapedBytes>,
    /// Of the rows in each.
    summaries: Vec<(RowDigest, Tally)>,
}

impl Ranges {
    fn span(&self, first: usize, last: usize) -> KeyRange {
        KeyRange { start: self.starts[first].clone(), end: self.starts.get(last + 1).cloned().unwrap_or_default() }
    }
}

/// `differences` is a new file for them, should there be any.
pub fn verify_build(
    build: &FsPath,
    differences: &FsPath,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<VerifyReport> {
    let (manifest, log, name) = (Manifest::read(build)?, JsonLines::new(differences)?, build.to_string());
    let job = &manifest.job;
    manifest.check_sizes(build)?;
    check_no_other_files(build, &manifest)?;
    job.source.check_unchanged(storage, progress)?;
    let recorders: Vec<Recorder> = (0..job.tables.len()).map(|table| Recorder::new(job, table, &name, &log)).collect();

    let tables = resources.run(|| {
        progress.begin("reading the build", manifest.tables.iter().map(|table| table.rows.written).sum(), Unit::Rows);
        let ranges: Vec<Ranges> = recorders
            .iter()
            .enumerate()
            .map(|(table, recorder)| read_table(build, &manifest, table, recorder, progress))
            .collect::<Result<_>>()?;
        let searches: Vec<KeySearch> = ranges.iter().map(|ranges| KeySearch::new(&ranges.starts[1..])).collect();
        let (in_source, counts_hold) = digest_source(&manifest, &searches, storage, resources, progress)?;

        let has_other_digest = |table: usize, range: usize| ranges[table].summaries[range].0 != in_source[table][range];
        // The source's digests include the index entries of duplicates that lose, so they would pass a build that kept them.
        let may_have_losers =
            job.index_depends_on_dedup() && (0..ranges[0].starts.len()).any(|range| has_other_digest(0, range));
        let differs = |table: usize, range: usize| has_other_digest(table, range) || (table > 0 && may_have_losers);
        let any_differs =
            (0..ranges.len()).any(|table| (0..ranges[table].starts.len()).any(|range| differs(table, range)));
        let is_wanted = |table: usize, key: &[u8]| differs(table, searches[table].region_of(key));
        let sorted = any_differs.then(|| sort_rows(job, Some(&is_wanted), storage, resources, progress)).transpose()?;

        sorted.iter().try_for_each(|sorted| sorted.find_all_losers(progress))?;
        let verify_table = |(table, recorder): (usize, &Recorder)| {
            let (ranges, numbers): (_, Vec<usize>) = (&ranges[table], (0..ranges[table].starts.len()).collect());
            let mut tally = recorder.tally();
            for run in numbers.chunk_by(|&a, &b| differs(table, a) == differs(table, b)) {
                let Some(sorted) = sorted.as_ref().filter(|_| differs(table, run[0])) else {
                    tally = run.iter().map(|&range| ranges.summaries[range].1.clone()).fold(tally, Tally::merge);
                    continue;
                };
                let span = ranges.span(run[0], run[run.len() - 1]);
                let mut expected = sorted.rows(table, &span, progress)?.keeping_a_digest();
                zip_streams(&mut expected, &mut manifest.rows(build, table, &span), |expected, stored| {
                    compare(recorder, &mut tally, expected, stored)
                })?;
                if expected.digest() != run.iter().map(|&range| in_source[table][range]).sum() {
                    return Err(Error::export(
                        &name,
                        "the sort did not give back the rows that it was given. This is a bug in hfilegen",
                    ));
                }
            }
            Ok(tally.verdict(job, table, super::Searched::WholeTable))
        };
        let tables = recorders.iter().enumerate().map(verify_table).collect::<Result<Vec<_>>>()?;
        let explained = tables.iter().any(|table| table.differences() > 0);
        let as_listed = tables.iter().zip(&manifest.tables).all(|(found, listed)| found.matched == listed.rows.written);
        if explained || (counts_hold && as_listed) {
            Ok(tables)
        } else {
            Err(Error::damaged(manifest_path(build), "its counts or totals are not those of the source"))
        }
    })?;
    drop(recorders);
    let rejected = manifest.tables[0].rows.rejected;
    Ok(VerifyReport { targets: vec![Verified { name, tables, error: None }], rejected, differences: log.close()? })
}

/// In a build, unlike in a table, the timestamp and the partition columns must be right too.
fn compare(recorder: &Recorder, tally: &mut Tally, expected: Option<Row>, stored: Option<Row>) -> Result<()> {
    let Some(expected) = expected else {
        return stored.map_or(Ok(()), |stored| recorder.surplus(tally, stored, Surplus::Extra));
    };
    if recorder.compare(tally, expected, stored, false)?.is_match() && stored != Some(expected) {
        tally.matched -= 1;
        let times = json!({ "source": expected.timestamp(), "stored": stored.map(Row::timestamp) });
        recorder.different(
            tally,
            expected,
            [("the timestamp or a partition column".into(), times)].into_iter().collect(),
        )?;
    }
    Ok(())
}

/// `completebulkload` would load any file that lies there.
fn check_no_other_files(build: &FsPath, manifest: &Manifest) -> Result<()> {
    let listed: std::collections::HashSet<String> =
        manifest.files().map(|file| file.path_in(build).to_string()).collect();
    match crate::inspect::list_hfiles(build)?
        .iter()
        .find(|path| path.parent().is_some_and(|dir| dir.path() != build.path()) && !listed.contains(&path.to_string()))
    {
        Some(stray) => Err(Error::damaged(build, format!("{stray} is not in the manifest. Remove it"))),
        None => Ok(()),
    }
}

fn read_table(
    build: &FsPath,
    manifest: &Manifest,
    table: usize,
    recorder: &Recorder,
    progress: &dyn Progress,
) -> Result<Ranges> {
    let built = &manifest.tables[table];
    let files: Vec<_> =
        built.families.iter().flat_map(|family| family.files.iter().map(|file| (&family.name, file))).collect();
    // Parts that cut no file, so that one pass both checks the files and reads their rows.
    let mut spans: Vec<_> = files.iter().map(|(_, file)| (&file.first_row, &file.last_row)).collect();
    spans.sort();
    let (mut starts, mut reached) = (vec![EscapedBytes::default()], None);
    for (first, last) in spans {
        starts.extend(reached.is_some_and(|reached| first > reached).then(|| first.clone()));
        reached = reached.max(Some(last));
    }
    let parts = Ranges { starts, summaries: Vec::new() };
    let rows_per_range = built.rows.written.div_ceil(MAX_RANGES).max(256);
    let read_part = |part: usize| {
        let span = parts.span(part, part);
        let mut ranges = Ranges { starts: vec![span.start.clone()], summaries: Vec::new() };
        let (mut rows, mut digest, mut tally) =
            (manifest.rows(build, table, &span).checking_files(), RowDigest::default(), recorder.tally());
        while let Some(batch) = rows.next_batch()? {
            progress.check_interrupt()?;
            progress.advance(batch.len() as u64);
            for row in batch {
                if tally.matched == rows_per_range {
                    ranges.starts.push(EscapedBytes(row.key.into()));
                    ranges
                        .summaries
                        .push((std::mem::take(&mut digest), std::mem::replace(&mut tally, recorder.tally())));
                }
                digest.add(row);
                tally.matched += 1;
                recorder.add_up(&mut tally, 1, row);
            }
        }
        ranges.summaries.push((digest, tally));
        // These count only where the digests agree, and the source's rows are then the same.
        ranges.summaries.iter_mut().flat_map(|(_, tally)| &mut tally.sums).for_each(|sums| sums[0] = sums[1]);
        Ok(ranges)
    };
    let mut all = Ranges::default();
    for part in
        (0..parts.starts.len()).into_par_iter().with_max_len(1).map(read_part).collect::<Result<Vec<Ranges>>>()?
    {
        all.starts.extend(part.starts);
        all.summaries.extend(part.summaries);
    }
    files.par_iter().with_max_len(1).try_for_each(|(family, file)| {
        progress.check_interrupt()?;
        let path = family_dir(build, &built.name, family).join(&file.name);
        if file.describes(&open_hfile(&path)?) {
            file.check_digest(&path)
        } else {
            Err(Error::damaged(&path, "it is not the file that the manifest lists. Build again"))
        }
    })?;
    Ok(all)
}

/// For each table, the digest of each range's rows, duplicates included. Also whether the manifest's counts and totals hold.
fn digest_source(
    manifest: &Manifest,
    searches: &[KeySearch],
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<(Vec<Vec<RowDigest>>, bool)> {
    let (job, mapping) = (&manifest.job, Mapping::new(&manifest.job)?);
    let input_stats = InputStats::new(job, &mapping);
    let columns = mapping.columns.iter().copied().chain(input_stats.totals.columns());
    let (reader, _) = open_reader(job, columns, Sampling::All, storage, resources)?;

    progress.begin("reading the source", job.source.rows(), Unit::Rows);
    let empty = (
        searches.iter().map(|search| vec![RowDigest::default(); search.regions()]).collect::<Vec<_>>(),
        input_stats,
        Vec::new(),
    );
    let threads: Vec<Mutex<_>> = (0..rayon::current_num_threads()).map(|_| Mutex::new(empty.clone())).collect();
    reader.for_each(progress, |batch| {
        let (digests, input_stats, packed) = &mut *lock(&threads[rayon::current_thread_index().unwrap_or(0)]);
        packed.clear();
        mapping.pack(batch, &mapping.map(batch), packed)?;
        for record in Record::all(packed) {
            let (table, row) = (usize::from(record.key()[0]), Row::of(record));
            digests[table][searches[table].region_of(row.key)].add(row);
        }
        input_stats.add(batch);
        progress.advance(batch.len as u64);
        Ok(true)
    })?;

    let (mut digests, mut input_stats, _) = empty;
    for (more_digests, more, _) in threads.iter().map(|thread| lock(thread).clone()) {
        digests
            .iter_mut()
            .flatten()
            .zip(more_digests.iter().flatten())
            .for_each(|(sum, more)| *sum = [*sum, *more].into_iter().sum());
        input_stats.merge(&more);
    }
    let (counts, good) = (manifest.tables[0].rows, digests[0].iter().map(|digest| digest.rows).sum::<u64>());
    let counts_hold = (counts.written + counts.duplicates, counts.rejected) == (good, input_stats.matched - good);
    Ok((digests, counts_hold && input_stats.totals.checked(job, input_stats.matched)? == manifest.totals))
}
