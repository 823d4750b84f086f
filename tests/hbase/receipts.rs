//! "Verified" says that the table holds this job's rows for this date, and no others of it.

use arrow_array::{Decimal128Array, Int32Array};
use serde_json::{Value, json};

use crate::support::days::*;
use crate::support::java::{CLUSTER, STANDBY};
use crate::support::*;

fn next_command(days: &Days, status: &str) -> String {
    days.shell.run(&format!("{status} --json")).json()["tables"][0]["next_command"].as_str().unwrap().into()
}

#[test]
fn a_trial_on_some_rows_is_another_job_and_status_leads_to_the_whole_one() {
    let days = Days::new(&CLUSTER, "trial");
    days.export(1, &["a USD", "b EUR"]);
    days.on(1, &format!("{RUN} --where \"v = 'USD'\"")).ok();
    let shown = days.shell.run(STATUS).fails(1, &["1 date"]).stdout;
    assert!(shown.contains("other_job") && shown.contains("the job (`where`) has changed"), "{shown}");
    assert_eq!(days.stages("--where \"v = 'USD'\""), ["verified"]);
    days.shell.run(&next_command(&days, STATUS)).ok();
    assert_eq!(days.rows(), ["a USD", "b EUR"]);
    assert!(days.status("")[0]["verified_at"][0].as_str().is_some_and(|time| time.ends_with('Z')));
}

fn verified_day(table: &str) -> Days<'static> {
    let days = Days::new(&CLUSTER, table);
    days.export(1, &["a USD", "b EUR"]);
    days.on(1, RUN).ok();
    days
}

#[test]
fn status_is_green_only_for_the_job_and_the_export_that_were_proven() {
    let days = verified_day("proven");
    for other in ["--rowkey 'x${id}'", "--exclude v", "'other/dt=${dt}'", "--on-null delete", "--time-zone UTC"] {
        assert_eq!(days.stages(other), ["other_job"], "{other}");
    }
    assert_eq!(days.stages("--compression lz4 --splits hex:9"), ["verified"]);
    days.shell.run(&format!("{STATUS} never-run")).fails(1, &["no receipt"]);
    days.export(1, &["a USD"]);
    assert_eq!(days.stages(""), ["outdated"]);
}

#[test]
fn with_the_export_gone_a_job_is_still_compared_with_its_receipt() {
    let days = verified_day("export_gone");
    days.export(1, &["a USD"]);
    days.shell.run(&format!("rm -r in; {STATUS}")).ok();
    days.write_job("", true);
    assert_eq!(days.stages(""), ["other_job"]);
    days.on(1, RUN).fails(2, &["its tables or their keys"]);
}

#[test]
fn another_rowkey_than_the_last_loads_is_refused() {
    let days = Days::new(&CLUSTER, "rekeyed");
    (1..=3).for_each(|day| days.export(day, &[format!("{day} v")]));
    days.on(1, &format!("{RUN} --rowkey 'old${{id}}'")).ok();
    days.on(2, RUN).fails(2, &["last loaded with the key old${id}", "--allow-new-key"]);
    assert_eq!(days.rows(), ["old1 v"]);
    days.on(2, &format!("{RUN} --allow-new-key")).ok();
    days.on(3, RUN).ok();
    assert_eq!(days.stages(""), ["other_job", "verified", "verified"]);
}

#[test]
fn a_date_is_not_verified_while_rows_of_its_earlier_load_remain() {
    let days = Days::new(&CLUSTER, "shrunk");
    days.write_job("", true);
    days.export(1, &["a 1", "b 1", "c 1"]);
    days.export(2, &["z 1"]);
    days.shell.run(&format!("{RUN} --from 2024-01-01 --to 2024-01-02")).ok();
    // Another job's row of the same millisecond, and one of the application's.
    days.put("x", "v=1 dt=2024-01-09", FIRST_DAY);
    days.put("y", "v=1", now());
    days.export(1, &["a 1", "b 1", "c 1", "d 1"]);
    days.on(1, &format!("{RUN} --again")).ok();

    days.export(1, &["a 1", "b 1 new", "d 1"]);
    days.on(1, &format!("{RUN} --again --on-existing overwrite")).fails(1, &["no longer has: 1,", "c: leftover"]);
    assert_eq!(days.stages(""), ["leftovers", "verified"]);
    days.on(1, VERIFY).fails(1, &["2 differences"]);
    days.delete("c", now());
    days.on(1, RUN).fails(1, &["shrunk_i", "no longer has: 2,"]);
    days.on(1, &format!("{VERIFY} --repair --overwrite")).ok();
    days.on(1, RUN).ok();
    assert_eq!(days.entries(), ["new b", "oa a", "od d", "oz z"]);
}

