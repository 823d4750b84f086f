//! What is known of each program that writes Parquet or ORC, and of each of its versions.
//!
//! Nothing else in the source asks who wrote a file. `fixtures/hive` and `fixtures/types` hold files of most rows.

use super::times::Calendar::{self, Legacy, Proleptic};
use super::times::Dating::{self, JulianInUtc, Known, Likely, Unknown};

/// Where a writer's files differ from what the format's specification says, or leaves open.
#[derive(Clone, Copy, Debug)]
pub(super) struct Habits {
    pub dates: Dating,
    /// Of Parquet's INT96, and of ORC's timestamps.
    pub times: Dating,
    pub int64_instants: Dating,
    /// INT96 is the wall clock, where others shift it to UTC.
    pub int96_is_wall_clock: bool,
    /// Strings are stored as bytes with no mark.
    pub bytes_are_text: bool,
    /// A DELTA_BYTE_ARRAY page can share a prefix with the page before it (PARQUET-246).
    pub shares_prefixes_across_pages: bool,
    /// A chunk's length leaves out its dictionary's header (PARQUET-816).
    pub understates_chunks: bool,
    /// ORC's timestamps count from 2015 in the zone of the writer's JVM, and by that JVM's rules.
    pub uses_java_zones: bool,
    /// ORC's counts of values, and its sums of integers and of lengths, are right.
    pub counts_hold: bool,
    pub decimal_sums_hold: bool,
}

/// pyarrow, DuckDB, Polars, Trino and all that is not known to differ.
const PLAIN: Habits = Habits {
    dates: Known(Proleptic),
    times: Known(Proleptic),
    int64_instants: Known(Proleptic),
    int96_is_wall_clock: false,
    bytes_are_text: false,
    shares_prefixes_across_pages: false,
    understates_chunks: false,
    uses_java_zones: false,
    counts_hold: false,
    decimal_sums_hold: false,
};

impl Habits {
    const fn dating(self, dating: Dating) -> Self {
        Self { dates: dating, times: dating, int64_instants: dating, ..self }
    }
}

/// The numbers at the start of `1.6.0rc3` or `3.5.1-amzn`; 0 for those that are missing.
fn version(text: &str) -> [u32; 3] {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).map_while(|digits| digits.parse().ok());
    [(); 3].map(|()| numbers.next().unwrap_or(0))
}

/// `root` is the name of the file's schema, and `note` looks up its key-value metadata.
pub(super) fn of_parquet<'a>(created_by: &str, root: &str, note: impl Fn(&str) -> Option<&'a str>) -> Habits {
    let known = |is_legacy: bool| Known(if is_legacy { Legacy } else { Proleptic });
    let is_java = created_by.starts_with("parquet-mr") && !created_by.contains("trino");
    let library = created_by.split_once(" version ").filter(|_| is_java).map(|(_, rest)| version(rest));
    let library_is_before = |fixed| created_by.is_empty() || is_java && library.is_none_or(|found| found < fixed);
    let base = Habits {
        shares_prefixes_across_pages: library_is_before([1, 8, 0]),
        understates_chunks: library_is_before([1, 2, 9]),
        ..PLAIN
    };

    let spark = note("org.apache.spark.version").map(version);
    let hive_dates = note("writer.date.proleptic").map(|is_proleptic| known(is_proleptic == "false"));
    let hive_zone = note("writer.time.zone");
    let is_hive = is_java && root == "hive_schema";
    match (spark, hive_zone, note("writer.zone.conversion.legacy")) {
        // Spark 2.4.6 and later. Dates turned proleptic in 3.0, and INT96 in 3.1.
        (Some(spark), ..) => Habits {
            times: known(spark < [3, 1, 0] || note("org.apache.spark.legacyINT96").is_some()),
            ..base.dating(known(spark < [3, 0, 0] || note("org.apache.spark.legacyDateTime").is_some()))
        },
        // Earlier Spark, or a program that imitates its notes.
        _ if note("org.apache.spark.sql.parquet.row.metadata").is_some() => base.dating(Likely(Legacy)),
        // Hive 4.
        (_, Some(_), Some(is_legacy)) => Habits {
            dates: hive_dates.unwrap_or(Unknown),
            times: if is_legacy == "true" { Known(Legacy) } else { JulianInUtc },
            ..base
        },
        // Vendors' builds between Hive 3.1 and 4.
        (_, Some(_), None) if hive_dates.is_some() => {
            Habits { dates: hive_dates.unwrap_or(Unknown), times: Unknown, ..base }
        }
        // Hive 3.1.2 and 3.1.3.
        (_, Some(_), None) => base.dating(Likely(Proleptic)),
        // Hive 3.1.0 and 3.1.1: no other Hive without that note, and no Spark's, has this parquet-mr.
        _ if is_hive && library == Some([1, 10, 0]) => {
            Habits { int96_is_wall_clock: true, ..base.dating(Likely(Proleptic)) }
        }
        // Hive 0.13, which had no BINARY in Parquet.
        _ if is_hive && library.is_some_and(|found| found < [1, 5, 0]) => Habits { bytes_are_text: true, ..base },
        // Hive 0.14 to 3.0, and the Hive within Spark.
        _ if is_hive => base.dating(Likely(Legacy)),
        // Flink, Avro and any other program on parquet-mr.
        _ if is_java => base.dating(Unknown),
        _ if created_by.starts_with("impala") => Habits { int96_is_wall_clock: true, bytes_are_text: true, ..base },
        _ => base,
    }
}

/// `library` and `revision` are the footer's `writer` and the postscript's `writerVersion`.
/// A calendar that the footer names comes before what this gives.
pub(super) fn of_orc(library: u32, revision: u32, is_spark: bool) -> Habits {
    const JAVA: u32 = 0;
    const CPP: u32 = 1;
    let java = Habits { uses_java_zones: true, counts_hold: true, decimal_sums_hold: revision >= 7, ..PLAIN };
    match (library, revision) {
        // Hive to 0.13, which sums strings by characters, and programs that name no library.
        (JAVA, 0) => Habits { counts_hold: false, ..java.dating(Likely(Legacy)) },
        // Hive 0.14 to 2.2.
        (JAVA, ..6) => java.dating(Likely(Legacy)),
        // Spark 2.4.6 and later.
        (JAVA, _) if is_spark => java.dating(Known(Legacy)),
        // Hive 3.1, which is proleptic; Hive 2.3, and Spark 2.3 and 2.4, which are not.
        (JAVA, _) => java.dating(Unknown),
        // pyarrow and Impala.
        (CPP, _) => Habits { counts_hold: true, decimal_sums_hold: true, ..PLAIN },
        _ => PLAIN,
    }
}

/// The calendar of an ORC stripe that names this zone, where its file does not tell. Hive 3.1 always names UTC.
pub(super) fn calendar_of_orc_zone(name: &str) -> Option<Calendar> {
    (!matches!(name, "" | "UTC")).then_some(Legacy)
}

/// Whether the values of a type that Spark names are those that it stores. Its intervals, times of day
/// and variants are not, nor is any type that is added later.
pub(super) fn is_plain_spark_type(name: &str) -> bool {
    const PLAIN: &str = "boolean byte tinyint short smallint integer int long bigint float double decimal \
        string char varchar binary date timestamp timestamp_ltz timestamp_ntz null void struct array map";
    let word = name.split(['(', '<', ' ']).next().unwrap_or(name);
    // Timestamps with a precision are stored in another way.
    PLAIN.split(' ').any(|plain| plain == word) && (word == name || !word.starts_with("timestamp"))
}
