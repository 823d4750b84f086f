//! Known faults of key design and table layout, each with its fix.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::Plan;
use super::key_shape::KeyShape;
use super::sample::KeySample;
use crate::build::Built;
use crate::job::{Job, OnDuplicate, Role, Table};
use crate::regions::{region_of, skew};
use crate::resources::Resources;
use crate::size::Size;
use crate::storage::{FsPath, free_space};
use crate::{EscapedBytes, Progress};

/// `completebulkload` refuses more for one family of one region.
const MAX_FILES_PER_REGION: u64 = 32;
/// With fewer rows for each region, chance explains an uneven spread.
const ENOUGH_PER_REGION: u64 = 30;
pub(crate) const TOO_LITTLE_DISK: &str = "too-little-disk";
const HEX_ON_DECIMAL: &str = "hex-keys-on-decimal-splits";

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub problem: String,
    pub fix: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}. Fix: {}.", self.name, self.problem, self.fix)
    }
}

fn finding(name: &'static str, table: &Table, problem: impl fmt::Display, fix: impl Into<String>) -> Finding {
    Finding { name, problem: format!("in {}, {problem}", table.name), fix: fix.into() }
}

impl Job {
    /// A sentence for an export in which damage can go unnoticed: neither checksums nor upstream's totals cover it.
    pub fn unchecked_note(&self) -> Option<String> {
        let has_totals = self.expected.rows.is_some() || !self.expected.sums.is_empty();
        let unchecked = self.source.files_without_checksums.filter(|files| *files > 0 && !has_totals)?;
        Some(format!(
            "No checksums cover the data in {unchecked} of the export's {} files, and the job has no totals from \
            upstream, so a damaged value could pass unnoticed. Give --expect-sum and --expect-rows, or export as \
            Parquet with page checksums",
            self.source.files.len()
        ))
    }
}

fn warned(findings: Vec<Finding>, progress: &dyn Progress) -> Vec<Finding> {
    findings.iter().for_each(|finding| progress.warn(&finding.to_string()));
    findings
}

/// Warns of the findings that need no row read, and gives them.
pub fn warn_before_build(job: &Job, out: &FsPath, progress: &dyn Progress) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        job.tables.iter().flat_map(|table| of_design(table, job.source.rows(), false)).collect();
    // HFiles of a whole export are rarely smaller than it is.
    let input_bytes = job.source.files.iter().map(|file| file.len).sum::<u64>();
    findings.extend(too_little_disk(Path::new(out.path()), input_bytes, "--out").filter(|_| out.is_local()));
    warned(findings, progress)
}

/// Warns of the findings that take the true counts, less what `earlier` ones explain. Gives them all.
pub fn warn_after_build(built: &Built, earlier: Vec<Finding>, progress: &dyn Progress) -> Vec<Finding> {
    let Built { manifest, rows_per_region, .. } = built;
    let mut findings = Vec::new();
    for ((table, built), rows) in manifest.job.tables.iter().zip(&manifest.tables).zip(rows_per_region) {
        let mut largest = (0, 0);
        for family in &built.families {
            for files in family
                .files
                .chunk_by(|a, b| region_of(&table.splits, &a.first_row) == region_of(&table.splits, &b.first_row))
            {
                largest = (largest.0.max(files.len() as u64), largest.1.max(files.iter().map(|file| file.bytes).sum()));
            }
        }
        findings.extend(of_size(table, largest.1, largest.0));
        findings.extend(
            of_spread(table, rows, 1)
                .into_iter()
                .filter(|_| earlier.iter().all(|finding| finding.name != HEX_ON_DECIMAL)),
        );
    }
    [earlier, warned(findings, progress)].concat()
}

