//! A check reports only what it checked, and a repair changes nothing on a guess.

use arrow_array::TimestampMicrosecondArray;

use crate::support::days::*;
use crate::support::java::CLUSTER;
use crate::support::*;

const REPAIR_ALL: &str = "hfilegen verify --job job.toml --whole-table --repair --overwrite";

#[test]
fn a_check_says_that_it_did_not_look_for_extra_rows() {
    let days = Days::new(&CLUSTER, "unlooked");
    days.export(1, &["a 1"]);
    // No row has the date's timestamp, so that does not lead to the date's rows.
    days.put("a", "id=a v=1 order=oa", now());
    days.on(1, &format!("{RUN} --read rpc")).ok();
    assert!(days.on(1, STATUS).ok().stdout.contains("not searched for extra rows"));
    let said = days.on(1, &format!("{VERIFY} --read rpc")).ok().stdout;
    assert!(!said.contains("0 extra") && said.contains("Not checked: whether the tables hold rows"), "{said}");
    assert!(
        days.on(1, &format!("{VERIFY} --read rpc --json")).ok().json()["places"][0]["tables"][0]["extra"].is_null()
    );
    assert!(days.on(1, &format!("{VERIFY} --whole-table")).ok().stdout.contains("0 extra"));
}

#[test]
fn only_the_dates_column_may_be_lacking_and_a_row_without_it_is_not_extra() {
    let days = Days::new(&CLUSTER, "placed");
    days.shell.parquet("in/dt=2024-01-01/currency=USD/0", &[("id", texts(["a", "b"])), ("n", ints([1, 2]))]);
    days.put("a", "id=a n=1 currency=USD", 5);
    days.put("b", "id=b n=2 dt=2024-01-01", 5);
    assert!(days.on(1, VERIFY).fails(1, &["1 difference"]).stdout.contains("b: different in d:currency"));

    days.put("b", "currency=USD", 5);
    days.put("c", "id=c n=3 currency=USD", 5);
    days.put("d", "id=d n=99 currency=USD dt=2024-01-01", 5);
    let whole = |flags: &str| days.on(1, &format!("{VERIFY} --whole-table {flags}"));
    let found = whole("--where 'n < 9'").ok().stdout;
    assert!(found.contains("0 extra; 1 that do not show whose"), "{found}");
    assert!(whole("").fails(1, &["1 difference"]).stdout.contains("d: extra"));
}

#[test]
fn a_sample_is_drawn_from_the_rows_that_pass_the_predicate() {
    let days = Days::new(&CLUSTER, "thinned");
    days.shell.parquet("in/dt=2024-01-01/0", &[("id", ints(0..100_000))]);
    let found = days.on(1, &format!("{VERIFY} --where 'id < 1000' --sample 300 --json")).fails(1, &[]).json();
    assert!((200..400).contains(&found["places"][0]["tables"][0]["missing"].as_u64().unwrap()), "{found}");
}

#[test]
fn an_entry_stays_where_the_stored_row_does_not_determine_its_key() {
    let days = Days::new(&CLUSTER, "guessed");
    // 01:30 in New York came twice that night; this is the second.
    let instants = |micros| array(TimestampMicrosecondArray::from(vec![micros]).with_timezone("UTC"));
    let cases = [
        ("a", "hex(${order})", [blobs([b"\xff"]), blobs([b"x"])], "source.types.order = 'string'"),
        (
            "b",
            "epoch_millis(${order})",
            [instants(1_699_165_800_000_000), instants(0)],
            "source.time_zone = 'America/New_York'",
        ),
    ];
    for (id, key, orders, setting) in cases {
        days.write_job(setting, true);
        days.shell.write("job.toml", days.shell.read("job.toml").replace("'${order}'", &format!("'{key}'")));
        CLUSTER.ask(&["truncate", &days.index]);
        for (order, day) in orders.into_iter().zip(1..) {
            days.shell.parquet(
                &format!("in/dt=2024-01-0{day}/0"),
                &[("id", texts([format!("{id}{day}")])), ("order", order)],
            );
            days.on(day, "hfilegen put --job job.toml --timestamp 5").ok();
        }
        days.on(2, &format!("{REPAIR_ALL} --where \"id = '{id}2'\"")).ok();
        assert_eq!(days.entries().len(), 2, "{key}");
    }
}

#[test]
fn a_repair_gives_no_entry_to_a_row_with_other_values() {
    let days = Days::new(&CLUSTER, "unindexed");
    days.write_job("", true);
    days.export(1, &["a 1", "b 2"]);
    days.put("b", "id=b v=2 order=other", 5);
    days.on(1, "hfilegen put --job job.toml --on-existing keep").ok();
    CLUSTER.ask(&["truncate", &days.index]);
    days.on(1, &format!("{VERIFY} --repair")).fails(1, &["2 differences"]);
    assert_eq!(days.entries(), ["oa a"]);
}

#[test]
fn a_repair_waits_for_a_load_and_reads_a_deleted_entry_back() {
    let days = Days::new(&CLUSTER, "locked");
    days.write_job("", true);
    (1..=2).for_each(|day| days.export(day, &[format!("{day} v")]));
    let mut repair = None;
    let load = days.during_load(&format!("{RUN} --var dt=2024-01-01"), "before", |_| {
        let mut started = days.spawn(&format!("{VERIFY} --repair --var dt=2024-01-02"));
        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(started.stderr.as_mut().unwrap()));
        assert!(lines.any(|line| line.unwrap().contains("waiting for another load")));
        assert_eq!(days.rows(), [""; 0]);
        repair = Some(started);
    });
    load.ok();
    assert!(repair.unwrap().wait().unwrap().success());

    // The entry's other column is newer than its pointer.
    CLUSTER.ask(&["put", &days.index, "stale", "d", "rowkey", "5", "gone", "stale", "d", "note", "9", "x"]);
    days.on(1, REPAIR_ALL).ok();
    assert_eq!(days.cells(&days.index).len(), 2);
}

#[test]
fn rows_that_a_run_kept_fail_no_later_check() {
    let days = Days::new(&CLUSTER, "runbook");
    days.write_job("", true);
    days.export(1, &["a 1", "b 2", "c 3", "d 4"]);
    days.put("b", "v=app", now());
    days.delete("c", now());
    days.on(1, &format!("{RUN} --on-existing keep")).ok();
    assert!(days.on(1, &format!("{VERIFY} --sample 100")).ok().stdout.contains("2 kept by their load"));
    days.on(1, REPAIR_ALL).ok();
    assert_eq!(
        (days.rows(), days.entries()),
        (vec!["a 1".into(), "b app".into(), "d 4".into()], vec!["oa a".into(), "od d".into()])
    );
    assert!(days.shell.run(STATUS).ok().stdout.contains("2 kept rows"));

    days.put("d", "v=app", now());
    days.on(1, &format!("{VERIFY} --sample 100")).fails(1, &["1 difference"]);
    days.shell.run("sed -i 's/\"b\"/\"d\"/' job.work/*/*.kept*").ok();
    days.on(1, VERIFY).fails(1, &["lists other keys than were kept"]);
}
