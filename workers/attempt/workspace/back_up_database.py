"""Copies an SQLite database that a script is using: back_up_database.py DATABASE COPY"""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

# The script cannot commit during a step, and waits only 5 s by default.
PAGES_PER_STEP = 16384
LONGEST_SECONDS = 20.0
LONGEST_LOCKED_SECONDS = 2.0
SQLITE_OK, SQLITE_DONE = 0, 101


def back_up(database: Path, copy: Path) -> None:
    started = progressed = time.monotonic()

    def give_up_if_late(status: int, _remaining: int, _total: int) -> None:
        nonlocal progressed
        now = time.monotonic()
        if status == SQLITE_OK:
            progressed = now
        is_late = now - started > LONGEST_SECONDS or now - progressed > LONGEST_LOCKED_SECONDS
        if is_late and status != SQLITE_DONE:
            raise TimeoutError("the database stays locked, or changes too often")

    # Not read-only: such a connection cannot remove the -wal and -shm files that it makes.
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=0)) as source:
        with closing(sqlite3.connect(copy)) as target:
            target.execute("pragma synchronous = off")
            source.backup(target, pages=PAGES_PER_STEP, progress=give_up_if_late, sleep=0.002)


if __name__ == "__main__":
    back_up(Path(sys.argv[1]), Path(sys.argv[2]))
