//! NONE and ROW_INDEX_V1. A cell is: i32 key length, i32 value length, flat key, value.

use super::decoder::Current;
use super::{Delta, Layout, key_len, put_key_from};
use crate::Key;
use crate::error::Parsed;
use crate::wire::{Input, Output};

pub(crate) struct Plain;

impl Layout for Plain {
    #[inline(always)]
    fn put_first(out: &mut Output, key: &Key, value_len: usize) -> usize {
        out.len32(key_len(key));
        out.len32(value_len);
        put_key_from(out, key, 0)
    }

    #[inline(always)]
    fn put_next(out: &mut Output, key: &Key, value_len: usize, _: &Delta) -> usize {
        Self::put_first(out, key, value_len)
    }
}

pub(super) fn decode(input: &mut Input, cell: &mut Current) -> Parsed<()> {
    let (key_len, value_len) = (input.len32()?, input.len32()?);
    input.take(key_len)?.clone_into(&mut cell.key);
    cell.take_value(input, value_len)
}
