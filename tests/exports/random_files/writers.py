"""Each writer and format, with what it can store and the options that it is tried under."""

import functools
import importlib
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import pyarrow.orc
import pyarrow.parquet
from values import NANOS, Abilities, day, family

Options = dict[str, Any]
ALL_TIMES = tuple((unit, is_instant) for unit in NANOS for is_instant in (False, True))


@dataclass
class Target:
    path: Path
    # In which instants are shown.
    zone: str


def pick(rng: Random, **choices: list[Any]) -> Options:
    return {name: rng.choice(values) for name, values in choices.items()}


def leaves(kind: Any) -> list[Any]:
    return [leaf for i in range(kind.num_fields) for leaf in leaves(kind.field(i).type)] or [kind]


def pyarrow_parquet(rng: Random, table: Any, target: Target) -> Options:
    options = pick(
        rng,
        version=["1.0", "2.4", "2.6"],
        data_page_version=["1.0", "2.0"],
        compression=["none", "snappy", "gzip", "brotli", "lz4", "zstd"],
        use_dictionary=[True, False],
        dictionary_pagesize_limit=[None, 64],
        data_page_size=[None, 64, 4096],
        write_batch_size=[None, 7, 100],
        row_group_size=[None, max(1, len(table) // 3), 1000],
        write_statistics=[True, False],
        write_page_index=[True, False],
        write_page_checksum=[True, False],
        store_schema=[True, False],
        store_decimal_as_integer=[True, False],
        use_compliant_nested_type=[True, False],
    )
    kinds = [leaf for column in table.schema for leaf in leaves(column.type)]
    # Before 2.6 there are no nanoseconds, and in 1.0 no unsigned 32 bits.
    if any(family(kind) == "timestamp" and kind.unit == "ns" for kind in kinds):
        options["version"] = "2.6"
    # INT96 does not say whether it is an instant.
    options["use_deprecated_int96_timestamps"] = target.zone == "UTC" and rng.random() < 0.3
    if not options["use_dictionary"]:
        numbers, texts = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"], ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]
        encodings = {"int": numbers, "date": numbers, "float": numbers[1:], "decimal": numbers[1:], "bool": ["RLE"]}
        encodings |= {"string": texts, "binary": texts[:1]}
        options["column_encoding"] = {
            column.name: rng.choice(["PLAIN", *encodings.get(family(column.type), [])]) for column in table.schema
        }
    pyarrow.parquet.write_table(table, target.path, **options)
    return options


def pyarrow_orc(rng: Random, table: Any, target: Target) -> Options:
    options = pick(
        rng,
        file_version=["0.11", "0.12", "0.12"],
        compression=["uncompressed", "zlib", "snappy", "lz4", "zstd"],
        compression_strategy=["speed", "compression"],
        compression_block_size=[1 << 16, 1 << 18],
        stripe_size=[1024, 1 << 16, 1 << 26],
        batch_size=[64, 1024],
        row_index_stride=[100, 10_000],
        dictionary_key_size_threshold=[0.0, 0.5, 1.0],
        bloom_filter_columns=[None, [1]],
    )
    pyarrow.orc.write_table(table, target.path, **options)
    return options


def duckdb_parquet(rng: Random, table: Any, target: Target) -> Options:
    options = pick(
        rng,
        parquet_version=["V1", "V2"],
        compression=["uncompressed", "snappy", "gzip", "brotli", "lz4_raw", "zstd"],
        row_group_size=[2048, 122_880],
        dictionary_size_limit=[0, 16, 100_000],
        write_bloom_filter=["true", "false"],
    )
    listed = ", ".join(f"{name} {value}" for name, value in options.items())
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register("written", table)
        database.execute(f"COPY written TO '{target.path}' (FORMAT parquet, {listed})")
    return options


def polars_parquet(rng: Random, table: Any, target: Target) -> Options:
    options = pick(
        rng,
        compression=["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"],
        statistics=[True, False, "full"],
        row_group_size=[None, max(1, len(table) // 3), 1000],
        data_page_size=[None, 64, 4096],
    )
    importlib.import_module("polars").from_arrow(table).write_parquet(target.path, **options)
    return options


@functools.cache
def spark() -> Any:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1")
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.hadoop.fs.defaultFS": "file:///",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.parquet.filterPushdown": "false",
        "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def write_with_spark(table: Any, target: Target, file_format: str, options: Options) -> Options:
    """Leaves the rows in Spark as the view `written`."""
    session, source, out = spark(), target.path.with_name("source"), target.path.with_name("spark")
    zones = session._jvm.java.util.TimeZone
    zones.setDefault(zones.getTimeZone(target.zone))
    for name, value in (options | {"spark.sql.session.timeZone": target.zone}).items():
        if name.startswith("spark."):
            session.conf.set(name, value)
    pyarrow.parquet.write_table(table, source)
    rows = session.read.parquet(source.absolute().as_uri())
    rows.createOrReplaceTempView("written")
    rows.coalesce(1).write.options(**options).format(file_format).save(out.absolute().as_uri())
    next(out.glob("part-*")).rename(target.path)
    shutil.rmtree(out)
    return options


def spark_parquet(rng: Random, table: Any, target: Target) -> Options:
    calendar = rng.choice(["CORRECTED", "LEGACY"])
    choices: dict[str, list[Any]] = {
        "compression": ["none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"],
        "parquet.writer.version": ["v1", "v2"],
        "parquet.enable.dictionary": [True, False],
        "parquet.dictionary.page.size": [128, 1 << 20],
        "parquet.page.size": [128, 1 << 20],
        "parquet.page.row.count.limit": [50, 20_000],
        "parquet.block.size": [4096, 1 << 27],
        "parquet.page.write-checksum.enabled": [True, False],
        "parquet.column.statistics.enabled": [True, False],
        "parquet.bloom.filter.enabled#id": [True, False],
        "parquet.enable.bytestreamsplit": [True, False],
        "spark.sql.parquet.writeLegacyFormat": [True, False],
        "spark.sql.parquet.outputTimestampType": ["INT96", "TIMESTAMP_MICROS"],
        "spark.sql.parquet.datetimeRebaseModeInWrite": [calendar],
        "spark.sql.parquet.int96RebaseModeInWrite": [calendar],
    }
    return write_with_spark(table, target, "parquet", pick(rng, **choices))


def spark_orc(rng: Random, table: Any, target: Target) -> Options:
    choices: dict[str, list[Any]] = {
        "compression": ["none", "zlib", "snappy", "lzo", "lz4", "zstd"],
        "orc.write.format": ["0.11", "0.12", "0.12"],
        "orc.create.index": [True, False],
        "orc.row.index.stride": [1000, 10_000],
        "orc.stripe.size": [4096, 1 << 26],
        "orc.stripe.row.count": [1000, 1 << 30],
        "orc.compress.size": [1024, 1 << 18],
        "orc.encoding.strategy": ["SPEED", "COMPRESSION"],
        "orc.compression.strategy": ["SPEED", "COMPRESSION"],
        "orc.dictionary.key.threshold": [0.0, 0.8, 1.0],
    }
    return write_with_spark(table, target, "orc", pick(rng, **choices))


Write = Callable[[Random, Any, Target], Options]
WRITERS: list[tuple[Write, Abilities]] = [
    (pyarrow_parquet, Abilities(unsigned=True, layouts=True, times=ALL_TIMES)),
    (pyarrow_orc, Abilities(times=ALL_TIMES, last_second_of_1969=False, structs_in_structs=False)),
    (duckdb_parquet, Abilities(unsigned=True, layouts=True, times=tuple(t for t in ALL_TIMES if t != ("ns", True)))),
    (polars_parquet, Abilities(unsigned=True, layouts=True, times=ALL_TIMES)),
    (spark_parquet, Abilities()),
    (spark_orc, Abilities(last_second_of_1969=False, date_keys=False)),
]
# The years for which every library's rules for zones agree.
ZONED_DAYS = (day(1971), day(2037))


def versions() -> dict[str, str]:
    return {name: importlib.import_module(name).__version__ for name in ("pyarrow", "duckdb", "polars", "pyspark")}
