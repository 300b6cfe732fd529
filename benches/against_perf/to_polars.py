"""Loads samples with their symbols into Polars, and prints their count, their periods' sum and the seconds that it took.

Usage: to_polars.py RECORDING [PERF]. With PERF, it parses what `perf script` prints.
"""

import subprocess
import sys
import time

import polars

COLUMNS = ["comm", "tid", "time", "period", "ip", "symbol", "dso"]


def by_perf_sql(recording: str) -> polars.DataFrame:
    import perf_sql

    sql = f"select {', '.join(COLUMNS)} from samples"
    return perf_sql.open(recording).sql(sql).to_polars()


def by_perf_script(recording: str, perf: str) -> polars.DataFrame:
    fields = "comm,tid,time,period,ip,sym,dso"
    command = [perf, "script", "-G", "--ns", "-F", fields, "-i", recording]
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        for line in script.stdout or ():
            comm, tid, stamp, period, ip, place = line.split(maxsplit=5)
            symbol, _, dso = place.rpartition(" (")
            moment = int(stamp[:-1].replace(".", ""))
            rows.append(
                (comm, int(tid), moment, int(period), int(ip, 16), symbol, dso[:-2])
            )
    types = {"ip": polars.UInt64}
    return polars.DataFrame(rows, schema=COLUMNS, schema_overrides=types, orient="row")


started = time.perf_counter()
frame = by_perf_script(*sys.argv[1:]) if sys.argv[2:] else by_perf_sql(sys.argv[1])
print(len(frame), frame["period"].sum())
print(time.perf_counter() - started)
