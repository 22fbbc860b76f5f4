"""The answers behind the table of runs, as JSON."""

import math
from collections import Counter, defaultdict
from typing import Any

from dbimport import vocabulary
from dbimport.board import lanes
from dbimport.board.runs_tab.page import Page, colour_of
from dbimport.board.runs_tab.views import View
from dbimport.common.names import natural_order
from dbimport.errors import NoMatchError
from dbimport.runs import settings
from dbimport.series import conditions, expressions
from dbimport.settings.model import JsonText, Value
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import RunRow
from dbimport.tables.ranking import Metric, RunTable

Json = dict[str, Any]

_DEFAULT_SETTINGS = 8
_DEFAULT_METRICS = 2
_SAMPLED_RUNS = 200
_SUGGESTED_VALUES = 20
_EXACT_IN_JAVASCRIPT = 2**53


def plain(value: Any) -> Any:
    """A number that JSON or JavaScript cannot hold becomes {"number": its text}."""
    is_special = isinstance(value, float) and not math.isfinite(value)
    is_too_long = isinstance(value, int) and abs(value) > _EXACT_IN_JAVASCRIPT
    return {"number": str(value)} if is_special or is_too_long else value


def names(page: Page, _: View) -> Json:
    """What the pickers and the completion of conditions offer."""
    runs = list(page.by_name.values())
    known = settings.of_all_runs(page.state)
    values: dict[str, set[Value]] = defaultdict(set)
    for run in runs[:: math.ceil(len(runs) / _SAMPLED_RUNS) or 1]:
        for name, value in known.by_run[run].items():
            if not isinstance(value, JsonText) and len(values[name]) < _SUGGESTED_VALUES:
                values[name].add(value)
    labels = {label for labels in annotations.labels(page.state, runs).values() for label in labels}
    return {
        "settings": [
            {"name": name, "values": [plain(value) for value in sorted(values[name], key=str)]}
            for name in sorted(known.names_in(runs), key=natural_order)
        ],
        "tags": sorted(tags.scalar_names(page.state, runs), key=natural_order),
        "labels": sorted(labels),
        "functions": [*expressions.FUNCTIONS, "label"],
        "properties": list(conditions.PROPERTIES),
    }


def run_table_of(page: Page, view: View) -> RunTable:
    """With the view's columns, or else with a few that tell the runs apart."""
    try:
        chosen = page.chosen(view)
    except conditions.UnknownNameError:
        raise
    except NoMatchError:
        chosen = page.within([])
    metrics = view.metrics()
    table = chosen.run_table(_telling_metrics(page, list(page.by_name.values())) if metrics is None else metrics)
    table.entries.sort(key=lambda entry: natural_order(page.names[entry.run]))
    is_chosen = view.field("settings", list) is not None
    table.asked_for = list(view.texts("settings")) if is_chosen else _telling_settings(table)
    return table


def table(page: Page, view: View) -> Json:
    """Every list has an element for each run."""
    found = run_table_of(page, view)
    entries = found.entries

    def readings(metric: Metric) -> Json:
        outcomes = [entry.readings[metric] for entry in entries]
        return {
            "which": metric.which,
            "tag": metric.tag,
            "values": [plain(each.value) for each in outcomes],
            "steps": [plain(each.x) for each in outcomes],
        }

    def values(name: str) -> Json:
        absent = [at for at, entry in enumerate(entries) if name not in entry.settings]
        return {"name": name, "values": [plain(entry.settings.get(name)) for entry in entries], "absent": absent}

    return {
        "total": len(page.by_name),
        "runs": [page.names[entry.run] for entry in entries],
        "colours": [colour_of(entry.run) for entry in entries],
        "last_writes": [plain(entry.last_write_time) for entry in entries],
        "missing": [entry.run.missing for entry in entries],
        "labels": [entry.labels for entry in entries],
        "notes": [entry.note for entry in entries],
        "metrics": list(map(readings, found.metrics)),
        "settings": list(map(values, found.asked_for)),
        "varying": sorted(found.varying_names(), key=natural_order),
    }


def _telling_settings(table: RunTable) -> list[str]:
    """Of those that vary, the ones that most runs have, and of those the briefest."""
    varying = sorted(table.telling_names(), key=natural_order)
    runs_with = Counter(name for entry in table.entries for name in entry.settings)
    chosen = sorted(table.briefest(varying), key=lambda name: -runs_with[name])[:_DEFAULT_SETTINGS]
    return [name for name in varying if name in chosen]


def _telling_metrics(page: Page, runs: list[RunRow]) -> list[Metric]:
    in_order = sorted(tags.scalar_names(page.state, runs), key=vocabulary.as_a_result)
    return [Metric("last", name) for name in in_order[:_DEFAULT_METRICS]]


def findings(page: Page, _: View) -> Json:
    """Of all the page's runs, so that one answer serves every condition."""
    lanes.move_to(lanes.Lane.BULK)
    by_run = defaultdict(list)
    for each in page.check().found if page.by_name else ():
        record = {"finding": each.kind, "tag": each.tag, "step": plain(each.step), "detail": each.detail}
        by_run[page.names[each.run]].append(record)
    return {"runs": [{"run": name, "findings": found} for name, found in by_run.items()]}


def diff(page: Page, view: View) -> Json:
    """A row has a value for each run, and the indices of the runs that have none."""
    runs = page.named(view.texts("runs"))
    lanes.expect(*tags.scalar_volume(page.state, runs))
    tracing = view.tracing()
    comparison = page.within(runs).diff(x=tracing.x, smoothing=tracing.smoothing)._replace(runs=runs)
    rows = [
        {
            "kind": each.kind,
            "name": each.name,
            "x": plain(each.x),
            "values": [plain(each.values.get(run)) for run in runs],
            "absent": [at for at, run in enumerate(runs) if run not in each.values],
            "gap": plain(comparison.gap(each)) if len(runs) == 2 else None,
        }
        for each in comparison.differences
    ]
    return {"runs": [page.names[run] for run in runs], "rows": rows}
