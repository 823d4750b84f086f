"""Have real Spark write one table of every type as Parquet and ORC, and say what its cells and keys should be.

Run with: scripts/python.sh --with pyspark==4.3.0 scripts/make_type_fixtures.py fixtures/types
"""

import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ZONE = "Asia/Shanghai"
ROWS = 60
TIMES = ["0001-01-01 00:00:00", "1500-02-28 12:00:00.5", "1582-10-15 00:00:00", "1899-12-31 23:59:59.999999"]
TIMES += ["1900-01-01 00:00:00", "1969-12-31 23:59:58.25", "1970-01-01 03:00:00.5", "1988-04-17 03:00:00"]
TIMES += ["2024-01-15 08:00:00.017", "2262-04-12 00:00:00", "9999-12-31 23:59:59.999999"]
LETTERS = "abXY09_ é订单ßİ😀"

# Each template, and the same in Spark SQL.
FUNCTIONS = {
    "substr(md5(${c_string}), 0, 16)_${c_int}_${c_decimal_money}": "concat(substr(md5(c_string), 0, 16), '_', c_int, '_', c_decimal_money)",
    "md5(${c_binary})": "md5(c_binary)",
    "sha1(${c_string})": "sha1(c_string)",
    "sha256(${c_string})": "sha2(c_string, 256)",
    "crc32(${c_string})": "crc32(c_string)",
    "hashcode(${c_string})": "java_method('java.util.Objects', 'hashCode', c_string)",
    "salt(${c_string}, 16)": "lpad(crc32(c_string) % 16, 2, '0')",
    "phoenix_salt(${c_binary}, 16)": "unhex(lpad(hex(abs(bytes_hash % 16)), 2, '0'))",
    "bucket(${c_bigint}, 1000)": "lpad(pmod(c_bigint, 1000), 3, '0')",
    "div(${c_bigint}, 7)": "c_bigint div 7",
    "abs(${c_int})": "java_method('java.lang.Math', 'abs', c_int)",
    "sortable(${c_bigint})": "unhex(lpad(hex(c_bigint ^ -9223372036854775808L), 16, '0'))",
    "bytes(${c_bigint})": "unhex(lpad(hex(c_bigint), 16, '0'))",
    "substr(${c_string}, 3, 4)": "substr(c_string, 3, 4)",
    "substr(${c_string}, -1)": "substr(c_string, -1)",
    "substr(${c_binary}, 2, 2)": "substr(c_binary, 2, 2)",
    "reverse(${c_string})": "reverse(c_string)",
    "lpad(substr(${c_string}, 1, 7), 7, '0é')": "lpad(c_string, 7, '0é')",
    "rpad(substr(${c_int}, 1, 7), 7, 'x')": "rpad(c_int, 7, 'x')",
    "upper(${c_string})": "upper(c_string)",
    "lower(${c_string})": "lower(c_string)",
    "trim(${c_string})": "trim(c_string)",
    "ltrim(${c_string})": "ltrim(c_string)",
    "rtrim(${c_string})": "rtrim(c_string)",
    "hex(${c_string})": "hex(c_string)",
    "hex(${c_int})": "hex(c_int)",
    "unhex(substr(md5(${c_string}), 1, 7))": "unhex(substr(md5(c_string), 1, 7))",
    "coalesce(${c_string}, ${c_int}, 'none')": "coalesce(c_string, string(c_int), 'none')",
    "date_format(${c_timestamp}, 'yyyyMMdd HH:mm:ss.SSS DDD yy M d')": "date_format(c_timestamp, 'yyyyMMdd HH:mm:ss.SSS DDD yy M d')",
    "date_format(${c_date}, 'yyyy/MM')": "date_format(c_date, 'yyyy/MM')",
    "time_bucket(${c_timestamp_ntz}, '1h')": "date_format(c_timestamp_ntz, 'yyyy-MM-dd HH:00:00')",
    "epoch_millis(${c_timestamp})": "unix_millis(c_timestamp)",
    "reverse_time(${c_recent})": "9223372036854775807L - unix_millis(c_recent)",
}


