//! Dates and times as a writer counted them, into those of today's calendar that bear the same name.

use std::sync::Arc;

use hfilegen_base::word_enum;

use crate::value::{Civil, Column, ColumnType, DAY, RowFaults, SECOND, Zone, days_from_civil, split_seconds};

/// 1582-10-15, from which the two calendars agree.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// From 1900 on, Java's old and new time classes agree on offsets too.
const FIRST_UNDISPUTED_TIME: i128 = -2_208_988_800 * SECOND;

word_enum! {
    /// How a file counts days before 1582.
    Calendar, "calendar" {
        /// Gregorian throughout: Spark 3, Hive 3.1 and all that is not Java.
        Proleptic = "proleptic",
        /// Julian before 1582: Spark 2, Hive 2, and Java's ORC by default.
        Legacy = "legacy",
    }
}

/// What a file tells of the calendar of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dating {
    Known(Calendar),
    /// Guessed from the writer's library, so a stated calendar wins.
    Likely(Calendar),
    Unknown,
    /// Hive 4's INT96: shifted to UTC by today's rules, and only then given a Julian day.
    JulianInUtc,
}

/// The clock of whoever wrote a row group or stripe.
#[derive(Clone, Default)]
pub(super) struct Clock {
    pub zone: Option<Zone>,
    /// If the zone is not known, those that it can be.
    pub candidates: Arc<[Zone]>,
    pub is_java: bool,
    /// For columns of which the footer does not tell.
    pub likely_calendar: Option<Calendar>,
}

fn julian_to_proleptic(days: i64) -> i64 {
    if days >= FIRST_GREGORIAN_DAY { days } else { days_from_civil(Civil::julian_from_days(days)) }
}

fn julian_time_to_proleptic(wall: i128) -> i128 {
    let days = split_seconds(wall).0.div_euclid(86_400);
    wall + i128::from(julian_to_proleptic(days) - days) * DAY
}

/// Twelve bytes: nanoseconds of the day, then the Julian day number.
pub(super) fn int96(bytes: &[u8]) -> i128 {
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let Some((nanos, day)) = bytes.first_chunk().zip(bytes.last_chunk()) else { return 0 };
    let (nanos, days) = (i64::from_le_bytes(*nanos), i64::from(i32::from_le_bytes(*day)) - JULIAN_DAY_OF_1970);
    // Spark's count of microseconds overflows when it writes the far future, and overflows back when it reads.
    let micros = days.wrapping_mul(86_400_000_000).wrapping_add(nanos / 1000);
    i128::from(micros) * 1000 + i128::from(nanos % 1000)
}

impl Clock {
    /// What this clock showed at each instant.
    pub fn show(&self, instants: Column, faults: &mut RowFaults) -> Column {
        match &self.zone {
            Some(zone) if zone.is_utc() => instants,
            Some(zone) if self.is_java => {
                instants.map_to_exact(instants.kind, |row| zone.to_legacy_wall(instants.exact(row)))
            }
            Some(zone) => instants.map_to_exact(instants.kind, |row| zone.to_wall(instants.exact(row))),
            None => instants.map_to_exact(instants.kind, |row| {
                let mut walls = self.candidates.iter().map(|zone| zone.to_legacy_wall(instants.exact(row)));
                walls.next().filter(|&first| walls.all(|wall| wall == first)).unwrap_or_else(|| {
                    faults.add(row, "depends on its writer's time zone, which the file does not name; set --time-zone");
                    0
                })
            }),
        }
    }
}

/// `stated` is the job's calendar, and `zone` the one in which the writer showed instants.
pub(super) fn rebase(
    column: Column,
    dating: Dating,
    stated: Option<Calendar>,
    zone: &Zone,
    faults: &mut RowFaults,
) -> Column {
    let calendar = match dating {
        Dating::Known(calendar) => Some(calendar),
        Dating::Likely(calendar) => stated.or(Some(calendar)),
        Dating::Unknown => stated,
        Dating::JulianInUtc => Some(Calendar::Legacy),
    };
    let limit = if column.kind == ColumnType::Date { FIRST_GREGORIAN_DAY.into() } else { FIRST_UNDISPUTED_TIME };
    if calendar == Some(Calendar::Proleptic) || (0..column.len).all(|row| column.exact(row) >= limit) {
        return column;
    }
    column.map_to_exact(column.kind, |row| {
        let value = column.exact(row);
        let rebased = match column.kind {
            _ if value >= limit => value,
            ColumnType::Date => julian_to_proleptic(value as i64).into(),
            ColumnType::Instant if dating != Dating::JulianInUtc => {
                zone.to_instant(julian_time_to_proleptic(zone.to_legacy_wall(value)))
            }
            _ => julian_time_to_proleptic(value),
        };
        if calendar.is_none() && rebased != value {
            let problem = "is so old that it depends on the writer's calendar, which the file does not \
                name; set --calendar to legacy (Hive 2, Spark 2) or proleptic (Hive 3.1)";
            faults.add(row, problem);
        }
        rebased
    })
}
