"""Kills real `watch` processes at random moments, under a reader: python -m tests.crashing KILLS SEED."""

import contextlib
import random
import sqlite3
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests import logs

KILLS_PER_DATABASE = 20
_SERIES = """
    SELECT count(*), count(DISTINCT seq), max(seq) + 1 FROM all_scalars WHERE tag = 'loss' GROUP BY run, file
    UNION ALL SELECT count(*), count(DISTINCT seq), max(seq) + 1 FROM all_blobs GROUP BY run, file"""


@contextlib.contextmanager
def reading(db):
    """Queries throughout: no point may be missing from the middle, be there twice, or go away."""
    done, failures, totals = threading.Event(), [], [0]

    def read():
        try:
            while not done.wait(0.02):
                series = logs.query(db, _SERIES)
                assert all(len(set(counts)) == 1 for counts in series), series
                totals.append(sum(counts[0] for counts in series))
                assert totals[-1] >= totals[-2]
        except (AssertionError, sqlite3.Error) as error:
            failures.append(error)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures and len(totals) > 1, failures


def grow(ws, rng, turn):
    """Training goes on in every run, and now and then is resumed in a new file from an earlier step."""
    for run in range(4):
        session = (turn + run) // 6
        steps = range(turn * 400 - session * 300, (turn + 1) * 400 - session * 300)
        pictures = [logs.image(rng.randbytes(100_000), step, wall_time=1000 * turn + 500) for step in steps[:3]]
        where = {"run": f"run{run}", "name": f"events.out.tfevents.{session}"}
        for part in (logs.scalars(steps, since=1000 * turn + 1), *pictures, logs.histogram(steps[0])):
            ws.append(part[: len(part) // 2], **where)
            yield
            ws.append(part[len(part) // 2 :], **where)


def kill_and_check(ws, rng, kills):
    """Returns how many of the kills left work undone."""
    ws.reload()
    interrupted = 0
    with reading(ws.db):
        for turn in range(kills):
            writes = grow(ws, rng, turn)
            with logs.Daemon(ws, "watch", ws.logs, "--interval", 0.001) as daemon:
                daemon.says("Watching")
                for _ in range(rng.randrange(1, 20)):
                    next(writes)
                    time.sleep(rng.random() / 200)
            assert ws.rows("PRAGMA integrity_check") == [("ok",)]
            on_disk = sum(file.stat().st_size for file in ws.logs.rglob("*tfevents*"))
            interrupted += on_disk - ws.column("SELECT total(consumed) FROM _files")[0] > 60_000
            list(writes)
        ws.reload()
    assert logs.dump(ws.db) == ws.clean_import()
    return interrupted


if __name__ == "__main__":
    kills, seed = map(int, sys.argv[1:])
    rng, interrupted = random.Random(seed), 0
    for done in range(0, kills, KILLS_PER_DATABASE):
        with tempfile.TemporaryDirectory() as folder:
            interrupted += kill_and_check(logs.Workspace(Path(folder)), rng, min(KILLS_PER_DATABASE, kills - done))
    print(f"{kills} kills with seed {seed}, {interrupted} of them with whole records not yet committed: nothing lost")