def quoted(text: str) -> str:
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def columns() -> dict[str, tuple[str, list[str]]]:
    """Each column's type, and its values as SQL: the edge cases, then seeded ones."""
    rng = random.Random(1)

    def filled(edges: list[Any], draw: Any) -> list[str]:
        values = [*map(str, edges), None, *(str(draw()) for _ in range(ROWS))]
        return ["NULL" if value is None else quoted(value) for value in values[:ROWS]]

    def integers(bits: int) -> list[str]:
        limit = 2 ** (bits - 1)
        return filled([-limit, limit - 1, 0, -1], lambda: rng.randrange(-limit, limit))

    def floats(*edges: str) -> list[str]:
        common = ["NaN", "Infinity", "-Infinity", "0", "0.001", "0.0001", "9999999", "1e7", "0.1"]
        return filled([*common, *edges], lambda: f"{rng.randrange(-99999, 99999)}e{rng.randrange(-9, 2)}")

    def decimals(digits: int, scale: int) -> list[str]:
        edges = [f"{number}e-{scale}" for number in (10**digits - 1, 1 - 10**digits, 0, 1, -1, 128, -128, 150)]
        return filled(edges, lambda: f"{rng.randrange(-(10 ** rng.randrange(digits)), 10**digits)}e-{scale}")

    def moment() -> str:
        clock = f"{rng.randrange(4, 24)}:{rng.randrange(60)}:{rng.randrange(60)}.{rng.randrange(10**6)}"
        return f"{rng.randrange(1971, 2024)}-{rng.randrange(1, 13)}-{rng.randrange(1, 29)} {clock}"

    def text(most: int) -> str:
        return "".join(rng.choices(LETTERS, k=rng.randrange(most)))

    def cycled(*values: str) -> list[str]:
        return [[*values, "NULL"][row % (len(values) + 1)] for row in range(ROWS)]

    return {
        "id": ("INT", [str(row + 100) for row in range(ROWS)]),
        "c_boolean": ("BOOLEAN", cycled("true", "false")),
        "c_tinyint": ("TINYINT", integers(8)),
        "c_smallint": ("SMALLINT", integers(16)),
        "c_int": ("INT", integers(32)),
        "c_bigint": ("BIGINT", integers(64)),
        "c_float": ("FLOAT", floats("3.4028235e38", "1.4e-45")),
        "c_double": ("DOUBLE", floats("1.7976931348623157e308", "4.9e-324", "0.30000000000000004")),
        "c_decimal_small": ("DECIMAL(5,0)", decimals(5, 0)),
        "c_decimal_money": ("DECIMAL(18,2)", decimals(18, 2)),
        "c_decimal_wide": ("DECIMAL(38,10)", decimals(38, 10)),
        "c_decimal_fraction": ("DECIMAL(38,38)", decimals(38, 38)),
        "c_string": ("STRING", filled(["", " padded  ", "订单支付", 'a\t"b"\\\n'], lambda: text(12))),
        "c_varchar": ("VARCHAR(9)", filled(["", "end  "], lambda: text(9))),
        "c_char": ("CHAR(6)", filled(["", " a", "订单"], lambda: text(6))),
        "c_binary": ("BINARY", [f"X'{rng.randbytes(row % 7).hex()}'" if row != 9 else "NULL" for row in range(ROWS)]),
        "c_date": ("DATE", filled([moment[:10] for moment in TIMES], lambda: moment().split()[0])),
        "c_timestamp": ("TIMESTAMP", filled(TIMES, moment)),
        "c_timestamp_ntz": ("TIMESTAMP_NTZ", filled(TIMES, moment)),
        "c_recent": ("TIMESTAMP", filled([], moment)),
        "c_array": ("ARRAY<STRING>", cycled("array()", "array('订单', NULL, 'a\"b')", "array('')")),
        "c_map": ("MAP<INT,DECIMAL(5,2)>", cycled("map()", "map(2, 1.5, -1, NULL)")),
        "c_struct": (
            "STRUCT<a:DOUBLE,b:ARRAY<STRUCT<d:DATE,x:BINARY>>>",
            cycled(
                "struct(double('NaN'), array(struct(DATE'1500-01-01', X'00FF'), NULL))",
                "struct(NULL, array())",
                "struct(1.5, NULL)",
            ),
        ),
    }


