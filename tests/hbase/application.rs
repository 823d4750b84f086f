//! History never beats the application: its updates and deletes outlast a load, whenever they come.

use crate::support::days::*;
use crate::support::histories::play_histories;
use crate::support::java::CLUSTER;
use crate::support::*;

#[test]
fn a_few_random_histories_hold() {
    let seen = play_histories(&CLUSTER, "history", 1000..1006);
    assert!(seen["verified"] > 3 && seen["green"] > 10, "{seen:?}");
}

#[test]
fn a_deleted_row_stays_deleted_until_it_is_overwritten() {
    let days = Days::new(&CLUSTER, "withdrawn");
    days.export(1, &["a 1", "b 2", "c 3"]);
    days.put("b", "v=2", now() - 7_200_000);
    days.delete("b", now() - 3_600_000);
    // Older than the load's cells, so it would not hide them.
    days.delete("c", 5);
    days.on(1, RUN).fails(1, &["2 of the build's keys", "deleted in 2", "first keys: b c"]);
    assert_eq!(days.rows(), [""; 0]);

    days.on(1, &format!("{VERIFY} --repair")).fails(1, &["2 differences"]);
    assert_eq!(days.rows(), ["a 1"]);
    let repaired = days.on(1, &format!("{VERIFY} --repair --overwrite")).ok().stdout;
    assert!(repaired.contains("2 repaired; 4 cells stamped higher"), "{repaired}");
    assert_eq!(days.rows(), ["a 1", "b 2", "c 3"]);
}

#[test]
fn a_marker_newer_than_the_build_stops_load_and_put() {
    let days = Days::new(&CLUSTER, "marked");
    days.export(1, &["a 1", "b 2", "c 3"]);
    days.on(1, "hfilegen build --job job.toml --timestamp 10 --out out").ok();
    days.delete("b", 50);
    CLUSTER.ask(&["flush", "marked"]);
    for command in ["load", "put"] {
        days.on(1, &format!("hfilegen {command} out --job job.toml")).fails(1, &["delete marker", "first keys: b"]);
    }
    days.on(1, "hfilegen load out --job job.toml --on-existing keep").ok();
    assert_eq!(days.rows(), ["a 1", "c 3"]);
}

#[test]
fn an_update_that_arrives_late_wins_and_equal_rows_are_not_stamped_anew() {
    for (table, flags) in [("lagging", ""), ("lagging_now", "--timestamp now")] {
        let (days, written) = (Days::new(&CLUSTER, table), now() - 60_000);
        days.export(1, &["a PENDING", "b PENDING", "c PENDING"]);
        ["a", "b"].iter().for_each(|id| days.put(id, &format!("id={id} v=PENDING order=o{id}"), written));
        let run = format!("{RUN} --var dt=2024-01-01 {flags}");
        days.during_load(&run, "before", |_| days.put("a", "v=PAID", written + 1)).fails(1, &["a: different in d:v"]);
        assert_eq!(days.rows(), ["a PAID", "b PENDING", "c PENDING"]);
        assert_eq!(days.timestamps()[1], written);

        // No copy of ours lies beneath the application's.
        CLUSTER.ask(&["delete-newest", table, "b", "d", "v"]);
        assert_eq!(days.rows(), ["a PAID", "c PENDING"]);
    }
}

#[test]
fn writes_by_a_clock_that_is_behind_ours_win() {
    let days = Days::new(&CLUSTER, "skewed");
    days.export(1, &["a 1", "b 2"]);
    days.on(1, RUN).ok();
    assert_eq!(days.timestamps(), [FIRST_DAY; 2]);
    days.put("a", "v=new", now() - 600_000);
    days.delete("b", now() - 600_000);
    assert_eq!(days.rows(), ["a new"]);

    // With the marker compacted away, only the receipt tells a deleted row from a lost one.
    days.on(1, VERIFY).fails(1, &["2 differences"]);
    days.put("a", "v=1", now());
    CLUSTER.ask(&["flush", "skewed"]);
    CLUSTER.ask(&["compact", "skewed"]);
    days.on(1, RUN).fails(1, &["b: missing", "--again"]);
    assert_eq!(days.rows(), ["a 1"]);
}

