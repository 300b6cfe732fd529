"""Other libraries' data frames, on their way in."""

import sys
from typing import Any, Protocol


class Frame(Protocol):
    """A data frame of pandas, Polars, pyarrow, DuckDB or any other library that offers the Arrow C stream."""

    def __arrow_c_stream__(self) -> object: ...


def stream_of(frame: Any) -> object:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(frame, polars.LazyFrame):
        frame = frame.collect()
    if any(library and isinstance(frame, library.Series) for library in (pandas, polars)):
        frame = frame.to_frame()
    if pandas and isinstance(frame, pandas.DataFrame):
        # Unnamed integers are the row numbers that filtering or sorting left. Any other index is data.
        is_numbering = frame.index.names == [None] and frame.index.dtype.kind in "iu"
        is_repeated = all(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=is_numbering or is_repeated)
    if polars and isinstance(frame, polars.DataFrame):
        # Polars exports a column of nothing but NULL in a form that Arrow refuses.
        frame = frame.cast({polars.Null: polars.String, polars.List(polars.Null): polars.List(polars.String)})
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"a {type(frame).__name__} offers no Arrow stream; give a data frame of pandas, Polars or pyarrow"
        )
    return frame.__arrow_c_stream__()
