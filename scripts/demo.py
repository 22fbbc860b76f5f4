"""The work of scripts/demo: demo.py FOLDER [LOGDIR]."""

import contextlib
import itertools
import json
import math
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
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


@contextlib.contextmanager
def job(run: Path, started: int, settings: dict[str, object]) -> Iterator[Callable[..., None]]:
    """Writes the settings beside the events, as most frameworks do. Gives log(seconds, step, {tag: value})."""
    run.mkdir(parents=True, exist_ok=True)
    (run / "config.json").write_text(json.dumps(settings))
    with open(run / f"events.out.tfevents.{started}.demo", "wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=started, file_version="brain.Event:2").SerializeToString())

        def log(seconds: float, step: int, values: dict[str, float]) -> None:
            event = Event(wall_time=started + seconds, step=step)
            for tag, value in values.items():
                event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())

        yield log


def write_paper(logs: Path) -> None:
    """Three models, three learning rates and five seeds. Each overfits in the end."""
    models = {"mlp": (0.62, 0.003), "cnn": (0.41, 0.001), "vit": (0.44, 0.0003)}
    for model, lr, seed in itertools.product(models, (0.0003, 0.001, 0.003), range(5)):
        rng = random.Random(f"{model} {lr} {seed}")
        best_loss, best_lr = models[model]
        floor = best_loss + 0.2 * math.log10(lr / best_lr) ** 2 + rng.gauss(0, 0.015)
        with job(logs / f"{model}_{lr}_{seed}", EPOCH, {"model": model, "lr": lr, "seed": seed}) as log:
            for step in range(100, 4001, 100):
                train = 0.1 + 2 * math.exp(-step / 500)
                loss = floor + train - 0.1 + (step / 9000) ** 2 + rng.gauss(0, 0.01)
                accuracy = math.exp(-loss / 3) + rng.gauss(0, 0.003)
                log(step, step, {"train/loss": train, "val/loss": loss, "test/acc": accuracy})


def write_agents(logs: Path) -> None:
    """Three algorithms, three environments and five seeds. Episodes end at irregular steps, and one seed dies."""
    ceilings = {"Cheetah": 9000, "Hopper": 3200, "Walker": 4600}
    skills = {"ppo": (0.62, 300_000), "sac": (1.0, 180_000), "td3": (0.9, 260_000)}
    for env, algo, seed in itertools.product(ceilings, skills, range(5)):
        rng = random.Random(f"{env} {algo} {seed}")
        share, patience = skills[algo]
        ceiling = ceilings[env] * share * rng.gauss(1, 0.06)
        patience *= rng.gauss(1, 0.12)
        budget = 400_000 if (env, algo, seed) == ("Hopper", "sac", 3) else 1_000_000
        with job(logs / f"{env}_{algo}_{seed}", EPOCH, {"env": env, "algo": algo, "seed": seed}) as log:
            step = 0
            while (step := step + rng.randint(500, 2500)) <= budget:
                learned = 1 - math.exp(-((step / patience) ** 1.5))
                log(step / 100, step, {"return": ceiling * learned * rng.gauss(1, 0.1)})


def write_language_models(logs: Path) -> None:
    """A baseline, and a model with twice its batch that resumes four times and has a spike."""
    pieces = [range(start, min(start + 2300, 10_001)) for start in range(0, 10_000, 2000)]
    jobs = [("baseline", 2**18, 1.0, range(16_001))]
    jobs += [(f"big/version_{number}", 2**19, 0.94, steps) for number, steps in enumerate(pieces)]
    for name, batch_tokens, quality, steps in jobs:
        rng = random.Random(name)
        with job(logs / name, EPOCH + 2 * steps.start, {"batch_tokens": batch_tokens}) as log:
            for step in steps:
                tokens = (step + 1) * batch_tokens
                loss = quality * (2 + 9 * (1 + tokens / 2e7) ** -0.45) + rng.gauss(0, 0.02)
                if name != "baseline" and 6500 <= step < 6530:
                    loss += 2.5 * 0.8 ** (step - 6500)
                log(step - steps.start, step, {"loss": loss} | ({"tokens": tokens} if step % 50 == 0 else {}))


def write_weekend(logs: Path) -> None:
    """Sixty runs, of which one goes NaN, one stalls and one never logs."""
    grid = itertools.product((0.0001, 0.0003, 0.001, 0.003, 0.01), (0.0, 0.1, 0.3), (256, 512), range(2))
    for number, (lr, dropout, width, seed) in enumerate(grid):
        rng = random.Random(number)
        settings = {"lr": lr, "dropout": dropout, "width": width, "seed": seed}
        floor = 0.3 + 0.1 * math.log10(lr / 0.001) ** 2 + abs(dropout - 0.1) / 2 + 10 / width + rng.gauss(0, 0.01)
        last_step = {17: 1800, 41: -1}.get(number, 5000)
        with job(logs / f"run{number}", EPOCH, settings) as log:
            for step in range(0, last_step + 1, 50):
                loss = floor + 2 * math.exp(-step / (500 + 3000 * dropout)) + rng.gauss(0, 0.005)
                log(10 * step, step, {"val/loss": math.nan if number == 52 and step >= 2300 else loss})


GUIDE = {"paper": write_paper, "agents": write_agents, "lm": write_language_models, "weekend": write_weekend}
"""The log directories of docs/guide.md."""


def main(folder: str, logdir: str | None = None) -> None:
    os.makedirs(folder, exist_ok=True)
    db = os.path.relpath(os.path.join(folder, "demo.db"))
    for stale in Path(folder).glob("demo.db*"):
        stale.unlink()
    if logdir is None:
        logdir = os.path.relpath(os.path.join(folder, "logs"))
        write_sweep(Path(logdir))
        for name, write in GUIDE.items():
            write(Path(folder) / name)
    for arguments in (["reload", logdir], ["sql", QUERY]):
        print(f'\n$ dbimport {arguments[0]} "{arguments[1]}" --db {db}', flush=True)
        if code := subprocess.call([sys.executable, "-m", "dbimport", *arguments, "--db", db]):
            sys.exit(code)
    print(f"\nTo see it in TensorBoard: {os.path.relpath(os.path.dirname(sys.executable))}/dbimport serve --db {db}")


if __name__ == "__main__":
    main(*sys.argv[1:])
