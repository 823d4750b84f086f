"""Random `--where` predicates, each with its truth for every row under SQL's rules for NULL."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from values import family, text

Truths = list[bool | None]
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass
class Column:
    name: str
    kind: Any
    values: list[Any]


def string_literal(rng: Random, value: str) -> str:
    def written(letter: str) -> str:
        if letter not in "'\"\\\0\n" and rng.random() < 0.8:
            return letter
        units = letter.encode("utf-16-be").hex(" ", 2).split()
        forms = ["".join(f"\\u{unit}" for unit in units), f"\\U{ord(letter):08X}"]
        forms += [f"\\{ord(letter):03o}"] * (ord(letter) < 128) + [f"\\{letter}"] * (letter in "'\"\\")
        return rng.choice(forms)

    quote = rng.choice("'\"")
    return quote + "".join(map(written, value)) + quote


def literal(rng: Random, value: Any, kind: Any, zone: str) -> str:
    shown = text(value, kind, zone)
    match family(kind):
        case "string":
            return string_literal(rng, value)
        case "date":
            return rng.choice(["", "DATE "]) + f"'{shown}'"
        case "timestamp":
            return f"'{shown}'"
        case "float" if not math.isfinite(value):
            return f"'{shown}'"
    return shown


def like(rng: Random, column: Column, model: str) -> tuple[str, Truths]:
    """The pattern is made from one of the values."""
    pieces = [rng.choice(["%", "_", *["\\" * (letter in "%_\\") + letter] * 3]) for letter in model[:4]]
    pieces += ["%"] * (len(model) > 4)
    expression = "".join({"%": ".*", "_": "."}.get(piece) or re.escape(piece[-1]) for piece in pieces)
    truths = [None if value is None else bool(re.fullmatch(expression, value, re.S)) for value in column.values]
    return f"{column.name} LIKE {string_literal(rng, ''.join(pieces))}", truths


def condition(rng: Random, column: Column, zone: str) -> tuple[str, Truths]:
    present = [value for value in column.values if value is not None]
    if not present or family(column.kind) in ("binary", "list", "map", "struct") or rng.random() < 0.15:
        return f"`{column.name}` IS NULL", [value is None for value in column.values]
    if family(column.kind) == "string" and rng.random() < 0.3:
        return like(rng, column, rng.choice(present))

    def rank(value: Any) -> tuple[bool, Any]:
        """NaN equals itself, and is above every number."""
        return (True, 0) if value != value else (False, value)

    picks = rng.choices(present, k=3)
    (a, b, c), (x, y, z) = map(rank, picks), (literal(rng, pick, column.kind, zone) for pick in picks)
    sign = rng.choice(list(COMPARISONS))
    forms: list[tuple[str, Callable[[Any], bool | None]]] = [
        (f"{column.name} {sign} {x}", lambda value: COMPARISONS[sign](value, a)),
        (f"{x} {sign} {column.name.upper()}", lambda value: COMPARISONS[sign](a, value)),
        (f"{column.name} BETWEEN {x} AND {y}", lambda value: a <= value <= b),
        (f"{column.name} NOT IN ({x}, {y}, {z})", lambda value: value not in (a, b, c)),
        (f"{column.name} IN ({x}, NULL)", lambda value: value == a or None),
    ]
    sql, holds = rng.choice(forms)
    return sql, [None if value is None else holds(rank(value)) for value in column.values]


def predicate(rng: Random, columns: list[Column], zone: str, depth: int = 0) -> tuple[str, Truths]:
    joiner = rng.choice(["AND", "OR", "NOT", "", "", ""]) if depth < 3 else ""
    if not joiner:
        return condition(rng, rng.choice(columns), zone)
    left, lefts = predicate(rng, columns, zone, depth + 1)
    if joiner == "NOT":
        return f"NOT ({left})", [None if truth is None else not truth for truth in lefts]
    right, rights = predicate(rng, columns, zone, depth + 1)
    decisive = joiner == "OR"
    pairs = zip(lefts, rights, strict=True)
    return f"({left}) {joiner} ({right})", [
        decisive if decisive in pair else None if None in pair else not decisive for pair in pairs
    ]
