//! Templates that could lose or misname data.

use crate::support::*;

#[test]
fn a_pad_never_cuts() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints([7, 100_000_001])), ("short", texts(["NULL", "订单"]))]);
    for pad in ["lpad", "rpad"] {
        let words = ["in/0, row 2", "the column `id` is longer than", pad];
        shell.refuses(&format!(r#"in --rowkey '{pad}(${{id}}, 8, "x")'"#), 1, &words);
        shell.write("job.toml", format!("table.families.d.computed.v = \"{pad}(${{id}}, 8, 'x')\""));
        shell.refuses("in --job job.toml --rowkey '${id}'", 1, &words);
    }
    shell.run("hfilegen key --rowkey 'lpad(${id}, 2, 0)' id=123").fails(2, &["longer than lpad()"]);

    // A fallback counts only for the rows that need it, and `substr` cuts on purpose.
    let computed = "a = 'coalesce(${short}, lpad(${id}, 2, 0))'\nb = 'lpad(substr(${id}, 1, 2), 2, 0)'";
    shell.write("job.toml", format!("[table.families.d.computed]\n{computed}"));
    assert_eq!(
        shell.build("in --job job.toml --rowkey '${id}'"),
        [r"100000001 d:a=\xE8\xAE\xA2\xE5\x8D\x95", "100000001 d:b=10", "7 d:a=07", "7 d:b=07"]
    );
}

fn with_key_columns() -> Shell {
    let shell = Shell::new();
    let columns = [("n", ints([12])), ("s", texts(["2024-01-15 08:00:00"])), ("v", texts(["x"]))];
    shell.parquet("in/dt=2024-01-15/0", &columns);
    shell
}

fn job(key: &str, flags: &str) -> String {
    format!("in --time-zone UTC --rowkey '{key}' {flags}")
}

#[test]
fn a_key_that_can_lose_part_of_an_unstored_column_needs_a_flag() {
    let shell = with_key_columns();
    let lossy = [
        ("substr(${s}, 1, 8)", "s"),
        ("substr(md5(${s}), 0, 16)_${n}", "s"),
        ("substr(md5(${s}_${n}), 10)", "s"),
        ("md5(lower(${s}))", "s"),
        ("trim(${s})", "s"),
        ("salt(${s}, 16)crc32(${s})", "s"),
        ("${n}_epoch_millis(${s})", "s"),
        (r#"date_format(${s}, "yyyyMMdd")"#, "s"),
        (r#"${n}date_format(${dt}, "yyyyMM")"#, "dt"),
        ("coalesce(${s}, ${n})", "n"),
        ("div(${n}, 10)", "n"),
        ("abs(${n})", "n"),
        ("rpad(${n}, 8, 0)", "n"),
    ];
    for (key, column) in lossy {
        shell.refuses(&job(key, "--columns v"), 2, &[&format!("part of the column `{column}`"), "--allow-lossy-key"]);
        assert_eq!(shell.build(&job(key, "--columns v --allow-lossy-key")).len(), 1, "{key}");
        assert_eq!(shell.build(&job(key, "--json-cell row")).len(), 1, "{key}");
    }
}

#[test]
fn a_key_that_keeps_its_columns_whole_needs_no_flag() {
    let shell = with_key_columns();
    let whole = [
        "substr(md5(${s}), 0, 16)_${s}_${n}",
        "upper(substr(sha1(${s}_${n}), 1, 24))",
        "unhex(md5(${s}))",
        "bucket(${n}, 16)lpad(${n}, 8, 0)",
        "reverse(${s})sortable(${n})",
        r#"date_format(${dt}, "yyyyMMdd")_coalesce(${s}, "none")"#,
        "salt(${s}, 16)uuid()",
    ];
    for key in whole {
        assert_eq!(shell.build(&job(key, "--columns v")).len(), 1, "{key}");
    }
}

#[test]
fn a_computed_cell_makes_up_for_a_lossy_key_only_if_it_keeps_the_column_whole() {
    let shell = with_key_columns();
    let computed = |template: &str| shell.write("job.toml", format!("table.families.d.computed.c = '{template}'"));
    computed("abs(${n})");
    shell.refuses(&job("div(${n}, 10)", "--job job.toml"), 2, &["part of the column `n`"]);
    computed("hex(${n})");
    assert_eq!(shell.build(&job("div(${n}, 10)", "--job job.toml")), ["1 d:c=C"]);
}

#[test]
fn a_qualifier_that_looks_like_a_template_is_refused() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("tag", texts(["a"])), ("val", texts(["b"]))]);
    let job = "in --rowkey '${tag}' --job job.toml";
    for family in [
        "computed = { '${tag}' = '${val}' }",
        r"computed = { '\x80\x0B' = '${val}' }",
        r"rename.val = 'v\x00'",
        "json = 'd_${dt}'",
    ] {
        shell.write("job.toml", format!("[table.families.d]\n{family}"));
        shell.refuses(job, 2, &["the qualifier", "is plain text"]);
    }
    shell.write("job.toml", r"table.families.d.computed = { '$ {a\x' = '${val}' }");
    assert_eq!(shell.build(job), [r"a d:$ {a\x5Cx=b"]);
}

#[test]
fn abs_widens_as_javas_does() {
    let shell = Shell::new();
    let cases = [
        ("tinyint=-128", "128"),
        ("smallint=-32768", "32768"),
        ("int=-2147483648", "-2147483648"),
        ("bigint=-2147483648", "2147483648"),
        ("bigint=-9223372036854775808", "-9223372036854775808"),
    ];
    for (value, expected) in cases {
        assert_eq!(shell.run(&format!("hfilegen key --rowkey 'abs(${{t}})' t:{value}")).ok().lines(), [expected]);
    }
}
