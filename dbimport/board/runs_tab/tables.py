"""The answers behind the table of runs, as JSON."""

import functools
import math
from collections import Counter, defaultdict
from typing import Any

from dbimport import vocabulary
from dbimport.board import lanes
from dbimport.board.runs_tab.page import Page
from dbimport.board.runs_tab.views import View
from dbimport.charts import looks
from dbimport.checks.engine import Findings
from dbimport.common.names import natural_order
from dbimport.errors import UsageError
from dbimport.runs import settings
from dbimport.series import conditions, functions
from dbimport.series.conditions import Condition
from dbimport.series.functions import Type
from dbimport.series.terms import Binder, Tag
from dbimport.settings import literals
from dbimport.settings.model import JsonText, Value
from dbimport.store.read import annotations, tags
from dbimport.store.read.tags import PointFilter
from dbimport.tables import ranking
from dbimport.tables.frames import Answer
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


def setting(value: Value) -> Any:
    """Text that would read as something else becomes {"quoted": its text in quotes}."""
    spelled = _spelled(value) if isinstance(value, str) else value
    return plain(value) if spelled is value or spelled == value else {"quoted": spelled}


_spelled = functools.lru_cache(maxsize=4096, typed=True)(literals.spelled)


def names(page: Page, _: View) -> Json:
    """What the pickers and the completion of conditions offer."""
    runs = list(page.by_name.values())
    known = settings.of_all_runs(page.state)
    values: dict[str, set[Value]] = defaultdict(set)
    for run in runs[:: math.ceil(len(runs) / _SAMPLED_RUNS) or 1]:
        for name, value in known.by_run[run].items():
            if not isinstance(value, JsonText) and len(values[name]) < _SUGGESTED_VALUES:
                values[name].add(value)
    defined = Binder(page.state, runs).usable_definitions()
    labels = {label for labels in annotations.labels(page.state, runs).values() for label in labels}
    return {
        "settings": [
            {"name": name, "values": [setting(value) for value in sorted(values[name], key=str)]}
            for name in sorted(known.names_in(runs), key=natural_order)
        ],
        "tags": sorted(tags.scalar_names(page.state, runs), key=natural_order),
        "definitions": list(defined),
        "numbers": [name for name, term in defined.items() if not term.is_curve],
        "labels": sorted(labels),
        "functions": functions.NAMED,
        "properties": list(conditions.PROPERTIES),
    }


def run_table_of(page: Page, view: View, where: str | None) -> RunTable:
    """With the view's columns, or else with a few that tell the runs apart. A metric's column may be empty."""
    table: RunTable = page.meeting(where, view.flag("hidden")).runs(repeats=view.tracing["repeats"])
    for metric in _metrics(page, view):
        ranking.add_metric(page.state, table, metric, PointFilter())
    ranking.warn_of_doubtful_values(page.state, table)
    table.entries.sort(key=lambda entry: natural_order(page.names[entry.run]))
    if view.field("settings", list) is None:
        compared = Condition.parse(where).names if where else []
        binder = Binder(page.state, [entry.run for entry in table.entries])
        kept = [binder.setting_called(name) for name in compared if name not in conditions.PROPERTIES]
        names = {*telling_settings(table), *filter(None, kept), *view.texts("sorted_settings")}
        table.asked_for = sorted(names, key=natural_order)
    else:
        table.asked_for = list(view.texts("settings"))
    return table


def _metrics(page: Page, view: View) -> list[Metric]:
    """Each of the view's is a pair such as ["min", "val/loss"], or an expression."""
    runs = list(page.by_name.values())
    given = view.field("metrics", list)
    if given is None:
        in_order = sorted(tags.scalar_names(page.state, runs), key=vocabulary.as_a_result)
        given = [["last", name] for name in in_order[:_DEFAULT_METRICS]]
    binder = Binder(page.state, runs)
    metrics = []
    for each in given:
        match each:
            case ["last" | "min" | "max" as which, str(tag)]:
                curve = binder.single(tag, Type.EITHER) if tag in binder.definitions else Tag(tag, tag)
                metrics.append(Metric.of_curve(which, curve))
            case str(text):
                try:
                    metrics.append(Metric(binder.single(text, Type.NUMBER)))
                except UsageError as error:
                    page.state.remarks.warn(f"The column {text} is left out. {error}")
            case _:
                raise UsageError('A metric is an expression, or a pair such as ["min", "val/loss"].')
    return metrics


