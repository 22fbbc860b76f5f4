"""The `dbimport plot` command that draws the same as a chart."""

import contextlib
import itertools
import shlex

from dbimport.board.runs_tab.views import View
from dbimport.database import select
from dbimport.errors import UsageError
from dbimport.runs.selection import Selection, chosen_runs, hidden_runs
from dbimport.series.curves import EVERYWHERE
from dbimport.store.read import tags
from dbimport.store.read.snapshot import RunRow, Snapshot

_Option = tuple[str, str | None]


def plot(state: Snapshot, db: str, view: View, runs: list[RunRow]) -> str:
    design = view.design()
    tag = view.field("tag", str) or ""
    options: list[_Option] = [("--db", db), ("--tag", tag), *_choosing(state, view, tag, runs)]
    options += [("--group-by", name) for name in design.grouping.by]
    options += [("--panel-by", name) for name in design.panel_by]
    if design.grouping.is_given and design.band != "ci":
        options.append(("--band", design.band))
    if design.tracing.x != "step":
        options.append(("--x", design.tracing.x))
    if design.tracing.smoothing:
        options.append(("--smoothing", repr(design.tracing.smoothing)))
    if design.viewport.zoom != EVERYWHERE:
        options.append(("--xlim", ":".join(map(repr, design.viewport.zoom))))
    options += [(flag, None) for flag, name in (("--log", "log_y"), ("--log-x", "log_x")) if view.flag(name)]
    return shlex.join(["dbimport", "plot", *(word for option in options for word in option if word is not None)])


def _choosing(state: Snapshot, view: View, tag: str, runs: list[RunRow]) -> list[_Option]:
    """The shortest of a few ways that chooses just these runs. The server may have narrowed them too."""
    hidden = bool(hidden_runs(state, runs))
    experiments = tuple(sorted({run.experiment for run in runs}))
    if len(experiments) == len(state.experiments()):
        experiments = ()
    names = tuple(dict.fromkeys(run.name for run in runs))
    where = None if view.texts("runs") else view.where
    ways = [
        select(None, {"where": where, "hidden": hidden})._replace(experiments=experiments),
        Selection(experiments, names, hidden=hidden),
    ]
    for way in ways:
        with contextlib.suppress(UsageError):
            if {each.run for each in tags.scalar_tags_named(state, chosen_runs(state, way), tag)} == set(runs):
                return _as_options(way)
    return [("--where", _listing(runs)), ("--hidden", None)]


def _as_options(selection: Selection) -> list[_Option]:
    options: list[_Option] = [("--experiment", name) for name in selection.experiments]
    options += [("--run", name) for name in selection.runs]
    if selection.where:
        options.append(("--where", selection.where.text))
    if selection.hidden:
        options.append(("--hidden", None))
    return options


def _listing(runs: list[RunRow]) -> str:
    """For runs that have namesakes in other experiments."""
    return " or ".join(
        f"experiment = {_quoted(experiment)} and run in [{', '.join(_quoted(run.name) for run in its_runs)}]"
        for experiment, its_runs in itertools.groupby(sorted(runs), lambda run: run.experiment)
    )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
