"""Runs statements in perf-sql and in DuckDB."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import duckdb
from catalog import COLUMNS

# With these, even a small recording is scanned in parallel.
PARALLEL = ["--threads", "3", "--chunk-size", "16k"]
BATCH_SIZE = 40
BATCH_SECONDS = 120
END_OF_RESULT = "end_of_result"


@dataclass(frozen=True)
class Failure:
    message: str


class PerfSql:
    def __init__(self, program, recording, folder):
        """It runs in `folder`, where statements find the exported tables."""
        paths = [shutil.which(program) or program, recording]
        self.command = [*map(os.path.abspath, paths), "--format", "jsonl"]
        self.folder = folder

    def run(self, script, options):
        """What the script printed, and the Failure that stopped it, if any."""
        try:
            done = subprocess.run(
                self.command + options,
                input=script.encode(),
                cwd=self.folder,
                capture_output=True,
                timeout=BATCH_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as late:
            return late.stdout or b"", Failure(f"no answer in {BATCH_SECONDS} s")
        if done.returncode == 0:
            return done.stdout, None
        said = done.stderr.decode(errors="replace")
        # Notes about the statements before may precede the error.
        error = re.search(
            r"^(error|thread .* panicked).*", said, re.DOTALL | re.MULTILINE
        )
        message = " ".join((error[0] if error else said).split())
        return done.stdout, Failure(f"exit status {done.returncode}, {message}")

    def export(self):
        script = "".join(
            f"copy (select {', '.join(columns.split())} from {table}) "
            f"to '{table}.{extension}';\n"
            for table, columns in COLUMNS.items()
            for extension in ("parquet", "csv")
        )
        # One thread, so that the copy is in file order even if parallel scans are not.
        _, failure = self.run(script, ["--threads", "1"])
        if failure:
            raise SystemExit(f"cannot export the tables: {failure.message}")

    def answers(self, statements):
        """Yields rows or a Failure for each statement."""
        answered = 0
        while batch := statements[answered : answered + BATCH_SIZE]:
            for answer in self.answers_up_to_failure(batch):
                answered += 1
                yield answer

    def answers_up_to_failure(self, batch):
        script = "".join(f"{sql};\nselect 1 as {END_OF_RESULT};\n" for sql in batch)
        output, failure = self.run(script, PARALLEL)
        answers, rows = [], []
        # A process that died may have left half a line.
        for line in output.split(b"\n")[:-1]:
            row = json.loads(line)
            if END_OF_RESULT in row:
                answers.append(rows)
                rows = []
            else:
                rows.append(tuple(row.values()))
        if len(answers) < len(batch):
            answers.append(failure or Failure("no result and no error"))
        elif failure:
            answers[-1] = failure
        return answers


class DuckDb:
    def __init__(self, folder, is_optimizing=True):
        # One thread keeps the order in which rows were loaded.
        self.connection = duckdb.connect(config={"threads": 1})
        self.ask("set integer_division = true")
        self.ask("set default_null_order = 'nulls_last'")
        self.ask("set lambda_syntax = 'ENABLE_SINGLE_ARROW'")
        self.ask(f"set file_search_path = '{folder}'")
        for table in COLUMNS:
            self.ask(f"create table {table} as from '{table}.parquet'")
        if not is_optimizing:
            self.ask("pragma disable_optimizer")

    def ask(self, sql):
        return self.connection.execute(sql).fetchall()

    def answer(self, sql):
        try:
            return self.ask(sql)
        except duckdb.Error as error:
            return Failure(str(error))
