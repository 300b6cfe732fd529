"""Compares perf-sql with DuckDB on generated statements."""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from catalog import tables_with_rows
from comparison import difference, is_documented_refusal, row_difference
from engines import DuckDb, Failure, PerfSql
from statements import FAMILIES, generate

DEMO = Path(__file__).resolve().parents[2] / "examples" / "demo.data"
TOTALS = [
    "generated",
    "refused by DuckDB",
    "in doubt",
    "refused as documented",
    "compared",
    "not empty",
    "faults",
]
# Of the statements generated, this share must be compared and have rows.
LEAST_SHARE = 0.5
LEAST_SHARE_OF_A_FAMILY = 0.25
# Fewer statements of a family may miss their share by chance.
TELLING_COUNT = 30


def parse_arguments():
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("perf_sql", metavar="PERF_SQL")
    parser.add_argument("--recording", default=DEMO)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument(
        "--only", choices=FAMILIES, metavar="FAMILY", help=", ".join(FAMILIES)
    )
    return parser.parse_args()


def settled(statements, duck, plain_duck, tallies):
    """Yields the statements that DuckDB answers alike with and without its optimizer."""
    for statement in statements:
        tally = tallies[statement.family]
        tally["generated"] += 1
        expected = duck.answer(statement.duck_sql)
        if isinstance(expected, Failure):
            tally["refused by DuckDB"] += 1
            continue
        again = plain_duck.answer(statement.duck_sql)
        if isinstance(again, Failure) or row_difference(
            expected, again, statement.is_ordered
        ):
            tally["in doubt"] += 1
        else:
            yield statement, expected


def compare(cases, perf_sql, tallies):
    answers = perf_sql.answers([statement.sql for statement, _ in cases])
    for (statement, expected), actual in zip(cases, answers, strict=True):
        tally = tallies[statement.family]
        if is_documented_refusal(actual):
            tally["refused as documented"] += 1
            continue
        tally["compared"] += 1
        tally["not empty"] += bool(expected)
        if fault := difference(statement, expected, actual):
            tally["faults"] += 1
            print(f"{statement.sql};\n-- {statement.family}: {fault}\n", flush=True)


def report(tallies):
    """Prints the counts, and tells whether the run passes."""
    total = sum(tallies.values(), Counter())
    starved = [
        family
        for family, tally in tallies.items()
        if tally["generated"] >= TELLING_COUNT
        and tally["not empty"] < tally["generated"] * LEAST_SHARE_OF_A_FAMILY
    ]
    if total["not empty"] < max(1, total["generated"] * LEAST_SHARE):
        starved.append("the whole run")
    for name in starved:
        print(f"too few usable statements in {name}")
    print(", ".join(f"{total[name]} {name}" for name in TOTALS))
    return not starved and not total["faults"]


def run(arguments, folder):
    perf_sql = PerfSql(arguments.perf_sql, arguments.recording, folder)
    perf_sql.export()
    duck, plain_duck = DuckDb(folder), DuckDb(folder, is_optimizing=False)
    tables = tables_with_rows(duck.ask)
    if "samples" not in tables:
        raise SystemExit(f"{arguments.recording} has no samples")
    statements = generate(tables, arguments.seed, arguments.count, arguments.only)
    tallies = defaultdict(Counter)
    compare(list(settled(statements, duck, plain_duck, tallies)), perf_sql, tallies)
    return 0 if report(tallies) else 1


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        return run(arguments, folder)


if __name__ == "__main__":
    sys.exit(main())
