//! Functions of text. They count characters in a string and bytes in a binary value.

use std::io::Write;

use arrow_buffer::NullBuffer;

use crate::mapping::expression::{Arguments, Bound, Expr, Scope, text_of};
use crate::value::{BytesBuilder, Column, ColumnType};

const MAX_LEN: i64 = hfile_format::MAX_ROW_LEN as i64;

/// Splits into characters or, if `is_binary`, into bytes.
fn units(bytes: &[u8], is_binary: bool) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    bytes.chunk_by(move |_, next| !is_binary && next & 0xc0 == 0x80)
}

/// Applies `write` to each value's bytes, telling it whether they are binary. The type stays.
fn edit(value: Expr, write: impl Fn(&[u8], bool, &mut Vec<u8>) + Send + Sync + 'static) -> Bound {
    let is_binary = value.kind == ColumnType::Binary;
    Ok(value.each_to_bytes(if is_binary { ColumnType::Binary } else { ColumnType::String }, move |input, row, out| {
        write(input.bytes(row).unwrap_or_default(), is_binary, out);
        Ok(())
    }))
}

/// Hive's: counted from 1, where 0 means 1 too, and from the end if negative.
pub(super) fn substr(call: &mut Arguments) -> Bound {
    let (value, start) = (call.text()?, call.number(-(i32::MAX as i64)..=i32::MAX.into())?);
    let len = if call.has_more() { call.number(1..=i32::MAX.into())? } else { i32::MAX.into() } as usize;
    let first = move |count: usize| {
        if start < 0 { count.checked_add_signed(start as isize) } else { Some(start.max(1) as usize - 1) }
    };
    edit(value, move |bytes, is_binary, out| {
        if is_binary || bytes.is_ascii() {
            let rest = first(bytes.len()).and_then(|first| bytes.get(first..)).unwrap_or_default();
            out.extend_from_slice(&rest[..len.min(rest.len())]);
        } else if let Some(first) = first(units(bytes, false).count()) {
            out.extend(units(bytes, false).skip(first).take(len).flatten());
        }
    })
}

pub(super) fn reverse(call: &mut Arguments) -> Bound {
    edit(call.text()?, |bytes, is_binary, out| out.extend(units(bytes, is_binary).rev().flatten()))
}

/// A value that is too long makes a bad row. Hive cuts it, and so gives two values one key.
pub(super) fn pad<const ON_LEFT: bool>(call: &mut Arguments) -> Bound {
    let (value, len, padding) = (call.text()?, call.number(1..=MAX_LEN)? as usize, call.constant()?);
    if padding.is_empty() {
        return call.wrong("the padding is empty");
    }
    let is_binary = value.kind == ColumnType::Binary;
    let too_long = match ON_LEFT {
        true => "is longer than lpad() makes it; give a greater length, or cut it with substr()",
        false => "is longer than rpad() makes it; give a greater length, or cut it with substr()",
    };
    Ok(value.each_to_bytes(if is_binary { ColumnType::Binary } else { ColumnType::String }, move |input, row, out| {
        let bytes = input.bytes(row).unwrap_or_default();
        let missing = len.checked_sub(units(bytes, is_binary).count()).ok_or(too_long)?;
        let (before, after): (&[u8], &[u8]) = if ON_LEFT { (b"", bytes) } else { (bytes, b"") };
        out.extend_from_slice(before);
        out.extend(units(&padding, is_binary).cycle().take(missing).flatten());
        out.extend_from_slice(after);
        Ok(())
    }))
}

pub(super) fn change_case<const UPPER: bool>(call: &mut Arguments) -> Bound {
    Ok(call.text()?.each_to_bytes(ColumnType::String, |input, row, out| {
        match text_of(input, row)? {
            text if text.is_ascii() => {
                out.extend(
                    text.bytes().map(|byte| if UPPER { byte.to_ascii_uppercase() } else { byte.to_ascii_lowercase() }),
                );
            }
            text => out.extend_from_slice(if UPPER { text.to_uppercase() } else { text.to_lowercase() }.as_bytes()),
        }
        Ok(())
    }))
}

