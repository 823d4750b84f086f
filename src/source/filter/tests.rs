use super::*;

const COLUMNS: [(&str, &str, [Option<&str>; 4]); 5] = [
    ("n", "int", [Some("1"), Some("2"), Some("10"), None]),
    ("amount", "decimal(5,2)", [Some("1.00"), Some("1.01"), Some("-3"), Some("10")]),
    ("name", "string", [Some("a_b"), Some("订单"), Some("09"), None]),
    ("day", "date", [Some("2024-01-14"), Some("2024-01-15"), Some("2024-01-16"), None]),
    ("ok", "boolean", [Some("true"), Some("false"), None, Some("true")]),
];

fn filter(sql: &str) -> Result<Filter> {
    let vars = [("v".into(), "x' OR '1'='1".into())].into();
    let options = ScanOptions { filter: Some(sql.into()), vars, ..Default::default() };
    let export = Dataset::of_columns(options, COLUMNS.map(|(name, kind, _)| (name.into(), kind.parse().unwrap())));
    Ok(Filter::for_rows(&export)?.unwrap())
}

fn row(i: usize) -> [Column; 5] {
    COLUMNS.map(|(_, kind, values)| {
        let kind = kind.parse().unwrap();
        values[i].map_or(Column::all_null(kind, 1), |text| Column::parse(kind, 1, text, &Zone::UNKNOWN).unwrap())
    })
}

const CASES: [(&str, &[usize]); 29] = [
    ("N >= 2", &[1, 2]),
    ("2 > n", &[0]),
    ("not n >= 2", &[0]),
    ("n <> 1 or n is null", &[1, 2, 3]),
    ("n > 1.5 and n < 1e1", &[1]),
    ("n in (10, 1, null)", &[0, 2]),
    ("n not in (1, null)", &[]),
    ("n not between 2 and '9'", &[0, 2]),
    ("n = null or ok", &[0, 3]),
    ("not (n = 1 and ok)", &[1, 2]),
    ("amount > 1.005", &[1, 3]),
    ("amount = -3", &[2]),
    ("amount = n", &[0]),
    ("name like '__'", &[1, 2]),
    (r"name like '%\_%'", &[0]),
    ("name not like '%!_b' escape '!'", &[1, 2]),
    ("name like '0%' and name = 9", &[2]),
    ("day >= '2024-01-15 10:00:00'", &[1, 2]),
    ("day >= timestamp '2024-01-15 10:00:00'", &[2]),
    ("day = date '2024-01-15 10:00:00'", &[1]),
    ("'10' > 9 and n == 1", &[0]),
    ("name = 'a' \"_b\"", &[0]),
    ("n = 10 --ten", &[2]),
    ("`name` = \"09\"", &[2]),
    ("name = '${v}'", &[]),
    ("day = '2024/1/15'", &[1]),
    ("day < timestamp '2024-01-15 00:00:01'", &[0, 1]),
    ("ok is not null and not ok", &[1]),
    ("1 = 1", &[0, 1, 2, 3]),
];

#[test]
fn rows_match_by_sqls_rules() {
    for (sql, expected) in CASES {
        let filter = filter(sql).unwrap();
        assert_eq!(
            (0..4).filter(|&i| filter.matches(&row(i), 1, &mut Default::default())[0]).collect::<Vec<_>>(),
            expected,
            "{sql}"
        );
    }
}

#[test]
fn mistakes_are_named() {
    let chain = "n=1+".repeat(8000) + "1";
    let cases = [
        ("amont > 1", "did you mean `amount`"),
        ("day = '01/02/2024'", "cannot be compared with the date column"),
        ("n = 'x'", "cannot be compared"),
        ("n", "cannot be compared"),
        ("length(name) > 1", "not supported"),
        ("n = 1 extra", "Expected: EOF"),
        ("n = 1 # or n = 2", "Column: 7"),
        (r"name = '\uD83D'", "stands for no character"),
        ("name like 'a' escape 'ab'", "one character"),
        ("name = '${w}'", "--var w="),
        (&"(".repeat(500), "nested too deep"),
        (&chain, "not supported"),
    ];
    for (sql, expected) in cases {
        let message = filter(sql).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
