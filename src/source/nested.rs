//! Arrays, maps and structs as JSON text.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_schema::DataType;

use super::convert::{Converter, Form, StoredType};
use super::footer::VALUE_WEIGHT;
use super::guard::Decoded;
use crate::value::{Column, ColumnType, RowFaults, json, put_text};

/// About how many bytes these rows take as text, beyond a few for each. A dictionary can make that any number.
pub(super) fn weight(array: &dyn Array, rows: Range<usize>) -> u64 {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        DataType::BinaryView => array.as_binary_view().views()[rows].iter().map(|&view| u64::from(view as u32)).sum(),
        DataType::Binary => span(array.as_binary::<i32>().value_offsets()).len() as u64,
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let elements = span(list.value_offsets());
            VALUE_WEIGHT * elements.len() as u64 + weight(list.values(), elements)
        }
        DataType::Struct(fields) => {
            // One field alone is most often a wrapper, whose name is not written.
            let names: usize = fields.iter().map(|field| field.name().len().saturating_sub(8)).sum();
            let within = array.as_struct().columns().iter().map(|field| weight(field, rows.clone()));
            (names * rows.len()) as u64 + within.sum::<u64>()
        }
        _ => 0,
    }
}

fn rows_of(array: &dyn Array) -> Column {
    Column { nulls: array.nulls().cloned(), ..Column::all_null(ColumnType::Json, array.len()) }
}

impl Converter<'_> {
    pub(super) fn nested_to_json(
        &self,
        array: &ArrayRef,
        stored: &StoredType,
        faults: &mut RowFaults,
    ) -> Decoded<Column> {
        match array.as_list_opt() {
            Some(list) => self.list_to_json(list, stored, faults),
            None => self.struct_to_json(array.as_struct(), stored, faults),
        }
    }

    fn children(&self, arrays: &[ArrayRef], stored: &StoredType, faults: &mut RowFaults) -> Decoded<Vec<Column>> {
        arrays.iter().zip(&stored.children).map(|(array, stored)| self.as_stored(array, stored, faults)).collect()
    }

    fn struct_to_json(&self, array: &StructArray, stored: &StoredType, faults: &mut RowFaults) -> Decoded<Column> {
        let (rows, mut inner_faults) = (rows_of(array), RowFaults::default());
        let fields = self.children(array.columns(), stored, &mut inner_faults)?;
        let labels: Vec<String> = array.fields().iter().map(|field| json::label(field.name())).collect();
        let refuse = |_, row| inner_faults.add(row, json::NotUtf8);
        let objects = json::objects(rows.len, &labels, &fields, self.job_zone, refuse);
        inner_faults.iter().filter(|(row, _)| rows.is_valid(*row)).for_each(|(row, problem)| faults.add(row, problem));
        Ok(objects.finish(ColumnType::Json, rows.nulls))
    }

    /// A map too.
    fn list_to_json(&self, list: &ListArray, stored: &StoredType, faults: &mut RowFaults) -> Decoded<Column> {
        // A slice of a list still holds the elements of all rows.
        let offsets = list.value_offsets();
        let position = |offset: i32| (offset - offsets[0]) as usize;
        let elements = [list.values().slice(offsets[0] as usize, position(offsets[list.len()]))];
        let is_map = stored.form == Form::Map;
        let arrays = if is_map { elements[0].as_struct().columns() } else { &elements };
        let mut inner_faults = RowFaults::default();
        let children = self.children(arrays, stored, &mut inner_faults)?;
        let (keys, values) = (is_map.then(|| &children[0]), &children[children.len() - 1]);
        if let Some(keys) = keys.filter(|keys| keys.nulls.is_some()) {
            let problem = "holds a map with a NULL key, which JSON cannot carry";
            (0..keys.len).filter(|&at| !keys.is_valid(at)).for_each(|at| inner_faults.add(at, problem));
        }
        for (at, problem) in inner_faults.iter() {
            faults.add(offsets.partition_point(|&offset| position(offset) <= at) - 1, problem);
        }

        let brackets = if is_map { b"{}" } else { b"[]" };
        let (mut key, mut order) = (Vec::new(), Vec::new());
        let mut write = |row: usize, out: &mut Vec<u8>| -> Result<(), json::NotUtf8> {
            let entries = position(offsets[row])..position(offsets[row + 1]);
            out.push(brackets[0]);
            if let Some(keys) = keys {
                // Writers keep a map's entries in any order, and not the same one in Parquet as in ORC.
                order.clear();
                order.extend(entries.filter(|&at| keys.is_valid(at)));
                order.sort_by(|&a, &b| {
                    keys.scalar(a).zip(keys.scalar(b)).map_or(Ordering::Equal, |(a, b)| a.compare(&b))
                });
                for (i, &at) in order.iter().enumerate() {
                    out.extend((i > 0).then_some(b','));
                    key.clear();
                    put_text(&mut key, keys, at, self.job_zone);
                    json::put_string(out, &key)?;
                    out.push(b':');
                    json::put_value(out, values, at, self.job_zone)?;
                }
            } else {
                for (i, at) in entries.enumerate() {
                    out.extend((i > 0).then_some(b','));
                    json::put_value(out, values, at, self.job_zone)?;
                }
            }
            out.push(brackets[1]);
            Ok(())
        };
        Ok(rows_of(list).map_to_bytes(ColumnType::Json, |row, out| {
            write(row, out).unwrap_or_else(|problem| faults.add(row, problem))
        }))
    }
}
