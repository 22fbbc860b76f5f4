"""The command that gives what a call of Database gives."""

import contextlib
import inspect
import itertools
import shlex
from typing import Any

from dbimport.database import Database, select
from dbimport.errors import UsageError
from dbimport.runs.selection import chosen_runs, hidden_runs
from dbimport.store.read.snapshot import RunRow, Snapshot


def spelled(method: str, keywords: dict[str, Any]) -> str:
    """Each keyword is a flag, and is left out where it has its default."""
    parameters = inspect.signature(getattr(Database, method)).parameters
    words = ["dbimport", method]
    for name, value in keywords.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "missing":
            words += [] if value else ["--no-missing"]
        elif not value or (name in parameters and value == parameters[name].default):
            continue
        elif value is True:
            words.append(flag)
        elif name in ("xlim", "ylim"):
            words += [flag, ":".join("" if limit is None else repr(limit) for limit in value)]
        else:
            words += [
                word for each in (value if isinstance(value, list | tuple) else [value]) for word in (flag, str(each))
            ]
    return shlex.join(words)


def choosing(state: Snapshot, where: str | None, runs: list[RunRow]) -> dict[str, Any]:
    """The shortest of a few selections that choose just these runs. The server may have narrowed them too."""
    experiments = sorted({run.experiment for run in runs})
    shared: dict[str, Any] = {"hidden": bool(hidden_runs(state, runs))}
    if len(experiments) < len(state.experiments()):
        shared["experiment"] = experiments
    names = list(dict.fromkeys(run.name for run in runs))
    for way in (shared | {"where": where}, shared | {"run": names}):
        with contextlib.suppress(UsageError):
            if set(chosen_runs(state, select(None, way))) == set(runs):  # type: ignore[arg-type]
                return way
    return {"where": _listing(runs), "hidden": True}


def _listing(runs: list[RunRow]) -> str:
    """For runs that have namesakes in other experiments."""
    return " or ".join(
        f"experiment = {_quoted(experiment)} and run in [{', '.join(_quoted(run.name) for run in its_runs)}]"
        for experiment, its_runs in itertools.groupby(sorted(runs), lambda run: run.experiment)
    )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
