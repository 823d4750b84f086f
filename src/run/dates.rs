//! The dates of a run, and the job for one of them or for several at once.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;

use crate::job::JobSpec;
use crate::vars::{fill_in_var, var_names};
use crate::words::stored_as_text;
use crate::{Error, Progress, Result};

const SPELLINGS: [&str; 3] = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d"];

/// A date, spelled as the export's folders spell it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Day {
    pub date: Date,
    spelling: &'static str,
}

stored_as_text!(Day);

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |spelling| Some(Self { date: Date::strptime(spelling, text.trim()).ok()?, spelling });
        // Without all its digits, nothing says how the next one is spelled.
        let day = SPELLINGS.into_iter().filter_map(read).find(|day| day.to_string() == text.trim());
        day.filter(|day| (1000..9999).contains(&day.date.year()))
            .ok_or_else(|| format!("`{text}` is not a date such as 2024-01-15, 20240115 or 2024/01/15"))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.date.strftime(self.spelling).fmt(f)
    }
}

impl Day {
    /// Another date in this spelling.
    pub fn on(self, date: Date) -> Self {
        Self { date, ..self }
    }
}

/// Dates from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub first: Date,
    pub last: Date,
}

impl Span {
    pub fn new(from: Day, to: Day) -> Result<Self> {
        if to.date < from.date || (to.date - from.date).get_days() > 36_600 {
            return Err(Error::setting("--to", format!("it must be from {from} up to a hundred years later")));
        }
        Ok(Self { first: from.date, last: to.date })
    }

    pub fn dates(self) -> impl Iterator<Item = Date> + Clone {
        self.first.series(jiff::Span::new().days(1)).take_while(move |date| *date <= self.last)
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        Some(Self { first: first.parse().ok()?, last: last.parse().ok()? }).filter(|span| span.to_string() == text)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.first == self.last { self.first.fmt(f) } else { write!(f, "{}..{}", self.first, self.last) }
    }
}

/// The variables that choose a job's rows, each once.
pub(super) fn choosing_vars(spec: &JobSpec) -> Vec<String> {
    let mut names: Vec<String> =
        spec.source.path.iter().chain(&spec.source.filter).flat_map(|text| var_names(text)).collect();
    names.sort();
    names.dedup();
    names
}

/// The dates that a job is run for, and the variable that takes them.
#[derive(Clone, Debug)]
pub struct Dates {
    pub var: String,
    pub from: Day,
    pub span: Span,
}

impl Dates {
    /// With a `range`, the variable is the one of the path and the predicate that has no value.
    /// Without, it is the one whose value is a date; of several, `dt`.
    pub fn of(spec: &JobSpec, range: Option<(Day, Day)>) -> Result<Option<Self>> {
        let mut names = choosing_vars(spec);
        let Some((from, to)) = range else {
            let dated = |var: String| {
                let from: Day =
                    spec.vars.get(&var)?.parse().ok().filter(|day: &Day| day.to_string() == spec.vars[&var])?;
                Some(Self { var, from, span: Span { first: from.date, last: from.date } })
            };
            let mut found: Vec<Self> = names.into_iter().filter_map(dated).collect();
            let has_several = found.len() > 1;
            found.retain(|dates| !has_several || dates.var == "dt");
            return Ok(found.pop());
        };
        names.retain(|name| !spec.vars.contains_key(name));
        let Ok([var]) = <[String; 1]>::try_from(names) else {
            let problem = "the dates go into the one variable, such as ${dt}, that the job's path or `where` has and --var does not give";
            return Err(Error::setting("--from", problem));
        };
        Ok(Some(Self { var, from, span: Span::new(from, to)? }))
    }

    /// As [`of`](Self::of), where a date that the job ignores would pass for loaded.
    pub fn required_by(spec: &JobSpec, range: Option<(Day, Day)>, progress: &dyn Progress) -> Result<Option<Self>> {
        let dates = Self::of(spec, range)?;
        for (name, value) in spec.vars.iter().filter(|_| dates.is_none()) {
            if value.parse::<Day>().is_ok() && !spec.mentions(name) {
                let problem = format!(
                    "the job does not use it, so it would take the same rows on every date. Put ${{{name}}} into its path"
                );
                return Err(Error::setting(format_args!("--var {name}"), problem));
            }
            if let (Err(problem), "dt") = (value.parse::<Day>(), name.as_str()) {
                progress.warn(&format!("{problem}, so its receipt is kept apart from those of dates"));
            }
        }
        Ok(dates)
    }

    pub fn spec_on(&self, spec: &JobSpec, date: Date) -> JobSpec {
        let mut spec = spec.clone();
        spec.vars.insert(self.var.clone(), self.from.on(date).to_string());
        spec
    }

    /// One job for all the dates of `span`. Expected rows and sums hold for each date, so it has none.
    pub fn spec_over(&self, spec: &JobSpec, span: Span) -> JobSpec {
        if span.first == span.last {
            return self.spec_on(spec, span.first);
        }
        let variants = |text: &String| {
            let mut texts: Vec<String> =
                span.dates().map(|date| fill_in_var(text, &self.var, &self.from.on(date).to_string())).collect();
            texts.dedup();
            texts
        };
        let mut spec = spec.clone();
        spec.vars.remove(&self.var);
        let source = &mut spec.source;
        source.path = source.path.iter().flat_map(variants).collect();
        // The line ends a comment that the predicate may end in.
        source.filter = source.filter.as_ref().map(|sql| format!("({}\n)", variants(sql).join("\n) OR (")));
        source.expect_rows = None;
        source.expect_sum.clear();
        spec
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_keeps_its_spelling_over_a_leap_day() {
        for (from, last) in [("2024-02-28", "2024-03-01"), ("20240228", "20240301"), ("2024/02/28", "2024/03/01")] {
            let (from, to): (Day, Day) = (from.parse().unwrap(), "2024-03-01".parse().unwrap());
            let span = Span::new(from, to).unwrap();
            assert_eq!((span.dates().count(), from.on(span.last).to_string()), (3, last.into()));
            assert_eq!(Span::parse(&span.to_string()), Some(span));
        }
        for text in ["2024-2-28", "2023-02-29", "01/02/2024", "2024011", "7", ""] {
            assert!(text.parse::<Day>().is_err(), "{text}");
        }
    }
}
