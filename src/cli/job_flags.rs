//! The flags that state a job, or override its job file.

use std::path::PathBuf;

use clap::Args;
use hfilegen::artifact::is_build;
use hfilegen::job::{
    AllowEmpty, BloomName, Codec, Day, EncodingName, FamilySpec, Framing, Job, JobSpec, OnDuplicate, OnNull,
};
use hfilegen::resolve::resolve_for;
use hfilegen::size::Size;
use hfilegen::source::Calendar;
use hfilegen::storage::FsPath;
use hfilegen::{ColumnType, Error, Result, Text, Zone};

use super::Context;
use super::clusters::ClusterFlags;
use super::words::one_of;

pub fn name_and_value(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_lowercase(), value.into()))
}

fn name_and_type(text: &str) -> Result<(String, ColumnType), String> {
    name_and_value(text).and_then(|(name, kind)| Ok((name, kind.parse()?)))
}

fn trimmed(text: &str) -> Result<String, String> {
    Ok(text.trim().into())
}

fn override_with<T>(setting: &mut Option<T>, flag: Option<T>) {
    *setting = flag.or(setting.take());
}

fn override_list<T>(setting: &mut Vec<T>, flags: Vec<T>) {
    if !flags.is_empty() {
        *setting = flags;
    }
}

#[derive(Args, Clone, Default)]
pub struct JobFileFlags {
    /// A TOML job file; flags override it
    #[arg(long, value_name = "FILE")]
    pub job: Option<PathBuf>,
    /// What ${NAME} stands for in the job file
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    var: Vec<(String, String)>,
}

impl JobFileFlags {
    pub fn spec(&self) -> Result<JobSpec> {
        let vars = self.var.iter().cloned().collect();
        match &self.job {
            Some(file) => JobSpec::load(file, vars),
            None => Ok(JobSpec { vars, ..JobSpec::default() }),
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Source")]
pub struct SourceFlags {
    /// Only the rows that match this SQL predicate
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    /// The zone in which instants are shown, such as Asia/Shanghai [default: the writers', else UTC with a Z]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<Zone>,
    /// For dates before 1582 in files that do not name their calendar
    #[arg(long, value_parser = one_of::<Calendar>())]
    calendar: Option<Calendar>,
    /// Names for files whose columns are _col0, _col1 and so on
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = trimmed)]
    column_names: Vec<String>,
    /// Widen or convert a column, or give a partition column a type
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = name_and_type)]
    types: Vec<(String, ColumnType)>,
    /// Take a column that some files lack as NULL there
    #[arg(long)]
    allow_missing_columns: bool,
    /// Accept an export with no rows; in a range of dates, name them
    #[arg(long, value_name = "DATE,...", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    allow_empty: Option<Vec<Day>>,
    /// Stop unless the export has this many rows, after --where
    #[arg(long, value_name = "N")]
    expect_rows: Option<Text>,
    /// Stop unless a column adds up to this, after --where
    #[arg(long, value_name = "COLUMN=SUM", value_parser = name_and_value)]
    expect_sum: Vec<(String, String)>,
}

