"""Signals, threads, forks and bad files leave the interpreter working."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import nbclient
import nbformat
import pytest
from conftest import DEMO, ENDLESS, EXAMPLES, python

import perf_sql


@pytest.mark.parametrize(
    "call",
    [
        "db.sql(sql).to_arrow()",
        "list(db.sql(sql))",
        "db.sql(sql).write(path)",
        "db.sql('create table t as ' + sql)",
        "pyarrow.table(db.sql(sql))",
        "polars.DataFrame(db.sql(sql))",
        "duckdb.from_arrow(db.sql(sql)).fetchall()",
        "pyarrow.table(db.sql('from range(1_000_000_000_000_000) where value < 100_000 or value % 2 = 2'))",
    ],
)
def test_ctrl_c_cancels(call, tmp_path):
    # The timer's thread can only run if the GIL is released.
    script = f"""
import os, signal, threading, time, duckdb, polars, pyarrow
signal.signal(signal.SIGINT, signal.default_int_handler)
sql, path = {ENDLESS!r}, {str(tmp_path / "never.csv")!r}
try:
    threading.Timer(2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        {call}
    finally:
        time.sleep(0.01)
except {"(KeyboardInterrupt, RuntimeError, duckdb.Error)" if "duckdb" in call else "KeyboardInterrupt"}:
    time.sleep(0.5)
    used = time.process_time()
    time.sleep(0.5)
    print(db.sql('select count(*) from samples').rows() if time.process_time() - used < 0.1 else 'still running')
"""
    assert python(script) == "[(228,)]"
    assert not list(tmp_path.iterdir())


def test_threads_keep_their_own_values(db):
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda n: db.sql("select sum($n) from samples", n=n).rows()[0][0], range(40))
    assert list(sums) == [228 * n for n in range(40)]


def test_a_fork_is_refused_and_does_not_hang():
    script = """
import os
if os.fork() == 0:
    try:
        db.sql('select 1').rows()
    except perf_sql.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "spawn" in python(script)


def test_the_interpreter_ends_under_a_running_query():
    script = f"""
import threading, time
threading.Thread(target=db.sql({ENDLESS!r}).rows, daemon=True).start()
unread = iter(db.sql('from range(1_000_000_000)'))
next(unread)
time.sleep(0.3)
print('ended')
"""
    assert python(script) == "ended"


def test_no_other_package_is_needed():
    script = """
import sys
print(db.query('hotspots').rows()[0][1], {'numpy', 'pandas', 'polars', 'pyarrow'} & set(sys.modules))
"""
    assert python(script) == "partition set()"


def test_a_deep_statement_fits_a_small_stack():
    script = """
import threading
threading.stack_size(256 << 10)
sql = 'select ' + ' + '.join(['pid'] * 300) + ' = 300 * pid from samples limit 1'
threading.Thread(target=lambda: print(db.sql(sql).rows())).start()
"""
    assert python(script) == "[(True,)]"


def test_a_file_that_is_cut_fails_the_query(tmp_path):
    path = shutil.copy(DEMO, tmp_path / "perf.data")
    db = perf_sql.open(path)
    path.write_bytes(b"")
    with pytest.raises(perf_sql.Error, match="perf.data"):
        db.sql("from samples").rows()


@pytest.mark.filterwarnings("ignore::perf_sql.Note")
def test_damage_is_an_error_at_most(tmp_path):
    dice, answered = random.Random(1), 0
    for number in range(100):
        data = bytearray(DEMO.read_bytes())
        for _ in range(20):
            data[dice.randrange(len(data))] = dice.randrange(256)
        path = tmp_path / f"{number}.data"
        path.write_bytes(data)
        try:
            answered += bool(perf_sql.open(path).sql("from samples").rows())
        except perf_sql.Error as error:
            assert "internal fault" not in str(error)
    assert answered > 50


def test_the_notebook_runs():
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=EXAMPLES)
    pages = [
        output.data.get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    assert any("<iframe" in page for page in pages) and any("partition</td>" in page for page in pages)
