"""What the HParams dashboard is told. It reads everything from the metadata of its series, and none of their points.

A session is TensorBoard's word for a run that has a row there. Its values are the run's settings, wherever those came
from. The rest, such as its status and group, is as the plugin logged it.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from tensorboard.compat.proto.summary_pb2 import DATA_CLASS_SCALAR
from tensorboard.plugins.hparams.metadata import EXPERIMENT_TAG, SESSION_START_INFO_TAG
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from dbimport.board import descriptions, hparams_columns, lookup
from dbimport.board.hparams_columns import Metric
from dbimport.board.lookup import ByRunAndTag, Query, Series
from dbimport.board.naming import Naming
from dbimport.logdirs.location import ROOT, lineage
from dbimport.runs import settings
from dbimport.settings.model import RunSettings
from dbimport.store.read import series
from dbimport.store.read.snapshot import Place, RunRow, Snapshot


def has_settings(state: Snapshot, naming: Naming, experiment_id: str) -> bool:
    return bool(_sessions(state, naming.runs(experiment_id), logged=()))


def listing(state: Snapshot, naming: Naming, query: Query) -> ByRunAndTag[Any]:
    """Each tag has its newest content, each session has its settings, and one experiment summary covers all runs.

    The query must have no filter, since that summary is made from all of them.
    """
    runs = naming.runs(query.experiment_id)
    found = lookup.find(state, naming, query, described=True)
    contents = _newest_contents(state, found)
    summaries = _with_tag(contents, EXPERIMENT_TAG)
    starts = _with_tag(contents, SESSION_START_INFO_TAG)

    sessions = _sessions(state, runs, starts)
    logged_names = hparams_columns.names_in([*summaries.values(), *starts.values()])
    columns = hparams_columns.columns(sessions, logged_names)
    all_columns = columns | hparams_columns.former_columns(sessions, columns)
    for name in sessions:
        cells = {key: column[name] for key, column in all_columns.items() if name in column}
        contents.setdefault(name, {})[SESSION_START_INFO_TAG] = _session_start(starts.get(name), runs[name], cells)

    declaring = {runs[name].place for name, summary in summaries.items() if hparams_columns.declares_metrics(summary)}
    metrics = _logged_metrics(state, naming, query.experiment_id, {runs[name].place for name in sessions})
    undeclared = [runs[name].place for name in sessions if declaring.isdisjoint(_place_and_above(runs[name]))]
    added = {metric for place in undeclared for metric in metrics[place]}
    trials = Counter(metric for its_metrics in metrics.values() for metric in its_metrics)
    merged = hparams_columns.merged_experiment(summaries.values(), columns, added, trials)
    for name in summaries or list(sessions)[:1]:
        contents[name][EXPERIMENT_TAG] = merged
    return _described(contents, found)


def _newest_contents(state: Snapshot, found: list[Series]) -> ByRunAndTag[bytes]:
    by_shard = [series.newest_hparams(connection) for connection in state.connections]
    return lookup.by_run_and_tag(found, lambda each: by_shard[each.shard].get(each.row.tag_id, each.row.plugin_data))


def _with_tag(contents: ByRunAndTag[bytes], tag: str) -> dict[str, bytes]:
    return {run: tags[tag] for run, tags in contents.items() if tag in tags}


def _sessions(state: Snapshot, runs: dict[str, RunRow], logged: Collection[str]) -> dict[str, RunSettings]:
    """The runs that `logged` a session, and those with settings that no other row shows."""
    known = settings.of_all_runs(state)
    logged_below: dict[Place, list[RunRow]] = defaultdict(list)
    for name in logged:
        run = runs[name]
        logged_below[Place(run.experiment, posixpath.dirname(run.directory) or ROOT)].append(run)

    def has_more_to_show(run: RunRow) -> bool:
        shown = known.names_in(logged_below[run.place])
        return run not in known.parts and any(key not in shown for key in known.by_run[run])

    return {name: known.by_run[run] for name, run in runs.items() if name in logged or has_more_to_show(run)}


def _session_start(logged: bytes | None, run: RunRow, values: dict[str, hparams_columns.Cell]) -> bytes:
    content = HParamsPluginData.FromString(logged or b"")
    start = content.session_start_info
    if logged is None:
        start.start_time_secs = run.started_time or 0
    start.hparams.clear()
    for key, value in values.items():
        if isinstance(value, bool):
            start.hparams[key].bool_value = value
        elif isinstance(value, str):
            start.hparams[key].string_value = value
        else:
            start.hparams[key].number_value = value
    return bytes(content.SerializeToString())


def _place_and_above(run: RunRow) -> list[Place]:
    """Nearest first."""
    directories = sorted(lineage(run.directory), key=len, reverse=True)
    return [Place(run.experiment, directory) for directory in (*directories, ROOT)]


def _logged_metrics(
    state: Snapshot, naming: Naming, experiment_id: str, sessions: set[Place]
) -> dict[Place, set[Metric]]:
    """Each scalar at or under a session's directory, as TensorBoard finds them if none is declared."""
    runs = naming.runs(experiment_id)
    found = lookup.find(state, naming, Query(experiment_id, "scalars", DATA_CLASS_SCALAR), described=True)
    metrics: dict[Place, set[Metric]] = defaultdict(set)
    for name, tags in lookup.by_run_and_tag(found, lambda each: each).items():
        run = runs[name]
        if session := next((place for place in _place_and_above(run) if place in sessions), None):
            group = "" if run.place == session else run.directory.removeprefix(f"{session.directory}/")
            metrics[session].update(Metric(group, tag) for tag in tags)
    return metrics


def _described(contents: ByRunAndTag[bytes], found: list[Series]) -> ByRunAndTag[Any]:
    stored = {(each.run_name, each.row.tag): each for each in found}
    result: ByRunAndTag[Any] = defaultdict(dict)
    for run, tag in sorted(stored.keys() | {(run, tag) for run, tags in contents.items() for tag in tags}):
        content = contents.get(run, {}).get(tag, b"")
        each = stored.get((run, tag))
        result[run][tag] = descriptions.of_tensors(each, content) if each else descriptions.of_content(content)
    return dict(result)
