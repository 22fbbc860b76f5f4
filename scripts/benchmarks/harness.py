"""Runs and times processes. It stays small, because a child's peak memory starts from its parent's."""

import contextlib
import os
import re
import subprocess
import sys
import textwrap
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

DBIMPORT = [sys.executable, "-m", "dbimport"]
POINTS = {"scalars": 5_000_000, "tf2": 2_000_000, "long": 2_000_000, "wide": 2_000_000, "sweep": 1_000_000}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Result(NamedTuple):
    seconds: float
    megabytes: float
    output: str = ""


def run(command: list[object], env: dict[str, str] | None = None) -> Result:
    os.sync()  # so that no process pays for the writes of the one before
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
    )
    with process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{output}")
    return Result(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, output)


@contextlib.contextmanager
def running(command: list[object], log: Path, ready: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Starts a server, and gives its pid once its log matches `ready`."""
    with log.open("w") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process:
        try:
            while not (match := re.search(ready, log.read_text())):
                if process.poll() is not None:
                    sys.exit(f"{command} failed:\n{log.read_text()}")
                time.sleep(0.005)
            yield process.pid, match
        finally:
            process.terminate()


def get(url: str | urllib.request.Request, body: bytes | None = None) -> bytes:
    with _DIRECT.open(url, body, timeout=600) as response:
        return response.read()


def python(code: str, *arguments: object, env: dict[str, str] | None = None) -> Result:
    return run([sys.executable, "-c", "import sys, time\n" + textwrap.dedent(code), *arguments], env)


def python_of(checkout: Path, code: str, *arguments: object) -> Result:
    """With that checkout's dbimport. `python -m` would prefer a package in the working directory."""
    choosing = (
        "sys.path.insert(0, sys.argv.pop(1))\nimport dbimport\nassert dbimport.__file__.startswith(sys.path[0])\n"
    )
    return python(choosing + textwrap.dedent(code), checkout.resolve(), *arguments)


def command_of(checkout: Path, *words: object) -> Result:
    return python_of(checkout, "import dbimport.cli; dbimport.cli.main()", *words)


def timed(action: Callable[[], object]) -> Result:
    """The action must return something true."""
    started = time.perf_counter()
    assert action()
    return Result(time.perf_counter() - started, 0)


def printed(result: Result) -> float:
    """The number on a process's last line."""
    return float(result.output.split()[-1])


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def median(results: list[Result]) -> Result:
    """The run with the median time, and the highest peak of all."""
    return sorted(results)[len(results) // 2]._replace(megabytes=max(result.megabytes for result in results))


def at_least(what: str, value: float, target: float, unit: str = "x") -> None:
    print(
        f"{'ok  ' if value >= target else 'MISS'} {what}: {value:,.2f}{unit} (target: at least {target:g})", flush=True
    )


def at_most(what: str, value: float, target: float, unit: str = "x") -> None:
    print(
        f"{'ok  ' if value <= target else 'MISS'} {what}: {value:,.2f}{unit} (target: at most {target:g})", flush=True
    )


@dataclass
class Bench:
    data: Path
    scratch: Path
    repeat: int
    against: Path | None = None  # another checkout to compare with

    def logs(self, workload: str, scale: float = 1) -> Path:
        """Writes a workload on first use, and reads it through so that every contender finds it in the page cache."""
        path = self.data / (workload if scale == 1 else f"{workload}-x{scale:g}")
        if not path.exists():
            print(f"writing {path.name}", flush=True)
            run(
                [
                    sys.executable,
                    Path(__file__).with_name("make_logdir.py"),
                    workload,
                    self.scratch / "new",
                    "--scale",
                    scale,
                ]
            )
            (self.scratch / "new").rename(path)
        for file in path.rglob("*tfevents*"):
            with file.open("rb") as opened:
                while opened.read(1 << 20):
                    pass
        return path

    def checkouts(self) -> tuple[Path, Path]:
        """This one, and the other."""
        both = (Path(__file__).parents[2], self.against)
        for checkout in both:
            run([sys.executable, "-m", "compileall", "-q", checkout / "dbimport"])
        return both

    def new_db(self, name: str = "bench.db") -> Path:
        for stale in self.scratch.glob(f"{name}*"):
            stale.unlink()
        return self.scratch / name

    def first_import(self, logs: Path, *options: object, env: dict[str, str] | None = None) -> Result:
        return run([*DBIMPORT, "reload", logs, "--db", self.new_db(), *options], env)

    def imported(self, workload: str, scale: float = 1) -> Path:
        db = self.new_db(f"{workload}-{scale:g}.db")
        run([*DBIMPORT, "reload", self.logs(workload, scale), "--db", db])
        return db

    def in_turns(self, *contenders: Callable[[], Result]) -> list[Result]:
        """Alternates the contenders, so that noise hits them alike."""
        rounds = [[contender() for contender in contenders] for _ in range(self.repeat)]
        return [median(list(results)) for results in zip(*rounds, strict=True)]


def tbparse(logs: Path, then: str = "reader.scalars") -> Result:
    """Times tbparse's work alone: its imports, which load TensorFlow if that is installed, are left out."""
    result = python(
        f"""
        import tbparse, tensorboard.compat
        tensorboard.compat.tf.io
        started = time.perf_counter()
        reader = tbparse.SummaryReader(sys.argv[1], extra_columns={{"dir_name"}})
        {then}
        print(time.perf_counter() - started)
        """,
        logs,
    )
    return result._replace(seconds=printed(result))
