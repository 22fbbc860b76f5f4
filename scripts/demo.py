"""The work of scripts/demo: demo.py FOLDER [LOGDIR]."""

import math
import os
import random
import subprocess
import sys
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

QUERY = """\
SELECT run, tag, count, round(min_value, 4) AS lowest, step_of_min
FROM scalar_summary ORDER BY tag NOT LIKE '%val%loss%', tag, lowest LIMIT 10"""
EPOCH = 1_700_000_000


def write_session(run: Path, lr: float, seed: int, steps: range) -> None:
    """One training job: a noisy loss that falls, then overfits sooner the higher the learning rate."""
    rng, started = random.Random(f"{lr} {seed} {steps.start}"), EPOCH + 10 * steps.start
    run.mkdir(parents=True, exist_ok=True)
    with open(run / f"events.out.tfevents.{started}.demo", "wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=started, file_version="brain.Event:2").SerializeToString())
        settings = hparams.hparams_pb({"lr": lr, "seed": seed}, start_time_secs=started)
        writer.write(Event(wall_time=started, summary=settings).SerializeToString())
        for step in steps:
            loss = 0.2 + 2 / (1 + step * math.sqrt(lr) / 4) + 0.03 * seed
            event = Event(wall_time=started + step - steps.start, step=step)
            event.summary.value.add(tag="train/loss", simple_value=loss * rng.lognormvariate(0, 0.12))
            if step % 50 == 0:
                overfit = 0.05 + step * lr / 50 + rng.gauss(0, 0.015)
                event.summary.value.add(tag="val/loss", simple_value=loss + overfit)
            writer.write(event.SerializeToString())


def write_sweep(logs: Path) -> None:
    for lr in (0.001, 0.003, 0.01):
        for seed in range(3):
            run = logs / f"lr={lr},seed={seed}"
            crashes = (lr, seed) == (0.003, 0)  # at step 1,200, and resumes from a checkpoint at 1,000
            for steps in (range(1200), range(1000, 2001)) if crashes else (range(2001),):
                write_session(run, lr, seed, steps)


def main(folder: str, logdir: str | None = None) -> None:
    os.makedirs(folder, exist_ok=True)
    db = os.path.relpath(os.path.join(folder, "demo.db"))
    for stale in Path(folder).glob("demo.db*"):
        stale.unlink()
    if logdir is None:
        logdir = os.path.relpath(os.path.join(folder, "logs"))
        write_sweep(Path(logdir))
    for arguments in (["reload", logdir], ["sql", QUERY]):
        print(f'\n$ dbimport {arguments[0]} "{arguments[1]}" --db {db}', flush=True)
        if code := subprocess.call([sys.executable, "-m", "dbimport", *arguments, "--db", db]):
            sys.exit(code)
    print(f"\nTo see it in TensorBoard: {os.path.relpath(os.path.dirname(sys.executable))}/dbimport serve --db {db}")


if __name__ == "__main__":
    main(*sys.argv[1:])
