//! A first job file, from an export's schema.

use std::fmt::Write;

use crate::source::Dataset;
use crate::value::ColumnType;

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A commented job file. The rowkey is a guess, which its comment says. Only columns that cannot be read are left out.
pub fn starter_job_file(export: &Dataset) -> String {
    let usable = || export.columns.iter().filter(|column| column.problem.is_none());
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_- .".contains(c));
    let key =
        usable().find(|column| !column.is_partition && is_plain(&column.name)).map_or("id", |column| &column.name);
    let list = |items: &mut dyn Iterator<Item = &String>| items.map(|item| quoted(item)).collect::<Vec<_>>().join(", ");
    let unless = |is_set: bool| if is_set { "" } else { "# " };

    let mut columns = String::new();
    let width = export.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
    for column in &export.columns {
        let note = if column.is_partition { " (partition)" } else { "" };
        let _ = writeln!(columns, "#   {:width$}  {}{note}", column.name.escape_debug().to_string(), column.kind);
        if let Some(problem) = &column.problem {
            let _ = writeln!(columns, "#     ^ {}", problem.replace(char::is_control, " "));
        }
    }
    let options = &export.options;
    let path = match &options.inputs[..] {
        [one] => quoted(one),
        many => format!("[{}]", list(&mut many.iter())),
    };
    let zone = format!("{}time_zone = {}", unless(export.zone.is_some()), quoted(&export.zone().to_string()));
    let has_instants = usable().any(|column| column.kind == ColumnType::Instant);
    let zone_note = if has_instants {
        "This export has instants, shown in this zone"
    } else {
        "The zone in which instants are shown"
    };
    let names = format!(
        "{}column_names = [{}]",
        unless(!options.column_names.is_empty()),
        list(&mut options.column_names.iter())
    );
    let unusable = list(
        &mut export.columns.iter().filter(|column| column.kind == ColumnType::Unsupported).map(|column| &column.name),
    );
    let exclude = format!("{}exclude = [{unusable}]", unless(!unusable.is_empty()));
    let rowkey = quoted(&format!("substr(md5(${{{key}}}), 0, 8)_${{{key}}}"));
    format!(
        r#"# Check it with:  hfilegen plan --job THIS_FILE
# Build it with:  hfilegen build --job THIS_FILE --out DIR
#
# The export has {rows} rows, and these columns:
{columns}
[source]
# For a daily job, write ${{dt}} in place of the date, and pass --var dt=2024-01-15.
path = {path}
# {zone_note}; without one they are in UTC, with a Z.
{zone}
# For files whose columns are only _col0, _col1 and so on.
{names}
# where = "amount > 0"

[table]
name = "table"
# A guess. Put in every column that makes a row unique. The hash spreads the rows over the regions.
rowkey = {rowkey}
# For a new table. A table that exists has its own regions.
splits = "hex:16"
# Left out, cells get the start of the job's date, or else the export's age, so the application's writes win.
# timestamp = "2024-01-15T00:00:00Z"
# on_duplicate = "fail"

[table.families.d]
columns = ["*"]
{exclude}
# rename = {{ old = "new" }}
# binary = ["amount"]       # as Bytes.toBytes gives it, not as text
# json = "row"              # all of them in one cell
# compression = "snappy"    # left out: the live family's, or else gz

# [[index]]
# name = "table_by_other"
# rowkey = "md5(${{other}})"
# splits = "hex:16"

# [clusters.primary]
# conf = "/etc/hbase/conf"
# staging = "hdfs://primary/user/etl/bulk"
"#,
        rows = export.rows(),
    )
}
