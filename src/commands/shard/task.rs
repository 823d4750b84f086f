//! The names of tasks.

use std::fmt;
use std::str::FromStr;

use hfilegen_base::{stored_as_text, word_enum};

word_enum! {
    Wave, "wave" {
        Sort = "sort",
        Merge = "merge",
        /// Where duplicates have a winner, the indexes must wait until all losers are known.
        Index = "index",
        /// It finds those losers for `verify`, which writes nothing.
        Dedup = "dedup",
        Check = "check",
        Verify = "verify",
        Export = "export",
    }
}

impl Wave {
    pub const OF_BUILD: [Self; 3] = [Self::Sort, Self::Merge, Self::Index];

    pub fn tasks(self, count: usize) -> Vec<Task> {
        (0..count).map(|number| Task { wave: self, number }).collect()
    }

    pub fn stage(self) -> &'static str {
        match self {
            Self::Sort => "reading",
            Self::Merge => "writing",
            Self::Index => "writing the indexes",
            Self::Dedup => "deduplicating",
            Self::Check => "checking",
            Self::Verify => "verifying",
            Self::Export => "exporting",
        }
    }
}

/// Such as `sort-3`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    pub(crate) wave: Wave,
    pub(crate) number: usize,
}

stored_as_text!(Task);

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.wave, self.number)
    }
}

impl FromStr for Task {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let task = |(wave, number): (&str, &str)| Some(Self { wave: wave.parse().ok()?, number: number.parse().ok()? });
        text.trim().split_once('-').and_then(task).ok_or_else(|| format!("`{text}` is not a task such as sort-0"))
    }
}
