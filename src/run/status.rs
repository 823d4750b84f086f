//! What the receipts of a work folder say: each date against each cluster, and what to run next.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::series::{name_of, receipt_in, spans_in};
use super::{Attempt, Day, Receipt, Span, Stage};
use crate::job::TableName;
use crate::storage::Place;
use crate::upload::shell_word;
use crate::{Error, Result};

#[derive(Serialize)]
pub struct SeriesStatus {
    /// Its folder within the work folder.
    pub name: String,
    pub clusters: Vec<String>,
    pub dates: Vec<DateStatus>,
    /// These two are for the first date that is not proven.
    pub last_error: Option<String>,
    pub next_command: Option<String>,
}

#[derive(Serialize)]
pub struct DateStatus {
    pub date: String,
    pub rows: Option<u64>,
    /// For each cluster; none if no run has started on the date.
    pub stages: Option<Vec<Stage>>,
    /// Those of any attempt.
    pub overrides: Vec<String>,
}

impl DateStatus {
    /// Whether every row was verified on every cluster.
    pub fn is_proven(&self) -> bool {
        self.stages
            .as_ref()
            .is_some_and(|stages| !stages.is_empty() && stages.iter().all(|stage| *stage == Stage::Verified))
    }
}

/// What is kept of a receipt, whose list of source files can be long.
struct Summary {
    span: Option<Span>,
    receipt: Receipt,
}

/// Of `table`, or of all, where no variable has another value than in `vars`. `clusters` are names and addresses; with none, all that any receipt has count.
/// With no `range`, each series has that from its first date to its last.
pub fn status(
    work: &Place,
    table: Option<&TableName>,
    vars: &BTreeMap<String, String>,
    clusters: &[(String, String)],
    range: Option<(Day, Day)>,
) -> Result<Vec<SeriesStatus>> {
    let mut all = Vec::new();
    for entry in work.entry()?.map_or(Ok(Vec::new()), |_| work.list())? {
        let is_wanted = table.is_none_or(|table| entry.name.split(',').next() == Some(&table.folder()));
        let (folder, mut summaries) = (work.join(&entry.name), Vec::new());
        for span in if entry.is_folder && is_wanted { spans_in(&folder)? } else { Vec::new() } {
            let Some(mut receipt) = Receipt::read(&receipt_in(&folder, span))? else { continue };
            receipt.job.source.files = Vec::new();
            let has_vars = receipt.vars.iter().all(|(name, value)| vars.get(name).is_none_or(|wanted| wanted == value));
            if has_vars && (span.is_some() || range.is_none()) {
                summaries.push(Summary { span, receipt });
            }
        }
        if !summaries.is_empty() {
            all.push(of_series(entry.name, &summaries, clusters, range, work)?);
        }
    }
    if all.is_empty() {
        let of_table = table.map_or(String::new(), |table| format!(" of {table}"));
        let which = if range.is_some() { " with dates" } else { "" };
        let with_vars: String = vars.iter().map(|(name, value)| format!(", {name}={value}")).collect();
        return Err(Error::export(
            work,
            format!("it has no receipt{which}{of_table}{with_vars}. `hfilegen run` leaves them"),
        ));
    }
    Ok(all)
}

