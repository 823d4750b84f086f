//! `hfilegen inspect`

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::Args;
use hfile_format::{Cell, CellKind, Escaped, Key, Reader};
use hfilegen::artifact::open_hfile;
use hfilegen::inspect::{check_files, find_hfiles};
use hfilegen::regions::KeyRange;
use hfilegen::size::Size;
use hfilegen::storage::{FsPath, RangeReader};
use hfilegen::{Error, EscapedBytes, Progress};
use indicatif::HumanCount;
use serde_json::{Map, Value, json};

use super::Context;
use super::report::{Report, count};

#[derive(Args)]
pub struct InspectFlags {
    /// An HFile, or a directory with HFiles anywhere below it; local or hdfs://
    #[arg(value_name = "FILE_OR_DIR")]
    path: String,
    /// Print a line for each cell: row, family, qualifier, timestamp and value, with tabs between
    #[arg(long, conflicts_with = "check")]
    pub cells: bool,
    /// The first row to print, with \xHH for any byte
    #[arg(long, value_name = "ROW", requires = "cells", visible_alias = "from")]
    start: Option<EscapedBytes>,
    /// The first row not to print
    #[arg(long, value_name = "ROW", requires = "cells", visible_alias = "to", alias = "end")]
    stop: Option<EscapedBytes>,
    /// Print only this row
    #[arg(long, requires = "cells", conflicts_with_all = ["start", "stop"])]
    row: Option<EscapedBytes>,
    /// Print at most so many cells
    #[arg(long, value_name = "N", requires = "cells")]
    limit: Option<u64>,
    /// Read everything, and prove checksums, order, index and Bloom filter against the cells
    #[arg(long)]
    check: bool,
}

impl InspectFlags {
    pub fn run(self, context: &Context, as_json: bool) -> Result<Report> {
        if !self.cells {
            let files = self.files(context)?;
            return if self.check { check(&files, context) } else { summarise(&files, context) };
        }
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let report = if as_json {
            self.print_json(&mut out, context)?
        } else {
            self.for_each_cell(context, |cell| print_cell(&mut out, cell))?;
            Report::new(String::new(), json!({}))
        };
        out.flush()?;
        Ok(report)
    }

    fn files(&self, context: &Context) -> hfilegen::Result<Vec<FsPath>> {
        find_hfiles(&context.storage.path(&self.path)?)
    }

