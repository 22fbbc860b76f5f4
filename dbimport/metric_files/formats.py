"""Which files are metric files, and what is known of each kind. A further kind is a row of FORMATS.

A metric file belongs to a *home*, which is its run's directory, and its *name* is its path from there.
"""

import posixpath
import re
from typing import NamedTuple

from dbimport.settings import places

TRAINER_STATE = "trainer_state.json"

_MLFLOW_METRICS = "metrics/"
_IN_AN_MLFLOW_RUN = re.compile(r"(?:^|/)(?:metrics|params)/")
_CHECKPOINT = re.compile(r"(?:tmp-)?checkpoint-.+|last-checkpoint")
OF_SCRIPTS = ("step", "global_step", "iteration", "iter", "epoch")
_OF_AGENTS = ("time/total_timesteps", "timesteps_total", "total_timesteps", "training_iteration", "time/iterations")
_OF_RAY = ("config", "pid", "date", "hostname", "node_ip", "trial_id", "experiment_id", "experiment_tag")


class Format(NamedTuple):
    """What one kind of writer leaves. Of the files of one writer in one folder, the first stands for all."""

    names: tuple[str, ...]
    steps: tuple[str, ...]  # the columns that may hold a row's step. The first that has one counts.
    parser: str | None = None  # a module of this package. None: csv_files or json_lines, by the file's extension
    appends: bool = False  # a job that is resumed goes on in the same file
    ignored: tuple[str, ...] = ()  # columns that are no metrics, with all below them


MLFLOW = Format((), ("step",), "mlflow")
FORMATS = (
    Format((TRAINER_STATE,), ("step",), "trainer_state"),  # HF Trainer
    Format(("metrics.csv",), ("step",)),  # Lightning
    Format(("results.csv",), ("epoch",), appends=True),  # Ultralytics
    Format(  # Ray Tune and Stable-Baselines3
        ("result.json", "progress.csv", "progress.json"),
        (*_OF_AGENTS, "iteration"),
        appends=True,
        ignored=(*_OF_RAY, "checkpoint_dir_name"),
    ),
    Format(("metrics.jsonl", "metrics.json", "scalars.json"), OF_SCRIPTS, appends=True),  # Detectron2, and scripts
)
"""In the order in which they win within a folder."""
_NAMED = Format((), (*_OF_AGENTS, *OF_SCRIPTS), appends=True)
USUAL = {name: each for each in FORMATS for name in each.names}

UNREAD = {".wandb": "W&B's own files", "mlflow.db": "MLflow's SQL store", "run_metadata.sqlite": "Aim's repository"}
"""Other trackers' records, by how their names end."""
_UNREAD_ENDINGS = tuple(UNREAD)


class MetricFileError(Exception):
    """A whole file cannot be read."""


def of(name: str) -> Format:
    if name.startswith(_MLFLOW_METRICS):
        return MLFLOW
    return USUAL.get(posixpath.basename(name).lower(), _NAMED)


def may_matter(path: str, globs: tuple[str, ...]) -> bool:
    """For a listing, which sees one path at a time."""
    name = path.rpartition("/")[2]
    if (
        name.lower() in USUAL
        or name == places.MLFLOW_RUN
        or name.endswith(_UNREAD_ENDINGS)
        or _IN_AN_MLFLOW_RUN.search(path)
    ):
        return True
    return bool(globs) and places.is_named(path, globs)


def home_and_name(path: str) -> tuple[str, str]:
    """For a file that is not MLflow's. The top folder is ""."""
    folder, name = posixpath.split(path)
    parent, folder_name = posixpath.split(folder)
    if name == TRAINER_STATE and _CHECKPOINT.fullmatch(folder_name):
        return parent, f"{folder_name}/{name}"
    return folder, name


def is_found_by_default(path: str, name: str, globs: tuple[str, ...]) -> bool:
    """If so, it gives way to events and to a better metric file."""
    return of(name) is not _NAMED and not places.is_named(path, globs)
