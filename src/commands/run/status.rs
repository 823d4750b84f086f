//! What the receipts of a work directory say: each date against each cluster, and what to run next.

use std::collections::BTreeSet;

use serde::Serialize;

use super::next_command::NextCommand;
use super::series::{Series, dirs_of, name_of, receipt_in, spans_in};
use super::{Attempt, ClusterId, Day, Receipt, Span, Stage};
use crate::job::{JobSpec, choosing_vars};
use crate::resolve::Change;
use crate::storage::{FsPath, Storage};
use crate::{Error, Fault, Progress, Result};

pub struct Status<'a> {
    pub work: &'a FsPath,
    /// Only receipts whose variables have no other value than these count.
    pub spec: &'a JobSpec,
    /// Whether `spec` is a job, which each receipt is compared with, and its export with the files as they are now.
    pub has_job: bool,
    /// With none, all that any receipt has count.
    pub clusters: Vec<ClusterId>,
    /// With none, each series has that from its first date to its last.
    pub range: Option<(Day, Day)>,
    /// Whether a date counts as proven although some of its rows were rejected.
    pub allows_rejects: bool,
    /// This command, for suggesting a run of the same job.
    pub asked_by: Attempt,
    pub storage: &'a Storage,
    pub progress: &'a dyn Progress,
}

#[derive(Serialize)]
pub struct SeriesStatus {
    /// Its directory within the work directory.
    pub name: String,
    pub clusters: Vec<String>,
    pub dates: Vec<DateStatus>,
    /// These two are for the first date that is not proven.
    pub last_error: Option<String>,
    pub next_command: Option<String>,
}

#[derive(Default, Serialize)]
pub struct DateStatus {
    pub date: String,
    /// Whether every row was verified on every cluster.
    pub is_proven: bool,
    /// Less the rejected.
    pub rows: Option<u64>,
    pub rejected: u64,
    /// Rows of its load that a cluster kept with other values; the most on any.
    pub kept: u64,
    /// For each cluster; none if no run has started on the date.
    pub stages: Option<Vec<Stage>>,
    /// For each cluster, when it was verified.
    pub verified_at: Vec<Option<String>>,
    /// Whether it was verified on some cluster without a full search for extra rows.
    pub may_have_extra_rows: bool,
    /// What has changed since it was loaded.
    pub changed: Option<String>,
    /// Those of any attempt.
    pub overrides: Vec<String>,
}

/// What is kept of a receipt, whose list of source files can be long.
struct Summary {
    span: Option<Span>,
    receipt: Receipt,
    change: Option<Change>,
}

