"""Addresses that meet signed numbers in CASE, COALESCE and UNION.

DuckDB widens the two to 128 bits, where perf-sql makes the signed one unsigned and
wraps. They agree while every value is positive, and no result leaves 64 bits.
"""

from expressions import ORDERINGS, test, where
from model import ADDRESS, BOOL, INT, Rows, Term, commas, select
from sources import aliased, derived

KERNEL_ADDRESS = 0xFFFFFFFF81000123
STEPS = (
    "{} / 64 * 64",
    "{} & 4095",
    "{} & -64",
    "{} & ~4095",
    "{} | 7",
    "{} % 4096",
    "{} >> 12",
    "{} + -1",
    "{} - 1",
    "{} + 1",
)


def scan(draft):
    """A table, one of its addresses, and a positive signed number."""
    names = [name for name in ("samples", "frames", "mmaps") if name in draft.tables]
    chosen = draft.tables[draft.one(*names)]
    rows = aliased(draft, chosen.name, chosen.columns)
    named = list(zip(chosen.columns, rows.columns))

    def positive(kind):
        return [t for c, t in named if c.kind == kind and c.sql in chosen.positive]

    plain = [term for term in rows.columns if term.kind in (INT, BOOL)]
    # Where every column of addresses holds a 0, setting a bit makes one positive.
    fallback = next(t.spelled(f"({t} | 1)") for t in rows.columns if t.kind == ADDRESS)
    address = draft.one(*positive(ADDRESS) or [fallback])
    number = draft.one(*positive(INT), Term("1", INT), Term("4096", INT))
    return Rows(rows.sql, plain), address, number


def mixed_in_expression(draft):
    rows, address, number = scan(draft)
    choice = test(draft, rows.columns)
    pair = [address if draft.odds(85) else KERNEL_ADDRESS, number]
    draft.random.shuffle(pair)
    first, second = pair
    mixed = address.spelled(
        draft.one(
            f"case when {choice} then {first} else {second} end",
            f"(case when {choice} then {first} else {second} end)",
            f"coalesce({first}, {second})",
            f"coalesce(case when {choice} then {first} end, {second})",
            f"{draft.one('least', 'greatest')}({commas(pair)})",
        )
    )
    rest = f"{rows}{where(draft, rows.columns, 20)}"
    if draft.odds(65):
        return rest, mixed
    rows = derived(draft, select([mixed], rest))
    return rows.sql, rows.columns[0]


def mixed_in_union(draft):
    (first, address, _), (second, _, number) = scan(draft), scan(draft)
    branches = [select([address], first), select([number], second)]
    columns = branches[0].columns
    draft.random.shuffle(branches)
    sql = f"{branches[0]} {draft.one('union', 'union all')} {branches[1]}"
    rows = derived(draft, Rows(sql, columns))
    return rows.sql, rows.columns[0]


def addresses(draft):
    mix = mixed_in_union if draft.odds(33) else mixed_in_expression
    rest, mixed = mix(draft)
    result = mixed.spelled(f"({draft.one(*STEPS, '{}').format(mixed)})")
    shape = draft.one("shown", "extremes", "key", "compared")
    if shape == "extremes":
        return select([result.spelled(f"{f}({result})") for f in ("min", "max")], rest)
    if shape == "compared":
        bound = draft.one(*mixed.likely, 4096, KERNEL_ADDRESS)
        result = Term(f"({result} {draft.one('=', *ORDERINGS)} {bound})", BOOL)
    if shape == "shown":
        return select([result], rest, is_distinct=draft.odds(50))
    return select([result, Term("count(*)", INT)], f"{rest} group by 1")
