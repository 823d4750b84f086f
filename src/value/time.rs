//! Calendars and zones. A time is nanoseconds since 1970; a wall-clock time is counted as if in UTC.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

pub(crate) const MILLI: i128 = 1_000_000;
pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const DAY: i128 = 86_400 * SECOND;
const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01, where a 400-year cycle starts, to 1970-01-01.
const EPOCH_IN_CYCLES: i64 = 719_468;

/// Whole seconds, rounded down, and the nanoseconds left.
#[inline]
pub(crate) fn split_seconds(nanos: i128) -> (i64, u32) {
    // Dividing 128 bits is several times slower, and only far-off years need it.
    match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(SECOND as i64), nanos.rem_euclid(SECOND as i64) as u32),
        Err(_) => (nanos.div_euclid(SECOND) as i64, nanos.rem_euclid(SECOND) as u32),
    }
}

/// A date in the proleptic Gregorian calendar. jiff's stops at year 9999, and exports do not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Civil {
    pub year: i64,
    pub month: u32,
    pub day: u32,
}

impl Civil {
    #[inline]
    pub fn from_days(days: i64) -> Self {
        let days = days + EPOCH_IN_CYCLES;
        let in_cycle = days.rem_euclid(DAYS_IN_400_YEARS) as u32;
        let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
        let since_march = in_cycle - (365 * year + year / 4 - year / 100);
        Self::from_march(days.div_euclid(DAYS_IN_400_YEARS) * 400 + i64::from(year), since_march)
    }

    /// The date that the Julian calendar gives to a day.
    pub fn julian_from_days(days: i64) -> Self {
        let days = days + EPOCH_IN_CYCLES + 2;
        let in_cycle = days.rem_euclid(1461) as u32;
        let year = (in_cycle / 365).min(3);
        Self::from_march(days.div_euclid(1461) * 4 + i64::from(year), in_cycle - 365 * year)
    }

    /// Years that start in March end with the leap day, so the months before it follow one rule.
    #[inline]
    fn from_march(year: i64, days: u32) -> Self {
        let months = (5 * days + 2) / 153;
        let day = days - (153 * months + 2) / 5 + 1;
        Self { year: year + i64::from(months >= 10), month: (months + 2) % 12 + 1, day }
    }
}

/// Days since 1970. A day past the end of its month runs into the next.
pub(crate) fn days_from_civil(Civil { year, month, day }: Civil) -> i64 {
    let year = year - i64::from(month <= 2);
    let since_march = i64::from((153 * ((month + 9) % 12) + 2) / 5 + day) - 1;
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + since_march - EPOCH_IN_CYCLES
}

/// The zone in which a job shows instants. The rules are built in, so every host gives the same bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone {
    /// `None` if no zone is known: instants are then in UTC, and say so.
    name: Option<String>,
    rules: TimeZone,
}

hfilegen_base::stored_as_text!(Zone);

/// Java's three-letter names, which files carry though they are ambiguous to people.
const JAVA_SHORT_NAMES: &str = "ACT Australia/Darwin AET Australia/Sydney AGT America/Argentina/Buenos_Aires \
    ART Africa/Cairo AST America/Anchorage BET America/Sao_Paulo BST Asia/Dhaka CAT Africa/Harare \
    CNT America/St_Johns CST America/Chicago CTT Asia/Shanghai EAT Africa/Addis_Ababa ECT Europe/Paris \
    IET America/Indiana/Indianapolis IST Asia/Kolkata JST Asia/Tokyo MIT Pacific/Apia NET Asia/Yerevan \
    NST Pacific/Auckland PLT Asia/Karachi PNT America/Phoenix PRT America/Puerto_Rico PST America/Los_Angeles \
    SST Pacific/Guadalcanal VST Asia/Ho_Chi_Minh";

impl Zone {
    pub const UNKNOWN: Self = Self { name: None, rules: TimeZone::UTC };

    /// A zone as a file's writer named it.
    pub(crate) fn from_java(name: &str) -> Option<Self> {
        let mut words = JAVA_SHORT_NAMES.split(' ').skip_while(|word| *word != name);
        words.nth(1).filter(|_| name.len() == 3).unwrap_or(name).parse().ok()
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        jiff::tz::db().available().filter_map(|name| name.as_str().parse().ok())
    }

    pub(crate) fn is_known(&self) -> bool {
        self.name.is_some()
    }

    pub(crate) fn is_utc(&self) -> bool {
        matches!(self.name.as_deref(), None | Some("UTC" | "Etc/UTC" | "GMT" | "Etc/GMT"))
    }

