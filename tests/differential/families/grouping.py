"""GROUP BY, its sets, and sums that an optimizer likes to take apart."""

from expressions import (
    TESTS_OF_NO_COLUMN,
    aggregate,
    column,
    condition,
    constant,
    partner,
    test,
    value,
    values,
    where,
)
from model import INT, Term, commas, select, unique
from sources import derived, single, source

from families.windows import peer_call

# Two of these, but not one, overflow a signed sum.
HUGE = 2**62


def totals(draft, scope):
    return draft.repeat(1, 3, lambda: aggregate(draft, scope))


def grouping(draft):
    rows = single(draft, percent_whole=90) if draft.odds(60) else source(draft)
    keys = unique(values(draft, rows.columns)) if draft.odds(75) else []
    shown = keys + totals(draft, rows.columns)
    rest = f"{rows}{where(draft, rows.columns)}"
    if keys:
        positions = commas(range(1, len(keys) + 1))
        rest += f" group by {draft.one(commas(keys), commas(keys), positions)}"
    rest += draft.optional(25, f" having {condition(draft, shown[len(keys) :])}")
    query = select(shown, rest)
    if draft.odds(65):
        return query
    rows = derived(draft, query)
    if draft.odds(50):
        keep = draft.one(condition(draft, rows.columns), draft.one(*TESTS_OF_NO_COLUMN))
        return select(rows.columns, f"{rows} where {keep}")
    key = draft.one(*rows.columns)
    rest = f"{rows}{where(draft, rows.columns)} group by {key}"
    return select([key, *totals(draft, rows.columns)], rest)


def sets_of(draft, keys):
    subsets = draft.repeat(1, 3, lambda: draft.several(keys, 0, 2))
    subsets.insert(draft.one(0, len(subsets)), keys)
    listed = commas(f"({commas(subset)})" for subset in subsets)
    spellings = [
        f"rollup ({commas(keys)})",
        f"rollup ({commas(keys)})",
        f"cube ({commas(keys)})",
        f"grouping sets ({listed})",
    ]
    if len(keys) > 1:
        spellings.append(
            f"{keys[0]}, {draft.one('rollup', 'cube')} ({commas(keys[1:])})"
        )
    return draft.one(*spellings)


def grouping_sets(draft):
    rows = source(draft)
    first = column(draft, rows.columns, INT) if draft.odds(70) else rows.columns[-1]
    second = partner(draft, [c for c in rows.columns if c != first] or [first], first)
    keys = unique([first, second, *draft.several(rows.columns, 0, 1)])
    draft.random.shuffle(keys)
    # What such a filter proves about the input is false for the subtotals.
    known = draft.one(
        f"{first} = {second}",
        f"{first} = {second}",
        f"{first} = {constant(draft, first)}",
        f"{first} in ({constant(draft, first)})",
        f"{first} is not null",
        f"{first} = {second} and {second} = {constant(draft, second)}",
        test(draft, rows.columns),
    )
    rest = f"{rows}{draft.optional(85, f' where {known}')}"
    if draft.odds(25):
        rows = derived(draft, select(keys, rest))
        keys, rest = rows.columns, rows.sql
    shown = keys + draft.repeat(0, 2, lambda: aggregate(draft, rows.columns))
    if draft.odds(25):
        shown.append(Term(f"grouping({commas(draft.several(keys, 1, 2))})", INT))
    rest += f" group by {sets_of(draft, keys)}"
    rest += draft.optional(20, f" having {condition(draft, shown)}")
    above = draft.one("", "", "window", "select", "group")
    if above == "window":
        shown.append(peer_call(draft, keys))
    query = select(shown, rest, is_distinct=draft.odds(10))
    if above in ("", "window"):
        return query
    rows = derived(draft, query)
    if above == "group":
        keys = draft.several(rows.columns, 1, 3)
        rest = f"{rows} group by {commas(keys)}"
        return select([*keys, Term("count(*)", INT)], rest)
    shown = [*rows.columns, peer_call(draft, rows.columns)]
    return select(shown, f"{rows}{where(draft, rows.columns)}")


def sums(draft):
    rows = single(draft, percent_whole=50)
    term = value(draft, rows.columns, INT)

    def shifted_sum():
        offset = HUGE if draft.odds(10) else draft.one(1, 2, 7, -3, 1000)
        added = draft.one(f"{term} + {offset}", f"{offset} + {term}")
        added = draft.one(added, added, f"({added})", f"{added} - 1", term)
        only = draft.optional(15, f" filter (where {test(draft, rows.columns)})")
        return Term(f"sum({draft.optional(15, 'distinct ')}{added}){only}", INT)

    keys = draft.several(rows.columns, 0, 1)
    rest = f"{rows}{where(draft, rows.columns)}"
    rest += f" group by {commas(keys)}" if keys else ""
    return select(keys + draft.repeat(2, 4, shifted_sum), rest)
