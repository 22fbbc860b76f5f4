"""Getting numbers out, beside tbparse."""

import functools
import shutil
import sys
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import DBIMPORT, POINTS, Bench, Result, at_least, at_most, printed, python, run
from benchmarks.importing import FROM_CHECKOUT, THIS_CHECKOUT

# As for tbparse, imports are left out of the time.
DATAFRAME = """
    import dbimport, pandas
    db = dbimport.open(sys.argv[1])
    started = time.perf_counter()
    assert len(db.scalars(sys.argv[2])) == int(sys.argv[3])
    print(time.perf_counter() - started)
"""
BEST_RUNS = """
        scalars, hparams = reader.scalars, reader.hparams
        best = scalars[scalars.tag == "eval/metric_1"].groupby("dir_name").value.min().nsmallest(5)
        assert len(hparams[hparams.dir_name.isin(best.index)]) == 15
""".strip()


def dataframe(bench: Bench) -> None:
    db, tenth, count = bench.imported("scalars"), bench.logs("scalars", 0.1), POINTS["scalars"]
    whole, one, theirs = bench.in_turns(
        lambda: Result(printed(python(DATAFRAME, db, "*", count)), 0),
        lambda: Result(printed(python(DATAFRAME, db, "train/metric_0", count // 25)), 0),
        lambda: harness.tbparse(tenth),
    )
    print(f"points/s: {count / whole.seconds:,.0f}; tbparse {count / 10 / theirs.seconds:,.0f}")
    at_least("all of scalars", count / whole.seconds / 1e6, 10, " million points/s")
    at_least("all of scalars, against tbparse", 10 * theirs.seconds / whole.seconds, 15)
    at_least(f"one tag of all runs ({one.seconds:.2f} s), against all tags", whole.seconds / one.seconds, 15)


def best_runs(bench: Bench) -> None:
    db, logs = bench.imported("sweep"), bench.logs("sweep")
    ours, theirs = bench.in_turns(
        lambda: run([*DBIMPORT, "runs", "--min", "eval/metric_1", "--limit", 5, "--db", db]),
        lambda: harness.tbparse(logs, BEST_RUNS),
    )
    print(f"the whole command takes {ours.seconds:.2f} s; tbparse {theirs.seconds:.1f} s")
    at_least("the five best runs, against tbparse", theirs.seconds / ours.seconds, 30)


def export(bench: Bench) -> None:
    db = bench.imported("scalars", 10)

    def export_to(name: str) -> Result:
        result = run([*DBIMPORT, "export", "--db", db, "--output", bench.scratch / name])
        (bench.scratch / name).unlink()
        return result

    names = ("out.parquet", "out.csv", "out.jsonl")
    results = bench.in_turns(*(functools.partial(export_to, name) for name in names))
    for name, result in zip(names, results, strict=True):
        at_most(f"50 million points to {name} in {result.seconds:.1f} s", result.megabytes, 250, " MB")
    for name, result in zip(names[1:], results[1:], strict=True):
        at_most(f"{name}, against Parquet", result.seconds / results[0].seconds, 2)


def hand_over(bench: Bench) -> None:
    db = bench.imported("scalars")
    for form in ("tfevents", "sqlite"):
        folder = bench.scratch / "handed-over"
        folder.mkdir()
        result = run([*DBIMPORT, "export", "--db", db, "--format", form, "--output", folder / form])
        at_least(f"millions of points a minute to {form}", POINTS["scalars"] * 60 / result.seconds / 1e6, 5)
        at_most(f"export to {form}, memory", result.megabytes, 250, " MB")
        shutil.rmtree(folder)


def plot(bench: Bench) -> None:
    db = bench.imported("long", 5)
    draw = [*DBIMPORT, "plot", "--db", db, "--output", bench.scratch / "plot.png"]
    reading, plain, smoothed = bench.in_turns(
        lambda: python(DATAFRAME, db, "*", 5 * POINTS["long"]),
        lambda: run(draw),
        lambda: run([*draw, "--smoothing", 0.99]),
    )
    print(f"a process that reads 10 million points into a DataFrame takes {reading.seconds:.2f} s")
    for what, result in (("plot", plain), ("smoothed plot", smoothed)):
        at_most(f"{what} ({result.seconds:.2f} s), against reading", result.seconds / reading.seconds, 2)
        at_most(f"{what}, memory", result.megabytes, 300, " MB")


def answers(bench: Bench) -> None:
    db = bench.imported("sweep")
    layout = ["--rows", "lr", "--cols", "optimizer", "--value", "tail:10%"]
    runs, table, check = bench.in_turns(
        lambda: run([*DBIMPORT, "runs", "--db", db]),
        lambda: run([*DBIMPORT, "table", "eval/metric_1", *layout, "--db", db]),
        lambda: run([*DBIMPORT, "check", "--db", db]),
    )
    for what, result in (("table", table), ("check", check)):
        at_most(f"{what} ({result.seconds:.2f} s), against runs", result.seconds / runs.seconds, 5)


def answers_against_checkout(bench: Bench) -> None:
    """Each checkout answers from a database that it has imported itself."""
    if bench.against is None:
        print("left out: it needs --against DIR")
        return
    checkouts = (THIS_CHECKOUT, bench.against)

    def command(checkout: Path, workload: str, *words: object) -> Result:
        db = bench.scratch / f"{workload}-{checkouts.index(checkout)}.db"
        return python(FROM_CHECKOUT, checkout.resolve(), *words, "--db", db)

    for checkout in checkouts:
        run([sys.executable, "-m", "compileall", "-q", checkout / "dbimport"])
        for workload in ("sweep", "scalars"):
            command(checkout, workload, "reload", bench.logs(workload))
    for question in (
        ("sweep", "runs", "--min", "eval/metric_1", "-n", 5),
        ("sweep", "table", "eval/metric_1", "--rows", "lr", "--cols", "optimizer", "--value", "tail:10%"),
        ("sweep", "check"),
        ("scalars", "table", "train/metric_0", "--value", "mean"),
        ("scalars", "check"),
        ("scalars", "export", "-o", bench.scratch / "out.parquet"),
    ):
        this, other = bench.in_turns(*(functools.partial(command, checkout, *question) for checkout in checkouts))
        what = f"{question[1]} on {question[0]} ({this.seconds:.2f} s), against the other checkout"
        at_most(what, this.seconds / other.seconds, 1.1)


CASES = [dataframe, best_runs, plot, answers, export, hand_over, answers_against_checkout]
