//! A batch of columns into keyed rows: key templates, value encodings, and the rules for bad rows.

mod expression;
mod functions;
mod key;
mod lossy_key;
mod pack;
mod stored;
mod template;
#[cfg(test)]
mod tests;
mod timestamp;

use hfile_format::MAX_ROW_LEN;

pub(crate) use functions::Output;
pub use key::KeyTemplate;
pub(crate) use lossy_key::refuse_lossy_key;
pub(crate) use pack::{RecordLayout, RecordSink};
pub(crate) use stored::StoredColumn;
pub(crate) use template::{Template, Term};
pub(crate) use timestamp::{check_timestamp, plausible_millis};

pub(crate) use self::expression::{Binder, Expr, Scope};
use self::pack::RowSize;
use crate::job::{CellRule, CellValue, Job, OnNull, Role, Table, Timestamp};
use crate::size::Size;
use crate::source::Batch;
use crate::value::{Column, ColumnType, RowFaults, json};
use crate::{Error, Result};

/// Between an index's own key and the row's. No byte sorts lower, so the index's own order holds.
pub const INDEX_SEPARATOR: u8 = 0;

/// Half of what a Get can return by default.
const MAX_ROW_BYTES: usize = 512 << 20;

pub(crate) struct Mapping<'j> {
    job: &'j Job,
    tables: Vec<TableMapping>,
    timestamp: Option<Expr>,
    order_by: Option<Expr>,
    /// The columns of any table's key that no cell of the main table holds as they are.
    unstored_key_columns: Vec<usize>,
    /// The positions of the export's columns that it reads.
    pub columns: Vec<usize>,
}

struct TableMapping {
    /// The key is these side by side. An index that is not unique adds its separator and the main table's key.
    key: Vec<KeyPart>,
    key_columns: Vec<usize>,
    cells: Vec<CellSource>,
}

struct KeyPart {
    text: Expr,
    /// The name of the column, if it is nothing else.
    column: Option<String>,
}

enum CellSource {
    Own(Expr),
    /// By its position in the table's own key.
    KeyPart(usize),
    MainKey,
}

/// A batch as the bytes that will be stored.
pub(crate) struct Mapped {
    pub tables: Vec<MappedTable>,
    /// The bad rows, some of which the predicate may have ruled out.
    pub faults: RowFaults,
    timestamps: Option<Column>,
    order: Option<Column>,
}

pub(crate) struct MappedTable {
    /// The rows of the batch that go into this table.
    pub rows: Vec<usize>,
    pub keys: Column,
    /// What the keys are made of, each with the position of a cell that holds the same.
    key_parts: Vec<(Column, Option<usize>)>,
    cells: Vec<Column>,
    /// For every row of the batch.
    sizes: Vec<RowSize>,
}

impl<'j> Mapping<'j> {
    pub fn new(job: &'j Job) -> Result<Self> {
        let mut mapping = Self::of_keys(job)?;
        if job.source.files.is_empty() {
            return Ok(mapping);
        }
        if job.source.rows() > pack::MAX_ROWS {
            return Err(Error::setting(
                "the export",
                format!("it has over {} rows; build a part at a time", pack::MAX_ROWS),
            ));
        }
        let is_stored =
            |at: usize| job.tables[0].cells().any(|(_, rule)| holds(&rule.value, &job.source.columns[at].name));
        mapping.unstored_key_columns = mapping.columns.iter().copied().filter(|&at| !is_stored(at)).collect();
        let mut binder = Binder::new(&job.source, false);
        for (table, mapped) in job.tables.iter().zip(&mut mapping.tables) {
            for (family, rule) in table.cells() {
                let invalid = |problem| {
                    Error::setting(format_args!("cell {}:{} of {}", family.name, rule.qualifier, table.name), problem)
                };
                let own = cell(&mut binder, rule).map_err(invalid)?;
                let is_same = |part: &KeyPart| matches!(&rule.value, CellValue::Column(name) if !rule.binary && part.column.as_ref() == Some(name));
                mapped.cells.push(match (mapped.key.iter().position(is_same), own) {
                    (Some(part), _) => CellSource::KeyPart(part),
                    (None, Some(own)) => CellSource::Own(own),
                    (None, None) if table.role == Role::Index => CellSource::KeyPart(mapped.key.len() + 1),
                    (None, None) => CellSource::MainKey,
                });
            }
        }
        if let Timestamp::PerRow(template) = &job.timestamp {
            let millis = binder.bind(template, timestamp::cell_time);
            mapping.timestamp = Some(millis.map_err(|problem| Error::setting("--timestamp", problem))?);
        }
        if let Timestamp::ByDate(dates) = &job.timestamp {
            mapping.timestamp = Some(timestamp::by_date(&job.source, dates)?);
        }
        let order_by = job.order_by.as_ref().map(|name| binder.column(name)).transpose();
        mapping.order_by = order_by.map_err(|problem| Error::setting("--order-by", problem))?;
        mapping.columns.extend(binder.columns);
        Ok(mapping)
    }

