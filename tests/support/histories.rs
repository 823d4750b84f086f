//! Random histories of runs, changes, kills and an application's writes, each step judged by a Java scan.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use super::Outcome;
use super::days::{Days, RUN, VERIFY, now};
use super::java::Cluster;

const DAYS: usize = 3;
const IDS_A_DAY: usize = 6;
const STEPS: usize = 12;

/// How often each kind of thing happened, to show that the histories were not idle.
pub type Seen = BTreeMap<&'static str, usize>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Job {
    /// Leaves out the rows whose `v` is `c`.
    has_filter: bool,
    has_index: bool,
}

#[derive(Default)]
struct Day {
    /// By id: `v` and `order`.
    rows: BTreeMap<String, [String; 2]>,
    version: usize,
    /// The job and the export's version that a run has proven, unless a check has failed since.
    proof: Option<(Job, usize)>,
}

struct History<'c> {
    table: Days<'c>,
    random: fastrand::Rng,
    job: Job,
    days: [Day; DAYS],
    /// By key and qualifier, what the application wrote last; `None` if it deleted it.
    written: BTreeMap<(String, String), Option<String>>,
    /// Of its last write. It lags behind the clock, as replicated writes do.
    time: i64,
    log: Vec<String>,
    seen: Seen,
}

pub fn play_histories(cluster: &Cluster, name: &str, seeds: Range<u64>) -> Seen {
    let (seeds, all) = (Mutex::new(seeds), Mutex::new(Seen::new()));
    let play = || {
        while let Some(seed) = seeds.lock().map(|mut seeds| seeds.next()).unwrap() {
            let mut history = History::new(cluster, &format!("{name}_{seed}"), seed);
            (0..STEPS).for_each(|_| history.step());
            history.seen.iter().for_each(|(what, times)| *all.lock().unwrap().entry(what).or_default() += times);
            for table in [&history.table.table, &history.table.index] {
                cluster.ask(&["drop", table]);
            }
        }
    };
    // They mostly wait, for the servers and for ZooKeeper to let go of a killed run's lock.
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(play))));
    all.into_inner().unwrap()
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the history of {}:\n{}", self.table.table, self.log.join("\n"));
        }
    }
}

impl<'c> History<'c> {
    fn new(cluster: &'c Cluster, table: &str, seed: u64) -> Self {
        let (table, mut random) = (Days::new(cluster, table), fastrand::Rng::with_seed(seed));
        let job = Job { has_filter: false, has_index: random.bool() };
        let (days, written, log, seen) = Default::default();
        let mut history = Self { table, random, job, days, written, time: now() - 3_600_000, log, seen };
        history.write_job();
        (0..DAYS).for_each(|day| history.change_export(day, IDS_A_DAY * 2));
        history
    }

