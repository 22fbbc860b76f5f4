"""What runs' settings cost: to import, to watch, and to choose runs by."""

import json
import os
import random
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.daemon import append
from benchmarks.harness import DBIMPORT, Bench, Result, at_most, printed, python, run

IMPORTED_RUNS = 2000
CHOSEN_RUNS = 10_000
_SECTIONS = ("model", "data", "optimizer", "trainer", "logging")
_SETTINGS_IN_2_KB = 100
_SETTLING_SECONDS = 2.1  # until then a file may still change within the same tick of its clock, and is read again

BARE_PARSING = """
    import pathlib, yaml
    paths = list(pathlib.Path(sys.argv[1]).glob("*/config.yaml"))
    started = time.perf_counter()
    for path in paths:
        yaml.load(path.read_bytes(), yaml.CSafeLoader)
    print(time.perf_counter() - started)
"""
OPENED_BY_POLLS = """
    import dbimport, sqlite3
    opened = []
    sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
    with dbimport.DbImportMultiplexer(lambda: sqlite3.connect(sys.argv[2])) as multiplexer:
        multiplexer.AddRunsFromDirectory(sys.argv[1])
        for _ in range(2):
            multiplexer.Reload()
            print(sum(path.endswith("config.yaml") for path in opened))
            opened.clear()
"""


def _settings(number: int, count: int) -> dict[str, dict[str, object]]:
    """As in a sweep, a few vary and most are shared."""
    dice = random.Random(number)
    tree: dict[str, dict[str, object]] = {section: {} for section in _SECTIONS}
    tree["optimizer"] = {"lr": 10 ** dice.uniform(-5, -1), "kind": dice.choice(["adam", "sgd", "lion"])}
    tree["trainer"] = {"seed": number, "output": f"outputs/{number}"}
    for at in range(count - 4):
        tree[_SECTIONS[at % len(_SECTIONS)]][f"option_{at}"] = (at * 16, at / 8, at % 3 == 0, f"choice_{at}")[at % 4]
    return tree


def _write_yaml(run_dir: Path, number: int) -> None:
    lines = []
    for section, values in _settings(number, _SETTINGS_IN_2_KB).items():
        lines.append(f"{section}:\n")
        lines += [f"  {name}: {value}\n" for name, value in values.items()]
    (run_dir / "config.yaml").write_text("".join(lines))


def _write_json(run_dir: Path, number: int) -> None:
    (run_dir / "config.json").write_text(json.dumps(_settings(number, 200)))


def _sweep(logs: Path, runs: int, write_settings: Callable[[Path, int], None] | None = None) -> Path:
    for number in range(runs):
        append(logs / f"run{number}", step=0)
        if write_settings:
            write_settings(logs / f"run{number}", number)
    time.sleep(_SETTLING_SECONDS)
    return logs


def sweep_with_yaml(bench: Bench) -> Path:
    logs = shutil.copytree(bench.logs("sweep"), bench.scratch / "sweep+yaml")
    for number, run_dir in enumerate(sorted(logs.iterdir())):
        _write_yaml(run_dir, number)
    time.sleep(_SETTLING_SECONDS)
    return logs


def yaml_files(bench: Bench) -> None:
    bare = _sweep(bench.scratch / "bare", IMPORTED_RUNS)
    logs = _sweep(bench.scratch / "logs", IMPORTED_RUNS, _write_yaml)
    without, with_files, parsing = bench.in_turns(
        lambda: bench.first_import(bare),
        lambda: bench.first_import(logs),
        lambda: Result(printed(python(BARE_PARSING, logs)), 0),
    )
    size = os.path.getsize(logs / "run0" / "config.yaml")
    print(f"{IMPORTED_RUNS:,} runs: {without.seconds:.2f} s; with {size:,} bytes each, {with_files.seconds:.2f} s")
    added = with_files.seconds - without.seconds
    at_most(f"the added time, against PyYAML's C loader ({parsing.seconds:.2f} s)", added / parsing.seconds, 1.5)


def idle_poll(bench: Bench) -> None:
    logs = _sweep(bench.scratch / "logs", IMPORTED_RUNS, _write_yaml)
    first, idle = map(int, python(OPENED_BY_POLLS, logs, bench.new_db()).output.split()[-2:])
    assert first == IMPORTED_RUNS, f"the first poll was seen to open {first} files"
    at_most("settings files that an idle poll opens", idle, 0, "")


def where(bench: Bench) -> None:
    logs = _sweep(bench.scratch / "logs", CHOSEN_RUNS, _write_json)
    bare, full = bench.new_db("bare.db"), bench.new_db("full.db")
    run([*DBIMPORT, "reload", logs, "--db", bare, "--skip", "settings"])
    run([*DBIMPORT, "reload", logs, "--db", full])
    plain, chosen = bench.in_turns(
        lambda: run([*DBIMPORT, "runs", "--db", bare]),
        lambda: run([*DBIMPORT, "runs", "--db", full, "--where", 'lr < 1e-3 and kind in ["adam", "sgd"]']),
    )
    print(f"{CHOSEN_RUNS:,} runs: {plain.seconds:.2f} s; with 200 settings each and --where, {chosen.seconds:.2f} s")
    at_most("runs --where, against runs without settings", chosen.seconds / plain.seconds, 3)


CASES = [yaml_files, idle_poll, where]
