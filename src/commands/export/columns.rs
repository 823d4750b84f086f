//! The columns of a line for a row, and where in a stored row each one's bytes are.
//!
//! A row is first taken apart into slots: its key, its cells, the members of its JSON cells, and the pieces of its key.

use serde::{Deserialize, Serialize};

use super::key::KeyPattern;
use crate::job::{CellRule, CellValue, INDEX_QUALIFIER, Job};
use crate::mapping::{Binder, Template};
use crate::value::{ColumnType, Zone};
use crate::{Error, Result};

pub(super) const KEY_SLOT: usize = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowColumns {
    pub(super) columns: Vec<OutputColumn>,
    /// In HBase's order.
    pub(super) cells: Vec<MappedCell>,
    /// If some columns are to be read from the key.
    pub(super) key: Option<KeyPattern>,
    pub(super) slots: usize,
    pub(super) zone: Option<Zone>,
    pub(super) times_are_int96: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OutputColumn {
    pub name: String,
    pub kind: ColumnType,
    pub slot: usize,
    pub stored_as: StoredAs,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum StoredAs {
    Text,
    /// As HBase's `Bytes.toBytes` gives it.
    JavaBytes,
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MappedCell {
    pub family: String,
    pub qualifier: String,
    pub slot: usize,
    /// Of a JSON cell, the names of the members, whose slots follow its own.
    pub members: Vec<String>,
}

/// A computed cell keeps the form that it is stored in, since its type may differ from load to load.
fn type_of_computed(job: &Job, template: &str, stored_as: StoredAs) -> ColumnType {
    let kind = Binder::new(&job.source, false).bind(template, |_, expr| Ok(expr)).map(|expr| expr.kind);
    if stored_as == StoredAs::JavaBytes || kind == Ok(ColumnType::Binary) {
        ColumnType::Binary
    } else {
        ColumnType::String
    }
}

impl RowColumns {
    /// Of the job's table with this number. Also gives the key's columns that the lines lack, but for the key itself.
    pub(super) fn of(job: &Job, table: usize, with_key: bool, times_are_int96: bool) -> Result<(Self, Vec<String>)> {
        let (mut cells, mut stored, mut slots) = (Vec::new(), Vec::<(&CellRule, usize, StoredAs)>::new(), KEY_SLOT + 1);
        for (family, cell) in job.tables[table].cells() {
            let members = if let CellValue::Json(members) = &cell.value { &members[..] } else { &[] };
            stored.push((cell, slots, if cell.binary { StoredAs::JavaBytes } else { StoredAs::Text }));
            stored.extend(members.iter().zip(slots + 1..).map(|(member, slot)| (member, slot, StoredAs::Json)));
            cells.push(MappedCell {
                family: family.name.clone(),
                qualifier: cell.qualifier.clone(),
                slot: slots,
                members: members.iter().map(|member| member.qualifier.clone()).collect(),
            });
            slots += 1 + members.len();
        }

        let template =
            Template::parse(&job.tables[table].rowkey).map_err(|problem| Error::setting("--rowkey", problem))?;
        let (in_key, mut columns, mut only_in_key) = (template.columns(), Vec::new(), Vec::new());
        for source in &job.source.columns {
            let is_its = |(rule, ..): &&(&CellRule, _, _)| matches!(&rule.value, CellValue::Column(name) if *name == source.name);
            // A column that had only NULLs in one export may have any text in another.
            let kind = if source.kind == ColumnType::Void { ColumnType::String } else { source.kind };
            let (slot, stored_as) = match stored.iter().find(is_its) {
                Some(&(_, slot, stored_as)) => (slot, stored_as),
                None if in_key.contains(&source.name) => {
                    only_in_key.push(source.name.clone());
                    slots += 1;
                    (slots - 1, StoredAs::Text)
                }
                None => continue,
            };
            columns.push(OutputColumn { name: source.name.clone(), kind, slot, stored_as });
        }
        // The key of an index entry is mostly a hash, and may have the row's key after it.
        let splits_key = table == 0 && !with_key && !only_in_key.is_empty();
        let key = splits_key.then(|| KeyPattern::of(&template, &columns, &only_in_key)).flatten();
        only_in_key.retain(|_| key.is_none());
        columns.retain(|column| !only_in_key.contains(&column.name));

        let mut this = Self { columns, cells, key, slots, zone: job.source.zone.clone(), times_are_int96 };
        for (rule, slot, stored_as) in stored {
            match &rule.value {
                CellValue::Template(text) => {
                    let (kind, is_member) = (type_of_computed(job, text, stored_as), stored_as == StoredAs::Json);
                    this.add(&rule.qualifier, kind, slot, if is_member { stored_as } else { StoredAs::Text });
                }
                CellValue::KeyOf(_) => this.add(INDEX_QUALIFIER, ColumnType::Binary, slot, StoredAs::Text),
                CellValue::Column(_) | CellValue::Json(_) => {}
            }
        }
        if with_key || table > 0 || !only_in_key.is_empty() {
            this.add(if table == 0 { "rowkey" } else { "index_key" }, ColumnType::Binary, KEY_SLOT, StoredAs::Text);
            this.columns.rotate_right(1);
        }
        Ok((this, only_in_key))
    }

    /// A name that is taken gets underscores after it. Hive knows no case.
    fn add(&mut self, name: &str, kind: ColumnType, slot: usize, stored_as: StoredAs) {
        let mut name = name.to_lowercase();
        while self.columns.iter().any(|column| column.name == name) {
            name.push('_');
        }
        self.columns.push(OutputColumn { name, kind, slot, stored_as });
    }

    pub(super) fn families(&self) -> Vec<String> {
        let mut families: Vec<String> = self.cells.iter().map(|cell| cell.family.clone()).collect();
        families.dedup();
        families
    }
}