fn of_series(
    name: String,
    summaries: &[Summary],
    named: &[(String, String)],
    range: Option<(Day, Day)>,
    work: &Place,
) -> Result<SeriesStatus> {
    let mut clusters = named.to_vec();
    for record in summaries
        .iter()
        .flat_map(|summary| &summary.receipt.clusters)
        .filter(|record| named.is_empty() && !record.is_dropped)
    {
        let is_new = clusters.iter().all(|(_, address)| *address != record.address);
        clusters.extend(is_new.then(|| (record.name.clone(), record.address.clone())));
    }
    let spans = || summaries.iter().filter_map(|summary| summary.span);
    let known = spans().next().zip(spans().map(|span| span.last).max()).map(|(span, last)| Span { last, ..span });
    let wanted = range.map(|(from, to)| Span::new(from, to)).transpose()?.or(known);
    let days: Vec<Option<Span>> = match wanted {
        Some(span) => span.dates().map(|date| Some(Span { first: date, last: date })).collect(),
        None => vec![None],
    };

    let summary_of = |day: Option<Span>| {
        summaries
            .iter()
            .find(|summary| summary.span.zip(day).map_or(summary.span == day, |(span, day)| span.overlaps(day)))
    };
    let status_of = |&day: &Option<Span>| {
        let receipt = summary_of(day).map(|summary| &summary.receipt);
        let mut counted = receipt.into_iter().flat_map(|receipt| &receipt.dates);
        let attempts = receipt.into_iter().flat_map(|receipt| &receipt.attempts);
        let overrides: BTreeSet<_> = attempts.flat_map(|attempt| attempt.overrides.clone()).collect();
        DateStatus {
            date: name_of(day),
            rows: counted
                .find(|totals| totals.date.map(|date| date.date) == day.map(|day| day.first))
                .map(|totals| totals.rows),
            stages: receipt.map(|receipt| clusters.iter().map(|(_, address)| receipt.stage_on(address)).collect()),
            overrides: overrides.into_iter().collect(),
        }
    };
    let dates: Vec<DateStatus> = days.iter().map(status_of).collect();
    let unproven = dates.iter().position(|date| !date.is_proven());
    let last_error = unproven.and_then(|at| summary_of(days[at])?.receipt.attempts.last()?.error.clone());
    let next_command = unproven.and_then(|at| match summary_of(days[at]) {
        Some(Summary { receipt, .. }) => {
            Some(command_to_finish(receipt.attempts.last()?) + if receipt.is_outdated { " --again" } else { "" })
        }
        None => {
            let missing = dates[at..].iter().take_while(|date| date.stages.is_none()).count();
            let gap = Span { first: days[at]?.first, last: days[at + missing - 1]?.first };
            command_to_start(&summaries.last()?.receipt, gap, work)
        }
    });
    Ok(SeriesStatus {
        name,
        clusters: clusters.into_iter().map(|(name, _)| name).collect(),
        dates,
        last_error,
        next_command,
    })
}

/// The last attempt's, less what keeps it from proving all rows on all clusters, and what should be chosen anew.
fn command_to_finish(attempt: &Attempt) -> String {
    let (mut words, mut kept) = (attempt.command.iter(), Vec::new());
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        let value = || value.or(words.as_slice().first().map(String::as_str)).unwrap_or_default();
        // A cluster that is no path or address is one of the job file's, so the others were left out.
        let is_a_choice = flag == "--cluster" && !value().contains(['/', ':']) && attempt.job_file.is_some();
        if flag == "--sample" || is_a_choice {
            words.by_ref().take(usize::from(flag == word)).for_each(drop);
        } else if flag != "--again" {
            kept.push(shell_word(word));
        }
    }
    format!("cd {} && {}", shell_word(&attempt.folder), kept.join(" "))
}

/// With no override, since those were chosen for other dates.
fn command_to_start(latest: &Receipt, gap: Span, work: &Place) -> Option<String> {
    let job_file = latest.attempts.last()?.job_file.as_ref()?;
    let spelled = |date| {
        latest.dates.first().and_then(|totals| totals.date).map_or(format!("{date}"), |day| day.on(date).to_string())
    };
    let vars: String =
        latest.vars.iter().map(|(name, value)| format!(" --var {}", shell_word(&format!("{name}={value}")))).collect();
    let (job_file, work) = (shell_word(job_file), shell_word(work.path()));
    Some(format!(
        "hfilegen run --job {job_file} --work {work}{vars} --from {} --to {}",
        spelled(gap.first),
        spelled(gap.last)
    ))
}