#[test]
fn overwrite_goes_just_above_newer_cells_and_above_a_stated_timestamp_only_when_told() {
    let days = Days::new(&CLUSTER, "restamped");
    days.write_job("table.families.d.exclude = ['dt']", false);
    (2..=4).for_each(|day| days.export(day, &[format!("a day{day}")]));
    days.on(4, &format!("{RUN} --timestamp 4000")).ok();
    let overwrite = format!("{RUN} --on-existing overwrite");
    days.on(3, &format!("{overwrite} --timestamp 3000")).fails(1, &["the row a", "--restamp"]);
    assert_eq!((days.rows(), days.timestamps()), (vec!["a day4".into()], vec![4000]));
    let told = days.on(3, &format!("{overwrite} --timestamp 3000 --restamp")).ok().stdout;
    assert!(told.contains("1 cell stamped higher"), "{told}");
    assert_eq!((days.rows(), days.timestamps()), (vec!["a day3".into()], vec![4001]));

    days.put("a", "v=app", FIRST_DAY + 9 * DAY);
    assert!(days.on(2, &overwrite).ok().stdout.contains("1 cell stamped higher"));
    assert_eq!((days.rows(), days.timestamps()), (vec!["a day2".into()], vec![FIRST_DAY + 9 * DAY + 1]));
}

#[test]
fn a_correction_beats_its_load_and_nothing_that_the_application_wrote_later() {
    let days = Days::new(&CLUSTER, "corrected");
    days.export(1, &["a 1", "b 1", "d 1"]);
    days.on(1, RUN).ok();
    days.put("d", "v=app", FIRST_DAY + 9);
    days.export(1, &["a 1", "b 2", "c 2", "d 2"]);
    assert!(days.on(1, &format!("{RUN} --again --on-existing overwrite")).ok().stdout.contains("but for 1 kept row"));
    assert_eq!(days.rows(), ["a 1", "b 2", "c 2", "d app"]);
    assert_eq!(days.timestamps(), [0, 1, 1, 9].map(|millis| FIRST_DAY + millis));

    days.put("a", "v=app", now());
    days.on(1, VERIFY).fails(1, &["1 difference"]);
    let next = days.shell.run(&format!("{STATUS} --json")).json()["tables"][0]["next_command"].clone();
    assert!(next.as_str().is_some_and(|next| !next.contains("overwrite")), "{next}");
    days.on(1, &format!("{RUN} --on-existing overwrite --restamp")).ok();
    assert_eq!(days.rows(), ["a 1", "b 2", "c 2", "d 2"]);
}

#[test]
fn only_the_missing_rows_and_families_of_many_are_written() {
    for command in ["load", "put"] {
        let (shell, table) = (CLUSTER.shell(), &format!("sparse_{command}"));
        CLUSTER.ask(&["create", table, "DecimalStringSplit:3", "a", "b"]);
        let export = |dir: &str, step: usize| {
            let ids: Vec<String> = (0..30_000).step_by(step).map(|id| format!("{:08}", id * 3333)).collect();
            let sparse = ids.iter().map(|id| if id.ends_with('3') { "NULL" } else { id });
            shell.parquet(&format!("{dir}/0"), &[("id", texts(&ids)), ("w", texts(sparse))]);
        };
        let load = |dir: &str, families: &str, time: i64| {
            shell.write(
                "job.toml",
                format!("[table]\nname = '{table}'\nrowkey = '${{id}}'\nmax_file_size = '64KiB'\n{families}"),
            );
            let staging = if command == "load" { "--staging $HOME_URL/bulk" } else { "" };
            shell.run(&format!("rm -rf out; hfilegen build {dir} --job job.toml --timestamp {time} --out out")).ok();
            shell.run(&format!("hfilegen {command} out --cluster $CONF {staging}")).ok();
        };
        [("third", 3), ("half", 2), ("all", 1)].into_iter().for_each(|(dir, step)| export(dir, step));
        let (first, both) = ("families.a.columns = ['id']", "families.a.columns = ['id']\nfamilies.b.columns = ['w']");
        load("third", both, 1);
        load("half", first, 2);
        load("all", both, 3);
        let expected = (0..30_000).flat_map(|number| {
            let id = format!("{:08}", number * 3333);
            let [a, b] = if number % 3 == 0 { [1, 1] } else { [2 + number % 2, 3] };
            [Some(format!("{id}\ta\tid\t{a}\t{id}")), (!id.ends_with('3')).then(|| format!("{id}\tb\tw\t{b}\t{id}"))]
        });
        assert_same_lines(&CLUSTER.ask(&["scan", table]), &expected.flatten().collect::<Vec<_>>(), table);
    }
}

#[test]
fn under_a_ttl_an_equal_row_gets_the_newer_timestamp() {
    let shell = java::with_rows(CLUSTER.shell(), 1);
    CLUSTER.ask(&["create", "refreshed", "", "d,TTL=86400"]);
    for time in [now() - 9000, now() - 5000] {
        shell.run(&format!("hfilegen put $SOURCE --table refreshed --cluster $CONF --timestamp {time}")).ok();
        assert_eq!(CLUSTER.ask(&["scan", "refreshed"]), [format!("k0000\td\tv\t{time}\tv0000")]);
    }
    shell.run("hfilegen verify $SOURCE --table refreshed --cluster $CONF").ok();
}
