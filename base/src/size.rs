//! Sizes in bytes, as people write them.

use std::fmt;
use std::str::FromStr;

use crate::parse_decimal;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;
const PREFIXES: &str = "KMGTP";

/// Such as `64KiB` or `1.5g`. As in Hadoop and Java, every unit is a power of 1024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

crate::stored_as_text!(Size);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_uppercase();
        let (number, unit) = upper.split_at(upper.find(char::is_alphabetic).unwrap_or(upper.len()));
        let power = match unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit) {
            "" => Some(0),
            prefix => PREFIXES.find(prefix).filter(|_| prefix.len() == 1).map(|at| at + 1),
        };
        let bytes = parse_decimal(number.trim()).zip(power).and_then(|((digits, scale), power)| {
            u64::try_from(digits.checked_mul(1 << (10 * power))? / 10_i128.pow(scale.into())).ok()
        });
        bytes.map(Self).ok_or_else(|| format!("`{text}` is not a size; write one such as 64KiB, 512MiB or 2GiB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() as usize / 10).min(PREFIXES.len());
        if power == 0 {
            return write!(f, "{} B", self.0);
        }
        let number = format!("{:.1}", self.0 as f64 / (1_u64 << (10 * power)) as f64);
        write!(f, "{} {}iB", number.trim_end_matches(".0"), &PREFIXES[power - 1..power])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("65536", 65536), ("64KiB", 65536), ("64 kb", 65536), ("1.5g", 3 << 29), ("7B", 7)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "GiB", "-1M", "1KM", "2 lots", "99999999999P"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!([Size(5), Size(65536), Size(3 << 29)].map(|size| size.to_string()), ["5 B", "64 KiB", "1.5 GiB"]);
    }
}
