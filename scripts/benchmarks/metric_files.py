"""Metric files: a first import, and an append."""

import functools
from pathlib import Path

from benchmarks.harness import POINTS, Bench, Result, at_most, printed, python

_COLUMNS = 25
WRITE = """
    import numpy, pandas
    rows, columns = int(sys.argv[2]), int(sys.argv[3])
    values = numpy.random.default_rng(0).random((rows, columns), numpy.float32).astype(float)
    pandas.DataFrame(values).add_prefix("metric_").rename_axis("step").to_csv(sys.argv[1])
"""
READ_CSV = """
    import pandas
    started = time.perf_counter()
    assert pandas.read_csv(sys.argv[1]).size
    print(time.perf_counter() - started)
"""
APPENDS = """
    import dbimport, statistics
    seconds = []
    for step in range(10**7, 10**7 + 21):
        with open(sys.argv[1] + "/metrics.csv", "a") as file:
            print(step, *[0.5] * int(sys.argv[3]), sep=",", file=file)
        started = time.perf_counter()
        assert dbimport.reload(sys.argv[1], sys.argv[2]).points
        seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds))
"""


def _written(bench: Bench, rows: int) -> Path:
    """As Lightning writes them: each value in single precision, with all the digits of a double."""
    logs = bench.scratch / f"{rows}-rows"
    logs.mkdir()
    python(WRITE, logs / "metrics.csv", rows, _COLUMNS)
    return logs


def csv_file(bench: Bench) -> None:
    large, small, events = _written(bench, POINTS["scalars"] // _COLUMNS), _written(bench, 100), bench.logs("scalars")
    ours, parsing, of_events = bench.in_turns(
        lambda: bench.first_import(large),
        lambda: Result(printed(python(READ_CSV, large / "metrics.csv")), 0),
        lambda: bench.first_import(events),
    )
    megabytes = (large / "metrics.csv").stat().st_size / 1e6
    print(f"{megabytes:.0f} MB: {ours.seconds:.2f} s in {ours.megabytes:.0f} MB; read_csv {parsing.seconds:.2f} s")
    both = parsing.seconds + of_events.seconds
    at_most(f"against read_csv and an import of as many events ({both:.2f} s)", ours.seconds / both, 2)

    def append(logs: Path) -> Result:
        return Result(printed(python(APPENDS, logs, bench.scratch / f"{logs.name}.db", _COLUMNS)), 0)

    to_large, to_small = bench.in_turns(*(functools.partial(append, logs) for logs in (large, small)))
    at_most(
        f"an append ({to_large.seconds * 1000:.0f} ms), against a small file's",
        to_large.seconds / to_small.seconds,
        1.2,
    )


CASES = [csv_file]
