//! `hfilegen status`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::job::Dates;
use hfilegen::run::{ClusterId, DateStatus, SeriesStatus, Status};
use hfilegen::{Fault, Progress};
use indicatif::HumanCount;
use serde_json::json;

use super::Context;
use super::job_flags::JobFlags;
use super::report::{Report, count};
use super::run::{DateFlags, WorkFlags, this_command};

#[derive(Args)]
pub struct StatusFlags {
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    dates: DateFlags,
    /// Count a date as proven although --max-rejects set some of its rows aside
    #[arg(long)]
    allow_rejects: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl StatusFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let (job_file, spec) = (self.job.file.job.clone(), self.job.spec()?);
        let has_job = job_file.is_some() || spec.table.rowkey.is_some() || !spec.source.path.is_empty();
        // `--var dt=DATE` asks for that one date, as it does in `run`.
        let one_date = match has_job && self.dates.range().is_none() {
            true => Dates::required_by(&spec, None, &context.terminal)?.map(|dates| dates.from),
            false => spec.vars.get("dt").and_then(|date| date.parse().ok()),
        };
        let status = Status {
            work: &self.work.dir(job_file.as_deref(), context)?,
            spec: &spec,
            has_job,
            clusters: context.clusters(&spec)?.iter().map(ClusterId::of).collect(),
            range: self.dates.range().or(one_date.map(|day| (day, day))),
            allows_rejects: self.allow_rejects,
            asked_by: this_command(job_file.as_deref())?,
            storage: &context.storage,
            progress: &context.terminal,
        };
        for ClusterId { name, .. } in status.clusters.iter().filter(|cluster| cluster.id.is_none()) {
            context
                .terminal
                .warn(&format!("{name} does not answer, so it is taken for the cluster that had its address"));
        }
        let all = status.read()?;

        let mut text = String::new();
        all.iter().try_for_each(|series| describe(&mut text, series))?;
        let unproven: Vec<&DateStatus> =
            all.iter().flat_map(|series| &series.dates).filter(|date| !date.is_proven).collect();
        let failure = unproven.first().map(|first| {
            let dates = count(unproven.len(), "date");
            (Fault::Data as u8, format!("not verified in full on every cluster: {dates}, from {}", first.date))
        });
        Ok(Report { text, json: json!({ "unproven": unproven.len(), "tables": all }), failure })
    }
}

/// The earliest of the clusters', to the minute.
fn verified_at(date: &DateStatus) -> Option<&str> {
    date.verified_at.iter().flatten().min()?.get(.."2024-01-15T08:00".len())
}

fn remarks(alike: &[DateStatus]) -> String {
    let (first, rejected) = (&alike[0], alike.iter().map(|date| date.rejected).sum::<u64>());
    let remarks = [
        first.changed.as_ref().map(|what| format!("{what} has changed")),
        (rejected > 0).then(|| count(rejected, "rejected row")),
        (first.kept > 0).then(|| count(first.kept, "kept row")),
        first.may_have_extra_rows.then(|| "not searched for extra rows".into()),
        (!first.overrides.is_empty()).then(|| format!("run with {}", first.overrides.join(" "))),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn describe(text: &mut String, series: &SeriesStatus) -> std::fmt::Result {
    let heads =
        [vec![series.name.clone(), "rows".into()], series.clusters.clone(), vec!["checked".into(), String::new()]];
    let mut lines = vec![heads.concat()];
    // A year of dates that fared alike, and were verified on one day, takes one line.
    fn key(date: &DateStatus) -> impl PartialEq {
        (
            &date.stages,
            &date.overrides,
            &date.changed,
            (date.kept, date.may_have_extra_rows),
            verified_at(date).and_then(|time| time.split('T').next()),
        )
    }
    for alike in series.dates.chunk_by(|a, b| key(a) == key(b)) {
        let (first, last) = (&alike[0], &alike[alike.len() - 1]);
        let dates = if alike.len() == 1 { first.date.clone() } else { format!("{}..{}", first.date, last.date) };
        let rows = alike
            .iter()
            .map(|date| date.rows)
            .sum::<Option<u64>>()
            .map_or(String::new(), |rows| HumanCount(rows).to_string());
        let stage = |at: usize| first.stages.as_ref().map_or("missing".into(), |stages| stages[at].to_string());
        let time = alike.iter().filter_map(verified_at).min().map_or(String::new(), |time| format!("{time}Z"));
        lines.push(
            [dates, rows]
                .into_iter()
                .chain((0..series.clusters.len()).map(stage))
                .chain([time, remarks(alike)])
                .collect(),
        );
    }
    for line in &lines {
        let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
        let cell = |(at, cell): (usize, &String)| {
            if at == 1 { format!("{cell:>0$}", width(at)) } else { format!("{cell:0$}", width(at)) }
        };
        writeln!(text, "{}", line.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    series.last_error.iter().try_for_each(|error| writeln!(text, "To fix first: {error}"))?;
    series.next_command.iter().try_for_each(|command| writeln!(text, "Next: {command}"))
}
