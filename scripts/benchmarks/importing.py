"""The speed, memory and size of `dbimport reload`."""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tensorboard_data_server

from benchmarks import harness, settings
from benchmarks.harness import DBIMPORT, POINTS, Bench, Result, at_least, at_most, printed, python, run

WORKLOADS = ("scalars", "tf2", "long", "wide", "sweep", "media")


def rustboard(logs: Path) -> Result:
    """TensorBoard's fast loader, lossless: with checksums and without sampling."""
    command = [tensorboard_data_server.server_binary(), "--logdir", logs, "--host", "127.0.0.1", "--port", "0"]
    command += ["--reload", "once", "-v", "--checksum", "--samples-per-plugin", "scalars=all,images=all,histograms=all"]
    os.sync()
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stderr if "Finished load cycle" in line)
            return Result(time.perf_counter() - started, harness.peak_megabytes(server.pid))
        finally:
            server.kill()


def first_import(bench: Bench) -> None:
    print("workload   dbimport      MB   database MB   again   RustBoard      MB   ratio")
    ratios, peaks, again_ratios, sizes = {}, [], {}, {}
    for workload in WORKLOADS:
        logs, db = bench.logs(workload), bench.scratch / "bench.db"
        ours, again, theirs = bench.in_turns(
            functools.partial(bench.first_import, logs),
            functools.partial(run, [*DBIMPORT, "reload", logs, "--db", db, "--json"]),
            functools.partial(rustboard, logs),
        )
        assert json.loads(again.output)["bytes"] == 0
        ratios[workload], again_ratios[workload] = theirs.seconds / ours.seconds, again.seconds / ours.seconds
        sizes[workload] = db.stat().st_size
        peaks.append(ours.megabytes)
        print(
            f"{workload:9} {ours.seconds:7.2f} s {ours.megabytes:7.0f} {sizes[workload] / 1e6:13.0f} "
            f"{again.seconds:5.2f} s {theirs.seconds:9.2f} s {theirs.megabytes:7.0f} {ratios[workload]:6.2f}x",
            flush=True,
        )
    at_least("against RustBoard, geometric mean", statistics.geometric_mean(ratios.values()), 2)
    at_least("against RustBoard, sweep", ratios["sweep"], 1)
    at_most("peak memory", max(peaks), 250, " MB")
    at_most("bytes a point on scalars", sizes["scalars"] / POINTS["scalars"], 14, "")
    for workload in ("scalars", "media"):
        at_most(f"nothing new on {workload}, against the first import", again_ratios[workload], 0.2)


COPY_AND_SYNC = """
    import os, pathlib, shutil
    with open(sys.argv[2], "wb") as copy:
        for path in pathlib.Path(sys.argv[1]).rglob("*tfevents*"):
            with path.open("rb") as original:
                shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())
"""


def media(bench: Bench) -> None:
    """Copied images have two targets, of which one must hold: RustBoard writes nothing, so the disk may decide."""
    logs = bench.logs("media")
    copied, linked, theirs, bare = bench.in_turns(
        lambda: bench.first_import(logs),
        lambda: bench.first_import(logs, "--link", "images"),
        lambda: rustboard(logs),
        lambda: python(COPY_AND_SYNC, logs, bench.new_db()),
    )
    print(f"copied {copied.seconds:.2f} s; linked {linked.seconds:.2f} s; RustBoard {theirs.seconds:.2f} s")
    at_least("copied, against RustBoard", theirs.seconds / copied.seconds, 0.9)
    at_most(f"or else against copying and syncing the logs ({bare.seconds:.2f} s)", copied.seconds / bare.seconds, 1.3)
    at_least("linked, against RustBoard", theirs.seconds / linked.seconds, 2)


def import_with(checkout: Path, bench: Bench, logs: Path) -> Result:
    return harness.command_of(checkout, "reload", logs, "--db", bench.new_db(), "--json")


