//! Values as text, the way Hive and Spark cast them to STRING.

use std::fmt::UpperExp;
use std::io::Write;

use hfile_format::copy_short;

use super::{Civil, Column, ColumnType, Data, Zone, split_seconds};

impl Column {
    /// The same values as text. Text and binary columns stay as they are.
    pub fn to_text(&self, zone: &Zone) -> Self {
        let text = ColumnType::String;
        match (&self.data, self.kind) {
            (Data::Bytes(_), _) => self.clone(),
            // The commonest types get a loop of their own.
            (Data::Int(values), kind) if kind.is_number() => {
                self.map_to_bytes(text, |row, out| put_int(out, values[row]))
            }
            (Data::Wide(values), ColumnType::Decimal { scale, .. }) => {
                self.map_to_bytes(text, |row, out| put_decimal(out, values[row], scale))
            }
            (Data::Wide(values), kind) if kind == ColumnType::Timestamp || zone.is_known() => {
                // Neighbouring rows are often of one second, and then share all but the fraction.
                let (mut last_second, mut last_text) = (None, Vec::new());
                self.map_to_bytes(text, |row, out| {
                    let (second, nanos) = split_seconds(values[row]);
                    if last_second.replace(second) != Some(second) {
                        let whole = values[row] - i128::from(nanos);
                        last_text.clear();
                        put_time(&mut last_text, if kind == ColumnType::Instant { zone.to_wall(whole) } else { whole });
                    }
                    put_short(out, &last_text);
                    put_fraction(out, nanos);
                })
            }
            _ => self.map_to_bytes(text, |row, out| put_text(out, self, row, zone)),
        }
    }
}

/// Appends a value that is not NULL.
#[inline]
pub(crate) fn put_text(out: &mut Vec<u8>, column: &Column, row: usize, zone: &Zone) {
    match (&column.data, column.kind) {
        (Data::Bytes(bytes), _) => out.extend_from_slice(bytes.get(row)),
        (Data::Int(values), ColumnType::Boolean) => {
            out.extend_from_slice(if values[row] == 0 { b"false" } else { b"true" });
        }
        (Data::Int(values), ColumnType::Date) => put_date(out, values[row]),
        (Data::Int(values), _) => put_int(out, values[row]),
        (Data::Float(values), ColumnType::Float) => put_float(out, values[row] as f32),
        (Data::Float(values), _) => put_float(out, values[row]),
        (Data::Wide(values), ColumnType::Decimal { scale, .. }) => put_decimal(out, values[row], scale),
        (Data::Wide(values), ColumnType::Timestamp) => put_time(out, values[row]),
        (Data::Wide(values), _) if zone.is_known() => put_time(out, zone.to_wall(values[row])),
        (Data::Wide(values), _) => {
            put_time(out, values[row]);
            out.push(b'Z');
        }
    }
}

/// Appends the first `len` bytes. Copying all and cutting back is quicker than a call to `memcpy`.
#[inline(always)]
fn put_head<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N], len: usize) {
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - N + len);
}

#[inline(always)]
fn put_int(out: &mut Vec<u8>, value: i64) {
    put_short(out, itoa::Buffer::new().format(value).as_bytes());
}

/// At most 40 bytes, as any number or time is.
#[inline(always)]
fn put_short(out: &mut Vec<u8>, text: &[u8]) {
    let start = out.len();
    put_head(out, [0; 40], text.len());
    copy_short(&mut out[start..], text);
}

/// At least `width` digits.
pub(crate) fn put_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

#[inline(always)]
fn put_decimal(out: &mut Vec<u8>, unscaled: i128, scale: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale.into()));
    if unscaled < 0 {
        out.push(b'-');
    }
    put_short(out, if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        (fraction.len()..scale.into()).for_each(|_| out.push(b'0'));
        put_short(out, fraction);
    }
}

#[inline(always)]
fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

#[inline(always)]
fn put_date(out: &mut Vec<u8>, days: i64) {
    let Civil { year, month, day } = Civil::from_days(days);
    if let Ok(year @ ..10_000) = u32::try_from(year) {
        out.extend_from_slice([two_digits(year / 100), two_digits(year % 100)].as_flattened());
    } else {
        out.push(if year < 0 { b'-' } else { b'+' });
        put_padded(out, year.unsigned_abs(), 4);
    }
    let ([m1, m2], [d1, d2]) = (two_digits(month), two_digits(day));
    out.extend_from_slice(&[b'-', m1, m2, b'-', d1, d2]);
}

