"""PIVOT and SUMMARIZE, whose results depend on the columns of their input."""

from expressions import column, constant, where
from model import INT, TEXT, Rows, Term, commas, select
from sources import derived, source

# The other columns of a summary are estimates or fractions.
EXACT_FIGURES = {"column_name": TEXT, "min": TEXT, "max": TEXT, "count": INT}


def pivot_input(draft):
    """A table, and its columns by their bare names: two groups, a key and a number."""
    rows = source(draft)
    key = column(draft, rows.columns, draft.one(INT, TEXT))
    # Each value of the key makes a column.
    if key.kind == INT:
        key = Term(f"({key} % 4)", INT)
    else:
        key = Term(f"('k' || substr({key}, 1, 1))", TEXT, ("'k'", "'ka'", "'ks'"))
    groups = [draft.one(*rows.columns) for _ in range(2)]
    terms = [*groups, key, column(draft, rows.columns, INT)]
    query = select(terms, f"{rows}{where(draft, rows.columns, 20)}")
    return derived(draft, query), query.columns


def totals(draft, number):
    calls = [f"{name}({number})" for name in ("sum", "min", "max", "count")]
    chosen = draft.several([*calls, "count(*)", f"count(distinct {number})"], 1, 2)
    return commas(
        f"{call}{draft.optional(50, ' as ' + draft.name('n'))}" for call in chosen
    )


def pivot(draft):
    """Of its columns only the groups are known, which tell its rows apart."""
    rows, (*groups, key, number) = pivot_input(draft)
    listed = commas(dict.fromkeys(draft.repeat(1, 3, lambda: constant(draft, key))))
    using, grouping = totals(draft, number), ""
    if draft.odds(65) or number.sql not in using:
        groups = draft.several(groups, 1, 2)
        grouping = f" group by {commas(groups)}"
    if draft.odds(40):
        sql = f"{rows} pivot ({using} for {key} in ({listed}){grouping})"
        return Rows(f"select * from {sql}", groups)
    only = draft.optional(35, f" in ({listed})")
    query = Rows(f"pivot {rows} on {key}{only} using {using}{grouping}", groups)
    if draft.odds(60):
        return query
    rows = derived(draft, query)
    return Rows(f"select * from {rows}{where(draft, rows.columns, 60)}", groups)


def summary(draft):
    rows = source(draft)
    query = select(
        draft.several(rows.columns, 1, 4), f"{rows}{where(draft, rows.columns)}"
    )
    figures = [Term(f'"{name}"', kind) for name, kind in EXACT_FIGURES.items()]
    return select(figures, f"(summarize {query})")


def pivots(draft):
    return summary(draft) if draft.odds(25) else pivot(draft)
