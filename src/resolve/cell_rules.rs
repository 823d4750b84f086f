//! What decides a job's cells, apart from the export's files. Jobs with equal rules give the same cells.
//!
//! It takes the job apart field by field, so a new field does not compile until it is put on one side or the other.

use std::collections::{BTreeMap, BTreeSet};

use crate::job::{CellRule, CellValue, Family, Job, OnDuplicate, OnNull, Role, Table, TableName, Timestamp};
use crate::mapping::{Template, Term};
use crate::source::{Calendar, ScanOptions};
use crate::value::{ColumnType, Zone};
use crate::vars::var_names;

/// The functions whose result depends on the width or the kind of a number, and not only on its text.
const TYPED_FUNCTIONS: [&str; 3] = ["bytes", "sortable", "hex"];

#[derive(PartialEq)]
pub(crate) struct CellRules<'j> {
    inputs: &'j [String],
    filter: &'j Option<String>,
    keys: Vec<(&'j TableName, Role, &'j str)>,
    /// Of each table, each family's name and cells.
    cells: Vec<Vec<(&'j str, &'j [CellRule])>>,
    timestamp: &'j Timestamp,
    row_rules: (OnDuplicate, &'j Option<String>, OnNull, u64),
    stored_forms: BTreeMap<&'j str, ColumnType>,
    reading: Reading<'j>,
}

#[derive(PartialEq)]
struct Reading<'j> {
    vars: BTreeMap<&'j String, &'j String>,
    time_zone: &'j Option<Zone>,
    calendar: &'j Option<Calendar>,
    column_names: &'j [String],
    /// The columns whose padding is cut off.
    padded: Vec<&'j String>,
    allow_missing_columns: bool,
}

impl CellRules<'_> {
    /// Whether both choose the same rows of the same directories.
    pub fn has_source_of(&self, other: &Self) -> bool {
        (self.inputs, self.filter) == (other.inputs, other.filter)
    }

    /// The first part that differs, in the user's words.
    pub fn difference_from(&self, other: &Self) -> Option<&'static str> {
        (self != other).then_some(match () {
            () if self.inputs != other.inputs => "its path",
            () if self.filter != other.filter => "`where`",
            () if self.keys != other.keys => "its tables or their keys",
            () if self.cells != other.cells => "its columns",
            () if self.timestamp != other.timestamp => "its timestamp",
            () if self.row_rules != other.row_rules => "its rules for duplicates, NULLs or large cells",
            () => "its variables, types, zone or calendar",
        })
    }
}

impl Job {
    pub(crate) fn cell_rules(&self) -> CellRules<'_> {
        let Self {
            source,
            timestamp,
            tables,
            on_duplicate,
            order_by,
            on_null,
            max_cell_size,
            // These have been filled into the others, or only decide whether the job may go on.
            started_at: _,
            has_default_timestamp: _,
            dates: _,
            max_rejects: _,
            expected: _,
            phoenix_layout: _,
        } = self;
        let ScanOptions { inputs, filter, vars, time_zone, calendar, column_names, types, allow_missing_columns } =
            &source.options;
        let (mut keys, mut cells) = (Vec::new(), Vec::new());
        for Table { name, role, rowkey, families, splits: _, max_file_size: _ } in tables {
            keys.push((name, *role, rowkey.as_str()));
            cells
                .push(families.iter().map(|Family { name, cells, settings: _, ttl: _ }| (&**name, &**cells)).collect());
        }
        // Other variables only name clusters and directories, or have been filled in.
        let used: Vec<String> = self.templates().into_iter().chain(filter.as_deref()).flat_map(var_names).collect();
        let reading = Reading {
            vars: vars.iter().filter(|(name, _)| used.contains(name)).collect(),
            padded: types.iter().filter(|(_, kind)| **kind == ColumnType::Char).map(|(name, _)| name).collect(),
            allow_missing_columns: *allow_missing_columns,
            time_zone,
            calendar,
            column_names,
        };
        let row_rules = (*on_duplicate, order_by, *on_null, *max_cell_size);
        CellRules { inputs, filter, keys, cells, timestamp, row_rules, stored_forms: self.stored_forms(), reading }
    }

    /// Every cell, and every member of a JSON cell.
    fn all_cells(&self) -> impl Iterator<Item = &CellRule> {
        let cells = self.tables.iter().flat_map(Table::cells).map(|(_, cell)| cell);
        cells.flat_map(
            |cell| if let CellValue::Json(members) = &cell.value { members } else { std::slice::from_ref(cell) },
        )
    }

    fn templates(&self) -> Vec<&str> {
        let mut templates: Vec<&str> = self.tables.iter().map(|table| table.rowkey.as_str()).collect();
        for cell in self.all_cells() {
            if let CellValue::Template(template) = &cell.value {
                templates.push(template);
            }
        }
        if let Timestamp::PerRow(template) = &self.timestamp {
            templates.push(template);
        }
        templates
    }

    pub(super) fn calls(&self, name: &str) -> bool {
        let templates = self.templates().into_iter().filter_map(|text| Template::parse(text).ok());
        let is_call = |term: &&Term| matches!(term, Term::Call(function, _) if function.name == name);
        templates.into_iter().any(|template| template.terms().iter().any(is_call))
    }

    /// For each column that a key or a cell is made of, a type that is equal where the bytes are.
    /// As text, all integers look alike, and so do all decimals of one scale.
    pub(crate) fn stored_forms(&self) -> BTreeMap<&str, ColumnType> {
        let (mut used, mut as_bytes) = (BTreeSet::new(), BTreeSet::new());
        for template in self.templates().into_iter().filter_map(|text| Template::parse(text).ok()) {
            used.extend(template.columns());
            for term in template.terms() {
                if let Term::Call(function, arguments) = term
                    && TYPED_FUNCTIONS.contains(&function.name)
                {
                    as_bytes.extend(arguments.iter().flat_map(Template::columns));
                }
            }
        }
        for cell in self.all_cells() {
            let columns = match &cell.value {
                CellValue::Column(name) => vec![name.clone()],
                CellValue::Template(text) => Template::parse(text).map_or(Vec::new(), |template| template.columns()),
                CellValue::Json(_) | CellValue::KeyOf(_) => continue,
            };
            as_bytes.extend(columns.iter().filter(|_| cell.binary).cloned());
            used.extend(columns);
        }
        let form = |name: &String, kind: ColumnType| match kind.digits().filter(|_| !as_bytes.contains(name)) {
            Some((_, scale)) => ColumnType::Decimal { precision: ColumnType::MAX_PRECISION, scale },
            None => kind,
        };
        let columns = self.source.columns.iter().filter(|column| used.contains(&column.name));
        columns.map(|column| (column.name.as_str(), form(&column.name, column.kind))).collect()
    }

    /// A column that `other` stores in another form and this job does not declare, with its type here and there.
    pub(crate) fn undeclared_type_change(&self, other: &Self) -> Option<(&str, ColumnType, ColumnType)> {
        // The other export's types, as this job would use them.
        let mut as_other = self.clone();
        let kinds = other.column_types();
        for column in as_other.source.columns.iter_mut().filter(|column| column.kind != ColumnType::Void) {
            column.kind =
                kinds.get(&*column.name).copied().filter(|kind| *kind != ColumnType::Void).unwrap_or(column.kind);
        }
        let forms = as_other.stored_forms();
        let is_changed =
            |(name, form): &(&str, ColumnType)| forms[name] != *form && !self.source.options.types.contains_key(*name);
        let (name, _) = self.stored_forms().into_iter().find(is_changed)?;
        Some((name, self.column_types()[name], *kinds.get(name)?))
    }
}
