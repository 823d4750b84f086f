//! A batch's build: found, resumed or started, and counted by date.

use hfilegen_base::WithinStage;

use super::batch::DateBatch;
use super::{DateTotals, Receipt, Run};
use crate::artifact::{Manifest, is_build, rejects_path};
use crate::build::InputStats;
use crate::job::{Job, JobSpec};
use crate::plan::{TOO_LITTLE_DISK, plan, warn_after_build};
use crate::shard::Shards;
use crate::storage::{FsPath, is_within};
use crate::{Error, Fault, Result, Unit};

/// A stop costs one task's work at most. More tasks than this would only make more runs to merge.
const MAX_TASKS: u64 = 16;
const ROWS_PER_TASK: u64 = 2_000_000;

impl DateBatch<'_> {
    pub fn build(&self, receipt: &mut Receipt) -> Result<Manifest> {
        let is_single = self.span.is_none_or(|span| span.first == span.last);
        if receipt.dates.is_empty() && !is_single {
            receipt.dates = self.count_each_date(&receipt.job, false)?;
            self.save(receipt)?;
        }
        let manifest = match &self.run.given_build {
            Some(build) => self.given_build(build, &receipt.job)?,
            None => self.own_build(&receipt.job)?,
        };
        let counts = manifest.tables[0].rows;
        let (rows, counted) = (counts.read - counts.filtered, receipt.dates.iter().map(|date| date.rows).sum::<u64>());
        if is_single {
            let date = self.run.dates.zip(self.span).map(|(dates, span)| dates.from.on(span.first));
            receipt.dates = vec![DateTotals {
                date,
                rows,
                rejected: Some(counts.rejected).filter(|rows| *rows > 0),
                totals: manifest.totals.clone(),
            }];
        } else if rows != counted {
            let problem = format!(
                "one by one the dates have {counted} rows, and together {rows}, \
                so the job does not give each date rows of its own. Use 1"
            );
            return Err(Error::setting("--batch-days", problem));
        }
        // They must outlast the build.
        if counts.rejected > 0 {
            if receipt.dates.iter().any(|date| date.rejected.is_none()) {
                receipt.dates = self.count_each_date(&receipt.job, true)?;
            }
            let name = format!("rejects-{}.jsonl", manifest.job.started_at);
            rejects_path(&self.build_dir()).copy_to(&self.series.beside_receipt(self.span, &name))?;
        }
        receipt.note_build(&manifest);
        self.save(receipt).map(|()| manifest)
    }

    /// Each date must be there, and as expected, on its own.
    fn count_each_date(&self, job: &Job, finds_rejects: bool) -> Result<Vec<DateTotals>> {
        let Run { storage, resources, progress, .. } = *self.run;
        let Some((dates, span)) = self.run.dates.zip(self.span) else { return Ok(Vec::new()) };
        progress.begin("counting", job.source.rows(), Unit::Rows);
        let count = |date| {
            let spec = JobSpec { started_at: Some(job.started_at), ..dates.spec_on(self.run.spec, date) };
            let job = spec.resolve_cells(storage, progress)?;
            let input_stats = InputStats::count(&job, finds_rejects, storage, resources, progress)?;
            Ok(DateTotals {
                date: Some(dates.from.on(date)),
                rows: input_stats.matched,
                rejected: finds_rejects.then_some(input_stats.rejected),
                totals: input_stats.checked_totals(&job)?,
            })
        };
        span.dates().map(count).collect()
    }

    fn given_build(&self, build: &FsPath, job: &Job) -> Result<Manifest> {
        let manifest = Manifest::read(build)?;
        match self.spec.change_from(&manifest.job, self.run.storage, self.run.progress)? {
            Some(change) => Err(change.error(build, "since this was built, or it is of other dates. Build again")),
            None => {
                job.source.check_unchanged(self.run.storage, self.run.progress)?;
                self.check_keys(build, manifest)
            }
        }
    }

    /// Of a build that was published before, perhaps without this check.
    fn check_keys(&self, build: &FsPath, manifest: Manifest) -> Result<Manifest> {
        self.run.key_check.map_or(Ok(()), |check| check.admit(build, &manifest, self.run.progress)).map(|()| manifest)
    }

    fn finish(&self, shards: &Shards) -> Result<Manifest> {
        let built = shards.finish(self.run.key_check, self.run.resources, self.run.progress)?;
        warn_after_build(&built, Vec::new(), self.run.progress);
        Ok(built.manifest)
    }

    /// `None` if it is of another job.
    fn published(&self, build: &FsPath, job: &Job) -> Result<Option<Manifest>> {
        let manifest = Manifest::read(build)?;
        manifest.check_sizes(build)?;
        (manifest.job == *job).then(|| self.check_keys(build, manifest)).transpose()
    }

    fn own_build(&self, job: &Job) -> Result<Manifest> {
        let (build, Run { storage, resources, progress, .. }) = (self.build_dir(), self.run);
        let shards = match Shards::open(&build, storage)? {
            Some(shards) if shards.job() == job && !shards.would_sort_outside(&resources.tmp_dirs)? => Some(shards),
            _ => None,
        };
        let earlier = if is_build(&build)? {
            self.published(&build, job)
        } else {
            shards.as_ref().map(|shards| self.finish(shards)).transpose()
        };
        match earlier {
            Ok(Some(manifest)) => return Shards::discard(&build, storage).map(|()| manifest),
            Ok(None) => {}
            Err(ref error @ (Error::Damaged { ref file, .. } | Error::HFile { ref file, .. }))
                if error.fault() == Fault::Data
                    && (is_within(file, self.scratch())
                        || shards.as_ref().is_some_and(|shards| shards.holds(file))) =>
            {
                progress.warn(&format!("{file} is damaged, so the build starts anew"))
            }
            Err(other) => return Err(other),
        }
        self.discard_work(self.span)?;
        self.check_disk(job)?;
        let tasks = self.run.tasks.unwrap_or(job.source.rows().div_ceil(ROWS_PER_TASK).clamp(1, MAX_TASKS) as usize);
        self.finish(&Shards::create(job.clone(), self.spec.file_layout(), &build, tasks, &resources.tmp_dirs, storage)?)
    }

    /// Stops for want of disk, and warns of the other findings.
    fn check_disk(&self, job: &Job) -> Result<()> {
        let Run { storage, resources, progress, .. } = *self.run;
        progress.begin("planning", job.source.rows(), Unit::Rows);
        for finding in plan(job, Some(&self.scratch()), storage, resources, &WithinStage(progress))?.findings {
            if finding.name == TOO_LITTLE_DISK {
                return Err(Error::io("start the build", std::io::Error::other(finding.to_string())));
            }
            progress.warn(&finding.to_string());
        }
        Ok(())
    }
}
