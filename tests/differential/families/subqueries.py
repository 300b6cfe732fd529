"""IN, ANY, ALL, EXISTS, scalar subqueries and LATERAL."""

from expressions import (
    ORDERINGS,
    aggregate,
    column,
    condition,
    connected,
    constant,
    limit,
    link,
    partner,
    sort_keys,
    test,
    value,
    where,
)
from model import INT, TEXT, Rows, Term, commas, select
from sources import aliased, single, small

from families.conditions import placed
from families.windows import peer_call


def filtered(draft, outer, may_nest):
    """A table and its WHERE, which refers to the outer row if there is one."""
    rows = small(draft)
    tests = [link(draft, rows.columns, outer)] if outer else []
    if outer and draft.odds(20):
        tests.append(draft.one(link(draft, rows.columns, outer), test(draft, outer)))
    if draft.odds(25):
        tests.append(condition(draft, rows.columns))
    if may_nest and draft.odds(12):
        scope = rows.columns + (outer if draft.odds(35) else [])
        make = draft.one(quantified_test, scalar_test)
        tests.append(make(draft, scope, may_nest=False))
    if not tests:
        return Rows(f"{rows}{draft.optional(10, ' where false')}", rows.columns)
    sql = " and ".join(tests) if draft.odds(75) else connected(draft, tests)
    return Rows(f"{rows} where {sql}", rows.columns)


def inline(draft, query):
    return aliased(draft, f"({query})", query.columns)


def many_rows(draft, outer, kind, may_nest=True):
    """A select of one column."""
    rows = filtered(draft, outer, may_nest)
    term = value(draft, rows.columns + (outer if draft.odds(8) else []), kind)
    query = select([term], rows, is_distinct=draft.odds(15))
    shape = draft.one(*["plain"] * 7, "top", "grouped", "total", "window", "set")
    if shape == "top":
        order = sort_keys(draft, query.columns)
        query = Rows(f"{query} order by {order} {limit(draft)}", query.columns)
    elif shape == "grouped":
        key = column(draft, rows.columns, kind)
        shown = draft.one(key, aggregate(draft, rows.columns, kind))
        having = draft.optional(30, f" having count(*) {draft.one('>', '=', '<=')} 1")
        query = select([shown], f"{rows} group by {key}{having}")
    elif shape == "total":
        query = select([aggregate(draft, rows.columns, kind)], rows)
    elif shape == "window":
        call = peer_call(draft, rows.columns, kind)
        if kind == INT and draft.odds(40):
            call = Term(f"row_number() over (order by {rows.columns[0]})", INT)
        query = select([call], rows)
    elif shape == "set":
        other = many_rows(draft, draft.one(outer, []), kind, may_nest=False)
        operator = draft.one("union", "union all", "intersect", "except")
        query = Rows(f"{query} {operator} ({other})", query.columns)
    if draft.odds(20):
        rows = inline(draft, query)
        query = select(rows.columns, f"{rows}{where(draft, rows.columns, 50)}")
    return query


def total_of_own_group(draft, outer, kind):
    rows = small(draft)
    key = column(draft, rows.columns, INT)
    wanted = partner(draft, outer, key) if outer else constant(draft, key)
    total = aggregate(draft, rows.columns, kind)
    return select([total], f"{rows} where {key} = {wanted} group by {key}")


def at_most_one_row(draft, outer, kind, may_nest=True):
    shape = draft.one(*["total"] * 4, "second total", "first", "group", "no table")
    if shape == "group":
        return total_of_own_group(draft, outer, kind)
    if shape == "no table":
        term = Term("c0", kind)
        keep = test(draft, outer) if outer else draft.one("true", "false", "1 = 2")
        return Rows(f"select {constant(draft, term)} as c0 where {keep}", [term])
    if shape == "total":
        rows = filtered(draft, outer, may_nest)
        total = aggregate(draft, rows.columns, kind)
        having = draft.optional(20, f" having {test(draft, [Term('count(*)', INT)])}")
        return select([value(draft, [total], kind)], f"{rows}{having}")
    rows = inline(draft, many_rows(draft, outer, kind, may_nest))
    if shape == "second total":
        return select([aggregate(draft, rows.columns, kind)], rows)
    order = sort_keys(draft, rows.columns)
    offset = draft.optional(20, " offset 1")
    return select(rows.columns, f"{rows} order by {order} limit 1{offset}")


def visible(draft, scope):
    """What a subquery may refer to: the outer row, or nothing."""
    return scope if draft.odds(55) else []


def quantified_test(draft, scope, may_nest=True):
    term = value(draft, scope, draft.one(INT, INT, INT, TEXT))
    query = many_rows(draft, visible(draft, scope), term.kind, may_nest)
    left = term if draft.odds(85) else draft.one(constant(draft, term), "null")
    operator = draft.one("=", "<>", *ORDERINGS)
    return draft.one(
        f"{left} in ({query})",
        f"{left} not in ({query})",
        f"{left} not in ({query})",
        f"{left} {operator} {draft.one('any', 'some')} ({query})",
        f"{left} {operator} all ({query})",
        f"exists ({query})",
        f"not exists ({query})",
    )


def scalar_term(draft, scope, may_nest=True):
    kind = draft.one(INT, INT, INT, TEXT)
    query = at_most_one_row(draft, visible(draft, scope), kind, may_nest)
    return query.columns[0].spelled(f"({query})")


def scalar_test(draft, scope, may_nest=True):
    return test(draft, scope, scalar_term(draft, scope, may_nest))


def among_others(draft, make):
    def mixed(scope):
        tests = [make(draft, scope) for _ in range(draft.one(1, 1, 1, 1, 2))]
        tests += [test(draft, scope)] if draft.odds(35) else []
        draft.random.shuffle(tests)
        return connected(draft, tests)

    return placed(draft, mixed)


def quantified(draft):
    return among_others(draft, quantified_test)


def scalar(draft):
    if draft.odds(45):
        return among_others(draft, scalar_test)
    rows = single(draft, percent_whole=15)
    scope, grouping = rows.columns, ""
    if draft.odds(15):
        scope = draft.several(scope, 1, 2)
        grouping = f" group by {commas(scope)}"
    terms = [
        value(draft, [scalar_term(draft, scope)]) for _ in range(draft.one(1, 1, 1, 2))
    ]
    return select(draft.several(scope, 1, 2) + terms, f"{rows}{grouping}")


def lateral(draft):
    left = small(draft)
    make = draft.one(many_rows, at_most_one_row)
    right = inline(draft, make(draft, left.columns, draft.one(INT, INT, TEXT)))
    both = left.columns + right.columns
    joined = draft.one(
        f"{left}, lateral {right}",
        f"{left} cross join lateral {right}",
        f"{left} left join lateral {right} on true",
        f"{left} join lateral {right} on {link(draft, left.columns, right.columns)}",
    )
    shown = draft.several(left.columns, 1, 3) + right.columns
    return select(shown, f"{joined}{where(draft, both, 25)}")
