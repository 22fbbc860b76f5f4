"""Measures dbimport beside its peers, as whole processes, and compares each figure with its target."""

import argparse
import importlib
import os
import platform
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Bench

SUITES = (
    "importing",
    "size",
    "import_op",
    "daemon",
    "soak",
    "serving",
    "runs_tab",
    "querying",
    "settings",
    "metric_files",
    "scaling",
    "growth",
)

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: importing)")
parser.add_argument("--only", nargs="+", default=[], metavar="CASE", help="run only these cases of the suites")
parser.add_argument("--repeat", type=int, default=3, help="runs of each quick measurement; the median counts")
parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / ".bench", help="keeps the workloads")
parser.add_argument(
    "--against", type=Path, metavar="DIR", help="a checkout of release 2.0.0, with its kernel built, to compare with"
)
arguments = parser.parse_args()
if arguments.against and not (arguments.against / "dbimport" / "__main__.py").is_file():
    parser.error(f"{arguments.against} is not a checkout of dbimport")
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

arguments.data.mkdir(parents=True, exist_ok=True)


def run_suite(suite: str) -> None:
    for case in importlib.import_module(f"benchmarks.{suite}").CASES:
        if case.__name__ in arguments.only or not arguments.only:
            print(f"\n== {suite}: {case.__name__}", flush=True)
            if case.__name__.endswith("against_checkout") and not arguments.against:
                print("left out: it needs --against DIR")
                continue
            with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
                case(Bench(arguments.data, Path(scratch), arguments.repeat, arguments.against))


if len(arguments.suites) > 1:  # each in its own process, as a child's peak memory starts from its parent's
    options = [f"--repeat={arguments.repeat}", f"--data={arguments.data}"]
    options += ["--only", *arguments.only] if arguments.only else []
    options += [f"--against={arguments.against}"] if arguments.against else []
    codes = [subprocess.call([sys.executable, "-m", "benchmarks", suite, *options]) for suite in arguments.suites]
    sys.exit(any(codes))
print(
    f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
)
run_suite(arguments.suites[0] if arguments.suites else "importing")
