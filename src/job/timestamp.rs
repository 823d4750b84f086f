//! The timestamp that a job's cells get.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Day;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timestamp {
    /// Milliseconds since 1970.
    Fixed(i64),
    PerRow(String),
    /// In a batch, each row has that of its own date.
    ByDate(Vec<DateTimestamp>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DateTimestamp {
    pub date: Day,
    pub millis: i64,
    /// The positions in the export of the rows of the date's files.
    pub rows: Vec<Range<u64>>,
    /// The predicate that picks the date's rows from those.
    pub filter: Option<String>,
}

/// What the cells of a job get if it states no timestamp.
#[derive(Clone, Debug, Default)]
pub enum DefaultTimestamp {
    /// The start of their date, or else the export's age.
    #[default]
    FromData,
    /// The same, but above the timestamp of the load that the job corrects.
    Above(Timestamp),
    /// What an unfinished job began with.
    Kept { timestamp: Timestamp, is_default: bool },
}

impl Timestamp {
    /// None where a column gives each row its own.
    pub(crate) fn values(&self) -> Vec<i64> {
        match self {
            Self::Fixed(millis) => vec![*millis],
            Self::PerRow(_) => Vec::new(),
            Self::ByDate(dates) => dates.iter().map(|date| date.millis).collect(),
        }
    }

    pub(crate) fn on(&self, day: Option<Day>) -> Option<i64> {
        let Self::ByDate(dates) = self else { return self.values().pop() };
        dates.iter().find(|date| day.is_some_and(|day| day.date == date.date.date)).map(|date| date.millis)
    }
}
