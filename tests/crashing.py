"""Kills real `watch` and pruning processes at random moments, under a reader: python -m tests.crashing KILLS SEED.

Meanwhile a rule joins new directories, settings change, and images are linked and copied in by turns.
"""

import contextlib
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import dbimport
from tests import logs

KILLS_PER_DATABASE = 20
_SERIES = """
    SELECT tag, count(*), count(DISTINCT seq), max(seq) + 1 FROM all_scalars GROUP BY run, tag, file
    UNION ALL SELECT tag, count(*), count(DISTINCT seq), max(seq) + 1 FROM all_blobs GROUP BY run, tag, file"""
_MISCOUNTED = f"""
    SELECT series_id FROM _series s WHERE points !=
      (SELECT total(count) FROM _segments WHERE loose IN (0, 1) AND series_id = s.series_id)
      + (SELECT count(*) FROM _items WHERE series_id = s.series_id)
    UNION ALL SELECT 'points' WHERE ({logs.UNOWNED_POINTS}) != (0, 0)
    UNION ALL SELECT 'blobs' FROM _blobs WHERE blob_id NOT IN (SELECT blob_id FROM _parts)"""
_VIEWS = (*logs.VIEWS, "settings", "pieces")
_JOB = r"(job)/\d+"
_PRUNED_TAGS = ["old", "old_picture"]
# Its cutoff rises through the points of one turn, so that it has work each time. It prints a line after each prune.
_PRUNER = f"""
import sys, time, dbimport
db = dbimport.open(sys.argv[1])
for cutoff in range(int(sys.argv[2]), int(sys.argv[3])):
    db.prune(["scalars", "images"], tag={_PRUNED_TAGS}, older_than=f"{{time.time() - cutoff}}s")
    print(flush=True)
    time.sleep(0.005)
"""


@contextlib.contextmanager
def reading(db):
    """Queries throughout: no point may be missing from the middle, be there twice, or go away unpruned."""
    done, failures, totals = threading.Event(), [], [0]

    def read():
        try:
            while not done.wait(0.02):
                series = logs.query(db, _SERIES)
                assert all(len(set(counts)) == 1 for _, *counts in series), series
                totals.append(sum(count for tag, count, *_ in series if tag not in _PRUNED_TAGS))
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


def grow_job(ws, rng, turn):
    """A job that resumes into new directories with other settings, and logs what will be pruned."""
    attempt = turn // 3
    where = {"run": f"job/{attempt}", "name": f"events.out.tfevents.{attempt}"}
    steps = range(turn * 400 - attempt * 100, (turn + 1) * 400 - attempt * 100)
    since = 1000 * turn + 1
    ws.append(logs.text(f'{{"turn": {turn}}}', tag="args", wall_time=since), **where)
    ws.append(logs.scalars(steps, since=since), logs.scalars(steps, "old", since), **where)
    for at in range(0, 400, 20):
        ws.append(logs.image(rng.randbytes(3000), steps[at], "old_picture", since + at), **where)
    ws.write(b"lr: %d" % 10**turn, run=where["run"], name="config.yaml")


@contextlib.contextmanager
def pruning(ws, turn):
    """Gives a function that waits for its first prune. In an odd turn, it works on what turn // 2 logged."""
    since = 1000 * (turn // 2)
    command = [sys.executable, "-c", _PRUNER, ws.db, str(since + 10), str(since + 400)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline
        finally:
            process.kill()
        assert not process.stderr.read()


def finish(db, kills):
    """Prunes beyond all that the killed processes may have, at a time when no point was logged."""
    cutoff = 500 * kills + 450
    dbimport.open(db).prune(["scalars", "images"], tag=_PRUNED_TAGS, older_than=f"{time.time() - cutoff}s")
    return logs.dump(db, _VIEWS)


def kill_and_check(ws, rng, kills):
    """Returns how many of the kills left work undone."""
    grow_job(ws, rng, 0)
    ws.reload()
    dbimport.open(ws.db).join(regex=_JOB)
    interrupted = 0
    with reading(ws.db):
        for turn in range(kills):
            writes = grow(ws, rng, turn)
            link = rng.choice(["images", "none"])
            with (
                pruning(ws, turn) if turn % 2 else contextlib.nullcontext(lambda: None) as wait_for_pruner,
                logs.Daemon(ws, "watch", ws.logs, "--interval", 0.001, "--link", link) as daemon,
            ):
                daemon.says("Watching")
                wait_for_pruner()
                grow_job(ws, rng, turn + 1)
                for _ in range(rng.randrange(1, 20)):
                    next(writes)
                    time.sleep(rng.random() / 200)
            assert ws.rows("PRAGMA integrity_check") == [("ok",)]
            assert ws.rows(_MISCOUNTED) == []
            on_disk = sum(file.stat().st_size for file in ws.logs.rglob("*tfevents*"))
            interrupted += on_disk - ws.column("SELECT total(consumed) FROM _files")[0] > 60_000
            list(writes)
            if (turn + 1) % 3 == 0:  # what a prune keeps depends on whether the job's resumption is known yet
                ws.reload()
        ws.reload(link=[])
    assert kills < 2 or ws.count("_pruned"), "no killed process got as far as pruning"

    clean = ws.path / "clean.db"
    dbimport.reload(ws.logs, clean, name="exp")
    dbimport.open(clean).join(regex=_JOB)
    assert finish(ws.db, kills) == finish(clean, kills)
    return interrupted


if __name__ == "__main__":
    kills, seed = map(int, sys.argv[1:])
    rng, interrupted = random.Random(seed), 0
    for done in range(0, kills, KILLS_PER_DATABASE):
        with tempfile.TemporaryDirectory() as folder:
            interrupted += kill_and_check(logs.Workspace(Path(folder)), rng, min(KILLS_PER_DATABASE, kills - done))
    print(f"{kills} kills with seed {seed}, {interrupted} of them with whole records not yet committed: nothing lost")
