//! The rows of a build that a load does not write, at a bit a row: those that are there already, and those to keep.

use std::collections::{BTreeMap, btree_map};
use std::iter::Peekable;

use arrow_buffer::BooleanBuffer;

use crate::EscapedBytes;

/// Neighbouring rows of one file.
enum Segment {
    All(usize),
    Some(BooleanBuffer),
}

/// Of one family, by the first key of each segment.
#[derive(Default)]
pub(super) struct LeftOut(BTreeMap<EscapedBytes, Segment>);

impl LeftOut {
    /// `rows` follow each other in one file, each with whether it is left out.
    pub fn add(&mut self, rows: &[(&[u8], bool)]) {
        let segment = match rows.iter().filter(|(_, is_left_out)| *is_left_out).count() {
            0 => return,
            all if all == rows.len() => Segment::All(all),
            _ => Segment::Some(rows.iter().map(|(_, is_left_out)| *is_left_out).collect()),
        };
        self.0.insert(EscapedBytes(rows[0].0.into()), segment);
    }

    /// For the rows from `start` on, which must be where a file or a checked range starts.
    pub fn cursor(&self, start: &EscapedBytes) -> Cursor<'_> {
        Cursor { later: self.0.range(start.clone()..).peekable(), current: None, position: 0 }
    }
}

pub(super) struct Cursor<'a> {
    later: Peekable<btree_map::Range<'a, EscapedBytes, Segment>>,
    current: Option<&'a Segment>,
    position: usize,
}

impl Cursor<'_> {
    /// To be asked of each of the family's rows in turn. Whole files may be passed over.
    pub fn is_left_out(&mut self, key: &[u8]) -> bool {
        self.position += 1;
        while let Some((first, segment)) = self.later.next_if(|(first, _)| ***first <= *key) {
            (self.current, self.position) = ((**first == *key).then_some(segment), 0);
        }
        match self.current {
            Some(Segment::All(rows)) => self.position < *rows,
            Some(Segment::Some(bits)) => self.position < bits.len() && bits.value(self.position),
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_gives_back_what_was_added_whichever_files_it_passes_over() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let keys: Vec<[u8; 2]> = (0..300_u16).map(u16::to_be_bytes).collect();
            let share = [0.0, 0.05, 0.5, 0.95, 1.0][seed as usize % 5];
            let rows: Vec<(&[u8], bool)> = keys.iter().map(|key| (&key[..], random.f64() < share)).collect();
            let (files, mut left_out) = (rows.chunks(random.usize(1..80)), LeftOut::default());
            files.clone().flat_map(|file| file.chunks(random.usize(1..30))).for_each(|segment| left_out.add(segment));
            let mut cursor = left_out.cursor(&EscapedBytes::default());
            for (key, is_left_out) in files.filter(|_| random.bool()).flatten() {
                assert_eq!(cursor.is_left_out(key), *is_left_out, "seed {seed}");
            }
        }
    }
}
