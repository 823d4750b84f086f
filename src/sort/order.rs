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
fn position(entry: u128) -> usize {
    entry as u32 as usize
}

#[inline(always)]
fn are_tied(a: u128, b: u128) -> bool {
    a >> 32 == b >> 32
}

/// Records on their way into order. Each gets its entry as it is added, while its key is in the cache.
#[derive(Default)]
pub(super) struct Unsorted<'r> {
    /// The leading bytes that all keys are known to share.
    skip: usize,
    records: Vec<Record<'r>>,
    entries: Vec<u128>,
    follows_previous: Vec<bool>,
}

impl<'r> Unsorted<'r> {
    pub fn new(skip: usize, capacity: usize) -> Self {
        let (records, entries) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        Self { skip, records, entries, follows_previous: Vec::with_capacity(capacity) }
    }

    /// `follows_previous` says that it is known to sort after the record added before it.
    #[inline(always)]
    pub fn push(&mut self, record: Record<'r>, follows_previous: bool) {
        self.entries.push(entry(record.key(), self.skip, self.records.len()));
        self.records.push(record);
        self.follows_previous.push(follows_previous);
    }

    /// For records in no known order. Neighbours that tie are compared now, while both are in the cache.
    #[inline(always)]
    pub fn push_any(&mut self, record: Record<'r>) {
        let own = entry(record.key(), self.skip, 0);
        let previous = self.entries.last().filter(|&&last| are_tied(last, own)).and(self.records.last());
        self.push(record, previous.is_some_and(|previous| previous.compare(record).is_lt()));
    }

    /// All parts must skip the same bytes.
    pub fn joined(parts: Vec<Self>) -> Self {
        let len: usize = parts.iter().map(|part| part.records.len()).sum();
        let mut parts = parts.into_iter();
        let mut all = parts.next().unwrap_or_default();
        all.records.reserve_exact(len - all.records.len());
        all.entries.reserve_exact(len - all.entries.len());
        for part in parts {
            all.entries.extend(part.entries.iter().map(|entry| entry + all.records.len() as u128));
            all.records.extend(part.records);
            all.follows_previous.extend(part.follows_previous);
        }
        all
    }

    /// If `shared`, the pool's other threads help.
    pub fn sorted(mut self, shared: bool) -> Vec<Record<'r>> {
        let input = Input { records: &self.records, follows_previous: &self.follows_previous };
        if input.is_known_in_order(&self.entries) {
            return self.records;
        }
        sort_entries(input, &mut self.entries, self.skip, 0, shared);
        let record = |&entry: &u128| self.records[position(entry)];
        if shared {
            self.entries.par_iter().with_min_len(WORTH_SHARING).map(record).collect()
        } else {
            self.entries.iter().map(record).collect()
        }
    }
}

#[derive(Clone, Copy)]
struct Input<'a> {
    records: &'a [Record<'a>],
    follows_previous: &'a [bool],
}

impl Input<'_> {
    /// Ties are mostly neighbours in one stretch, and their records then need not be fetched.
    #[inline(always)]
    fn is_known_in_order(self, entries: &[u128]) -> bool {
        entries.array_windows().all(|&[a, b]| position(a) + 1 == position(b) && self.follows_previous[position(b)])
    }
}

/// Sorts entries that were made from `skip` on, and then those that tie.
fn sort_entries(input: Input, entries: &mut [u128], skip: usize, round: usize, shared: bool) {
    let tied = |a: &u128, b: &u128| are_tied(*a, *b);
    let untie = |group: &mut [u128]| match (group[0] >> 32) as u8 as usize {
        _ if input.is_known_in_order(group) => {}
        ..=KEY_BYTES => sort_tied(input, group, skip, MAX_ROUNDS, shared),
        _ => sort_tied(input, group, skip + KEY_BYTES, round + 1, shared),
    };
    if shared && entries.len() >= WORTH_SHARING {
        sort_shared(entries);
        entries.par_chunk_by_mut(tied).for_each(untie);
    } else {
        entries.sort_unstable();
        entries.chunk_by_mut(tied).for_each(untie);
    }
}

fn sort_tied(input: Input, entries: &mut [u128], known_equal: usize, round: usize, shared: bool) {
    let record = |entry: &u128| input.records[position(*entry)];
    let shared = shared && entries.len() >= WORTH_SHARING;
    if entries.len() <= FEW || round == MAX_ROUNDS {
        let by_record = |a: &u128, b: &u128| record(a).compare(record(b));
        return if shared { entries.par_sort_unstable_by(by_record) } else { entries.sort_unstable_by(by_record) };
    }

    let first = &record(&entries[0]).key()[known_equal..];
    let common = |part: &[u128]| {
        let shorten = |len: usize, entry| common_prefix_len(&first[..len], &record(entry).key()[known_equal..]);
        part.iter().fold(first.len(), shorten)
    };
    // Skipping a byte or two is not worth a pass over all records.
    let is_worth_skipping = common(&[entries[entries.len() / 2], entries[entries.len() - 1]]) > 2;
    let skip = match (is_worth_skipping, shared) {
        (false, _) => known_equal,
        (true, false) => known_equal + common(entries),
        (true, true) => known_equal + entries.par_chunks(WORTH_SHARING).map(common).min().unwrap_or(0),
    };
    let rekey = |slot: &mut u128| *slot = entry(record(slot).key(), skip, position(*slot));
    if shared {
        entries.par_iter_mut().with_min_len(WORTH_SHARING).for_each(rekey);
    } else {
        entries.iter_mut().for_each(rekey);
    }
    sort_entries(input, entries, skip, round, shared);
}

/// Halves by rank until every thread has a part: the standard sort is about twice as quick as rayon's.
fn sort_shared(entries: &mut [u128]) {
    if entries.len() < 2 * WORTH_SHARING || entries.is_sorted() {
        return entries.sort_unstable();
    }
    let (low, _, high) = entries.select_nth_unstable(entries.len() / 2);
    rayon::join(|| sort_shared(low), || sort_shared(high));
}
