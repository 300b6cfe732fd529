"""USING and NATURAL in trees of joins."""

from dataclasses import dataclass

from expressions import SMALL_VALUES, aggregate, link, total_order, where
from model import INT, TEXT, Rows, Term, commas, select
from sources import JOINS, derived, literal_rows

from families.subqueries import quantified_test, scalar_term

KEYS = {"j": INT, "k": INT, "s": TEXT}


@dataclass(frozen=True)
class Tree:
    sql: str
    # Each is the name of exactly one column, merged or not.
    keys: list
    qualified: list
    is_join: bool = True

    def scope(self):
        bare = [Term(key, KEYS[key], SMALL_VALUES[KEYS[key]]) for key in self.keys]
        return bare * 3 + self.qualified

    def as_operand(self):
        return f"({self.sql})" if self.is_join else self.sql


def leaf(draft, keys):
    names = [*keys, draft.name("own")]
    draft.random.shuffle(names)
    rows = literal_rows(draft, [KEYS.get(name, INT) for name in names])
    shown = commas(f"{term} as {name}" for term, name in zip(rows.columns, names))
    columns = [term.spelled(name) for term, name in zip(rows.columns, names)]
    table = derived(draft, Rows(f"select {shown} from {rows}", columns))
    return Tree(table.sql, keys, table.columns, is_join=False)


def tree(draft, keys, size):
    """A join of `size` tables in which no key is ambiguous."""
    if size == 1:
        return leaf(draft, keys)
    shared = draft.several(keys, 1, 2) if draft.odds(75) else []
    left_keys, right_keys = list(shared), list(shared)
    for key in keys:
        if key not in shared:
            draft.one(left_keys, right_keys).append(key)
    right_size = 2 if size > 2 and draft.odds(30) else 1
    left = tree(draft, left_keys, size - right_size)
    right = tree(draft, right_keys, right_size)
    first = left.as_operand() if draft.odds(25) else left.sql
    second, kind = right.as_operand(), draft.one(*JOINS, "full outer join")
    if shared and draft.odds(25):
        sql = f"{first} natural {kind} {second}"
    elif shared:
        sql = f"{first} {kind} {second} using ({commas(shared)})"
    elif draft.odds(50):
        sql = f"{first} cross join {second}"
    else:
        sql = f"{first} {kind} {second} on {link(draft, left.scope(), right.scope())}"
    return Tree(sql, keys, left.qualified + right.qualified)


def using(draft):
    joined = tree(draft, draft.several(list(KEYS), 1, 3), draft.one(2, 2, 3, 3, 4))
    scope = joined.scope()
    keys = scope[: len(joined.keys)]
    rest = joined.as_operand() if draft.odds(20) else joined.sql
    if draft.odds(12):
        rest += f" where {quantified_test(draft, keys, may_nest=False)}"
    else:
        rest += where(draft, scope)
    shown = keys + draft.several(joined.qualified, 0, 3)
    shape = draft.one("plain", "plain", "plain", "grouped", "top", "subquery", "window")
    if shape == "grouped":
        total = aggregate(draft, scope)
        return select([*keys, total], f"{rest} group by {commas(keys)}")
    if shape == "top":
        # The keys are sorted by without being shown.
        own = draft.several(joined.qualified, 1, 2)
        top = select(own, f"{rest} {total_order(draft, keys + own)} limit 3")
        rows = derived(draft, top)
        return select(rows.columns, rows)
    if shape == "subquery":
        shown.append(scalar_term(draft, keys, may_nest=False))
    elif shape == "window":
        shown.append(Term(f"count(*) over (partition by {keys[0]})", INT))
    return select(shown, rest, is_distinct=draft.odds(10))
