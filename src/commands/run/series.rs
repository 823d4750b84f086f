//! The directory, within the work directory, of one table's runs over the dates.
//!
//! `NAME.json` is a receipt, and NAME its dates. `NAME.work` holds the build until that is removed.
//! `DATE.lock` exists while a run is at work on that date.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use jiff::civil::Date;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_64;

use super::Receipt;
use crate::job::{JobSpec, Span, TableName, choosing_vars};
use crate::storage::FsPath;
use crate::{Error, Result};

const UNDATED: &str = "undated";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) struct Series {
    pub dir: FsPath,
    /// The variables that choose the rows, but for the date.
    pub vars: BTreeMap<String, String>,
}

pub(super) fn name_of(span: Option<Span>) -> String {
    span.map_or(UNDATED.into(), |span| span.to_string())
}

/// The directory of each series of `table`, or of any.
pub(super) fn dirs_of(work: &FsPath, table: Option<&TableName>) -> Result<Vec<FsPath>> {
    let is_wanted = |name: &str| table.is_none_or(|table| name.split(',').next() == Some(&table.dir()));
    let entries = work.entry()?.map_or(Ok(Vec::new()), |_| work.list())?;
    Ok(entries
        .iter()
        .filter(|entry| entry.is_dir && is_wanted(&entry.name))
        .map(|entry| work.join(&entry.name))
        .collect())
}

/// The dates of each receipt in a series' directory, in order.
pub(super) fn spans_in(dir: &FsPath) -> Result<Vec<Option<Span>>> {
    let span = |entry: crate::storage::Entry| match entry.name.strip_suffix(".json")? {
        UNDATED => Some(None),
        name => Span::parse(name).map(Some),
    };
    Ok(if dir.entry()?.is_some() { dir.list()?.into_iter().filter_map(span).collect() } else { Vec::new() })
}

pub(super) fn receipt_in(dir: &FsPath, span: Option<Span>) -> FsPath {
    dir.join(&format!("{}.json", name_of(span)))
}

impl Series {
    /// It is named after the table and the variables that choose the rows, or with none, after the input.
    pub fn of(
        spec: &JobSpec,
        date_var: Option<&str>,
        work: &FsPath,
        storage: &crate::storage::Storage,
    ) -> Result<Self> {
        let (mut name, names) = (spec.table_names()?[0].dir(), choosing_vars(spec));
        let chooses = |(var, _): &(String, String)| names.contains(var) && Some(var.as_str()) != date_var;
        let vars: BTreeMap<String, String> = spec.vars.clone().into_iter().filter(chooses).collect();
        for (var, value) in &vars {
            name += &format!(",{}={}", utf8_percent_encode(var, ESCAPED), utf8_percent_encode(value, ESCAPED));
        }
        if names.is_empty() {
            name += &format!(",{:016x}", xxh3_64(storage.urls(&spec.source.path)?.join("\n").as_bytes()));
        }
        if name.len() > 200 {
            name = format!("{},{:016x}", &name[..name.floor_char_boundary(180)], xxh3_64(name.as_bytes()));
        }
        Ok(Self { dir: work.join(&name), vars })
    }

    pub fn receipt(&self, span: Option<Span>) -> FsPath {
        receipt_in(&self.dir, span)
    }

    pub fn scratch(&self, span: Option<Span>) -> FsPath {
        self.beside_receipt(span, "work")
    }

    /// Such as `2024-01-15.lock`.
    pub fn beside_receipt(&self, span: Option<Span>, ending: &str) -> FsPath {
        self.dir.join(&format!("{}.{ending}", name_of(span)))
    }

    /// The dates of each receipt, in order.
    pub fn spans(&self) -> Result<Vec<Span>> {
        Ok(spans_in(&self.dir)?.into_iter().flatten().collect())
    }

    pub fn overlapping(&self, span: Span) -> Result<Vec<Span>> {
        Ok(self.spans()?.into_iter().filter(|other| other.overlaps(span)).collect())
    }

    /// The dates that go into one load with the first of `wanted`. Any of `spans` that has begun to load stays whole.
    pub fn batch_within(&self, mut wanted: Span, spans: &[Span]) -> Result<Span> {
        let asked = wanted;
        for &other in spans.iter().filter(|other| other.overlaps(asked)) {
            if Receipt::read(&self.receipt(Some(other)))?.is_some_and(|receipt| receipt.has_written()) {
                if other.first <= wanted.first {
                    return Ok(other);
                }
                wanted.last = wanted.last.min(other.first.yesterday().unwrap_or(Date::MIN));
            }
        }
        Ok(wanted)
    }

    pub fn lock(&self, span: Option<Span>) -> Result<Vec<Lock>> {
        self.dir.create_dir()?;
        let single = |date| Some(Span::of(date));
        let spans: Vec<Option<Span>> = span.map_or(vec![None], |span| span.dates().map(single).collect());
        spans.into_iter().map(|span| Lock::take(self.beside_receipt(span, "lock"))).collect()
    }
}

/// The system lets go of it when its owner ends, in whatever way.
pub(super) struct Lock {
    path: FsPath,
    _file: File,
}

impl Lock {
    fn take(path: FsPath) -> Result<Self> {
        let try_once = || {
            let mut file = File::options().append(true).create(true).mode(path.file_mode()).open(path.path())?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) => {
                    let holder = fs::read_to_string(path.path()).unwrap_or_default();
                    return Err(std::io::Error::other(format!(
                        "another run has it ({}). Run again once that has ended",
                        holder.trim()
                    )));
                }
            }
            // The holder before us removes the file as it lets go.
            let ours = file.metadata()?.ino();
            if !fs::metadata(path.path()).is_ok_and(|named| named.ino() == ours) {
                return Ok(None);
            }
            file.set_len(0)?;
            writeln!(file, "process {} on {}", std::process::id(), whoami::hostname().unwrap_or_default())?;
            Ok(Some(file))
        };
        loop {
            if let Some(file) = try_once().map_err(|cause| Error::io(format_args!("lock {path}"), cause))? {
                return Ok(Self { path, _file: file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // One that stays is taken over by the next run.
        let _ = self.path.remove();
    }
}
