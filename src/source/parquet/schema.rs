//! A file's schema: what each column means, and its bare layout, which is all that the library is told.
//!
//! Given the annotations, the library would refuse whole files for one column, strings that are not UTF-8,
//! old layouts of lists and NULL keys, and would cut INT96 to the years 1677 to 2262 or to microseconds.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use super::metadata::{Annotation, Element};
use crate::source::convert::{Form, StoredType};
use crate::source::footer::MAX_NESTING;
use crate::source::guard::{Decoded, Undecodable};
use crate::source::writers::Habits;
use crate::value::ColumnType;

pub(super) struct Field {
    pub element: Element,
    pub children: Vec<Field>,
    /// Its chunks in each row group.
    pub leaves: Range<usize>,
}

impl Field {
    /// The root, from all of the elements.
    pub fn tree(elements: Vec<Element>) -> Decoded<Self> {
        let mut elements = elements.into_iter();
        let root = Self::next(&mut elements, 0, 0)?;
        if elements.len() > 0 { Err("its schema has more than one root".into()) } else { Ok(root) }
    }

    fn next(elements: &mut impl Iterator<Item = Element>, first_leaf: usize, depth: usize) -> Decoded<Self> {
        // A list or a map takes two levels.
        if depth > 2 * MAX_NESTING + 1 {
            return Err(Undecodable::too_deep());
        }
        let element = elements.next().ok_or("its schema is cut short")?;
        let (mut children, mut end) = (Vec::new(), first_leaf + usize::from(depth > 0 && element.physical.is_some()));
        for _ in 0..element.children {
            let child = Self::next(elements, end, depth + 1)?;
            end = child.leaves.end;
            children.push(child);
        }
        Ok(Self { element, children, leaves: first_leaf..end })
    }

    fn is_repeated(&self) -> bool {
        self.element.repetition == Repetition::REPEATED
    }

    /// The length of each leaf's values, where that is fixed.
    pub fn fixed_lens(&self, out: &mut Vec<u64>) {
        out.extend((self.children.is_empty() && !self.leaves.is_empty()).then_some(self.element.len.max(0) as u64));
        self.children.iter().for_each(|child| child.fixed_lens(out));
    }

    /// Whether the library turns its bytes into numbers, which is quicker than doing so afterwards.
    fn is_short_decimal(&self) -> bool {
        matches!(self.element.annotation, Annotation::Decimal { .. }) && (1..=16).contains(&self.element.len)
    }

