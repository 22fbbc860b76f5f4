"""Simulated runs with known faults, for the rates of `check`: python -m tests.answers.simulation [RUNS] [SEED]."""

import json
import math
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dbimport
from tests import logs

BEGAN = 1.7e9
LENGTHS = {"short": (20, 60), "sparse": (20, 80), "medium": (100, 400), "long": (600, 1500)}
NOISES = {
    "normal": lambda rng, count: 1 + rng.normal(0, rng.uniform(0.005, 0.1), count),
    "lognormal": lambda rng, count: rng.lognormal(0, rng.uniform(0.1, 0.6), count),
    "student": lambda rng, count: np.abs(1 + rng.uniform(0.01, 0.05) * rng.standard_t(rng.uniform(2, 4), count)),
    "pareto": lambda rng, count: 1 + rng.uniform(0.05, 0.3) * rng.pareto(rng.uniform(1.5, 3), count),
}
FAULTS = {
    "NaN": "non-finite",
    "NaN weights": "non-finite",
    "death": "stalled",
    "frozen": "flat",
    "spike": "spike",
    "blow-up": "diverged",
    "jump": "diverged",
    "no points": "empty",
}


class Run(NamedTuple):
    name: str
    length: str
    noise: str
    fault: str | None


def level(rng, progress):
    """A loss without its noise: an exponential or a power law, perhaps with a drop or with warm restarts."""
    floor, height = rng.uniform(0.1, 2), rng.uniform(0.5, 5)
    fall = (
        np.exp(-progress * rng.uniform(3, 15)) if rng.random() < 0.5 else (1 + 100 * progress) ** -rng.uniform(0.3, 1)
    )
    extra = rng.choice(3, p=[0.7, 0.2, 0.1])
    return (floor + height * fall) * [1, 1 - 0.3 * (progress > 0.6), 1.3 - 0.3 * (progress * 3.3 % 1)][extra]


def with_fault(rng, fault, loss):
    at = int(len(loss) * rng.uniform(0.55, 0.7))
    loss = loss.copy()
    if fault == "NaN":
        loss[at : at + rng.choice([1, len(loss)])] = rng.choice([math.nan, math.inf])
    elif fault == "frozen":
        loss = np.append(loss[: max(5, len(loss) // 2 - 10)], np.full(max(20, len(loss) // 2), 2.3026))
    elif fault == "spike":
        width = rng.integers(1, 5)
        loss[at : at + width] += np.median(loss[at - 5 : at + 5]) * rng.uniform(5, 30) * 0.6 ** np.arange(width)
    elif fault == "blow-up":
        loss[at:] *= np.geomspace(1, 10 ** rng.uniform(3, 8), len(loss) - at)
    elif fault == "jump":
        loss[at:] *= loss[:3].mean() * rng.uniform(1, 2) / np.median(loss[at:]) + 2
    return loss


def scalar(tag, step, value):
    """As logs.scalar, several times as fast."""
    name = tag.encode()
    entry = bytes([10, len(name)]) + name + b"\x15" + struct.pack("<f", value)
    step_bytes = bytes([step & 127 | 128, step >> 7 & 127 | 128, step >> 14])
    head = b"\x09" + struct.pack("<d", BEGAN + step) + b"\x10" + step_bytes
    return logs.record(head + bytes([42, len(entry) + 2, 10, len(entry)]) + entry)


def write_run(folder, rng, run):
    count = int(rng.integers(*LENGTHS[run.length]))
    noise = NOISES[run.noise]
    loss = with_fault(rng, run.fault, level(rng, np.linspace(0, 1, count)) * noise(rng, count))
    count = len(loss)
    steps = np.cumsum(rng.integers(50, 1000, count)) if run.length == "sparse" else 10 * np.arange(1, count + 1)
    progress = steps / steps[-1]
    overfit = rng.choice([0, rng.uniform(1, 3)]) * np.maximum(0, progress - 0.4)
    every = max(1, count // 25)
    tags = {
        "train/loss": (1, loss),
        "val/loss": (every, level(rng, progress) * (1 + overfit) * rng.normal(1, 0.02, count)),
        "val/accuracy": (every, 0.9 - 0.8 * np.exp(-6 * progress) + rng.normal(0, 0.005, count)),
        "grad_norm": (1, noise(rng, count)),
        "lr": (1, 1e-3 * np.minimum(progress * 10, 1)),
    }
    settings = {"max_steps": int(steps[-1])}
    end = int(count * rng.uniform(0.1, 0.8)) if run.fault == "death" else count
    if run.fault is None and rng.random() < 0.1:  # it stops early, after its validation loss has risen for a while
        settings |= {"max_steps": 3 * int(steps[-1]), "early_stopping_patience": 3}
        tags["val/loss"] = (1, tags["val/loss"][1] + np.maximum(0, np.arange(count) - count + 5) * 0.02)
        tags["val/loss"][1][-4] = 0.99 * tags["val/loss"][1].min()
    records = [logs.version(BEGAN)]
    for at in range(0 if run.fault == "no points" else end):
        records += [scalar(tag, int(steps[at]), y[at]) for tag, (each, y) in tags.items() if at % each == 0]
    for number in range(0 if run.fault == "no points" else 3):
        edge = math.nan if run.fault == "NaN weights" and number else 1
        histogram = {"min": -edge, "max": edge, "num": 2, "bucket_limit": [0, 1], "bucket": [1, 1]}
        records.append(logs.record(logs.value_event("weights", number, BEGAN + number, histo=histogram)))
    (folder / run.name).mkdir(parents=True)
    (folder / run.name / logs.FILE).write_bytes(b"".join(records))
    (folder / run.name / "config.json").write_text(json.dumps(settings))


def simulate(folder, count, seed):
    """Gives each run with the kinds of its findings. A third of the runs have a fault."""
    rng = np.random.default_rng(seed)
    faults = [*FAULTS, *[None] * (2 * len(FAULTS))]
    runs = [
        Run(f"run{number}", rng.choice(list(LENGTHS)), rng.choice(list(NOISES)), faults[number % len(faults)])
        for number in range(count)
    ]
    for run in runs:
        write_run(folder / "logs", rng, run)
    dbimport.reload(folder / "logs", folder / "simulated.db")
    found = dbimport.open(folder / "simulated.db").check(arrow=True).to_pylist()
    return {run: [each for each in found if each["run"] == run.name] for run in runs}


def rates(findings):
    """By the name of a group of runs, the share of its faults that were found, and of its healthy runs that alarmed."""
    totals, hits = Counter(), Counter()
    for run, found in findings.items():
        kinds = {each["finding"] for each in found}
        what = "found" if run.fault else "false alarms"
        for group in filter(None, ("all", run.length, run.noise, run.fault)):
            totals[what, group] += 1
            hits[what, group] += FAULTS[run.fault] in kinds if run.fault else bool(kinds)
    return {key: hits[key] / total for key, total in sorted(totals.items())}


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *["6000", "1"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as name:
        for (what, group), rate in rates(simulate(Path(name), count, seed)).items():
            print(f"{what:13} {group:12} {rate:7.2%}")
