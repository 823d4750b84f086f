//! `plan`, `splits` and `key`.

use serde_json::Value;

use crate::support::*;

fn findings(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|finding| finding["name"].as_str().unwrap()).collect()
}

#[test]
fn plan_finds_nothing_in_a_good_job_and_comes_close_to_the_build() {
    let shell = Shell::new();
    let job = r#"--job "$FIXTURES/orders.toml" --var dt=2024-01-15"#;
    let plan = shell.run(&format!("hfilegen plan {job} --strict --json")).ok().json();
    assert_eq!(shell.list(""), [""; 0]);
    let built = shell.run(&format!("hfilegen build {job} --out out --json")).ok().json();
    assert_eq!((findings(&plan), findings(&built)), (vec![], vec![]));
    for table in 0..3 {
        let [planned, real] = [&plan, &built].map(|result| result["tables"][table]["bytes"].as_f64().unwrap());
        assert!((0.85..1.15).contains(&(planned / real)), "{planned} for {real}");
    }
}

#[test]
fn plan_shows_cells_regions_and_hives_statement() {
    let (shell, job) = (Shell::new(), r#"--job "$FIXTURES/orders.toml" --var dt=2024-01-15"#);
    let text = shell.run(&format!("hfilegen plan {job} --hive-ddl")).ok().stdout;
    let parts =
        ["d:currency", "c0000000  ####", "No findings", "`amount` decimal(18,2)", "' = ':key,d:account_no,d:amount,"];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    let statements = shell.run(&format!("hfilegen plan {job} --hive-ddl --json")).ok().json()["hive_ddl"].take();
    assert!(statements[0].as_str().is_some_and(|sql| sql.starts_with("CREATE") && text.contains(sql)), "{statements}");
}

#[test]
fn plan_names_each_fault_with_its_fix() {
    let shell = Shell::new();
    shell.write("families.toml", "[table.families]\na = {}\nb = {}\nc = {}\nd = {}");
    let cases: [(&str, &[&str], &str); 9] = [
        (
            r#"--rowkey "$KEY" --splits decimal:16"#,
            &["hex-keys-on-decimal-splits", "skewed-regions"],
            "--splits hex:16",
        ),
        ("--rowkey '${id}' --splits hex:4", &["rising-keys", "empty-regions", "skewed-regions"], "3 of 4 regions"),
        ("--rowkey 'substr(md5(${id}), 0, 5)'", &["short-hash-key"], "expect 1.91 collisions"),
        ("--rowkey 'md5(${id})#${remark}#${id}' --max-rejects 999", &["separator-in-values"], "column `remark`"),
        ("--rowkey 'md5(${id})${remark}'", &["bad-rows"], "`remark` is NULL"),
        (r#"--rowkey "$KEY" --max-file-size 64k"#, &["oversized-regions"], "pre-split into"),
        (
            r#"--rowkey "lpad($KEY, 3000, 'x')" --max-file-size 64k --compression none"#,
            &["oversized-regions", "too-many-files"],
            "32 at most",
        ),
        (r#"--rowkey "$KEY" --job families.toml"#, &["many-families"], "three families"),
        ("--rowkey 'uuid()'", &["generated-key"], "fresh export"),
    ];
    for (flags, expected, words) in cases {
        let plan =
            shell.run(&format!(r#"hfilegen plan "$FIXTURES/ledger" {flags} --strict --json"#)).fails(2, &["finding"]);
        assert!(
            findings(&plan.json()) == expected && plan.stdout.contains(words),
            "{flags}: {}",
            plan.json()["findings"]
        );
    }
    // The kernel's own file system has no room at all.
    let plan = shell.run(r#"hfilegen plan "$FIXTURES/ledger" --rowkey "$KEY" --out /proc/out --json"#).ok().json();
    assert_eq!(findings(&plan), ["too-little-disk"]);
    let built = shell
        .run(r#"hfilegen build "$FIXTURES/ledger" --rowkey "$KEY" --splits decimal:16 --out out --json"#)
        .ok()
        .json();
    assert!(findings(&built) == ["hex-keys-on-decimal-splits"] && built["tables"][0]["skew"].as_f64().unwrap() > 5.0);
}

#[test]
fn sampled_splits_spread_sequential_keys() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints(0..700_000))]);
    shell.orc("in/1", &[("id", ints(5_000_000..5_100_000))]);
    shell.run("hfilegen splits sample:50 in --rowkey '${id}' > splits.txt").ok();
    let built = &shell.run("hfilegen build in --rowkey '${id}' --splits file:splits.txt --out out --json").ok().json()
        ["tables"][0];
    assert!(built["regions"] == 50 && built["skew"].as_f64().unwrap() < 1.2, "{built}");
}

#[test]
fn splits_are_sized_for_a_cluster_or_a_table_and_printed_for_the_shell() {
    let shell = Shell::new();
    let regions =
        |flags: &str| shell.run(&format!("hfilegen splits hex {flags} --json")).ok().json()["regions"].clone();
    assert_eq!(regions("--servers 5 --cpus 16"), 64);
    assert_eq!(regions("--final-size 3TiB --region-size 20GiB"), 154);
    assert_eq!(
        shell.run("hfilegen splits uniform:2 --create --table a:b --compression snappy").ok().stdout,
        "create_namespace 'a'\ncreate 'a:b', {NAME => \"d\", COMPRESSION => 'SNAPPY', DATA_BLOCK_ENCODING => 'FAST_DIFF', BLOOMFILTER => 'ROW', \
        BLOCKSIZE => '65536'}, SPLITS => [\"\\x80\\x00\\x00\\x00\\x00\\x00\\x00\\x00\"]\n"
    );
}

#[test]
fn the_create_statements_are_those_of_all_the_jobs_tables() {
    let shell = Shell::new();
    let statement = |name: &str, splits: &str| {
        let family =
            "COMPRESSION => 'SNAPPY', DATA_BLOCK_ENCODING => 'FAST_DIFF', BLOOMFILTER => 'ROW', BLOCKSIZE => '65536'";
        format!(r#"create 'ledger:{name}', {{NAME => "d", {family}}}, SPLITS => [{splits}]"#)
    };
    let four = r#""40000000", "80000000", "c0000000""#;
    for (stated, of_table) in [("hex:2", r#""80000000""#), ("", four)] {
        assert_eq!(
            shell.run(&format!(r#"hfilegen splits {stated} --create --job "$FIXTURES/orders.toml""#)).ok().lines(),
            [
                "create_namespace 'ledger'".into(),
                statement("orders", of_table),
                statement("orders_by_business_order", four),
                statement("orders_by_account", four)
            ]
        );
    }
    shell.run("hfilegen splits --create --table t").fails(2, &["give the regions once"]);
}

#[test]
fn key_prints_what_build_stores() {
    let shell = Shell::new();
    let job = r#"--job "$FIXTURES/orders.toml""#;
    let cells = shell.build(&format!("{job} --var dt=2024-01-15"));
    let value = |name: &str| cells.iter().find_map(|cell| cell.split_once(&format!(" d:{name}="))).unwrap();
    let values = ["biz_no", "system_code", "event_code"].map(|name| format!("{name}={}", value(name).1)).join(" ");
    assert_eq!(shell.run(&format!("hfilegen key {job} {values}")).ok().stdout.trim(), value("biz_no").0);
    let index_key = shell.run(&format!(
        "hfilegen key {job} --index ledger:orders_by_business_order business_order={}",
        value("business_order").1
    ));
    assert!(cells.contains(&format!("{} d:rowkey={}", index_key.ok().stdout.trim(), value("biz_no").0)));
    assert_eq!(shell.run("hfilegen key --rowkey 'bytes(${n})' n:smallint=-2 --hex").ok().stdout, "fffe\n");
}

#[test]
fn generated_keys_are_the_same_on_a_retry_and_differ_between_days() {
    let shell = Shell::new();
    for dir in ["a/dt=1", "copy/dt=1", "a/dt=2"] {
        shell.parquet(&format!("{dir}/0"), &[("v", ints([7, 7, 7]))]);
    }
    let keys =
        |input: &str| shell.build(&format!("{input} --rowkey 'row_number()/random_salt(100)/uuid()' --columns v"));
    let first = keys("a/dt=1");
    let shape =
        regex::Regex::new(r"^[123]/\d\d/[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12} d:v=7$")
            .unwrap();
    assert!(first.len() == 3 && first.iter().all(|cell| shape.is_match(cell)), "{first:?}");
    assert_eq!(keys("copy/dt=1"), first);
    assert!(keys("a/dt=2").iter().all(|cell| !first.contains(cell)));
}

#[test]
fn plan_finds_the_few_rows_that_a_predicate_leaves() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("id", ints(0..90_000))]);
    let job = "in --rowkey 'md5(${id})' --where 'id BETWEEN 60000 AND 79999' --compression none";
    let planned = shell.run(&format!("hfilegen plan {job} --json")).ok().json()["tables"][0]["bytes"].as_f64().unwrap();
    shell.run(&format!("hfilegen build {job} --out out")).ok();
    let built = shell.manifest("out")["tables"][0]["families"][0]["files"][0]["bytes"].as_f64().unwrap();
    assert!((planned / built - 1.0).abs() < 0.15, "{planned} for {built}");
}

#[test]
fn plan_shows_text_of_any_script_and_escapes_the_rest() {
    let shell = Shell::new();
    shell.parquet("in/0", &[("k", texts(["订单"])), ("note", texts(["退款"])), ("raw", blobs([[0xE8, 0]]))]);
    let shown = shell.run("hfilegen plan in --rowkey '${k}'").ok().stdout;
    assert!(["Cells of 订单", "退款", r"\xE8\x00"].iter().all(|text| shown.contains(text)), "{shown}");
}
