//! Single values, for comparing.

use std::borrow::Cow;
use std::cmp::Ordering;

use arrow_buffer::i256;

use super::{Column, ColumnType, DAY, Data};

#[derive(Clone, Debug)]
pub(crate) enum Scalar<'a> {
    /// Digits and a scale. Booleans are 0 and 1; dates and times are nanoseconds.
    Exact(i128, u8),
    Float(f64),
    Bytes(Cow<'a, [u8]>),
}

impl Column {
    #[inline]
    pub fn scalar(&self, row: usize) -> Option<Scalar<'_>> {
        self.is_valid(row).then(|| match (&self.data, self.kind) {
            (Data::Bytes(bytes), _) => Scalar::Bytes(bytes.get(row).into()),
            (Data::Float(values), _) => Scalar::Float(values[row]),
            (_, ColumnType::Date) => Scalar::Exact(self.exact(row) * DAY, 0),
            (_, ColumnType::Decimal { scale, .. }) => Scalar::Exact(self.exact(row), scale),
            _ => Scalar::Exact(self.exact(row), 0),
        })
    }
}

impl Scalar<'_> {
    #[inline]
    pub fn borrowed(&self) -> Scalar<'_> {
        match self {
            Self::Bytes(bytes) => Scalar::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// As in Spark SQL, NaN equals itself and is above every number.
    #[inline]
    pub fn compare(&self, other: &Scalar) -> Ordering {
        let float = |scalar: &Scalar| match scalar {
            Scalar::Exact(digits, scale) => *digits as f64 / 10_f64.powi((*scale).into()),
            Scalar::Float(value) => *value,
            Scalar::Bytes(_) => f64::NAN,
        };
        match (self, other) {
            (Self::Bytes(a), Scalar::Bytes(b)) => a.cmp(b),
            (Self::Exact(a, a_scale), Scalar::Exact(b, b_scale)) if a_scale == b_scale => a.cmp(b),
            (Self::Exact(a, a_scale), Scalar::Exact(b, b_scale)) => {
                let shifted = |digits: i128, by: u8| i256::from_i128(digits) * i256::from_i128(10_i128.pow(by.into()));
                shifted(*a, *b_scale).cmp(&shifted(*b, *a_scale))
            }
            _ => {
                let (a, b) = (float(self), float(other));
                a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
        }
    }
}
