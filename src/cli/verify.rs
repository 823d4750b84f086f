//! `hfilegen verify`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::build::{Manifest, Resources};
use hfilegen::verify::{LiveOptions, Repair, TableVerdict, Verified, verify_build, verify_tables};
use hfilegen::{Error, Fault};
use indicatif::HumanCount;
use serde_json::json;

use super::Context;
use super::clusters::{new_file_name, worst};
use super::job_flags::JobFlags;
use super::report::{Report, count};

#[derive(Args)]
pub struct VerifyFlags {
    /// Check only about so many rows, for a quick answer that proves less
    #[arg(long, value_name = "ROWS", conflicts_with = "whole_table")]
    sample: Option<u64>,
    /// Scan the tables whole, for extra rows and stale index entries
    #[arg(long)]
    whole_table: bool,
    /// Write the missing rows by Puts
    #[arg(long)]
    repair: bool,
    /// With --repair: also overwrite different rows, and delete stale index entries
    #[arg(long, requires = "repair")]
    overwrite: bool,
    /// A new file for every difference, with both values [default: one in the current folder]
    #[arg(long, value_name = "FILE")]
    differences: Option<String>,
    #[command(flatten)]
    job: JobFlags,
}

impl VerifyFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.job.clone().spec()?;
        let (resources, clusters, build) =
            (Resources::of(&spec)?, context.clusters(&spec)?, self.job.build_folder(context)?);
        let differences = context.storage.place(&self.differences.unwrap_or_else(|| new_file_name("differences")))?;
        let found = if clusters.is_empty() {
            let build =
                build.filter(|_| self.sample.is_none() && !self.whole_table && !self.repair).ok_or_else(|| {
                    Error::setting(
                        "--cluster",
                        "it is missing; without one, give just the folder that `hfilegen build` made",
                    )
                })?;
            verify_build(&build, &differences, &context.storage, &resources, &context.terminal)?
        } else {
            let job =
                build.map_or_else(|| context.resolve_for(&spec, true), |build| Ok(Manifest::read(&build)?.job))?;
            let repair = if self.overwrite {
                Repair::All
            } else if self.repair {
                Repair::Missing
            } else {
                Repair::Nothing
            };
            let options = LiveOptions { sample: self.sample, whole_table: self.whole_table, repair, differences };
            verify_tables(&job, &Vec::from_iter(&clusters), &options, &context.storage, &resources, &context.terminal)?
        };

        let mut text = String::new();
        for place in &found.places {
            place.tables.iter().try_for_each(|table| describe(&mut text, &place.name, table))?;
        }
        if found.rejected > 0 {
            writeln!(
                text,
                "Not stored and not checked: {} of the source, under --max-rejects.",
                count(found.rejected, "bad row")
            )?;
        }
        if self.sample.is_some() {
            writeln!(text, "This was a sample: it does not prove that every row is there.")?;
        }
        found.differences.iter().try_for_each(|file| writeln!(text, "Every difference is in {file}"))?;
        let to_json = |place: &Verified| json!({ "name": place.name, "error": place.error.as_ref().map(Error::to_string), "tables": place.tables });
        let places: Vec<_> = found.places.iter().map(to_json).collect();
        let json = json!({ "sampled": self.sample.is_some(), "rejected": found.rejected, "places": places, "differences": found.differences });

        let standing: u64 = found.places.iter().flat_map(|place| &place.tables).map(TableVerdict::differences).sum();
        let failure = match worst(found.places.iter().filter_map(|place| place.error.as_ref())) {
            errors if standing == 0 => errors,
            errors => Some((
                Fault::Data as u8,
                format!(
                    "found {}{}",
                    count(standing, "difference"),
                    errors.map_or(String::new(), |(_, text)| format!("\n{text}"))
                ),
            )),
        };
        Ok(Report { text, json, failure })
    }
}

fn describe(text: &mut String, place: &str, table: &TableVerdict) -> std::fmt::Result {
    let [matched, missing, different, extra] =
        [table.matched, table.missing, table.different, table.extra].map(HumanCount);
    let repaired =
        if table.repaired > 0 { format!("; {} repaired", HumanCount(table.repaired)) } else { String::new() };
    writeln!(
        text,
        "{} in {place}: {matched} matched, {missing} missing, {different} different, {extra} extra{repaired}",
        table.name
    )?;
    for (column, total) in &table.totals {
        writeln!(text, "  sum of {column}: {} in the source, {} stored", total.source, total.stored)?;
    }
    table.first_differences.iter().try_for_each(|difference| writeln!(text, "  {difference}"))
}
