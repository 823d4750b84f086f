//! A stored value into Parquet's PLAIN encoding of its type. What is not exactly of that type is never made NULL.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::columns::{OutputColumn, StoredAs};
use super::parquet::{decimal_len, put_bytes};
use crate::value::{
    Civil, Column, ColumnType, SECOND, Zone, days_from_civil, java_bytes_to_text, parse_decimal, parse_moment,
    split_seconds,
};

const JULIAN_DAY_OF_1970: i64 = 2_440_588;

#[derive(Debug, PartialEq)]
pub(super) enum BadValue {
    NotOfItsType,
    FinerThanMicroseconds,
}

pub(super) struct Converter {
    zone: Zone,
    times_are_int96: bool,
    pub repeated_times: u64,
}

/// Digits and nothing else, and at most nine.
#[inline(always)]
fn number(digits: &[u8]) -> Option<u32> {
    let push = |sum: u32, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0'));
    digits.iter().try_fold(0, push).filter(|_| !digits.is_empty())
}

/// A date or a time just as a build spells it, with any year, and without allocating. Also whether it ends in `Z`.
#[inline]
fn own_spelling(text: &[u8]) -> Option<(i128, bool)> {
    let (text, is_utc) = text.strip_suffix(b"Z").map_or((text, false), |text| (text, true));
    let unsigned = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
    let year_len = unsigned.iter().position(|&byte| byte == b'-').filter(|len| (4..10).contains(len))?;
    let (year, rest) = unsigned.split_at(year_len);
    let (&[_, m1, m2, b'-', d1, d2], time) = rest.split_first_chunk()? else { return None };
    let year = i64::from(number(year)?) * if text[0] == b'-' { -1 } else { 1 };
    let civil = Civil { year, month: number(&[m1, m2])?, day: number(&[d1, d2])? };
    let days = days_from_civil(civil);
    if !((1..=12).contains(&civil.month) && (1..=28).contains(&civil.day) || Civil::from_days(days) == civil) {
        return None;
    }
    let (seconds, nanos) = match *time {
        [] => (0, 0),
        [b' ', h1, h2, b':', m1, m2, b':', s1, s2, ref fraction @ ..] => {
            let (hour, minute, second) = (number(&[h1, h2])?, number(&[m1, m2])?, number(&[s1, s2])?);
            let nanos = match fraction {
                [] => 0,
                [b'.', digits @ ..] if digits.len() <= 9 => number(digits)? * 10_u32.pow(9 - digits.len() as u32),
                _ => return None,
            };
            (hour < 24 && minute < 60 && second < 60).then_some(((hour * 60 + minute) * 60 + second, nanos))?
        }
        _ => return None,
    };
    Some((i128::from(days * 86_400 + i64::from(seconds)) * SECOND + i128::from(nanos), is_utc))
}

/// The wall clock, and its offset from UTC if the text has one.
#[inline]
fn moment(text: &[u8]) -> Option<(i128, Option<i128>)> {
    let own = own_spelling(text).map(|(wall, is_utc)| (wall, is_utc.then_some(0)));
    own.or_else(|| parse_moment(str::from_utf8(text).ok()?).map(|moment| (moment.wall, moment.offset)))
}

/// What [`Column::exact`] gives for a boolean, an integer or a decimal.
#[inline]
fn exact(kind: ColumnType, text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let usual = match kind {
        ColumnType::Boolean => text.parse::<bool>().ok().map(Into::into),
        ColumnType::TinyInt => text.parse::<i8>().ok().map(Into::into),
        ColumnType::SmallInt => text.parse::<i16>().ok().map(Into::into),
        ColumnType::Int => text.parse::<i32>().ok().map(Into::into),
        ColumnType::BigInt => text.parse::<i64>().ok().map(Into::into),
        _ => parse_decimal(text).and_then(|(digits, scale)| as_it_is(kind, digits, scale.into())),
    };
    usual.or_else(|| Some(Column::parse(kind, 1, text, &Zone::UNKNOWN)?.exact(0)))
}

/// The digits of a decimal, if it has the type's scale and fits.
#[inline(always)]
fn as_it_is(kind: ColumnType, digits: i128, written_scale: u32) -> Option<i128> {
    let ColumnType::Decimal { precision, scale } = kind else { return None };
    let log = u64::try_from(digits.unsigned_abs())
        .map_or_else(|_| digits.unsigned_abs().checked_ilog10(), u64::checked_ilog10);
    (written_scale == u32::from(scale) && log < Some(precision.into())).then_some(digits)
}

/// As [`exact`], from the bytes that `Bytes.toBytes` gives.
fn java_exact(kind: ColumnType, bytes: &[u8]) -> Option<i128> {
    let signed = |bytes: &[u8]| {
        let first = *bytes.first().filter(|_| bytes.len() <= 16)? as i8;
        Some(bytes[1..].iter().fold(i128::from(first), |sum, &byte| sum << 8 | i128::from(byte)))
    };
    let usual = match (kind, bytes) {
        (ColumnType::Boolean, [flag]) => Some((*flag != 0).into()),
        _ if kind.integer_width() == Some(bytes.len()) => signed(bytes),
        _ => bytes
            .split_first_chunk()
            .and_then(|(scale, digits)| as_it_is(kind, signed(digits)?, u32::from_be_bytes(*scale))),
    };
    usual.or_else(|| exact(kind, &java_bytes_to_text(kind, bytes)?))
}

impl Converter {
    pub fn new(zone: Option<Zone>, times_are_int96: bool) -> Self {
        Self { zone: zone.unwrap_or(Zone::UNKNOWN), times_are_int96, repeated_times: 0 }
    }

