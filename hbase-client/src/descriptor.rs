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

    /// The classes of the table's own coprocessors. An entry is `jar|class|priority|arguments`.
    pub(crate) fn coprocessors(&self) -> impl Iterator<Item = String> {
        let entries =
            self.0.attributes.iter().filter(|pair| pair.name.to_ascii_lowercase().starts_with(b"coprocessor$"));
        entries.map(|pair| {
            let class = pair.value.split(|&byte| byte == b'|').nth(1).unwrap_or(&pair.value);
            String::from_utf8_lossy(class.trim_ascii()).into()
        })
    }

    pub fn is_phoenix_table(&self) -> bool {
        self.coprocessors().any(|class| class.starts_with("org.apache.phoenix."))
    }

    /// Whether a write that leaves it to the table is in the WAL by the time it is confirmed.
    pub(crate) fn syncs_wal(&self) -> bool {
        let durability = self.table_setting("DURABILITY").unwrap_or_default().to_uppercase();
        !["SKIP_WAL", "ASYNC_WAL"].contains(&durability.as_str())
    }
}
