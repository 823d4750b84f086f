//! What a table's descriptor says. Every setting in it is text.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::proto::{ColumnFamilySchema, Pair, TableSchema};
use crate::job::{BloomName, Codec, EncodingName, FamilySpec, LiveFamily};
use crate::size::Size;

/// HBase's way of saying that cells never expire.
const FOREVER: u64 = i32::MAX as u64;

fn text<'a>(pairs: impl IntoIterator<Item = &'a Pair>, name: &str) -> Option<&'a str> {
    str::from_utf8(&pairs.into_iter().find(|pair| pair.name == name.as_bytes())?.value).ok()
}

fn family_setting<'a>(schema: &'a ColumnFamilySchema, name: &str) -> Option<&'a str> {
    text(schema.attributes.iter().chain(&schema.configuration), name)
}

fn parsed<T: FromStr>(text: Option<&str>, default: T) -> Option<T> {
    text.map_or(Some(default), |text| text.parse().ok())
}

/// A setting that we cannot write is left out: HBase reads any file, and compaction converts it.
fn live_family(schema: &ColumnFamilySchema) -> LiveFamily {
    let get = |name| family_setting(schema, name);
    let settings = FamilySpec {
        compression: parsed(get("COMPRESSION"), Codec::None),
        encoding: parsed(get("DATA_BLOCK_ENCODING"), EncodingName::None),
        bloom: parsed(get("BLOOMFILTER"), BloomName::Row),
        bloom_prefix: get("RowPrefixBloomFilter.prefix_length").and_then(|len| len.parse().ok()),
        block_size: parsed(get("BLOCKSIZE"), Size(64 << 10)),
        // MIN_VERSIONS keeps a column's newest cell, however old.
        ttl: parsed(get("TTL"), FOREVER)
            .filter(|seconds| *seconds < FOREVER && parsed(get("MIN_VERSIONS"), 0) == Some(0)),
        ..FamilySpec::default()
    };
    LiveFamily { settings, is_encrypted: get("ENCRYPTION").is_some() }
}

pub(crate) struct Descriptor(pub(super) TableSchema);

impl Descriptor {
    pub(super) fn table_setting(&self, name: &str) -> Option<&str> {
        text(&self.0.attributes, name)
    }

    /// The family's own, or else the table's.
    pub fn setting(&self, family: &str, name: &str) -> Option<&str> {
        let schema = self.0.column_families.iter().find(|schema| schema.name == family.as_bytes());
        schema.and_then(|schema| family_setting(schema, name)).or_else(|| self.table_setting(name))
    }

    pub fn families(&self) -> BTreeMap<String, LiveFamily> {
        let family = |family: &ColumnFamilySchema| (String::from_utf8_lossy(&family.name).into(), live_family(family));
        self.0.column_families.iter().map(family).collect()
    }

    pub fn is_replicated(&self, family: &str) -> bool {
        self.setting(family, "REPLICATION_SCOPE").is_some_and(|scope| scope != "0")
    }

    /// A coprocessor's entry is `jar|class|priority|arguments`.
    pub fn is_phoenix_table(&self) -> bool {
        let coprocessors =
            self.0.attributes.iter().filter(|pair| pair.name.to_ascii_lowercase().starts_with(b"coprocessor$"));
        coprocessors
            .flat_map(|pair| pair.value.split(|&byte| byte == b'|'))
            .any(|part| part.trim_ascii().starts_with(b"org.apache.phoenix."))
    }

    /// Whether a write that leaves it to the table is in the WAL by the time it is confirmed.
    pub(super) fn syncs_wal(&self) -> bool {
        let durability = self.table_setting("DURABILITY").unwrap_or_default().to_uppercase();
        !["SKIP_WAL", "ASYNC_WAL"].contains(&durability.as_str())
    }
}
