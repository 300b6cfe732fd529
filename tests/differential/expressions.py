"""Values, conditions and aggregates over a scope, which is a list of Terms."""

from model import BOOL, INT, TEXT, Term, commas

# Few values, so that comparisons and joins match often.
SMALL_VALUES = {
    INT: ("0", "1", "2", "3"),
    TEXT: ("'a'", "'b'", "'ab'", "''"),
    BOOL: ("true", "false"),
}
ORDERINGS = ("<", "<=", ">", ">=")
# An optimizer may think that these can move below any step.
TESTS_OF_NO_COLUMN = (
    "1 = 2",
    "nullif(1, 1) = 1",
    "(select false)",
    "(select count(*) from threads) < 0",
    "(select count(*) from samples) > 0",
    "exists (select 1 from samples where sample_id < 0)",
)
CONVERSIONS = {
    (TEXT, INT): "length({})",
    (BOOL, INT): "cast({} as bigint)",
    (INT, TEXT): "cast({} as text)",
    (BOOL, TEXT): "cast({} as text)",
    (INT, BOOL): "({} > 1)",
    (TEXT, BOOL): "({} > 'a')",
}


def any_kind(draft):
    return draft.one(INT, INT, INT, TEXT, BOOL)


def constant(draft, like):
    return draft.one(*(like.likely or SMALL_VALUES[like.kind]))


def column(draft, scope, kind):
    if fitting := [term for term in scope if term.kind == kind]:
        return draft.one(*fitting)
    other = draft.one(*scope)
    return Term(CONVERSIONS[other.kind, kind].format(other), kind)


def partner(draft, scope, term):
    """A column to compare with `term`, if possible one that shares values with it."""
    alike = [
        other
        for other in scope
        if other.kind == term.kind and set(other.likely) & set(term.likely)
    ]
    return draft.one(*alike) if alike else column(draft, scope, term.kind)


def operand(draft, scope, like):
    return partner(draft, scope, like) if draft.odds(35) else constant(draft, like)


def value(draft, scope, kind=None):
    """Never a bare constant, which GROUP BY and ORDER BY would read as a position."""
    term = column(draft, scope, kind) if kind else draft.one(*scope)
    if draft.odds(60):
        return term
    other = operand(draft, scope, term)
    spellings = [
        f"coalesce({term}, {other})",
        f"nullif({term}, {other})",
        f"case when {test(draft, scope)} then {term} end",
        f"case when {test(draft, scope)} then {other} else {term} end",
    ]
    if term.kind == INT:
        spellings += [
            f"({term} {draft.one('+', '-')} {other})",
            f"({term} {draft.one('%', '/', '*')} {draft.one(2, 3)})",
            f"{draft.one('least', 'greatest')}({term}, {other})",
            f"(-{term})",
        ]
    elif term.kind == TEXT:
        spellings += [f"({term} || {other})", f"substr({term}, 1, 1)"]
    else:
        spellings += [f"({test(draft, scope)})"] * 2
    return term.spelled(draft.one(*spellings))


def values(draft, scope, most=3):
    return draft.repeat(1, most, lambda: value(draft, scope))


def in_list(draft, scope, term):
    members = draft.repeat(1, draft.one(2, 3, 6), lambda: constant(draft, term))
    if draft.odds(30):
        members.append("null")
    if draft.odds(20):
        members.append(partner(draft, scope, term))
    draft.random.shuffle(members)
    return f"{term} {draft.one('in', 'not in')} ({commas(members)})"


def distinctness(draft, scope, term):
    other = "null" if draft.odds(10) else operand(draft, scope, term)
    if term.kind == INT and draft.odds(20):
        other = f"{other} + 1"
    return f"{term} is {draft.optional(50, 'not ')}distinct from {other}"