    fn note(&mut self, what: &'static str, detail: impl std::fmt::Display) {
        *self.seen.entry(what).or_default() += 1;
        self.log.push(format!("{what} {detail}"));
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    fn any_id(&mut self, day: usize) -> String {
        format!("{day}{}", self.random.usize(..IDS_A_DAY))
    }

    fn step(&mut self) {
        let day = self.random.usize(..DAYS);
        match self.random.u8(..20) {
            0..3 => self.application_writes(day),
            3..6 => self.change_export(day, 2),
            6 => {
                let setting = if self.random.bool() { &mut self.job.has_filter } else { &mut self.job.has_index };
                *setting = !*setting;
                self.write_job();
            }
            7..10 => self.verify(day),
            _ => {
                let days = if self.one_in(3) { day.min(1)..=self.random.usize(1..DAYS) } else { day..=day };

                self.run(days);
            }
        }
        let cells = self.table.cells(&self.table.table);
        for (column, value) in &self.written {
            assert_eq!(cells.get(column).map(|(value, _)| value), value.as_ref(), "the application's {column:?}");
        }
        self.check_status();
    }

    fn write_job(&mut self) {
        self.table.write_job(if self.job.has_filter { "source.where = \"v <> 'c'\"" } else { "" }, self.job.has_index);
        self.note("job", format!("{:?}", self.job));
    }

    fn change_export(&mut self, day: usize, changes: usize) {
        for _ in 0..changes {
            let id = self.any_id(day);
            let row = [self.random.choice(["a", "b", "c"]).unwrap().into(), format!("o{id}-{}", self.random.u8(..2))];
            if self.one_in(3) {
                self.days[day].rows.remove(&id)
            } else {
                self.days[day].rows.insert(id, row)
            };
        }
        // No day is empty.
        self.days[day].rows.insert(format!("{day}x"), ["a".into(), format!("o{day}x")]);
        self.days[day].version += 1;
        let rows: Vec<String> =
            self.days[day].rows.iter().map(|(id, [v, order])| format!("{id} {v} {order}")).collect();
        self.table.export(day + 1, &rows);
        self.note("export", format!("{day}: {rows:?}"));
    }

    fn application_writes(&mut self, day: usize) {
        let (id, kind) = (self.any_id(day), self.random.u8(..4));
        self.time = (self.time + 1).max(now() - self.random.i64(0..5000));
        let cells = match (kind, self.days[day].rows.get(&id)) {
            (0, _) => String::new(),
            (1, _) | (_, None) => format!("v=app{}", self.time),
            (_, Some([v, order])) => format!("id={id} v={v} order={order}"),
        };
        if cells.is_empty() {
            self.table.delete(&id, self.time);
            self.written.extend(["id", "v", "order", "dt"].map(|name| ((id.clone(), name.into()), None)));
        } else {
            self.table.put(&id, &cells, self.time);
            let cells = cells.split(' ').flat_map(|cell| cell.split_once('='));
            self.written.extend(cells.map(|(name, value)| ((id.clone(), name.into()), Some(value.into()))));
        }
        self.note(if cells.is_empty() { "delete" } else { "put" }, format!("{id} {cells}"));
    }

    fn run(&mut self, days: RangeInclusive<usize>) {
        let rule = ["fail", "fail", "fail", "keep", "overwrite"][self.random.usize(..5)];
        let again = if self.random.bool() { "--again" } else { "" };
        let (first, last, batch) = (days.start() + 1, days.end() + 1, self.random.usize(1..=DAYS));
        let command = format!(
            "{RUN} --from 2024-01-0{first} --to 2024-01-0{last} --batch-days {batch} --on-existing {rule} {again} --json"
        );
        self.note("run", &command);
        let outcome = match self.random.u8(..10) {
            0 => {
                let mut run = self.table.spawn(&command);
                std::thread::sleep(Duration::from_millis(self.random.u64(..800)));
                run.kill().unwrap();
                run.wait_with_output().unwrap().into()
            }
            // The earlier days may be verified by then.
            1..5 => self.meddle_with(&command, *days.end()),
            _ => self.table.shell.run(&command),
        };
        if rule == "overwrite" {
            // That is leave to undo the application's writes to these days.
            let cells = self.table.cells(&self.table.table);
            let is_of_days = |id: &str| days.contains(&id[..1].parse().unwrap());
            self.written.retain(|column, value| {
                !is_of_days(&column.0) || cells.get(column).map(|(value, _)| value) == value.as_ref()
            });
        }
        self.log.push(format!(
            "  exit {}: {}",
            outcome.code,
            outcome.stderr.split("error: ").nth(1).unwrap_or_default()
        ));
        assert!(outcome.code < 3, "{}", outcome.stderr);
        if outcome.code < 0 {
            return self.note("killed", "");
        }
        let batches = outcome.json()["batches"].as_array().cloned().unwrap_or_default();
        for batch in batches.iter().filter(|batch| batch["was_done"] == false) {
            match batch["clusters"][0]["stage"].as_str().unwrap_or_default() {
                "verified" => {
                    let dates = batch["dates"].as_array().unwrap().iter();
                    let days: Vec<usize> = dates.map(|date| day_of(&date["date"])).collect();
                    self.check_load(&days);
                    self.note(if days.len() > 1 { "verified batch" } else { "verified" }, "");
                }
                stage => {
                    assert_ne!(outcome.code, 0, "{batch}");
                    self.note(
                        ["differs", "leftovers"].into_iter().find(|known| *known == stage).unwrap_or("stopped"),
                        "",
                    );
                }
            }
        }
    }

    /// The application writes, or the run is killed, while the servers have the load's call.
    fn meddle_with(&mut self, command: &str, day: usize) -> Outcome {
        let (point, kills) = (if self.random.bool() { "before" } else { "after" }, self.one_in(5));
        let Days { cluster, table, index, .. } = &self.table;
        let shell = cluster.shell();
        let watcher = Days { shell, cluster, table: table.clone(), index: index.clone() };
        watcher.during_load(&format!("env -C {} {command}", self.table.shell.path("")), point, |run| {
            self.note("met a load", point);
            self.application_writes(day);
            if kills {
                run.kill().unwrap();
            }
        })
    }

    fn verify(&mut self, day: usize) {
        // A repair of a job that was not run would be a load that no receipt knows of.
        let is_proven = self.days[day].proof == Some((self.job, self.days[day].version));
        let flag = ["", "", "--whole-table", if is_proven { "--repair" } else { "" }][self.random.usize(..4)];
        let outcome = self.table.on(day + 1, &format!("{VERIFY} {flag} --json"));
        self.note(if outcome.code == 0 { "check passed" } else { "check failed" }, format!("{day} {flag}"));
        let Day { proof, version, .. } = &mut self.days[day];
        match outcome.code {
            0 => {
                let kept = outcome.json()["places"][0]["tables"][0]["kept"].as_u64().unwrap_or(0);
                self.check_table(&[day], kept, flag == "--whole-table");
            }
            1 => drop(proof.take_if(|proof| *proof == (self.job, *version))),
            _ => panic!("{}", outcome.stderr),
        }
    }

    /// A run has just proven these days, as one load.
    fn check_load(&mut self, days: &[usize]) {
        let status = self.table.status(&format!("--var dt=2024-01-0{}", days[0] + 1));
        self.check_table(days, status[0]["kept"].as_u64().unwrap_or(0), true);
        days.iter().for_each(|&day| self.days[day].proof = Some((self.job, self.days[day].version)));
    }

    /// The days' rows are there with their index entries, but for up to `kept`; if `is_exact`, no others of those days are.
    fn check_table(&self, days: &[usize], kept: u64, is_exact: bool) {
        let [cells, entries] = [&self.table.table, &self.table.index].map(|table| self.table.cells(table));
        let value = |id: &str, name: &str| cells.get(&(id.into(), name.into())).map(|(value, _)| value.as_str());
        let all = days.iter().flat_map(|&day| &self.days[day].rows);
        let rows: BTreeMap<&String, _> = all.filter(|(_, [v, _])| !self.job.has_filter || v != "c").collect();
        let mut differing = 0;
        for (id, [v, order]) in &rows {
            if ["id", "v", "order"].map(|name| value(id, name)) != [*id, v, order].map(|text| Some(text.as_str())) {
                differing += 1;
            } else if self.job.has_index && kept == 0 {
                assert_eq!(
                    entries.get(&(order.clone(), "rowkey".into())).map(|(key, _)| key),
                    Some(*id),
                    "the entry {order}"
                );
            }
        }
        assert!(differing <= kept, "{differing} rows differ, and {kept} were kept: {cells:?}");
        let is_of_days = |id: &str| is_exact && days.contains(&id[..1].parse().unwrap());
        let fails_filter = |id: &str| self.job.has_filter && value(id, "v").is_none_or(|v| v == "c");
        for (id, _) in cells.keys().filter(|(id, name)| name == "dt" && is_of_days(id) && !fails_filter(id)) {
            assert!(rows.contains_key(id), "the row {id} is left over: {cells:?}");
        }
        let orders: BTreeSet<&String> = rows.values().map(|[_, order]| order).collect();
        for ((order, _), (id, _)) in entries.iter().filter(|(_, (id, _))| self.job.has_index && is_of_days(id)) {
            let is_stale = value(id, "order").map_or(value(id, "v").is_none(), |stored| stored != order);
            assert!(orders.contains(order) || !is_stale, "the entry {order} is stale: {cells:?}");
        }
    }

    /// A killed run may have proven days without saying so.
    fn check_status(&mut self) {
        for date in self.table.status("").iter().filter(|date| date["stages"][0] == "verified") {
            let day = day_of(&date["date"]);
            if self.days[day].proof != Some((self.job, self.days[day].version)) {
                let was_killed = self.log.last().is_some_and(|last| last.starts_with("killed"));
                assert!(was_killed, "status is green with no proof: {date}");
                self.check_load(&[day]);
            }
            *self.seen.entry("green").or_default() += 1;
        }
    }
}

fn day_of(date: &Value) -> usize {
    date.as_str().unwrap()[8..].parse::<usize>().unwrap() - 1
}
