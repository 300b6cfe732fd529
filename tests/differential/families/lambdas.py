"""Lambdas, comprehensions, slices and other functions of lists."""

from dataclasses import dataclass

from expressions import SMALL_VALUES, column, connected, constant, operand, test, value
from model import BOOL, INT, LIST, TEXT, Rows, Term, commas, select
from results import using_term
from sources import derived, join, small

from families.lists import samples_with_stack

PLACES = (1, 1, 2, 3, 30, 0, -1, -1, -2, -30)
FRAME_PATTERNS = ("^s", "^(sort|search)$", "ar", "e$", "^$", "b")


@dataclass(frozen=True)
class Items:
    """A list, and a Term like its items."""

    sql: str
    item: Term

    def __str__(self):
        return self.sql

    def term(self):
        return Term(self.sql, LIST)


def literal_list(draft, scope, item):
    members = [item, *draft.repeat(0, 3, lambda: operand(draft, scope, item))]
    members += ["null"] if draft.odds(20) else []
    draft.random.shuffle(members)
    return f"[{commas(members)}]"


def rows_with_list(draft):
    """A table, and a list of each row, which may be empty or NULL."""
    if draft.nesting == 0 and draft.odds(35):
        rows, stack = samples_with_stack(draft)
        return rows, Items(stack.sql, Term("", TEXT, stack.likely))
    rows = small(draft)
    item = column(draft, rows.columns, draft.one(INT, INT, TEXT))
    sql = literal_list(draft, rows.columns, item)
    if draft.odds(45):
        otherwise = draft.optional(50, " else []")
        sql = f"(case when {test(draft, rows.columns)} then {sql}{otherwise} end)"
    if draft.odds(30):
        return rows, Items(sql, item)
    rows = derived(draft, select([*rows.columns, Term(sql, LIST)], rows))
    *scope, items = rows.columns
    return Rows(rows.sql, scope), Items(items.sql, item)


def parameters(draft, items, may_count=True):
    own = [items.item.spelled(draft.name("x"))]
    if may_count and draft.odds(30):
        own.append(Term(draft.name("i"), INT, SMALL_VALUES[INT]))
    return own


def function(draft, own, body):
    if draft.odds(50):
        return f"lambda {commas(own)}: {body}"
    return f"{own[0]} -> {body}" if len(own) == 1 else f"({commas(own)}) -> {body}"


def predicate(draft, scope, own, items):
    scope = scope + own
    tests = draft.repeat(1, 2, lambda: test(draft, scope, draft.one(*own)))
    if draft.odds(12):
        tests[0] = test(draft, scope, scalar_of(draft, scope, items))
    return connected(draft, tests)


def mapping(draft, scope, own, items):
    if draft.odds(12):
        return scalar_of(draft, scope + own, items)
    return value(draft, own * len(scope) + scope)


def bounds(draft):
    """What stands in the brackets of a slice."""
    return ":".join(draft.optional(65, str(draft.one(*PLACES))) for _ in range(2))


def reshaped(draft, scope, items):
    own = parameters(draft, items)
    shape = draft.one("filter", "filter", "transform", "comprehension", "slice")
    if shape == "slice":
        return Items(f"{items}[{bounds(draft)}]", items.item)
    if shape == "filter":
        keep = function(draft, own, predicate(draft, scope, own, items))
        return Items(f"list_filter({items}, {keep})", items.item)
    item = mapping(draft, scope, own, items)
    if shape == "transform":
        return Items(f"list_transform({items}, {function(draft, own, item)})", item)
    keep = f" if {predicate(draft, scope, own, items)}" if draft.odds(60) else ""
    return Items(f"[{item} for {commas(own)} in {items}{keep}]", item)


def any_of(verdicts):
    """SQL's ANY over a list of booleans."""
    ranks = (
        f"[case v when true then 2 when false then 0 else 1 end for v in {verdicts}]"
    )
    best = f"list_max({ranks} || [0])"
    return f"(case when {ranks} is not null then nullif({best}, 1) = 2 end)"


def any_match(draft, scope, items):
    own = parameters(draft, items, may_count=False)
    holds = function(draft, own, predicate(draft, scope, own, items))
    verdicts = f"list_transform({items}, {holds})"
    return draft.only_ours(f"any_match({items}, {holds})", any_of(verdicts))


def stack_matches(draft, items):
    pattern = draft.one(*FRAME_PATTERNS)
    found = f"list_filter({items}, lambda f: regexp_matches(f, '{pattern}'))"
    return draft.only_ours(
        f"stack_matches({items}, '{pattern}')", f"(len({found}) > 0)"
    )


def scalar_of(draft, scope, items):
    if draft.odds(50):
        items = reshaped(draft, scope, items)
    shape = draft.one("length", "item", "overlap", "any", "matches")
    if shape == "length":
        return Term(f"len({items})", INT, SMALL_VALUES[INT])
    if shape == "item":
        place = draft.one(*PLACES, column(draft, scope, INT))
        return items.item.spelled(f"{items}[{place}]")
    if shape == "overlap":
        others = draft.repeat(1, 2, lambda: constant(draft, items.item))
        return Term(f"({items} && [{commas(others)}])", BOOL)
    if shape == "matches" and items.item.kind == TEXT:
        return Term(stack_matches(draft, items), BOOL)
    return Term(any_match(draft, scope, items), BOOL)


def lambdas(draft):
    rows, items = rows_with_list(draft)
    if draft.odds(15):
        rows = join(draft, rows, small(draft))
    if draft.odds(60):
        return using_term(draft, rows, scalar_of(draft, rows.columns, items))
    for _ in range(draft.one(1, 1, 2)):
        items = reshaped(draft, rows.columns, items)
    return select([*draft.several(rows.columns, 1, 2), items.term()], rows)
