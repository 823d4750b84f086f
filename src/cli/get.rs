//! `hfilegen get`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::get::{Answer, Outcome, Request, differences, get, outcome};
use hfilegen::regions::KeyRange;
use hfilegen::{Error, EscapedBytes, Fault};
use serde_json::json;

use super::Context;
use super::clusters::ClusterFlags;
use super::design::KeyValues;
use super::report::Report;

/// Beside the usual exit codes.
const ABSENT: u8 = 4;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 found; 1 the clusters differ; 2 the command is at fault; \
        3 a cluster did not answer; 4 absent from all.")]
pub struct GetFlags {
    #[command(flatten)]
    values: KeyValues,
    /// The table's name [default: the job's]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The rowkey itself, with \xHH for any byte
    #[arg(long, value_name = "ROW", conflicts_with_all = ["values", "prefix", "start", "stop"])]
    key: Option<EscapedBytes>,
    /// The rows whose keys start with this
    #[arg(long, value_name = "ROW", conflicts_with_all = ["values", "start", "stop"])]
    prefix: Option<EscapedBytes>,
    /// The first key of a range
    #[arg(long, value_name = "ROW", conflicts_with = "values")]
    start: Option<EscapedBytes>,
    /// The first key after a range
    #[arg(long, value_name = "ROW", conflicts_with = "values")]
    stop: Option<EscapedBytes>,
    /// At most so many rows
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    limit: u32,
    #[command(flatten)]
    clusters: ClusterFlags,
}

impl GetFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut spec = self.values.file.spec()?;
        self.clusters.apply(&mut spec)?;
        spec.table.name = self.table.or(spec.table.name);
        let (clusters, names) = (context.required_clusters(&spec)?, spec.table_names()?);
        let index = self.values.index.as_deref().map(|name| spec.index_position(name)).transpose()?;
        let types = spec.column_types(&context.storage, &context.terminal)?;
        let range = match (self.key, self.prefix, self.start, self.stop) {
            (Some(key), ..) => KeyRange::of_row(&key),
            (_, Some(prefix), ..) => KeyRange::of_prefix(&prefix),
            (_, _, None, None) if self.values.values.is_empty() => {
                return Err(Error::setting(
                    "get",
                    "give the key's values as COLUMN=VALUE, or --key, --prefix, or --start and --stop",
                )
                .into());
            }
            (_, _, None, None) => {
                let key = self.values.key(&spec, &types)?;
                let is_unique = index.is_none_or(|index| spec.index[index].unique != Some(false));
                if is_unique {
                    KeyRange::of_row(&key)
                } else {
                    KeyRange::of_prefix(&[&key, &[hfilegen::INDEX_SEPARATOR][..]].concat())
                }
            }
            (_, _, start, stop) => KeyRange { start: start.unwrap_or_default(), end: stop.unwrap_or_default() },
        };
        let index = index.map(|index| names[index + 1].clone());
        let request = Request {
            table: names[0].clone(),
            index,
            range,
            limit: self.limit as usize,
            binary_cells: spec.binary_cells(&types),
        };
        report(&get(&clusters, &request)?, request.limit)
    }
}

fn report(answers: &[Answer], limit: usize) -> Result<Report> {
    let (mut text, differing, outcome) = (String::new(), differences(answers), outcome(answers));
    // Where all agree, one of them speaks for all.
    let answered = answers.iter().filter_map(|answer| Some((&answer.cluster, answer.rows.as_ref().ok()?)));
    for (cluster, rows) in answered.take(if differing.is_empty() { 1 } else { usize::MAX }) {
        if !differing.is_empty() {
            writeln!(text, "On {cluster}:{}", if rows.is_empty() { " absent" } else { "" })?;
        }
        for row in rows {
            writeln!(text, "{}", row.key)?;
            let width = row.cells.keys().map(String::len).max().unwrap_or(0);
            row.cells.iter().try_for_each(|(name, cell)| writeln!(text, "  {name:width$}  {}", cell.value))?;
        }
        if rows.len() == limit {
            writeln!(text, "There may be more (see --limit)")?;
        }
    }
    let silent = answers
        .iter()
        .filter_map(|answer| answer.rows.as_ref().err())
        .map(|error| format!("\n  {error}"))
        .collect::<String>();
    let failure = match outcome {
        Outcome::Found => None,
        Outcome::Absent => Some((ABSENT, "absent from every cluster".into())),
        Outcome::Unanswered => Some((Fault::Environment as u8, format!("not every cluster answered{silent}"))),
        Outcome::Differing => {
            let keys = differing
                .iter()
                .map(|(key, columns)| format!("\n  {key} in {}", columns.join(", ")))
                .collect::<String>();
            Some((Fault::Data as u8, format!("the clusters differ{keys}{silent}")))
        }
    };
    let to_json = |Answer { cluster, rows }: &Answer| json!({ "name": cluster, "rows": rows.as_ref().ok(), "error": rows.as_ref().err().map(Error::to_string) });
    Ok(Report {
        text,
        json: json!({ "outcome": outcome, "clusters": answers.iter().map(to_json).collect::<Vec<_>>() }),
        failure,
    })
}