def escaped(data: bytes) -> str:
    return "".join(chr(byte) if 32 <= byte < 127 and byte != 92 else f"\\x{byte:02X}" for byte in data)


def write_cells(spark: Any, cells: dict[str, str], source: str, path: Path) -> None:
    """`cells` has each qualifier's SQL."""
    select = ", ".join(f"binary(string({sql})) AS {name}" for name, sql in sorted(cells.items()))
    rows = spark.sql(f"SELECT id AS key, {select} FROM {source} ORDER BY id").collect()
    values = ((row["key"], name, row[name]) for row in rows for name in sorted(cells))
    path.write_text("".join(f"{key} d:{name}={escaped(value)}\n" for key, name, value in values if value is not None))


def main() -> None:
    out = Path(sys.argv[1])
    os.environ.update(TZ=ZONE, SPARK_LOCAL_IP="127.0.0.1")
    time.tzset()
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as scratch:
        settings: dict[str, Any] = {
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": scratch,
            "spark.ui.showConsoleProgress": "false",
        }
        spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        table = columns()
        plain = {name: "STRING" if "CHAR" in kind else kind for name, (kind, _) in table.items()}
        rows = (
            ", ".join(f"CAST({values[row]} AS {plain[name]})" for name, (_, values) in table.items())
            for row in range(ROWS)
        )
        spark.sql(f"CREATE TEMP VIEW source({', '.join(table)}) AS VALUES ({'), ('.join(rows)})")

        def write(name: str, file_format: str) -> None:
            spark.sql(
                f"CREATE TABLE `{name}` ({', '.join(f'{n} {kind}' for n, (kind, _) in table.items())}) USING {file_format}"
            )
            spark.sql(f"INSERT INTO `{name}` SELECT * FROM source")
            out.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(next(Path(scratch, name).glob("part-*")), out / name)

        write("parquet", "parquet")
        write("orc", "orc")
        # Spark 2's calendar and layout of decimals and lists.
        spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
        spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "LEGACY")
        spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
        write("legacy_int96", "parquet")
        spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        write("legacy_int64", "parquet")

        as_text = {name: f"to_json({name})" if "<" in kind else name for name, (kind, _) in table.items()}
        adjusted = {"c_char": "rtrim(c_char)", "c_map": "to_json(map_from_entries(array_sort(map_entries(c_map))))"}
        write_cells(spark, as_text | adjusted, "parquet", out / "cells.txt")
        signed = "(int(conv(substr(hex(c_binary), 2 * i - 1, 2), 16, 10)) + 128) % 256 - 128"
        wrapped = f"(hash * 31 + {signed} + 2147483648L & 4294967295L) - 2147483648L"
        hashed = f"aggregate(slice(sequence(1, 9), 1, length(c_binary)), 1L, (hash, i) -> {wrapped})"
        names = [f"f{number:02}" for number in range(len(FUNCTIONS))]
        # Java's methods take a NULL where SQL's functions give one.
        guarded = [
            f"if({sql.split()[-1][:-1]} IS NULL, NULL, {sql})" if "java_method" in sql else sql
            for sql in FUNCTIONS.values()
        ]
        write_cells(
            spark,
            dict(zip(names, guarded, strict=True)),
            f"(SELECT *, {hashed} AS bytes_hash FROM parquet)",
            out / "functions.txt",
        )
        computed = "".join(f'{name} = "{template}"\n' for name, template in zip(names, FUNCTIONS, strict=True))
        (out / "functions.toml").write_text(f'table.rowkey = "${{id}}"\n\n[table.families.d.computed]\n{computed}')

        # ORC records the JVM's zone, which Java lets be one that has no IANA name.
        zones = spark.sparkContext._gateway.jvm.java.util.TimeZone
        zones.setDefault(zones.getTimeZone("GMT+08:00"))
        times = "(1, TIMESTAMP'2024-01-15 08:00:00.017'), (2, TIMESTAMP'1970-01-01 03:00:00.5')"
        spark.sql(f"SELECT * FROM VALUES {times} AS rows(id, at)").write.orc(f"{scratch}/zoned")
        shutil.copyfile(next(Path(scratch, "zoned").glob("part-*")), out / "orc_gmt_plus_8")


if __name__ == "__main__":
    main()