    /// Only the keys, which need few columns.
    pub fn of_keys(job: &'j Job) -> Result<Self> {
        let bind = |table: &Table| {
            let setting = if table.role == Role::Main {
                "--rowkey".into()
            } else {
                format!("rowkey of the index {}", table.name)
            };
            let mut binder = Binder::new(&job.source, true);
            let key = match binder.key_parts(&table.rowkey) {
                Ok(_) if !binder.varies => Err("it has no column, so all rows would get one key. Write a column as \
                    ${name}; in a shell, put the template in single quotes"
                    .into()),
                bound => bound,
            };
            let key = key.map_err(|problem| Error::setting(setting, problem))?;
            Ok(TableMapping { key, key_columns: binder.columns, cells: Vec::new() })
        };
        let tables: Vec<TableMapping> =
            job.tables.iter().filter(|_| !job.source.files.is_empty()).map(bind).collect::<Result<_>>()?;
        let columns = tables.iter().flat_map(|table| table.key_columns.clone()).collect();
        Ok(Self { job, tables, timestamp: None, order_by: None, unstored_key_columns: Vec::new(), columns })
    }

    /// The names of the columns in a table's key.
    pub fn key_columns(&self, table: usize) -> impl Iterator<Item = &'j str> {
        self.tables[table].key_columns.iter().map(|&at| self.job.source.columns[at].name.as_str())
    }

    /// A row that is bad for one table goes into none.
    pub fn map(&self, batch: &Batch) -> Mapped {
        let mut scope = Scope { batch, faults: batch.faults.clone() };
        let all_rows: Vec<usize> = (0..batch.len).collect();
        let mut tables: Vec<MappedTable> = Vec::new();
        for (table, mapping) in self.job.tables.iter().zip(&self.tables) {
            let mut parts: Vec<Column> = mapping.key.iter().map(|part| part.text.evaluate(&mut scope)).collect();
            if let (Role::Index, Some(main)) = (table.role, tables.first()) {
                parts.push(Column::constant(ColumnType::Binary, batch.len, [INDEX_SEPARATOR].into()));
                parts.push(main.keys.clone());
            }
            let keys = expression::concat(batch.len, &parts);
            self.check_keys(table, mapping, &keys, tables.is_empty(), &mut scope);
            let mut key_parts: Vec<_> = parts.into_iter().map(|part| (part, None)).collect();
            let evaluate = |(number, cell): (usize, &CellSource)| match *cell {
                CellSource::Own(ref cell) => cell.evaluate(&mut scope),
                CellSource::MainKey => tables[0].keys.clone(),
                CellSource::KeyPart(part) => {
                    key_parts[part].1 = Some(number);
                    key_parts[part].0.clone()
                }
            };
            let cells: Vec<Column> = mapping.cells.iter().enumerate().map(evaluate).collect();
            let sizes = RowSize::of(table, self.job.on_null, &cells, &all_rows);
            let mapped = MappedTable { rows: Vec::new(), keys, key_parts, cells, sizes };
            self.check_cells(table, &mapped, &mut scope.faults);
            tables.push(mapped);
        }
        let timestamps = self.timestamp.as_ref().map(|expr| timestamp::evaluate(expr, self.job, &mut scope));
        let order = self.order_by.as_ref().map(|expr| pack::tie_breaks(expr, self.job.on_duplicate, &mut scope));

        let faults = scope.faults;
        let is_good = |row: usize| batch.is_match(row) && (faults.is_empty() || faults.get(row).is_none());
        for table in &mut tables {
            table.rows = (0..batch.len).filter(|&row| is_good(row) && table.keys.is_valid(row)).collect();
        }
        Mapped { tables, faults, timestamps, order }
    }

    /// A NULL key is a fault in the main table, and no entry in an index.
    fn check_keys(&self, table: &Table, mapping: &TableMapping, keys: &Column, is_main: bool, scope: &mut Scope) {
        let batch = scope.batch;
        let columns = || mapping.key_columns.iter().map(|&at| (&batch.columns[at], &self.job.source.columns[at].name));
        for row in 0..batch.len {
            match keys.bytes(row).map(<[u8]>::len) {
                Some(1..=MAX_ROW_LEN) => {}
                None if !is_main => {}
                None => {
                    let name = columns().find(|(column, _)| !column.is_valid(row)).map_or("", |(_, name)| name);
                    scope.faults.add(row, format_args!("the column `{name}` is NULL, and the rowkey needs it"));
                }
                Some(len) => {
                    let names = columns().map(|(_, name)| format!("`{name}`")).collect::<Vec<_>>().join(", ");
                    let problem = format!(
                        "its key in {}, from {names}, is {len} bytes long; HBase takes 1 to {MAX_ROW_LEN}",
                        table.name
                    );
                    scope.faults.add(row, problem);
                }
            }
        }
    }

    fn check_cells(&self, table: &Table, mapped: &MappedTable, faults: &mut RowFaults) {
        let max_cell_len = self.job.max_cell_size as usize;
        let may_vanish = self.job.on_null == OnNull::Skip && !mapped.cells.is_empty();
        for (row, len) in
            mapped.sizes.iter().map(|size| size.packed).enumerate().filter(|(row, _)| mapped.keys.is_valid(*row))
        {
            // A NULL packs to one byte, and so does an empty string.
            if may_vanish && len == mapped.cells.len() && !mapped.cells.iter().any(|cell| cell.is_valid(row)) {
                faults.add(
                    row,
                    "all its stored columns are NULL, so it would have no cell and be missing from the table",
                );
            }
            if len <= max_cell_len.min(MAX_ROW_BYTES) {
                continue;
            }
            let lens = mapped.cells.iter().map(|cell| cell.bytes(row).map_or(0, <[u8]>::len));
            if let Some(((_, rule), len)) = table.cells().zip(lens).find(|(_, len)| *len > max_cell_len) {
                let (size, limit) = (Size(len as u64), Size(self.job.max_cell_size));
                faults.add(
                    row,
                    format_args!("the cell `{}` is {size}, over the --max-cell-size of {limit}", rule.qualifier),
                );
            } else if len > MAX_ROW_BYTES {
                faults.add(
                    row,
                    format_args!("it is {}, and a row can be {} at most", Size(len as u64), Size(MAX_ROW_BYTES as u64)),
                );
            }
        }
    }
}