#[inline]
fn put_time(out: &mut Vec<u8>, wall: i128) {
    let (seconds, nanos) = split_seconds(wall);
    put_date(out, seconds.div_euclid(86_400));
    let of_day = seconds.rem_euclid(86_400) as u32;
    let ([h1, h2], [m1, m2], [s1, s2]) =
        (two_digits(of_day / 3600), two_digits(of_day / 60 % 60), two_digits(of_day % 60));
    out.extend_from_slice(&[b' ', h1, h2, b':', m1, m2, b':', s1, s2]);
    put_fraction(out, nanos);
}

/// It has no trailing zeros, and is left out if it is zero.
#[inline(always)]
fn put_fraction(out: &mut Vec<u8>, mut nanos: u32) {
    let (mut text, mut len) = ([b'.'; 10], usize::from(nanos > 0));
    while nanos > 0 {
        text[len] = b'0' + (nanos / 100_000_000) as u8;
        (len, nanos) = (len + 1, nanos % 100_000_000 * 10);
    }
    put_head(out, text, len);
}

/// As Java's `Double.toString` is specified: the fewest digits that tell the value apart, but at
/// least two, and of two that are as near the even one; in plain notation from 0.001 up to 10^7.
fn put_float<F: zmij::Float + UpperExp + Into<f64> + Copy>(out: &mut Vec<u8>, value: F) {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        let name: &[u8] = if wide.is_nan() {
            b"NaN"
        } else if wide > 0.0 {
            b"Infinity"
        } else {
            b"-Infinity"
        };
        return out.extend_from_slice(name);
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value);
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return put_short(out, shortest.as_bytes());
    }
    let unsigned = shortest.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let digits = mantissa.trim_matches(['0', '.']);
    let (first, rest) = digits.split_at(1);
    if rest.is_empty() {
        // The second digit need not be 0, as in 4.9E-324.
        return write!(out, "{value:.1E}").unwrap_or_default();
    }
    let (point, start) =
        (mantissa.find('.').unwrap_or(mantissa.len()) as i64, mantissa.find(first).unwrap_or(0) as i64);
    out.extend(wide.is_sign_negative().then_some(b'-'));
    out.extend(first.bytes().chain(*b".").chain(rest.bytes().filter(u8::is_ascii_digit)).chain(*b"E"));
    put_int(out, exponent.parse::<i64>().unwrap_or(0) + point - start - i64::from(start < point));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_are_spelled_as_java_spells_them() {
        let cases = [
            (0.0, "0.0"),
            (-0.0, "-0.0"),
            (100.0, "100.0"),
            (-123.456, "-123.456"),
            (0.001, "0.001"),
            (0.0001, "1.0E-4"),
            (9_999_999.0, "9999999.0"),
            (1e7, "1.0E7"),
            (f64::MAX, "1.7976931348623157E308"),
            (5e-324, "4.9E-324"),
            (f64::NEG_INFINITY, "-Infinity"),
        ];
        for (value, expected) in cases {
            assert_eq!(text(|out| put_float(out, value)), expected);
        }
        assert_eq!(text(|out| put_float(out, 0.1_f32)), "0.1");
    }

    #[test]
    fn any_float_reads_back_from_its_text_which_has_javas_form() {
        let plain = regex::Regex::new(r"^-?(0|[1-9]\d{0,6})\.(0|\d*[1-9])$").unwrap();
        let scientific = regex::Regex::new(r"^-?[1-9]\.(0|\d*[1-9])E-?[1-9]\d*$").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let near = (random.i64(..) >> random.u8(..63)) as f64 * 10_f64.powi(random.i32(-25..9));
            for value in [near, f64::from_bits(random.u64(..))].into_iter().filter(|value| value.is_normal()) {
                let form = if (1e-3..1e7).contains(&value.abs()) { &plain } else { &scientific };
                let (wide, narrow) = (text(|out| put_float(out, value)), text(|out| put_float(out, value as f32)));
                assert!(form.is_match(&wide) && wide.parse() == Ok(value), "{wide} for {value:e}");
                assert_eq!(narrow.parse(), Ok(value as f32), "{narrow}");
            }
        }
    }

    #[test]
    fn decimals_keep_their_scale() {
        for (unscaled, scale, expected) in [(0, 10, "0.0000000000"), (-5, 2, "-0.05"), (150, 2, "1.50"), (-7, 0, "-7")]
        {
            assert_eq!(text(|out| put_decimal(out, unscaled, scale)), expected);
        }
    }

    #[test]
    fn times_drop_trailing_zeros() {
        assert_eq!(text(|out| put_time(out, 1_705_305_600_017_000_000)), "2024-01-15 08:00:00.017");
        assert_eq!(text(|out| put_time(out, -1)), "1969-12-31 23:59:59.999999999");
        assert_eq!(text(|out| put_time(out, 253_402_300_800 * 1_000_000_000)), "+10000-01-01 00:00:00");
    }
}
