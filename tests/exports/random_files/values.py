"""Random types and values, and the text that a cell must have for each. It uses no reader."""

import base64
import datetime
import decimal
import json
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

EPOCH = datetime.datetime(1970, 1, 1)
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY = 86_400 * 10**9
LETTERS = "abcXY019 _%'\"\\\n\t\0\x7fé订单\uffff😀"


def day(year: int, month: int = 1, of_month: int = 1) -> int:
    return (datetime.datetime(year, month, of_month) - EPOCH).days


@dataclass
class Abilities:
    """What a writer can store unchanged."""

    unsigned: bool = False
    # Arrow's other layouts of the same values: views, dictionaries, fixed sizes.
    layouts: bool = False
    # A timestamp's unit, and whether it is an instant.
    times: tuple[tuple[str, bool], ...] = (("us", False), ("us", True))
    days: tuple[int, int] = (day(1), day(9999, 12, 31))
    # ORC stores a time in the last second of 1969 as one in the first second of 1970.
    last_second_of_1969: bool = True
    # Spark's ORC writer keeps one entry of a map whose keys are dates.
    date_keys: bool = True
    # pyarrow's ORC writer moves values to other rows if a struct with NULLs lies anywhere within another.
    structs_in_structs: bool = True


def member_type(rng: Random, can: Abilities, depth: int) -> Any:
    kind = random_type(rng, can, depth)
    return kind if can.structs_in_structs or "struct" not in str(kind) else member_type(rng, can, depth)


def random_type(rng: Random, can: Abilities, depth: int = 0) -> Any:
    if depth < 3 and rng.random() < 0.25:
        inner = random_type(rng, can, depth + 1)
        keys = [pa.string(), pa.int32(), pa.decimal128(9, 2), pa.date32() if can.date_keys else pa.int64()]
        names = ["a", "B", "element", "key", "array"]
        nested: list[Callable[[], Any]] = [
            lambda: pa.list_(inner),
            lambda: pa.map_(rng.choice(keys), inner),
            lambda: pa.struct(
                [(name, member_type(rng, can, depth + 1)) for name in rng.sample(names, rng.randint(1, 3))]
            ),
        ]
        return rng.choice(nested + [lambda: pa.large_list(inner), lambda: pa.list_(inner, 2)] * can.layouts)()
    precision = rng.choice([1, 5, 9, 10, 18, 19, 28, 38, rng.randint(1, 38)])
    unit, is_instant = rng.choice(can.times)
    kinds = [pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32()]
    kinds += [pa.string(), pa.binary(), pa.timestamp(unit, "UTC" if is_instant else None)] * 2
    kinds += [pa.decimal128(precision, rng.randint(0, precision))] * 3
    if can.unsigned:
        kinds += [rng.choice([pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()])]
    if can.layouts and depth == 0:
        kinds += [pa.large_string(), pa.string_view(), pa.binary(5), pa.dictionary(pa.int32(), pa.string())]
    return rng.choice(kinds)


def family(kind: Any) -> str:
    """One word for the types whose values are made and shown alike."""
    name = str(kind)
    starts = {"uint": "int", "dictionary": "string", "double": "float", "large_list": "list", "fixed_size_list": "list"}
    starts |= {"large_string": "string", "fixed_size_binary": "binary"}
    starts |= {word: word for word in "bool int float decimal string binary date timestamp list map struct".split()}
    return next(word for start, word in starts.items() if name.startswith(start))


def as_float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def integers(rng: Random, low: int, high: int) -> Callable[[], int]:
    """Sequences that make writers choose each of their encodings: packed, deltas, and patched outliers."""
    start = rng.choice([low, high, min(max(0, low), high), rng.randint(low, high)])
    spread, step, last = 1 << rng.randrange((high - low).bit_length()), rng.choice([1, -1, 7, 1000]), start

    def near() -> int:
        return rng.randint(max(low, start - spread), min(high, start + spread))

    def onward(by: int) -> int:
        nonlocal last
        last = low + (last + by - low) % (high - low + 1)
        return last

    styles: list[Callable[[], int]] = [
        near,
        lambda: rng.randint(low, high),
        lambda: rng.choice([low, high, start, low + 1, high - 1]),
        lambda: onward(step),
        lambda: onward(rng.randint(0, spread)),
        lambda: near() if rng.random() < 0.03 else min(high, start + rng.randrange(100)),
    ]
    return rng.choice(styles)


