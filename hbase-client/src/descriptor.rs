//! What a table's descriptor says. Every setting in it is text.

use crate::proto::{Pair, TableSchema};

fn text<'a>(pairs: impl IntoIterator<Item = &'a Pair>, name: &str) -> Option<&'a str> {
    str::from_utf8(&pairs.into_iter().find(|pair| pair.name == name.as_bytes())?.value).ok()
}

pub struct Descriptor(pub(crate) TableSchema);

impl Descriptor {
    pub fn table_setting(&self, name: &str) -> Option<&str> {
        text(&self.0.attributes, name)
    }

    pub fn family_setting(&self, family: &str, name: &str) -> Option<&str> {
        let schema = self.0.column_families.iter().find(|schema| schema.name == family.as_bytes())?;
        text(schema.attributes.iter().chain(&schema.configuration), name)
    }

    /// The family's own, or else the table's.
    pub fn setting(&self, family: &str, name: &str) -> Option<&str> {
        self.family_setting(family, name).or_else(|| self.table_setting(name))
    }

    pub fn family_names(&self) -> impl Iterator<Item = String> {
        self.0.column_families.iter().map(|family| String::from_utf8_lossy(&family.name).into())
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
    pub(crate) fn syncs_wal(&self) -> bool {
        let durability = self.table_setting("DURABILITY").unwrap_or_default().to_uppercase();
        !["SKIP_WAL", "ASYNC_WAL"].contains(&durability.as_str())
    }
}
