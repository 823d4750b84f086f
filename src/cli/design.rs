//! `hfilegen init`, `splits` and `key`: the commands for designing a table.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use hfilegen::job::{JobSpec, starter_job_file};
use hfilegen::plan::create_statements;
use hfilegen::regions::{MAX_REGIONS, Splits, regions_for, splits_file_line};
use hfilegen::size::Size;
use hfilegen::source::Dataset;
use hfilegen::{ColumnType, Error, EscapedBytes, KeyTemplate, Zone};
use serde_json::json;

use super::Context;
use super::job_flags::{JobFileFlags, JobFlags, SourceFlags, name_and_value};
use super::report::Report;

#[derive(Args)]
pub struct InitFlags {
    /// Parquet or ORC files, directories or globs, local or hdfs://
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<String>,
    /// A new file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<String>,
    #[command(flatten)]
    source: SourceFlags,
}

impl InitFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut spec = JobSpec::default();
        spec.source.path = self.inputs;
        self.source.apply(&mut spec);
        let export = Dataset::scan(spec.scan_options()?, &context.storage, &context.terminal)?;
        if export.files.is_empty() {
            return Err(
                Error::setting(export.options.inputs.join(", "), "it has no files to take the columns from").into()
            );
        }
        let job_file = starter_job_file(&export);
        let columns: Vec<_> =
            export.columns.iter().map(|column| json!({ "name": column.name, "type": column.kind })).collect();
        let json = json!({ "job_file": job_file, "columns": columns });
        let Some(out) = self.out else { return Ok(Report::new(job_file, json)) };
        let path = context.storage.path(&out)?;
        if path.entry()?.is_some() {
            return Err(Error::setting("--out", format!("{path} exists already")).into());
        }
        path.write_all(job_file.as_bytes())?;
        Ok(Report::new(format!("Wrote {path}. Set its rowkey, then run: hfilegen plan --job {out}\n"), json))
    }
}

#[derive(Args)]
pub struct SplitsFlags {
    /// hex:N, decimal:N, uniform:N, or sample:N for the keys of a job; without :N, give a size below
    /// [default: the job's]
    #[arg(value_name = "SPLITS")]
    kind: Option<String>,
    /// The number of region servers, for (servers - 1) x CPUs regions
    #[arg(long, value_name = "N", requires = "cpus")]
    servers: Option<u32>,
    /// The CPUs of each region server
    #[arg(long, value_name = "N", requires = "servers")]
    cpus: Option<u32>,
    /// The size that the table will reach in the end, not one day's
    #[arg(long, value_name = "SIZE")]
    final_size: Option<Size>,
    /// The size that each region should reach
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    region_size: Size,
    /// Print the HBase shell's statements that create the job's table and indexes, not a SPLITS_FILE
    #[arg(long)]
    create: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl SplitsFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let sized = regions_for(self.servers.zip(self.cpus), self.final_size.map(|size| (size, self.region_size)));
        let mut spec = self.job.spec()?;
        spec.clusters.clear();
        spec.table.splits = match (self.kind, sized) {
            (None, None) if spec.table.splits.is_some() => spec.table.splits,
            (Some(kind), None) if kind.contains(':') => Some(kind),
            (Some(kind), Some(regions)) if !kind.contains(':') => {
                Some(format!("{kind}:{}", regions.min(MAX_REGIONS as u64 + 1)))
            }
            _ => {
                let problem = "give the regions once: as in hex:64, or as hex with --servers and --cpus or \
                    --final-size, or by a job file's splits";
                return Err(Error::setting("SPLITS", problem).into());
            }
        };
        let points_of = |table: usize| {
            let (setting, stated) = match table.checked_sub(1) {
                None => ("SPLITS", &spec.table.splits),
                Some(index) => ("index.splits", &spec.index[index].splits),
            };
            let Some(stated) = stated else { return Ok(Vec::new()) };
            let splits: Splits =
                spec.expand(setting, stated)?.parse().map_err(|problem| Error::setting(setting, problem))?;
            splits.points(|_| Ok(context.resolve(&spec)?.tables.swap_remove(table).splits))
        };

        let points = points_of(0)?;
        let lines: Vec<String> = points.iter().map(splits_file_line).collect();
        let mut statements = None;
        if self.create {
            let mut tables = spec.bare_tables()?;
            tables[0].splits = points;
            for (number, index) in tables.iter_mut().enumerate().skip(1) {
                index.splits = points_of(number)?;
            }
            statements = Some(create_statements(&tables));
        }
        let text = statements.as_ref().unwrap_or(&lines).iter().map(|line| format!("{line}\n")).collect();
        let create = statements.map(|statements| statements.join("\n"));
        Ok(Report::new(text, json!({ "regions": lines.len() + 1, "splits": lines, "create": create })))
    }
}

/// Values for a key, and how to turn them into one.
#[derive(Args)]
pub struct KeyValues {
    /// A value for each column of the key. One that is not a string has its type too, as in id:bigint=7
    #[arg(value_name = "COLUMN=VALUE", value_parser = name_and_value)]
    pub values: Vec<(String, String)>,
    /// The key's template
    #[arg(long, value_name = "TEMPLATE")]
    rowkey: Option<String>,
    /// Use this index of the job, not its table
    #[arg(long, value_name = "NAME", requires = "job")]
    pub index: Option<String>,
    /// The zone in which times are read and shown
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<Zone>,
    #[command(flatten)]
    pub file: JobFileFlags,
}

impl KeyValues {
    pub fn key(&self, spec: &JobSpec, types: &BTreeMap<String, ColumnType>) -> Result<EscapedBytes, Error> {
        let mut spec = spec.clone();
        spec.source.time_zone = self.time_zone.clone().or(spec.source.time_zone);
        spec.table.rowkey = self.rowkey.clone().or(spec.table.rowkey);
        let (mut values, mut typed) = (Vec::new(), types.clone());
        for (name, value) in &self.values {
            let (name, kind) = name.split_once(':').map_or((name.as_str(), None), |(name, kind)| (name, Some(kind)));
            let kind =
                kind.map(str::parse::<ColumnType>).transpose().map_err(|problem| Error::setting(name, problem))?;
            typed.extend(kind.map(|kind| (name.to_owned(), kind)));
            values.push((name, value.as_str()));
        }
        let template = KeyTemplate::of_job(&spec, self.index.as_deref(), typed)?;
        template.key(&values).map(EscapedBytes)
    }
}

#[derive(Args)]
pub struct KeyFlags {
    #[command(flatten)]
    values: KeyValues,
    /// Print the key in hex, not as the HBase shell shows it
    #[arg(long)]
    hex: bool,
}

impl KeyFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.values.file.spec()?;
        let key = self.values.key(&spec, &spec.column_types(&context.storage, &context.terminal)?)?;
        let hex: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Report::new(
            format!("{}\n", if self.hex { hex.clone() } else { key.to_string() }),
            json!({ "key": key, "hex": hex }),
        ))
    }
}
