"""Twenty minutes of `dbimport watch`, with a run starting and another being deleted every second."""

import shutil
import time

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.daemon import append
from benchmarks.harness import DBIMPORT, Bench, at_most, get, running

MINUTES = 20
TRAINING_SECONDS = 60
KEPT_SECONDS = 100


def soak(bench: Bench) -> None:
    logs, samples = bench.scratch / "logs", []
    command = [*DBIMPORT, "watch", logs, "--db", bench.new_db(), "--metrics-port", 0]
    print("minute      MB   descriptors   threads   ms a cycle   CPU ms a cycle")
    with running(command, bench.scratch / "log", r"http://\S+") as (pid, url):
        daemon, started, before = psutil.Process(pid), time.monotonic(), (0.0, 0.0, 0.0)
        lowest = []
        for second in range(MINUTES * 60):
            for born in range(max(0, second - TRAINING_SECONDS), second + 1):
                append(logs / f"run{born}", second - born)
            shutil.rmtree(logs / f"run{second - KEPT_SECONDS}", ignore_errors=True)
            time.sleep(max(0, started + second + 1 - time.monotonic()))
            lowest.append((daemon.num_fds(), daemon.num_threads()))  # a leak raises the floor; a cycle at work does not
            if second % 120 == 119:
                families = text_string_to_metric_families(get(url[0]).decode())
                metrics = {sample.name: sample.value for family in families for sample in family.samples}
                now = metrics["dbimport_cycles_total"], metrics["dbimport_cycle_seconds_total"], sum(daemon.cpu_times())
                wall, cpu = (1000 * (now[at] - before[at]) / (now[0] - before[0]) for at in (1, 2))
                samples.append((daemon.memory_info().rss / 1e6, *map(min, zip(*lowest, strict=True)), wall, cpu))
                print("{:6} {:7.1f} {:13} {:9} {:12.1f} {:16.1f}".format(second // 60 + 1, *samples[-1]), flush=True)
                before, lowest = now, []
    first, last = samples[1], samples[-1]
    for at, (what, limit) in enumerate((("memory", 1.1), ("descriptors", 1), ("threads", 1), ("cycle time", 1.25))):
        at_most(f"{what} in the last two minutes, against minutes three and four", last[at] / first[at], limit)


CASES = [soak]
