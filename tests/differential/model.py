"""What the parts of the generator hand to each other."""

import random
from dataclasses import dataclass, replace

INT, TEXT, BOOL, ADDRESS, LIST = "int", "text", "bool", "address", "list"


@dataclass(frozen=True)
class Term:
    """An expression that is safe as an operand, and literals that it may well equal."""

    sql: str
    kind: str
    likely: tuple = ()

    def __str__(self):
        return self.sql

    def spelled(self, sql):
        return replace(self, sql=sql)


@dataclass(frozen=True)
class Rows:
    """A select, or what follows FROM, with the names by which its columns are read."""

    sql: str
    columns: list

    def __str__(self):
        return self.sql


@dataclass(frozen=True)
class Statement:
    family: str
    sql: str
    duck_sql: str
    is_ordered: bool


class Draft:
    """The dice, the names, the macros and the WITH clause of one statement."""

    def __init__(self, seed, tables, nestable):
        self.random = random.Random(seed)
        self.tables = tables
        self.nestable = nestable
        self.nesting = 0
        self.ctes = []
        self.macros = []
        self.duck_spellings = {}
        self.names_given = 0

    def one(self, *choices):
        return self.random.choice(choices)

    def several(self, choices, least, most):
        count = min(len(choices), self.random.randint(least, most))
        return self.random.sample(choices, count)

    def repeat(self, least, most, make):
        return [make() for _ in range(self.random.randint(least, most))]

    def odds(self, percent):
        return self.random.randrange(100) < percent

    def optional(self, percent, sql):
        return sql if self.odds(percent) else ""

    def name(self, prefix):
        self.names_given += 1
        return f"{prefix}{self.names_given}"

    def only_ours(self, call, in_duckdb):
        """A call that DuckDB must be asked in other words."""
        self.duck_spellings[call] = in_duckdb
        return call

    def for_duckdb(self, sql):
        # The later calls may contain the earlier ones.
        for call, in_duckdb in reversed(self.duck_spellings.items()):
            sql = sql.replace(call, in_duckdb)
        return sql


def commas(parts):
    return ", ".join(map(str, parts))


def unique(terms):
    return list({term.sql: term for term in terms}.values())


def with_clause(ctes):
    return f"with {commas(ctes)} " if ctes else ""


def select(terms, rest, is_distinct=False):
    columns = [term.spelled(f"c{place}") for place, term in enumerate(terms)]
    shown = commas(f"{term} as {column}" for term, column in zip(terms, columns))
    keyword = "select distinct" if is_distinct else "select"
    return Rows(f"{keyword} {shown} from {rest}", columns)
