"""Write synthetic tables that are unlike the ledger. Each has the unique column `id`."""

import random
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow.parquet

ROWKEY = "substr(md5(${id}), 0, 16)_${id}"
SPARK_ROWKEY = "concat(substr(md5(cast(id as string)),0,16),'_',id)"
FILES = 8


def draw(below: int, stream: object) -> str:
    return f"(hash(i, '{stream}') % {below})::BIGINT"


def words(count: int, seed: str) -> list[str]:
    syllables = [start + vowel + end for start in "bcdfghlmnprstvw" for vowel in "aeiou" for end in ("", "n", "r", "s")]
    chance = random.Random(seed)
    return ["".join(chance.choices(syllables, k=chance.choice([1, 2, 2, 3]))) for _ in range(count)]


def word(count: int, vocabulary: str, stream: object = "") -> str:
    """One of `count` words. As in a language, the nth commonest is about n times as rare as the first."""
    return f"{words(count, vocabulary)}[floor(pow({count}, {draw(10**6, f'{vocabulary}{stream}')} / 1e6))::INT]"


def customers() -> dict[str, str]:
    first, last = word(2000, "first"), word(5000, "last")
    street = f"{word(3000, 'street')} || [' Street', ' Road', ' Avenue', ' Lane'][1 + {draw(4, 'kind')}]"
    return {
        "name": f"{first} || ' ' || {last}",
        "email": f"{first} || '.' || {last} || '@' || {word(50, 'mail')} || '.example'",
        "phone": f"'+1-555-' || (1000000 + {draw(9 * 10**6, 'phone')})",
        "address": f"(1 + {draw(999, 'house')}) || ' ' || {street} || ', Apartment ' || {draw(80, 'flat')}",
        "city": word(500, "city"),
        "country": f"['US', 'DE', 'CN', 'BR', 'IN'][1 + {draw(5, 'country')}]",
        "homepage": f"'https://www.' || {word(1000, 'site')} || '.example/users/' || {last} || '?ref=' || {word(20, 'ref')}",
        "segment": f"['consumer', 'business', 'premium'][1 + {draw(3, 'segment')}]",
        "born": f"DATE '1950-01-01' + {draw(20000, 'born')}::INT",
        "is_active": f"{draw(10, 'active')} > 0",
    }


def numbers() -> dict[str, str]:
    kinds: list[Callable[[int], str]] = [
        lambda n: f"{draw(100, n)}::INT",
        lambda n: draw(10**9, n),
        lambda n: f"({draw(10**7, n)}::DECIMAL(18,0) * 0.01)::DECIMAL(18,2)",
        lambda n: f"(1 + {draw(10**6, n)})::DOUBLE / 1000",
        lambda n: f"if({draw(4, -n)} = 0, {draw(5000, n)}, 0)::INT",
    ]
    return {f"metric_{n:02}": kinds[n % len(kinds)](n) for n in range(100)}


def text() -> dict[str, str]:
    def prose(length: str, stream: str) -> str:
        rank = f"floor(pow(5000, (hash(i, n, '{stream}') % 1000000) / 1e6))::INT"
        return f"array_to_string(list_select({words(5000, 'prose')}, [{rank} FOR n IN range({length})]), ' ')"

    return {"title": prose(f"4 + {draw(8, 'title')}", "title"), "body": prose(f"50 + {draw(200, 'body')}", "body")}


TABLES = {table.__name__: table for table in (customers, numbers, text)}


def write_table(folder: Path, name: str, rows: int) -> None:
    select = ", ".join(f"{sql} AS {column}" for column, sql in TABLES[name]().items())
    for number in range(FILES):
        start, stop = rows * number // FILES, rows * (number + 1) // FILES
        table = duckdb.sql(f"SELECT 1000000000 + i AS id, {select} FROM range({start}, {stop}) t(i)").to_arrow_table()
        pyarrow.parquet.write_table(table, folder / f"{number:06}_0", compression="snappy", row_group_size=125_000)
