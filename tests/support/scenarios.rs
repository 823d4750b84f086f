//! Scenarios that both the usual and the slow suites run, on other clusters or at other sizes.

use super::java::Cluster;
use super::*;

pub fn field(line: &str, position: usize) -> &str {
    line.split('\t').nth(position).unwrap()
}

/// Writes `job.toml`: the ledger's table `name`, and its unique index `name_by_order`.
pub fn write_ledger_job(shell: &Shell, path: &str, name: &str, regions: usize) {
    let splits = format!("splits = 'hex:{regions}'");
    let index = format!("[[index]]\nname = '{name}_by_order'\nrowkey = 'md5(${{business_order}})'\n{splits}");
    shell.write(
        "job.toml",
        format!("source.path = '{path}'\n[table]\nname = '{name}'\nrowkey = '{LEDGER_KEY}'\n{splits}\n{index}"),
    );
}

/// What the Java client scans must be the cells of the build in `out`.
#[track_caller]
pub fn assert_loaded(shell: &Shell, cluster: &Cluster, table: &str) {
    let mut built = shell.cells(&format!("out/{}", table.replace(':', ".")));
    built.sort_by_cached_key(|line| hfile_format::unescape(field(line, 0)));
    assert_same_lines(&cluster.ask(&["scan", table]), &built, table);
}

/// From Parquet to a new pre-split table and its index; then `get`, `verify` and `put`. `login` is flags.
pub fn load_a_new_table(shell: &Shell, cluster: &Cluster, name: &str, login: &str) {
    write_ledger_job(shell, &fixture("ledger"), name, 4);
    let on = format!("--cluster $CONF {login}");
    shell.run(&format!("rm -rf out; hfilegen build --job job.toml --out out {on}")).ok();
    shell
        .run(&format!("hfilegen load out {on} --staging $HOME_URL/bulk"))
        .fails(2, &["no such table", "--create-table"]);
    let loaded =
        shell.run(&format!("hfilegen load out {on} --staging $HOME_URL/bulk --create-table --json")).ok().json();
    assert_eq!(loaded["clusters"][0]["tables"][name]["files_loaded"], 4, "{loaded}");
    assert_eq!(cluster.ask(&["regions", name]), ["\t1", "40000000\t1", "80000000\t1", "c0000000\t1"]);
    assert_loaded(shell, cluster, name);
    assert_loaded(shell, cluster, &format!("{name}_by_order"));
    assert!(shell.run(&format!("hfilegen verify out {on}")).ok().stdout.contains("2,000 matched"));

    shell.run(&format!("hfilegen put out {on}")).ok();
    shell.parquet("more/0", &[("k", texts(["~new"]))]);
    shell.run(&format!("hfilegen put more --rowkey '${{k}}' --table {name} --timestamp 5 {on}")).ok();
    assert_eq!(cluster.ask(&["prefix-scan", name, "~"]), ["~new\td\tk\t5\t~new"]);
}

