"""The rows of a statement, and their ways into other libraries."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from . import _native
from ._flame_graph import FlameGraph
from ._notes import tell

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 50


def _library(name: str, method: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as missing:
        raise ModuleNotFoundError(f"{method} needs {name}: pip install {name}", name=name) from missing


class _Views:
    """A stream whose text stays as the engine holds it, which is also how Polars does."""

    def __init__(self, batches: _native.Batches) -> None:
        self._batches = batches

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches.stream(keeps_views=True)


class _Table:
    """What whole results and their batches have in common."""

    def _whole(self) -> Batch:
        raise NotImplementedError

    def rows(self) -> list[tuple[Any, ...]]:
        """The rows as plain Python values."""
        return self._whole()._batches.rows()

    def to_arrow(self) -> pyarrow.Table:
        table: pyarrow.Table = _library("pyarrow", "to_arrow").RecordBatchReader.from_stream(self._whole()).read_all()
        return table

    def to_polars(self) -> polars.DataFrame:
        frame: polars.DataFrame = _library("polars", "to_polars").DataFrame(_Views(self._whole()._batches))
        return frame

    def to_pandas(self) -> pandas.DataFrame:
        """Integers and flags get the types of pandas that can be missing, so that they stay exact."""
        frames, arrow = _library("pandas", "to_pandas"), _library("pyarrow", "to_pandas")
        integers = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
        exact = {arrow.type_for_alias(name.lower()): frames.api.types.pandas_dtype(name) for name in integers}
        exact[arrow.bool_()] = frames.BooleanDtype()
        frame: pandas.DataFrame = self.to_arrow().to_pandas(types_mapper=exact.get, integer_object_nulls=True)
        return frame


class Batch(_Table):
    """Rows of a result that are in memory."""

    __module__ = "perf_sql"

    def __init__(self, batches: _native.Batches) -> None:
        self._batches = batches

    def _whole(self) -> Batch:
        return self

    @property
    def num_rows(self) -> int:
        return len(self._batches)

    def __len__(self) -> int:
        return self.num_rows

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._batches.stream(keeps_views=False)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._batches.array()

    def __repr__(self) -> str:
        return self._batches.text(SHOWN_ROWS)

    def _repr_html_(self) -> str:
        return self._batches.html(SHOWN_ROWS)


class Result(_Table):
    """A planned statement. It runs each time that its rows are read, and holds none of them."""

    __module__ = "perf_sql"

    def __init__(self, statement: _native.Statement) -> None:
        self._statement = statement

    def _whole(self) -> Batch:
        return Batch(self._statement.start(tell).read())

    @property
    def columns(self) -> list[str]:
        return self._statement.columns()

    def __iter__(self) -> Iterator[Batch]:
        """The rows in batches, as they are computed."""
        reader = self._statement.start(tell)
        while batches := reader.read(1):
            yield Batch(batches)

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        # pandas.DataFrame(result) would otherwise make a cell of each batch.
        raise TypeError("a result is no array; call its to_pandas()")

    def __arrow_c_schema__(self) -> object:
        return self._statement.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._statement.start(tell).stream()

    def write(self, path: str | os.PathLike[str], *, verbatim: bool = False) -> None:
        """Writes a file as the command's `-o` does, in the format of its extension."""
        self._statement.start(tell).write(os.path.expanduser(path), verbatim)

    def flame_graph(self) -> FlameGraph:
        """Draws a result that has stacks and their weights, such as that of `folded` or `wall_clock`."""
        return FlameGraph(self._statement.start(tell).flame_graph())

    def _head(self) -> Batch:
        return Batch(self._statement.start(tell).read(SHOWN_ROWS + 1))

    def __repr__(self) -> str:
        return repr(self._head()) if self.columns else "<a result without columns>"

    def _repr_html_(self) -> str:
        return self._head()._repr_html_() if self.columns else ""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """Both forms from one run."""
        if not self.columns:
            return {"text/plain": repr(self)}
        head = self._head()
        return {"text/plain": repr(head), "text/html": head._repr_html_()}