    /// Appends the value. After an error, `out` may have a part of it.
    #[inline]
    pub fn put(&mut self, out: &mut Vec<u8>, column: &OutputColumn, stored: &[u8]) -> Result<(), BadValue> {
        let (kind, is_java) = (column.kind, column.stored_as == StoredAs::JavaBytes);
        let (unescaped, decoded): (String, Vec<u8>);
        let mut bytes = stored;
        if column.stored_as == StoredAs::Json && kind != ColumnType::Json {
            if let [b'"', text @ .., b'"'] = stored {
                bytes = text;
                if text.contains(&b'\\') {
                    unescaped = serde_json::from_slice(stored).map_err(|_| BadValue::NotOfItsType)?;
                    bytes = unescaped.as_bytes();
                }
            }
            if kind == ColumnType::Binary {
                decoded = BASE64_STANDARD.decode(bytes).map_err(|_| BadValue::NotOfItsType)?;
                bytes = &decoded;
            }
        }
        use ColumnType::{BigInt, Boolean, Date, Decimal, Double, Float, Instant, Int, SmallInt, Timestamp, TinyInt};
        let exact = || if is_java { java_exact(kind, bytes) } else { exact(kind, bytes) };
        let text = || str::from_utf8(bytes).ok();
        let written = match kind {
            Boolean => exact().map(|flag| out.push(flag as u8)),
            TinyInt | SmallInt | Int => exact().map(|value| out.extend_from_slice(&(value as i32).to_le_bytes())),
            BigInt => exact().map(|value| out.extend_from_slice(&(value as i64).to_le_bytes())),
            Decimal { precision, .. } => {
                exact().map(|digits| out.extend_from_slice(&digits.to_be_bytes()[16 - decimal_len(precision)..]))
            }
            Float | Double if is_java => {
                (bytes.len() == if kind == Float { 4 } else { 8 }).then(|| out.extend(bytes.iter().rev()))
            }
            Float => text().and_then(|text| text.parse::<f32>().ok()).map(|value| out.extend(value.to_le_bytes())),
            Double => text().and_then(|text| text.parse::<f64>().ok()).map(|value| out.extend(value.to_le_bytes())),
            Date => moment(bytes)
                .map(|(wall, _)| split_seconds(wall))
                .filter(|(seconds, nanos)| seconds % 86_400 == 0 && *nanos == 0)
                .and_then(|(seconds, _)| i32::try_from(seconds / 86_400).ok())
                .map(|days| out.extend_from_slice(&days.to_le_bytes())),
            Timestamp | Instant => return self.put_time(out, kind, bytes),
            _ => {
                put_bytes(out, bytes);
                Some(())
            }
        };
        written.ok_or(BadValue::NotOfItsType)
    }

    fn put_time(&mut self, out: &mut Vec<u8>, kind: ColumnType, text: &[u8]) -> Result<(), BadValue> {
        let (wall, offset) = moment(text).ok_or(BadValue::NotOfItsType)?;
        let is_instant = kind == ColumnType::Instant;
        // Going between a wall clock and an instant takes a zone.
        if offset.is_some() != is_instant && !self.zone.is_known() {
            return Err(BadValue::NotOfItsType);
        }
        let time = match (offset, is_instant && !self.times_are_int96) {
            (Some(offset), true) => wall - offset,
            (Some(offset), false) => self.zone.to_wall(wall - offset),
            (None, true) if !self.zone.is_utc() => self.instant_of(wall),
            (None, _) => wall,
        };
        let (seconds, nanos) = split_seconds(time);
        if self.times_are_int96 {
            let day = i32::try_from(seconds.div_euclid(86_400) + JULIAN_DAY_OF_1970);
            out.extend_from_slice(&(seconds.rem_euclid(86_400) * SECOND as i64 + i64::from(nanos)).to_le_bytes());
            out.extend_from_slice(&day.map_err(|_| BadValue::NotOfItsType)?.to_le_bytes());
        } else if nanos % 1000 == 0 {
            let micros = i64::try_from(i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000));
            out.extend_from_slice(&micros.map_err(|_| BadValue::NotOfItsType)?.to_le_bytes());
        } else {
            return Err(BadValue::FinerThanMicroseconds);
        }
        Ok(())
    }

    fn instant_of(&mut self, wall: i128) -> i128 {
        let instant = self.zone.to_instant(wall);
        self.repeated_times += u64::from(self.zone.has_later_twin(instant));
        instant
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::DAY;

    #[test]
    fn every_time_that_a_build_can_write_is_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let days = random.i128(-9_000_000..9_000_000);
            let wall = days * DAY + random.i128(0..DAY) / 10_i128.pow(random.u32(..12)) * 10_i128.pow(random.u32(..3));
            for (kind, exact) in [(ColumnType::Date, days), (ColumnType::Timestamp, wall), (ColumnType::Instant, wall)]
            {
                let text =
                    Column::constant(kind, 1, Default::default()).map_to_exact(kind, |_| exact).to_text(&Zone::UNKNOWN);
                let expected = if kind == ColumnType::Date { days * DAY } else { wall };
                assert_eq!(own_spelling(text.bytes(0).unwrap()), Some((expected, kind == ColumnType::Instant)));
            }
        }
        for text in ["2023-02-29", "2024-13-01", "2024-00-00", "2024-01-15 24:00:00", "2024-01-15 08:00:00.", "-", ""] {
            assert_eq!(own_spelling(text.as_bytes()), None, "{text}");
        }
    }
}
