"""Functions that match, cut and format text, and two that choose and round."""

from expressions import SMALL_VALUES, column, operand, test, value
from model import BOOL, INT, LIST, TEXT, Term, commas, select
from results import using_term
from sources import source

from families.lambdas import PLACES, bounds

AFFIXES = ("'::'", "'a,b'", "'é'", "'12 '", "'A.'", "'*'")
# Each has two groups.
REGEXES = (
    "(a)(b)?",
    "^(.)(.*)$",
    r"(\w+)::(\w*)",
    r"(\d+)|(e)",
    "([a-m]*)(r|t)",
    "(a*)()",
)
GLOBS = ("*", "a*", "*e*", "?", "??*", "[a-m]*", "[!a]*", "*[bt]", "A*", "", "*.*")
SEPARATORS = ("::", ",", "a", "e", ".", "")
FORMATS = {
    INT: ("%d", "%5d", "%-5d|", "%05d", "%+d", "%,d"),
    TEXT: ("%s", "%6s", "%-6s|", "%.2s"),
}


def text(draft, scope):
    parts = [value(draft, scope, TEXT)]
    parts += draft.repeat(0, 2, lambda: draft.one(*AFFIXES, column(draft, scope, TEXT)))
    draft.random.shuffle(parts)
    return f"({' || '.join(map(str, parts))})" if len(parts) > 1 else parts[0]


def extraction(draft, name, subject):
    group = draft.one("", ", 0", ", 1", ", 2", ", 1, 'i'")
    return f"{name}({subject}, '{draft.one(*REGEXES)}'{group})"


def parts_of(draft, subject):
    return draft.one(
        extraction(draft, "regexp_extract_all", subject),
        f"string_split({subject}, '{draft.one(*SEPARATORS)}')",
    )


def printf(draft, scope):
    terms = draft.repeat(1, 3, lambda: value(draft, scope, draft.one(*FORMATS)))
    pattern = draft.one(" ", "", "%%").join(draft.one(*FORMATS[t.kind]) for t in terms)
    number = f"abs({column(draft, scope, INT)})"
    return draft.one(
        f"printf('{pattern}', {commas(terms)})",
        f"printf('{pattern} {draft.one('%x', '%08X', '%o')}', {commas([*terms, number])})",
        f"printf('{draft.one('%.2f', '%8.3f', '%e')}', cast({number} as double) / 4)",
    )


def time_bucket(draft, scope):
    time = f"({value(draft, scope, INT)} - {draft.one(0, 2)})"
    width = draft.one(1, 2, 3, 10, 50_000_000)
    floor = f"({time} - ({time} % {width} + {width}) % {width})"
    return Term(draft.only_ours(f"time_bucket({width}, {time})", floor), INT)


def scalar(draft, scope):
    subject, chosen = text(draft, scope), value(draft, scope)
    flags = draft.optional(25, ", 'i'")
    negation = draft.optional(40, "not ")
    choice = commas([test(draft, scope), chosen, operand(draft, scope, chosen)])
    return draft.one(
        Term(extraction(draft, "regexp_extract", subject), TEXT),
        Term(f"regexp_matches({subject}, '{draft.one(*REGEXES)}'{flags})", BOOL),
        Term(f"({subject} {negation}glob '{draft.one(*GLOBS)}')", BOOL),
        Term(f"({subject})[{bounds(draft)}]", TEXT),
        Term(f"({subject})[{draft.one(*PLACES)}]", TEXT),
        Term(f"{parts_of(draft, subject)}[{draft.one(*PLACES)}]", TEXT),
        Term(f"len({subject})", INT, SMALL_VALUES[INT]),
        Term(printf(draft, scope), TEXT),
        chosen.spelled(f"if({choice})"),
        time_bucket(draft, scope),
    )


def texts(draft):
    rows = source(draft)
    if draft.odds(40):
        return using_term(draft, rows, scalar(draft, rows.columns))
    shown = draft.repeat(1, 3, lambda: scalar(draft, rows.columns))
    if draft.odds(35):
        shown.append(Term(parts_of(draft, text(draft, rows.columns)), LIST))
    return select(shown, rows, is_distinct=draft.odds(20))