impl Status<'_> {
    pub fn read(&self) -> Result<Vec<SeriesStatus>> {
        let (spec, mut all) = (self.spec, Vec::new());
        let table = (self.has_job || spec.table.name.is_some())
            .then(|| spec.table_names())
            .transpose()?
            .map(|mut names| names.remove(0));
        for dir in dirs_of(self.work, table.as_ref())? {
            let summaries = spans_in(&dir)?.into_iter().filter_map(|span| self.summary(&dir, span).transpose());
            let summaries: Vec<Summary> = summaries.collect::<Result<_>>()?;
            if !summaries.is_empty() {
                all.push(self.of_series(dir.name().into(), &summaries)?);
            }
        }
        if all.is_empty() {
            let of_table = table.map_or(String::new(), |table| format!(" of this job for {table}"));
            let which = if self.range.is_some() { " with dates" } else { "" };
            let with_vars: String = spec.vars.iter().map(|(name, value)| format!(", {name}={value}")).collect();
            let problem = format!("it has no receipt{which}{of_table}{with_vars}. `hfilegen run` leaves them");
            return Err(Error::export(self.work, problem));
        }
        Ok(all)
    }

    /// `None` for a receipt that is not asked about.
    fn summary(&self, dir: &FsPath, span: Option<Span>) -> Result<Option<Summary>> {
        let Some(mut receipt) = Receipt::read(&receipt_in(dir, span))? else { return Ok(None) };
        if !receipt.has_vars_of(self.spec)
            || (span.is_none() && self.range.is_some())
            || !self.would_run_in(dir, span, &receipt)?
        {
            return Ok(None);
        }
        let is_shown = self
            .range
            .zip(span)
            .is_none_or(|((from, to), span)| span.overlaps(Span { first: from.date, last: to.date }));
        let mut change = if self.has_job { receipt.change_in(self.spec, span, self.storage)? } else { None };
        if self.has_job && is_shown && change.is_none() && receipt.has_written() {
            match receipt.has_export_changed(span, self.storage, self.progress) {
                Err(error) if error.fault() == Fault::Environment && !self.progress.is_interrupted() => {
                    self.progress.warn(&format!("the export of {} may have changed since: {error}", name_of(span)));
                }
                changed => receipt.is_outdated |= changed?,
            }
        }
        change = change.or(receipt.is_outdated.then_some(Change::Input));
        receipt.job.source.files = Vec::new();
        Ok(Some(Summary { span, receipt, change }))
    }

    /// Whether a run of the job would keep its receipts in this series. Other jobs may share the table.
    fn would_run_in(&self, dir: &FsPath, span: Option<Span>, receipt: &Receipt) -> Result<bool> {
        let choosing = choosing_vars(self.spec);
        Ok(if !self.has_job || self.spec.source.path.is_empty() {
            true
        } else if choosing.is_empty() {
            Series::of(self.spec, None, self.work, self.storage)?.dir.name() == dir.name()
        } else {
            receipt.vars.keys().all(|name| choosing.contains(name))
                && receipt.other_vars_of(self.spec).len() == span.iter().len()
        })
    }

    fn of_series(&self, name: String, summaries: &[Summary]) -> Result<SeriesStatus> {
        let mut clusters = self.clusters.clone();
        let records = summaries.iter().flat_map(|summary| &summary.receipt.clusters);
        for record in records.filter(|record| self.clusters.is_empty() && !record.is_dropped) {
            let is_new = clusters.iter().all(|known| !known.is(&record.cluster));
            clusters.extend(is_new.then(|| record.cluster.clone()));
        }
        let spans = || summaries.iter().filter_map(|summary| summary.span);
        let known = spans().next().zip(spans().map(|span| span.last).max()).map(|(span, last)| Span { last, ..span });
        let wanted = self.range.map(|(from, to)| Span::new(from, to)).transpose()?.or(known);
        let days: Vec<Option<Span>> =
            wanted.map_or(vec![None], |span| span.dates().map(|date| Some(Span::of(date))).collect());

        let summary_of = |day: Option<Span>| {
            summaries
                .iter()
                .find(|summary| summary.span.zip(day).map_or(summary.span == day, |(span, day)| span.overlaps(day)))
        };
        let status_of = |&day: &Option<Span>| match summary_of(day) {
            Some(summary) => self.of_date(day, summary, &clusters),
            None => DateStatus { date: name_of(day), ..DateStatus::default() },
        };
        let dates: Vec<DateStatus> = days.iter().map(status_of).collect();
        let unproven = dates.iter().position(|date| !date.is_proven);
        let last_error = unproven.and_then(|at| {
            let receipt = &summary_of(days[at])?.receipt;
            let on_clusters = || clusters.iter().find_map(|cluster| receipt.record_on(cluster)?.error.clone());
            receipt.attempts.last()?.error.clone().or_else(on_clusters)
        });
        // Running again does not fix a rejected row.
        let can_go_on = |date: &DateStatus| {
            date.stages.as_ref().is_none_or(|stages| {
                stages.iter().any(|stage| !matches!(stage, Stage::Verified | Stage::Empty | Stage::Partial))
            })
        };
        let next_command = dates.iter().position(can_go_on).and_then(|at| match summary_of(days[at]) {
            Some(summary) => self.command_to_finish(summary),
            None => {
                let missing = dates[at..].iter().take_while(|date| date.stages.is_none()).count();
                self.command_to_start(summaries, Span { first: days[at]?.first, last: days[at + missing - 1]?.first })
            }
        });
        let clusters = clusters.into_iter().map(|cluster| cluster.name).collect();
        Ok(SeriesStatus {
            name,
            clusters,
            dates,
            last_error,
            next_command: next_command.map(|command| command.to_string()),
        })
    }

    fn of_date(
        &self,
        day: Option<Span>,
        Summary { receipt, change, .. }: &Summary,
        clusters: &[ClusterId],
    ) -> DateStatus {
        let totals = receipt.dates.iter().find(|totals| totals.date.map(|date| date.date) == day.map(|day| day.first));
        let stage_on = |cluster: &ClusterId| match receipt.proof_on(cluster, totals) {
            stage if stage != Stage::Pending && matches!(change, Some(Change::Rules(_))) => Stage::OtherJob,
            stage => stage,
        };
        let stages: Vec<Stage> = clusters.iter().map(stage_on).collect();
        let is_proof = |stage: &Stage| {
            matches!(stage, Stage::Verified | Stage::Empty) || (*stage == Stage::Partial && self.allows_rejects)
        };
        let (records, rejected) =
            (clusters.iter().map(|cluster| receipt.record_on(cluster)), receipt.rejected_rows(totals));
        let overrides: BTreeSet<_> = receipt.attempts.iter().flat_map(|attempt| attempt.overrides.clone()).collect();
        DateStatus {
            date: name_of(day),
            is_proven: !stages.is_empty() && stages.iter().all(is_proof),
            rows: totals.map(|totals| totals.rows.saturating_sub(rejected)),
            rejected,
            kept: records.clone().flatten().map(|record| record.kept_rows()).max().unwrap_or(0),
            may_have_extra_rows: records.clone().flatten().any(|record| record.may_have_extra_rows()),
            verified_at: records
                .map(|record| Some(record.filter(|record| record.stage == Stage::Verified)?.since.clone()))
                .collect(),
            stages: Some(stages),
            changed: change.filter(|_| receipt.has_written()).map(Change::subject),
            overrides: overrides.into_iter().collect(),
        }
    }

    fn command_to_finish(&self, Summary { span, receipt, change }: &Summary) -> Option<NextCommand> {
        let command = match change {
            Some(Change::Rules(_)) => NextCommand::running(&self.asked_by),
            _ => NextCommand::repeating(receipt.attempts.last()?),
        };
        let is_loading = change.is_none() && receipt.clusters.iter().all(|record| record.stage != Stage::Differs);
        let command = if is_loading { command } else { command.without_overwriting() };
        if change.is_none() {
            return Some(command);
        }
        // `--again` must not reach other dates.
        let command = match span {
            Some(span) => self.with_dates(command, receipt, *span, *span),
            None => command,
        };
        Some(if receipt.has_written() { command.again() } else { command })
    }

    fn command_to_start(&self, summaries: &[Summary], gap: Span) -> Option<NextCommand> {
        let is_of_job = |summary: &&Summary| !matches!(summary.change, Some(Change::Rules(_)));
        let latest = summaries.iter().filter(is_of_job).max_by_key(|summary| summary.receipt.job.started_at);
        let command = match latest {
            Some(summary) => NextCommand::repeating(summary.receipt.attempts.last()?),
            None => NextCommand::running(&self.asked_by),
        };
        let Summary { receipt, span, .. } = latest.or(summaries.last())?;
        Some(self.with_dates(command.for_other_dates(), receipt, (*span)?, gap))
    }

    /// `own` are the receipt's dates.
    fn with_dates(&self, command: NextCommand, receipt: &Receipt, own: Span, wanted: Span) -> NextCommand {
        let named: Vec<Day> =
            own.dates().map(|date| receipt.spelled(date)).chain(self.range.map(|(from, _)| from)).collect();
        command.on(receipt.spelled(wanted.first), receipt.spelled(wanted.last), &named)
    }
}
