//! Text to values: literals in a predicate, partition directories, and values typed on the command line.

pub(crate) use hfilegen_base::parse_decimal;

use super::cast::rescale;
use super::time::parse_offset;
use super::{Civil, Column, ColumnType, DAY, Data, SECOND, Zone, days_from_civil};

/// A date or a time as someone wrote it.
#[derive(Debug, PartialEq)]
pub(crate) struct Moment {
    pub wall: i128,
    /// Nanoseconds east of UTC, if the text says.
    pub offset: Option<i128>,
}

impl Moment {
    pub fn instant(&self, zone: &Zone) -> i128 {
        self.offset.map_or_else(|| zone.to_instant(self.wall), |offset| self.wall - offset)
    }

    pub fn wall_in(&self, zone: &Zone) -> i128 {
        self.offset.map_or(self.wall, |offset| zone.to_wall(self.wall - offset))
    }
}

/// Takes the year first, so that no spelling is ambiguous: `2024-01-15`, `2024/1/15` or `20240115`,
/// then optionally a space or `T`, `08:00[:00[.017]]`, and `Z` or an offset.
pub(crate) fn parse_moment(text: &str) -> Option<Moment> {
    let (date, time) = text.trim().split_once([' ', 'T', 't']).unwrap_or((text.trim(), "0:0"));
    let parts: Vec<&str> = match date.split(['-', '/', '.']).collect::<Vec<_>>() {
        parts if parts.len() == 3 && parts[0].len() == 4 => parts,
        _ if date.len() == 8 => vec![date.get(..4)?, date.get(4..6)?, date.get(6..)?],
        _ => return None,
    };
    let number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse::<u8>().ok())?;
    let year = parts[0].parse::<u16>().ok()?.into();
    let civil = Civil { year, month: number(parts[1])?.into(), day: number(parts[2])?.into() };
    let days = Some(days_from_civil(civil)).filter(|&days| Civil::from_days(days) == civil)?;

    let (clock, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let offset = match zone {
        "" => None,
        "Z" | "z" => Some(0),
        _ => Some(i128::from(parse_offset(zone)?) * SECOND),
    };
    let mut fields = clock.trim().splitn(3, ':');
    let (hour, minute) = (number(fields.next()?)?, number(fields.next()?)?);
    let (digits, scale) = parse_decimal(fields.next().unwrap_or("0"))?;
    let nanos = digits.checked_mul(10_i128.pow(9_u32.checked_sub(scale.into())?))?;
    (hour < 24 && minute < 60 && nanos < 60 * SECOND).then(|| Moment {
        wall: i128::from(days) * DAY + (i128::from(hour) * 60 + i128::from(minute)) * 60 * SECOND + nanos,
        offset,
    })
}

pub(super) fn parse_float(kind: ColumnType, text: &str) -> Option<f64> {
    if kind == ColumnType::Float { text.parse::<f32>().ok().map(Into::into) } else { text.parse().ok() }
}

/// What [`Column::exact`] gives for the value that `text` spells, if it is exactly a value of that type.
pub(super) fn parse_exact(kind: ColumnType, text: &str, zone: &Zone) -> Option<i128> {
    use ColumnType::*;
    match kind {
        Boolean => text.to_lowercase().parse::<bool>().ok().map(Into::into),
        Date => Some(parse_moment(text)?.wall).filter(|wall| wall % DAY == 0).map(|wall| wall / DAY),
        Timestamp => Some(parse_moment(text)?.wall_in(zone)),
        Instant => Some(parse_moment(text)?.instant(zone)),
        Decimal { precision, scale } => {
            parse_decimal(text).and_then(|(digits, written)| rescale(digits, written, precision, scale))
        }
        _ => {
            let limit = 1_i128 << (kind.integer_width()? * 8 - 1);
            text.parse().ok().filter(|value| (-limit..limit).contains(value))
        }
    }
}

impl Column {
    /// `len` times the value that `text` spells, if it is exactly a value of that type.
    pub fn parse(kind: ColumnType, len: usize, text: &str, zone: &Zone) -> Option<Self> {
        use ColumnType::*;
        Some(match kind {
            Void | String | Binary | Json | Unsupported => Self::constant(kind, len, text.as_bytes().into()),
            Char => Self::constant(String, len, text.trim_end_matches(' ').as_bytes().into()),
            Float | Double => {
                Self { kind, len, nulls: None, data: Data::Float(vec![parse_float(kind, text)?; len].into()) }
            }
            _ => {
                let exact = parse_exact(kind, text, zone)?;
                Self::constant(kind, len, Default::default()).map_to_exact(kind, |_| exact)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_times_are_read_in_every_unambiguous_spelling() {
        let day = 19_737 * DAY;
        for text in ["2024-01-15", "2024/1/15", "20240115", " 2024.01.15 00:00 "] {
            assert_eq!(parse_moment(text), Some(Moment { wall: day, offset: None }), "{text}");
        }
        let moment = parse_moment("2024-01-15T08:00:00.017+08:00").unwrap();
        assert_eq!(moment.instant(&Zone::UNKNOWN), day + 17_000_000);
        for text in
            ["01/02/2024", "2024-02-30", "2024-13-01", "2024-01-15 24:00", "2024-01-15 8", "24-1-15", "２024-1-1"]
        {
            assert_eq!(parse_moment(text), None, "{text}");
        }
    }

    #[test]
    fn a_value_must_fit_its_type_exactly() {
        let parse =
            |kind: &str, text| Column::parse(kind.parse().unwrap(), 1, text, &Zone::UNKNOWN).map(|c| c.exact(0));
        assert_eq!(parse("decimal(5,2)", "-1.5"), Some(-150));
        assert_eq!(parse("decimal(5,2)", "1.500"), Some(150));
        assert_eq!(parse("decimal(5,2)", "1.505"), None);
        assert_eq!(parse("decimal(5,2)", "1000"), None);
        assert_eq!(parse("tinyint", "-128"), Some(-128));
        assert_eq!(parse("tinyint", "128"), None);
    }
}
