//! The dates of a job, and the job for one of them or for several at once.

use std::fmt;
use std::str::FromStr;

use hfilegen_base::stored_as_text;
use jiff::civil::Date;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::JobSpec;
use crate::vars::{fill_in_var, var_names};
use crate::{Error, Progress, Result};

const SPELLINGS: [&str; 3] = ["%Y-%m-%d", "%Y%m%d", "%Y/%m/%d"];

/// A date, spelled as the export's directories spell it.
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

impl From<Date> for Day {
    fn from(date: Date) -> Self {
        Self { date, spelling: SPELLINGS[0] }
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

    pub fn of(date: Date) -> Self {
        Self { first: date, last: date }
    }

    pub fn dates(self) -> impl Iterator<Item = Date> + Clone {
        self.first.series(jiff::Span::new().days(1)).take_while(move |date| *date <= self.last)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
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
pub(crate) fn choosing_vars(spec: &JobSpec) -> Vec<String> {
    let mut names: Vec<String> =
        spec.source.path.iter().chain(&spec.source.filter).flat_map(|text| var_names(text)).collect();
    names.sort();
    names.dedup();
    names
}

/// Which exports may have no rows. An empty day looks just like one that is late, so a range must name it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AllowEmpty {
    #[default]
    No,
    /// That of a job for one date, or for none.
    Yes,
    On(Vec<Day>),
}

impl<'de> Deserialize<'de> for AllowEmpty {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Boolean(allowed) => Ok(if allowed { Self::Yes } else { Self::No }),
            toml::Value::Array(dates) => {
                let day = |date: toml::Value| date.as_str().map_or(date.to_string(), String::from).parse();
                dates.into_iter().map(day).collect::<Result<_, String>>().map(Self::On).map_err(D::Error::custom)
            }
            _ => Err(D::Error::custom("expected true, or a list of dates such as [2024-01-01]")),
        }
    }
}

/// One date's share of a job.
#[derive(Clone, Debug)]
pub struct DateSource {
    pub day: Day,
    pub(crate) path: Vec<String>,
    pub(crate) filter: Option<String>,
}

impl JobSpec {
    /// In order; none if no date chooses its rows.
    pub(crate) fn days(&self) -> Vec<Day> {
        match &self.dates[..] {
            [] => Dates::of(self, None).ok().flatten().map(|dates| dates.from).into_iter().collect(),
            dates => dates.iter().map(|date| date.day).collect(),
        }
    }

    pub(crate) fn may_be_empty(&self) -> bool {
        let AllowEmpty::On(allowed) = &self.source.allow_empty else {
            return self.source.allow_empty == AllowEmpty::Yes;
        };
        let days = self.days();
        !days.is_empty() && days.iter().all(|day| allowed.iter().any(|other| other.date == day.date))
    }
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
                Some(Self { var, from, span: Span::of(from.date) })
            };
            let mut found: Vec<Self> = names.into_iter().filter_map(dated).collect();
            let has_several = found.len() > 1;
            found.retain(|dates| !has_several || dates.var == "dt");
            return Ok(found.pop());
        };
        names.retain(|name| !spec.vars.contains_key(name));
        let Ok([var]) = <[String; 1]>::try_from(names) else {
            let problem = "the dates go into the one variable, such as ${dt}, that the job's path or `where` has \
                and --var does not give";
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
                    "the job does not use it, so it would take the same rows on every date. \
                    Put ${{{name}}} into its path"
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
        let mut spec = self.with_dates(spec, Span::of(date));
        spec.vars.insert(self.var.clone(), self.from.on(date).to_string());
        spec
    }

    /// One job for all the dates of `span`. Expected rows and sums hold for each date, so it has none.
    pub fn spec_over(&self, spec: &JobSpec, span: Span) -> JobSpec {
        if span.first == span.last {
            return self.spec_on(spec, span.first);
        }
        let variants = |text: &String| {
            let mut texts: Vec<String> = span.dates().map(|date| self.fill_in(text, date)).collect();
            texts.dedup();
            texts
        };
        let mut spec = self.with_dates(spec, span);
        spec.vars.remove(&self.var);
        let source = &mut spec.source;
        source.path = source.path.iter().flat_map(variants).collect();
        // The line ends a comment that the predicate may end in.
        source.filter = source.filter.as_ref().map(|sql| format!("({}\n)", variants(sql).join("\n) OR (")));
        source.expect_rows = None;
        source.expect_sum.clear();
        spec
    }

    fn fill_in(&self, text: &str, date: Date) -> String {
        fill_in_var(text, &self.var, &self.from.on(date).to_string())
    }

    fn with_dates(&self, spec: &JobSpec, span: Span) -> JobSpec {
        let source_of = |date| DateSource {
            day: self.from.on(date),
            path: spec.source.path.iter().map(|path| self.fill_in(path, date)).collect(),
            filter: spec.source.filter.as_ref().map(|sql| self.fill_in(sql, date)),
        };
        let mut spec = JobSpec { dates: span.dates().map(source_of).collect(), ..spec.clone() };
        if self.span.first < self.span.last && spec.source.allow_empty == AllowEmpty::Yes {
            spec.source.allow_empty = AllowEmpty::No;
        }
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