impl SourceFlags {
    pub fn apply(self, spec: &mut JobSpec) {
        let source = &mut spec.source;
        override_with(&mut source.filter, self.filter);
        override_with(&mut source.time_zone, self.time_zone);
        override_with(&mut source.calendar, self.calendar);
        override_with(&mut source.expect_rows, self.expect_rows);
        override_list(&mut source.column_names, self.column_names);
        source.types.extend(self.types);
        source.expect_sum.extend(self.expect_sum.into_iter().map(|(name, sum)| (name, Text(sum))));
        source.allow_missing_columns |= self.allow_missing_columns;
        match (self.allow_empty, &mut source.allow_empty) {
            (None, _) => {}
            (Some(days), allowed) if days.is_empty() => *allowed = AllowEmpty::Yes,
            (Some(days), AllowEmpty::On(allowed)) => allowed.extend(days),
            (Some(days), allowed) => *allowed = AllowEmpty::On(days),
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Table")]
struct TableFlags {
    /// The key's template, such as 'substr(md5(${id}), 0, 8)_${id}'
    #[arg(long, value_name = "TEMPLATE")]
    rowkey: Option<String>,
    /// The table's name [default: table]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The column family [default: d]
    #[arg(long, value_name = "NAME")]
    family: Option<String>,
    /// The regions: hex:N, decimal:N, uniform:N, sample:N or file:PATH [default: the live table's, else one]
    #[arg(long)]
    splits: Option<String>,
    /// The columns to store [default: all]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = trimmed)]
    columns: Vec<String>,
    /// Columns to leave out
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = trimmed)]
    exclude: Vec<String>,
    /// Columns to store as Bytes.toBytes gives them, not as text; * for all numbers and booleans
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = trimmed)]
    binary: Vec<String>,
    /// Store each row as one JSON cell with this qualifier
    #[arg(long, value_name = "QUALIFIER")]
    json_cell: Option<String>,
    /// The cells' time: now, milliseconds, 2024-01-15T08:00:00Z or '${column}'
    /// [default: the start of the job's date, or else the modification time of the export's oldest file]
    #[arg(long, allow_hyphen_values = true)]
    timestamp: Option<Text>,
    /// What to do when differing rows have one key [default: fail]
    #[arg(long, value_name = "RULE", value_parser = one_of::<OnDuplicate>())]
    on_duplicate: Option<OnDuplicate>,
    /// The column by which a duplicate is first or last [default: file, then row]
    #[arg(long, value_name = "COLUMN")]
    order_by: Option<String>,
    /// For a NULL: skip the cell, or delete the column's older values [default: skip]
    #[arg(long, value_name = "RULE", value_parser = one_of::<OnNull>())]
    on_null: Option<OnNull>,
    /// Set up to so many bad rows aside, in rejects.jsonl [default: 0]
    #[arg(long, value_name = "N")]
    max_rejects: Option<u64>,
    /// A row with a larger cell is a bad row [default: 10MiB]
    #[arg(long, value_name = "SIZE")]
    max_cell_size: Option<Size>,
    /// Accept a key that keeps only part of a column which no cell stores
    #[arg(long)]
    allow_lossy_key: bool,
    /// The keys and cells are in Phoenix's own layout, so a Phoenix table may take them
    #[arg(long)]
    phoenix_layout: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Files")]
struct FileFlags {
    /// The blocks' compression [default: gz]
    #[arg(long, value_name = "CODEC", value_parser = one_of::<Codec>())]
    compression: Option<Codec>,
    /// For gz, 1 to 12; for zstd, 1 to 22 [default: 1]
    #[arg(long)]
    level: Option<i32>,
    /// Which ZSTD codec the servers use
    #[arg(long, value_name = "FRAMING", value_parser = one_of::<Framing>())]
    zstd_framing: Option<Framing>,
    /// The data block encoding [default: fast_diff]
    #[arg(long, value_parser = one_of::<EncodingName>())]
    encoding: Option<EncodingName>,
    /// The Bloom filter [default: row]
    #[arg(long, value_parser = one_of::<BloomName>())]
    bloom: Option<BloomName>,
    /// The length of a rowprefix Bloom filter's prefix
    #[arg(long, value_name = "BYTES")]
    bloom_prefix: Option<u16>,
    /// The size of a data block [default: 64KiB]
    #[arg(long, value_name = "SIZE")]
    block_size: Option<Size>,
    /// Start a new file at the first row past this size [default: 10GiB]
    #[arg(long, value_name = "SIZE")]
    max_file_size: Option<Size>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Resources")]
pub struct ResourceFlags {
    /// The memory to stay within [default: 2GiB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The threads to work with [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Where sorting spills to; several share the load [default: beside the output]
    #[arg(long, value_name = "DIR")]
    tmp_dir: Vec<String>,
}

impl ResourceFlags {
    pub fn apply(self, spec: &mut JobSpec) {
        override_with(&mut spec.resources.memory, self.memory);
        override_with(&mut spec.resources.threads, self.threads);
        override_list(&mut spec.resources.tmp_dir, self.tmp_dir);
    }
}

#[derive(Args, Clone, Default)]
pub struct JobFlags {
    /// Parquet or ORC files, directories or globs, local or hdfs://. `verify` and `put` also take a build's directory
    #[arg(value_name = "INPUT")]
    inputs: Vec<String>,
    #[command(flatten)]
    pub file: JobFileFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    clusters: ClusterFlags,
    /// Leave the job file's clusters out
    #[arg(long, conflicts_with = "cluster", help_heading = "Clusters")]
    offline: bool,
}

impl JobFlags {
    /// The input, if it is a build and not an export.
    pub fn build_dir(&self, context: &Context) -> Result<Option<FsPath>> {
        let [input] = &self.inputs[..] else { return Ok(None) };
        let path = context.storage.path(input)?;
        Ok(is_build(&path)?.then_some(path))
    }

