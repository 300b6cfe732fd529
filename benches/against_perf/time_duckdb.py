"""Prints the row of a statement over the table `samples`, and then its median seconds."""

import statistics
import sys
import timeit

import duckdb

RUNS = 11

file, sql = sys.argv[1:]
duckdb.read_parquet(file).to_table("samples")
print(*duckdb.sql(sql).fetchall()[0], sep=",")
times = timeit.repeat(lambda: duckdb.sql(sql).fetchall(), number=1, repeat=RUNS)
print(statistics.median(times))