/// Plants one fault after another among `rows` rows. Each run must find just the newest, and fix it.
pub fn verify_finds_and_repairs_each_fault(primary: &Cluster, standby: &Cluster, name: &str, rows: usize) {
    let (shell, index) = (primary.shell().with("STANDBY", &standby.conf), &format!("{name}_by_order"));
    let staging = |cluster: &Cluster| format!("--cluster {} --staging {}/user/alice/bulk", cluster.conf, cluster.hdfs);
    write_ledger_job(&shell, "in/dt=${dt}", name, 4);
    for (day, rows, stamp) in [(1, rows / 10, "1705190400000"), (3, rows / 10, "1705363200000"), (2, rows, TIME)] {
        shell.python(&format!(r#""$ROOT/scripts/make_ledger.py" in/dt={day} {rows} --files 2 --seed {day}"#));
        shell.run(&format!("rm -rf out; hfilegen build --job job.toml --var dt={day} --timestamp {stamp} --compression snappy --out out")).ok();
        shell.run(&format!("hfilegen load out --create-table {} {}", staging(primary), staging(standby))).ok();
    }
    let amounts: Vec<String> = shell
        .cells(&format!("out/{name} --start 7 --limit 3000"))
        .into_iter()
        .filter(|line| line.contains("\tamount\t"))
        .collect();
    let [(a, _), (b, b_amount), (c, c_amount), (d, d_amount), (e, _), (f, _)] =
        [0, 50, 100, 101, 150, 200].map(|i| (field(&amounts[i], 0), field(&amounts[i], 4)));

    let verify = |flags: &str| {
        shell.run(&format!("rm -f found; hfilegen verify out --cluster $CONF {flags} --differences found --json"))
    };
    let finds = |flags: &str, expected: &[String]| {
        let result = verify(&format!("{flags} --repair --overwrite")).ok().json();
        let targets = result["places"].as_array().unwrap().iter().enumerate();
        let tables =
            targets.flat_map(|(at, target)| target["tables"].as_array().unwrap().iter().map(move |table| (at, table)));
        let found = tables.flat_map(|(at, table)| {
            table["first_differences"]
                .as_array()
                .unwrap()
                .iter()
                .map(move |text| format!("{at} {}", text.as_str().unwrap()))
        });
        assert_eq!(found.collect::<Vec<_>>(), expected);
        assert_eq!(shell.list("").contains(&"found".into()), !expected.is_empty());
        result["places"][0]["tables"][0].clone()
    };
    let clean = finds("", &[]);
    assert_eq!(clean["matched"], rows);
    assert!(
        clean["totals"]["amount"]["source"] == clean["totals"]["amount"]["stored"]
            && clean["totals"]["amount"]["source"] == shell.manifest("out")["totals"]["amount"]
    );

    primary.ask(&["delete-cells", name, a, "1800000000000"]);
    finds("", &[format!("0 {a}: missing")]);

    let changed = format!("{}{}", &b_amount[..b_amount.len() - 1], if b_amount.ends_with('7') { 8 } else { 7 });
    primary.ask(&["put", name, b, "d", "amount", "1705276800001", &changed]);
    let totals = &finds("", &[format!("0 {b}: different in d:amount")])["totals"];
    assert!(
        totals["amount"]["source"] != totals["amount"]["stored"]
            && totals["balance"]["source"] == totals["balance"]["stored"]
    );
    assert_eq!(
        shell.read("found").parse::<Value>().unwrap()["columns"],
        serde_json::json!({ "d:amount": { "source": b_amount, "stored": changed } })
    );

    primary.ask(&[
        "put",
        name,
        c,
        "d",
        "amount",
        "1705276800001",
        d_amount,
        d,
        "d",
        "amount",
        "1705276800001",
        c_amount,
    ]);
    finds("", &[format!("0 {c}: different in d:amount"), format!("0 {d}: different in d:amount")]);

    primary.ask(&["delete-cells", name, e, TIME, "d", "currency"]);
    finds("", &[format!("0 {e}: different in d:currency")]);

    primary.ask(&["put", index, "0000", "d", "rowkey", "5", f, "0001", "d", "rowkey", "5", "no such row"]);
    finds("--whole-table", &["0 0000: stale".into(), "0 0001: stale".into()]);
    assert_eq!(primary.ask(&["prefix-scan", index, "000"]).iter().filter(|line| field(line, 3) == "5").count(), 0);

    standby.ask(&["delete-cells", name, f, TIME]);
    finds("--cluster $STANDBY", &[format!("1 {f}: missing")]);
    verify("--cluster $STANDBY").ok();
}

/// `auto` must read all that Java scans by RPC and say why in one line, `files` must refuse, and no snapshot may stay.
#[track_caller]
pub fn assert_only_servers_answer(shell: &Shell, cluster: &Cluster, table: &str, reason: &str) {
    let export = format!("rm -rf cells; hfilegen export --cluster $CONF --table {table} --out cells --json --quiet");
    let done = shell.run(&export).ok();
    let cells = cluster.ask(&["scan", table]).len();
    assert_eq!((&done.json()["read"], &done.json()["cells"]), (&"rpc".into(), &cells.into()), "{table}");
    assert!(cells > 0 && done.stderr.lines().count() == 1 && done.stderr.contains(reason), "{}", done.stderr);
    shell.run(&format!("{export} --read files")).fails(2, &[reason]);
    assert!(!shell.list(".").iter().any(|name| name.contains("cells")));
    assert_eq!(cluster.ask(&["snapshots", table]), [""; 0]);
}