fn holds(value: &CellValue, column: &str) -> bool {
    match value {
        CellValue::Column(name) => name == column,
        CellValue::Json(members) => members.iter().any(|member| holds(&member.value, column)),
        CellValue::KeyOf(_) | CellValue::Template(_) => false,
    }
}

/// The value of a cell before it becomes bytes.
pub(crate) fn typed_value(binder: &mut Binder, value: &CellValue) -> Result<Option<Expr>, String> {
    Ok(Some(match value {
        CellValue::KeyOf(_) => return Ok(None),
        CellValue::Column(name) => binder.column(name)?,
        CellValue::Template(template) => binder.bind(template, |_, expr| Ok(expr))?,
        CellValue::Json(members) => {
            let labels: Vec<String> = members.iter().map(|member| json::label(&member.qualifier)).collect();
            let values = members.iter().filter_map(|member| typed_value(binder, &member.value).transpose());
            let (values, zone) = (values.collect::<Result<Vec<Expr>, _>>()?, binder.export.zone());
            Expr::new(ColumnType::Json, "the JSON cell", move |scope| {
                let columns: Vec<Column> = values.iter().map(|value| value.evaluate(scope)).collect();
                let refuse = |member: usize, row| {
                    scope.faults.add(row, format_args!("{} {}", values[member].label, json::NotUtf8))
                };
                json::objects(scope.batch.len, &labels, &columns, &zone, refuse).finish(ColumnType::Json, None)
            })
        }
    }))
}

fn cell(binder: &mut Binder, rule: &CellRule) -> Result<Option<Expr>, String> {
    let value = typed_value(binder, &rule.value)?;
    value.map(|value| if rule.binary { functions::to_java_bytes(value) } else { binder.text(value) }).transpose()
}