    /// The library makes a struct of each group, and a list of each repeated field.
    pub fn layout(&self) -> Decoded<TypePtr> {
        let Element { name, physical, len, repetition, annotation, .. } = &self.element;
        let Some(physical) = *physical else {
            let fields = self.children.iter().map(Self::layout).collect::<Decoded<_>>()?;
            return Ok(Type::group_type_builder(name).with_repetition(*repetition).with_fields(fields).build()?.into());
        };
        let plain = |physical| Type::primitive_type_builder(name, physical).with_repetition(*repetition);
        let builder = match (physical, *annotation) {
            (Physical::INT96, _) => plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12),
            _ if self.is_short_decimal() => {
                let decimal = plain(physical).with_length(*len).with_converted_type(ConvertedType::DECIMAL);
                decimal.with_precision(1).with_scale(0)
            }
            (Physical::FIXED_LEN_BYTE_ARRAY, _) => plain(physical).with_length(*len),
            (_, Annotation::Integer { bits, is_signed }) => {
                plain(physical).with_converted_type(match (bits, is_signed) {
                    (8, true) => ConvertedType::INT_8,
                    (16, true) => ConvertedType::INT_16,
                    (8, false) => ConvertedType::UINT_8,
                    (16, false) => ConvertedType::UINT_16,
                    (32, false) => ConvertedType::UINT_32,
                    (64, false) => ConvertedType::UINT_64,
                    _ => ConvertedType::NONE,
                })
            }
            _ => plain(physical),
        };
        Ok(Arc::new(builder.build()?))
    }

    /// How to read the arrays of [`Self::layout`].
    pub fn stored(&self, habits: &Habits) -> StoredType {
        let value = self.value(habits);
        if self.is_repeated() { StoredType::nested(Form::Plain, vec![value]) } else { value }
    }

    /// One value of it, even if it is repeated.
    fn value(&self, habits: &Habits) -> StoredType {
        let wrapped = |inner| StoredType::nested(Form::Wrapper, vec![inner]);
        let fields = |group: &Self| group.children.iter().map(|child| child.stored(habits)).collect();
        let list_of_only_field = |group: &Self| {
            wrapped(StoredType::nested(Form::Plain, vec![StoredType::nested(Form::Wrapper, fields(group))]))
        };
        match (self.element.annotation, &self.children[..]) {
            (_, []) => self.leaf(habits),
            (Annotation::None, _) => StoredType::nested(Form::Plain, fields(self)),
            (Annotation::List, [items]) if items.is_repeated() => match &items.children[..] {
                // The specification's rules for telling today's three levels from the two of older writers.
                [only]
                    if !only.is_repeated()
                        && items.element.name != "array"
                        && items.element.name.strip_suffix("_tuple") != Some(&self.element.name) =>
                {
                    list_of_only_field(items)
                }
                _ => wrapped(items.stored(habits)),
            },
            (Annotation::Map, [entries]) if entries.is_repeated() && entries.children.len() == 2 => {
                wrapped(StoredType::nested(Form::Map, fields(entries)))
            }
            // A map with no values is a list of its keys.
            (Annotation::Map, [keys]) if keys.is_repeated() && keys.children.len() == 1 => list_of_only_field(keys),
            _ => StoredType::plain(ColumnType::Unsupported),
        }
    }

    fn leaf(&self, habits: &Habits) -> StoredType {
        use ColumnType::*;
        use Physical::*;
        let dated = |kind, form, dating| StoredType { dating, ..StoredType::new(kind, form) };
        let Some(physical) = self.element.physical else { return StoredType::plain(Unsupported) };
        let is_bytes = physical == BYTE_ARRAY || self.element.len > 0;
        let kind = match (physical, self.element.annotation) {
            (_, Annotation::AlwaysNull) => Void,
            (BOOLEAN, Annotation::None) => Boolean,
            (INT32, Annotation::None) => Int,
            (INT64, Annotation::None) => BigInt,
            (FLOAT, Annotation::None) => Float,
            (DOUBLE, Annotation::None) => Double,
            (_, Annotation::Integer { bits, is_signed }) => match (physical, bits, is_signed) {
                (INT32, 8, true) => TinyInt,
                (INT32, 16, true) | (INT32, 8, false) => SmallInt,
                (INT32, 32, true) | (INT32, 16, false) => Int,
                (INT64, 64, true) | (INT32, 32, false) => BigInt,
                (INT64, 64, false) => Decimal { precision: 20, scale: 0 },
                _ => Unsupported,
            },
            (_, Annotation::Decimal { precision, scale }) if is_bytes || matches!(physical, INT32 | INT64) => {
                let digits = precision.try_into().ok().zip(scale.try_into().ok());
                let kind = digits.and_then(|(precision, scale)| ColumnType::decimal(precision, scale));
                let form = if is_bytes && !self.is_short_decimal() { Form::BigEndian } else { Form::Plain };
                return StoredType::new(kind.unwrap_or(Unsupported), form);
            }
            (INT32, Annotation::Date) => return dated(Date, Form::Plain, habits.dates),
            (INT96, Annotation::None) => {
                return dated(if habits.int96_is_wall_clock { Timestamp } else { Instant }, Form::Int96, habits.times);
            }
            (INT64, Annotation::Timestamp { nanos, is_instant: true }) => {
                return dated(Instant, Form::Ticks(nanos), habits.int64_instants);
            }
            (INT64, Annotation::Timestamp { nanos, .. }) => return StoredType::new(Timestamp, Form::Ticks(nanos)),
            (BYTE_ARRAY, Annotation::None) if habits.bytes_are_text => String,
            (_, Annotation::Text) if is_bytes => String,
            (_, Annotation::None | Annotation::Bytes) if is_bytes => Binary,
            _ => Unsupported,
        };
        StoredType::plain(kind)
    }
}
