//! Compares what was decoded from a stripe with the counts and sums that its writer recorded.
//! ORC has no checksums, so this is all that can notice a changed value.

use super::proto::TypeKind as Kind;
use super::proto::{ColumnStatistics, Type};
use super::tail::Tail;
use crate::value::parse_decimal;

/// What is still to come. `None` where the writer's figure is missing or not to be trusted.
#[derive(Default)]
pub(super) struct RecordedStats {
    values: Option<u64>,
    /// Of integers, of the digits of decimals, or of the lengths of strings.
    sum: Option<i128>,
}

/// `figures` are the least value, the greatest and the sum. Java's writer adds up in 18 digits,
/// and can record a wrong sum if it passed them on the way.
fn sum_if_safe(figures: [Option<i128>; 3], values: u64) -> Option<i128> {
    let is_small = |end: Option<i128>| end.is_some_and(|end| end.unsigned_abs() as f64 * (values as f64) < 0.9e18);
    figures[2].filter(|_| is_small(figures[0]) && is_small(figures[1]))
}

fn recorded_sum(tail: &Tail, declared: &Type, statistics: &ColumnStatistics) -> Option<i128> {
    let values = statistics.number_of_values();
    match declared.kind() {
        Kind::Byte | Kind::Short | Kind::Int | Kind::Long => {
            let integers = statistics.int_statistics.as_ref()?;
            sum_if_safe([integers.minimum, integers.maximum, integers.sum].map(|figure| Some(figure?.into())), values)
        }
        Kind::String => Some(statistics.string_statistics.as_ref()?.sum?.into()),
        Kind::Binary => Some(statistics.binary_statistics.as_ref()?.sum?.into()),
        Kind::Decimal if tail.habits.decimal_sums_hold => {
            let decimals = statistics.decimal_statistics.as_ref()?;
            let digits = |text| {
                let (digits, written) = parse_decimal(text)?;
                digits.checked_mul(10_i128.checked_pow(declared.scale().checked_sub(written.into())?)?)
            };
            sum_if_safe([decimals.minimum(), decimals.maximum(), decimals.sum()].map(digits), values)
        }
        _ => None,
    }
}

impl RecordedStats {
    pub fn expecting(tail: &Tail, stripe: usize, id: u32) -> Self {
        let declared = &tail.footer.types[id as usize];
        let statistics = tail.statistics(stripe, id).filter(|_| tail.habits.counts_hold);
        statistics.map_or_else(Self::default, |statistics| Self {
            values: statistics.number_of_values,
            sum: recorded_sum(tail, declared, statistics),
        })
    }

    pub fn count(&mut self, values: usize) {
        self.values = self.values.map(|left| left.wrapping_sub(values as u64));
    }

    pub fn add(&mut self, terms: impl Iterator<Item = impl Into<i128>>) {
        self.sum = self.sum.map(|left| terms.fold(left, |left, term| left.wrapping_sub(term.into())));
    }

    /// The writer added up other values than those that a reader gets.
    pub fn forget_sum(&mut self) {
        self.sum = None;
    }

    pub fn holds(&self) -> bool {
        self.values.unwrap_or(0) == 0 && self.sum.unwrap_or(0) == 0
    }
}
