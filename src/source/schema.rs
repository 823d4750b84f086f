//! One schema from the footers of many files, whose names and types may differ.

use std::collections::HashMap;

use hfilegen_base::unknown_name;

use super::dataset::{DatasetColumn, DatasetFile, ScanOptions};
use super::footer::Footer;
use super::listing::{Found, not_a_plain_table};
use crate::value::{ColumnType, Zone};
use crate::{Error, Result};

const ACID_COLUMNS: [&str; 6] = ["operation", "originaltransaction", "bucket", "rowid", "currenttransaction", "row"];

/// The names of a file's columns as the job knows them.
pub(super) fn column_names(footer: &Footer, options: &ScanOptions) -> Result<Vec<String>, String> {
    let mut names: Vec<String> = footer.columns.iter().map(|(name, _)| name.to_lowercase()).collect();
    if !options.column_names.is_empty() && names.iter().enumerate().all(|(i, name)| *name == format!("_col{i}")) {
        let given = options.column_names.len();
        if given < names.len() || (given > names.len() && !names.is_empty() && !options.allow_missing_columns) {
            return Err(format!("it has {} columns, and --column-names gives {given}", names.len()));
        }
        names = options.column_names[..names.len()].iter().map(|name| name.trim().to_lowercase()).collect();
    }
    let mut sorted: Vec<&String> = names.iter().collect();
    sorted.sort();
    match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("two of its columns are named `{}`, letter case aside. Rename one", pair[0])),
        None => Ok(names),
    }
}

/// What is kept of a footer.
pub(super) struct FileFacts {
    file: DatasetFile,
    /// Name, type and the memory that decoding takes.
    columns: Vec<(String, ColumnType, u64)>,
    writer_zone: Option<Zone>,
    has_checksums: bool,
}

/// Tells one file from another, and from an older one at the same path.
pub(super) fn identity(footer: &Footer, path_in_export: &str) -> String {
    format!("{:016x}{:016x}", footer.digest, xxhash_rust::xxh3::xxh3_64(path_in_export.as_bytes()))
}

impl FileFacts {
    pub fn read(found: &Found, options: &ScanOptions) -> Result<Self> {
        let (file, footer) = Footer::read(found.path.clone())?;
        let names = column_names(&footer, options).map_err(|problem| Error::export(&found.path, problem))?;
        if names == ACID_COLUMNS {
            return Err(not_a_plain_table(&found.path, "a Hive ACID table"));
        }
        let mut memory = vec![0; names.len()];
        let has_checksums = file.decode(|| {
            // No file has a trillion rows, and below that no total overflows.
            if footer.rows() >> 40 > 0 {
                return Err("its row count is impossible".into());
            }
            for costs in (0..footer.part_rows.len()).map(|part| footer.format.costs(part)) {
                memory.iter_mut().zip(costs).for_each(|(most, cost)| *most = cost.memory.max(*most));
            }
            footer.format.has_checksums(&file)
        })?;
        let columns = names.into_iter().zip(&footer.columns).zip(memory);
        let partition =
            found.partition.iter().map(|(name, value)| format!("{name}={}/", value.as_deref().unwrap_or("")));
        Ok(Self {
            file: DatasetFile {
                url: found.path.to_string(),
                len: found.entry.len,
                rows: footer.rows(),
                partition: found.partition.clone(),
                identity: identity(&footer, &(partition.collect::<String>() + &found.relative)),
            },
            columns: columns.map(|((name, (_, stored)), memory)| (name, stored.kind, memory)).collect(),
            writer_zone: footer.writer_zone,
            has_checksums,
        })
    }
}

#[derive(Default)]
pub(super) struct Schema {
    /// Those with rows. The others may have any columns, or none.
    pub files: Vec<DatasetFile>,
    /// `Some(None)` once two files disagree.
    pub writers_zone: Option<Option<Zone>>,
    pub files_without_checksums: u64,
    columns: Vec<Seen>,
    positions: HashMap<String, usize>,
}

struct Seen {
    column: DatasetColumn,
    first_file: usize,
    last_file: usize,
    /// Why its declared type will not do for some file.
    misfit: Option<String>,
}

