"""Turns settings into columns that the HParams dashboard can draw, sort and filter.

Its plots leave out a trial that lacks a value or has NaN, and it cannot sort a column of several types. So every trial
has a value in every column, and a column that is not all finite numbers or all booleans is text.
"""

import json
import math
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from typing import Any, NamedTuple

from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from dbimport.settings import layers
from dbimport.settings.model import RunSettings
from dbimport.settings.spellings import dotted

Cell = bool | float | str
Column = dict[str, Cell]
"""One setting's values by session, all of one type."""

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
    return {key: made.get(key) or column(key) for key in keys if key not in excess}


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
    """Texts that sort as the numbers do, by spaces in front, which a browser does not show.

    The decimal points are aligned. That would order negative numbers wrongly, so the lower of those get more spaces.
    """
    texts = {number: format(Decimal(repr(number)), "f") for number in numbers}
    digits = {number: len(text.partition(".")[0]) for number, text in texts.items()}
    width = max((digits[number] for number in numbers if number >= 0), default=0)
    indents = {number: width - digits[number] for number in numbers}
    for rank, number in enumerate(sorted((number for number in numbers if number < 0), reverse=True)):
        indents[number] = width + rank
    return {number: " " * indents[number] + text for number, text in texts.items()}


class Metric(NamedTuple):
    group: str  # the path from a session to the run that logs the metric, or empty if the session itself does
    tag: str


def merged_experiment(summaries: Iterable[bytes], columns: Mapping[str, Column], metrics: set[Metric]) -> bytes:
    """One experiment summary that has all that the logged `summaries` declare, and these columns and metrics too."""
    declared = [HParamsPluginData.FromString(content) for content in dict.fromkeys(summaries)]
    merged, *others = declared or [HParamsPluginData(experiment={})]
    experiment = merged.experiment
    _add_declared_columns(experiment, [other.experiment for other in others])
    for info in experiment.hparam_infos:
        info.name = info.name if info.name in columns else dotted(info.name)
    infos = {info.name: info for info in experiment.hparam_infos}
    for name, column in columns.items():
        info = infos[name] if name in infos else experiment.hparam_infos.add(name=name)
        _fit(info, sorted(set(column.values())))
    for metric in sorted(metrics - _declared_metrics(experiment)):
        experiment.metric_infos.add(name={"group": metric.group, "tag": metric.tag})
    return bytes(merged.SerializeToString())


def names_in(contents: Iterable[bytes]) -> set[str]:
    """The hyperparameters that these experiment summaries declare, or that these sessions logged."""
    names: set[str] = set()
    for content in map(HParamsPluginData.FromString, set(contents)):
        names.update(info.name for info in content.experiment.hparam_infos)
        names.update(content.session_start_info.hparams)
    return names | set(map(dotted, names))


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
