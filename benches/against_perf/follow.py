"""Follows a real perf at 100,000 samples a second with a window, and prints what that costs.

Usage: follow.py PERF_SQL PERF PROGRAM SECONDS
"""

import os
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

ours, perf, program, seconds = sys.argv[1:]
# Two threads get less than two cores, since perf and perf-sql run too.
RECORD = "record -q -g -e cpu-clock -c 17000 -m 4096 -o -"
FIGURES = "select samples, lost from recordings"


def usage(pid):
    """Seconds of CPU, and megabytes that are resident and that are in temporary files."""
    entry = Path(f"/proc/{pid}")
    fields = (entry / "stat").read_text().rsplit(")")[-1].split()
    spooled = {}
    for line in (entry / "maps").read_text().splitlines():
        addresses, access, _, _, inode, *_ = line.split()
        if line.endswith("(deleted)") and access == "r--s":
            start, end = (int(address, 16) for address in addresses.split("-"))
            spooled[inode] = max(end - start, spooled.get(inode, 0))
    busy = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return (
        busy,
        int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6,
        sum(spooled.values()) / 1e6,
    )


recorder = subprocess.Popen(
    [perf, *RECORD.split(), program, "999999999"], stdout=subprocess.PIPE
)
with open("rounds.csv", "w") as rounds:
    flags = ["-", "--every", "1s", "--window", "10s", "--format", "csv"]
    follower = subprocess.Popen(
        [ours, *flags, "-q", "hotspots", "-c", FIGURES],
        stdin=recorder.stdout,
        stdout=rounds,
    )
    started, readings = time.monotonic(), []
    while time.monotonic() < started + float(seconds):
        time.sleep(0.23)
        readings.append(usage(follower.pid))
    share = readings[-1][0] / (time.monotonic() - started)
    recorder.send_signal(signal.SIGINT)
    assert follower.wait() == 0

lines = Path("rounds.csv").read_text().splitlines()
counts = [
    tuple(map(int, line.split(",")))
    for above, line in pairwise(lines)
    if above == "samples,lost"
]
rate = sorted(samples for samples, _ in counts)[len(counts) // 2] / 10
lost = max(lost for _, lost in counts)
tenth = len(readings) // 10
early, late = (
    [max(column) for column in zip(*part)]
    for part in (readings[tenth : 2 * tenth], readings[-tenth:])
)
print(
    "| rounds | samples a second | lost | of one core | MB, early and late | temporary MB, the same |"
)
print("|--:|--:|--:|--:|--:|--:|")
print(
    f"| {len(counts)} | {rate:.0f} | {lost} | {share:.1%} | {early[1]:.0f}, {late[1]:.0f} | {early[2]:.0f}, {late[2]:.0f} |"
)
sys.exit(
    rate < 100_000
    or lost > 0
    or share > 0.2
    or late[1] > 1.2 * early[1]
    or late[2] > 1.2 * early[2]
)
