//! The columns that many rows have, checked and compared with each other once.

use super::row_writer::Pending;
use crate::error::{Error, Result};
use crate::guided::column_tag;
use crate::wire::{Padded, common_prefix_len};
use crate::{CellKind, Escaped};

/// A family's qualifiers in order, for [`BlockEncoder::append_values`](crate::BlockEncoder::append_values).
pub struct Qualifiers(Vec<Qualifier>);

struct Qualifier {
    /// The name, and [`Padded::STRIDE`] more bytes.
    padded: Box<[u8]>,
    /// The leading bytes that it shares with the one before.
    shared: usize,
    tag: u32,
}

impl Qualifiers {
    /// Each name must sort after the one before it.
    pub fn new(names: &[&[u8]]) -> Result<Self> {
        if let Some([before, after]) = names.array_windows().find(|[before, after]| before >= after) {
            let (before, after) = (Escaped(before), Escaped(after));
            return Err(Error::Invalid(format!("the qualifier {after} does not sort after {before}")));
        }
        let prepare = |(name, before): (&&[u8], &&[u8])| Qualifier {
            padded: [name, &[0; Padded::STRIDE][..]].concat().into(),
            shared: common_prefix_len(before, name),
            tag: column_tag(name),
        };
        Ok(Self(names.iter().zip([&&[][..]].into_iter().chain(names)).map(prepare).collect()))
    }

    #[inline(always)]
    pub(super) fn puts<V>(&self, timestamp: i64, values: V) -> Puts<'_, V> {
        Puts { qualifiers: self.0.iter(), timestamp, values }
    }
}

/// A cell for each value that is not NULL.
pub(super) struct Puts<'q, V> {
    qualifiers: std::slice::Iter<'q, Qualifier>,
    timestamp: i64,
    values: V,
}

impl<'a, V: Iterator<Item = Option<Padded<'a>>>> Iterator for Puts<'a, V> {
    type Item = Pending<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Pending<'a>> {
        // Two sorted names share the least that any neighbours between them do.
        let mut shared = usize::MAX;
        loop {
            let Qualifier { padded, shared: with_neighbour, tag } = self.qualifiers.next()?;
            shared = shared.min(*with_neighbour);
            if let Some(value) = self.values.next()? {
                let qualifier = Padded::new(padded, padded.len().wrapping_sub(Padded::STRIDE))?;
                let (timestamp, kind) = (self.timestamp, CellKind::Put);
                return Some(Pending { qualifier, tag: *tag, timestamp, kind, value, shared });
            }
        }
    }
}