#[test]
fn made_up_keys_of_a_renamed_file_do_not_verify_beside_the_old_ones() {
    let days = Days::new(&CLUSTER, "doubled");
    days.export(1, &["a 1", "b 1"]);
    let run = format!("{RUN} --rowkey 'uuid()' --exclude dt");
    days.on(1, &run).ok();
    days.shell.run("mv in/*/0 in/dt=2024-01-01/1").ok();
    days.on(1, &format!("{run} --again")).fails(1, &["not in the source: 2,", "possible leftover"]);
}

#[test]
fn a_failed_check_marks_the_receipt_and_again_asks_the_cluster() {
    let days = Days::new(&CLUSTER, "restored");
    (1..=2).for_each(|day| days.export(day, &[format!("{day} v")]));
    let batch = format!("{RUN} --from 2024-01-01 --to 2024-01-02 --batch-days 2");
    days.shell.run(&batch).ok();
    assert_eq!(days.timestamps(), [FIRST_DAY, FIRST_DAY + DAY]);
    CLUSTER.ask(&["truncate", "restored"]);
    days.shell.run(&format!("{batch} --again")).ok();
    assert_eq!(days.rows(), ["1 v", "2 v"]);

    days.put("3", "v=extra dt=2024-01-02", now());
    days.on(2, VERIFY).ok();
    assert!(days.on(2, &format!("{VERIFY} --whole-table")).fails(1, &[]).stdout.contains("no longer says verified"));
    assert_eq!(days.stages(""), ["differs"; 2]);
    days.shell.run(&batch).fails(1, &["3: extra"]);
    days.delete("3", now());
    days.shell.run(&format!("{batch}; {STATUS}")).ok();
}

#[test]
fn empty_days_are_allowed_by_date_and_named() {
    let days = Days::new(&CLUSTER, "holidays");
    days.export(1, &["a 1"]);
    let batch = format!("{RUN} --from 2024-01-01 --to 2024-01-03 --batch-days 3");
    days.shell
        .run(&format!("mkdir in/dt=2024-01-0{{2,3}}; {batch} --allow-empty"))
        .fails(1, &["--allow-empty=2024-01-02"]);
    days.shell.run(&format!("{batch} --allow-empty=2024-01-02")).fails(1, &["--allow-empty=2024-01-03"]);
    days.export(3, &["c 1"]);
    days.write_job("source.allow_empty = [2024-01-02, '20240704']", false);
    days.shell.run(&format!("{batch}; {STATUS}")).ok();
    assert_eq!(days.stages(""), ["verified", "empty", "verified"]);
    days.export(2, &["b late"]);
    assert_eq!(days.stages(""), ["outdated"; 3]);
}

#[test]
fn rejected_rows_never_count_as_verified() {
    let days = Days::new(&CLUSTER, "rejecting");
    [["a 1", "b 1"], ["c 1", "NULL 1"], ["NULL 1", "NULL 2"]]
        .iter()
        .zip(1..)
        .for_each(|(rows, day)| days.export(day, rows));
    let ran =
        days.shell.run(&format!("{RUN} --from 2024-01-01 --to 2024-01-03 --batch-days 2 --max-rejects 9")).ok().stdout;
    assert!(ran.contains("primary: partial") && !ran.contains("verified"), "{ran}");
    let shown: Vec<Value> =
        days.status("").iter().map(|date| json!([date["stages"][0], date["rows"], date["rejected"]])).collect();
    assert_eq!(json!(shown), json!([["verified", 2, 0], ["partial", 1, 1], ["partial", 0, 2]]));
    assert!(days.shell.run(STATUS).fails(1, &["2 dates"]).stdout.contains("3 rejected rows"));
    days.shell.run(&format!("{STATUS} --allow-rejects")).ok();
}

