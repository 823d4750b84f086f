"""Measure the commands that need a cluster, on MiniHBase.

times    `load` beside completebulkload, `put` beside a BufferedMutator, and `verify` beside a Spark join
cost     the cluster's CPU time for a `run`, beside that for Puts of the same rows
growth   our CPU time for the check and `verify` of a tenth of --rows, beside other days of that size and of --rows
spark    `export` and `verify` beside Spark over TableSnapshotInputFormat
"""

import argparse
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from benchmark import spark_java
from make_ledger import ROWKEY
from measure import (
    MINIHBASE,
    TIMESTAMP,
    Cluster,
    Run,
    ledger,
    measure,
    print_header,
    print_row,
    release_binary,
    scratch,
    start_cluster,
)

DAY = 86_400_000


class Bench:
    def __init__(self, folder: Path, rows: int) -> None:
        self.binary, self.folder, self.rows = release_binary(), folder, rows
        self.conf = folder / "cluster/conf"
        self.on = ["--cluster", self.conf]

    def report(self, work: str, seconds: float) -> None:
        print_row(work, f"{seconds:.2f}", f"{self.rows / seconds:,.0f}")

    def build(self, table: str, day: int) -> Path:
        """The table is made too, empty, if it is missing."""
        out, empty = self.folder / f"{table}-{day}", self.folder / f"{table}-{day}-empty"
        job = [ledger(self.rows, seed=day), "--rowkey", ROWKEY, "--table", table, "--splits", "hex:16"]
        job += ["--compression", "snappy", "--timestamp", int(TIMESTAMP) + day * DAY]
        measure([self.binary, "build", *job, "--out", out])
        measure([self.binary, "build", *job, "--out", empty, "--where", "id < 0", "--allow-empty"])
        measure([self.binary, "load", empty, *self.on, "--staging", "hdfs:///user/alice/x", "--create-table"])
        return out

    def upload(self, build: Path) -> tuple[str, float]:
        run = measure([self.binary, "upload", build, f"hdfs:///user/alice/{build.name}", "--json"])
        return json.loads(run.stdout)["staging"], run.seconds

    def load(self, build: Path, staged: str, *flags: str) -> float:
        return measure([self.binary, "load", build, *self.on, "--staging", staged, *flags]).seconds

    def loads(self) -> None:
        staged, seconds = self.upload(self.build("java", 1))
        self.report("`upload`", seconds)
        tool = [MINIHBASE, "hbase", self.conf, "completebulkload", "-Dcreate.table=no", f"{staged}/java", "java"]
        self.report("`completebulkload` of staged files", measure(tool).seconds)
        for day in range(1, 11):
            build = self.build("ours", day)
            staged, _ = self.upload(build)
            if day == 10:
                self.report("`load --check-only`, beside nine other days", self.load(build, staged, "--check-only"))
            seconds = self.load(build, staged)
            if day == 1:
                self.report("`load` of staged files into an empty table, which needs no check", seconds)
        self.report("`load` of staged files with its check, beside nine other days", seconds)

    def verifies(self) -> None:
        for name, day in (("last", 10), ("fifth", 5)):
            ours = measure([self.binary, "verify", self.folder / f"ours-{day}", *self.on])
            self.report(f"`verify` of the {name} of ten days", ours.seconds)
        spark = [*spark_java(), f"-Djava.io.tmpdir={self.folder}", "SparkVerify", self.conf, "ours"]
        theirs = measure([*spark, ledger(self.rows, seed=5)])
        if f"{self.rows} matched" not in theirs.stdout:
            sys.exit(f"Spark found otherwise: {theirs.stdout}")
        self.report("Spark, joining the fifth day with the table", theirs.seconds)

    def all_different(self) -> None:
        job = [ledger(self.rows, seed=10), "--rowkey", ROWKEY, "--table", "ours", "--binary", "amount"]
        limits = ["--memory", "64MiB", "--differences", self.folder / "differences"]
        run = measure([self.binary, "verify", *job, *limits, *self.on], code=1)
        self.report(f"`verify` in 64MiB where every row differs (peak {run.peak_bytes / 2**20:.0f} MiB)", run.seconds)

    def whole_runs(self) -> None:
        for day, table, work in ((1, "whole", "an empty table"), (11, "ours", "a table with ten other days")):
            job = [ledger(self.rows, seed=day), "--rowkey", ROWKEY, "--table", table, "--splits", "hex:16"]
            job += ["--compression", "snappy", "--work", self.folder / "work", "--staging", "hdfs:///user/alice/run"]
            run = measure([self.binary, "run", *job, *self.on, "--create-table", "--json"])
            stages = json.loads(run.stdout)["stages"].items()
            shares = ", ".join(f"{name.split()[0]} {seconds / run.seconds:.0%}" for name, seconds in stages)
            self.report(f"`run` into {work}: {shares}", run.seconds)

    def puts(self) -> None:
        for name in ("warm", "put"):
            seconds = measure([self.binary, "put", self.build(name, 1), *self.on]).seconds
        self.report("`put` of a build, start to finish", seconds)
        java = [MINIHBASE, "java", "-Xmx6g", "TimePuts", self.conf, "mutator", self.build("mutator", 1) / "mutator/d"]
        self.report("Java's BufferedMutator, with its Puts made beforehand", float(measure(java).stdout))


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    rows_read: int
    seconds: float


