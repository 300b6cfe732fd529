"""What follows FROM."""

from expressions import (
    SMALL_VALUES,
    column,
    connected,
    link,
    test,
    total_order,
    where,
)
from model import BOOL, INT, TEXT, Rows, Term, commas, select

JOINS = ("join", "inner join", "left join", "right join", "full join")
SMALL_KINDS = (INT, INT, TEXT, BOOL)
# Joins and subqueries multiply rows, so most of their inputs are about this small.
FEW_ROWS = 8
MOST_NESTING = 2


def aliased(draft, sql, columns):
    alias = draft.name("t")
    qualified = [term.spelled(f"{alias}.{term}") for term in columns]
    return Rows(f"{sql} as {alias}", qualified)


def derived(draft, query):
    """A select as a table. It must not refer to an outer row, as it may move to WITH."""
    sql = query.sql
    if draft.odds(12):
        sql = f"select * from ({sql}) as {draft.name('t')}"
    if draft.odds(35):
        name = draft.name("w")
        draft.ctes.append(f"{name} as ({sql})")
        return aliased(draft, name, query.columns)
    return aliased(draft, f"({sql})", query.columns)


def literal_column(draft, kind, row_count):
    cells = [draft.one(*SMALL_VALUES[kind]) for _ in range(row_count)]
    # Columns without NULL are planned differently, and one of only NULL has no type.
    if draft.odds(65):
        cells[1:] = ["null" if draft.odds(30) else cell for cell in cells[1:]]
    draft.random.shuffle(cells)
    return cells


def literal_rows(draft, kinds=SMALL_KINDS):
    row_count = draft.one(1, 2, 3, 4, 4, 5, 6)
    cells = [literal_column(draft, kind, row_count) for kind in kinds]
    rows = commas(f"({commas(row)})" for row in zip(*cells))
    alias, names = draft.name("t"), [f"v{place}" for place in range(len(kinds))]
    return Rows(
        f"(values {rows}) as {alias}({commas(names)})",
        [
            Term(f"{alias}.{name}", kind, SMALL_VALUES[kind])
            for name, kind in zip(names, kinds)
        ],
    )


def table(draft, name=None):
    """A whole table, without its addresses and lists."""
    chosen = draft.tables[name or draft.one("samples", "samples", *draft.tables)]
    columns = [term for term in chosen.columns if term.kind in SMALL_VALUES]
    return aliased(draft, chosen.name, columns)


def few_recorded_rows(draft):
    """Rows from a real scan, with numbers that match those of literal rows."""
    scan = table(draft)
    numbers = [column(draft, scan.columns, INT) for _ in range(2)]
    terms = [Term(f"({term} % 4)", INT, SMALL_VALUES[INT]) for term in numbers]
    terms += [column(draft, scan.columns, kind) for kind in (TEXT, BOOL)]
    query = select(terms, scan, is_distinct=draft.odds(70))
    order = total_order(draft, query.columns)
    return derived(draft, Rows(f"{query} {order} limit {FEW_ROWS}", query.columns))


def nested(draft):
    draft.nesting += 1
    query = draft.one(*draft.nestable)(draft)
    draft.nesting -= 1
    return derived(draft, query)


def small(draft):
    if draft.nesting < MOST_NESTING and draft.odds(8):
        return nested(draft)
    if draft.odds(20):
        return few_recorded_rows(draft)
    rows = literal_rows(draft)
    if draft.odds(70):
        return rows
    rest = f"{rows}{where(draft, rows.columns, 25)}"
    return derived(draft, select(rows.columns, rest, is_distinct=draft.odds(20)))


def single(draft, percent_whole=35):
    """Only the outermost select reads whole tables, which bounds the size of joins."""
    if draft.nesting == 0 and draft.odds(percent_whole):
        return table(draft)
    return small(draft)


def join(draft, left, right):
    columns = left.columns + right.columns
    if draft.odds(8):
        return Rows(f"{left} cross join {right}", columns)
    on = link(draft, left.columns, right.columns)
    if draft.odds(35):
        on = connected(draft, [on, test(draft, columns)])
    return Rows(f"{left} {draft.one(*JOINS)} {right} on {on}", columns)


def source(draft):
    rows = single(draft)
    return join(draft, rows, small(draft)) if draft.odds(15) else rows
