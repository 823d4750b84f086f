//! One row's key from values given as text, by the code that builds use.

use std::collections::BTreeMap;

use hfile_format::MAX_ROW_LEN;

use super::{Binder, Expr, Scope, Template};
use crate::job::JobSpec;
use crate::source::{Batch, Dataset, DatasetFile, ScanOptions};
use crate::value::{Column, ColumnType, RowFaults};
use crate::{Error, Result};

/// A rowkey template, for computing the keys that a build gives.
///
/// ```
/// use hfilegen::{ColumnType, KeyTemplate};
///
/// let columns = [("biz_no".into(), ColumnType::String), ("shard".into(), ColumnType::Int)];
/// let template = KeyTemplate::new("substr(md5(${biz_no}), 0, 8)_${biz_no}_${shard}", columns, Default::default())?;
/// assert_eq!(template.key(&[("biz_no", "abc"), ("shard", "07")])?, b"90015098_abc_7");
/// # Ok::<(), hfilegen::Error>(())
/// ```
pub struct KeyTemplate {
    export: Dataset,
    key: Expr,
    used: Vec<usize>,
}

impl KeyTemplate {
    /// Of `options`, only the time zone and the variables matter.
    pub fn new(
        template: &str,
        columns: impl IntoIterator<Item = (String, ColumnType)>,
        options: ScanOptions,
    ) -> Result<Self> {
        let export = Dataset::of_columns(options, columns);
        let mut binder = Binder::new(&export, true);
        let key = binder.bind(template, Binder::text).map_err(|problem| Error::setting("--rowkey", problem))?;
        let used = binder.columns;
        Ok(Self { export, key, used })
    }

    /// The key of a job's table, or of its `index`. A column that is not in `types` is a string.
    pub fn of_job(spec: &JobSpec, index: Option<&str>, mut types: BTreeMap<String, ColumnType>) -> Result<Self> {
        let template = match index {
            Some(name) => &spec.index[spec.index_position(name)?].rowkey,
            None => spec
                .table
                .rowkey
                .as_ref()
                .ok_or_else(|| Error::setting("--rowkey", "it is missing; give it, or a --job"))?,
        };
        let names = Template::parse(template).map_err(|problem| Error::setting("--rowkey", problem))?.columns();
        for name in names.into_iter().filter(|name| !spec.vars.contains_key(name)) {
            types.entry(name).or_insert(ColumnType::String);
        }
        Self::new(
            template,
            types,
            ScanOptions { time_zone: spec.source.time_zone.clone(), vars: spec.vars.clone(), ..Default::default() },
        )
    }

    /// A column without a value is NULL. A BINARY value is written with `\xHH`.
    pub fn key(&self, values: &[(&str, &str)]) -> Result<Vec<u8>> {
        let mut columns: Vec<Column> =
            self.export.columns.iter().map(|column| Column::all_null(column.kind, 1)).collect();
        for &(name, text) in values {
            let column = &mut columns[self.export.column(name).map_err(|problem| Error::setting(name, problem))?];
            let parsed = match column.kind {
                ColumnType::Binary => {
                    hfile_format::unescape(text).map(|bytes| Column::constant(column.kind, 1, bytes.into()))
                }
                kind => Column::parse(kind, 1, text, &self.export.zone()),
            };
            *column = parsed.ok_or_else(|| Error::setting(name, format!("`{text}` is not of type {}", column.kind)))?;
        }
        let missing =
            self.used.iter().find(|&&at| !columns[at].is_valid(0)).map_or("", |&at| &self.export.columns[at].name);
        let (file, faults) = (&DatasetFile::default(), RowFaults::default());
        let batch = Batch {
            file,
            file_start: 0,
            first_row: 0,
            len: 1,
            columns,
            matches: None,
            faults: faults.clone(),
            picks: None,
        };
        let mut scope = Scope { batch: &batch, faults };
        let key = self.key.evaluate(&mut scope);
        match (scope.faults.get(0), key.bytes(0)) {
            (Some(problem), _) => Err(Error::setting("the key", problem)),
            (None, None) => Err(Error::setting(missing, format!("the key needs it; give {missing}=VALUE"))),
            (None, Some(key)) if (1..=MAX_ROW_LEN).contains(&key.len()) => Ok(key.into()),
            (None, Some(key)) => Err(Error::setting(
                "the key",
                format!("it is {} bytes long; HBase takes 1 to {MAX_ROW_LEN}", key.len()),
            )),
        }
    }
}
