import datetime
import math
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy
import pandas
import polars
import pyarrow
import pytest
from conftest import DEMO, EXAMPLES, HOTSPOTS

import perf_sql

COMMAND = Path(sys.executable).with_name("perf-sql")


def test_a_saved_query_takes_its_parameters(db):
    assert [row[1:4:2] for row in db.query("hotspots", comm="demo", pid=None).rows()] == HOTSPOTS
    assert db.sql("select sum(samples) from hotspots(comm => $name)", name="demo").rows() == [(228,)]
    with pytest.raises(perf_sql.Error, match="did you mean comm"):
        db.query("hotspots", com="demo")
    with pytest.raises(perf_sql.Error, match="did you mean comm"):
        db.sql("from hotspots", com="demo")
    with pytest.raises(perf_sql.Error, match="not a list"):
        db.query("hotspots", comm=["demo"])


@pytest.mark.parametrize(
    "value",
    [
        "42",
        "true",
        "1s",
        "'a'",
        "'); drop table x; --",
        "a\r\n\\",
        "",
        2**64 - 1,
        -(2**63),
        1e-300,
        math.inf,
        True,
        None,
        [1, None],
    ],
)
def test_a_value_arrives_as_it_is(db, value):
    [(arrived,)] = db.sql("select $text", text=value).rows()
    assert (arrived, type(arrived)) == (value, type(value))


def test_values_of_other_libraries(db):
    values = {
        "a": numpy.uint64(2**64 - 1),
        "b": pandas.Timedelta(1001, "ns"),
        "c": pandas.Series([1, None], dtype="Int64"),
    }
    assert db.sql("select $a, $b, $c", **values).rows() == [(2**64 - 1, 1001, [1, None])]
    by_delta, by_text = (
        db.query("hotspots", since=since).rows() for since in (datetime.timedelta(seconds=0.1), "100ms")
    )
    assert by_delta == by_text != db.query("hotspots").rows()
    for value in (object(), numpy.timedelta64(5, "ns")):
        with pytest.raises(TypeError, match="x is a"):
            db.sql("select $x", x=value)


def test_a_change_happens_once(db):
    made = db.sql("create table t(n int); insert into t values (1); insert into t values (2)")
    assert (made.rows(), made.columns) == ([], [])
    result = db.sql("select sum(n) from t")
    db.sql("drop table t")
    assert result.rows() == result.rows() == [(3,)]


