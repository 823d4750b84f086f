"""Time hfilegen and a tuned Spark job on the same table, and check that HBase reads the same cells from both."""

import argparse
import subprocess
import sys
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import make_tables
from make_ledger import ROWKEY
from measure import (
    ROOT,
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

CODECS = ["snappy", "gz", "zstd", "lz4", "none"]
CASES = [*CODECS, "orc", "index", "json", "hdfs", *make_tables.TABLES]
# These tables get a part of --rows, and then still have more bytes than the ledger.
ROWS_DIVIDED_BY = {"numbers": 5, "text": 5}
REGIONS = 64

# It makes no cells and no HFiles, so it shows what sorting alone costs a fast engine.
DUCKDB_SORT = """
import duckdb, os, sys
source, out = sys.argv[1:]
os.mkdir(out)
duckdb.execute("SET temp_directory = $1", [out + ".tmp"])
key = "concat_ws('_', md5(biz_no)[:16], biz_no, system_code, event_code)"
duckdb.read_parquet(source + "/*").select(f"{key} AS k, *").order("k").to_parquet(out + "/sorted")
"""


def spark_java() -> list[str]:
    return subprocess.run(
        [ROOT / "scripts/spark/java.sh"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


def sizes_of_equal_cells(java: list[str], *folders: str) -> list[int]:
    readers = [subprocess.Popen([*java, "CellDigest", folder], stdout=subprocess.PIPE, text=True) for folder in folders]
    answers = [reader.communicate()[0].splitlines() for reader in readers]
    if any(reader.returncode for reader in readers) or len({digest for digest, _ in answers}) != 1:
        sys.exit(f"The cells differ: {answers}")
    return [int(size) for _, size in answers]


def report(name: str, run: Run, spark: Run, size: float, sparks_size: float) -> None:
    figures = f"{run.seconds:.2f}", f"{spark.seconds / run.seconds:.1f}", f"{run.cpu_seconds:.1f}"
    print_row(name, *figures, f"{run.peak_bytes / 2**20:,.0f}", f"{size / 2**20:,.0f}", f"{size / sparks_size:.3f}")


def source_of(case: str, rows: int, file_format: str) -> Path:
    if case not in make_tables.TABLES:
        return ledger(rows, file_format)
    rows //= ROWS_DIVIDED_BY.get(case, 1)
    return cached(f"{case}-{rows}", lambda out: make_tables.write_table(out, case, rows))


def compare(case: str, args: argparse.Namespace, folder: Path, place: object) -> None:
    """The files go to `place`."""
    codec, file_format = case if case in CODECS else "snappy", "orc" if case == "orc" else "parquet"
    java, source, sparks = spark_java(), source_of(case, args.rows, file_format), f"{place}/spark"
    binary, is_ledger = release_binary(), case not in make_tables.TABLES
    build = ["build", source, "--rowkey", ROWKEY if is_ledger else make_tables.ROWKEY, "--timestamp", TIMESTAMP]
    build += ["--splits", f"hex:{REGIONS}", "--memory", args.memory, "--compression", codec, "--zstd-framing", "hbase"]
    build += ["--tmp-dir", folder, *(["--json-cell", "j"] if case == "json" else [])]
    if case == "index":
        index = f"[[index]]\nname = 'index'\nrowkey = 'md5(${{business_order}})'\nsplits = 'hex:{REGIONS}'"
        (folder / "job.toml").write_text(index)
        build += ["--job", folder / "job.toml"]

    # A round's files are removed before the next, but not from HDFS.
    outs = [f"{place}/ours-{number if case == 'hdfs' else 0}" for number in range(args.rounds)]
    rounds = (measure([binary, *build, "--out", out], None if case == "hdfs" else Path(out)) for out in outs)
    # Our rounds lie on both sides of Spark's, so that the machine's drift favours neither.
    earlier = list(islice(rounds, args.rounds // 2))
    baseline = ["SparkBaseline", "tuned", file_format, source, sparks, codec, "fast_diff", REGIONS, case]
    properties = [f"-Djava.io.tmpdir={folder}", *([] if is_ledger else [f"-Drowkey={make_tables.SPARK_ROWKEY}"])]
    spark = measure([*java, *properties, *baseline])
    hfilegen, ours = median([*earlier, *rounds]), outs[-1]
    tables = ["table", "index"] if case == "index" else ["table"]
    sizes = [sizes_of_equal_cells(java, f"{ours}/{table}/d", f"{sparks}/{table}/d") for table in tables]
    our_size, sparks_size = map(sum, zip(*sizes, strict=True))
    report(f"{case}: Spark, tuned", spark, spark, sparks_size, sparks_size)
    report(f"{case}: hfilegen", hfilegen, spark, our_size, sparks_size)
    if args.other and case != "hdfs":
        other = measure([args.other, *build, "--out", folder / "other"], folder / "other", args.rounds)
        report(f"{case}: {args.other}", other, spark, other.output_bytes, sparks_size)
    if case == "snappy":
        duckdb = measure([sys.executable, "-c", DUCKDB_SORT, source, folder / "duckdb"], folder / "duckdb", args.rounds)
        report("DuckDB, sorting only", duckdb, spark, duckdb.output_bytes, sparks_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "all"], default=["snappy"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--rounds", type=int, default=5, help="for hfilegen and DuckDB; the median counts")
    parser.add_argument("--folder", type=Path, help="for output and spills; /dev/shm leaves the disk out")
    parser.add_argument("--other", type=Path, help="another hfilegen to time too, such as an earlier release")
    args = parser.parse_args()
    print_header("", "Seconds", "Times Spark", "CPU seconds", "Peak MiB", "Output MiB", "Times Spark's size")
    for case in CASES if "all" in args.cases else args.cases:
        with scratch(args.folder) as folder:
            with minihbase(Path(folder, "hdfs"), "hdfs-only") if case == "hdfs" else nullcontext(folder) as place:
                compare(case, args, Path(folder), place)


if __name__ == "__main__":
    main()
