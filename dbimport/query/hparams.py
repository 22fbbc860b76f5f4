"""Each run's hyperparameters, with their types."""

import posixpath
import re
from collections import defaultdict
from typing import Any

from dbimport.query.snapshot import RunRow, Snapshot

Settings = dict[str, Any]

_TIME_STAMP = re.compile(r"[0-9]{9,10}\.[0-9]+")
_LARGEST_EXACT = 2**53
_HPARAMS = """
    SELECT t.run_id, name, value, type FROM _newest_hparams n CROSS JOIN Tags t USING (tag_id)
    CROSS JOIN _hparams USING (item_id) WHERE tag = '_hparams_/session_start_info'"""


def by_run(state: Snapshot, runs: list[RunRow]) -> dict[RunRow, Settings]:
    """`runs` must be all of them, because PyTorch's add_hparams puts a run's settings in a time-stamped sub-run."""
    own: dict[RunRow, Settings] = defaultdict(dict)
    for connection, by_id in state.by_shard(runs):
        for run_id, name, value, kind in connection.execute(_HPARAMS):
            own[by_id[run_id]][name] = _typed(value, kind)
    inherited: dict[tuple[str, str], Settings] = defaultdict(dict)
    for run in sorted(own, key=lambda run: run.directory):  # the newest sub-run wins
        parent, name = posixpath.split(run.directory)
        if _TIME_STAMP.fullmatch(name):
            inherited[run.experiment, parent or "."].update(own[run])
    return {run: inherited.get((run.experiment, run.directory), {}) | own.get(run, {}) for run in runs}


def _typed(value: Any, kind: str) -> Any:
    """Logs hold every number as a double. A whole one was most likely an int."""
    if kind == "bool":
        return bool(value)
    if kind != "number":
        return value
    if value is None:
        return float("nan")
    return int(value) if abs(value) <= _LARGEST_EXACT and value == int(value) else value