class Ledger:
    """Tables that hold three days compacted and one as loaded, and what a fifth day takes in them."""

    def __init__(self, cluster: Cluster, folder: Path, rows: int) -> None:
        self.binary, self.cluster, self.folder, self.rows = release_binary(), cluster, folder, rows
        self.on = ["--cluster", cluster.conf]
        self.staging = ["--staging", f"{cluster.home}/bulk"]
        self.tables: set[str] = set()

    def partition(self, rows: int, day: int) -> Path:
        path = self.folder / f"days-{rows}/dt=2024-01-1{day}"
        if not path.exists():
            shutil.copytree(ledger(rows, seed=day), path, copy_function=os.link)
        return path

    def job(self, table: str, rows: int, day: int = 5) -> list[object]:
        file = self.folder / f"{table}.toml"
        source = f"[source]\npath = '{self.partition(rows, day).parent}/dt=${{dt}}'\ntime_zone = 'UTC'"
        target = f"[table]\nname = '{table}'\nrowkey = '{ROWKEY}'\nsplits = 'hex:16'"
        file.write_text(f"{source}\n{target}\n[table.families.d]\ncompression = 'snappy'")
        return ["--job", file, "--var", f"dt=2024-01-1{day}"]

    def run(self, table: str, rows: int, day: int, *flags: str) -> Run:
        return measure([self.binary, "run", *self.job(table, rows, day), *self.on, *self.staging, *flags])

    def new_table(self, rows: int) -> str:
        """With four days of so many rows. It is a clone, so that each measurement starts from the same files."""
        days = f"days_{rows}"
        if days not in self.tables:
            for day in (1, 2, 3):
                self.run(days, rows, day, "--create-table")
            self.cluster.ask("compact-major", days)
            self.cluster.ask("archive", days)
            self.run(days, rows, 4)
            self.cluster.ask("snapshot", days, days)
            self.tables.add(days)
        clone = f"{days}_{len(self.tables)}"
        self.cluster.ask("clone", clone, days)
        self.tables.add(clone)
        return clone

    def build(self, table: str, rows: int) -> Path:
        out = self.folder / f"{table}-build"
        measure([self.binary, "build", *self.job(table, rows), *self.on, "--out", out])
        return out

    def await_quiet(self) -> float:
        """The cluster's CPU time, once it uses under a twentieth of a core."""
        before = self.cluster.cpu_seconds()
        for _ in range(60):
            time.sleep(1)
            before, earlier = self.cluster.cpu_seconds(), before
            if before - earlier < 0.05:
                break
        return before

    def cost_of(self, rows: int, work: Callable[[str], object]) -> Cost:
        """What the work leaves the cluster to do afterwards counts too, and so does its idling meanwhile."""
        table = self.new_table(rows)
        before, started = self.await_quiet(), time.monotonic()
        work(table)
        used, seconds = self.await_quiet() - before, time.monotonic() - started
        return Cost(used, int(self.cluster.ask("rows-read", table)[0]), seconds)

    def cost_of_run(self, rows: int, *flags: str) -> Cost:
        return self.cost_of(rows, lambda table: self.run(table, rows, 5, *flags))

    def cost_of_puts(self, rows: int) -> Cost:
        source = self.new_table(rows)
        files = self.build(source, rows) / source / "d"

        def put(table: str) -> None:
            measure([MINIHBASE, "java", "-Xmx4g", "-XX:+UseParallelGC", "TimePuts", self.cluster.conf, table, files])
            self.cluster.ask("flush", table)

        return self.cost_of(rows, put)

    def cost(self) -> None:
        # Java compiles what each way runs. For the default, the four days of each table have seen to that.
        self.cost_of_puts(self.rows // 10)
        self.cost_of_run(self.rows // 10, "--read", "rpc")
        rounds = sorted((self.cost_of_run(self.rows) for _ in range(3)), key=lambda cost: cost.cpu_seconds)
        by_rpc, puts = self.cost_of_run(self.rows, "--read", "rpc"), self.cost_of_puts(self.rows)
        costs = {
            "Java's batched Puts, and a flush": puts,
            f"`run`: the median of {', '.join(f'{cost.cpu_seconds:.1f}' for cost in rounds)}": rounds[1],
            "`run --read rpc`": by_rpc,
            "Nothing, for as long as `run` took": self.cost_of(self.rows, lambda _: time.sleep(rounds[1].seconds - 1)),
        }
        print_header(f"{self.rows:,} rows", "The cluster's CPU seconds", "Of Puts", "Rows that servers read", "Seconds")
        for work, cost in costs.items():
            share = cost.cpu_seconds / puts.cpu_seconds
            print_row(work, f"{cost.cpu_seconds:.1f}", f"{share:.3f}", f"{cost.rows_read:,}", f"{cost.seconds:.0f}")

    def growth(self) -> None:
        rows, seconds = self.rows // 10, []
        for others in (rows, self.rows):
            table = self.new_table(others)
            load = [self.binary, "load", self.build(table, rows), *self.on, *self.staging]
            check = measure([*load, "--check-only"], rounds=5)
            self.run(table, rows, 5)
            verify = measure([self.binary, "verify", *self.job(table, rows), *self.on], rounds=5)
            seconds.append((check.cpu_seconds, verify.cpu_seconds))
        print_header(f"Our CPU seconds for {rows:,} rows", f"Beside {4 * rows:,}", f"Beside {4 * self.rows:,}", "Times")
        for work, small, large in zip(("`load --check-only`", "`verify`"), *seconds, strict=True):
            print_row(work, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")

    def spark(self) -> None:
        table, partition = self.new_table(self.rows), self.partition(self.rows, 5)
        self.run(table, self.rows, 5)
        self.cluster.ask("snapshot", table, table)
        job, ours, theirs = [*self.job(table, self.rows), *self.on], self.folder / "ours", self.folder / "theirs"
        export = [self.binary, "export", *job, "--snapshot", table, "--out", ours]
        spark = [*spark_java(), f"-Djava.io.tmpdir={self.folder}", "SparkSnapshot", self.cluster.conf, table]
        print_header("Work", "Seconds", "Spark's", "Times", "Without its start-up", "CPU seconds", "Spark's", "Times")

        def report(work: str, run: Run, baseline: Run) -> None:
            times = run.seconds, baseline.seconds, baseline.seconds / run.seconds
            cpu = run.cpu_seconds, baseline.cpu_seconds, baseline.cpu_seconds / run.cpu_seconds
            figures = *times, float(baseline.stdout.split()[-1]) / run.seconds, *cpu
            print_row(work, *(f"{figure:.1f}" for figure in figures))

        def compare(work: str, flags: list[str], arguments: list[object]) -> None:
            run, baseline = measure([*export, *flags], ours, rounds=3), measure([*spark, *arguments], theirs)
            lines = {digest(ours), digest(theirs)}
            if len(lines) != 1:
                sys.exit(f"The exports differ: {lines}")
            sizes = f"{run.output_bytes / 2**20:,.0f} MiB against {baseline.output_bytes / 2**20:,.0f}"
            report(
                f"`export` of {lines.pop()[0]:,} {work} ({sizes}; peak {run.peak_bytes / 2**20:,.0f})", run, baseline
            )

        compare("rows", [], ["rows", theirs, partition])
        compare("cells, a quarter of the table", ["--cells", "--stop", "4"], ["cells", theirs, "4"])
        baseline = measure([*spark, "verify", TIMESTAMP, partition])
        if f"{self.rows} matched, 0 not" not in baseline.stdout:
            sys.exit(f"Spark found otherwise: {baseline.stdout}")
        report(f"`verify` of {self.rows:,} rows", measure([self.binary, "verify", *job], rounds=3), baseline)


def digest(folder: Path) -> tuple[int, ...]:
    """The number of lines, and the sum of their hashes."""
    return tuple(duckdb.read_parquet(f"{folder}/*.parquet").aggregate("count(*), sum(hash(*COLUMNS(*)))").fetchall()[0])


def times(folder: Path, rows: int) -> None:
    bench = Bench(folder, rows)
    print_header("Work", "Seconds", "Rows/s")
    bench.loads()
    bench.verifies()
    bench.puts()
    bench.all_different()
    bench.whole_runs()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", nargs="+", choices=["times", "cost", "growth", "spark"])
    parser.add_argument("--rows", type=int, help="in a day [default: 500000 for times, otherwise 2000000]")
    args = parser.parse_args()
    # With no compaction to blur the figures, and HBase's own heartbeat: each one prints the calls under way.
    settings = ["hbase.hstore.compaction.min=99", "hbase.regionserver.msginterval=3000"]
    with scratch() as folder, start_cluster(Path(folder, "cluster"), *settings) as cluster:
        days = Ledger(cluster, Path(folder), args.rows or 2_000_000)
        suites = {"cost": days.cost, "growth": days.growth, "spark": days.spark}
        suites["times"] = lambda: times(Path(folder), args.rows or 500_000)
        for name in args.suite:
            suites[name]()
            print()


if __name__ == "__main__":
    main()
