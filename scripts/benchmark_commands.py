"""Time other commands, sizes and shapes of export, each beside a plain build in the same run."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
from make_ledger import ROWKEY, write_ledger
from measure import (
    TIMESTAMP,
    Run,
    cached,
    ledger,
    measure,
    median,
    minihbase,
    print_header,
    print_row,
    release_binary,
    scratch,
)

JOB = ["--rowkey", ROWKEY, "--timestamp", TIMESTAMP, "--splits", "hex:64", "--compression", "snappy"]


def report(work: str, run: Run, note: str = "") -> None:
    print_row(work, f"{run.seconds:.2f}", f"{run.cpu_seconds:.1f}", f"{run.peak_bytes / 2**20:,.0f}", note)


def plan(binary: str, folder: Path) -> None:
    job = [ledger(50_000_000), *JOB, "--memory", "1GiB"]
    planned = measure([binary, "plan", *job, "--json", "--strict"])
    built = measure([binary, "build", *job, "--out", folder / "out"], folder / "out")
    estimate = json.loads(planned.stdout)["tables"][0]["bytes"] / built.output_bytes
    report("`build`, 50 million rows, 1GiB", built)
    report("`plan`", planned, f"{planned.seconds / built.seconds:.1%} of the build; size estimate {estimate:.1%}")


def verify(binary: str, folder: Path) -> None:
    built = measure(
        [binary, "build", ledger(10_000_000), *JOB, "--memory", "1GiB", "--out", folder / "out"], folder / "out"
    )
    verified = measure([binary, "verify", folder / "out", "--memory", "1GiB"])
    report("`build`, 10 million rows, 1GiB", built)
    report("`verify`, offline", verified, f"{verified.seconds / built.seconds:.0%} of the build")


def limited_build(binary: str, folder: Path, *job: object, one_core: bool = False) -> Run:
    pinned = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))] if one_core else []
    limited = [*pinned, "sh", "-c", 'ulimit -n 256; exec "$@"', "-", binary, "build", "--json"]
    return measure([*limited, *job, "--out", folder / "out"], folder / "out")


def layouts(binary: str, folder: Path) -> None:
    rows = 10_000_000
    points = folder / "points"
    points.write_text("".join(f"{0xE6666666 + n * 0x680000:08x}\n" for n in range(63)))
    prefix = "ledger-archive-of-the-payment-team-2024-"
    (folder / "prefixed").write_text("".join(f"{prefix}{n << 26:08x}\n" for n in range(1, 64)))
    one_file = cached("one-file", lambda out: write_ledger(out, rows, files=1))

    def build(source: Path | None = None, key: str = ROWKEY, splits: str = "hex:64", threads: int = 0) -> Run:
        job = ["--rowkey", key, "--splits", splits, "--timestamp", TIMESTAMP, "--compression", "snappy"]
        job += ["--memory", "1GiB", *(["--threads", str(threads)] if threads else [])]
        # Or another core would do its writing and closing of files.
        return limited_build(binary, folder, source or ledger(rows), *job, one_core=threads == 1)

    cases: dict[str, Callable[[], Run]] = {
        "10 million ledger rows, 1GiB": build,
        "One input file": lambda: build(one_file),
        "One region": lambda: build(splits="hex:1"),
        "10,000 regions": lambda: build(splits="hex:10000"),
        "Sequential keys": lambda: build(key="${id}_${biz_no}_${system_code}_${event_code}"),
        "Keys with a 40-byte common prefix": lambda: build(key=f"{prefix}{ROWKEY}", splits=f"file:{folder}/prefixed"),
        "90% of rows in one region": lambda: build(splits=f"file:{points}"),
        "One thread, on one core": lambda: build(threads=1),
        "64 threads": lambda: build(threads=64),
    }
    # By turns, so that a slow minute of the machine falls on no one case.
    rounds = [[case() for case in cases.values()] for _ in range(3)]
    medians = [median(runs) for runs in zip(*rounds, strict=True)]
    for name, run in zip(cases, medians, strict=True):
        report(name, run, f"{run.seconds / medians[0].seconds:.2f} times as long")


def scale(binary: str, folder: Path) -> None:
    for memory in ("1GiB", "256MiB"):
        tenth, whole = [ledger(10_000_000)], [ledger(50_000_000), ledger(50_000_000, seed=2)]
        # The large build lies between the small ones, so that the machine's drift favours neither.
        runs = [limited_build(binary, folder, *it, *JOB, "--memory", memory) for it in (tenth, tenth, whole, tenth)]
        large, small = runs.pop(2), median(runs)
        report(f"10 million rows, {memory}", small)
        spilled = json.loads(large.stdout)["sort"]["spilled_bytes"] / 2**30
        note = f"{large.cpu_seconds / small.cpu_seconds:.1f} times the CPU time; {spilled:.1f} GiB spilled"
        report(f"100 million rows, {memory}", large, note)


def tasks(binary: str, folder: Path) -> None:
    def build_in_tasks(out: object, count: int, *job: object, memory: str = "1GiB") -> list[Run]:
        shard = ["sh", "-c", 'ulimit -n 256; exec "$@"', "-", binary, "shard"]
        prepared = measure([*shard, "prepare", *job, "--tasks", count, "--out", out])
        runs = [measure([*shard, "work", out, task, "--memory", memory]) for task in prepared.stdout.split()]
        return [prepared, *runs, measure([*shard, "join", out])]

    def report_all(work: str, runs: list[Run], single: Run) -> None:
        seconds, cpu_seconds = sum(run.seconds for run in runs), sum(run.cpu_seconds for run in runs)
        total = Run(seconds, cpu_seconds, max(run.peak_bytes for run in runs), 0, "")
        report(work, total, f"{cpu_seconds / single.cpu_seconds:.2f} times the CPU time")

    job = [ledger(10_000_000), *JOB]
    with minihbase(folder / "cluster", "hdfs-only") as home:
        for place, name in ((folder, "local disk"), (home, "HDFS")):
            single = measure([binary, "build", *job, "--memory", "1GiB", "--out", f"{place}/single"])
            report(f"`build` of 10 million rows to {name}", single)
            report_all("The same in 16 tasks a wave", build_in_tasks(f"{place}/tasks", 16, *job), single)

    job = [cached("thousand-files", lambda out: write_ledger(out, 2_000_000, files=1000)), *JOB[:4]]
    merged = build_in_tasks(folder / "runs", 1000, *job, memory="128MiB")[-2]
    report("The merge of 1,000 runs, 2 million rows, 128MiB", merged)


def shapes(binary: str, folder: Path) -> None:
    def two_columns(out: Path) -> None:
        duckdb.sql("SELECT i AS id, (hash(i) % 1000000)::INT AS c FROM range(5000000) t(i)").to_parquet(str(out / "0"))

    def small_files(out: Path) -> None:
        table = pyarrow.parquet.read_table(ledger(1_000_000))
        for number in range(10_000):
            pyarrow.parquet.write_table(table.slice(number * 100, 100), out / f"{number:06}_0")

    def wide(out: Path) -> None:
        columns = ", ".join(f"(hash(i, {n}) % 1000000)::INT AS c{n}" for n in range(999))
        table = duckdb.sql(f"SELECT i AS id, {columns} FROM range(40000) t(i)").to_arrow_table()
        pyarrow.parquet.write_table(table, out / "0", row_group_size=10_000)

    def large_values(out: Path) -> None:
        for number in range(8):
            values = [bytes([row]) * (1 << 20) for row in range(64)]
            table = pa.table({"id": range(number * 64, number * 64 + 64), "value": values})
            pyarrow.parquet.write_table(table, out / str(number), row_group_size=16)

    by_id = ["--rowkey", "md5(${id})", *JOB[2:]]
    cases = {
        "1 million rows in 8 files": [ledger(1_000_000), *JOB],
        "The same in 10,000 files": [cached("small-files", small_files), *JOB],
        "5 million rows of 2 columns": [cached("two-columns", two_columns), *by_id],
        "40,000 rows of 1,000 columns": [cached("wide", wide), *by_id],
        "512 values of 1 MiB": [cached("large-values", large_values), *by_id],
    }
    for name, job in cases.items():
        run = limited_build(binary, folder, *job, "--memory", "256MiB")
        keys_and_values = stored_bytes(job[0], json.loads(run.stdout)["tables"][0]["rows"]["written"])
        report(f"{name}, 256MiB", run, f"{keys_and_values / run.seconds / 2**20:.0f} MiB/s of keys and values")


def stored_bytes(source: object, rows: int) -> int:
    """Of the values as text, and of 32 bytes of key for each row."""
    table = duckdb.read_parquet(f"{source}/*")
    lengths = [
        f"sum(octet_length({name}))" if str(kind) == "BLOB" else f"sum(strlen({name}::VARCHAR))"
        for name, kind in zip(table.columns, table.types, strict=True)
    ]
    return 32 * rows + int(sum(table.aggregate(", ".join(lengths)).fetchall()[0]))


def registry(_: str, folder: Path) -> None:
    binary, rows = release_binary("--features", "registry"), 5_000_000
    build = [binary, "build", *JOB, "--memory", "1GiB", "--out", folder / "out"]
    plain = measure([*build, ledger(rows)], folder / "out")
    report("`build`, 5 million rows, 1GiB", plain)
    for day in range(1, 11):
        run = measure([*build, ledger(rows, seed=day), "--key-registry", folder / "keys"], folder / "out")
        size = sum(file.stat().st_size for file in (folder / "keys").rglob("*"))
        if day in (1, 10):
            note = f"{run.seconds / plain.seconds - 1:+.0%}; {size / rows / day:.0f} bytes a key"
            report(f"The same with the key registry, day {day}", run, note)

    (folder / "planted").mkdir()
    rows_of = [f"FROM read_parquet('{ledger(rows, seed=day)}/*') LIMIT 1 OFFSET 12345" for day in (3, 7)]
    planted = f"({rows_of[0]}) UNION ALL (SELECT * REPLACE ((amount + 1)::DECIMAL(18,2) AS amount) {rows_of[1]})"
    duckdb.sql(planted).to_parquet(str(folder / "planted/0"))
    stopped = measure([*build, folder / "planted", "--key-registry", folder / "keys", "--json"], folder / "out", code=1)
    if "in partition 7 " not in stopped.stdout:
        sys.exit(f"The planted conflict was not found: {stopped.stdout}")


SUITES: dict[str, Callable[[str, Path], None]] = {
    suite.__name__: suite for suite in (layouts, shapes, scale, tasks, plan, verify, registry)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="+", choices=SUITES)
    names, binary = parser.parse_args().suite, release_binary()
    print_header("Work", "Seconds", "CPU seconds", "Peak MiB", "")
    for name in names:
        with scratch() as folder:
            SUITES[name](binary, Path(folder))


if __name__ == "__main__":
    main()
