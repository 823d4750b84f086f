//! Keys that can lose part of a column.
//!
//! Two rows that differ only in that part get one key. If no cell holds the column either, they are equal in HBase,
//! and once they are in different loads, no check can tell that one has replaced the other.

use super::{Output, Template, Term};
use crate::job::{CellValue, Job};
use crate::source::Dataset;
use crate::value::{Column, ColumnType};
use crate::{Error, Result};

/// A hash of 96 bits stands for its input.
const ENOUGH_HEX_DIGITS: i64 = 24;

/// What a value looks like, as far as that decides whether a function can lose part of it.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Number,
    Day,
    /// Hex digits of one case, or the bytes that they spell.
    Hex,
    Other,
}

/// A value, with the columns that it tells apart whatever they hold.
struct Kept {
    columns: Vec<String>,
    form: Form,
}

pub(crate) fn refuse_lossy_key(job: &Job) -> Result<()> {
    let (table, export) = (&job.tables[0], &job.source);
    let key = Template::parse(&table.rowkey).map_err(|problem| Error::setting("--rowkey", problem))?;
    let has_uuid =
        |part: &super::template::Part| matches!(part.term, Term::Call(function, _) if function.name == "uuid");
    if key.parts.iter().any(has_uuid) {
        return Ok(());
    }
    let whole = kept_by(&key, export).columns;
    let is_lost = |name: &String| {
        export.column(name).is_ok()
            && !whole.contains(name)
            && !table.cells().any(|(_, cell)| stores(&cell.value, name, export))
    };
    let Some(name) = key.columns().into_iter().find(is_lost) else { return Ok(()) };
    let problem = format!(
        "it can lose part of the column `{name}`, which is not stored, so two different rows could count as one. \
        Put ${{{name}}} itself into the key, store the column, or accept this with --allow-lossy-key"
    );
    Err(Error::setting("--rowkey", problem))
}

fn stores(value: &CellValue, column: &String, export: &Dataset) -> bool {
    match value {
        CellValue::Column(name) => name == column,
        CellValue::Template(text) => {
            Template::parse(text).is_ok_and(|template| kept_by(&template, export).columns.contains(column))
        }
        CellValue::Json(members) => members.iter().any(|member| stores(&member.value, column, export)),
        CellValue::KeyOf(_) => false,
    }
}

fn kept_by(template: &Template, export: &Dataset) -> Kept {
    let parts = template.parts.iter().map(|part| kept_by_term(&part.term, export));
    let joined = parts.reduce(|a, b| Kept { columns: [a.columns, b.columns].concat(), form: Form::Other });
    joined.unwrap_or(Kept { columns: Vec::new(), form: Form::Other })
}

fn kept_by_term(term: &Term, export: &Dataset) -> Kept {
    let nothing = Kept { columns: Vec::new(), form: Form::Other };
    let (function, arguments) = match term {
        Term::Text(_) => return nothing,
        Term::Column(name) => return Kept { columns: vec![name.to_lowercase()], form: form_of(name, export) },
        Term::Call(function, arguments) => (function, arguments),
    };
    let Some(Kept { columns, form }) = arguments.first().map(|first| kept_by(first, export)) else { return nothing };
    let last = arguments.last().and_then(Template::constant).unwrap_or_default();
    let has = |letters: &str| last.windows(letters.len()).any(|part| part == letters.as_bytes());
    let form = match (function.name, form) {
        _ if matches!(function.output, Output::HexHash(_)) => Form::Hex,
        ("substr", _) if term.hex_digits().is_some_and(|digits| digits >= ENOUGH_HEX_DIGITS) => Form::Hex,
        ("hex", _) => Form::Hex,
        ("upper" | "lower" | "trim" | "ltrim" | "rtrim", Form::Number | Form::Day | Form::Hex) => form,
        ("reverse", Form::Hex) => form,
        // Padded with digits, 1 meets 10 or 11. Zeros on the left are the exception.
        ("lpad", Form::Number) if last.iter().any(|byte| matches!(byte, b'1'..=b'9')) => return nothing,
        ("rpad", Form::Number) if last.iter().any(u8::is_ascii_digit) => return nothing,
        ("lpad" | "rpad" | "reverse" | "bytes" | "sortable" | "coalesce", _) | ("unhex", Form::Hex) => Form::Other,
        ("epoch_millis" | "reverse_time", Form::Number | Form::Day) => Form::Number,
        ("date_format", Form::Day) if has("yyyy") && (has("DDD") || (has("MM") && has("dd"))) => Form::Other,
        ("date_format", _) if ["yyyy", "MM", "dd", "HH", "mm", "ss", "SSSSSSSSS"].into_iter().all(has) => Form::Other,
        _ => return nothing,
    };
    Kept { columns, form }
}

fn form_of(name: &str, export: &Dataset) -> Form {
    let Ok(column) = export.column(name).map(|at| &export.columns[at]) else { return Form::Other };
    let is_day = |text: &String| Column::parse(ColumnType::Date, 1, text, &export.zone()).is_some();
    let mut dirs = export.files.iter().filter_map(|file| file.partition.get(&column.name)?.as_ref());
    match column.kind {
        kind if kind.is_number() => Form::Number,
        ColumnType::Date => Form::Day,
        _ if column.is_partition && dirs.all(is_day) => Form::Day,
        _ => Form::Other,
    }
}
