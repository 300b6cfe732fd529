"""Draws statements from the families."""

from expressions import limit, total_order
from families import (
    addresses,
    asof,
    conditions,
    file_order,
    grouping,
    lambdas,
    lists,
    macros,
    ordinary,
    picks,
    pivots,
    ranges,
    shorthands,
    subqueries,
    texts,
    unnest_joins,
    using,
    weights,
    windows,
)
from model import Draft, Rows, Statement, with_clause
from sources import derived

# Their results may feed any other family.
NESTABLE = {
    "selects": ordinary.selects,
    "joins": ordinary.joins,
    "set_operations": ordinary.set_operations,
    "grouping": grouping.grouping,
    "grouping_sets": grouping.grouping_sets,
    "distinct_from": conditions.distinct_from,
    "in_lists": conditions.in_lists,
    "quantified_subqueries": subqueries.quantified,
    "scalar_subqueries": subqueries.scalar,
    "lateral": subqueries.lateral,
    "using": using.using,
    "windows": windows.windows,
    "unnest_joins": unnest_joins.unnest_joins,
    "asof": asof.asof,
    "ranges": ranges.ranges,
    "shorthands": shorthands.shorthands,
}
FAMILIES = NESTABLE | {
    "unnest": lists.unnest,
    "list_length": lists.list_length,
    "addresses": addresses.addresses,
    "sums": grouping.sums,
    "file_order": file_order.windows_in_file_order,
    "scan_order": file_order.scan_order,
    "lambdas": lambdas.lambdas,
    "weights": weights.weights,
    "pivots": pivots.pivots,
    "macros": macros.macros,
    "picks": picks.picks,
    "texts": texts.texts,
}


def sorted_rows(draft, query, may_limit):
    if draft.odds(25):
        inner = derived(draft, query)
        query = Rows(f"select * from {inner}", query.columns)
    keys = query.columns if draft.odds(80) else range(1, len(query.columns) + 1)
    cut = draft.optional(40 if may_limit else 0, f" {limit(draft)}")
    return Rows(f"{query} {total_order(draft, keys)}{cut}", query.columns)


def statement(tables, seed, family):
    draft = Draft(seed, tables, list(NESTABLE.values()))
    query = FAMILIES[family](draft)
    is_ordered = family == "scan_order"
    if not is_ordered and draft.odds(65 if family == "grouping_sets" else 30):
        # A limit could hide the sum that overflows.
        query, is_ordered = sorted_rows(draft, query, may_limit=family != "sums"), True
    sql = "; ".join([*draft.macros, f"{with_clause(draft.ctes)}{query}"])
    return Statement(family, sql, draft.for_duckdb(sql), is_ordered)


def generate(tables, seed, count, only=None):
    """A family's nth statement depends only on the seed, so `only` finds it again."""
    families = [only] if only else list(FAMILIES)
    for number in range(count):
        turn, place = divmod(number, len(families))
        family = families[place]
        yield statement(tables, f"{seed} {family} {turn}", family)
