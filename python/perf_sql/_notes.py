"""The command's notes and warnings, as Python's."""

import sys
import warnings


class Note(UserWarning):
    """Something that you should know about a recording or a result, such as lost samples."""

    __module__ = "perf_sql"


def tell(notes: list[str]) -> None:
    """Warns at the line that called into the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for note in notes:
        warnings.warn(note, Note, stacklevel=level)
