//! The types of an export's columns, named as Hive names them.

use std::fmt;
use std::str::FromStr;

use hfilegen_base::unknown_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Only ever NULL.
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// STRING, VARCHAR, and CHAR without its padding.
    String,
    /// Only to declare that a string column is padded with spaces, where its files do not say so.
    Char,
    Binary,
    Date,
    /// A wall-clock time.
    Timestamp,
    /// A point in time, which needs a zone to be shown.
    Instant,
    /// An array, a map, a struct or a union, as JSON text.
    Json,
    /// A type that is not understood. It is an error only if the job uses the column.
    Unsupported,
}

use ColumnType::*;

const NAMES: [(&str, ColumnType); 19] = [
    ("void", Void),
    ("boolean", Boolean),
    ("tinyint", TinyInt),
    ("smallint", SmallInt),
    ("int", Int),
    ("bigint", BigInt),
    ("float", Float),
    ("double", Double),
    ("string", String),
    ("binary", Binary),
    ("date", Date),
    ("timestamp", Timestamp),
    ("timestamp with local time zone", Instant),
    ("json", Json),
    ("unsupported", Unsupported),
    ("integer", Int),
    ("long", BigInt),
    ("char", Char),
    ("varchar", String),
];

impl ColumnType {
    pub const MAX_PRECISION: u8 = 38;

    pub fn decimal(precision: u32, scale: u32) -> Option<Self> {
        let valid = (1..=Self::MAX_PRECISION.into()).contains(&precision) && scale <= precision;
        valid.then_some(Decimal { precision: precision as u8, scale: scale as u8 })
    }

    /// The type of the values of a column that was declared as this.
    pub(crate) fn as_read(self) -> Self {
        if self == Char { String } else { self }
    }

    /// The bytes of an integer type.
    pub(crate) fn integer_width(self) -> Option<usize> {
        [TinyInt, SmallInt, Int, BigInt].iter().position(|kind| *kind == self).map(|power| 1 << power)
    }

    /// The digits before and after the point, for the types that hold numbers exactly.
    pub(crate) fn digits(self) -> Option<(u8, u8)> {
        match self {
            TinyInt => Some((3, 0)),
            SmallInt => Some((5, 0)),
            Int => Some((10, 0)),
            BigInt => Some((19, 0)),
            Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    pub(crate) fn is_number(self) -> bool {
        self.digits().is_some() || matches!(self, Float | Double)
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Date | Timestamp | Instant)
    }

    /// The narrowest type that holds every value of both, if there is one.
    pub(crate) fn widen(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Void, kind) | (kind, Void) => Some(kind),
            (Float | Double, Float | Double) => Some(Double),
            // Impala writes strings without saying that they are.
            (String | Binary, String | Binary) => Some(String),
            (Timestamp | Instant, Timestamp | Instant) => Some(Timestamp),
            _ => match (self.integer_width(), other.integer_width()) {
                (Some(a), Some(b)) => Some(if a > b { self } else { other }),
                _ => {
                    let (a, b) = (self.digits()?, other.digits()?);
                    let scale = a.1.max(b.1);
                    Self::decimal((a.0.max(b.0) + scale).into(), scale.into())
                }
            },
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            _ => f.write_str(NAMES.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for ColumnType {
    type Err = std::string::String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_lowercase();
        if let Some(digits) = name.strip_prefix("decimal") {
            let digits = digits.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or("");
            let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
            let parsed = precision.trim().parse().ok().zip(scale.trim().parse().ok());
            return parsed
                .and_then(|(precision, scale)| Self::decimal(precision, scale))
                .ok_or_else(|| format!("`{text}` is not a decimal type such as decimal(18,2), of up to 38 digits"));
        }
        let name = name.split_once("char(").map_or(name.clone(), |(before, _)| format!("{before}char"));
        let known = NAMES.iter().find(|(known, _)| *known == name);
        known.map(|(_, kind)| *kind).ok_or_else(|| unknown_name("type", text, NAMES.map(|(name, _)| name)))
    }
}

hfilegen_base::stored_as_text!(ColumnType);
