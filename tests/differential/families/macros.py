"""Macros for values and for tables."""

from dataclasses import dataclass

from expressions import SMALL_VALUES, aggregate, any_kind, constant, link, test, value
from model import BOOL, Term, commas, select, with_clause
from results import shown_or_grouped, using_term
from sources import aliased, join, literal_rows, single, small, source


@dataclass(frozen=True)
class Macro:
    name: str
    required: list
    optional: list

    def call(self, draft, argument):
        given = [argument(parameter) for parameter in self.required]
        named = draft.several(self.optional, 0, len(self.optional))
        given += [f"{p} {draft.one(':=', '=>')} {argument(p)}" for p in named]
        return f"{self.name}({commas(given)})"


def new_macro(draft, prefix):
    def parameter():
        kind = any_kind(draft)
        return Term(draft.name("p"), kind, SMALL_VALUES[kind])

    required, optional = draft.repeat(1, 2, parameter), draft.repeat(0, 2, parameter)
    return Macro(draft.name(prefix), required, optional)


def define(draft, macro, body):
    defaults = [f"{p} := {constant(draft, p)}" for p in macro.optional]
    head = f"{macro.name}({commas(macro.required + defaults)})"
    draft.macros.append(f"create or replace macro {head} as {body}")


def scalar_call(draft, scope, may_nest=True):
    macro = new_macro(draft, "scalar")
    own = macro.required + macro.optional
    if may_nest and draft.odds(25):
        own = [*own, scalar_call(draft, own, may_nest=False)]
    body = value(draft, [value(draft, own), value(draft, own), own[-1]])
    # Without its brackets, it must still be one operand where it is called.
    if draft.odds(25):
        body = Term(test(draft, own), BOOL)
    define(draft, macro, body)
    return body.spelled(macro.call(draft, lambda p: value(draft, scope, p.kind)))


def subquery_call(draft, scope):
    macro, rows = new_macro(draft, "scalar"), literal_rows(draft)
    total = aggregate(draft, rows.columns)
    keep = link(draft, rows.columns, macro.required + macro.optional)
    define(draft, macro, f"({select([total], f'{rows} where {keep}')})")
    return total.spelled(macro.call(draft, lambda p: value(draft, scope, p.kind)))


def table_call(draft):
    macro = new_macro(draft, "table")
    own = macro.required + macro.optional
    # The body cannot see the WITH clause of the statement, so it gets its own.
    outer_ctes, draft.ctes = draft.ctes, []
    rows = single(draft)
    shown = [*draft.several(rows.columns, 2, 3), value(draft, own)]
    keep = draft.one(link(draft, rows.columns, own), test(draft, rows.columns + own))
    query = select(shown, f"{rows} where {keep}")
    define(draft, macro, f"table {with_clause(draft.ctes)}{query}")
    draft.ctes = outer_ctes
    return aliased(
        draft, macro.call(draft, lambda p: constant(draft, p)), query.columns
    )


def macros(draft):
    if draft.odds(35):
        rows = table_call(draft)
        if draft.odds(30):
            rows = join(draft, rows, small(draft))
        return shown_or_grouped(draft, rows, rows.columns[-1:])
    rows = source(draft)
    call = draft.one(scalar_call, scalar_call, scalar_call, subquery_call)
    return using_term(draft, rows, call(draft, rows.columns))
