"""`dbimport serve` beside `tensorboard --logdir` with its fast loader. Neither loads TensorFlow."""

import concurrent.futures
import json
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.harness import (
    DBIMPORT,
    Bench,
    Result,
    at_least,
    at_most,
    get,
    peak_megabytes,
    printed,
    python,
    running,
    timed,
)

STOCK = """
import sys, types
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")
from tensorboard import main
main.run_main()
"""
URL = r"http://localhost:\d+"
SESSIONS = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}


def ours(db: Path, *logdirs: Path) -> list[object]:
    return [*DBIMPORT, "serve", *logdirs, "--db", db, "--port", 0]


def stock(logs: Path) -> list[object]:
    return [sys.executable, "-c", STOCK, "--logdir", logs, "--port=0", "--load_fast=true"]


def fetch(url: str, route: str, **query: str) -> object:
    return json.loads(get(f"{url}/data/{route}?{urllib.parse.urlencode(query)}"))


def drawn(url: str, run: str, tag: str) -> list[list[float]]:
    """The points that the Scalars dashboard asks for."""
    form = urllib.parse.urlencode({"runs": run, "tag": tag}).encode()
    return json.loads(get(urllib.request.Request(f"{url}/data/plugin/scalars/scalars_multirun", form)))[run]


def until(condition: Callable[[], bool]) -> None:
    while True:
        try:
            if condition():
                return
        except urllib.error.HTTPError:
            pass
        time.sleep(0.05)


def first_chart(bench: Bench) -> None:
    """Stock loads runs in no fixed order. The last run is the one that it finishes last; ours has none."""
    for workload, scale, last_step, target in (("scalars", 10, 99_990, 8), ("wide", 1, 1990, 2)):
        logs, db = bench.logs(workload, scale), bench.imported(workload, scale)
        runs = sorted(path.name for path in logs.iterdir())

        def launch(command: list[object], loaded: str, run: str = runs[-1], last_step: int = last_step) -> Result:
            started, log = time.perf_counter(), bench.scratch / "log"
            with running(command, log, URL) as (_, url):
                until(lambda: loaded in log.read_text())
                assert drawn(url[0], run, "train/metric_0")[-1][1] == last_step
                return Result(time.perf_counter() - started, 0)

        mine, theirs = bench.in_turns(
            lambda db=db: launch(ours(db), ""),
            lambda logs=logs: launch([*stock(logs), "--verbosity=0"], "Finished load cycle"),
        )
        print(f"{logs.name}: {mine.seconds:.2f} s; stock {theirs.seconds:.2f} s")
        at_least(f"launch to a complete chart of the last run of {logs.name}", theirs.seconds / mine.seconds, target)


BY_SQL = """
    import sqlite3
    started = time.perf_counter()
    sql = "SELECT wall_time, step, value FROM scalars WHERE run = 'run_00000' AND tag = 'train/metric_0'"
    assert len(sqlite3.connect(sys.argv[1]).execute(sql).fetchall()) == 1_000_000
    print(time.perf_counter() - started)
"""


def long_chart(bench: Bench) -> None:
    db = bench.imported("long")
    with running(ours(db), bench.scratch / "log", URL) as (_, url):
        chart, sql = bench.in_turns(
            lambda: timed(lambda: drawn(url[0], "run_00000", "train/metric_0")),
            lambda: Result(printed(python(BY_SQL, db)), 0),
        )
    print(f"a chart over HTTP: {chart.seconds * 1000:.0f} ms; the series by SQL: {sql.seconds * 1000:.0f} ms")
    at_most("a chart of a million points, against SQL", chart.seconds / sql.seconds, 0.2)


def has_whole_hparams_table(url: str) -> bool:
    fetch(url, "plugin/hparams/experiment", request="{}")
    return fetch(url, "plugin/hparams/session_groups", request=json.dumps(SESSIONS))["totalSize"] == 2000


def hparams_table(bench: Bench) -> None:
    with (
        running(ours(bench.imported("sweep")), bench.scratch / "ours", URL) as (_, my_url),
        running(stock(bench.logs("sweep")), bench.scratch / "stock", URL) as (_, their_url),
    ):
        until(lambda: has_whole_hparams_table(their_url[0]))
        mine, theirs = bench.in_turns(
            lambda: timed(lambda: has_whole_hparams_table(my_url[0])),
            lambda: timed(lambda: has_whole_hparams_table(their_url[0])),
        )
    print(f"{mine.seconds:.2f} s; stock {theirs.seconds:.2f} s")
    at_most("the table of 2,000 runs, against stock", mine.seconds / theirs.seconds, 1)


def sixteen_viewers(bench: Bench) -> None:
    """Each reloads the Time Series dashboard without a pause: the runs, the tags, and one chart of all runs."""
    for workload, scale in (("scalars", 10), ("wide", 1)):
        log, deadline = bench.scratch / "log", time.monotonic() + 600

        def view(url: str, log: Path = log, deadline: float = deadline) -> int:
            reloads = 0
            while reloads < 2 or ("up to date" not in log.read_text() and time.monotonic() < deadline):
                fetch(url, "runs"), fetch(url, "plugins_listing"), fetch(url, "plugin/timeseries/tags")
                fetch(url, "plugin/timeseries/timeSeries", requests='[{"plugin": "scalars", "tag": "train/metric_0"}]')
                reloads += 1
            return reloads

        with running(ours(bench.new_db(), bench.logs(workload, scale)), log, URL) as (pid, url):
            started = time.perf_counter()
            with concurrent.futures.ThreadPoolExecutor(16) as pool:
                reloads = sum(pool.map(view, [url[0]] * 16))  # an error in any is raised here
            print(f"{workload}: {reloads} reloads in {time.perf_counter() - started:.0f} s, none with an error")
            peaks = [peak_megabytes(each.pid) for each in (psutil.Process(pid), *psutil.Process(pid).children())]
            at_most(f"its processes' peaks, {' + '.join(f'{peak:.0f}' for peak in peaks)}", sum(peaks), 400, " MB")


CASES = [first_chart, long_chart, hparams_table, sixteen_viewers]
