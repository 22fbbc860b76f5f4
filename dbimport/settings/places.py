"""Which files are settings files, and which of them belong to a run.

A file belongs to a *home*: its own folder, or for a name such as `.hydra/config.yaml` the folder above. A run has the
files whose home is its directory, or one of the three above it. Paths count from the log directory.
"""

import fnmatch
import posixpath
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

LEVELS_ABOVE = 3
MLFLOW_RUN = "meta.yaml"

_STEMS = ("hparams", "config", "configuration", "args", "opt", "hyp", "params")
_USUAL_NAMES = (
    *(f"{stem}.{extension}" for stem in _STEMS for extension in ("yaml", "yml", "json")),
    ".hydra/config.yaml",
    "params/agent.yaml",
    "params/env.yaml",
    "operative_config.gin",
)
"""In the order in which they win."""

_USUAL_BASENAMES = frozenset(map(posixpath.basename, _USUAL_NAMES))
_USUAL_NESTED_NAMES = frozenset(name for name in _USUAL_NAMES if "/" in name)
KEPT_CURRENT = "params.json"
"""Ray Tune writes it anew when it changes a trial's settings, and does not log them again."""
_UP = "../"


class Candidate(NamedTuple):
    """A settings file of one run."""

    slot: str  # its path from the run's directory, which stays the same when both move
    path: str


class Precedence(NamedTuple):
    """The lower wins."""

    level: int  # how many folders above the run its home is
    place: int
    name: str


def may_be_settings(basename: str, globs: tuple[str, ...]) -> bool:
    """For a listing, which sees one name at a time."""
    if basename.lower() in _USUAL_BASENAMES:
        return True
    return any(fnmatch.fnmatchcase(basename, posixpath.basename(glob)) for glob in globs)


def precedence(slot: str) -> Precedence:
    name = slot
    level = 0
    while name.startswith(_UP):
        name = name.removeprefix(_UP)
        level += 1
    place = _USUAL_NAMES.index(name.lower()) if name.lower() in _USUAL_NAMES else len(_USUAL_NAMES)
    return Precedence(level, place, name)


def home_of(path: str) -> str:
    """For a file with a usual name."""
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if "/".join(path.lower().split("/")[-2:]) in _USUAL_NESTED_NAMES else folder


def is_named(path: str, globs: tuple[str, ...]) -> bool:
    parts = path.split("/")
    return any(fnmatch.fnmatchcase("/".join(parts[-glob.count("/") - 1 :]), glob) for glob in globs)


def without_format(slot: str) -> str:
    """The same for `config.yaml` and `config.yml`, of which one may take the other's place."""
    return posixpath.splitext(slot)[0]


class Homes:
    """The settings files of a listing, by their homes. `globs` are further names, which may have folders in them."""

    def __init__(self, paths: Collection[str], globs: tuple[str, ...]) -> None:
        self._names: dict[str, dict[str, str]] = defaultdict(dict)  # paths, by home and name
        lengths = sorted({1, 2, *(glob.count("/") + 1 for glob in globs)})
        self.mlflow_runs = {path for path in paths if _is_of_mlflow(path, globs)}
        self.mlflow_params: dict[str, str] = {}  # the name of the one setting in each of these paths
        for path in paths:
            parts = path.split("/")
            if self.mlflow_runs and self._add_of_mlflow(parts):
                continue
            for length in lengths:
                name = "/".join(parts[-length:])
                if length <= len(parts) and _is_settings(name, globs):
                    self._names["/".join(parts[:-length])][name] = path

    def _add_of_mlflow(self, parts: list[str]) -> bool:
        """Returns whether the path is an MLflow run's meta.yaml, or lies in the `params` beside that."""
        for at in (at for at, part in enumerate(parts) if part in (MLFLOW_RUN, "params")):
            if "/".join([*parts[:at], MLFLOW_RUN]) in self.mlflow_runs:
                self._names["/".join(parts[:at])]["/".join(parts[at:])] = "/".join(parts)
                self.mlflow_params["/".join(parts)] = "/".join(parts[at + 1 :])
                return True
        return False

    def of_run(self, directory: str) -> list[Candidate]:
        parts = [] if directory == "." else directory.split("/")
        slots: dict[str, str] = {}  # by path, since a file may have two homes
        for level in range(min(LEVELS_ABOVE, len(parts)) + 1):
            home = "/".join(parts[: len(parts) - level])
            for name, path in self._names.get(home, {}).items():
                slots.setdefault(path, _UP * level + name)
        return [Candidate(slot, path) for path, slot in slots.items()]


def _is_of_mlflow(path: str, globs: tuple[str, ...]) -> bool:
    """A listing has no other file of that name, unless the user asks for it."""
    return path.rpartition("/")[2] == MLFLOW_RUN and not is_named(path, globs)


def _is_settings(name: str, globs: tuple[str, ...]) -> bool:
    if name.lower() in _USUAL_NAMES:
        return True
    return any(glob.count("/") == name.count("/") and fnmatch.fnmatchcase(name, glob) for glob in globs)
