//! Puts records in order by sorting small integers in their place.
//!
//! An entry is 11 bytes of key from after the prefix that all share, how much of the key was left,
//! and the record's position. Entries that tie are made again from further into their keys.

use hfile_format::common_prefix_len;
use rayon::prelude::*;

use super::Record;

const KEY_BYTES: usize = 11;
/// Below this, comparing the records themselves is quicker.
const FEW: usize = 12;
/// Past this many rounds, keys are prefixes of one another, and comparing bounds the work.
const MAX_ROUNDS: usize = 6;
const WORTH_SHARING: usize = 4096;

#[inline(always)]
fn entry(key: &[u8], skip: usize, position: usize) -> u128 {
    let rest = &key[skip..];
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    u128::from_be_bytes(bytes) >> 40 << 40 | (rest.len().min(KEY_BYTES + 1) as u128) << 32 | position as u128
}

#[inline(always)]
pub(super) fn position(entry: u128) -> usize {
    entry as u32 as usize
}

/// Fills `entries` so that their [`position`]s list `records` in order.
pub(super) fn sort(records: &[Record], entries: &mut Vec<u128>) {
    fill(Input { records, follows_previous: &[] }, entries, false);
}

/// As [`sort`], for stretches that are in order already, and with the help of the pool's other threads.
pub(super) fn merge(records: &[Record], follows_previous: &[bool], entries: &mut Vec<u128>) {
    fill(Input { records, follows_previous }, entries, true);
}

#[derive(Clone, Copy)]
struct Input<'a> {
    records: &'a [Record<'a>],
    /// Whether a record is known to sort after the one before it. It may be empty.
    follows_previous: &'a [bool],
}

impl Input<'_> {
    /// What the two ends of a stretch share, all of it does.
    fn ends_a_stretch(self, position: usize) -> bool {
        self.follows_previous.get(position..position + 2) != Some(&[true, true])
    }

    /// Ties are mostly neighbours in one stretch, and their records then need not be fetched.
    fn is_known_in_order(self, entries: &[u128]) -> bool {
        entries.windows(2).all(|pair| {
            position(pair[0]) + 1 == position(pair[1]) && self.follows_previous.get(position(pair[1])) == Some(&true)
        })
    }
}

fn fill(input: Input, entries: &mut Vec<u128>, shared: bool) {
    entries.clear();
    entries.extend(0..input.records.len() as u128);
    sort_from(input, entries, 0, 0, shared);
}

fn sort_from(input: Input, entries: &mut [u128], known_equal: usize, round: usize, shared: bool) {
    if input.is_known_in_order(entries) {
        return;
    }
    let record = |entry: &u128| input.records[position(*entry)];
    let shared = shared && entries.len() >= WORTH_SHARING;
    if entries.len() <= FEW || round == MAX_ROUNDS {
        let by_record = |a: &u128, b: &u128| record(a).compare(record(b));
        return if shared { entries.par_sort_unstable_by(by_record) } else { entries.sort_unstable_by(by_record) };
    }

    let first = &record(&entries[0]).key()[known_equal..];
    let common = |part: &[u128]| {
        let shorten = |len: usize, entry| common_prefix_len(&first[..len], &record(entry).key()[known_equal..]);
        part.iter().filter(|entry| round > 0 || input.ends_a_stretch(position(**entry))).fold(first.len(), shorten)
    };
    // Skipping a byte or two is not worth a pass over all records.
    let is_worth_skipping = common(&[entries[entries.len() / 2], entries[entries.len() - 1]]) > 2;
    let common = |part: &[u128]| if is_worth_skipping { common(part) } else { 0 };
    let rekey = |skip: usize| move |slot: &mut u128| *slot = entry(record(slot).key(), skip, position(*slot));
    let tied = |a: &u128, b: &u128| a >> 32 == b >> 32;
    let untie = |skip: usize| {
        move |group: &mut [u128]| match (group.len(), (group[0] >> 32) as u8 as usize) {
            (1, _) => {}
            (_, ..=KEY_BYTES) => sort_from(input, group, skip, MAX_ROUNDS, shared),
            _ => sort_from(input, group, skip + KEY_BYTES, round + 1, shared),
        }
    };
    if shared {
        let skip = known_equal + entries.par_chunks(WORTH_SHARING).map(common).min().unwrap_or(0);
        entries.par_iter_mut().with_min_len(WORTH_SHARING).for_each(rekey(skip));
        sort_shared(entries);
        entries.par_chunk_by_mut(tied).for_each(untie(skip));
    } else {
        let skip = known_equal + common(entries);
        entries.iter_mut().for_each(rekey(skip));
        entries.sort_unstable();
        entries.chunk_by_mut(tied).for_each(untie(skip));
    }
}

/// Halves by rank until every thread has a part: the standard sort is about twice as quick as rayon's.
fn sort_shared(entries: &mut [u128]) {
    if entries.len() < 2 * WORTH_SHARING || entries.is_sorted() {
        return entries.sort_unstable();
    }
    let (low, _, high) = entries.select_nth_unstable(entries.len() / 2);
    rayon::join(|| sort_shared(low), || sort_shared(high));
}