def times(rng: Random, can: Abilities, unit: int, is_date: bool) -> Callable[[], int]:
    first, last = rng.choice([can.days, (max(can.days[0], day(1969)), day(1972)), (day(2024), day(2024, 1, 3))])
    if unit == 1:
        first, last = max(first, day(1678)), min(last, day(2262))
    grain = max(unit, rng.choice(list(NANOS.values())))
    draw = integers(rng, first * DAY // grain, last * DAY // grain)

    def time() -> int:
        nanos = draw() * grain
        # The calendar of older writers skips ten days.
        if day(1582, 10, 4) * DAY <= nanos < day(1582, 10, 16) * DAY:
            nanos += 12 * DAY
        if -(10**9) < nanos < 0 and not (is_date or can.last_second_of_1969):
            nanos = 0
        return nanos // unit

    return time


def decimals(rng: Random, precision: int, scale: int) -> Callable[[], decimal.Decimal]:
    """At times with trailing zeros, which ORC's writers leave out."""
    digits, zeros = integers(rng, 1 - 10**precision, 10**precision - 1), rng.choice([0, 0, rng.randrange(precision)])

    def number() -> decimal.Decimal:
        unscaled = digits()
        return decimal.Decimal(f"{'-' * (unscaled < 0)}{abs(unscaled) // 10**zeros * 10**zeros}E-{scale}")

    return number


def plain_values(rng: Random, kind: Any, can: Abilities) -> Callable[[], Any]:
    """Dates and times are counts of their unit."""
    longest = rng.choice([1, 3, 12, 13, 40, 300])
    match family(kind):
        case "bool":
            return lambda: rng.random() < 0.5
        case "int":
            low = 0 if pa.types.is_unsigned_integer(kind) else -(1 << kind.bit_width - 1)
            return integers(rng, low, low + (1 << kind.bit_width) - 1)
        case "float":
            code, narrow = ("f", as_float32) if kind.bit_width == 32 else ("d", float)
            special = [0.0, -0.0, math.nan, math.inf, -math.inf, 1e7, 0.001, 1e-40, 0.1]
            makers: list[Callable[[], float]] = [
                lambda: struct.unpack(code, rng.randbytes(kind.bit_width // 8))[0],
                lambda: rng.choice(special),
                lambda: rng.randrange(-(10**6), 10**6) / 100,
            ]
            return lambda: narrow(rng.choice(makers)())
        case "decimal":
            return decimals(rng, kind.precision, kind.scale)
        case "string":
            prefix = rng.choice(["", "", "order-2024-01-15-"])
            return lambda: prefix + "".join(rng.choices(LETTERS, k=rng.randint(0, longest)))
        case "binary":
            is_fixed = pa.types.is_fixed_size_binary(kind)
            return lambda: rng.randbytes(kind.byte_width if is_fixed else rng.randint(0, longest))
        case "date":
            return times(rng, can, DAY, is_date=True)
        case "timestamp":
            return times(rng, can, NANOS[kind.unit], is_date=False)
        case "list":
            item = values(rng, kind.value_type, can)
            return lambda: [item() for _ in range(getattr(kind, "list_size", rng.randrange(4)))]
        case "map":
            key, item = plain_values(rng, kind.key_type, can), values(rng, kind.item_type, can)
            return lambda: list({key(): item() for _ in range(rng.randrange(4))}.items())
        case _:
            members = {field.name: values(rng, field.type, can) for field in kind}
            return lambda: {name: member() for name, member in members.items()}


def values(rng: Random, kind: Any, can: Abilities) -> Callable[[], Any]:
    """With NULLs, runs and repeats."""
    draw, nulls = plain_values(rng, kind, can), rng.choice([0, 0, 0, 0.02, 0.2, 0.5, 0.9, rng.choice([0, 1])])
    pool = [draw() for _ in range(rng.choice([0, 0, 0, 1, 3, 40]))]
    stays = rng.choice([0, 0, 0, 0.7, 0.99])
    last: list[Any] = []

    def value() -> Any:
        if not last or rng.random() >= stays:
            last[:] = [None if rng.random() < nulls else rng.choice(pool) if pool else draw()]
        return last[0]

    return value


def float_text(value: float, bits: int) -> str:
    """As Java's Float.toString and Double.toString."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == 0:
        return str(value)
    shortest = decimal.Decimal(repr(value) if bits == 64 else pa.scalar(value, pa.float32()).cast(pa.string()).as_py())
    shortest = shortest.normalize()
    if len(shortest.as_tuple().digits) == 1:
        shortest = decimal.Decimal(f"{value:.1e}").normalize()
    number, _, exponent = format(shortest, "f" if -3 <= shortest.adjusted() < 7 else "E").partition("E")
    return number + ("" if "." in number else ".0") + (f"E{int(exponent)}" if exponent else "")


def text(value: Any, kind: Any, zone: str) -> str:
    """Of a value that is neither NULL nor binary."""
    match family(kind):
        case "bool":
            return str(value).lower()
        case "float":
            return float_text(value, kind.bit_width)
        case "decimal":
            return f"{value if value else abs(value):.{kind.scale}f}"
        case "date":
            return (EPOCH + datetime.timedelta(days=value)).date().isoformat()
        case "timestamp":
            seconds, nanos = divmod(value * NANOS[kind.unit], 10**9)
            wall = EPOCH + datetime.timedelta(seconds=seconds)
            if kind.tz and zone != "UTC":
                wall = wall.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
            return wall.isoformat(" ") + f".{nanos:09}".rstrip("0").rstrip(".")
        case "list":
            return "[" + ",".join(json_text(item, kind.value_type, zone) for item in value) + "]"
        case "map":
            entries = sorted(value, key=lambda entry: entry[0])
            members = [(text(key, kind.key_type, zone), item, kind.item_type) for key, item in entries]
        case "struct":
            members = [(field.name, value[field.name], field.type) for field in kind if value[field.name] is not None]
        case _:
            return str(value)
    return "{" + ",".join(f"{quoted(name)}:{json_text(item, of, zone)}" for name, item, of in members) + "}"


def quoted(words: str) -> str:
    return json.dumps(words, ensure_ascii=False)


def json_text(value: Any, kind: Any, zone: str) -> str:
    if value is None:
        return "null"
    if family(kind) == "binary":
        return quoted(base64.b64encode(value).decode())
    is_word = family(kind) in ("string", "date", "timestamp") or (family(kind) == "float" and not math.isfinite(value))
    return quoted(text(value, kind, zone)) if is_word else text(value, kind, zone)


def cell(value: Any, kind: Any, zone: str) -> bytes:
    return bytes(value) if family(kind) == "binary" else text(value, kind, zone).encode()
