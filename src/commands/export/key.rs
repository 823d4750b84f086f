//! Reads the columns that no cell stores back out of a rowkey, where the key fits its template in just one way.

use serde::{Deserialize, Serialize};

use super::columns::{OutputColumn, StoredAs};
use crate::mapping::{Template, Term};

/// A key full of separators could take hours to try in every way.
const MAX_TRIES: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(Vec<u8>),
    /// So many digits of a hash.
    Hash(usize),
    /// What the cell in this slot holds too, if the row has it.
    Stored(usize),
    /// The value of the output column at this position.
    Wanted(usize),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct KeyPattern(Vec<Piece>);

#[derive(Debug, PartialEq)]
pub(super) enum Misfit {
    NoWay,
    SeveralWays,
}

impl KeyPattern {
    /// `None` unless each of `wanted` stands whole in the key, and text stands between any two values.
    pub fn of(template: &Template, columns: &[OutputColumn], wanted: &[String]) -> Option<Self> {
        let piece = |term: &Term| match term {
            Term::Text(text) => Piece::Text(text.clone()),
            Term::Call(..) => term.hex_digits().map_or(Piece::Unknown, |digits| Piece::Hash(digits as usize)),
            Term::Column(name) => match columns.iter().position(|column| column.name == name.to_lowercase()) {
                Some(at) if wanted.contains(&columns[at].name) => Piece::Wanted(at),
                Some(at) if columns[at].stored_as == StoredAs::Text => Piece::Stored(columns[at].slot),
                _ => Piece::Unknown,
            },
        };
        let pieces: Vec<Piece> = template.parts.iter().map(|part| piece(&part.term)).collect();
        let has =
            |name: &String| pieces.iter().any(|piece| matches!(piece, Piece::Wanted(at) if columns[*at].name == *name));
        let is_open = |piece: &&Piece| matches!(piece, Piece::Wanted(_) | Piece::Unknown);
        let are_apart =
            pieces.split(|piece| matches!(piece, Piece::Text(_))).all(|run| run.iter().filter(is_open).count() < 2);
        (wanted.iter().all(has) && are_apart).then_some(Self(pieces))
    }

    /// Fills the wanted columns' slots. `is_value` says whether bytes are of a column's type.
    pub fn split<'r>(
        &self,
        key: &'r [u8],
        columns: &[OutputColumn],
        slots: &mut [Option<&'r [u8]>],
        is_value: &mut dyn FnMut(&OutputColumn, &[u8]) -> bool,
    ) -> Result<(), Misfit> {
        let mut search = Search { columns, slots, is_value, tries: 0 };
        match search.ways(&self.0, key) {
            0 if search.tries <= MAX_TRIES => Err(Misfit::NoWay),
            1 if search.tries <= MAX_TRIES => Ok(()),
            _ => Err(Misfit::SeveralWays),
        }
    }
}

struct Search<'a, 'r> {
    columns: &'a [OutputColumn],
    slots: &'a mut [Option<&'r [u8]>],
    is_value: &'a mut dyn FnMut(&OutputColumn, &[u8]) -> bool,
    tries: usize,
}

impl<'r> Search<'_, 'r> {
    /// In how many ways `key` is made of `pieces`, up to two. If in one, the slots have its values.
    fn ways(&mut self, pieces: &[Piece], key: &'r [u8]) -> usize {
        let Some((piece, later)) = pieces.split_first() else { return key.is_empty().into() };
        let rest = match piece {
            Piece::Text(text) => key.strip_prefix(&text[..]),
            Piece::Hash(digits) => key.get(*digits..),
            Piece::Stored(slot) if let Some(value) = self.slots[*slot] => key.strip_prefix(value),
            _ => return self.ways_to_end(piece, later, key),
        };
        rest.map_or(0, |rest| self.ways(later, rest))
    }

    /// For a piece of any length.
    fn ways_to_end(&mut self, piece: &Piece, later: &[Piece], key: &'r [u8]) -> usize {
        let (column, mut ways) = (if let Piece::Wanted(at) = piece { Some(&self.columns[*at]) } else { None }, 0);
        for len in if later.is_empty() { key.len() } else { 0 }..=key.len() {
            let (value, rest) = key.split_at(len);
            if matches!(later.first(), Some(Piece::Text(text)) if !rest.starts_with(text)) {
                continue;
            }
            self.tries += 1;
            if ways > 1 || self.tries > MAX_TRIES {
                break;
            }
            if column.is_none_or(|column| (self.is_value)(column, value))
                && let found @ 1.. = self.ways(later, rest)
            {
                ways += found;
                column.inspect(|column| self.slots[column.slot] = Some(value));
            }
        }
        ways
    }
}
