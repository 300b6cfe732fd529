"""Tells how perf-sql's answer differs from DuckDB's."""

import json
from collections import Counter

from engines import Failure

DOCUMENTED_REFUSALS = [
    "EXCEPT ALL and INTERSECT ALL",
    "a subquery that refers to the outer row cannot",
]
LARGEST_SIGNED = 2**63 - 1
SHOWN_ROWS = 4
SHOWN_CHARACTERS = 300


def is_documented_refusal(answer):
    return isinstance(answer, Failure) and any(
        refusal in answer.message for refusal in DOCUMENTED_REFUSALS
    )


def overflows(statement, expected):
    """DuckDB sums in 128 bits, where perf-sql promises an error."""
    return statement.family == "sums" and any(
        isinstance(value, int) and value > LARGEST_SIGNED
        for row in expected
        for value in row
    )


def as_text(rows):
    """In Python 1, 1.0 and True are equal, and a row with a list cannot be counted."""
    return [json.dumps(row, default=str) for row in rows]


def excerpt(counted):
    rows = " ".join(sorted(counted.elements())[:SHOWN_ROWS])
    return f"{counted.total()} {rows}"[:SHOWN_CHARACTERS].strip()


def row_difference(expected, actual, is_ordered):
    expected, actual = as_text(expected), as_text(actual)
    missing = Counter(expected) - Counter(actual)
    surplus = Counter(actual) - Counter(expected)
    if missing or surplus:
        return (
            f"wrong rows: of {len(expected)}, missing {excerpt(missing)}; "
            f"surplus {excerpt(surplus)}"
        )
    if is_ordered:
        for place, (right, found) in enumerate(zip(expected, actual), start=1):
            if right != found:
                return f"wrong order: row {place} is {found}, not {right}"
    return None


def difference(statement, expected, actual):
    has_failed = isinstance(actual, Failure)
    if overflows(statement, expected):
        if not has_failed:
            return f"no error for a sum that overflows: {actual[:SHOWN_ROWS]}"
        if "a sum does not fit" in actual.message:
            return None
    if has_failed:
        return f"failed: {actual.message[:SHOWN_CHARACTERS]}"
    return row_difference(expected, actual, statement.is_ordered)
