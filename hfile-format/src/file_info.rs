//! The file's named properties: `PBUF`, then a length-delimited protobuf of pairs, sorted by name.

use std::collections::BTreeMap;

use prost::Message;

use crate::Key;
use crate::error::{Malformed, Parsed};

const MAGIC: &[u8] = b"PBUF";

pub(crate) mod name {
    pub const LAST_KEY: &str = "hfile.LASTKEY";
    pub const AVG_KEY_LEN: &str = "hfile.AVG_KEY_LEN";
    pub const AVG_VALUE_LEN: &str = "hfile.AVG_VALUE_LEN";
    pub const CREATE_TIME: &str = "hfile.CREATE_TIME_TS";
    pub const MAX_TAGS_LEN: &str = "hfile.MAX_TAGS_LEN";
    pub const TAGS_COMPRESSED: &str = "hfile.TAGS_COMPRESSED";
    pub const BIGGEST_KEY: &str = "hfile.KEY_OF_BIGGEST_CELL";
    pub const BIGGEST_LEN: &str = "hfile.LEN_OF_BIGGEST_CELL";
    pub const KEY_VALUE_VERSION: &str = "KEY_VALUE_VERSION";
    pub const MAX_MEMSTORE_TS: &str = "MAX_MEMSTORE_TS_KEY";
    pub const MAX_SEQUENCE_ID: &str = "MAX_SEQ_ID_KEY";
    pub const ENCODING: &str = "DATA_BLOCK_ENCODING";
    pub const BULKLOAD_TIME: &str = "BULKLOAD_TIMESTAMP";
    pub const BULKLOAD_TASK: &str = "BULKLOAD_SOURCE_TASK";
    pub const MAJOR_COMPACTION: &str = "MAJOR_COMPACTION_KEY";
    pub const EXCLUDE_FROM_MINOR: &str = "EXCLUDE_FROM_MINOR_COMPACTION";
    pub const TIME_RANGE: &str = "TIMERANGE";
    pub const EARLIEST_PUT: &str = "EARLIEST_PUT_TS";
    pub const BLOOM_TYPE: &str = "BLOOM_FILTER_TYPE";
    pub const BLOOM_PARAM: &str = "BLOOM_FILTER_PARAM";
    pub const LAST_BLOOM_KEY: &str = "LAST_BLOOM_KEY";
    pub const DELETE_FAMILY_COUNT: &str = "DELETE_FAMILY_COUNT";
    pub const SKIP_RESET_SEQUENCE_ID: &str = "SKIP_RESET_SEQ_ID";
    pub const COMPACTION_EVENT: &str = "COMPACTION_EVENT_KEY";
}

#[derive(Message)]
struct Pairs {
    #[prost(message, repeated, tag = "1")]
    pairs: Vec<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes = "vec", required, tag = "1")]
    name: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct TimeRange {
    #[prost(uint64, required, tag = "1")]
    from: u64,
    #[prost(uint64, required, tag = "2")]
    to: u64,
}

#[derive(Message)]
struct CompactionEvent {
    #[prost(bytes = "vec", repeated, tag = "1")]
    replaced: Vec<Vec<u8>>,
}

/// The named properties of a file.
#[derive(Clone, Debug, Default)]
pub struct FileInfo(BTreeMap<Vec<u8>, Vec<u8>>);

impl FileInfo {
    /// The value stored under `name`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    /// Every name and value, the values that HBase defines decoded and the others escaped.
    pub fn describe(&self) -> impl Iterator<Item = (String, String)> {
        use name::*;
        self.0.iter().map(|(name, value)| {
            let name = crate::Escaped(name).to_string();
            let decoded = match name.as_str() {
                LAST_KEY | BIGGEST_KEY => Key::parse(value).ok().map(|key| key.to_string()),
                TIME_RANGE => self.time_range().map(|(min, max)| format!("{min}..={max}")),
                TAGS_COMPRESSED | MAJOR_COMPACTION | EXCLUDE_FROM_MINOR => Some(self.flag(&name).to_string()),
                AVG_KEY_LEN | AVG_VALUE_LEN | CREATE_TIME | MAX_TAGS_LEN | BIGGEST_LEN | KEY_VALUE_VERSION
                | MAX_MEMSTORE_TS | MAX_SEQUENCE_ID | BULKLOAD_TIME | EARLIEST_PUT | BLOOM_PARAM
                | DELETE_FAMILY_COUNT => self.number(&name).map(|number| number.to_string()),
                _ => None,
            };
            (name, decoded.unwrap_or_else(|| crate::Escaped(value).to_string()))
        })
    }

    /// The lowest and highest timestamp, by which HBase skips the whole file.
    /// The lowest is 0 in a file with a marker for a whole column or family.
    pub fn time_range(&self) -> Option<(i64, i64)> {
        let value = self.get(name::TIME_RANGE)?;
        match (value.strip_prefix(MAGIC), value.as_chunks()) {
            (Some(message), _) => TimeRange::decode(message).ok().map(|range| (range.from as i64, range.to as i64)),
            (None, (&[min, max], [])) => Some((i64::from_be_bytes(min), i64::from_be_bytes(max))),
            _ => None,
        }
    }

    /// The lowest timestamp of a cell that is no marker, if the file has one and says so.
    pub fn earliest_put(&self) -> Option<i64> {
        self.number(name::EARLIEST_PUT).filter(|timestamp| *timestamp < i64::MAX)
    }

    /// The names of the files from which a compaction made this one.
    pub(crate) fn replaced_files(&self) -> Vec<Vec<u8>> {
        let message = self.get(name::COMPACTION_EVENT).and_then(|value| value.strip_prefix(MAGIC));
        message.and_then(|message| CompactionEvent::decode(message).ok()).map_or(Vec::new(), |event| event.replaced)
    }

    pub(crate) fn number(&self, name: &str) -> Option<i64> {
        let value = self.get(name)?;
        let narrow = || value.try_into().map(|bytes| i32::from_be_bytes(bytes).into());
        value.try_into().map(i64::from_be_bytes).or_else(|_| narrow()).ok()
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), Some([1..=255]))
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let pairs = self.0.clone().into_iter().map(|(name, value)| Pair { name, value }).collect();
        [MAGIC, &Pairs { pairs }.encode_length_delimited_to_vec()].concat()
    }

    pub(crate) fn parse(payload: &[u8]) -> Parsed<Self> {
        // Real file info is under a kilobyte plus three keys; parsed pairs take far more room than their bytes.
        const MAX_LEN: usize = 1 << 20;
        let message = payload.strip_prefix(MAGIC).filter(|message| message.len() <= MAX_LEN);
        let parsed = message.and_then(|message| Pairs::decode_length_delimited(message).ok());
        let pairs = parsed.ok_or(Malformed("the file info does not parse"))?.pairs;
        Ok(Self(pairs.into_iter().map(|pair| (pair.name, pair.value)).collect()))
    }
}