def against_checkout(bench: Bench) -> None:
    """This checkout's first import beside another's, in one environment and in turns."""
    print("workload       this      MB      other      MB")
    for workload in (*WORKLOADS, "sweep+yaml"):
        logs = settings.sweep_with_yaml(bench) if workload == "sweep+yaml" else bench.logs(workload)
        this, other = bench.in_turns(
            *(functools.partial(import_with, checkout, bench, logs) for checkout in bench.checkouts())
        )
        for field in ("decoder", "points"):
            ours, theirs = (json.loads(result.output)[field] for result in (this, other))
            if ours != theirs:
                sys.exit(f"The checkouts did different work on {workload}. {field}: {ours} here, {theirs} there.")
        print(f"{workload:10}{this.seconds:7.2f} s {this.megabytes:7.0f} {other.seconds:8.2f} s {other.megabytes:7.0f}")
        at_least("its speed", other.seconds / this.seconds, 2 if workload == "sweep+yaml" else 1.6)


def against_tbparse(bench: Bench) -> None:
    logs, tenth = bench.logs("scalars"), bench.logs("scalars", 0.1)
    ours, fallback, theirs = bench.in_turns(
        lambda: bench.first_import(logs),
        lambda: bench.first_import(tenth, env={"DBIMPORT_NO_KERNEL": "1"}),
        lambda: harness.tbparse(tenth),
    )
    rates = [POINTS["scalars"] / seconds for seconds in (ours.seconds, fallback.seconds * 10, theirs.seconds * 10)]
    print("points/s: kernel {:,.0f}, protobuf path {:,.0f}, tbparse {:,.0f}".format(*rates))
    at_least("kernel against tbparse", rates[0] / rates[2], 20)
    at_least("protobuf path against tbparse", rates[1] / rates[2], 2)


def ten_times(bench: Bench) -> None:
    small, large = bench.logs("scalars"), bench.logs("scalars", 10)
    one, ten = bench.in_turns(lambda: bench.first_import(small), lambda: bench.first_import(large))
    print(f"{one.seconds:.2f} s and {one.megabytes:.0f} MB; ten times: {ten.seconds:.2f} s and {ten.megabytes:.0f} MB")
    at_most("time", ten.seconds / one.seconds, 11)
    at_most("memory", ten.megabytes / one.megabytes, 1.2)


def query(db: Path, sql: str) -> Result:
    result = python(
        """
        import sqlite3
        started = time.perf_counter()
        assert sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()[0][0]
        print(time.perf_counter() - started)
        """,
        db,
        sql,
    )
    return result._replace(seconds=printed(result))


def join_on_step(bench: Bench) -> None:
    sql = """
        SELECT count(*), avg(a.value - b.value) FROM scalars a JOIN scalars b USING (experiment, run, step)
        WHERE a.tag = 'train/metric_0' AND b.tag = 'eval/metric_1'"""
    small, large = bench.imported("long", 0.1), bench.imported("long")
    tenth, whole = bench.in_turns(lambda: query(small, sql), lambda: query(large, sql))
    print(f"{tenth.seconds:.2f} s for 100,000 steps; {whole.seconds:.2f} s for a million")
    at_most("time for ten times the points", whole.seconds / tenth.seconds, 15)


KERNEL_ALONE = """
    import pathlib, threading
    from dbimport.native import _kernel
    data = memoryview(next(pathlib.Path(sys.argv[1]).rglob("*tfevents*")).read_bytes())
    counts = []
    def scan():
        for _ in range(400):
            at = 0
            while at < len(data):
                end, digests, *_ = _kernel.scan(data[at : at + (2 << 20)], 10**6, 2)
                at += end
                counts.append(len(digests) // 2)
    threads = [threading.Thread(target=scan) for _ in range(int(sys.argv[2]))]
    started = time.perf_counter()
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    print(sum(counts) / (time.perf_counter() - started))
"""


def kernel_alone(bench: Bench) -> None:
    logs = bench.logs("scalars", 0.1)
    one, two = map(
        printed, bench.in_turns(lambda: python(KERNEL_ALONE, logs, 1), lambda: python(KERNEL_ALONE, logs, 2))
    )
    at_least("events/s on one thread", one / 1e6, 20, " million")
    at_least("two threads against one", two / one, 1.7)


CASES = [
    first_import,
    media,
    against_checkout,
    against_tbparse,
    ten_times,
    join_on_step,
    kernel_alone,
]
