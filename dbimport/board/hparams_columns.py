"""Turns settings into columns that the HParams dashboard can draw, sort and filter.

Its plots leave out a trial that lacks a value or has NaN, and it cannot sort a column of several types. So every trial
has a value in every column, and a column that is not all finite numbers or all booleans is text.

A column of numbers can become text while a page is open. So the text has a name of its own, with a space after it, and
the trials keep their numbers under the old name.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from dbimport import vocabulary
from dbimport.settings import layers
from dbimport.settings.model import RunSettings
from dbimport.settings.spellings import dotted

Cell = bool | float | str
Column = dict[str, Cell]
"""One setting's values by session, all of one type."""

PLACEHOLDER = "hp_metric"
_NOT_SET = "(not set)"
_LARGEST_EXACT_INTEGER = 2**53
_MOST_SHARED_COLUMNS = 100  # the page builds a filter for each column, and 1,000 of them block it for ten seconds
_TYPES = {bool: api_pb2.DATA_TYPE_BOOL, str: api_pb2.DATA_TYPE_STRING}  # any other cell is a number


def columns(sessions: Mapping[str, RunSettings], logged: Set[str]) -> dict[str, Column]:
    """Those that vary or were `logged` to the plugin, and the least deeply nested of the rest."""

    def column(key: str) -> Column:
        return _of_one_type({name: values.get(key, _NOT_SET) for name, values in sessions.items()})

    keys = sorted(layers.names_in(sessions.values()))
    surely_equal = layers.surely_equal(sessions.values())
    made = {key: column(key) for key in keys if key not in surely_equal}
    shared = [key for key in keys if key not in logged and (key in surely_equal or len(set(made[key].values())) == 1)]
    shared.sort(key=lambda key: key.count("."))
    excess = set(shared[_MOST_SHARED_COLUMNS:])
    found = {key: made.get(key) or column(key) for key in keys if key not in excess}
    return {f"{key} " if _numbers_in(sessions, key, cells) else key: cells for key, cells in found.items()}


def former_columns(sessions: Mapping[str, RunSettings], columns: Mapping[str, Column]) -> dict[str, Column]:
    """The numbers of the columns that are now text."""
    return {key[:-1]: _numbers_in(sessions, key[:-1], cells) for key, cells in columns.items() if key.endswith(" ")}


def _numbers_in(sessions: Mapping[str, RunSettings], key: str, cells: Column) -> Column:
    """Nothing, unless the column is text."""
    if not isinstance(next(iter(cells.values())), str):
        return {}
    return {name: value for name, values in sessions.items() if _is_number(value := values.get(key))}  # type: ignore[misc]


def _of_one_type(values: dict[str, Any]) -> Column:
    if all(isinstance(value, bool) for value in values.values()) or all(map(_is_number, values.values())):
        return values
    numbers = _sortable_texts({value for value in values.values() if _is_number(value)})
    return {name: numbers[value] if _is_number(value) else _text(value) for name, value in values.items()}


def _is_number(value: Any) -> bool:
    """Whether the dashboard, which has only finite doubles, can hold it as one."""
    if isinstance(value, float):
        return math.isfinite(value)
    return type(value) is int and abs(value) <= _LARGEST_EXACT_INTEGER


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _sortable_texts(numbers: set[float]) -> dict[float, str]:
    """Texts that sort as the numbers do, by as few spaces in front as it takes, which a browser does not show.

    If any needs one, all have one, so that other text comes before all of them or after.
    """
    texts = {}
    indent = 0
    above = None
    for number in sorted(numbers, reverse=True):
        text = repr(number).removesuffix(".0")
        indent += above is not None and text >= above
        texts[number] = " " * indent + text
        above = text
    return {number: f" {text}" for number, text in texts.items()} if indent else texts


class Metric(NamedTuple):
    group: str  # the path from a session to the run that logs the metric, or empty if the session itself does
    tag: str


def merged_experiment(
    summaries: Iterable[bytes], columns: Mapping[str, Column], added: set[Metric], trials: Counter[Metric]
) -> bytes:
    """One experiment summary with these columns, the metrics that the logged `summaries` declare, and those `added`.

    The page shows the first five of each, so those come first that most trials have. `trials` counts them for metrics.
    """
    declared = [HParamsPluginData.FromString(content) for content in dict.fromkeys(summaries)]
    merged, *others = declared or [HParamsPluginData(experiment={})]
    experiment = merged.experiment
    _add_declared_columns(experiment, [other.experiment for other in others])
    by_name = {dotted(info.name): info for info in experiment.hparam_infos}
    infos = []
    for name in sorted(
        columns, key=lambda name: (list(columns[name].values()).count(_NOT_SET), dotted(name.rstrip()) not in by_name)
    ):
        info = api_pb2.HParamInfo()
        info.MergeFrom(by_name.get(dotted(name.rstrip()), api_pb2.HParamInfo()))
        info.name = name
        _fit(info, sorted(set(columns[name].values())))
        infos.append(info)
    experiment.ClearField("hparam_infos")
    experiment.hparam_infos.extend(infos)

    for metric in sorted(
        added - _declared_metrics(experiment), key=lambda each: vocabulary.as_a_result("/".join(each))
    ):
        experiment.metric_infos.add(name={"group": metric.group, "tag": metric.tag})
    experiment.metric_infos.sort(
        key=lambda info: (info.name.tag == PLACEHOLDER, -trials[Metric(info.name.group, info.name.tag)])
    )
    return bytes(merged.SerializeToString())


def names_in(contents: Iterable[bytes]) -> set[str]:
    """The hyperparameters that these experiment summaries declare, or that these sessions logged."""
    names: set[str] = set()
    for content in map(HParamsPluginData.FromString, set(contents)):
        names.update(info.name for info in content.experiment.hparam_infos)
        names.update(content.session_start_info.hparams)
    return names | set(map(dotted, names))


def declares_metrics(summary: bytes) -> bool:
    """Other than Lightning's placeholder."""
    return any(
        metric.tag != PLACEHOLDER for metric in _declared_metrics(HParamsPluginData.FromString(summary).experiment)
    )


def _declared_metrics(experiment: Any) -> set[Metric]:
    return {Metric(info.name.group, info.name.tag) for info in experiment.metric_infos}


def _add_declared_columns(experiment: Any, others: list[Any]) -> None:
    """Of several declarations of one column, the first wins."""
    names = {info.name for info in experiment.hparam_infos}
    metrics = _declared_metrics(experiment)
    for other in others:
        for info in other.hparam_infos:
            if info.name not in names:
                names.add(info.name)
                experiment.hparam_infos.append(info)
        for info in other.metric_infos:
            metric = Metric(info.name.group, info.name.tag)
            if metric not in metrics:
                metrics.add(metric)
                experiment.metric_infos.append(info)


def _fit(info: Any, values: list[Cell]) -> None:
    """Gives a column a type and a domain that admit its `values`, which are distinct and in order.

    The dashboard makes its filter controls from the domain, and at first shows the columns that differ.
    """
    info.differs = len(values) > 1
    value_type = _TYPES.get(type(values[0]), api_pb2.DATA_TYPE_FLOAT64)
    if info.type != value_type:
        info.type = value_type
        info.ClearField("domain")
    if value_type != api_pb2.DATA_TYPE_FLOAT64 or info.domain_discrete.values:
        listed = set(info.domain_discrete.items())
        info.domain_discrete.extend([value for value in values if value not in listed])
        return
    interval = info.domain_interval
    bounds = [*values, interval.min_value, interval.max_value] if info.HasField("domain_interval") else values
    interval.min_value = min(bounds)
    interval.max_value = max(bounds)
