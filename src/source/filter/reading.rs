//! Text that meets a number or a time, and is read as one.

use super::Known;
use crate::value::{ColumnType, DAY, Scalar, Zone, parse_decimal, parse_moment};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Unchanged,
    AsNumber,
    AsDate,
    AsTime,
}

/// A number such as `-12.50` or `1.0E7`, if it has an exact form of up to 38 digits.
pub(super) fn exact_number(text: &str) -> Option<Scalar<'static>> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (digits, scale) = parse_decimal(number)?;
    let scale = i32::from(scale) - i32::from(exponent.parse::<i8>().ok()?);
    let digits = digits.checked_mul(10_i128.checked_pow((-scale).max(0) as u32)?)?;
    Some(Scalar::Exact(digits, Some(scale.max(0) as u8).filter(|scale| *scale <= ColumnType::MAX_PRECISION)?))
}

impl Reading {
    /// `None` if the text is no such value, or has an offset and the `zone` is not known yet.
    pub fn parse(self, text: &str, zone: Option<&Zone>) -> Option<Scalar<'static>> {
        let text = text.trim_ascii();
        match self {
            Self::Unchanged => None,
            Self::AsNumber => exact_number(text).or_else(|| text.parse().ok().map(Scalar::Float)),
            // As a cast to DATE does, this takes the day that is written.
            Self::AsDate => Some(Scalar::Exact(parse_moment(text)?.wall.div_euclid(DAY) * DAY, 0)),
            Self::AsTime => {
                let moment = parse_moment(text)?;
                Some(Scalar::Exact(if moment.offset.is_some() { moment.wall_in(zone?) } else { moment.wall }, 0))
            }
        }
    }

    #[inline]
    pub fn of<'a>(self, value: Option<Scalar<'a>>, zone: Option<&Zone>) -> Known<'a> {
        match value {
            Some(Scalar::Bytes(text)) if self != Self::Unchanged => {
                let read = str::from_utf8(&text).ok().and_then(|text| self.parse(text, zone));
                read.map_or(Known::Nothing, |value| Known::Value(Some(value)))
            }
            value => Known::Value(value),
        }
    }

    pub fn noun(self) -> &'static str {
        if self == Self::AsNumber { "number" } else { "date or time" }
    }
}