#[test]
fn a_type_that_changes_the_stored_form_stops_a_run_until_it_is_declared() {
    let days = Days::new(&CLUSTER, "retyped");
    let amount =
        |digits: i128, scale| array(Decimal128Array::from(vec![digits]).with_precision_and_scale(18, scale).unwrap());
    days.shell.parquet("in/dt=2024-01-01/0", &[("id", array(Int32Array::from(vec![1]))), ("v", amount(150, 2))]);
    days.shell.parquet("in/dt=2024-01-02/0", &[("id", ints([2])), ("v", amount(25_000, 4))]);
    days.shell
        .run(&format!("{RUN} --from 2024-01-01 --to 2024-01-02 --batch-days 2"))
        .fails(2, &["`v` is decimal(18,2) on 2024-01-01"]);
    days.on(1, RUN).ok();
    days.on(2, RUN).fails(2, &["`v` is decimal(18,4) here and was decimal(18,2)"]);
    days.write_job("source.types = { id = 'bigint' }", false);
    assert_eq!(days.stages(""), ["verified"]);
    days.on(2, &format!("{RUN} --type 'v=decimal(18,4)'")).ok();
    assert_eq!(days.rows(), ["1 1.50", "2 2.5000"]);
}

#[test]
fn the_next_command_repeats_the_run_that_it_continues() {
    let days = Days::new(&CLUSTER, "real");
    (1..=2).for_each(|day| days.export(day, &[format!("{day} v")]));
    days.on(
        1,
        &format!("{RUN} --table real_trial --create-table --exclude order --expect-rows 1 --on-existing overwrite"),
    )
    .ok();
    let next = next_command(&days, "hfilegen status --work job.work --from 2024-01-01 --to 2024-01-02");
    assert!(
        next.ends_with("--table real_trial --create-table --exclude order --from 2024-01-02 --to 2024-01-02"),
        "{next}"
    );
    days.shell.run(&next).ok();
    assert_eq!((days.rows().len(), days.cells("real_trial").len()), (0, 6));
}

#[test]
fn a_cluster_is_known_by_its_id_and_not_by_its_address() {
    let days = Days::new(&CLUSTER, "rehosted");
    days.export(1, &["a 1"]);
    days.on(1, RUN).ok();
    let by_name = format!("zk://localhost:{}/hbase", CLUSTER.setting("hbase.zookeeper.property.clientPort"));
    assert_eq!(days.stages(&format!("--cluster {by_name}")), ["verified"]);
    days.on(1, &format!("hfilegen put --job job.toml --cluster primary --cluster {by_name}"))
        .fails(2, &["are one cluster"]);

    // As if the cluster at the standby's address had been rebuilt since.
    let [old, new] =
        [&*CLUSTER, &*STANDBY].map(|cluster| format!(":{}/", cluster.setting("hbase.zookeeper.property.clientPort")));
    let file = "job.work/rehosted/2024-01-01.json";
    days.shell.forge(file, days.shell.read(file).replace(&old, &new).parse().unwrap());
    assert_eq!(days.stages(&format!("--cluster {}", STANDBY.conf)), ["pending"]);
}

