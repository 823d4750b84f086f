//! Values of one type as those of another, as after Hive's `ALTER TABLE CHANGE COLUMN`.

use super::parse::{parse_exact, parse_float};
use super::{Column, ColumnType, DAY, Data, RowFaults, Zone, parse_moment};

impl ColumnType {
    /// Whether a column that files store as this may be declared as `wanted`.
    pub(crate) fn converts_to(self, wanted: Self) -> bool {
        use ColumnType::*;
        match (self, wanted) {
            _ if self.widen(wanted) == Some(wanted) => true,
            (Json | Unsupported, _) | (_, Void | Json | Unsupported) => false,
            (_, String) | (String, _) | (Date, Timestamp) => true,
            (_, Decimal { .. } | Float | Double) => self.digits().is_some(),
            _ => false,
        }
    }
}

impl Column {
    /// The type must convert to `wanted`. Only FLOAT and DOUBLE round: any other value that does not fit is a fault.
    pub fn cast(self, wanted: ColumnType, zone: &Zone, faults: &mut RowFaults) -> Self {
        use ColumnType::*;
        let mut misfit = |row| faults.add(row, format_args!("has a value that {wanted} does not hold exactly"));
        match (self.kind, wanted) {
            (kind, _) if kind == wanted => self,
            (Void, _) => Self::all_null(wanted, self.len),
            (_, String) => Self { kind: wanted, ..self.to_text(zone) },
            (Instant, Timestamp) => self.map_to_exact(wanted, |row| zone.to_wall(self.exact(row))),
            (Date, Timestamp) => self.map_to_exact(wanted, |row| self.exact(row) * DAY),
            (Float, Double) | (String, Binary) | (TinyInt | SmallInt | Int, SmallInt | Int | BigInt) => {
                Self { kind: wanted, ..self }
            }
            (kind, Decimal { precision, scale }) if kind != String => {
                let stored_scale = kind.digits().map_or(0, |(_, scale)| scale);
                self.map_to_exact(wanted, |row| {
                    rescale(self.exact(row), stored_scale, precision, scale).unwrap_or_else(|| {
                        misfit(row);
                        0
                    })
                })
            }
            _ => self.to_text(zone).parse_each(wanted, zone, misfit),
        }
    }

    fn parse_each(&self, wanted: ColumnType, zone: &Zone, mut misfit: impl FnMut(usize)) -> Self {
        let text = |row| str::from_utf8(self.bytes(row)?).ok().map(str::trim);
        if matches!(wanted, ColumnType::Float | ColumnType::Double) {
            let values = (0..self.len).map(|row| {
                let value = text(row).and_then(|text| parse_float(wanted, text));
                if value.is_none() && self.is_valid(row) {
                    misfit(row);
                }
                value.unwrap_or_default()
            });
            return Self { kind: wanted, data: Data::Float(values.collect()), ..self.clone() };
        }
        // Going between a wall clock and an instant takes a zone.
        let lacks_zone = |text: &str| {
            let is_instant = wanted == ColumnType::Instant;
            wanted.is_time()
                && !zone.is_known()
                && parse_moment(text).is_some_and(|moment| moment.offset.is_some() != is_instant)
        };
        self.map_to_exact(wanted, |row| {
            let value = text(row).filter(|text| !lacks_zone(text)).and_then(|text| parse_exact(wanted, text, zone));
            value.unwrap_or_else(|| {
                misfit(row);
                0
            })
        })
    }
}

/// The digits of the same number at another scale, if they fit.
#[inline]
pub(super) fn rescale(digits: i128, from: u8, precision: u8, scale: u8) -> Option<i128> {
    let value = if from <= scale {
        digits.checked_mul(10_i128.pow((scale - from).into()))?
    } else {
        let excess = 10_i128.pow((from - scale).into());
        (digits % excess == 0).then_some(digits / excess)?
    };
    (value.unsigned_abs() < 10_u128.pow(precision.into())).then_some(value)
}
