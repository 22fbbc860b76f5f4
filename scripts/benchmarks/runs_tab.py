"""The routes of the Runs tab."""

import concurrent.futures
import itertools
import json
import statistics
import time
import urllib.request
from typing import Any

from benchmarks import serving
from benchmarks.harness import Bench, Result, at_most, get, peak_megabytes, printed, python, running, timed
from benchmarks.querying import DATAFRAME
from benchmarks.serving import URL, drawn, ours, stock

_TAG = "train/metric_0"
_VIEWERS = 16
_smoothings = (0.9 + number / 1e6 for number in itertools.count())  # each chart needs its own, or it is in the cache


def ask(url: str, route: str, **view: object) -> Any:
    address = f"{url}/data/plugin/dbimport_runs/{route}"
    request = urllib.request.Request(address, json.dumps(view).encode(), {"Content-Type": "application/json"})
    return json.loads(get(request))


def table(bench: Bench) -> None:
    """Ours is the first answer of a new server, so nothing is cached. Stock has loaded and answered before."""
    db = bench.imported("sweep")

    def first_table() -> Result:
        with running(ours(db), bench.scratch / "ours", URL) as (_, url):
            return timed(lambda: ask(url[0], "state") and len(ask(url[0], "table")["runs"]) == 2000)

    with running(stock(bench.logs("sweep")), bench.scratch / "stock", URL) as (_, url):
        serving.until(lambda: serving.has_whole_hparams_table(url[0]))
        mine, theirs = bench.in_turns(first_table, lambda: timed(lambda: serving.has_whole_hparams_table(url[0])))
    print(f"{mine.seconds:.2f} s; stock's HParams table {theirs.seconds:.2f} s")
    at_most("the table of 2,000 runs, against stock", mine.seconds / theirs.seconds, 1)


def smoothed_chart(bench: Bench) -> None:
    db = bench.imported("long")
    with running(ours(db), bench.scratch / "log", URL) as (_, url):

        def chart(smoothing: float) -> Result:
            return timed(lambda: ask(url[0], "chart", tag=_TAG, smoothing=smoothing)["panels"])

        chart(0.6)
        new, repeated, reading = bench.in_turns(
            lambda: chart(next(_smoothings)),
            lambda: chart(0.6),
            lambda: Result(printed(python(DATAFRAME, db, _TAG, 1_000_000)), 0),
        )
    print(f"a million points: smoothed in {new.seconds * 1000:.0f} ms; read in {reading.seconds * 1000:.0f} ms")
    at_most("a smoothed chart, against reading its points", new.seconds / reading.seconds, 3)
    at_most(f"the same chart again ({repeated.seconds * 1000:.1f} ms)", repeated.seconds / new.seconds, 0.1)


def cheap_beside_heavy(bench: Bench) -> None:
    """Sixteen viewers each ask twice for a chart of two million points. Another asks for little meanwhile."""
    with running(ours(bench.imported("scalars", 10)), bench.scratch / "log", URL) as (pid, url):

        def heavy(smoothing: float) -> Result:
            return timed(lambda: ask(url[0], "chart", tag=_TAG, group_by=["experiment"], smoothing=smoothing)["panels"])

        def cheap() -> Result:
            return timed(lambda: drawn(url[0], "run_00000", _TAG))

        heavy(0.6)
        heavy_alone, cheap_alone = bench.in_turns(lambda: heavy(next(_smoothings)), cheap)
        waits = []
        with concurrent.futures.ThreadPoolExecutor(_VIEWERS) as pool:
            charts = [pool.submit(heavy, next(_smoothings)) for _ in range(2 * _VIEWERS)]
            while not all(chart.done() for chart in charts):
                waits.append(cheap().seconds)
                time.sleep(0.02)
        longest = max(chart.result().seconds for chart in charts)
        print(f"alone, a heavy chart takes {heavy_alone.seconds:.2f} s and a cheap one {cheap_alone.seconds:.3f} s")
        print(f"together, up to {longest:.1f} s and {max(waits):.3f} s (median {statistics.median(waits):.3f} s)")
        at_most("the slowest cheap chart, against one heavy chart alone", max(waits) / heavy_alone.seconds, 1)
        at_most("the slowest heavy chart", longest, 10, " s")
        at_most("peak memory", peak_megabytes(pid), 400, " MB")


CASES = [table, smoothed_chart, cheap_beside_heavy]
