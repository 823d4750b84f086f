//! `hfilegen plan`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::build::Resources;
use hfilegen::job::Table;
use hfilegen::plan::{TablePlan, hive_ddl, plan};
use hfilegen::readable;
use hfilegen::size::Size;
use indicatif::HumanCount;
use serde_json::json;

use super::Context;
use super::job_flags::JobFlags;
use super::report::{Report, count};

const MAX_BARS: usize = 32;
const BAR_WIDTH: u64 = 40;
const MAX_CELLS_SHOWN: usize = 40;

#[derive(Args)]
pub struct PlanFlags {
    /// Where the build would go, to check for room there
    #[arg(long, short, value_name = "DIR")]
    out: Option<String>,
    /// Print the CREATE EXTERNAL TABLE with which Hive reads the table back
    #[arg(long)]
    hive_ddl: bool,
    /// Exit with 2 if there is any finding
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl PlanFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.job.spec()?;
        let out = self.out.map(|out| context.storage.path(&out)).transpose()?;
        let (resources, job) = (Resources::of(&spec)?, context.resolve(&spec)?);
        let statements = (0..job.tables.len()).filter(|_| self.hive_ddl).map(|table| hive_ddl(&job, table));
        let statements: Vec<String> = statements.collect::<Result<_, _>>()?;
        let plan = plan(&job, out.as_ref(), &context.storage, &resources, &context.terminal)?;

        let (files, rows) = (count(job.source.files.len(), "file"), count(plan.source_rows, "row"));
        let mut text = format!("Source: {rows} in {files}; {} sampled\n", HumanCount(plan.sampled_rows));
        plan.skipped.iter().try_for_each(|skipped| writeln!(text, "Skipped: {skipped}"))?;
        plan.unchecked.iter().try_for_each(|note| writeln!(text, "{note}."))?;
        writeln!(text, "Spill: about {} with --memory {}", Size(plan.spill_bytes), Size(resources.memory as u64))?;
        job.tables.iter().zip(&plan.tables).try_for_each(|(table, planned)| describe(&mut text, table, planned))?;
        writeln!(text, "\n{}", if plan.findings.is_empty() { "No findings." } else { "Findings:" })?;
        for finding in &plan.findings {
            writeln!(text, "  {}: {}.\n    Fix: {}.", finding.name, finding.problem, finding.fix)?;
        }
        statements.iter().try_for_each(|statement| writeln!(text, "\n{statement}"))?;

        let mut report = Report::new(text, json!(plan));
        report.json["hive_ddl"] = json!(statements);
        let is_refused = self.strict && !plan.findings.is_empty();
        report.failure = is_refused
            .then(|| (hfilegen::Fault::Usage as u8, format!("the plan has {}", count(plan.findings.len(), "finding"))));
        Ok(report)
    }
}

fn shortened(text: String, most: usize) -> String {
    if text.chars().count() > most { format!("{text:.*}...", most - 3) } else { text }
}

fn describe(text: &mut String, table: &Table, plan: &TablePlan) -> std::fmt::Result {
    writeln!(text, "\n{}: about {}, {}\n  Keys:", table.name, count(plan.rows, "row"), Size(plan.bytes))?;
    plan.sample_keys.iter().try_for_each(|key| writeln!(text, "    {}", shortened(readable(key), 200)))?;
    for row in &plan.sample_rows {
        writeln!(text, "  Cells of {}, at {}:", shortened(readable(&row.key), 200), row.timestamp)?;
        let shown = &row.cells[..row.cells.len().min(MAX_CELLS_SHOWN)];
        let width = shown.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, value) in shown {
            writeln!(
                text,
                "    {name:width$}  {}",
                value.as_ref().map_or("(delete marker)".into(), |value| shortened(readable(value), 200))
            )?;
        }
        if row.cells.len() > shown.len() {
            writeln!(text, "    and {} more", row.cells.len() - shown.len())?;
        }
    }

    let regions = plan.rows_per_region.len();
    if regions == 1 {
        return writeln!(text, "  One region (see --splits)");
    }
    let per_bar = regions.div_ceil(MAX_BARS);
    let grouping = if per_bar > 1 { format!("; each bar is the fullest of {per_bar}") } else { String::new() };
    writeln!(text, "  Rows in {}, skew {:.2}{grouping}:", count(regions, "region"), plan.skew)?;
    let most = plan.rows_per_region.iter().copied().max().unwrap_or(0).max(1);
    let start = |region: usize| {
        region.checked_sub(1).map_or("(start)".into(), |split| shortened(readable(&table.splits[split]), 32))
    };
    let width = (0..regions).step_by(per_bar).map(|region| start(region).len()).max().unwrap_or(0);
    for (bar, rows) in plan.rows_per_region.chunks(per_bar).enumerate() {
        let rows = rows.iter().copied().max().unwrap_or(0);
        let filled = "#".repeat((rows * BAR_WIDTH).div_ceil(most) as usize);
        writeln!(text, "    {:width$}  {filled:2$} {}", start(bar * per_bar), HumanCount(rows), BAR_WIDTH as usize)?;
    }
    Ok(())
}
