//! Reads a source column's value back out of a stored row, whether it is text, binary or in a JSON cell.

use std::collections::HashMap;

use base64::Engine;
use serde_json::value::RawValue;

use crate::EscapedBytes;
use crate::job::{CellRule, CellValue, Job};
use crate::row::Row;
use crate::value::{Column, ColumnType, DAY, Zone, java_bytes_to_text, parse_decimal};

impl Zone {
    /// Whether a later instant has the same text, as an hour of them does when the clocks go back.
    pub(crate) fn has_later_twin(&self, instant: i128) -> bool {
        let (wall, next_day) = (self.to_wall(instant), instant + DAY);
        let later = wall - (self.to_wall(next_day) - next_day);
        later != instant && self.to_wall(later) == wall
    }
}

#[derive(Clone)]
pub(crate) struct StoredColumn<'j> {
    pub name: &'j str,
    pub kind: ColumnType,
    /// Among the table's cells.
    position: usize,
    is_binary: bool,
    /// Its name within a JSON cell.
    member: Option<&'j str>,
}

impl<'j> StoredColumn<'j> {
    /// Each source column that the table stores, once.
    pub fn all(job: &'j Job, table: usize) -> Vec<Self> {
        let mut columns: Vec<Self> = Vec::new();
        let mut kinds = job.column_types();
        for (position, (_, cell)) in job.tables[table].cells().enumerate() {
            let (rules, in_json): (&[CellRule], _) = if let CellValue::Json(members) = &cell.value {
                (members, true)
            } else {
                (std::slice::from_ref(cell), false)
            };
            for rule in rules {
                if let CellValue::Column(name) = &rule.value
                    && let Some(kind) = kinds.remove(name.as_str())
                {
                    let member = in_json.then_some(rule.qualifier.as_str());
                    columns.push(Self { name, kind, position, is_binary: rule.binary, member });
                }
            }
        }
        columns
    }

    /// The bytes that a text cell of it would have; `None` for NULL, and for what is not of its type.
    pub fn text(&self, row: Row) -> Option<Vec<u8>> {
        let bytes = row.values().nth(self.position)??;
        let Some(member) = self.member else {
            return if self.is_binary { java_bytes_to_text(self.kind, bytes) } else { Some(bytes.into()) };
        };
        let raw = serde_json::from_slice::<HashMap<String, &RawValue>>(bytes).ok()?.remove(member)?.get();
        if raw == "null" {
            return None;
        }
        match serde_json::from_str::<String>(raw) {
            Ok(text) if self.kind == ColumnType::Binary => base64::prelude::BASE64_STANDARD.decode(text).ok(),
            unquoted => Some(unquoted.unwrap_or(raw.into()).into()),
        }
    }

    /// Whether the row has no cell for it, or leaves it out of its JSON object.
    pub fn is_null(&self, row: Row) -> bool {
        let Some(bytes) = row.values().nth(self.position).flatten() else { return true };
        let lacks =
            |member| serde_json::from_slice::<serde_json::Value>(bytes).is_ok_and(|object| object[member].is_null());
        self.member.is_some_and(lacks)
    }

    /// The one source value that is stored as this row has it; `None` if no value is, or several are.
    pub fn value(&self, row: Row, zone: &Zone) -> Option<Column> {
        let text = self.text(row)?;
        if matches!(self.kind, ColumnType::String | ColumnType::Binary) {
            return Some(Column::constant(self.kind, 1, text.into()));
        }
        let value = Column::parse(self.kind, 1, str::from_utf8(&text).ok()?, zone)?;
        let is_ambiguous = self.kind == ColumnType::Instant && zone.has_later_twin(value.exact(0));
        (!is_ambiguous && value.to_text(zone).bytes(0) == Some(&text)).then_some(value)
    }

    /// Its [value](Self::value) as [`KeyTemplate::key`](super::KeyTemplate::key) takes it, if it can.
    pub fn as_typed(&self, row: Row, zone: &Zone) -> Option<String> {
        let text = self.value(row, zone).and(self.text(row))?;
        if self.kind == ColumnType::Binary {
            Some(EscapedBytes(text).to_string())
        } else {
            String::from_utf8(text).ok()
        }
    }

    /// A decimal's digits at its column's scale.
    pub fn unscaled(&self, row: Row) -> Option<i128> {
        let parse = |text: &[u8]| parse_decimal(str::from_utf8(text).ok()?);
        let is_plain = self.member.is_none() && !self.is_binary;
        let (digits, written) =
            if is_plain { parse(row.values().nth(self.position)??) } else { parse(&self.text(row)?) }?;
        digits.checked_mul(10_i128.pow(self.kind.digits()?.1.checked_sub(written)?.into()))
    }
}
