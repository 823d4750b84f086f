//! Partition columns, which exist only as `name=value` directories.

use std::collections::BTreeMap;

/// Lower-case names and their values. Hive has one directory for both NULL and the empty string.
pub type Partition = BTreeMap<String, Option<String>>;

const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) fn is_partition_dir(name: &str) -> bool {
    name.find('=').is_some_and(|at| at > 0)
}

/// The partition of the files in `dir`, of which the last `depth` levels lie below the input's own path.
/// Within the input's own path, it stops at the first directory that is not part of the table.
pub(super) fn partition_of(dir: &str, depth: usize) -> Partition {
    let is_union_dir = |name: &str| name.starts_with("HIVE_UNION_SUBDIR_") || name.parse::<u8>().is_ok();
    let in_table = |&(level, name): &(usize, &str)| level < depth || is_partition_dir(name) || is_union_dir(name);
    let mut partition = Partition::new();
    for (_, name) in dir.rsplit('/').enumerate().take_while(in_table).filter(|(_, name)| is_partition_dir(name)) {
        let (name, value) = name.split_once('=').unwrap_or_default();
        partition.entry(unescape(name).to_lowercase()).or_insert((value != DEFAULT_PARTITION).then(|| unescape(value)));
    }
    partition
}

/// Undoes `%XX`. A malformed escape stays as it is, and `+` is itself.
fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dirs_of_the_table_become_columns() {
        let found = partition_of("/vol=3/orders/DT=2024-01-15/at=08%3A00+x%2/city=__HIVE_DEFAULT_PARTITION__/part", 2);
        let expected = [("at", Some("08:00+x%2")), ("city", None), ("dt", Some("2024-01-15"))];
        assert_eq!(found, expected.map(|(name, value)| (name.into(), value.map(Into::into))).into());
    }
}
