"""Writes a report, uses it in Chromium, and prints how long each step takes until it is drawn.

Usage: use_page.py PERF_SQL RECORDING
"""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

PAGE = Path("report.html").resolve()
TIMED = """async (step) => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const button = (name) => all("button").find((it) => it.textContent === name).click();
    const type = (input, value) => { input.value = value; input.dispatchEvent(new Event("input")); };
    const started = performance.now();
    eval(step);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - started;
}"""
STEPS = {
    "zoom": "all('.boxes div')[6].click()",
    "search": "type(all('[type=search]')[0], '1')",
    "time": "type(all('[type=range]')[0], 10)",
    "bottom": "button('From the bottom')",
    "thread": "all('.lane button').at(-1).click()",
    "reset": "button('Reset')",
    "top": "button('From the top')",
    "sort": "button('symbol')",
}


def write():
    started = time.monotonic()
    subprocess.run(
        [*sys.argv[1:], "--report", PAGE], check=True, stderr=subprocess.DEVNULL
    )
    return time.monotonic() - started


seconds, megabytes = (
    statistics.median(write() for _ in range(5)),
    PAGE.stat().st_size / 1e6,
)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto(PAGE.as_uri())
    page.locator(".flames").first.scroll_into_view_if_needed()
    rounds = [[page.evaluate(TIMED, step) for step in STEPS.values()] for _ in range(3)]
slowest, name = max(zip(map(statistics.median, zip(*rounds)), STEPS))
print("| seconds to write | MB | slowest step, ms |\n|--:|--:|--:|")
print(f"| {seconds:.2f} | {megabytes:.1f} | {slowest:.0f} ({name}) |")
sys.exit(seconds > 3 or megabytes > 10 or slowest > 200)
