//! Exact sums of columns: control totals for the manifest, and the checks against upstream's.

use std::collections::BTreeMap;

use arrow_buffer::i256;
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::value::{ColumnType, parse_decimal};
use crate::{Error, Result};

/// The sum of one column, at its scale.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Sum {
    /// Takes the values until it would overflow, since 256 bits are slower.
    recent: i128,
    earlier: i256,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, value: i128) {
        self.recent = self.recent.checked_add(value).unwrap_or_else(|| {
            self.earlier += i256::from_i128(self.recent);
            value
        });
    }

    fn total(self) -> i256 {
        self.earlier + i256::from_i128(self.recent)
    }

    pub fn merge(&mut self, other: Self) {
        self.earlier += other.total();
    }

    pub fn to_text(self, scale: u8) -> String {
        let digits = format!("{:0>1$}", self.total().wrapping_abs().to_string(), usize::from(scale) + 1);
        let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
        format!(
            "{}{whole}{}{fraction}",
            if self.total().is_negative() { "-" } else { "" },
            if scale > 0 { "." } else { "" }
        )
    }
}

impl From<Sum> for String {
    fn from(sum: Sum) -> Self {
        sum.to_text(0)
    }
}

impl TryFrom<String> for Sum {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self { recent: 0, earlier: text.parse().map_err(|_| "a sum is not a whole number")? })
    }
}

/// Sums by the position of their column in the export.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Totals(pub Vec<(usize, Sum)>);

impl Totals {
    /// For the decimal columns among `read`, and those with an expected sum.
    pub fn new(job: &Job, read: &[usize]) -> Self {
        let is_summed = |&(at, column): &(usize, &crate::source::DatasetColumn)| {
            job.expected.sums.contains_key(&column.name)
                || (matches!(column.kind, ColumnType::Decimal { .. }) && read.contains(&at))
        };
        Self(job.source.columns.iter().enumerate().filter(is_summed).map(|(at, _)| (at, Sum::default())).collect())
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(at, _)| *at)
    }

    pub fn add(&mut self, batch: &crate::source::Batch) {
        for (at, sum) in &mut self.0 {
            let column = &batch.columns[*at];
            (0..batch.len)
                .filter(|&row| batch.is_match(row) && column.is_valid(row))
                .for_each(|row| sum.add(column.exact(row)));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|((_, sum), (_, more))| sum.merge(*more));
    }

    /// The sums by name, once they and the number of `rows` are what upstream said.
    pub fn checked(&self, job: &Job, rows: u64) -> Result<BTreeMap<String, String>> {
        let differs = |what: String| {
            Error::export(job.source.options.inputs.join(", "), format!("{what}. Check that the export is complete"))
        };
        if rows == 0 && !job.expected.may_be_empty {
            return Err(crate::job::no_rows(&job.source, &job.dates));
        }
        if let Some(expected) = job.expected.rows.filter(|expected| *expected != rows) {
            return Err(differs(format!("it has {rows} rows, and --expect-rows says {expected}")));
        }
        let named = |&(at, sum): &(usize, Sum)| {
            let column = &job.source.columns[at];
            (column.name.clone(), sum.to_text(column.kind.digits().map_or(0, |(_, scale)| scale)))
        };
        let sums: BTreeMap<String, String> = self.0.iter().map(named).collect();
        for (name, expected) in &job.expected.sums {
            let found = sums.get(name).map_or("0", String::as_str);
            let value = |text| parse_decimal(text).map(|(digits, scale)| crate::value::Scalar::Exact(digits, scale));
            if !value(found).zip(value(expected)).is_some_and(|(a, b)| a.compare(&b).is_eq()) {
                return Err(differs(format!("`{name}` adds up to {found}, and --expect-sum says {expected}")));
            }
        }
        Ok(sums)
    }
}