pub(super) fn findings_of_plan(
    job: &Job,
    plan: &Plan,
    sample: &KeySample,
    bad_row: Option<String>,
    out: Option<&FsPath>,
    resources: &Resources,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ((table, planned), keys) in job.tables.iter().zip(&plan.tables).zip(&sample.tables) {
        let share = |count: usize| count as f64 / keys.len().max(1) as f64;
        let starts = |digits: fn(&u8) -> bool| share(keys.iter().filter(|key| digits(&key[0])).count());
        let looks_hex =
            starts(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) == 1.0 && starts(u8::is_ascii_lowercase) > 0.2;
        findings.extend(of_design(table, planned.rows, looks_hex));

        let rising = share(keys.windows(2).filter(|pair| pair[0] <= pair[1]).count());
        if keys.len() >= 50 && !(0.1..0.9).contains(&rising) && !KeyShape::of(&table.rowkey).is_spread {
            let problem = format!(
                "keys only {} through the export, so each day's rows go to one end of the table",
                if rising > 0.5 { "rise" } else { "fall" }
            );
            findings.push(finding(
                "rising-keys",
                table,
                problem,
                "start the key with substr(md5(...), 0, 4) or salt(..., 16)",
            ));
        }
        let repeats = share(keys.len() - keys.iter().collect::<HashSet<_>>().len());
        if repeats > 0.01 && job.on_duplicate == OnDuplicate::Fail {
            let problem = format!(
                "{:.0}% of the sampled keys repeat, which stops the build unless their rows are identical",
                repeats * 100.0
            );
            findings.push(finding(
                "repeated-keys",
                table,
                problem,
                "add the column that tells the rows apart to the key, or set --on-duplicate",
            ));
        }
        findings.extend(of_spread(table, &planned.rows_per_region, sample.step));
        let fullest =
            (planned.rows_per_region.iter().copied().max().unwrap_or(0) as f64 * planned.bytes_per_row) as u64;
        findings.extend(of_size(table, fullest, fullest.div_ceil(table.max_file_size)));
    }
    findings.extend(sample.separators.iter().map(|(table, separator, part)| {
        let problem = format!("the separator `{separator}` also occurs in {part}, so different rows can get one key");
        finding(
            "separator-in-values",
            &job.tables[*table],
            problem,
            r"use a separator that no value holds, such as \x00",
        )
    }));
    findings.extend(sample.bad_row.clone().or(bad_row).filter(|_| job.max_rejects == 0).map(|problem| Finding {
        name: "bad-rows",
        problem,
        fix: "fix the export, or set such rows aside with --max-rejects N".into(),
    }));

    let output = plan.tables.iter().map(|table| table.bytes).sum::<u64>();
    let spill_dirs = resources.spill_dirs();
    // A spill that would not fit is compressed to about half.
    let spill = plan.spill_bytes / 2 / spill_dirs.len() as u64;
    let out = out.filter(|out| out.is_local()).map(|out| Path::new(out.path()));
    let spills_beside = out.is_some_and(|out| spill_dirs == [out]);
    findings.extend(
        out.and_then(|out| too_little_disk(out, output + if spills_beside { spill } else { 0 }, "--out or --work")),
    );
    findings.extend(
        spill_dirs.iter().filter(|_| !spills_beside).filter_map(|dir| too_little_disk(dir, spill, "--tmp-dir")),
    );
    findings
}

