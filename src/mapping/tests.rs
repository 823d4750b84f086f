use super::KeyTemplate;
use crate::EscapedBytes;
use crate::source::ScanOptions;

const VALUES: [(&str, &str, &str); 6] = [
    ("s", "string", "abc"),
    ("zh", "string", "订单支付"),
    ("n", "int", "-7"),
    ("money", "decimal(5,2)", "1.28"),
    ("at", "timestamp", "2024-01-15 08:14:00.017"),
    ("moment", "timestamp with local time zone", "2024-01-15T00:00:00Z"),
];

fn key_in(zone: Option<&str>, template: &str) -> Result<String, String> {
    let options = ScanOptions { time_zone: zone.map(|zone| zone.parse().unwrap()), ..Default::default() };
    let columns = VALUES.iter().map(|(name, kind, _)| (name.to_string(), kind.parse().unwrap()));
    let columns = columns.chain([("absent".into(), "string".parse().unwrap())]);
    let key = KeyTemplate::new(template, columns, options)
        .and_then(|key| key.key(&VALUES.map(|(name, _, value)| (name, value))));
    key.map(|key| EscapedBytes(key).to_string()).map_err(|error| error.to_string())
}

#[test]
fn templates_give_published_and_hand_computed_values() {
    let cases = [
        ("substr(md5(${s}), 0, 16)_${S}_${n}", "900150983cd24fb0_abc_-7"),
        ("order_MD5( ${s} )", "order_900150983cd24fb0d6963f7d28e17f72"),
        ("substr(sha1(${s}), 1, 8)|substr(sha256(${s}), -8)", "a9993e36|f20015ad"),
        ("crc32(${s}):hashcode(${s}):salt(${s}, 1000)", "891568578:96354:578"),
        ("phoenix_salt(${s}, 16)${s}", r"\x01abc"),
        ("substr(${zh}, 2, 1)x", r"\xE5\x8D\x95x"),
        ("x-substr(${s}, -4)-substr(${s}, 4)-substr(${s}, -1, 5)", "x---c"),
        (r"\x00reverse(${s})\xff", r"\x00cba\xFF"),
        ("lpad(${s}, 6, 'xy')rpad(${s}, 4, 0)rpad(${s}, 3, 0)", "xyxabcabc0abc"),
        ("bucket(${n}, 16),div(${n}, 2),abs(${n})", "09,-3,7"),
        ("bytes(${n})bytes(${money})", r"\xFF\xFF\xFF\xF9\x00\x00\x00\x02\x00\x80"),
        ("sortable(${n})sortable(${money}, 2)", r"\x7F\xFF\xFF\xF9\x80\x80"),
        ("coalesce(${absent}, ', ')upper(${s})", ", ABC"),
        ("unhex(hex(${s})f)", r"\x06\x16&?"),
        ("date_format(time_bucket(${at}, '5m'), 'yyyyMMdd-HHmm.SSS')", "20240115-0810.000"),
        ("${moment}/reverse_time(${moment})", "2024-01-15 08:00:00/9223370331577975807"),
        ("epoch_millis(${at})", "1705277640017"),
    ];
    for (template, expected) in cases {
        assert_eq!(key_in(Some("Asia/Shanghai"), template).as_deref(), Ok(expected), "{template}");
    }
}

#[test]
fn mistakes_are_pointed_at() {
    let cases = [
        ("${s}_mdd5(${s})", "did you mean `md5`?\n  ${s}_mdd5(${s})\n       ^"),
        ("md5(${mony})", "did you mean `money`?\n  md5(${mony})\n      ^"),
        ("md5(s)", "write a column as ${s}"),
        ("md5('${s}')", "leave the quotes out"),
        ("concat(${s}, '_')", "side by side"),
        ("$s", "write a column as ${name}"),
        ("${s}'_'${n}", "text without quotes"),
        ("${s} ", "a space at either end"),
        ("md5(${s}", "never closed"),
        ("substr(${s})", "an argument is missing. The form is substr(value, start[, length])"),
        ("md5(${s}, 1)", "one too many"),
        ("date_format(${at}, 'YYYYMMDD')", "`YYYY` is none of"),
        ("${moment}", "set --time-zone"),
        ("reverse_time(${at})", "set --time-zone"),
        ("unhex(${zh})", "the column `zh` has a character that is not a hex digit"),
        ("sortable(${money}, 1)", "does not fit"),
        ("${absent}", "give absent=VALUE"),
        (&"md5(".repeat(40), "nested over 32 deep"),
    ];
    for (template, expected) in cases {
        let message = key_in(None, template).unwrap_err();
        assert!(message.contains(expected), "{template}: {message}");
    }
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces = [
        "${",
        "}",
        "${s}",
        "${n}",
        "${at}",
        "(",
        ")",
        ")",
        ",",
        ", 3",
        "'",
        "\"",
        " ",
        "\n",
        "\\",
        "\\x4",
        "1",
        "_",
        "订",
        "md5(",
        "substr(",
        "lpad(",
        "sortable(",
        "date_format(",
        "coalesce(",
        "salt(",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let mut template = || (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let valid = (0..50_000).filter(|_| key_in(Some("UTC"), &template()).is_ok()).count();
    assert!(valid > 1000, "{valid}");
}
