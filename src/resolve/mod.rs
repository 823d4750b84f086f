//! Looks at the export, fills in the defaults, and checks all that can be checked before any row is read.

mod batch;
mod cell_rules;
mod change;
mod families;
mod live;
mod resources;
mod timestamp;

use std::collections::{BTreeMap, HashMap};

pub(crate) use change::Change;
pub(crate) use live::zstd_framing;
pub use live::{LiveFamily, LiveTable, Target, resolve_for};

use self::families::{cell_rules, sort_and_check};
use crate::job::*;
use crate::mapping::{Mapping, Template, refuse_lossy_key};
use crate::regions::Splits;
use crate::size::{GIB, MIB, Size};
use crate::source::{Dataset, ScanOptions};
use crate::storage::Storage;
use crate::value::{ColumnType, parse_decimal};

use crate::{Error, Progress, Result};

const MAX_INDEXES: usize = 63;

impl JobSpec {
    fn families(&self) -> BTreeMap<String, FamilySpec> {
        let stated = &self.table.families;
        if stated.is_empty() { [("d".into(), FamilySpec::default())].into() } else { stated.clone() }
    }

    /// The table and its indexes with their settings, and no cells or split points, which takes no export.
    pub fn bare_tables(&self) -> Result<Vec<Table>> {
        let (target, names) = (Target { takes_puts: true, ..Target::default() }, self.table_names()?);
        let resolver =
            Resolver { spec: self, source: &Dataset::of_columns(ScanOptions::default(), []), target: &target };
        let main = resolver.main_table(&names[0], "")?;
        let indexes = self.index.iter().zip(&names[1..]).map(|(index, name)| resolver.index_table(index, name, &main));
        std::iter::once(Ok(main.clone())).chain(indexes).collect()
    }

    /// The types that the job declares or, if its variables name an export, that export's.
    pub fn column_types(&self, storage: &Storage, progress: &dyn Progress) -> Result<BTreeMap<String, ColumnType>> {
        let Some(options) = self.scan_options().ok().filter(|options| !options.inputs.is_empty()) else {
            return Ok(self.declared_types());
        };
        Ok(Dataset::scan(options, storage, progress)?
            .columns
            .into_iter()
            .map(|column| (column.name, column.kind))
            .collect())
    }

    /// By `family:qualifier`, the types of the cells that are in binary form, as far as `types` tells.
    pub fn binary_cells(&self, types: &BTreeMap<String, ColumnType>) -> HashMap<String, ColumnType> {
        let mut cells = HashMap::new();
        for ((family, spec), (column, kind)) in
            self.table.families.iter().flat_map(|family| types.iter().map(move |column| (family, column)))
        {
            let is_column = |name: &&String| name.to_lowercase() == *column;
            let renamed = spec.rename.iter().find(|(name, _)| is_column(name)).map(|(_, qualifier)| qualifier);
            let qualifier = renamed.or(spec.columns.iter().flatten().find(is_column)).unwrap_or(column);
            if spec.binary.iter().any(|name| name == "*" || name == qualifier || is_column(&name)) {
                cells.insert(format!("{family}:{qualifier}"), *kind);
            }
        }
        cells
    }

    pub fn resolve(&self, storage: &Storage, target: &Target, progress: &dyn Progress) -> Result<Job> {
        let mut job = self.job_over(self.scan(storage, progress)?, target)?;
        let needs_stamps =
            job.has_default_timestamp && !matches!(self.default_timestamp, DefaultTimestamp::Kept { .. });
        // A batch that has begun keeps the cells that it began with.
        if self.dates.len() > 1 && !job.source.files.is_empty() && (needs_stamps || self.started_at.is_none()) {
            let exports = self.check_dates(&job, storage, progress)?;
            if needs_stamps {
                self.stamp_by_date(&mut job, &exports);
            }
        }
        job.check_timestamps()?;
        if !self.table.allow_lossy_key {
            refuse_lossy_key(&job)?;
        }
        self.fill_in_splits(&mut job, storage, target, progress)?;
        Ok(job)
    }

    fn rowkey(&self) -> Result<&str> {
        self.table
            .rowkey
            .as_deref()
            .ok_or_else(|| Error::setting("--rowkey", "it is missing; give one such as '${id}'"))
    }

