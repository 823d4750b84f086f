"""Reads what `hfilegen export` wrote, with pyarrow.

Usage: read_back.py cells DIR           prints each cell as HBase's shell would, in the files' order
       read_back.py rows DIR            prints the schema, and then each row's values
       read_back.py same DIR SOURCE     fails unless DIR has the rows and types of SOURCE, but for nested columns
"""

import pathlib
import sys

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet

CELL_SCHEMA = [("rowkey", "binary"), ("family", "string"), ("qualifier", "binary")]
CELL_SCHEMA += [("timestamp", "int64"), ("value", "binary")]


def read_file(file: pathlib.Path) -> pa.Table:
    if file.read_bytes().startswith(b"ORC"):
        return pyarrow.orc.read_table(file)
    # INT96 would overflow nanoseconds.
    return pyarrow.parquet.ParquetFile(file, coerce_int96_timestamp_unit="us").read()


def read(path: str) -> pa.Table:
    root = pathlib.Path(path)
    files = sorted(file for file in [root, *root.rglob("*")] if file.is_file() and file.name[0] not in "._")
    tables = [read_file(file) for file in files]
    return pa.concat_tables(table.cast(tables[0].schema) for table in tables)


def shown(value: object) -> str:
    if isinstance(value, bytes):
        return "".join(chr(byte) if 32 <= byte < 127 and byte != 92 else f"\\x{byte:02X}" for byte in value)
    return str(value)


def print_rows(table: pa.Table) -> None:
    for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
        print("\t".join(map(shown, row)))


def schema_of(table: pa.Table) -> list[tuple[str, str]]:
    return [(field.name, str(field.type)) for field in table.schema]


def assert_same(ours: pa.Table, source: pa.Table) -> None:
    order = [(source.column_names[0], "ascending")]
    ours, source = ours.sort_by(order), source.sort_by(order)
    for field in source.schema:
        if not pa.types.is_nested(field.type):
            found, expected = ours[field.name], source[field.name]
            assert found.type == expected.type, (field.name, found.type, expected.type)
            if pa.types.is_timestamp(found.type):
                # Python has no year 0.
                found, expected = found.cast(pa.int64()), expected.cast(pa.int64())
            # By their text, since no NaN equals another.
            for pair in zip(found.to_pylist(), expected.to_pylist(), strict=True):
                assert repr(pair[0]) == repr(pair[1]), (field.name, pair)
    print(f"{ours.num_rows} rows")


def main(what: str, folder: str, source: str = "") -> None:
    table = read(folder)
    if what == "same":
        assert_same(table, read(source))
        return
    if what == "cells":
        assert schema_of(table) == CELL_SCHEMA, table.schema
    else:
        print(", ".join(f"{name} {kind}" for name, kind in schema_of(table)))
    print_rows(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