/// Spaces only, as in Hive.
pub(super) fn trim<const START: bool, const END: bool>(call: &mut Arguments) -> Bound {
    edit(call.text()?, |mut bytes, _, out| {
        while let (true, [b' ', rest @ ..]) = (START, bytes) {
            bytes = rest;
        }
        while let (true, [rest @ .., b' ']) = (END, bytes) {
            bytes = rest;
        }
        out.extend_from_slice(bytes);
    })
}

/// `ten` is the digit after 9, in upper or lower case. Without a table, many digits are made at once.
#[inline(always)]
pub(super) fn put_hex(out: &mut Vec<u8>, bytes: &[u8], ten: u8) {
    let digit = |half: u8| half + if half < 10 { b'0' } else { ten - 10 };
    let pair = |byte: u8| [digit(byte >> 4), digit(byte & 15)];
    let (chunks, rest) = bytes.as_chunks::<16>();
    for chunk in chunks {
        let mut pairs = [[0; 2]; 16];
        pairs.iter_mut().zip(chunk).for_each(|(digits, &byte)| *digits = pair(byte));
        out.extend_from_slice(pairs.as_flattened());
    }
    rest.iter().for_each(|&byte| out.extend_from_slice(&pair(byte)));
}

/// Upper case. An integer gives its value, and anything else its bytes.
pub(super) fn hex(call: &mut Arguments) -> Bound {
    let value = call.value()?;
    if value.kind.integer_width().is_some() {
        return Ok(value.each_to_bytes(ColumnType::String, |input, row, out| {
            write!(out, "{:X}", input.exact(row) as i64).or(Ok(()))
        }));
    }
    let text = call.binder.text(value).or_else(|problem| call.wrong(problem))?;
    Ok(text.each_to_bytes(ColumnType::String, |input, row, out| {
        put_hex(out, input.bytes(row).unwrap_or_default(), b'A');
        Ok(())
    }))
}

pub(super) fn unhex(call: &mut Arguments) -> Bound {
    Ok(call.text()?.each_to_bytes(ColumnType::Binary, |input, row, out| {
        for pair in input.bytes(row).unwrap_or_default().rchunks(2).rev() {
            let byte = pair.iter().try_fold(0, |byte, &digit| Some(byte << 4 | char::from(digit).to_digit(16)?));
            out.push(byte.ok_or("has a character that is not a hex digit")? as u8);
        }
        Ok(())
    }))
}

/// The text of the first argument that is not NULL.
pub(super) fn coalesce(call: &mut Arguments) -> Bound {
    let mut choices = vec![call.text()?, call.text()?];
    while call.has_more() {
        choices.push(call.text()?);
    }
    let kind = if choices.iter().any(|choice| choice.kind == ColumnType::Binary) {
        ColumnType::Binary
    } else {
        ColumnType::String
    };
    Ok(Expr::new(kind, "", move |scope| {
        let mut columns: Vec<Column> = Vec::new();
        for choice in &choices {
            // A fallback that cannot be computed harms only the rows that need it.
            let mut own = Scope { batch: scope.batch, faults: Default::default() };
            let column = choice.evaluate(&mut own);
            let needed = own.faults.iter().filter(|(row, _)| !columns.iter().any(|earlier| earlier.is_valid(*row)));
            needed.for_each(|(row, problem)| scope.faults.add(row, problem));
            columns.push(column);
        }
        let mut chosen = BytesBuilder::new(scope.batch.len, 16);
        let choose = |row| {
            let value = columns.iter().find_map(|column| column.bytes(row));
            chosen.data.extend_from_slice(value.unwrap_or_default());
            chosen.end_value();
            value.is_some()
        };
        let nulls: NullBuffer = (0..scope.batch.len).map(choose).collect();
        chosen.finish(kind, Some(nulls))
    }))
}
