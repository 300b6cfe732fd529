"""ASOF JOIN. Right rows may tie, so only what they share is read."""

from expressions import ORDERINGS, aggregate, column, partner, test, value, where
from model import INT, TEXT, Rows, commas, select, unique
from results import shown_or_grouped
from sources import derived, join, single, small

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
ASOF_JOINS = ("asof join", "asof left join")


def compared(draft, left, operator, right):
    if draft.odds(70):
        return f"{left} {operator} {right}"
    return f"{right} {MIRRORED.get(operator, operator)} {left}"


def matched_columns(draft, left, right):
    """The keys and lastly the time, of each side."""
    kinds = [*draft.repeat(0, 2, lambda: draft.one(INT, INT, TEXT)), INT]
    own = [draft.one(column, column, value)(draft, left.columns, k) for k in kinds]
    return own, [partner(draft, right.columns, term) for term in own]


def asof_on(draft, left, right):
    own, others = matched_columns(draft, left, right)
    if draft.odds(60):
        shown = [*others, aggregate(draft, right.columns)]
        rest = f"{right} group by {commas(unique(others))}"
        right = derived(draft, select(shown, rest))
        others = right.columns[:-1]
        determined = right.columns
    else:
        determined = unique(others)
    operators = [draft.one("=", "=", "is not distinct from") for _ in own[:-1]]
    operators.append(draft.one(*ORDERINGS))
    tests = [compared(draft, *parts) for parts in zip(own, operators, others)]
    tests += [test(draft, side.columns) for side in (left, right) if draft.odds(15)]
    draft.random.shuffle(tests)
    on = " and ".join(f"({sql})" for sql in tests)
    sql = f"{left} {draft.one(*ASOF_JOINS)} {right} on {on}"
    return Rows(sql, left.columns + determined), determined


def renamed(draft, terms, names, rest):
    shown = commas(f"{term} as {name}" for term, name in zip(terms, names))
    columns = [term.spelled(name) for term, name in zip(terms, names)]
    return derived(draft, Rows(f"select {shown} from {rest}", columns))


def asof_using(draft, left, right):
    own, others = matched_columns(draft, left, right)
    names = [draft.name("k") for _ in own]
    shown = [*own, draft.one(*left.columns)]
    left = renamed(draft, shown, [*names, draft.name("own")], left)
    shown = [*others, aggregate(draft, right.columns)]
    rest = f"{right}{where(draft, right.columns, 15)} group by {commas(unique(others))}"
    right = renamed(draft, shown, [*names, draft.name("own")], rest)
    sql = f"{left} {draft.one(*ASOF_JOINS)} {right} using ({commas(names)})"
    merged = [term.spelled(name) for term, name in zip(own, names)]
    return Rows(sql, merged + left.columns + right.columns), right.columns


def asof(draft):
    left, right = single(draft, percent_whole=30), single(draft, percent_whole=30)
    if draft.odds(15):
        left = join(draft, left, small(draft))
    rows, found = draft.one(asof_on, asof_on, asof_on, asof_using)(draft, left, right)
    if draft.odds(15):
        rows = join(draft, rows, small(draft))
    elif draft.odds(15):
        rows, found = asof_on(draft, rows, small(draft))
    return shown_or_grouped(draft, rows, found, percent_grouped=20)