def test(draft, scope, term=None):
    """A condition without AND, OR or parentheses around it."""
    term = term or draft.one(*scope)
    other, negation = operand(draft, scope, term), draft.optional(50, "not ")
    spellings = [
        f"{term} {draft.one('=', '<>')} {other}",
        f"{term} {draft.one(*ORDERINGS)} {other}",
        f"{term} is {negation}null",
        in_list(draft, scope, term),
        distinctness(draft, scope, term),
    ]
    if term.kind == INT:
        spellings.append(
            f"{term} {negation}between {constant(draft, term)} and {other}"
        )
    elif term.kind == TEXT:
        pattern = draft.one("a%", "%e%", "_", "%")
        spellings.append(f"{term} {negation}like '{pattern}'")
    else:
        spellings += [term.sql, f"{term} is {negation}{draft.one('true', 'false')}"]
    return draft.one(*spellings)


def disguised(draft, sql):
    """The condition as it is, or in a wrapping that a match on syntax would miss."""
    if draft.odds(55):
        return sql
    truth = draft.one("true", "false", "null")
    return draft.one(
        f"({sql})",
        f"(({sql}))",
        f"not {sql}",
        f"not ({sql})",
        f"not (({sql}))",
        f"not (not ({sql}))",
        f"({sql}) is {truth}",
        f"({sql}) is not {truth}",
        f"({sql}) = {draft.one('true', 'false')}",
        f"coalesce({sql}, {draft.one('true', 'false')})",
        f"case when {sql} then false else true end",
    )


def connected(draft, tests):
    """Joins conditions by AND and OR, often leaving the grouping to precedence."""
    if len(tests) == 1:
        return disguised(draft, tests[0])
    cut = draft.random.randrange(1, len(tests))
    left, right = connected(draft, tests[:cut]), connected(draft, tests[cut:])
    return disguised(draft, f"{left} {draft.one('and', 'or')} {right}")


def condition(draft, scope):
    tests = draft.repeat(1, 2, lambda: test(draft, scope))
    if draft.odds(10):
        tests[0] = draft.one(*TESTS_OF_NO_COLUMN)
    return connected(draft, tests)


def where(draft, scope, percent=35):
    return draft.optional(percent, f" where {condition(draft, scope)}")


def link(draft, left, right):
    """A comparison between two scopes."""
    term = column(draft, left, draft.one(INT, INT, INT, TEXT))
    sides = [term, partner(draft, right, term)]
    draft.random.shuffle(sides)
    operator = "="
    if draft.odds(35):
        operator = draft.one(
            *ORDERINGS, "<>", "is not distinct from", "is distinct from"
        )
    return f"{sides[0]} {operator} {sides[1]}"


def aggregate(draft, scope, kind=None, may_be_distinct=True):
    kind = kind or draft.one(INT, INT, any_kind(draft))
    term = value(draft, scope, kind)
    distinct = draft.optional(20 if may_be_distinct else 0, "distinct ")
    calls = [term.spelled(f"{draft.one('min', 'max')}({term})")]
    if kind == INT:
        calls += [
            Term("count(*)", INT),
            Term(f"count({distinct}{value(draft, scope)})", INT),
            Term(f"sum({distinct}{term})", INT),
        ]
    call = draft.one(*calls)
    only = draft.optional(15, f" filter (where {test(draft, scope)})")
    return call.spelled(f"{call}{only}")


def sort_keys(draft, terms):
    return commas(
        f"{term}{draft.one('', '', ' asc', ' desc', ' desc')}"
        f"{draft.one('', '', ' nulls first', ' nulls last')}"
        for term in terms
    )


def total_order(draft, terms):
    """Only equal rows tie under it, so their order cannot show."""
    keys = list(terms)
    if draft.odds(50):
        draft.random.shuffle(keys)
    return f"order by {sort_keys(draft, keys)}"


def limit(draft):
    offset = draft.optional(25, f" offset {draft.one(1, 2)}")
    return f"limit {draft.one(1, 2, 3, 8)}{offset}"
