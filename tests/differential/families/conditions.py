"""IN lists and IS DISTINCT FROM, wherever a condition may stand."""

from expressions import (
    aggregate,
    column,
    connected,
    distinctness,
    in_list,
    link,
    operand,
    test,
    value,
    values,
)
from model import BOOL, INT, Term, commas, select, unique
from sources import JOINS, single, small


def in_where(draft, make):
    rows = single(draft, percent_whole=20)
    shown = draft.several(rows.columns, 2, 4)
    return select(shown, f"{rows} where {make(rows.columns)}")


def in_select_list(draft, make):
    rows = single(draft, percent_whole=20)
    sql = make(rows.columns)
    verdict = draft.one(
        Term(sql, BOOL),
        Term(f"({sql})", BOOL),
        Term(f"case when {sql} then 1 else 0 end", INT),
        Term(f"case when {sql} then 1 when not ({sql}) then 2 end", INT),
    )
    return select([*draft.several(rows.columns, 1, 3), verdict], rows)


def in_aggregate(draft, make):
    rows = single(draft, percent_whole=20)
    sql = make(rows.columns)
    count = draft.one(
        f"count(*) filter (where {sql})",
        f"count({sql})",
        f"sum(case when {sql} then 1 else 0 end)",
    )
    return select([Term(count, INT)], rows)


def in_having(draft, make):
    rows = single(draft, percent_whole=20)
    keys = draft.several(rows.columns, 1, 2)
    total = aggregate(draft, rows.columns)
    having = make(keys)
    if draft.odds(40):
        having = connected(draft, [having, test(draft, [total])])
    return select([*keys, total], f"{rows} group by {commas(keys)} having {having}")


def in_on(draft, make):
    left, right = small(draft), small(draft)
    both = left.columns + right.columns
    on = make(draft.one(left.columns, right.columns, both))
    if draft.odds(70):
        on = f"{link(draft, left.columns, right.columns)} and {on}"
    return select(values(draft, both), f"{left} {draft.one(*JOINS)} {right} on {on}")


def placed(draft, make):
    """A select around the condition that `make` gives for a scope."""
    places = [in_where] * 4 + [in_select_list] * 3 + [in_aggregate, in_having, in_on]
    return draft.one(*places)(draft, make)


def distinct_from(draft):
    def make(scope):
        # Among booleans, a wrong parse is no type error, and so goes unnoticed.
        def term():
            return column(draft, scope, BOOL) if draft.odds(50) else value(draft, scope)

        tests = draft.repeat(1, 2, lambda: distinctness(draft, scope, term()))
        tests += draft.repeat(1, 2, lambda: test(draft, scope, term()))
        draft.random.shuffle(tests)
        return connected(draft, tests)

    return placed(draft, make)


def in_lists(draft):
    def make(scope):
        term = value(draft, scope)

        def chain():
            operator, connective = draft.one(("=", " or "), ("<>", " and "))
            others = draft.repeat(2, 4, lambda: operand(draft, scope, term))
            others += ["null"] if draft.odds(25) else []
            tests = unique(term.spelled(f"{term} {operator} {o}") for o in others)
            return f"({connective.join(map(str, tests))})"

        tests = draft.repeat(1, 3, lambda: in_list(draft, scope, term))
        if draft.odds(35):
            tests.append(chain())
        if draft.odds(25):
            tests.append(test(draft, scope, draft.one(term, None)))
        draft.random.shuffle(tests)
        if draft.odds(40):
            return draft.one(" and ", " or ").join(tests)
        return connected(draft, tests)

    return placed(draft, make)
