"""Writes random tables with Spark, pyarrow, DuckDB and Polars, and works out their cells in plain Python.

Usage: random_files FIRST_SEED COUNT
For each seed, makes a folder of that name here, with the file `data` and `case.json`, and then prints the name.
"""

import dataclasses
import json
import sys
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa
from predicates import Column, predicate
from values import cell, family, random_type, values
from writers import WRITERS, ZONED_DAYS, Target, spark, versions

ESCAPES = {byte: f"\\x{byte:02X}" for byte in range(256) if not 32 <= byte < 127 or byte == 92}


def ids_by_spark(sql: str) -> list[int]:
    return sorted(row.id for row in spark().table("written").where(sql).select("id").collect())


def make_case(seed: int, folder: Path) -> dict[str, Any]:
    rng, (write, can) = Random(seed), WRITERS[seed % len(WRITERS)]
    target = Target(folder / "data", rng.choice(["UTC", "UTC", "Asia/Shanghai", "America/Los_Angeles"]))
    if target.zone != "UTC":
        can = dataclasses.replace(can, days=ZONED_DAYS)
    rows = rng.choice([1, 9, 70, 70, 300, 300, 600, 1100, 1100, rng.randrange(2000, 11_000)])
    columns = [Column("id", pa.int32(), list(range(rows)))]
    for number in range(rng.randint(1, 8 if rows < 1000 else 3)):
        kind = random_type(rng, can)
        draw = values(rng, kind, can)
        columns.append(Column(f"c{number}", kind, [draw() for _ in range(rows)]))
    fields = [pa.field(c.name, c.kind, nullable=None in c.values or rng.random() < 0.7) for c in columns]
    table = pa.table([pa.array(c.values, c.kind) for c in columns], schema=pa.schema(fields))
    options = write(rng, table, target)

    predicates = []
    for sql, truths in (predicate(rng, columns, target.zone) for _ in range(2)):
        ids = [row for row, truth in enumerate(truths) if truth]
        # Spark judges this model too, but for FLOAT, which it compares as DOUBLE.
        has_float = any(family(c.kind) == "float" and c.kind.bit_width == 32 and c.name in sql.lower() for c in columns)
        if write.__name__.startswith("spark") and not has_float and ids_by_spark(sql) != ids:
            raise AssertionError(f"seed {seed}: Spark finds other rows for {sql}")
        predicates.append({"sql": sql, "ids": ids})

    def cells(row: int) -> list[str]:
        present = ((c.name, cell(c.values[row], c.kind, target.zone)) for c in columns if c.values[row] is not None)
        return [f"{name}={value.decode('latin-1').translate(ESCAPES)}" for name, value in sorted(present)]

    return {
        "about": f"{write.__name__} {options} {[f'{c.name} {c.kind}' for c in columns]}",
        "zone": target.zone,
        "predicates": predicates,
        "rows": [cells(row) for row in range(rows)],
    }


def main() -> None:
    first, count = map(int, sys.argv[1:])
    print(versions(), file=sys.stderr)
    for seed in range(first, first + count):
        folder = Path(str(seed))
        folder.mkdir()
        (folder / "case.json").write_text(json.dumps(make_case(seed, folder)))
        print(seed, flush=True)


if __name__ == "__main__":
    main()
