//! `hfilegen status`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::Fault;
use hfilegen::run::{DateStatus, Dates, SeriesStatus, status};
use indicatif::HumanCount;
use serde_json::json;

use super::Context;
use super::job_flags::JobFileFlags;
use super::report::{Report, count};
use super::run::{DateFlags, WorkFlags};

#[derive(Args)]
pub struct StatusFlags {
    #[command(flatten)]
    file: JobFileFlags,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    dates: DateFlags,
}

impl StatusFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let (spec, work) = (self.file.spec()?, self.work.folder(self.file.job.as_deref(), context)?);
        let table = self.file.job.is_some().then(|| spec.table_names()).transpose()?.map(|mut names| names.remove(0));
        // `--var dt=DATE` asks for that one date, as it does in `run`.
        let one_date = match self.file.job {
            Some(_) if self.dates.range().is_none() => {
                Dates::required_by(&spec, None, &context.terminal)?.map(|dates| dates.from)
            }
            _ => spec.vars.get("dt").and_then(|date| date.parse().ok()),
        };
        let one_date = one_date.map(|day| (day, day));
        let all =
            status(&work, table.as_ref(), &spec.vars, &context.addresses(&spec)?, self.dates.range().or(one_date))?;

        let mut text = String::new();
        all.iter().try_for_each(|series| describe(&mut text, series))?;
        let unproven: Vec<&DateStatus> =
            all.iter().flat_map(|series| &series.dates).filter(|date| !date.is_proven()).collect();
        let failure = unproven.first().map(|first| {
            let dates = count(unproven.len(), "date");
            (Fault::Data as u8, format!("not verified in full on every cluster: {dates}, from {}", first.date))
        });
        Ok(Report { text, json: json!({ "unproven": unproven.len(), "tables": all }), failure })
    }
}

fn describe(text: &mut String, series: &SeriesStatus) -> std::fmt::Result {
    let mut lines =
        vec![[vec![series.name.clone(), "rows".into()], series.clusters.clone(), vec![String::new()]].concat()];
    // A year of dates that fared alike takes one line.
    for alike in series.dates.chunk_by(|a, b| a.stages == b.stages && a.overrides == b.overrides) {
        let (first, last) = (&alike[0], &alike[alike.len() - 1]);
        let dates = if alike.len() == 1 { first.date.clone() } else { format!("{}..{}", first.date, last.date) };
        let rows = alike
            .iter()
            .map(|date| date.rows)
            .sum::<Option<u64>>()
            .map_or(String::new(), |rows| HumanCount(rows).to_string());
        let stage = |at: usize| first.stages.as_ref().map_or("missing".into(), |stages| stages[at].to_string());
        lines.push(
            [dates, rows]
                .into_iter()
                .chain((0..series.clusters.len()).map(stage))
                .chain([first.overrides.join(" ")])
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
    series.last_error.iter().try_for_each(|error| writeln!(text, "To mend first: {error}"))?;
    series.next_command.iter().try_for_each(|command| writeln!(text, "Next: {command}"))
}
