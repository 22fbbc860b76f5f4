"""What differs between some runs: their settings, and their tags' values at the last x that all have reached."""

from collections import defaultdict
from typing import Any, Literal, NamedTuple

from dbimport.common.names import claim_name, natural_order
from dbimport.errors import NoMatchError, UsageError
from dbimport.runs import settings
from dbimport.runs.matching import names_matching, no_match, without_lists
from dbimport.runs.selection import Selection, chosen_runs
from dbimport.series import curves
from dbimport.series.choosing import curves_among
from dbimport.series.sources import Sources
from dbimport.series.tracing import Tracer, Tracing
from dbimport.settings import literals
from dbimport.settings.model import JsonText, same
from dbimport.store.read import status
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import TagRow
from dbimport.tables import frames
from dbimport.tables.frames import Answer

MAX_RUNS = 100

_ABSENT = "(absent)"


class Difference(NamedTuple):
    kind: Literal["setting", "scalar"]
    name: str
    x: float | None  # of a scalar. None: the runs share no x, and the values are their last.
    values: dict[RunRow, Any]  # of the runs that have one


class Comparison(NamedTuple):
    runs: list[RunRow]
    x_name: str
    differences: list[Difference]

    @property
    def run_names(self) -> list[str]:
        has_namesakes = len({run.name for run in self.runs}) < len(self.runs)
        return [f"{run.experiment}/{run.name}" if has_namesakes else run.name for run in self.runs]

    def as_answer(self, for_people: bool = False) -> Answer:
        """A column for each run. Programs tell an absent value from a null one by the column `absent`."""
        found = self.differences
        names = dict(zip(self.runs, self.run_names, strict=True))
        before: dict[str, list[Any]] = {
            "kind": [each.kind for each in found],
            "name": [each.name for each in found],
            "step" if self.x_name == "step" else "x": [each.x for each in found],
        }
        after: dict[str, list[Any]] = {}
        if len(self.runs) == 2:
            after["gap"] = [self.gap(each) for each in found]
        if not for_people:
            after["absent"] = [JsonText.of([names[run] for run in names if run not in each.values]) for each in found]
        taken = {*before, *after}
        by_run = {claim_name(names[run], taken): [_cell(each, run, for_people) for each in found] for run in names}
        return frames.of_columns(before | by_run | after)

    def gap(self, difference: Difference) -> float | None:
        """The second run's value less the first's."""
        if difference.kind == "setting" or len(difference.values) < 2:
            return None
        first, second = (difference.values[run] for run in self.runs)
        return float(second - first)


def _cell(difference: Difference, run: RunRow, for_people: bool) -> Any:
    value = difference.values.get(run)
    if not for_people:
        return value
    if run not in difference.values:
        return _ABSENT
    return literals.spelled(value) if difference.kind == "setting" else value


def _named_runs(state: Snapshot, patterns: tuple[str, ...], selection: Selection) -> list[RunRow]:
    """In the order given. A pattern is a run's name or a glob, with or without its experiment and a slash before it."""
    runs = chosen_runs(state, selection._replace(hidden=selection.hidden or bool(patterns)))
    names = {run.name for run in runs}
    full_names = {f"{run.experiment}/{run.name}": run for run in runs}
    found = []
    for pattern in without_lists(names, patterns):
        matched = names_matching(names, [pattern])
        its_runs = [run for run in runs if run.name in matched]
        its_runs = its_runs or sorted(full_names[name] for name in names_matching(full_names, [pattern]))
        if not its_runs:
            raise NoMatchError(no_match("run", pattern, names))
        found += its_runs
    return list(dict.fromkeys(found)) if patterns else runs


def compare(state: Snapshot, patterns: tuple[str, ...], selection: Selection, tracing: Tracing) -> Comparison:
    if not (patterns or selection.names_runs):
        raise UsageError("Name the runs to compare.")
    runs = _named_runs(state, patterns, selection)
    status.mention_if_stale(state)
    if not 2 <= len(runs) <= MAX_RUNS:
        raise UsageError(f"A diff is of 2 to {MAX_RUNS} runs, and the selection has {len(runs):,}.")
    tags = curves_among(state, runs, selection.tags)
    tracer = Tracer(Sources(state), tags, selection.points, tracing)
    by_name = defaultdict(list)
    for tag in tracer.without_doubtful(tags):
        if tag.name != tracing.x or tracer.axis.is_step:
            by_name[tag.name].append(tag)
    scalars = [_of_tag(by_name[name], tracer) for name in sorted(by_name, key=natural_order)]
    scalars = [each for each in scalars if each.values]
    if apart := [each.name for each in scalars if each.x is None]:
        state.remarks.warn(
            f"The runs share no {tracing.x} in {len(apart)} tag(s), such as {apart[0]!r}. Those show last values."
        )
    return Comparison(runs, tracing.x, _of_settings(state, runs) + scalars)


def _of_settings(state: Snapshot, runs: list[RunRow]) -> list[Difference]:
    """Those whose values differ, and then those that some run merely lacks."""
    known = settings.of_all_runs(state)
    differing = []
    lacking = []
    for name in sorted(known.names_in(runs)):
        values = {run: known.by_run[run][name] for run in runs if name in known.by_run[run]}
        first, *others = values.values()
        if not all(same(first, other) for other in others):
            differing.append(Difference("setting", name, None, values))
        elif len(values) < len(runs):
            lacking.append(Difference("setting", name, None, values))
    return differing + lacking


def _of_tag(tags: list[TagRow], tracer: Tracer) -> Difference:
    """One run's curve is in memory at a time."""
    spans = {tag: span for tag in tags if (span := tracer.extent([tag])).low <= span.high}
    shared = curves.EVERYWHERE
    for span in spans.values():
        shared = shared.within(span)
    x = shared.high if shared.low <= shared.high else None
    values = {}
    for tag, span in spans.items():
        values[tag.run] = curves.interpolated(tracer.function(tag).curve, span.high if x is None else x)
    return Difference("scalar", tags[0].name, x, values)