    /// Reads the export's footers, after the checks that need none.
    pub(super) fn scan(&self, storage: &Storage, progress: &dyn Progress) -> Result<Dataset> {
        let (spec, rowkey) = (&self.table, self.rowkey()?);
        Template::parse(rowkey).map_err(|problem| Error::setting("--rowkey", problem))?;
        if self.source.path.is_empty() {
            return Err(Error::setting("INPUT", "it is missing; give the export's path, or source.path in a job file"));
        }
        if self.index.len() > MAX_INDEXES {
            return Err(Error::setting("index", format!("a job can have up to {MAX_INDEXES} indexes")));
        }
        if spec.order_by.is_some() && spec.on_duplicate.is_none_or(|rule| rule == OnDuplicate::Fail) {
            return Err(Error::setting(
                "--order-by",
                "it only decides between duplicates; add --on-duplicate first or last",
            ));
        }
        self.table_names()?;
        let source = Dataset::scan(self.scan_options()?, storage, progress)?;
        if source.files.is_empty() && !self.may_be_empty() {
            return Err(no_rows(&source, &self.days()));
        }
        Ok(source)
    }

    /// The job for this export, with no regions yet.
    pub(super) fn job_over(&self, source: Dataset, target: &Target) -> Result<Job> {
        let started_at = self.started_at.unwrap_or_else(|| jiff::Timestamp::now().as_millisecond());
        let (spec, names) = (&self.table, self.table_names()?);
        let resolver = Resolver { spec: self, source: &source, target };
        let mut tables = vec![resolver.main_table(&names[0], self.rowkey()?)?];
        for (index, name) in self.index.iter().zip(&names[1..]) {
            tables.push(resolver.index_table(index, name, &tables[0])?);
        }
        let (timestamp, has_default_timestamp) = self.timestamp(started_at, &source)?;
        let job = Job {
            timestamp,
            has_default_timestamp,
            dates: self.days(),
            phoenix_layout: spec.phoenix_layout,
            expected: self.expected(&source)?,
            order_by: spec.order_by.clone(),
            on_null: spec.on_null.unwrap_or(OnNull::Skip),
            max_rejects: spec.max_rejects.unwrap_or(0),
            // HBase's own limit for a Put.
            max_cell_size: spec.max_cell_size.map_or(10 * MIB as u64, |size| size.0),
            on_duplicate: spec.on_duplicate.unwrap_or(OnDuplicate::Fail),
            started_at,
            source,
            tables,
        };
        if job.max_cell_size > 128 * MIB as u64 {
            return Err(Error::setting("--max-cell-size", "it can be 128 MiB at most"));
        }
        Mapping::new(&job)?;
        Ok(job)
    }

    fn fill_in_splits(&self, job: &mut Job, storage: &Storage, target: &Target, progress: &dyn Progress) -> Result<()> {
        for (number, stated) in self.stated_splits().enumerate() {
            let setting = if number == 0 { "--splits" } else { "index.splits" };
            let parse = |text: &String| {
                self.expand(setting, text)?.parse::<Splits>().map_err(|problem| Error::setting(setting, problem))
            };
            // Files that do not fit the live regions would only have to be cut again.
            job.tables[number].splits =
                match (target.tables.get(&job.tables[number].name), stated.as_ref().map(parse).transpose()?) {
                    (Some(live), _) => live.splits.clone(),
                    (None, Some(splits)) => splits.points(|regions| {
                        crate::plan::sampled_splits(
                            job,
                            number,
                            regions,
                            storage,
                            &crate::resources::Resources::of(self)?,
                            progress,
                        )
                    })?,
                    (None, None) => Vec::new(),
                };
        }
        Ok(())
    }