impl Schema {
    pub fn add(&mut self, facts: FileFacts, options: &ScanOptions) {
        let FileFacts { file, columns, writer_zone, has_checksums } = facts;
        if file.rows == 0 {
            return;
        }
        self.files_without_checksums += u64::from(!has_checksums);
        let zone = self.writers_zone.get_or_insert(writer_zone.clone());
        if *zone != writer_zone {
            *zone = None;
        }
        let number = self.files.len();
        let partition = file.partition.keys().map(|name| (name.clone(), ColumnType::Void, 0));
        for (name, kind, memory) in columns.into_iter().chain(partition) {
            let at = *self.positions.entry(name.clone()).or_insert(self.columns.len());
            if at == self.columns.len() {
                let column = DatasetColumn::new(&name);
                self.columns.push(Seen { column, first_file: number, last_file: number, misfit: None });
            }
            let Seen { column, first_file, last_file, misfit } = &mut self.columns[at];
            *last_file = number;
            column.is_partition |= file.partition.contains_key(&name);
            column.decode_memory = column.decode_memory.max(memory);

            let (before, here) = (column.kind, &file.url);
            if let Some(declared) = options.types.get(&name).filter(|_| kind != ColumnType::Unsupported) {
                let declared = declared.as_read();
                if !kind.converts_to(declared) {
                    misfit
                        .get_or_insert_with(|| format!("{here} has {kind}, and {declared} does not hold all of that"));
                } else if kind == ColumnType::Instant && declared != kind && options.time_zone.is_none() {
                    misfit
                        .get_or_insert_with(|| format!("{here} has instants, which need --time-zone to be {declared}"));
                }
                continue;
            }
            let there = self.files.get(*first_file).map_or(here, |first| &first.url);
            let mixes_clocks = before != kind
                && [before, kind].iter().all(|kind| matches!(kind, ColumnType::Timestamp | ColumnType::Instant));
            let problem = match before.widen(kind) {
                _ if kind == ColumnType::Unsupported => {
                    column.kind = kind;
                    format!("has a type that is not supported, in {here}. Leave it out with --exclude")
                }
                _ if mixes_clocks && options.time_zone.is_none() => {
                    format!(
                        "holds instants in one and wall-clock times in the other of {there} and {here}. Set --time-zone"
                    )
                }
                None => {
                    format!("is {before} in {there} and {kind} in {here}, and no type holds both. Name one with --type")
                }
                Some(wider) => {
                    column.kind = wider;
                    continue;
                }
            };
            column.problem.get_or_insert(format!("the column `{name}` {problem}"));
        }

        self.files.push(file);
        for Seen { column, first_file, last_file, .. } in
            self.columns.iter_mut().filter(|_| !options.allow_missing_columns)
        {
            if column.problem.is_none() && (*first_file > 0 || *last_file < number) {
                let (has, lacks) =
                    (&self.files[*first_file].url, &self.files[if *first_file > 0 { 0 } else { number }].url);
                column.problem = Some(format!(
                    "the column `{}` is in {has} and not in {lacks}. To take it as NULL there, use \
                    --allow-missing-columns; for files with _col0, _col1..., use --column-names",
                    column.name
                ));
            }
        }
    }

    /// The columns, with the types that the user declared.
    pub fn finish(&self, options: &ScanOptions) -> Result<Vec<DatasetColumn>> {
        let mut columns: Vec<DatasetColumn> = self.columns.iter().map(|seen| seen.column.clone()).collect();
        for (name, &declared) in options.types.iter().filter(|_| !self.files.is_empty()) {
            let invalid = |problem: String| Error::setting(format_args!("source.types.{name}"), problem);
            let known = self.columns.iter().map(|seen| seen.column.name.as_str());
            let at = *self.positions.get(name).ok_or_else(|| invalid(unknown_name("column", name, known)))?;
            if let Some(misfit) = &self.columns[at].misfit {
                return Err(invalid(misfit.clone()));
            }
            columns[at].kind = declared.as_read();
        }
        for column in columns.iter_mut().filter(|column| column.is_partition && column.kind == ColumnType::Void) {
            column.kind = ColumnType::String;
        }
        Ok(columns)
    }
}
