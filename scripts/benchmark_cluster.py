"""On MiniHBase, time `load` beside completebulkload, `put` beside a BufferedMutator, and `verify` beside a Spark join."""

import argparse
import json
import sys
from pathlib import Path

from benchmark import spark_java
from make_ledger import ROWKEY
from measure import MINIHBASE, TIMESTAMP, ledger, measure, minihbase, print_header, print_row, release_binary, scratch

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="in each of ten days")
    rows = parser.parse_args().rows
    with scratch() as folder:
        bench = Bench(Path(folder), rows)
        # With no compaction to blur the figures, and HBase's own heartbeat: each one prints the calls under way.
        settings = ["hbase.hstore.compaction.min=99", "hbase.regionserver.msginterval=3000"]
        with minihbase(Path(folder, "cluster"), *settings):
            print_header("Work", "Seconds", "Rows/s")
            bench.loads()
            bench.verifies()
            bench.puts()
            bench.all_different()
            bench.whole_runs()


if __name__ == "__main__":
    main()