    fn expected(&self, source: &Dataset) -> Result<Expected> {
        let mut expected = Expected { may_be_empty: self.may_be_empty(), ..Expected::default() };
        if let Some(text) = &self.source.expect_rows {
            let text = self.expand("--expect-rows", &text.0)?;
            let rows = text
                .trim()
                .parse()
                .map_err(|_| Error::setting("--expect-rows", format!("`{text}` is not a plain number")));
            expected.rows = Some(rows?);
        }
        for (name, text) in &self.source.expect_sum {
            let invalid = |problem: String| Error::setting("--expect-sum", problem);
            let sum = self.expand("--expect-sum", &text.0)?.trim().to_owned();
            parse_decimal(&sum).ok_or_else(|| invalid(format!("`{sum}` is not a plain decimal such as -1234.50")))?;
            if !source.files.is_empty() {
                let kind = source.columns[source.column(name).map_err(invalid)?].kind;
                kind.digits()
                    .ok_or_else(|| invalid(format!("`{name}` is {kind}; only integers and decimals add up exactly")))?;
            }
            expected.sums.insert(name.to_lowercase(), sum);
        }
        Ok(expected)
    }
}

struct Resolver<'a> {
    spec: &'a JobSpec,
    source: &'a Dataset,
    target: &'a Target,
}

impl Resolver<'_> {
    fn main_table(&self, name: &TableName, rowkey: &str) -> Result<Table> {
        let family =
            |(family, spec): (String, FamilySpec)| self.family(name, &family, &spec, || cell_rules(&spec, self.source));
        self.table(name, Role::Main, rowkey, self.spec.families().into_iter().map(family).collect::<Result<_>>()?)
    }

    /// An index is written like the table's first family, and copies columns in the form that they have there.
    fn index_table(&self, index: &IndexSpec, name: &TableName, main: &Table) -> Result<Table> {
        let cells = || {
            let copied = FamilySpec { columns: Some(index.columns.clone()), ..FamilySpec::default() };
            let mut cells = if index.columns.is_empty() { Vec::new() } else { cell_rules(&copied, self.source)? };
            for cell in &mut cells {
                cell.binary = main.cells().any(|(_, original)| original.value == cell.value && original.binary);
            }
            cells.push(CellRule {
                qualifier: INDEX_QUALIFIER.into(),
                value: CellValue::KeyOf(main.name.clone()),
                binary: false,
            });
            sort_and_check(&mut cells).map(|()| cells)
        };
        let mut settings = self.spec.families().into_values().next().unwrap_or_default();
        if settings.bloom_prefix.take().is_some() {
            settings.bloom = None;
        }
        let family = self.family(name, index.family.as_deref().unwrap_or("d"), &settings, cells)?;
        let role = if index.unique.unwrap_or(true) { Role::UniqueIndex } else { Role::Index };
        self.table(name, role, &index.rowkey, vec![family])
    }

    fn table(&self, name: &TableName, role: Role, rowkey: &str, families: Vec<Family>) -> Result<Table> {
        let live_size = self.target.tables.get(name).and_then(|live| live.max_file_size);
        let max_file_size = self.spec.table.max_file_size.map(|size| size.0).or(live_size).unwrap_or(10 * GIB as u64);
        if max_file_size < 64 << 10 {
            return Err(Error::setting(
                "--max-file-size",
                format!("{} is too small; give at least 64KiB", Size(max_file_size)),
            ));
        }
        Ok(Table { name: name.clone(), role, rowkey: rowkey.into(), families, splits: Vec::new(), max_file_size })
    }

    fn family(
        &self,
        table: &TableName,
        name: &str,
        spec: &FamilySpec,
        cells: impl FnOnce() -> Result<Vec<CellRule>, String>,
    ) -> Result<Family> {
        let invalid = |problem: String| Error::setting(format_args!("family `{name}` of {table}"), problem);
        check_family_name(name).map_err(|problem| Error::setting("--family", problem))?;
        let live =
            self.target.tables.get(table).map(|live| live.family(table, name, self.target.takes_puts)).transpose()?;
        let any_framing = self.target.takes_puts.then_some(Framing::Hadoop);
        let live = FamilySpec {
            zstd_framing: self.target.zstd_framing.or(any_framing),
            ..live.cloned().unwrap_or_default().settings
        };
        Ok(Family {
            name: name.into(),
            // An export with no rows has no columns to check against.
            cells: if self.source.files.is_empty() { Vec::new() } else { cells().map_err(invalid)? },
            settings: FileSettings::resolve(spec, &live).map_err(invalid)?,
            ttl: live.ttl.into_iter().chain(spec.ttl).min(),
        })
    }
}
