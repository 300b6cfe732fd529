import datetime
import decimal
import html
import re
import shutil

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from conftest import DEMO, HOTSPOTS

import perf_sql

DAY = datetime.timedelta(days=1)
NOON = datetime.datetime(2026, 1, 2, 12)
HOSTILE = "<img src=x onerror=alert(1)>$a$"
# Each expression, and the value that any reader must get.
VALUES = {
    "interval '1 day 2 seconds'": DAY + datetime.timedelta(seconds=2),
    "interval '1 month'": 30 * DAY,
    "[interval '1 day', null]": [DAY, None],
    "named_struct('a', [interval '1 day'], 'b', 'x')": {"a": [DAY], "b": "x"},
    "arrow_cast(86400, 'Duration(Second)')": DAY,
    "timestamp '2026-01-02 12:00:00' - timestamp '2026-01-01 12:00:00'": DAY,
    "arrow_cast(timestamp '2026-01-02 12:00:00', 'Timestamp(Second, None)')": NOON,
    "timestamp '2026-01-02 17:30:00' at time zone '+05:30'": NOON.replace(tzinfo=datetime.timezone.utc),
    "arrow_cast(date '2026-01-02', 'Date64')": NOON.date(),
    "arrow_cast('12:00:00', 'Time32(Second)')": NOON.time(),
    "'12:00:00.000000001'::time": NOON.time(),
    "1.5::decimal(10, 2)": decimal.Decimal("1.50"),
    "arrow_cast(15, 'Decimal256(20, 1)')": decimal.Decimal(15),
    "arrow_cast(15, 'Decimal256(70, 1)')": "15.0",
    "arrow_cast(1.5, 'Float16')": 1.5,
    "arrow_cast('a', 'Dictionary(Int32, Utf8)')": "a",
    "arrow_cast([1, 2], 'FixedSizeList(2, Int64)')": [1, 2],
    "arrow_cast([1, 2], 'ListView(Int64)')": [1, 2],
    "arrow_cast('a', 'BinaryView')": b"a",
    "0xffffffff81000001": 0xFFFFFFFF81000001,
    "null": None,
    "[]": [],
}


def test_other_libraries_take_a_result_directly(db):
    result = db.sql("select symbol, samples from hotspots")
    assert polars.DataFrame(result).rows() == HOTSPOTS
    assert [tuple(row.values()) for row in pyarrow.table(result).to_pylist()] == HOTSPOTS
    assert pyarrow.table(result).sort_by("symbol")["symbol"][0].as_py() == "generate"
    assert duckdb.sql("select * from result").fetchall() == HOTSPOTS
    assert list(result.to_pandas().itertuples(index=False, name=None)) == HOTSPOTS


def test_a_failure_crosses_the_stream(db):
    with pytest.raises(pyarrow.ArrowException, match="zero"):
        pyarrow.table(db.sql("select 1 / (value - 500_000) from range(1_000_000)"))
    with pytest.raises(TypeError, match="to_pandas"):
        pandas.DataFrame(db.query("hotspots"))


def test_batches_come_before_the_end(db):
    batch = next(iter(db.sql("select value from range(1_000_000_000_000_000)")))
    assert pyarrow.record_batch(batch).num_rows == len(batch.to_polars()) == len(batch) > 0
    assert sum(batch.num_rows for batch in db.sql("from range(100_000)")) == 100_000


def test_batches_are_not_copied(db):
    db.sql("create table numbers as from range(1000)")
    first, second = (pyarrow.table(db.sql("from numbers"))["value"].chunk(0) for _ in range(2))
    assert first.buffers()[1].address == second.buffers()[1].address


