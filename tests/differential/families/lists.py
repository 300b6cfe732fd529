"""Unnest above rows that were unique, and the length of lists."""

from expressions import aggregate, column, constant, test, where
from model import INT, LIST, TEXT, Term, commas, select
from sources import derived, join, small, table

from families.windows import peer_call


def samples_with_stack(draft):
    rows = table(draft, "samples")
    stack = next(c for c in draft.tables["samples"].columns if c.kind == LIST)
    alias = rows.columns[0].sql.partition(".")[0]
    return rows, stack.spelled(f"{alias}.{stack}")


def made_unique(draft, keys, rest):
    if draft.odds(40):
        return derived(draft, select(keys, rest, is_distinct=True))
    return derived(draft, select(keys, f"{rest} group by {commas(keys)}"))


def unique_rows_with_list(draft):
    """A table, its columns other than lists, a list, and a Term like its elements."""
    if draft.odds(35):
        rows, stack = samples_with_stack(draft)
        keys = [*draft.several(rows.columns, 1, 2), stack]
        rows = made_unique(draft, keys, f"{rows}{where(draft, rows.columns, 20)}")
        *keys, stack = rows.columns
        return rows, keys, stack, Term("", TEXT, stack.likely)
    rows = small(draft)
    keys = draft.several(rows.columns, 1, 2)
    element = column(draft, rows.columns, draft.one(INT, INT, TEXT))
    if draft.odds(35):
        gathered = Term(f"array_agg({element})", LIST)
        query = select([*keys, gathered], f"{rows} group by {commas(keys)}")
        rows = derived(draft, query)
        return rows, rows.columns[:-1], rows.columns[-1], element
    rows = made_unique(draft, keys, rows)
    element = column(draft, rows.columns, element.kind)
    members = draft.repeat(2, 3, lambda: draft.one(constant(draft, element), element))
    members += ["null"] if draft.odds(20) else []
    return rows, rows.columns, f"[{commas(members)}]", element


def unnest(draft):
    rows, keys, items, element = unique_rows_with_list(draft)
    shown = [*keys, element.spelled(f"unnest({items})")]
    rows = derived(draft, select(shown, rows, is_distinct=draft.odds(15)))
    if draft.odds(25):
        rows = join(draft, rows, small(draft))
    elif draft.odds(15):
        rows = derived(draft, select(rows.columns, rows))
    scope = rows.columns
    keys = draft.one(
        scope[: len(keys)], scope[: len(shown)], draft.several(scope, 1, 3)
    )
    rest = f"{rows}{where(draft, scope, 25)}"
    shape = draft.one("plain", "distinct", "grouped", "grouped", "window")
    if shape == "grouped":
        shown = [*draft.several(keys, 0, 3), aggregate(draft, scope)]
        query = select(shown, f"{rest} group by {commas(keys)}")
    elif shape == "window":
        query = select([*keys, peer_call(draft, scope)], rest)
    else:
        query = select(keys, rest, is_distinct=shape == "distinct")
    if draft.odds(30):
        return select([Term("count(*)", INT)], derived(draft, query))
    return query


def list_length(draft):
    rows, stack = samples_with_stack(draft)
    scope = rows.columns
    if draft.odds(30):
        rows = derived(draft, select([*draft.several(scope, 2, 3), stack], rows))
        *scope, stack = rows.columns
    items = draft.one(
        stack,
        f"({stack})",
        f"coalesce({stack}, ['a'])",
        f"array_slice({stack}, 1, 2)",
        f"array_append(coalesce({stack}, ['a']), 'b')",
        f"case when {test(draft, scope)} then {stack} else ['a', 'bc'] end",
    )
    length = Term(f"length({items})", INT, ("1", "2", "3", "4", "5", "20"))
    shape = draft.one("shown", "filter", "key", "total")
    if shape == "filter":
        rest = f"{rows} where {test(draft, scope, length)}"
        return select(draft.several(scope, 1, 2), rest)
    if shape == "key":
        return select([length, Term("count(*)", INT)], f"{rows} group by {length}")
    if shape == "total":
        return select([aggregate(draft, [length], INT)], rows)
    return select([draft.one(*scope), length], f"{rows}{where(draft, scope)}")
