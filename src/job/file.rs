//! A job as the user states it: the TOML job file, which flags then override. Nothing here is checked yet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hfilegen_base::unknown_name;
use serde::{Deserialize, Deserializer};

use super::settings::{BloomName, Codec, EncodingName, Framing};
use super::{AllowEmpty, DateSource, DefaultTimestamp, MANIFEST, OnDuplicate, OnNull, REJECTS, TableName};
use crate::size::Size;
use crate::source::{Calendar, ScanOptions};
use crate::value::{ColumnType, Zone};
use crate::vars::{expand_vars, var_names};
use crate::{Error, Result, Text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSpec {
    pub source: SourceSpec,
    pub table: TableSpec,
    pub index: Vec<IndexSpec>,
    /// By name, in the file's order.
    #[serde(deserialize_with = "in_order")]
    pub clusters: Vec<(String, ClusterSpec)>,
    pub resources: ResourcesSpec,
    /// What each `${name}` stands for, by lower-case name.
    #[serde(skip)]
    pub vars: BTreeMap<String, String>,
    /// For a job that is taken up again, when it first started, in milliseconds since 1970.
    #[serde(skip)]
    pub started_at: Option<i64>,
    /// What its cells get if it states no timestamp.
    #[serde(skip)]
    pub default_timestamp: DefaultTimestamp,
    /// Its dates, where [`Dates`](super::Dates) has filled them in.
    #[serde(skip)]
    pub dates: Vec<DateSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceSpec {
    #[serde(deserialize_with = "one_or_many")]
    pub path: Vec<String>,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub time_zone: Option<Zone>,
    pub calendar: Option<Calendar>,
    pub column_names: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
    pub allow_missing_columns: bool,
    pub allow_empty: AllowEmpty,
    pub expect_rows: Option<Text>,
    pub expect_sum: BTreeMap<String, Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableSpec {
    pub name: Option<String>,
    pub rowkey: Option<String>,
    pub splits: Option<String>,
    pub timestamp: Option<Text>,
    pub on_duplicate: Option<OnDuplicate>,
    pub order_by: Option<String>,
    pub on_null: Option<OnNull>,
    pub max_rejects: Option<u64>,
    pub allow_lossy_key: bool,
    pub phoenix_layout: bool,
    pub max_file_size: Option<Size>,
    pub max_cell_size: Option<Size>,
    pub families: BTreeMap<String, FamilySpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FamilySpec {
    /// Left out, it is all of them, unless the family has only computed cells.
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    /// Column, and its qualifier.
    pub rename: BTreeMap<String, String>,
    /// Qualifier, and its template.
    pub computed: BTreeMap<String, String>,
    pub binary: Vec<String>,
    /// The qualifier of one cell that holds all of the above as a JSON object.
    pub json: Option<String>,
    pub compression: Option<Codec>,
    pub level: Option<i32>,
    pub zstd_framing: Option<Framing>,
    pub encoding: Option<EncodingName>,
    pub bloom: Option<BloomName>,
    pub bloom_prefix: Option<u16>,
    pub block_size: Option<Size>,
    /// In seconds.
    pub ttl: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexSpec {
    pub name: String,
    pub rowkey: String,
    pub unique: Option<bool>,
    pub splits: Option<String>,
    pub family: Option<String>,
    /// Copied from the row, beside its key.
    #[serde(default)]
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterSpec {
    /// A directory of site files, or an address.
    pub conf: String,
    pub staging: Option<String>,
    /// Rows a second for each region server.
    pub max_rate: Option<u64>,
}

/// What a job may use. None of it changes the files.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResourcesSpec {
    pub memory: Option<Size>,
    pub threads: Option<usize>,
    #[serde(deserialize_with = "one_or_many")]
    pub tmp_dir: Vec<String>,
}

fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, ClusterSpec)>, D::Error> {
    let mut clusters: Vec<_> =
        BTreeMap::<toml::Spanned<String>, ClusterSpec>::deserialize(deserializer)?.into_iter().collect();
    clusters.sort_by_key(|(name, _)| name.span().start);
    Ok(clusters.into_iter().map(|(name, cluster)| (name.into_inner(), cluster)).collect())
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path in quotes, or a list of them")]
    enum Paths {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
}

impl JobSpec {
    /// Reads a job file. Relative paths in it are taken from its own directory, wherever cron starts the job.
    pub fn load(file: &Path, vars: BTreeMap<String, String>) -> Result<Self> {
        let text = crate::read_text(file)?;
        let mut spec = Self::parse(&text, vars).map_err(|problem| Error::setting(file.display(), problem))?;
        let dir = file.parent().map(PathBuf::from).unwrap_or_default();
        let anchor = |path: &mut String| {
            // A variable's value was typed on the command line, and is relative to where that ran.
            if !path.contains(':') && !path.starts_with("${") {
                *path = dir.join(&*path).to_string_lossy().into();
            }
        };
        let confs = spec.clusters.iter_mut().map(|(_, cluster)| &mut cluster.conf);
        spec.source.path.iter_mut().chain(&mut spec.resources.tmp_dir).chain(confs).for_each(anchor);
        let splits = spec.index.iter_mut().map(|index| &mut index.splits).chain([&mut spec.table.splits]);
        for splits in splits.flatten() {
            if let Some(mut path) = splits.strip_prefix("file:").map(String::from) {
                anchor(&mut path);
                *splits = format!("file:{path}");
            }
        }
        Ok(spec)
    }

    pub fn parse(text: &str, vars: BTreeMap<String, String>) -> Result<Self, String> {
        let explain = |error: toml::de::Error| {
            let shown = error.to_string();
            let shown = shown.trim_start_matches("TOML parse error at ").trim_end();
            // Between the backticks are the unknown key, and then the known ones.
            let mut names = error.message().strip_prefix("unknown field ").unwrap_or("").split('`').skip(1).step_by(2);
            names.next().map_or(shown.into(), |name| shown.replace(error.message(), &unknown_name("key", name, names)))
        };
        Ok(Self { vars, ..toml::from_str(text).map_err(explain)? })
    }

    /// The table's name, then those of its indexes.
    pub fn table_names(&self) -> Result<Vec<TableName>> {
        let main = ("--table", self.table.name.as_deref().unwrap_or("table"));
        let indexes = self.index.iter().map(|index| ("index.name", index.name.as_str()));
        let mut names: Vec<TableName> = Vec::new();
        for (setting, name) in [main].into_iter().chain(indexes) {
            let name: TableName =
                self.expand(setting, name)?.parse().map_err(|problem| Error::setting(setting, problem))?;
            let clashes = |other: &TableName| other.dir() == name.dir() || other.parts() == name.parts();
            if names.iter().any(clashes) || [MANIFEST, REJECTS].contains(&name.dir().as_str()) {
                return Err(Error::setting(setting, format!("the name `{name}` is taken within this job")));
            }
            names.push(name);
        }
        Ok(names)
    }

    pub fn index_position(&self, name: &str) -> Result<usize> {
        let names: Vec<String> = self.table_names()?[1..].iter().map(TableName::to_string).collect();
        let unknown =
            || Error::setting("--index", hfilegen_base::unknown_name("index", name, names.iter().map(String::as_str)));
        names.iter().position(|known| known == name).ok_or_else(unknown)
    }

    pub(crate) fn declared_types(&self) -> BTreeMap<String, ColumnType> {
        self.source.types.iter().map(|(name, kind)| (name.to_lowercase(), *kind)).collect()
    }

    pub fn scan_options(&self) -> Result<ScanOptions> {
        let source = self.source.clone();
        let expand = |path: &String| {
            // A variable's own * or [ must stay text.
            expand_vars(path, &self.vars, globset::escape).map_err(|problem| Error::setting("source.path", problem))
        };
        Ok(ScanOptions {
            inputs: source.path.iter().map(expand).collect::<Result<_>>()?,
            filter: source.filter,
            vars: self.vars.clone(),
            time_zone: source.time_zone,
            calendar: source.calendar,
            column_names: source.column_names,
            types: source.types,
            allow_missing_columns: source.allow_missing_columns,
        })
    }

    /// The table's, then those of its indexes.
    pub(crate) fn stated_splits(&self) -> impl Iterator<Item = &Option<String>> {
        [&self.table.splits].into_iter().chain(self.index.iter().map(|index| &index.splits))
    }

    /// Whether `${name}` is in anything that decides the cells or their table.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        let (source, table) = (&self.source, &self.table);
        let computed = table.families.values().flat_map(|family| family.computed.values());
        let indexes = self.index.iter().flat_map(|index| [&index.name, &index.rowkey]);
        let single = [
            source.filter.as_ref(),
            table.name.as_ref(),
            table.rowkey.as_ref(),
            table.timestamp.as_ref().map(|text| &text.0),
        ];
        let mut texts = source.path.iter().chain(single.into_iter().flatten()).chain(computed).chain(indexes);
        texts.any(|text| var_names(text).any(|other| other == name))
    }

    /// `text` with each `${name}` replaced.
    pub fn expand(&self, setting: &str, text: &str) -> Result<String> {
        expand_vars(text, &self.vars, |value| value.into()).map_err(|problem| Error::setting(setting, problem))
    }
}