    fn offset_at(&self, seconds: i64) -> i128 {
        // The rules repeat every 400 years, and have one offset for all of the distant past.
        const CYCLE: i64 = DAYS_IN_400_YEARS * 86_400;
        let seconds = if seconds > 2 * CYCLE { CYCLE + seconds % CYCLE } else { seconds.max(-CYCLE) };
        let at = Timestamp::from_second(seconds).unwrap_or_default();
        i128::from(self.rules.to_offset(at).seconds()) * SECOND
    }

    pub(crate) fn to_wall(&self, instant: i128) -> i128 {
        instant + self.offset_at(split_seconds(instant).0)
    }

    /// As in Java: a time that occurs twice is the earlier one, and a skipped one moves forward.
    pub(crate) fn to_instant(&self, wall: i128) -> i128 {
        let seconds = split_seconds(wall).0;
        let [early, late] = [-86_400, 86_400].map(|shift| wall - self.offset_at(seconds.saturating_add(shift)));
        if early != late && self.to_wall(early) != wall && self.to_wall(late) == wall { late } else { early }
    }

    /// The wall clock as `java.util.TimeZone` has it: before 1900, at today's standard offset.
    pub(crate) fn to_legacy_wall(&self, instant: i128) -> i128 {
        const YEAR_1900: i128 = -2_208_988_800 * SECOND;
        const JANUARY_2036: i64 = 2_082_758_400;
        if instant >= YEAR_1900 {
            return self.to_wall(instant);
        }
        instant + self.offset_at(JANUARY_2036).min(self.offset_at(JANUARY_2036 + 182 * 86_400))
    }
}

/// Seconds east of UTC, from `+8`, `-0330` or `+08:00`.
pub(super) fn parse_offset(text: &str) -> Option<i32> {
    let (sign, digits) =
        text.strip_prefix('+').map(|rest| (1, rest)).or(text.strip_prefix('-').map(|rest| (-1, rest)))?;
    let plain = || if digits.len() == 4 { digits.split_at_checked(2) } else { Some((digits, "0")) };
    let (hours, minutes) = digits.split_once(':').or_else(plain)?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (hours <= 18 && minutes < 60).then(|| sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60))
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_uppercase();
        let rules = match parse_offset(upper.strip_prefix("GMT").or(upper.strip_prefix("UTC")).unwrap_or(&upper)) {
            Some(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
            None if upper == "Z" => Some(TimeZone::UTC),
            None => TimeZone::get(text.trim()).ok(),
        };
        let rules = rules.ok_or_else(|| format!("`{text}` is not a time zone such as Asia/Shanghai, UTC or +08:00"))?;
        Ok(Self { name: Some(rules.iana_name().unwrap_or(&upper).to_owned()), rules })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name.as_deref().unwrap_or("UTC"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_jiff() {
        let mut random = fastrand::Rng::with_seed(1);
        for days in (0..20_000).map(|_| random.i64(-4_000_000..2_900_000)) {
            let date = Offset::UTC.to_datetime(Timestamp::from_second(days * 86_400).unwrap()).date();
            let civil = Civil { year: date.year().into(), month: date.month() as u32, day: date.day() as u32 };
            assert_eq!((Civil::from_days(days), days_from_civil(civil)), (civil, days));
        }
    }

    #[test]
    fn the_julian_calendar_ends_on_the_fourth_of_october_1582() {
        let reform = days_from_civil(Civil { year: 1582, month: 10, day: 15 });
        assert_eq!(Civil::julian_from_days(reform - 1), Civil { year: 1582, month: 10, day: 4 });
    }

    #[test]
    fn skipped_and_repeated_hours_resolve_as_in_java() {
        let zone: Zone = "america/new_york".parse().unwrap();
        let at = |month, day, minutes: i128| {
            i128::from(days_from_civil(Civil { year: 2024, month, day })) * DAY + minutes * 60 * SECOND
        };
        assert_eq!(zone.to_instant(at(3, 10, 150)), at(3, 10, 450));
        assert_eq!(zone.to_instant(at(3, 10, 240)), at(3, 10, 480));
        assert_eq!(zone.to_instant(at(11, 3, 90)), at(11, 3, 330));
    }

    #[test]
    fn offsets_and_javas_names_are_zones() {
        for name in ["GMT+08:00", "+8", "utc+0800", "CTT", "PRC"] {
            assert_eq!(Zone::from_java(name).unwrap().to_wall(0), 8 * 3600 * SECOND, "{name}");
        }
        assert!("CST".parse::<Zone>().is_err());
    }
}
