//! Statements for other tools: the HBase shell's `create`, and Hive's DDL for reading a table back.

use std::collections::BTreeSet;

use crate::job::{CellRule, Family, Job, Table};
use crate::mapping::{Binder, typed_value};
use crate::value::ColumnType;

use crate::{Error, Result};

/// A Ruby string in which nothing is interpolated.
fn ruby(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b'#' | b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02X}"),
        plain => char::from(plain).into(),
    };
    format!("\"{}\"", bytes.iter().map(spell).collect::<String>())
}

/// The HBase shell's statements that create these tables, after their namespaces.
pub fn create_statements(tables: &[Table]) -> Vec<String> {
    let mut namespaces: BTreeSet<&str> = tables.iter().map(|table| table.name.parts().0).collect();
    namespaces.remove("default");
    let namespaces = namespaces.into_iter().map(|namespace| format!("create_namespace '{namespace}'"));
    namespaces.chain(tables.iter().map(create_statement)).collect()
}

fn create_statement(Table { name: table, families, splits, .. }: &Table) -> String {
    let family = |family: &Family| {
        let attributes = family.attributes().into_iter().map(|(name, value)| match name.contains('.') {
            true => format!(", CONFIGURATION => {{'{name}' => '{value}'}}"),
            false => format!(", {name} => '{value}'"),
        });
        format!(", {{NAME => {}{}}}", ruby(family.name.as_bytes()), attributes.collect::<String>())
    };
    let points: Vec<String> = splits.iter().map(|point| ruby(point)).collect();
    let splits = if points.is_empty() { String::new() } else { format!(", SPLITS => [{}]", points.join(", ")) };
    format!("create '{table}'{}{splits}", families.iter().map(family).collect::<String>())
}

/// The type as which Hive's storage handler can read a cell, and whether it must be told that it is binary.
fn hive_type(job: &Job, rule: &CellRule) -> Result<(String, bool), String> {
    let kind =
        typed_value(&mut Binder::new(&job.source, false), &rule.value)?.map_or(ColumnType::String, |value| value.kind);
    Ok(match kind {
        // The handler has no binary form of a decimal.
        ColumnType::Binary => ("binary".into(), true),
        ColumnType::Decimal { .. } if rule.binary => ("binary".into(), true),
        ColumnType::Instant if job.source.zone.is_some() => ("timestamp".into(), false),
        ColumnType::Instant | ColumnType::Json | ColumnType::Void | ColumnType::String => ("string".into(), false),
        other => (other.to_string(), rule.binary),
    })
}

/// The `CREATE EXTERNAL TABLE` with which Hive reads one of a job's tables.
pub fn hive_ddl(job: &Job, table: usize) -> Result<String> {
    let table = &job.tables[table];
    let invalid = |problem: String| Error::setting("--hive-ddl", problem);
    let (mut names, mut columns, mut mapping) = (vec!["hbase_key".to_owned()], String::new(), String::from(":key"));
    for (family, rule) in table.cells() {
        let cell = format!("{}:{}", family.name, rule.qualifier);
        // These mean something in the mapping, which has no escapes.
        if rule.qualifier.contains(':')
            || cell.contains([',', '#', '\'', '\\', '*', '`', ';', '$'])
            || cell.contains(char::is_whitespace)
            || rule.qualifier.is_empty()
        {
            return Err(invalid(format!("Hive's column mapping cannot name the cell `{cell}`; rename it")));
        }
        let mut name = rule.qualifier.to_lowercase().replace('.', "_");
        while names.contains(&name) {
            name = format!("{}_{name}", family.name.to_lowercase().replace('.', "_"));
        }
        let (kind, is_binary) = hive_type(job, rule).map_err(invalid)?;
        columns += &format!(",\n  `{name}` {kind}");
        mapping += &format!(",{cell}{}", if is_binary { "#b" } else { "" });
        names.push(name);
    }
    Ok(format!(
        "CREATE EXTERNAL TABLE `{}` (\n  `hbase_key` string{columns}\n)\n\
        STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'\n\
        WITH SERDEPROPERTIES ('hbase.columns.mapping' = '{mapping}')\n\
        TBLPROPERTIES ('hbase.table.name' = '{}');",
        table.name.dir().replace(['.', '-'], "_"),
        table.name,
    ))
}