    /// Prints the result's line as the cells are read, since they may not fit in memory. The outcome follows them.
    fn print_json(&self, out: &mut impl Write, context: &Context) -> Result<Report> {
        out.write_all(br#"{"cells":["#)?;
        let mut comma = "";
        let printed = self
            .for_each_cell(context, |cell| write!(out, "{}{}", std::mem::replace(&mut comma, ","), cell_to_json(cell)));
        let report = printed.map_or_else(Report::from, |()| Report::new(String::new(), json!({})));
        let mut outcome = match &report.failure {
            Some((code, message)) => json!({ "status": "failed", "exit_code": code, "error": message }),
            None => json!({ "status": "ok", "exit_code": 0 }),
        };
        outcome["seconds"] = (context.ending.started.elapsed().as_millis() as f64 / 1000.0).into();
        writeln!(out, "],{}", &outcome.to_string()[1..])?;
        Ok(report)
    }

    fn for_each_cell(&self, context: &Context, mut visit: impl FnMut(&Cell) -> io::Result<()>) -> Result<()> {
        let range = match &self.row {
            Some(row) => KeyRange::of_row(row),
            None => {
                KeyRange { start: self.start.clone().unwrap_or_default(), end: self.stop.clone().unwrap_or_default() }
            }
        };
        let mut left = self.limit.unwrap_or(u64::MAX);
        for path in &self.files(context)? {
            let (mut reader, failed) = (open_hfile(path)?, |cause| Error::hfile(path, cause));
            reader.seek(&Key::first_on_row(&range.start)).map_err(failed)?;
            while left > 0
                && let Some(cell) = reader.next_cell().map_err(failed)?.filter(|cell| range.contains(cell.key.row))
            {
                context.terminal.check_interrupt()?;
                visit(&cell)?;
                left -= 1;
            }
        }
        Ok(())
    }
}

/// A delete marker has its kind in a sixth field, so that it cannot be taken for an empty value.
fn print_cell(out: &mut impl Write, Cell { key, value, .. }: &Cell) -> io::Result<()> {
    let [row, family, qualifier, value] = [key.row, key.family, key.qualifier, value].map(Escaped);
    write!(out, "{row}\t{family}\t{qualifier}\t{}\t{value}", key.timestamp)?;
    if key.kind == CellKind::Put { writeln!(out) } else { writeln!(out, "\t{:?}", key.kind) }
}

fn cell_to_json(Cell { key, value, tags, sequence_id }: &Cell) -> Value {
    let [row, family, qualifier, value, tags] =
        [key.row, key.family, key.qualifier, value, tags].map(|bytes| Escaped(bytes).to_string());
    json!({
        "row": row, "family": family, "qualifier": qualifier, "timestamp": key.timestamp, "value": value,
        "kind": format!("{:?}", key.kind), "tags": tags, "sequence_id": sequence_id,
    })
}

fn summarise(files: &[FsPath], context: &Context) -> Result<Report> {
    let (mut text, mut summaries) = (String::new(), Vec::new());
    let (mut cells, mut bytes) = (0, 0);
    for path in files {
        context.terminal.check_interrupt()?;
        let (reader, len) = (open_hfile(path)?, path.entry()?.map_or(0, |entry| entry.len));
        summaries.push(describe(&mut text, path, &reader, len, files.len() == 1)?);
        (cells, bytes) = (reader.trailer().cells.saturating_add(cells), bytes + len);
    }
    if files.len() != 1 {
        writeln!(text, "{} with {}, {}", count(files.len(), "file"), count(cells, "cell"), Size(bytes))?;
    }
    Ok(Report::new(text, json!({ "cells": cells, "bytes": bytes, "files": summaries })))
}

fn describe(text: &mut String, path: &FsPath, reader: &Reader<RangeReader>, len: u64, in_full: bool) -> Result<Value> {
    let (trailer, (major, minor)) = (reader.trailer(), reader.version());
    let [first, last] = [reader.first_key(), reader.last_key()].map(|key| key.map(|key| Escaped(key.row).to_string()));
    let framing = reader.zstd_framing().map(|framing| format!("{framing:?}").to_lowercase());
    let (codec, encoding, bloom) = (reader.codec().to_string(), reader.encoding().name(), reader.bloom().to_string());
    let info: Map<String, Value> = reader.file_info().describe().map(|(name, value)| (name, value.into())).collect();

    writeln!(text, "{path}")?;
    if let Some((first, last)) = first.as_ref().zip(last.as_ref()) {
        writeln!(text, "  first row  {first}\n  last row   {last}")?;
    }
    writeln!(
        text,
        "  cells      {} in {}, {} uncompressed",
        HumanCount(trailer.cells),
        Size(len),
        Size(trailer.uncompressed_bytes)
    )?;
    let framed = framing.as_ref().map_or(String::new(), |framing| format!(" ({framing} framing)"));
    let levels = count(trailer.index_levels, "index level");
    writeln!(
        text,
        "  settings   v{major}.{minor}, compression {codec}{framed}, encoding {encoding}, Bloom {bloom}, {levels}"
    )?;
    for (name, value) in info.iter().filter(|_| in_full) {
        writeln!(text, "  {name} = {}", value.as_str().unwrap_or_default())?;
    }
    Ok(json!({
        "path": path.to_string(), "version": format!("{major}.{minor}"), "first_row": first, "last_row": last,
        "cells": trailer.cells, "bytes": len, "uncompressed_bytes": trailer.uncompressed_bytes, "compression": codec,
        "zstd_framing": framing, "encoding": encoding, "bloom": bloom, "index_levels": trailer.index_levels,
        "file_info": info,
    }))
}

fn check(files: &[FsPath], context: &Context) -> Result<Report> {
    let mut report = Report::new(String::new(), json!({}));
    let (mut results, mut errors) = (Vec::new(), Vec::new());
    for (path, outcome) in files.iter().zip(check_files(files, &context.terminal)?) {
        match outcome {
            Ok(found) => {
                writeln!(
                    report.text,
                    "{path}: ok, {} and {} in {}",
                    count(found.rows, "row"),
                    count(found.cells, "cell"),
                    count(found.blocks, "block")
                )?;
                results.push(json!({
                    "path": path.to_string(), "rows": found.rows, "cells": found.cells, "blocks": found.blocks,
                }));
            }
            Err(error) => {
                results.push(json!({ "path": path.to_string(), "error": error.to_string() }));
                errors.push(error);
            }
        }
    }
    report.json["files"] = results.into();
    report.failure = super::clusters::worst(errors.iter());
    Ok(report)
}