@pytest.mark.parametrize("library", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_any_frame_joins_the_samples(db, library):
    db.register("Teams", library({"Symbol": ["other"], "team": ["none"]}))
    db.register("Teams", library({"Symbol": ["search", "sort", "serve"], "team": ["a", "a", "b"]}))
    joined = db.sql("select team, count(*) from samples join teams using (symbol) group by 1 order by 1")
    assert joined.rows() == [("a", 90), ("b", 8)]


def test_a_frames_times_are_nanoseconds(db):
    delay, sent = (
        datetime.timedelta(milliseconds=5),
        datetime.datetime(1970, 1, 1, 0, 0, 1, tzinfo=datetime.timezone.utc),
    )
    db.register("log", polars.DataFrame({"delay": [delay], "sent": [sent], "note": [None]}).lazy())
    sql = "select median(delay)::bigint, min(sent::bigint), min(note) from log where delay between 1ms and 10ms"
    assert db.sql(sql).rows() == [(5_000_000, 1_000_000_000, None)]


def test_an_index_that_holds_data_is_a_column(db):
    db.register("log", pandas.DataFrame({"id": [1, 2, 3], "n": [7, 8, 9]}).set_index("id"))
    assert db.sql("select id, n from log").rows() == [(1, 7), (2, 8), (3, 9)]


def test_a_change_of_folder_loses_nothing(monkeypatch, tmp_path):
    subprocess.run([COMMAND, DEMO, "--archive", tmp_path / "kept"], check=True)
    monkeypatch.chdir(tmp_path)
    archive = perf_sql.open("kept")
    monkeypatch.chdir(EXAMPLES)
    recording = perf_sql.open("demo.data")
    monkeypatch.chdir("/")
    for db in (archive, recording):
        assert db.sql("select symbol, samples from hotspots").rows() == HOTSPOTS


def test_a_frame_is_taken_as_it_is_now(db):
    frame = pandas.DataFrame({"n": [3, 1, 2], "kind": pandas.Categorical(["x", "y", "x"])}).sort_values("n")
    db.register("log", frame)
    frame.loc[0, "n"] = 99
    assert db.sql("from log").rows() == [(1, "y"), (2, "x"), (3, "x")]
    db.sql("create view total as select sum(n) from log")
    numbers = numpy.arange(3)
    with pytest.warns(perf_sql.Note, match="view total keeps"):
        db.register("log", pyarrow.table({"n": numbers}))
    numbers[:] = 9
    assert db.sql("select max(n) from log").rows() == [(2,)]
    with pytest.raises(perf_sql.Error, match="table of the recording"):
        db.register("samples", frame)
    with pytest.raises(TypeError, match="data frame"):
        db.register("log", [1])


@pytest.mark.parametrize("sql", ["select symbl from samples", "select 1 / (pid - pid) from samples", "selec"])
def test_an_error_has_the_commands_words(db, sql):
    with pytest.raises(perf_sql.Error) as raised:
        db.sql(sql).to_pandas()
    assert (
        subprocess.run([COMMAND, DEMO, "-c", sql], check=False, capture_output=True, text=True).stderr
        == f"error: {raised.value}\n"
    )


def test_notes_are_warnings_at_the_callers_line(db):
    with pytest.warns(perf_sql.Note, match="perf c2c record") as told:
        assert db.query("c2c", by="remote").to_polars().is_empty()
    assert [note.filename for note in told] == [__file__]
    with warnings.catch_warnings(), pytest.raises(perf_sql.Note):
        warnings.simplefilter("error")
        db.query("c2c").rows()


def test_flags_are_keywords(tmp_path):
    cut = tmp_path / "-cut.data"
    cut.write_bytes(DEMO.read_bytes()[:10_000])
    with pytest.warns(perf_sql.Note, match="cut.data"):
        perf_sql.open(cut, threads=1, memory_limit="100M", symfs=EXAMPLES)
    with pytest.raises(perf_sql.Error, match="strict"):
        perf_sql.open(cut, strict=True)
    with pytest.raises(perf_sql.Error, match="such as 512M"):
        perf_sql.open(DEMO, memory_limit="much")
    (tmp_path / "mine.sql").write_text("select 7")
    assert perf_sql.open(DEMO, queries=tmp_path).query("mine").rows() == [(7,)]


def test_patterns_lists_and_archives_open(tmp_path):
    copies = [shutil.copy(DEMO, tmp_path / name) for name in ("a.data", "b.data")]
    subprocess.run([COMMAND, DEMO, "--archive", tmp_path / "kept"], check=True)
    for given, count in [([copies], 456), ([tmp_path / "*.data"], 456), ([tmp_path / "kept", copies[0]], 456)]:
        assert perf_sql.open(*given).sql("select count(*) from samples").rows() == [(count,)]
    assert str(pandas.read_parquet(tmp_path / "kept" / "samples").dtypes["addr"]) == "UInt64"
    with pytest.raises(perf_sql.Error, match="empty"):
        perf_sql.open([])


def test_the_command_runs_the_main_job():
    sql = "select symbol, samples from hotspots"
    printed = subprocess.check_output([COMMAND, DEMO, "--format", "csv", "-c", sql], text=True)
    assert printed.split()[1:] == [f"{symbol},{count}" for symbol, count in HOTSPOTS]
    assert subprocess.run([COMMAND, "--no-such-flag"], check=False, capture_output=True).returncode == 2
