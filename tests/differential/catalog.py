"""The recording's tables, as the generator sees them."""

from dataclasses import dataclass

from model import ADDRESS, BOOL, INT, LIST, TEXT, Term

# No column holds clock times, whose sums overflow.
COLUMNS = {
    "samples": "sample_id elapsed period pid tid cpu symbol_offset source_line event "
    "comm mode dso symbol source_file exact_ip stack_truncated ip dso_address stack",
    "frames": "sample_id period depth call_depth tid source_line comm dso symbol "
    "inlined leaf repeated ip",
    "threads": "thread_id parent_thread_id pid tid depth comm",
    "mmaps": "pid tid prot dso start_addr end_addr",
    "records": "type_id size pid tid cpu type event",
}
KINDS = {
    "BIGINT": INT,
    "VARCHAR": TEXT,
    "BOOLEAN": BOOL,
    "UBIGINT": ADDRESS,
    "VARCHAR[]": LIST,
}
LIKELY_VALUES = 6


@dataclass(frozen=True)
class Table:
    name: str
    columns: list
    row_count: int
    # The numbers and addresses without a value below 1.
    positive: frozenset


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return f"({value})" if str(value).startswith("-") else str(value).lower()


def likely_values(ask, table, column, kind):
    value = f"unnest({column})" if kind == LIST else column
    found = ask(
        f"select v from (select {value} as v from {table}) where v is not null "
        f"group by v order by count(*) desc, hash(v) limit {LIKELY_VALUES}"
    )
    return tuple(literal(value) for (value,) in found)


def describe(ask, name):
    columns, positive = [], set()
    for column, sql_type, *_ in ask(f"describe {name}"):
        kind = KINDS[sql_type]
        columns.append(Term(column, kind, likely_values(ask, name, column, kind)))
        if (
            kind in (INT, ADDRESS)
            and ask(f"select min({column}) > 0 from {name}")[0][0]
        ):
            positive.add(column)
    row_count = ask(f"select count(*) from {name}")[0][0]
    return Table(name, columns, row_count, frozenset(positive))


def tables_with_rows(ask):
    tables = (describe(ask, name) for name in COLUMNS)
    return {table.name: table for table in tables if table.row_count}
