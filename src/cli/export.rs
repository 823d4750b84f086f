//! `hfilegen export`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::build::Resources;
use hfilegen::export::{Exported, Form, Origin, Request, RowOptions, TypeSources, export};
use hfilegen::hbase::Cluster;
use hfilegen::job::{Dates, JobSpec, TableName};
use hfilegen::regions::KeyRange;
use hfilegen::size::Size;
use hfilegen::storage::FsPath;
use hfilegen::{ColumnType, Error, EscapedBytes, Progress, ReadOptions};
use serde_json::json;

use super::Context;
use super::clusters::ClusterFlags;
use super::job_flags::{JobFileFlags, ResourceFlags, name_and_value};
use super::reading::{ReadFlags, source_words};
use super::report::{Report, count};
use super::run::WorkFlags;

/// HBase counts versions in an int.
const ALL_VERSIONS: u32 = i32::MAX as u32;

fn versions(text: &str) -> Result<u32, &'static str> {
    let number = if text == "all" { Some(ALL_VERSIONS) } else { text.parse().ok() };
    number.filter(|number| (1..=ALL_VERSIONS).contains(number)).ok_or("give a number from 1, or `all`")
}

fn millis(text: &str) -> Result<i64, &'static str> {
    let millis = text.parse().ok().or_else(|| Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()));
    millis
        .filter(|millis| *millis >= 0)
        .ok_or("give milliseconds since 1970, or a time such as 2024-01-15T00:00:00+08:00")
}

fn name_and_type(text: &str) -> Result<(String, ColumnType), String> {
    name_and_value(text).and_then(|(name, kind)| Ok((name, kind.parse()?)))
}

#[derive(Args)]
#[command(next_help_heading = "Which rows")]
struct RangeFlags {
    /// The rows whose keys start with this; \xHH is any byte
    #[arg(long, value_name = "ROW", conflicts_with_all = ["start", "stop"])]
    prefix: Option<EscapedBytes>,
    /// The first key of a range
    #[arg(long, value_name = "ROW")]
    start: Option<EscapedBytes>,
    /// The first key after a range
    #[arg(long, value_name = "ROW")]
    stop: Option<EscapedBytes>,
    /// Only the cells from this time on, or with a job, the rows that have one: milliseconds or 2024-01-15T00:00:00Z
    #[arg(long, value_name = "TIME", value_parser = millis)]
    since: Option<i64>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = millis)]
    until: Option<i64>,
}

#[derive(Args)]
#[command(next_help_heading = "A line for each cell")]
struct CellFlags {
    /// Write cells even with --job, which then only names the table and its cluster
    #[arg(long, conflicts_with_all = ["types_from", "types", "with_rowkey", "hive_timestamps", "max_rejects"])]
    cells: bool,
    /// The families to write [default: all]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    family: Vec<String>,
    /// How many versions of a cell to write, or `all` [default: 1]
    #[arg(long, value_name = "N", value_parser = versions)]
    versions: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "A line for each row, with --job")]
struct RowFlags {
    /// An export or a build that has the columns' types [default: the job's export, or its last receipt]
    #[arg(long, value_name = "PATH", requires = "job")]
    types_from: Option<String>,
    /// Write a column as another type, such as string
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = name_and_type, requires = "job")]
    types: Vec<(String, ColumnType)>,
    /// Write the key as the first column, and read no column from it
    #[arg(long, requires = "job")]
    with_rowkey: bool,
    /// Write times as INT96, which Hive 3 and earlier need, and which keeps nanoseconds
    #[arg(long, requires = "job")]
    hive_timestamps: bool,
    /// Set up to so many rows aside whose values are not of their types [default: 0]
    #[arg(long, value_name = "N", requires = "job")]
    max_rejects: Option<u64>,
    #[command(flatten)]
    work: WorkFlags,
}

#[derive(Args)]
pub struct ExportFlags {
    /// A new directory for the Parquet files, local or hdfs://
    #[arg(long, short, value_name = "DIR")]
    out: String,
    /// The table's name [default: the job's]
    #[arg(long, value_name = "NAME", required_unless_present_any = ["job", "snapshot"])]
    table: Option<String>,
    /// Read this existing snapshot, not the table as it is now
    #[arg(long, value_name = "NAME")]
    snapshot: Option<String>,
    #[command(flatten)]
    file: JobFileFlags,
    /// Write this index of the job, not its table
    #[arg(long, value_name = "NAME", requires = "job")]
    index: Option<String>,
    #[command(flatten)]
    range: RangeFlags,
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    rows: RowFlags,
    #[command(flatten)]
    clusters: ClusterFlags,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    resources: ResourceFlags,
}

/// What the flags stand for.
pub struct Resolved<'c> {
    pub cluster: Cluster<'c>,
    pub request: Request,
    pub out: FsPath,
    pub options: ReadOptions,
    pub types_from: Option<String>,
}

impl RangeFlags {
    fn keys(&self) -> Result<KeyRange, Error> {
        let bounds =
            || KeyRange { start: self.start.clone().unwrap_or_default(), end: self.stop.clone().unwrap_or_default() };
        let range = self.prefix.as_ref().map_or_else(bounds, |prefix| KeyRange::of_prefix(prefix));
        if range.start.len().max(range.end.len()) > hfile_format::MAX_ROW_LEN {
            return Err(Error::setting("--prefix, --start or --stop", "it is longer than any rowkey can be"));
        }
        if range.contains(&range.start) {
            Ok(range)
        } else {
            Err(Error::setting("--stop", "it must sort after --start"))
        }
    }

