//! Values as JSON. Numbers keep every digit; dates, times and NaN are strings; BINARY is Base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Column, ColumnType, Data, Zone, put_text};

/// JSON has no way to hold a string that is not UTF-8.
pub(crate) struct NotUtf8;

impl std::fmt::Display for NotUtf8 {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("holds a string that is not UTF-8, which JSON cannot carry")
    }
}

pub(crate) fn put_string(out: &mut Vec<u8>, text: &[u8]) -> Result<(), NotUtf8> {
    // Most strings need no escape, which this sees many bytes at a time.
    if text
        .iter()
        .fold(true, |is_plain, &byte| is_plain & (0x20..0x80).contains(&byte) & (byte != b'"') & (byte != b'\\'))
    {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
        return Ok(());
    }
    serde_json::to_writer(out, str::from_utf8(text).map_err(|_| NotUtf8)?).map_err(|_| NotUtf8)
}

pub(crate) fn put_value(out: &mut Vec<u8>, column: &Column, row: usize, zone: &Zone) -> Result<(), NotUtf8> {
    if !column.is_valid(row) {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let is_quoted = match (&column.data, column.kind) {
        (Data::Bytes(bytes), ColumnType::String) => return put_string(out, bytes.get(row)),
        (Data::Bytes(bytes), ColumnType::Binary) => {
            return put_string(out, BASE64_STANDARD.encode(bytes.get(row)).as_bytes());
        }
        (Data::Float(values), _) => !values[row].is_finite(),
        (_, kind) => kind.is_time(),
    };
    out.extend(is_quoted.then_some(b'"'));
    put_text(out, column, row, zone);
    out.extend(is_quoted.then_some(b'"'));
    Ok(())
}

/// A member's name, ready to be written before each of its values.
pub(crate) fn label(name: &str) -> Vec<u8> {
    format!("{}:", serde_json::Value::from(name)).into_bytes()
}

/// Appends one row of labelled columns as an object. NULLs are left out.
pub(crate) fn put_object<'a>(
    out: &mut Vec<u8>,
    members: impl IntoIterator<Item = (&'a Vec<u8>, &'a Column)>,
    row: usize,
    zone: &Zone,
) -> Result<(), NotUtf8> {
    out.push(b'{');
    for (i, (label, column)) in members.into_iter().filter(|(_, column)| column.is_valid(row)).enumerate() {
        out.extend((i > 0).then_some(b','));
        out.extend_from_slice(label);
        put_value(out, column, row, zone)?;
    }
    out.push(b'}');
    Ok(())
}
