//! `--where`, against what Spark SQL gives for the same text.

use arrow_array::Int32Array;

use crate::support::*;

/// Rows numbered from 0, with these values in the string column `s`.
fn strings(values: &[&str]) -> Shell {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints(0..values.len() as i64)), ("s", texts(values))]);
    shell
}

const JOB: &str = r#"in --rowkey '${id}' --columns id --where "$(cat predicate)""#;

#[track_caller]
fn assert_matches(shell: &Shell, predicate: &str, flags: &str, expected: &[u8]) {
    shell.write("predicate", predicate);
    let expected: Vec<String> = expected.iter().map(|id| format!("{id} d:id={id}")).collect();
    assert_eq!(shell.build(&format!("{JOB} {flags}")), expected, "{predicate}");
}

#[test]
fn strings_have_the_escapes_of_hive_and_spark() {
    let shell =
        strings(&["中", "u4e2d", "😀", "A", "101", "fa", "\x0c\x07", "it's", r"a\_", "a_", "\t\x1a\0", "u12 200"]);
    let cases: [(&str, &[u8]); 11] = [
        (r"s = '\u4e2d'", &[0]),
        (r"s = '\uD83D\uDE00'", &[2]),
        (r#"s in ("\U0001F600", '\101')"#, &[2, 3]),
        (r"s = '\f\a'", &[5]),
        (r"s = 'it\'s'", &[7]),
        (r#"s = 'it''s' and s = "it" '\'s'"#, &[7]),
        (r"s = 'a\_'", &[8]),
        (r"s like 'a\_'", &[9]),
        (r"s like 'a\\\\_' escape '\\'", &[8]),
        (r"s = '\t\Z\0'", &[10]),
        (r"s = '\u12 \200'", &[11]),
    ];
    cases.into_iter().for_each(|(predicate, expected)| assert_matches(&shell, predicate, "", expected));
}

#[test]
fn text_beside_a_number_is_read_as_java_prints_numbers() {
    let shell = strings(&["1.0E7", "20000000", " 1e3 ", "1.5E-4", "1e300", "-Infinity", "NaN", "NULL"]);
    assert_matches(&shell, "s > 1000.0", "", &[0, 1, 4, 6]);
    assert_matches(&shell, "s in (10000000, 1000, 0.00015)", "", &[0, 2, 3]);
    assert_matches(&shell, "s < -1e200 or s = 1e300", "", &[4, 5]);
}

#[test]
fn text_beside_a_date_or_time_is_cast_to_it() {
    let shell = strings(&["2024-01-15 10:00:00", "2024-01-15", "2024-01-15T18:00:00+08:00", "2024-01-16"]);
    assert_matches(&shell, "s = DATE '2024-01-15'", "", &[0, 1, 2]);
    assert_matches(&shell, "s = TIMESTAMP '2024-01-15 10:00:00'", "--time-zone UTC", &[0, 2]);
}

#[test]
fn text_that_is_not_what_it_is_compared_with_is_a_bad_row() {
    let shell = strings(&["5", "1,000", "0", "", "NULL"]);
    for predicate in ["s <> 0", "not s in (0, 1)", "id = 0 or s between 1 and 9"] {
        shell.write("predicate", predicate);
        shell.refuses(JOB, 1, &["in/0, row 2", "the column `s` is no number"]);
        assert_matches(&shell, predicate, "--max-rejects 2", &[0]);
        let rows = &shell.manifest("out")["tables"][0]["rows"];
        assert_eq!([&rows["rejected"], &rows["filtered"]], [2, 2], "{predicate}");
    }
    // Where the rest of the predicate decides, the text does not matter.
    assert_matches(&shell, "s <> 0 and s not in ('', '1,000')", "", &[0]);
    assert_matches(&shell, "s = 0 or id in (1, 3)", "", &[1, 2, 3]);
    shell.write("predicate", "s > DATE '2024-01-15'");
    shell.refuses(JOB, 1, &["in/0, row 1", "is no date or time"]);
}

#[test]
fn a_partition_that_is_no_number_is_not_ruled_out() {
    let shell = Shell::new();
    shell.parquet("in/h=10/0", &[("id", ints([1]))]);
    shell.parquet("in/h=late/0", &[("id", ints([2]))]);
    shell.write("predicate", "h > 9");
    shell.refuses(JOB, 1, &["h=late/0, row 1", "`h` is no number"]);
}

#[test]
fn partitions_are_ruled_out_by_the_type_that_the_files_give_them() {
    let stored = |shell: &Shell, hour: i32| {
        let columns = [("id", ints([hour.into()])), ("h", array(Int32Array::from(vec![hour])))];
        shell.parquet(&format!("in/h={hour}/0"), &columns);
    };
    for first_dir in ["mkdir -p in/h=0", "mkdir -p in/h=0; touch in/h=0/0", "mkdir -p in/h=0; echo x >in/h=0/0"] {
        let shell = Shell::new();
        shell.run(first_dir).ok();
        stored(&shell, 10);
        assert_matches(&shell, "h > '9'", "", &[10]);
    }

    // Only the later files store it.
    let shell = Shell::new();
    shell.parquet("in/h=0/0", &[("id", ints([0]))]);
    [10, 95].into_iter().for_each(|hour| stored(&shell, hour));
    assert_matches(&shell, "h > '9'", "", &[10, 95]);
}