    fn times(&self) -> Result<Option<std::ops::Range<i64>>, Error> {
        let times = self.since.unwrap_or(0)..self.until.unwrap_or(i64::MAX);
        if times.is_empty() {
            return Err(Error::setting("--until", "it must be after --since"));
        }
        Ok(self.since.or(self.until).map(|_| times))
    }
}

impl ExportFlags {
    /// Also where the types are from, if a line has any.
    fn form(&self, spec: &JobSpec, index: Option<usize>, context: &Context) -> Result<(Form, Option<String>)> {
        let (CellFlags { cells, family, versions }, rows) = (&self.cells, &self.rows);
        if *cells || self.file.job.is_none() {
            return Ok((Form::Cells { families: family.clone(), versions: versions.unwrap_or(1) }, None));
        }
        if versions.is_some() || !family.is_empty() {
            let problem = "a line for a row has the newest value of each of the job's columns. Add --cells";
            return Err(Error::setting("--family and --versions", problem).into());
        }
        let work = rows.work.dir_if_any(self.file.job.as_deref(), context)?;
        let sources = TypeSources { spec, named: rows.types_from.as_deref(), work: work.as_ref() };
        let (job, types_from) = sources.find(&context.storage, &context.terminal)?;
        // A receipt's job may have had other indexes.
        let index = index.map(|index| {
            let name = &spec.table_names()?[index + 1];
            let unknown = || Error::setting("--index", format!("the job in {types_from} has no index {name}"));
            job.tables[1..].iter().position(|table| table.name == *name).ok_or_else(unknown)
        });
        let options = RowOptions {
            index: index.transpose()?,
            types: rows.types.clone(),
            with_key: rows.with_rowkey,
            times_are_int96: rows.hive_timestamps,
            max_rejects: rows.max_rejects.unwrap_or(0),
        };
        Ok((Form::of_job(&job, &options, &context.terminal)?, Some(types_from)))
    }

    pub fn resolve<'c>(&self, context: &'c Context) -> Result<Resolved<'c>> {
        let mut spec = self.file.spec()?;
        let of_job = std::mem::take(&mut spec.clusters);
        let mut named = JobSpec { clusters: of_job.clone(), ..spec.clone() };
        self.clusters.apply(&mut named)?;
        if named.clusters.len() > 1 && !named.clusters.iter().map(|it| &it.0).eq(of_job.iter().map(|it| &it.0)) {
            return Err(Error::setting("--cluster", "an export reads one cluster; give just that one").into());
        }
        spec.clusters.extend(named.clusters.into_iter().next());
        self.resources.clone().apply(&mut spec);
        let (resources, cluster) = (Resources::of(&spec)?, context.required_clusters(&spec)?.swap_remove(0));
        resources.limit_shared_threads();

        let index = self.index.as_deref().map(|name| spec.index_position(name)).transpose()?;
        let parse = |name: &String| name.parse::<TableName>().map_err(|problem| Error::setting("--table", problem));
        let table = match (self.table.as_ref().map(parse).transpose()?, &self.file.job) {
            (None, Some(_)) => Some(spec.table_names()?.swap_remove(index.map_or(0, |index| index + 1))),
            (stated, _) => stated,
        };
        let origin = match (self.snapshot.clone(), table) {
            (Some(snapshot), table) => Origin::Snapshot(snapshot, table),
            (None, table) => Origin::Table(table.ok_or_else(|| Error::setting("--table", "it is missing"))?),
        };
        let (range, times, out) = (self.range.keys()?, self.range.times()?, context.storage.path(&self.out)?);
        let (form, types_from) = self.form(&spec, index, context)?;
        if let Some(Dates { var, .. }) = Dates::of(&spec, None)?.filter(|_| times.is_none()) {
            context.terminal.warn(&format!(
                "--var {var} chooses no rows here: those of all dates are written. --since and --until choose by timestamp"
            ));
        }
        let options = self.read.options(&resources);
        Ok(Resolved { cluster, request: Request { origin, range, times, form }, out, options, types_from })
    }

    pub fn run(self, context: &Context) -> Result<Report> {
        let Resolved { cluster, request, out, options, types_from } = self.resolve(context)?;
        let done = export(&cluster, &request, &out, &options, &context.terminal)?;
        let mut report = report(&done, &cluster.name, &out, &request.form, types_from.as_deref())?;
        report.json["snapshot"] = json!(self.snapshot);
        Ok(report)
    }
}

pub fn report(done: &Exported, cluster: &str, out: &FsPath, form: &Form, types_from: Option<&str>) -> Result<Report> {
    let Exported { table, read, counts, files, bytes } = done;
    let mut text = format!(
        "{table} on {cluster}, read from {}: {} and {} in {} ({}) in {out}\n",
        source_words(*read),
        count(counts.rows, "row"),
        count(counts.cells, "cell"),
        count(*files, "file"),
        Size(*bytes)
    );
    types_from.iter().try_for_each(|place| writeln!(text, "The columns and their types are those of {place}"))?;
    if counts.rejected > 0 {
        writeln!(text, "Not written: {}, set aside in {out}/_rejects-*.jsonl", count(counts.rejected, "bad row"))?;
    }
    let mut json = json!(done);
    json["cluster"] = json!(cluster);
    json["out"] = json!(out.to_string());
    json["columns"] = form.columns().iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
    json["types_from"] = json!(types_from);
    Ok(Report::new(text, json))
}
