//! A job's cell timestamp. By default it says when the data was true, so that what the application wrote later wins.

use std::collections::HashSet;
use std::ops::Range;

use crate::job::{DateSource, DateTimestamp, Day, DefaultTimestamp, Job, JobSpec, Timestamp};
use crate::mapping::{check_timestamp, plausible_millis};
use crate::source::Dataset;
use crate::value::{DAY, MILLI, SECOND, parse_moment};
use crate::{Error, Result};

/// The offset of the zone in which a date starts first.
const EARLIEST_OFFSET: i128 = 14 * 3600 * SECOND;

impl JobSpec {
    /// For going on with `earlier`. Format version 1 does not say whether the present was stated or the default.
    pub(crate) fn continuing(&self, earlier: &Job) -> Self {
        let (timestamp, is_default) = (earlier.timestamp.clone(), earlier.has_default_timestamp);
        let is_version_1 = earlier.source.files_without_checksums.is_none();
        let default_timestamp = match is_default || (is_version_1 && timestamp == Timestamp::Fixed(earlier.started_at))
        {
            true => DefaultTimestamp::Kept { timestamp, is_default },
            false => DefaultTimestamp::FromData,
        };
        Self { started_at: Some(earlier.started_at), default_timestamp, ..self.clone() }
    }

    /// Also whether it is a default. For a batch, [`stamp_by_date`](Self::stamp_by_date) then replaces that.
    pub(super) fn timestamp(&self, started_at: i64, source: &Dataset) -> Result<(Timestamp, bool)> {
        let Some(text) = self.table.timestamp.as_ref().map(|text| text.0.trim()) else {
            if let DefaultTimestamp::Kept { timestamp, is_default } = &self.default_timestamp {
                return Ok((timestamp.clone(), *is_default));
            }
            return Ok((Timestamp::Fixed(self.default_millis(self.days().first().copied(), started_at, source)), true));
        };
        let invalid = |problem: String| Error::setting("--timestamp", problem);
        let millis = match text.parse::<i64>() {
            _ if text.eq_ignore_ascii_case("now") => started_at,
            _ if text.contains("${") => return Ok((Timestamp::PerRow(text.into()), false)),
            Ok(millis) => plausible_millis(millis).map_err(|problem| invalid(format!("it {problem}")))?,
            Err(_) => {
                let expected =
                    || format!("`{text}` is none of now, milliseconds, 2024-01-15T08:00:00Z and '${{column}}'");
                parse_moment(text).ok_or_else(|| invalid(expected()))?.instant(&source.zone()).div_euclid(MILLI) as i64
            }
        };
        Ok((Timestamp::Fixed(millis), false))
    }

    fn default_millis(&self, day: Option<Day>, started_at: i64, source: &Dataset) -> i64 {
        let from_data = match day {
            Some(day) => {
                let midnight = i128::from((day.date - jiff::civil::date(1970, 1, 1)).get_days()) * DAY;
                let zone = self.source.time_zone.as_ref();
                zone.map_or(midnight - EARLIEST_OFFSET, |zone| zone.to_instant(midnight)).div_euclid(MILLI) as i64
            }
            None => source.oldest_modified.unwrap_or(0).min(started_at),
        };
        let DefaultTimestamp::Above(earlier) = &self.default_timestamp else { return from_data };
        earlier.on(day).map_or(from_data, |earlier| from_data.max(earlier + 1))
    }

    /// `exports` are those of the batch's dates, each on its own.
    pub(super) fn stamp_by_date(&self, job: &mut Job, exports: &[Dataset]) {
        let stamp = |(date, export): (&DateSource, &Dataset)| {
            let urls: HashSet<&String> = export.files.iter().map(|file| &file.url).collect();
            let (mut rows, mut start) = (Vec::<Range<u64>>::new(), 0);
            for file in &job.source.files {
                if urls.contains(&file.url) {
                    let first = rows.pop_if(|last| last.end == start).map_or(start, |last| last.start);
                    rows.push(first..start + file.rows);
                }
                start += file.rows;
            }
            let millis = self.default_millis(Some(date.day), job.started_at, export);
            DateTimestamp { date: date.day, millis, rows, filter: date.filter.clone() }
        };
        job.timestamp = Timestamp::ByDate(self.dates.iter().zip(exports).map(stamp).collect());
    }
}

impl Job {
    pub(super) fn check_timestamps(&self) -> Result<()> {
        let mut families = self.tables.iter().flat_map(|table| &table.families);
        if let Some(family) = families.find(|family| family.ttl.is_some() && self.has_default_timestamp) {
            let problem = format!(
                "the family `{}` has a TTL, so the timestamp decides when the data expires. \
                State it: `now`, or a column such as '${{created_at}}'",
                family.name
            );
            return Err(Error::setting("--timestamp", problem));
        }
        let explain = |problem| match self.has_default_timestamp {
            true => {
                format!("by default it is the start of the job's date, which {problem}. Check the date, or state one")
            }
            false => format!("it {problem}"),
        };
        let checked = self.timestamp.values().into_iter().try_for_each(check_timestamp(self));
        checked.map_err(|problem| Error::setting("--timestamp", explain(problem)))
    }
}
