//! Table formats whose files also hold deleted and replaced rows.

use crate::storage::{Entry, FsPath};
use crate::{Error, Result};

pub(super) const HOW_TO_EXPORT: &str =
    "Export it first, as with INSERT OVERWRITE DIRECTORY '...' STORED AS PARQUET SELECT ...";

/// The names in a table's top directory that tell its format.
pub(super) const MARKS: [&str; 6] = ["_delta_log", ".hoodie", "metadata", "schema", "snapshot", "manifest"];

pub(in crate::source) fn not_a_plain_table(path: &FsPath, format: &str) -> Error {
    Error::export(path, format!("this is {format}, whose files also hold deleted and replaced rows. {HOW_TO_EXPORT}"))
}

/// Whether a format keeps its files in a directory of this name: Iceberg, Paimon, or Hive ACID.
pub(super) fn is_inner_dir(name: &str) -> bool {
    name == "data" || name.starts_with("bucket-") || is_acid_dir(name)
}

fn is_acid_dir(name: &str) -> bool {
    let numbers = ["base_", "delta_", "delete_delta_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    // A write id has seven digits; `delta_20240115` is someone's own directory.
    numbers
        .is_some_and(|numbers| numbers.split('_').next().is_some_and(|id| id.len() == 7 && id.parse::<u32>().is_ok()))
}

/// `entries` are those of `dir`.
pub(super) fn refuse_tables(dir: &FsPath, entries: &[Entry]) -> Result<()> {
    const ACID: &str = "a Hive ACID table";
    if is_acid_dir(dir.name()) {
        return Err(not_a_plain_table(dir, ACID));
    }
    let has_snapshots = || entries.iter().any(|entry| entry.name == "snapshot" || entry.name == "manifest");
    for Entry { name, is_dir, .. } in entries {
        let holds = |part: &str| -> Result<bool> {
            Ok(*is_dir && dir.join(name).list()?.iter().any(|entry| entry.name.contains(part)))
        };
        let format = match name.as_str() {
            "_delta_log" => "a Delta table",
            // A partition's mark may have the ending of the table's file format.
            _ if name == ".hoodie" || name.starts_with(".hoodie_partition_metadata") => "a Hudi table",
            "metadata" if holds(".metadata.json")? => "an Iceberg table",
            "schema" if has_snapshots() && holds("schema-")? => "a Paimon table",
            _ if name == "_orc_acid_version" || (*is_dir && is_acid_dir(name)) => ACID,
            _ => continue,
        };
        return Err(not_a_plain_table(dir, format));
    }
    Ok(())
}
