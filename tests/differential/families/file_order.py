"""Selects whose answer rests on the order of the file."""

from expressions import limit, values, where
from model import Rows, select
from sources import derived, table

from families.windows import by_position


def scan(draft):
    names = [name for name in ("samples", "frames", "records") if name in draft.tables]
    rows = table(draft, draft.one("samples", *names))
    if draft.odds(30):
        rest = f"{rows}{where(draft, rows.columns)}"
        rows = derived(draft, select(draft.several(rows.columns, 3, 5), rest))
    return Rows(f"{rows}{where(draft, rows.columns)}", rows.columns)


def windows_in_file_order(draft):
    rows = scan(draft)

    def unordered_call():
        call, extent = by_position(draft, rows.columns)
        return call.spelled(f"{call} over ({extent})")

    shown = [rows.columns[0], draft.one(*rows.columns)]
    query = select(shown + draft.repeat(1, 2, unordered_call), rows)
    if draft.odds(65):
        return query
    rows = derived(draft, query)
    return select(rows.columns, f"{rows}{where(draft, rows.columns, 80)}")


def scan_order(draft):
    rows = scan(draft)
    cut = draft.one("", f" {limit(draft)}", " limit 50 offset 100")
    return select([rows.columns[0], *values(draft, rows.columns)], f"{rows}{cut}")
