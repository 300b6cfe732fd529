"""SQL over Linux perf.data recordings.

>>> db = perf_sql.open("perf.data")
>>> db.sql("select * from samples where tid = $tid", tid=42).to_pandas()
>>> db.query("c2c", by="remote").to_polars()
"""

from ._database import Database, open
from ._flame_graph import FlameGraph
from ._native import Error, __version__
from ._notes import Note
from ._results import Batch, Result

__all__ = ["Batch", "Database", "Error", "FlameGraph", "Note", "Result", "__version__", "open"]