def table(page: Page, view: View) -> Json:
    """Every list has an element for each run. If the condition has an error, the last good one holds."""
    where_error = None
    for where in (view.where, view.field("good_where", str) or None, None):
        try:
            found = run_table_of(page, view, where)
            break
        except UsageError as error:
            if where is None:
                raise
            where_error = where_error or {"message": str(error), "position": getattr(error, "position", None)}
    return described(page, found) | {"where": where or "", "where_error": where_error}


def described(page: Page, found: RunTable) -> Json:
    entries = found.entries
    places = {run: place for place, run in enumerate(page.state.once(looks.in_order_of_arrival))}

    def readings(metric: Metric) -> Json:
        outcomes = [entry.readings[metric] for entry in entries]
        return {
            "name": metric.column,
            "asked": [metric.column.partition("(")[0], metric.curve] if metric.curve else metric.column,
            "values": [plain(each.value) for each in outcomes],
            "steps": [plain(each.x) for each in outcomes],
        }

    def values(name: str) -> Json:
        absent = [at for at, entry in enumerate(entries) if name not in entry.settings]
        return {"name": name, "values": [setting(entry.settings.get(name)) for entry in entries], "absent": absent}

    return {
        "total": len(page.by_name),
        "runs": [page.names[entry.run] for entry in entries],
        "colours": [places[entry.run] % looks.COLOURS for entry in entries],
        "last_writes": [plain(entry.last_write_time) for entry in entries],
        "missing": [entry.run.missing for entry in entries],
        "labels": [entry.labels for entry in entries],
        "notes": [entry.note for entry in entries],
        "metrics": list(map(readings, found.metrics)),
        "settings": list(map(values, found.asked_for or [])),
        "varying": sorted(found.varying_names(), key=natural_order),
    }


def as_shown(page: Page, view: View) -> Answer:
    """For a download, in the view's `order` of runs."""
    found = run_table_of(page, view, view.where)
    places = {name: place for place, name in enumerate(view.texts("order"))}
    found.entries.sort(key=lambda entry: places.get(page.names[entry.run], len(places)))
    return found.as_answer()


def details(page: Page, view: View) -> Json:
    """Of those of the view's runs that are here: the labels and the note, and of a single run its settings."""
    runs = [page.by_name[name] for name in view.texts("runs") if name in page.by_name]
    labels = annotations.labels(page.state, runs)
    notes = annotations.notes(page.state, runs)
    its_settings = settings.of_all_runs(page.state).by_run[runs[0]] if len(runs) == 1 else {}
    return {
        "runs": [{"name": page.names[run], "labels": labels.get(run, []), "note": notes.get(run)} for run in runs],
        "settings": [[name, setting(its_settings[name])] for name in sorted(its_settings, key=natural_order)],
    }


def telling_settings(table: RunTable) -> list[str]:
    """Of those that vary, the ones that most runs have, and of those the briefest. A single run shows any."""
    varying = sorted(table.setting_names() if len(table.entries) == 1 else table.telling_names(), key=natural_order)
    runs_with = Counter(name for entry in table.entries for name in entry.settings)
    chosen = sorted(table.briefest(varying), key=lambda name: -runs_with[name])[:_DEFAULT_SETTINGS]
    return [name for name in varying if name in chosen]


def findings(page: Page, _: View) -> Json:
    """Of all the page's runs, so that one answer serves every condition."""
    lanes.move_to(lanes.Lane.BULK)
    return findings_of(page, page.check() if page.by_name else Findings([]))


def findings_of(page: Page, checked: Findings) -> Json:
    by_run = defaultdict(list)
    for each in checked.found:
        record = {"finding": each.kind, "tag": each.tag, "step": plain(each.step), "detail": each.detail}
        by_run[page.names[each.run]].append(record)
    return {"runs": [{"run": name, "findings": found} for name, found in by_run.items()]}


def diff(page: Page, view: View) -> Json:
    """A row has a value for each run, and the indices of the runs that have none."""
    runs = page.named(view.texts("runs"))
    lanes.expect(*tags.scalar_volume(page.state, runs))
    comparison = page.within(runs).diff(**view.tracing)._replace(runs=runs)
    rows = [
        {
            "kind": each.kind,
            "name": each.name,
            "x": plain(each.x),
            "values": [setting(each.values.get(run)) for run in runs],
            "absent": [at for at, run in enumerate(runs) if run not in each.values],
            "gap": plain(comparison.gap(each)) if len(runs) == 2 else None,
        }
        for each in comparison.differences
    ]
    return {"runs": [page.names[run] for run in runs], "rows": rows}
