"""The latency and cost of `dbimport watch`."""

import contextlib
import os
import random
import shutil
import sqlite3
import statistics
import struct
import threading
import time
from pathlib import Path

import psutil
from tensorboard.compat.proto.event_pb2 import Event

from benchmarks.harness import DBIMPORT, Bench, Result, at_most, printed, python, run, running
from benchmarks.make_logdir import masked_crc

INTERVAL = 2
LIVE_RUNS = 200


def append(run_dir: Path, step: int, tags: int = 5) -> None:
    """Flushes one step, as a training job would."""
    records = []
    for tag in range(tags):
        event = Event(wall_time=time.time(), step=step)
        event.summary.value.add(tag=f"metric_{tag}", simple_value=random.random())
        payload = event.SerializeToString()
        length = struct.pack("<Q", len(payload))
        records.append(length + masked_crc(length) + payload + masked_crc(payload))
    run_dir.mkdir(parents=True, exist_ok=True)
    with open(run_dir / "events.out.tfevents.1.host", "ab") as file:
        file.write(b"".join(records))


def _delays(logs: Path, db: Path, done: threading.Event) -> list[float]:
    """Every run flushes once a second. Returns how long each flush took to show in the scalars view."""
    flushed: dict[tuple[str, int], float] = {}
    steps = dict(sqlite3.connect(db).execute("SELECT run, last_step FROM scalar_summary WHERE tag = 'metric_0'"))

    def train() -> None:
        while not done.is_set():
            for name in steps:
                steps[name] += 1
                append(logs / name, steps[name])
                flushed[name, steps[name]] = time.monotonic()
                time.sleep(1 / LIVE_RUNS)

    trainer, delays = threading.Thread(target=train), []
    trainer.start()
    with contextlib.closing(sqlite3.connect(db)) as reader:
        while trainer.is_alive() or flushed:
            time.sleep(0.05)
            seen = dict(reader.execute("SELECT run, max(step) FROM scalars WHERE tag = 'metric_0' GROUP BY run"))
            now = time.monotonic()
            delays += [now - flushed.pop(key) for key in list(flushed) if key[1] <= seen[key[0]]]
    return delays


def latency(bench: Bench) -> None:
    logs, db, media = bench.scratch / "live", bench.new_db(), bench.logs("media")
    for number in range(LIVE_RUNS):
        append(logs / f"run{number}", 0)

    def backfill() -> None:
        time.sleep(1)
        (logs / "media").symlink_to(media)
        while sqlite3.connect(db).execute("SELECT count(*) FROM blobs").fetchone()[0] < 4000:
            time.sleep(0.5)

    with running([*DBIMPORT, "watch", logs, "--db", db], bench.scratch / "log", "up to date"):
        for what, meanwhile in (("alone", lambda: time.sleep(20)), ("during a backfill of media", backfill)):
            done = threading.Event()
            threading.Thread(target=lambda wait=meanwhile, done=done: (wait(), done.set())).start()
            delays = _delays(logs, db, done)
            print(f"{what}: {len(delays):,} flushes, median {statistics.median(delays):.2f} s")
            at_most(f"99th percentile, {what}", statistics.quantiles(delays, n=100)[98], INTERVAL + 1, " s")


def idle(bench: Bench) -> None:
    """Over two minutes that start right after the import, with the files as fresh as they can be."""
    logs, db = shutil.copytree(bench.logs("sweep"), bench.scratch / "logs", copy_function=shutil.copy), bench.new_db()
    for run_dir in logs.iterdir():
        for number in range(50):
            (run_dir / f"checkpoint-{number}.pt").touch()
    with running([*DBIMPORT, "watch", logs, "--db", db], bench.scratch / "log", "up to date") as (pid, _):
        time.sleep(2 * INTERVAL)

        def measure() -> tuple[float, int]:
            return sum(psutil.Process(pid).cpu_times()[:2]), sum(map(os.path.getsize, db.parent.glob(f"{db.name}*")))

        before = measure()
        time.sleep(120)
        after = measure()
    at_most("share of a core", 100 * (after[0] - before[0]) / 120, 2, "%")
    at_most("database growth", after[1] - before[1], 0, " bytes")


POLLS = """
    from pathlib import Path
    import dbimport, sqlite3
    from benchmarks.daemon import append
    connection = sqlite3.connect(sys.argv[2])
    multiplexer = dbimport.DbImportMultiplexer(lambda: connection)
    for step in range(10_000):
        for run in "ab":
            append(Path(sys.argv[1], run), step, tags=10)
        if not step:
            multiplexer.AddRunsFromDirectory(sys.argv[1])
        multiplexer.Reload()
    connection.close()
"""
READ_A_SERIES = """
    import sqlite3, timeit
    connection = sqlite3.connect(sys.argv[1])
    sql = "SELECT step, value FROM scalars WHERE run = 'a' AND tag = 'metric_3'"
    assert len(connection.execute(sql).fetchall()) == 10_000
    print(timeit.timeit(lambda: connection.execute(sql).fetchall(), number=100))
"""


def small_polls(bench: Bench) -> None:
    """Each of 10,000 polls finds one new point in each of 20 series."""
    logs, polled, once = bench.scratch / "logs", bench.new_db("polled.db"), bench.new_db("once.db")
    python(POLLS, logs, polled)
    run([*DBIMPORT, "reload", logs, "--db", once])
    slow, fast = bench.in_turns(*(lambda db=db: Result(printed(python(READ_A_SERIES, db)), 0) for db in (polled, once)))
    at_most("size against one import", polled.stat().st_size / once.stat().st_size, 1.3)
    at_most("time to read a series", slow.seconds / fast.seconds, 2)


CASES = [latency, idle, small_polls]
