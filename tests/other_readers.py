"""Opens our files in the programs that users would: a browser, pprof, DuckDB and pyarrow.

Usage: other_readers.py PERF_SQL
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow.ipc
import pyarrow.parquet
from playwright.sync_api import sync_playwright

DEMO = Path(__file__).resolve().parent.parent / "examples" / "demo.data"
# As perf report counts them.
SAMPLES = {"partition": 90, "search": 85, "generate": 40, "serve": 8, "sort": 5}
HOSTILE = "</text><script>alert(1)</script>"


def run(*arguments):
    subprocess.run([sys.argv[1], DEMO, *arguments], check=True)


def check_flame_graph(folder):
    picture = folder / "flame.svg"
    sql = f"select array_append(stack, '{HOSTILE}') as stack, period from samples"
    run("-c", sql, "-o", picture)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        faults, dialogs = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda it: (dialogs.append(it.type), it.accept("partition")))
        page.goto(picture.as_uri())

        def frame(name):
            return page.locator("#frames g", has_text=f"{name} (").first

        def width(name):
            return float(frame(name).locator("rect").get_attribute("width"))

        assert frame(HOSTILE).locator("text").text_content() == HOSTILE
        assert abs(width("search") / width("all") - 85 / 228) < 0.001
        frame("search").click()
        assert width("search") == width("all") and frame("generate").is_hidden()
        page.click("#reset")
        assert width("search") < width("all") and frame("generate").is_visible()
        page.click("#search")
        assert page.text_content("#matched") == "Matched 39.47%"
        assert (faults, dialogs) == ([], ["prompt"])


def check_pprof(folder):
    profile = folder / "profile.pb.gz"
    run("-c", "select stack, count(*) from samples group by 1", "-o", profile)
    top = subprocess.check_output(["go", "tool", "pprof", "-top", profile], text=True)
    rows = {words[-1]: words for words in map(str.split, top.splitlines()) if words}
    assert (rows["partition"][0], rows["run"][0], rows["run"][3]) == ("90", "0", "228")


def check_columnar_files(folder):
    run("--archive", folder / "kept")
    samples = folder / "kept" / "samples"
    sql = f"select symbol, count(*) from '{samples}/*.parquet' group by 1"
    assert dict(duckdb.sql(sql).fetchall()) == SAMPLES
    for table in (path for path in (folder / "kept").iterdir() if path.is_dir()):
        stored = pyarrow.parquet.read_table(table)
        ours = folder / "table.arrow"
        run("-c", f"select * from '{table}/000000.parquet'", "-o", ours)
        rows = pyarrow.ipc.open_file(ours).read_all().to_pylist()
        assert "recording" in stored.column_names
        assert stored.to_pylist() == rows
        assert (
            duckdb.read_parquet(f"{table}/*.parquet").to_arrow_table().to_pylist()
            == rows
        )
    run("-c", "select * from samples", "-o", folder / "samples.arrow")
    exported = pyarrow.ipc.open_file(folder / "samples.arrow").read_all()
    for table in (pyarrow.parquet.read_table(samples), exported):
        assert table["symbol"].to_pylist().count("search") == SAMPLES["search"]
        assert all("run" in stack for stack in table["stack"].to_pylist())


with tempfile.TemporaryDirectory() as scratch:
    for check in (check_flame_graph, check_pprof, check_columnar_files):
        check(Path(scratch))
        print(check.__name__, "passed")
