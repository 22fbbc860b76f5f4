"""Settings as the hparams plugin logs them. A session is its word for a run that has a row in the HParams dashboard."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from dbimport.events import protos
from dbimport.events.encoder import StoredPoint
from dbimport.events.model import Metadata, Tag
from dbimport.logdirs.location import ROOT
from dbimport.runs.settings import AllSettings
from dbimport.settings.model import Rank, RunSettings, Value, same
from dbimport.store.read.snapshot import RunRow

SESSION_START_TAG = Tag("_hparams_/session_start_info", "tensor", Metadata("hparams"))
EXPERIMENT_TAG = Tag("_hparams_/experiment", "tensor", Metadata("hparams"))

_LARGEST_EXACT_INTEGER = 2**53


def settings_to_log(
    known: AllSettings, folders: dict[RunRow, str], with_sessions: Collection[RunRow]
) -> dict[RunRow, RunSettings]:
    """Leaves out a run whose parent or sub-run stands for it, so that one job is one session.

    `with_sessions` are the runs that logged hyperparameters themselves, which are exported as they are.
    """
    by_folder = {folder: run for run, folder in folders.items()}
    parents = {run: by_folder.get(posixpath.dirname(folder) or ROOT) for run, folder in folders.items()}
    logged_below = defaultdict(list)
    for run in with_sessions:
        logged_below[parents[run]].append(known.by_run[run])

    def is_shown_by_another(run: RunRow) -> bool:
        if run in with_sessions:
            return False
        if run in known.parts:
            parent = parents[run]
            return parent is not None and folders[parent] != ROOT and known.by_run[parent] == known.by_run[run]
        borrows = any(layer.rank == Rank.HPARAMS for layer in known.layers[run])
        return borrows and known.by_run[run] in logged_below[run]

    return {run: known.by_run[run] for run in folders if known.by_run[run] and not is_shown_by_another(run)}


def session_start(settings: RunSettings, logged: Sequence[StoredPoint], started_time: float) -> StoredPoint | None:
    """A session start with all the settings, or None if the `logged` ones say as much.

    TensorBoard reads a run's first session start, and dbimport the one with the latest wall time. So the caller
    writes this one first, and it gets the latest wall time.
    """
    if logged and not any(_differing_names(point, settings) for point in logged):
        return None
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    newest: StoredPoint
    if logged:
        newest = max(reversed(logged), key=lambda point: point.wall_time or 0)
        newest = newest._replace(wall_time=math.nextafter(newest.wall_time or 0, math.inf))
    else:
        blank = HParamsPluginData(session_start_info={"start_time_secs": started_time})
        newest = StoredPoint(0, started_time, data=blank.SerializeToString())
    content = HParamsPluginData.FromString(newest.data)
    for name in _differing_names(newest, settings):
        _set_value(content.session_start_info.hparams[name], settings[name])
    return newest._replace(data=content.SerializeToString(deterministic=True))


def _differing_names(start: StoredPoint, settings: RunSettings) -> list[str]:
    logged = {name: value for name, value, _type in protos.read_hparams(start.data)}
    return [name for name, value in settings.items() if name not in logged or not same(value, logged[name])]


def _set_value(target: Any, value: Value) -> None:
    """The dashboard has flags, finite doubles and text. All else is written as text."""
    is_finite = isinstance(value, float) and math.isfinite(value)
    is_exact = isinstance(value, int) and abs(value) <= _LARGEST_EXACT_INTEGER
    if isinstance(value, bool):
        target.bool_value = value
    elif is_finite or is_exact:
        target.number_value = value
    else:
        target.string_value = str(value)
