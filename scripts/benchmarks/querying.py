"""Getting numbers out, beside tbparse."""

import functools
import shutil
import sqlite3
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import DBIMPORT, POINTS, Bench, Result, at_least, at_most, printed, python, run
from benchmarks.importing import query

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


def expressions(bench: Bench) -> None:
    long, sweep = bench.imported("long"), bench.imported("sweep")
    two_tags, derived = bench.in_turns(
        lambda: Result(printed(python(DATAFRAME, long, "*", POINTS["long"])), 0),
        lambda: Result(printed(python(DATAFRAME, long, "train/metric_0 - eval/metric_1", POINTS["long"] // 2)), 0),
    )
    at_most(
        f"a curve of two tags ({derived.seconds:.2f} s), against reading them", derived.seconds / two_tags.seconds, 1.5
    )
    plain, chosen = bench.in_turns(
        lambda: run([*DBIMPORT, "runs", "--min", "eval/metric_1", "--db", sweep]),
        lambda: run([*DBIMPORT, "runs", "--show", "at(train/metric_0, argmin(eval/metric_1))", "--db", sweep]),
    )
    at_most(
        f"at(a, argmin(b)) of 2,000 runs ({chosen.seconds:.2f} s), against --min b", chosen.seconds / plain.seconds, 2
    )
    table = [*DBIMPORT, "table", "max(train/metric_0 - eval/metric_1)", "--db", bench.imported("scalars", 10)]
    one, many = run([*table, "--run", "run_00000"]), run(table)
    at_most(f"memory for 200 runs ({many.megabytes:.0f} MB), against one", many.megabytes / one.megabytes, 1.5)


def _imported_by_each(bench: Bench, workload: str, scale: float = 1, shards: int = 0) -> dict[Path, Path]:
    """By checkout, a database that it has imported itself."""
    logs = bench.logs(workload, scale)
    options = ["--shards", shards] if shards else []
    databases = {}
    for number, checkout in enumerate(bench.checkouts()):
        databases[checkout] = bench.scratch / f"{logs.name}-{shards}-{number}"
        harness.command_of(checkout, "reload", logs, "--db", databases[checkout], *options)
    return databases


def _compare(bench: Bench, databases: dict[Path, Path], *words: object) -> list[Result]:
    return bench.in_turns(
        *(functools.partial(harness.command_of, checkout, *words, "--db", db) for checkout, db in databases.items())
    )


def _timed_inside(checkout: Path, code: str, *arguments: object) -> Result:
    return Result(printed(harness.python_of(checkout, code, *arguments)), 0)


def commands_against_checkout(bench: Bench) -> None:
    questions = {
        "sweep": [
            ("runs", "--min", "eval/metric_1", "-n", 5),
            ("table", "eval/metric_1", "--rows", "lr", "--cols", "optimizer", "--value", "tail:10%"),
            ("check",),
        ],
        "scalars": [
            ("table", "train/metric_0", "--value", "mean"),
            ("check",),
            ("export", "--output", bench.scratch / "out.parquet"),
        ],
    }
    for workload, its_questions in questions.items():
        databases = _imported_by_each(bench, workload)
        for question in its_questions:
            this, other = _compare(bench, databases, *question)
            what = f"{question[0]} on {workload} ({this.seconds:.2f} s), against the other"
            at_most(what, this.seconds / other.seconds, 1.1)


def answers_against_checkout(bench: Bench) -> None:
    for shards in (0, 4):
        print(f"in {shards} shards" if shards else "in one file")
        this, other = bench.in_turns(
            *(
                functools.partial(_timed_inside, checkout, DATAFRAME, db, "*", POINTS["scalars"])
                for checkout, db in _imported_by_each(bench, "scalars", 1, shards).items()
            )
        )
        at_least(f"the speed of scalars into a DataFrame ({this.seconds:.2f} s)", other.seconds / this.seconds, 2)
        databases = _imported_by_each(bench, "scalars", 10, shards)
        for question in (
            ("table", "train/metric_0", "--value", "mean"),
            ("check",),
            ("plot", "-t", "train/*", "--group-by", "experiment", "-o", bench.scratch / "plot.png"),
        ):
            this, other = _compare(bench, databases, *question)
            what = f"the speed of {question[0]} on 50 million points ({this.seconds:.2f} s)"
            at_least(what, other.seconds / this.seconds, 2)


def sql_against_checkout(bench: Bench) -> None:
    databases = _imported_by_each(bench, "scalars").values()
    limit_for_all = 3 if sqlite3.sqlite_version_info < (3, 50) else 2
    for what, sql, limit in (
        ("one tag", "SELECT run, step, wall_time, value FROM scalars WHERE tag = 'train/metric_0'", 1.5),
        ("everything", "SELECT count(*), avg(value), max(step) FROM scalars", limit_for_all),
        ("scalar_summary", "SELECT * FROM scalar_summary", 1),
    ):
        this, other = bench.in_turns(*(functools.partial(query, db, sql) for db in databases))
        at_most(f"{what} ({this.seconds:.3f} s), against the other", this.seconds / other.seconds, limit)


CASES = [
    dataframe,
    best_runs,
    plot,
    answers,
    expressions,
    export,
    hand_over,
    commands_against_checkout,
    answers_against_checkout,
    sql_against_checkout,
]