fn of_design(table: &Table, rows: u64, keys_look_hex: bool) -> Vec<Finding> {
    let (shape, regions) = (KeyShape::of(&table.rowkey), table.splits.len() + 1);
    let mut findings = Vec::new();
    if let Some(share) = fullest_share_of_hex_keys(&table.splits).filter(|share| share * regions as f64 > 1.25)
        && (shape.starts_with_hex || keys_look_hex)
    {
        let problem = format!(
            "keys start with hex digits and the split points are decimal, so one region gets {:.0}% of the rows",
            share * 100.0
        );
        findings.push(finding(
            HEX_ON_DECIMAL,
            table,
            problem,
            format!("pre-split the table with --splits hex:{regions}"),
        ));
    }
    // A non-unique index has the row's whole key in its own.
    if let Some(bits) = shape.hash_bits.filter(|bits| *bits < 100.0 && table.role != Role::Index) {
        let collisions = (rows as f64).powi(2) / 2.0 / bits.exp2();
        let expected =
            if collisions < 0.01 { format!("{collisions:.1e}") } else { format!("{:.2}", collisions.min(rows as f64)) };
        let problem = format!(
            "the key is only a hash of {bits:.0} bits: expect {expected} collisions among these {rows} rows, \
            and a hundred times that once the table has ten times the rows"
        );
        findings.push(finding("short-hash-key", table, problem, "add the hashed columns themselves after the hash"));
    }
    if let Some(name) = shape.generator {
        let effect =
            if name == "row_number" { "overwrite rows of this one" } else { "get other keys, and double them" };
        let problem = format!("{name}() gives the same keys on a retry, but the rows of a fresh export would {effect}");
        findings.push(finding(
            "generated-key",
            table,
            problem,
            "keep the export until it is loaded, or use a key from the row's own columns",
        ));
    }
    if table.families.len() > 3 {
        let problem = format!(
            "each of {} families has its own files in every region, and they flush together",
            table.families.len()
        );
        findings.push(finding("many-families", table, problem, "use three families at most"));
    }
    findings
}

/// If the points are all decimal digits, the share of evenly spread hex keys that the fullest region gets.
fn fullest_share_of_hex_keys(splits: &[EscapedBytes]) -> Option<f64> {
    // Points are often written with a mark after the digits, as in `01|`.
    let position = |point: &EscapedBytes| {
        let digits = &point[..point.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
        let is_decimal = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
        is_decimal.then(|| digits.iter().rfold(0.0, |rest, digit| (f64::from(digit - b'0') + rest) / 16.0))
    };
    let edges: Vec<f64> =
        [Some(0.0)].into_iter().chain(splits.iter().map(position)).chain([Some(1.0)]).collect::<Option<_>>()?;
    edges.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::max)
}

/// `rows` is estimated from one row in `step`.
fn of_spread(table: &Table, rows: &[u64], step: u64) -> Vec<Finding> {
    let (regions, mut findings) = (rows.len(), Vec::new());
    if rows.iter().sum::<u64>() / step < ENOUGH_PER_REGION * regions as u64 {
        return findings;
    }
    let fix = format!("choose split points that fit the keys, as --splits sample:{regions} does");
    let empty = rows.iter().filter(|rows| **rows == 0).count();
    if empty > 0 {
        findings.push(finding("empty-regions", table, format!("{empty} of {regions} regions get no rows"), &fix));
    }
    if skew(rows) >= 2.0 {
        findings.push(finding(
            "skewed-regions",
            table,
            format!("the fullest region gets {:.1} times the mean", skew(rows)),
            &fix,
        ));
    }
    findings
}

/// Of the fullest family of the fullest region.
fn of_size(table: &Table, bytes: u64, files: u64) -> Vec<Finding> {
    let limit = table.max_file_size;
    let fix =
        format!("pre-split into {} regions or more", (table.splits.len() as u64 + 1) * (2 * bytes).div_ceil(limit));
    let mut findings = Vec::new();
    if files > 1 {
        let problem = format!("a region gets {}, over the {} at which it splits", Size(bytes), Size(limit));
        findings.push(finding("oversized-regions", table, problem, &fix));
    }
    if files > MAX_FILES_PER_REGION {
        let problem = format!("a region gets {files} files, and completebulkload takes {MAX_FILES_PER_REGION} at most");
        findings.push(finding("too-many-files", table, problem, &fix));
    }
    findings
}

fn too_little_disk(dir: &Path, needed: u64, flag: &str) -> Option<Finding> {
    let free = free_space(dir).filter(|free| *free < needed)?;
    let problem = format!("{} has {} free, and needs about {}", dir.display(), Size(free), Size(needed));
    Some(Finding { name: TOO_LITTLE_DISK, problem, fix: format!("free some space, or point {flag} at a larger disk") })
}