    pub fn spec(self) -> Result<JobSpec> {
        if let Some(file) = self.inputs.iter().find(|input| input.ends_with(".toml")) {
            return Err(Error::setting(file, "a job file goes after --job"));
        }
        let mut spec = self.file.spec()?;
        override_list(&mut spec.source.path, self.inputs);
        self.clusters.apply(&mut spec)?;
        spec.clusters.retain(|_| !self.offline);
        self.source.apply(&mut spec);
        self.resources.apply(&mut spec);
        self.table.apply(&mut spec)?;
        override_with(&mut spec.table.max_file_size, self.files.max_file_size);
        spec.table.families.values_mut().for_each(|family| self.files.apply(family));
        Ok(spec)
    }
}

impl TableFlags {
    fn apply(self, spec: &mut JobSpec) -> Result<()> {
        let table = &mut spec.table;
        override_with(&mut table.rowkey, self.rowkey);
        override_with(&mut table.name, self.table);
        override_with(&mut table.splits, self.splits);
        override_with(&mut table.timestamp, self.timestamp);
        override_with(&mut table.on_duplicate, self.on_duplicate);
        override_with(&mut table.order_by, self.order_by);
        override_with(&mut table.on_null, self.on_null);
        override_with(&mut table.max_rejects, self.max_rejects);
        override_with(&mut table.max_cell_size, self.max_cell_size);

        table.allow_lossy_key |= self.allow_lossy_key;
        table.phoenix_layout |= self.phoenix_layout;

        if table.families.len() > 1 {
            if self.family.is_some() || self.json_cell.is_some() || !self.columns.is_empty() || !self.binary.is_empty()
            {
                let problem = "the job has several families, so set these for each in the job file";
                return Err(Error::setting("--family, --columns, --binary and --json-cell", problem));
            }
        } else {
            let (name, mut family) = table.families.pop_first().unwrap_or(("d".into(), FamilySpec::default()));
            override_with(&mut family.columns, Some(self.columns).filter(|columns| !columns.is_empty()));
            override_with(&mut family.json, self.json_cell);
            override_list(&mut family.binary, self.binary);
            table.families.insert(self.family.unwrap_or(name), family);
        }
        table.families.values_mut().for_each(|family| family.exclude.extend_from_slice(&self.exclude));
        Ok(())
    }
}

impl FileFlags {
    fn apply(&self, family: &mut FamilySpec) {
        override_with(&mut family.compression, self.compression);
        override_with(&mut family.level, self.level);
        override_with(&mut family.zstd_framing, self.zstd_framing);
        override_with(&mut family.encoding, self.encoding);
        override_with(&mut family.bloom, self.bloom);
        override_with(&mut family.bloom_prefix, self.bloom_prefix);
        override_with(&mut family.block_size, self.block_size);
    }
}

impl Context {
    pub fn resolve(&self, spec: &JobSpec) -> Result<Job> {
        self.resolve_for(spec, false)
    }

    /// With `takes_puts`, the job's files will not be loaded as they are.
    pub fn resolve_for(&self, spec: &JobSpec, takes_puts: bool) -> Result<Job> {
        resolve_for(spec, &Vec::from_iter(&self.clusters(spec)?), takes_puts, &self.storage, &self.terminal)
    }
}
