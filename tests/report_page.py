"""Uses the page of --report in Chromium, and compares its figures with those of queries.

Usage: report_page.py PERF_SQL
"""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

DEMO = Path(__file__).resolve().parent.parent / "examples" / "demo.data"
# As perf report counts them.
SAMPLES = {"partition": 90, "search": 85, "generate": 40, "serve": 8, "sort": 5}
# The same, with the function that is inlined in two of them.
LEAVES = SAMPLES | {"generate": 24, "serve": 6, "mix": 18}
TOTAL = sum(SAMPLES.values())
HOSTILE = "</script><!--<img src=x onerror=alert(1)>&amp;"
# The example has one thread, so its samples are dealt out to three.
THREADS = "select * replace (sample_id % 3 as tid, 'worker' as comm) from samples"


def run(*arguments):
    command = [sys.argv[1], DEMO, "--trust-sources", *arguments]
    return subprocess.check_output(command, text=True)


def rows(sql):
    return list(csv.reader(run("--format", "csv", "-c", sql).splitlines()))[1:]


def show(page, folder, *arguments):
    run("--report", folder / "page.html", *arguments)
    page.goto((folder / "page.html").as_uri())


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def frame(page, name):
    return page.locator(f".boxes div[title^='{name} (']").first


def width(page, name):
    return frame(page, name).bounding_box()["width"]


def shares_of_first_row(page):
    boxes = page.locator(".boxes div[style*='top: 18px']").all()
    titles = (box.get_attribute("title") for box in boxes)
    return dict(re.match(r"(\w+) .* ([\d.]+)%", title).groups() for title in titles)


def check_figures_of_choice(page, source):
    """The page tells the condition of what is chosen, so SQL can check it."""
    condition = page.text_content(".chosen code")
    share = "printf('%.2f', percent(sum(period), sum(sum(period)) over ()))"
    expected = rows(f"select stack[1], {share} from ({source}) {condition} group by 1")
    assert shares_of_first_row(page) == dict(expected), condition
    return condition


def check_tables(page, folder):
    show(page, folder)
    table = section(page, "Hot functions")

    def column(place):
        return table.locator(f"tbody td:nth-child({place})").all_text_contents()

    assert dict(zip(column(3), map(int, column(2)))) == SAMPLES
    assert column(1)[0] == f"{100 * 90 / TOTAL:.2f}%"
    table.get_by_role("button", name="symbol").click()
    assert column(3) == sorted(SAMPLES)
    for expected in (["90", "85", "40", "8", "5"], ["5", "8", "40", "85", "90"]):
        table.get_by_role("button", name="samples").press("Enter")
        assert column(2) == expected
    table.get_by_text("SQL").press("Enter")
    sql = table.locator("pre").text_content()
    assert [row[2] for row in rows(sql)] == list(SAMPLES)


def check_zoom_and_search(page, folder):
    show(page, folder)
    assert abs(width(page, "search") / width(page, "all") - 85 / TOTAL) < 0.002
    frame(page, "search").click()
    assert width(page, "search") == width(page, "all")
    expect(frame(page, "generate")).to_have_count(0)
    page.get_by_role("button", name="Reset").click()
    page.get_by_role("searchbox").fill("PREP")
    expect(page.locator(".matched")).to_have_text(f"Matched {100 * 135 / TOTAL:.2f}%")
    expect(page.locator(".boxes .match")).to_have_text(["prepare"])
    page.get_by_role("button", name="From the bottom").click()
    shares = {name: f"{100 * count / TOTAL:.2f}" for name, count in LEAVES.items()}
    assert shares_of_first_row(page) == shares


def check_timeline(page, folder):
    show(page, folder, "-c", THREADS)
    page.get_by_role("button", name="From the bottom").click()
    track = page.locator(".track").first.bounding_box()
    page.mouse.move(track["x"] + 0.2 * track["width"], track["y"] + 10)
    page.mouse.down()
    page.mouse.move(track["x"] + 0.7 * track["width"], track["y"] + 10, steps=4)
    page.mouse.up()
    condition = check_figures_of_choice(page, THREADS)
    start, end = map(int, re.findall(r"elapsed \S+ (\d+)", condition))
    duration = int(rows("select duration from recordings")[0][0])
    assert abs(start / duration - 0.2) < 0.02 and abs(end / duration - 0.7) < 0.02
    page.get_by_role("button", name="worker 1").click()
    assert check_figures_of_choice(page, THREADS) == f"{condition} and tid = 1"
    page.get_by_role("button", name="Reset").click()
    assert check_figures_of_choice(page, THREADS) == ""


def check_keyboard(page, folder):
    show(page, folder, "-c", THREADS)
    page.get_by_role("button", name="From the bottom").press("Enter")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.locator(".flames").press(key)
    assert width(page, "search") == width(page, "all")
    expect(page.locator(".details")).to_contain_text(f"{100 * 85 / TOTAL:.2f}% search")
    page.keyboard.press("Escape")
    page.get_by_role("slider", name="From").press("PageUp")
    page.get_by_role("button", name="worker 2").press("Space")
    assert re.match(
        "where event = .* and elapsed >= [1-9].* and tid = 2",
        check_figures_of_choice(page, THREADS),
    )


def check_names_stay_text(page, folder):
    name = f"'{HOSTILE}'"
    script = f"""-- {HOSTILE}
        select [{name}] as stack, {name} as comm, {name} as event, elapsed from samples;
        select value / 2 as elapsed, {name} || (value % 2) as kind, value as "{HOSTILE}" from range(6)"""
    show(page, folder, "-c", script)
    for part in (
        "h2",
        ".boxes",
        ".lane button",
        ".event",
        ".key",
        "th:last-child",
        "td:nth-child(2)",
    ):
        expect(page.locator(part).first).to_contain_text(HOSTILE)
    expect(page.locator("img")).to_have_count(0)


def check_looks(page, folder):
    show(page, folder)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).background"))
    assert len(backgrounds) == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def check_deep_svg(page, folder):
    sql = "select array_transform(range(300), n -> 'f' || n) as stack"
    run("-c", sql, "-o", folder / "deep.svg")
    page.goto((folder / "deep.svg").as_uri())
    root = page.locator("#frames rect").first
    box = root.bounding_box()
    assert box["width"] > 0.95 * page.viewport_size["width"] and box["height"] == 16
    expect(root).to_be_in_viewport()
    expect(page.locator("#search")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 4000


CHECKS = [
    check_tables,
    check_zoom_and_search,
    check_timeline,
    check_keyboard,
    check_names_stay_text,
    check_looks,
    check_deep_svg,
]

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for check in CHECKS:
        page, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
        page.on("pageerror", lambda error, faults=faults: faults.append(error))
        page.on("dialog", lambda dialog, faults=faults: faults.append(dialog))
        requests = []
        page.on("request", lambda request, all=requests: all.append(request.url))
        check(page, Path(scratch))
        assert not faults, faults
        assert requests == [page.url], requests
        print(check.__name__, "passed")
