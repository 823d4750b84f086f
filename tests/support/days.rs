//! A small table that is loaded by days and written by an application, as the Java client sees it.

use std::collections::BTreeMap;
use std::process::{Child, Stdio};

use serde_json::Value;

use super::java::Cluster;
use super::scenarios::field;
use super::*;

/// The start of 2024-01-01 where it starts first.
pub const FIRST_DAY: i64 = 1_704_016_800_000;
pub const DAY: i64 = 86_400_000;
pub const RUN: &str = "hfilegen run --job job.toml";
pub const STATUS: &str = "hfilegen status --job job.toml";
pub const VERIFY: &str = "hfilegen verify --job job.toml";

pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// Its rows have the columns `id`, which is the key, `v` and `order`, which is that of the index.
pub struct Days<'c> {
    pub shell: Shell,
    pub cluster: &'c Cluster,
    pub table: String,
    pub index: String,
}

impl<'c> Days<'c> {
    /// Makes the table and its index, and a `job.toml` without the index. No compaction drops their markers.
    pub fn new(cluster: &'c Cluster, table: &str) -> Self {
        let days = Self { shell: cluster.shell(), cluster, table: table.into(), index: format!("{table}_i") };
        for table in [&days.table, &days.index] {
            cluster.ask(&["create", table, "", "d,hbase.hstore.compaction.min=99,hbase.hstore.blockingStoreFiles=99"]);
        }
        days.write_job("", false);
        days
    }

    /// `settings` are lines such as `source.where = '...'`.
    pub fn write_job(&self, settings: &str, has_index: bool) {
        let Self { table, index, cluster: Cluster { conf, hdfs, .. }, .. } = self;
        let index =
            if has_index { format!("[[index]]\nname = '{index}'\nrowkey = '${{order}}'") } else { String::new() };
        let job = format!(
            "source.path = 'in/dt=${{dt}}'\ntable.name = '{table}'\ntable.rowkey = '${{id}}'\n{settings}\n\
            clusters.primary = {{ conf = '{conf}', staging = '{hdfs}/user/alice/{table}' }}\n{index}"
        );
        self.shell.write("job.toml", job);
    }

    /// Of a day in January 2024. Each row is `id v`, or `id v order`.
    pub fn export(&self, day: usize, rows: &[impl AsRef<str>]) {
        let word = |at: usize| rows.iter().map(move |row| row.as_ref().split(' ').nth(at));
        let orders = word(2).zip(word(0).flatten()).map(|(order, id)| order.map_or(format!("o{id}"), Into::into));
        let columns = [("id", texts(word(0).flatten())), ("v", texts(word(1).flatten())), ("order", texts(orders))];
        self.shell.parquet(&format!("in/dt=2024-01-{day:02}/0"), &columns);
    }

    /// `command` for one day.
    pub fn on(&self, day: usize, command: &str) -> Outcome {
        self.shell.run(&format!("{command} --var dt=2024-01-{day:02}"))
    }

    /// As the application: `cells` are such as `v=1 order=o1`.
    pub fn put(&self, key: &str, cells: &str, time: i64) {
        let time = time.to_string();
        let cells = cells
            .split(' ')
            .flat_map(|cell| cell.split_once('='))
            .flat_map(|(name, value)| [key, "d", name, &time, value]);
        self.cluster.ask(&["put", &self.table].into_iter().chain(cells).collect::<Vec<_>>());
    }

    pub fn delete(&self, key: &str, time: i64) {
        self.cluster.ask(&["delete-cells", &self.table, key, &time.to_string()]);
    }

    /// By key and qualifier, each value and its timestamp.
    pub fn cells(&self, table: &str) -> BTreeMap<(String, String), (String, i64)> {
        let cell = |line: &String| {
            ((field(line, 0).into(), field(line, 2).into()), (field(line, 4).into(), field(line, 3).parse().unwrap()))
        };
        self.cluster.ask(&["scan", table]).iter().map(cell).collect()
    }

    /// Each row as `id v`.
    pub fn rows(&self) -> Vec<String> {
        self.column(&self.table, "v")
    }

    /// Each as `order id`.
    pub fn entries(&self) -> Vec<String> {
        self.column(&self.index, "rowkey")
    }

    fn column(&self, table: &str, name: &str) -> Vec<String> {
        let cells = self.cells(table).into_iter().filter(|((_, qualifier), _)| qualifier == name);
        cells.map(|((key, _), (value, _))| format!("{key} {value}")).collect()
    }

    /// Of the column `v`, in the order of the keys.
    pub fn timestamps(&self) -> Vec<i64> {
        self.cells(&self.table)
            .into_iter()
            .filter(|((_, qualifier), _)| qualifier == "v")
            .map(|(_, (_, time))| time)
            .collect()
    }

    /// What `status` says of each date on the first cluster.
    pub fn stages(&self, flags: &str) -> Vec<String> {
        self.status(flags).iter().map(|date| date["stages"][0].as_str().unwrap_or("missing").into()).collect()
    }

    pub fn status(&self, flags: &str) -> Vec<Value> {
        self.shell.run(&format!("{STATUS} {flags} --json")).json()["tables"][0]["dates"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    pub fn spawn(&self, command: &str) -> Child {
        self.shell.command(&format!("exec {command}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs `command`, and `meddle` when its load is at `point`, `before` or `after` the servers take the table's files.
    pub fn during_load(&self, command: &str, point: &str, meddle: impl FnOnce(&mut Child)) -> Outcome {
        self.cluster.ask(&["set-trap", &self.table, point, "0"]);
        let mut run = self.spawn(command);
        while run.try_wait().unwrap().is_none() {
            if self.cluster.ask(&["is-trapped", &self.table]) == ["true"] {
                meddle(&mut run);
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
        self.cluster.ask(&["release-trap", &self.table]);
        run.wait_with_output().unwrap().into()
    }
}
