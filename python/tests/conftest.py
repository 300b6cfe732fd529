"""These test the installed wheel."""

import subprocess
import sys
from pathlib import Path

import pytest

import perf_sql

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DEMO = EXAMPLES / "demo.data"
# As perf report counts them.
HOTSPOTS = [("partition", 90), ("search", 85), ("generate", 40), ("serve", 8), ("sort", 5)]
ENDLESS = "select sum(value) from range(1_000_000_000_000_000)"


@pytest.fixture
def db():
    return perf_sql.open(DEMO)


def python(script):
    """What a fresh interpreter prints, in which `db` is open."""
    start = f"import perf_sql; db = perf_sql.open({str(DEMO)!r})\n"
    done = subprocess.run(
        [sys.executable, "-c", start + script], check=False, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
