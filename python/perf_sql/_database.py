"""Opening recordings, and statements over them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Literal

from . import _native
from ._frames import Frame, stream_of
from ._notes import tell
from ._results import Result
from ._values import parameters

Path = str | os.PathLike[str]


class Database:
    """Open recordings, with your views and tables. Several threads may use it at once."""

    __module__ = "perf_sql"

    def __init__(self, session: _native.Session) -> None:
        self._session = session

    def sql(self, text: str, /, **values: object) -> Result:
        """Runs the statements of `text`, and returns the last one's result. Each keyword is the value of a `$name`."""
        return self._result(self._session.prepare(text, parameters(values)))

    def query(self, name: str, /, **values: object) -> Result:
        """Returns the result of a saved query. The keywords are its parameters; `perf-sql --list` shows them."""
        return self._result(self._session.prepare_saved(name, parameters(values)))

    def register(self, name: str, frame: Frame) -> None:
        """Makes a copy of `frame` the table `name`, in place of any of your own with that name."""
        tell(self._session.register(name, stream_of(frame)))

    def _result(self, statement: _native.Statement) -> Result:
        tell(statement.notes())
        return Result(statement)


def open(
    *recordings: Path | Iterable[Path],
    symfs: Path | None = None,
    kallsyms: Path | None = None,
    vmlinux: Path | None = None,
    buildid_dir: Path | None = None,
    debuginfod: bool = False,
    source_map: Mapping[str, Path] | None = None,
    trust_sources: bool = False,
    disassembler_style: Literal["att", "intel"] = "att",
    queries: Path | Iterable[Path] = (),
    threads: int | None = None,
    memory_limit: int | str | None = None,
    strict: bool = False,
    workers: str | Iterable[str] = (),
    tls_ca: Path | None = None,
    token_file: Path | None = None,
) -> Database:
    """Opens recordings, archives, folders of them or patterns; by default `perf.data`.

    Each keyword is the command's flag of that name.
    """
    switches = {"debuginfod": debuginfod, "trust-sources": trust_sources, "strict": strict}
    settings = {"disassembler-style": disassembler_style, "threads": threads, "memory-limit": memory_limit}
    files = {
        "symfs": symfs,
        "kallsyms": kallsyms,
        "vmlinux": vmlinux,
        "buildid-dir": buildid_dir,
        "queries": queries,
        "tls-ca": tls_ca,
        "token-file": token_file,
    }
    flags = [f"--{name}" for name, is_on in switches.items() if is_on]
    flags += [f"--{name}={value}" for name, value in settings.items() if value is not None]
    # Files that queries read later must be found after a change of folder too.
    flags += [f"--{name}={os.path.abspath(path)}" for name, given in files.items() for path in _paths(given or ())]
    flags += [
        f"--source-map={os.fspath(old)}={os.path.abspath(os.path.expanduser(new))}"
        for old, new in (source_map or {}).items()
    ]
    flags += [f"--workers={worker}" for worker in _paths(workers)]
    paths = [path for given in recordings for path in _paths(given)]
    if recordings and not paths:
        raise _native.Error("the list of recordings is empty")
    session, notes = _native.Session.open([*flags, "--", *paths])
    tell(notes)
    return Database(session)


def _paths(given: Path | Iterable[Path]) -> list[str]:
    """With `~` spelled out, as a shell does it for the command."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [os.path.expanduser(path) for path in paths]