def test_integers_stay_exact_in_pandas(db, tmp_path):
    address, time = 0xFFFFFFFF81000001, 2**60 + 1
    result = db.sql(f"select *, [a, null] as l from (values ({address}, {time}, true), (null, null, null)) t(a, t, f)")
    result.write(tmp_path / "rows.parquet")
    result.write(tmp_path / "rows.arrow")
    assert list(result.to_pandas()["l"][0]) == [address, None]
    for frame in (
        result.to_pandas(),
        pandas.read_parquet(tmp_path / "rows.parquet"),
        pandas.read_feather(tmp_path / "rows.arrow"),
    ):
        assert [str(kind) for kind in frame.dtypes[:3]] == ["UInt64", "Int64", "boolean"]
        assert (int(frame.a[0]), int(frame.t[0]), frame.a[1] is pandas.NA) == (address, time, True)


@pytest.mark.parametrize(("expression", "value"), VALUES.items(), ids=list(VALUES))
def test_every_type_survives(db, tmp_path, expression, value):
    result, parquet, arrow = db.sql(f"select {expression} as v"), tmp_path / "v.parquet", tmp_path / "v.arrow"
    result.write(parquet)
    result.write(arrow)
    for frame in (result.to_polars(), polars.DataFrame(result), polars.read_parquet(parquet), polars.read_ipc(arrow)):
        assert frame.rows() == [(value,)]
    for table in (result.to_arrow(), pyarrow.parquet.read_table(parquet)):
        assert table.to_pylist() == [{"v": value}]
    if not getattr(value, "tzinfo", None):  # For a zone, DuckDB needs pytz.
        assert duckdb.sql("from result").fetchall() == [(value,)]
    assert len(result.to_pandas()) == len(result.rows()) == len(db.sql(f"from '{parquet}'").rows()) == 1


@pytest.mark.filterwarnings("ignore::perf_sql.Note")
def test_every_table_reaches_every_library(db):
    names = db.sql("select table_name from information_schema.tables where table_schema = 'public'").rows()
    assert len(names) > 30
    for (name,) in names:
        result = db.sql(f"from {name}")
        shape = db.sql(f"select count(*) from {name}").rows()[0][0], len(result.columns)
        assert result.to_polars().shape == result.to_pandas().shape == shape


def test_columns_of_one_name_are_all_kept(db):
    assert db.sql("select a.*, b.* from (select 1 as n) a, (select 2 as n) b").to_polars().to_dicts() == [
        {"n": 1, "n_2": 2}
    ]


def test_a_failed_write_destroys_nothing(db, tmp_path):
    kept, recording = tmp_path / "kept.csv", shutil.copy(DEMO, tmp_path / "recording.csv")
    db.sql("select '=1' as formula").write(kept)
    with pytest.raises(perf_sql.Error, match="zero"):
        db.sql("select 1 / (pid - pid) from samples").write(kept)
    with pytest.raises(perf_sql.Error, match="never overwrites"):
        db.sql("select 1").write(recording)
    assert kept.read_text() == "formula\n'=1\n"
    assert sorted(tmp_path.iterdir()) == [kept, recording]


def test_a_table_has_units_and_keeps_names_as_text(db):
    result = db.sql(f'select $name as "{HOSTILE}", 0xffffffff81000000 as a, period from samples', name=HOSTILE)
    page = result._repr_html_()
    cells = [html.unescape(cell) for cell in re.findall("<t[hd] .*?>(.*?)</t[hd]>", page)]
    assert cells[:6] == [HOSTILE, "a", "period", HOSTILE, "0xffffffff81000000", "1.001 ms"]
    assert "<img" not in page and "more follow" in page and len(cells) == 3 * 51
    assert "1.001 ms" in repr(result) and "More rows" in repr(result)
    assert "more" not in db.sql("from range(50)")._repr_html_()


def test_a_flame_graph_is_that_of_the_file(db, tmp_path):
    db.query("folded").write(tmp_path / "flame.svg")
    assert db.query("folded").flame_graph().svg == (tmp_path / "flame.svg").read_text()
    with pytest.raises(perf_sql.Error, match="stack"):
        db.sql("select 1").flame_graph()
