//! Values as JSON. Numbers keep every digit; dates, times and NaN are strings; BINARY is Base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{BytesBuilder, Column, ColumnType, Data, Slots, Zone, put_text};

/// JSON has no way to hold a string that is not UTF-8.
pub(crate) struct NotUtf8;

impl std::fmt::Display for NotUtf8 {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("holds a string that is not UTF-8, which JSON cannot carry")
    }
}

/// Whether JSON holds this text as it is, which most strings are seen to be eight bytes at a time.
#[inline(always)]
fn is_verbatim(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let (mut escaped, mut all) = (0, 0);
    let mut look_at = |word: [u8; 8]| {
        let word = u64::from_le_bytes(word);
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        (escaped, all) = (escaped | below(word, 0x20) | equal(b'"') | equal(b'\\'), all | word);
    };
    match text.last_chunk() {
        Some(last) => text[..text.len() - 1].as_chunks().0.iter().chain([last]).copied().for_each(look_at),
        None => {
            look_at(text.iter().fold(ONES * u64::from(b' '), |word, &byte| word << 8 | u64::from(byte)).to_le_bytes())
        }
    }
    escaped & (ONES * 0x80) == 0 && (all & (ONES * 0x80) == 0 || str::from_utf8(text).is_ok())
}

pub(crate) fn put_string(out: &mut Vec<u8>, text: &[u8]) -> Result<(), NotUtf8> {
    if is_verbatim(text) {
        [b"\"", text, b"\""].iter().for_each(|piece| out.extend_from_slice(piece));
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
pub(crate) fn label(name: &str) -> String {
    format!("{}:", serde_json::Value::from(name))
}

/// Text that is JSON once it stands between the quotes that come with it, if any.
fn to_json(column: &Column, rows: &[usize], zone: &Zone, mut refuse: impl FnMut(usize)) -> (Column, &'static str) {
    let are_all_verbatim = || {
        let mut all = true;
        column.for_each(rows, |_, text| all &= text.is_none_or(is_verbatim));
        all
    };
    match column.kind {
        ColumnType::String if are_all_verbatim() => (column.clone(), "\""),
        ColumnType::String | ColumnType::Binary | ColumnType::Float | ColumnType::Double => {
            let write =
                |row, out: &mut Vec<u8>| put_value(out, column, row, zone).unwrap_or_else(|NotUtf8| refuse(row));
            (column.map_to_bytes(ColumnType::Json, write), "")
        }
        kind => (column.to_text(zone), if kind.is_time() { "\"" } else { "" }),
    }
}

/// Each of `len` rows of labelled columns as an object. NULLs are left out.
/// `refuse` is told the member and the row of each string that is not UTF-8.
pub(crate) fn objects(
    len: usize,
    labels: &[String],
    columns: &[Column],
    zone: &Zone,
    mut refuse: impl FnMut(usize, usize),
) -> BytesBuilder {
    let rows: Vec<usize> = (0..len).collect();
    let member = |(number, (label, column)): (usize, (&String, &Column))| {
        let (values, quote) = to_json(column, &rows, zone, |row| refuse(number, row));
        ([",", label, quote].concat(), values, quote)
    };
    let members: Vec<_> = labels.iter().zip(columns).enumerate().map(member).collect();

    // Every member follows a comma, and the first comma then becomes the brace.
    let mut lens = vec![1; len];
    for (before, values, after) in &members {
        values.for_each(&rows, |row, value| {
            lens[row] += value.map_or(0, |value| before.len() + value.len() + after.len())
        });
    }
    lens.iter_mut().for_each(|len| *len = (*len).max(2));
    let mut slots = Slots::new(&lens);
    for (before, values, after) in &members {
        values.for_each(&rows, |row, value| {
            if let Some(value) = value {
                slots.put(row, [before.as_bytes(), value, after.as_bytes()]);
            }
        });
    }
    lens.iter().enumerate().for_each(|(row, &len)| slots.put(row, [if len == 2 { b",}" } else { b"}" }]));
    let (mut objects, mut start) = (slots.filled(), 0);
    for len in lens {
        objects.data[start] = b'{';
        start += len;
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_of_any_strings_are_those_that_serde_writes() {
        const ODD: [&[u8]; 9] = [b"\"", b"\\", b"\n", b"\0", b"\x1f", b"\x7f", b"!#[]", "付".as_bytes(), b"\xa2"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = || {
                let mut text = vec![b'a'; random.usize(..20)];
                let at = random.usize(..=text.len());
                text.splice(at..at, ODD.get(random.usize(..20)).copied().unwrap_or_default().iter().copied());
                (random.u8(..4) > 0).then_some(text)
            };
            let values = [[text(), text()], [text(), text()]];
            let columns = values.each_ref().map(|rows| {
                let nulls = Some(rows.iter().map(Option::is_some).collect());
                let rows_of = Column { nulls, ..Column::all_null(ColumnType::String, 2) };
                rows_of.map_to_bytes(ColumnType::String, |row, out| out.extend(rows[row].iter().flatten()))
            });
            let (names, mut refused) = (["a", "\"b"], Vec::new());
            let made = objects(2, &names.map(label), &columns, &Zone::UNKNOWN, |_, row| refused.push(row));
            let made = made.finish(ColumnType::Json, None);
            for row in 0..2 {
                let members = names.iter().zip(&values).filter_map(|(name, rows)| Some((name, rows[row].clone()?)));
                let expected = members.map(|(name, text)| Some((*name, String::from_utf8(text).ok()?)));
                let expected = expected.collect::<Option<serde_json::Value>>().map(|object| object.to_string());
                let found = made.bytes(row).filter(|_| !refused.contains(&row));
                assert_eq!(found, expected.as_ref().map(String::as_bytes), "seed {seed}");
            }
        }
    }
}