#[test]
fn an_unfinished_run_of_format_version_1_keeps_its_timestamp() {
    let days = Days::new(&CLUSTER, "upgraded");
    days.export(1, &["a 1"]);
    days.on(1, &format!("{RUN} --timestamp now --staging here")).fails(2, &["local directory"]);
    let file = "job.work/upgraded/2024-01-01.json";
    let mut receipt: Value = days.shell.read(file).parse().unwrap();
    let old: Value =
        std::fs::read_to_string(fixture("work-v1/ledger.orders/2024-01-17.json")).unwrap().parse().unwrap();
    for part in ["", "/job", "/job/source", "/clusters/0"] {
        receipt
            .pointer_mut(part)
            .unwrap()
            .as_object_mut()
            .unwrap()
            .retain(|name, _| old.pointer(part).unwrap().get(name).is_some());
    }
    (receipt["format_version"], receipt["stated_layout"]) = (1.into(), old["stated_layout"].clone());
    days.shell.write(file, receipt.to_string());
    days.on(1, &format!("{RUN} --json")).ok();
    assert_eq!(days.timestamps(), [receipt["job"]["started_at"].as_i64().unwrap()]);
    days.shell.run(STATUS).ok();
}

#[test]
fn another_jobs_rows_of_the_same_date_are_only_possible_leftovers() {
    let days = Days::new(&CLUSTER, "regions");
    let run = |region: &str, ids: &[&str], flags: &str| {
        days.shell.parquet(&format!("{region}/dt=2024-01-01/0"), &[("id", texts(ids)), ("v", texts(ids))]);
        days.on(1, &format!("{RUN} '${{region}}/dt=${{dt}}' --var region={region} {flags}"))
    };
    run("us", &["u"], "").ok();
    run("eu", &["e"], "").ok();
    run("eu", &["e", "f"], "--again").fails(1, &["u: possible leftover", "another job's row"]);
    days.on(1, &format!("{RUN} '${{region}}/dt=${{dt}}' --var region=eu --accept-unplaced")).ok();
    days.on(1, &format!("{VERIFY} '${{region}}/dt=${{dt}}' --var region=eu --whole-table")).ok();
}

#[test]
fn a_repaired_row_and_the_entries_of_a_day_that_is_now_empty_are_leftovers_too() {
    let days = Days::new(&CLUSTER, "emptied");
    days.write_job("table.timestamp = 'now'", true);
    days.export(1, &["a 1"]);
    days.on(1, RUN).ok();
    CLUSTER.ask(&["truncate", "emptied"]);
    days.on(1, &format!("{VERIFY} --repair")).ok();
    days.shell.run("rm in/*/0").ok();
    days.on(1, &format!("{RUN} --again --allow-empty")).fails(1, &["a: leftover"]);
    days.delete("a", now());
    days.on(1, &format!("{RUN} --allow-empty")).fails(1, &["oa: leftover"]);
}

#[test]
fn a_cluster_that_does_not_answer_is_neither_forgotten_nor_taken_for_checked() {
    let days = Days::new(&CLUSTER, "unreached");
    days.export(1, &["a 1"]);
    days.on(1, RUN).ok();
    // Bound and never listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down = format!("{}/hbase", socket.local_addr().unwrap());
    days.shell.write("down.toml", days.shell.read("job.toml").replace(&CLUSTER.conf, &format!("zk://{down}")));
    let run = "hfilegen run --job down.toml --work job.work";
    days.on(1, run).fails(3, &["on primary"]);
    assert_eq!(days.stages(""), ["verified"]);
    days.on(1, &format!("{VERIFY} --cluster primary --cluster zk://{down} --repair")).fails(3, &["does not answer"]);

    let file = "job.work/unreached/2024-01-01.json";
    let mut receipt: Value = days.shell.read(file).parse().unwrap();
    receipt["clusters"] = json!([receipt["clusters"][0]]);
    receipt["clusters"][0]["address"] = down.into();
    days.shell.forge(file, receipt);
    days.on(1, run).ok();
    days.on(1, &format!("{run} --again")).fails(3, &["on primary"]);
}

#[test]
fn a_job_that_no_longer_states_now_does_not_keep_it() {
    let days = Days::new(&CLUSTER, "unstated");
    days.export(1, &["a 1"]);
    days.on(1, &format!("{RUN} --timestamp now --staging here")).fails(2, &["local directory"]);
    days.on(1, RUN).ok();
    assert_eq!(days.timestamps(), [FIRST_DAY]);
}
