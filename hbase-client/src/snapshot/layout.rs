//! Where HBase keeps a table's files under `hbase.rootdir`, and what their names mean.

use hfilegen_base::TableName;
use hfilegen_fs::FsPath;
use md5::{Digest, Md5};

/// The start key of the region in name only whose directory holds a table's MOB files.
pub(super) const MOB_REGION_START: &[u8] = b".mob";

pub(super) fn table_name(namespace: &str, name: &str) -> Option<TableName> {
    if namespace == "default" { name.parse() } else { format!("{namespace}:{name}").parse() }.ok()
}

/// As HBase spells it, without the default namespace.
pub(super) fn full_name(table: &TableName) -> String {
    match table.parts() {
        ("default", name) => name.into(),
        _ => table.to_string(),
    }
}

pub(super) fn snapshot_dir(root: &FsPath, name: &str) -> FsPath {
    root.join(".hbase-snapshot").join(name)
}

pub(super) fn table_dir(root: &FsPath, table: &TableName) -> FsPath {
    let (namespace, name) = table.parts();
    root.join("data").join(namespace).join(name)
}

pub(super) fn region_name(table: &TableName, start_key: &[u8], region_id: u64) -> String {
    let digest =
        Md5::digest([full_name(table).as_bytes(), b",", start_key, format!(",{region_id}").as_bytes()].concat());
    format!("{:032x}", u128::from_be_bytes(digest.into()))
}

/// The HFile that a name in a store stands for.
#[derive(Debug, PartialEq)]
pub(super) struct Location {
    table: TableName,
    region: String,
    file: String,
}

impl Location {
    /// `name` is `FILE`, a link `[NS=]TABLE=REGION-FILE`, or for half a file either of those and `.PARENT`.
    pub fn of(table: &TableName, region: &str, name: &str, is_half: bool) -> Option<Self> {
        let (name, region) = if is_half { name.rsplit_once('.')? } else { (name, region) };
        let Some((linked, rest)) = name.rsplit_once('=') else {
            return Some(Self { table: table.clone(), region: region.into(), file: name.into() });
        };
        let ((namespace, table), (region, file)) =
            (linked.split_once('=').unwrap_or(("default", linked)), rest.split_once('-')?);
        Some(Self { table: table_name(namespace, table)?, region: region.into(), file: file.into() })
    }

    pub fn of_mob(table: &TableName, file: &str) -> Self {
        Self { table: table.clone(), region: region_name(table, MOB_REGION_START, 0), file: file.into() }
    }

    /// Where it may be. A file moves only from an earlier of these to a later one, so trying them in order cannot miss it.
    pub fn paths(&self, root: &FsPath, family: &str) -> Vec<FsPath> {
        let is_mob = self.region == region_name(&self.table, MOB_REGION_START, 0);
        let roots = [if is_mob { root.join("mobdir") } else { root.clone() }, root.join(".tmp"), root.join("archive")];
        roots.iter().map(|root| table_dir(root, &self.table).join(&self.region).join(family).join(&self.file)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_halves_name_the_file_of_another_region() {
        let at = |name: &str, is_half| {
            let Location { table, region, file } = Location::of(&"n:t".parse().unwrap(), "own", name, is_half).unwrap();
            format!("{table}/{region}/{file}")
        };
        assert_eq!(at("ab_SeqId_4_", false), "n:t/own/ab_SeqId_4_");
        assert_eq!(at("ab.parent", true), "n:t/parent/ab");
        assert_eq!(at("a-b.c=r1-ab", false), "a-b.c/r1/ab");
        assert_eq!(at("ns=a-b.c=r1-ab_SeqId_4_.parent", true), "ns:a-b.c/r1/ab_SeqId_4_");
    }
}
