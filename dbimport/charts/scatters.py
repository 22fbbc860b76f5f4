"""A number against a setting, or against another number: a dot for each run, and their mean at each x."""

from collections import defaultdict

import numpy as np

from dbimport.charts import lines
from dbimport.charts.figures import Content, Design
from dbimport.charts.lines import Dots, Line
from dbimport.errors import UsageError
from dbimport.runs import jobs
from dbimport.runs.grouping import Trait
from dbimport.runs.selection import some_of, warn_of_missing
from dbimport.series import axes, choosing, statistics
from dbimport.series.functions import Type
from dbimport.series.groups import Averaged
from dbimport.series.numbers import Numbers
from dbimport.series.sources import DERIVED, Sources
from dbimport.series.terms import Binder, Setting, Term
from dbimport.series.tracing import Tracing
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter, TagRow

_MOST_CATEGORIES = 50


class Scatter:
    """`tags` has one for each run and number that can be drawn."""

    def __init__(
        self, state: Snapshot, runs: list[RunRow], asked: list[Term], wanted: PointFilter, design: Design
    ) -> None:
        x = design.tracing.x
        binder = Binder(state, runs)
        if x in (axes.STEP, axes.TIME, axes.WALL) and not binder.setting_called(x):
            raise UsageError(f"{asked[0].text} is one number for each run, so it needs a setting as its x, such as lr.")
        self._state = state
        self._design = design
        self._wanted = wanted
        concerned = {run for term in asked for run in choosing.with_some_operand(Sources(state), runs, term)}
        warn_of_missing(state, concerned)
        self._runs, earlier = jobs.count_once(state, sorted(concerned))
        self._sources = Sources(state, earlier)
        setting = binder.setting_called(x)
        self._categories: tuple[str, ...] = ()
        self._x = self._places(Setting(x, setting) if setting else binder.single(x, Type.NUMBER))
        self._y = {term.text: self._values(term) for term in asked}
        self.tags = sorted(
            TagRow(run, name, DERIVED, 0, state.connections[run.shard])
            for name, values in self._y.items()
            for run in values.keys() & self._x.keys()
        )

    def pools(self, tags: list[TagRow]) -> list[list[TagRow]]:
        """Those that are averaged together, in order of x."""
        by_x = defaultdict(list)
        for tag in tags:
            by_x[self._x[tag.run]].append(tag)
        return [by_x[x] for x in sorted(by_x)]

    def content(self, members: dict[str, list[TagRow]]) -> Content:
        return Content([self._line(name, tags) for name, tags in members.items()], categories=self._categories)

    def _line(self, name: str, tags: list[TagRow]) -> Line:
        values = self._y[tags[0].name]
        pools = self.pools(tags)
        table = np.full((max(map(len, pools)), len(pools)), np.nan)
        for column, pool in enumerate(pools):
            table[: len(pool), column] = [values[tag.run] for tag in pool]
        x = np.array([self._x[pool[0].run] for pool in pools])
        averaged = Averaged(x, statistics.across_rows(table, self._design.averaging.confidence))
        runs = [tag.run for tag in tags]
        dots = Dots(np.array([self._x[run] for run in runs]), np.array([values[run] for run in runs]), runs)
        return lines.of_group(name, averaged, self._design.band)._replace(dots=dots)

    def _values(self, term: Term) -> dict[RunRow, float]:
        tracing = Tracing(smoothing=self._design.tracing.smoothing, repeats=self._design.tracing.repeats)
        numbers = Numbers(self._sources, term, self._runs, self._wanted, tracing, tracing.smoothing or None)
        outcomes = numbers.of(self._runs)
        numbers.warn_of_interpolation(outcomes)
        values = {
            run: float(each.value) for run, each in outcomes.items() if each.value is not None and not each.left_out_for
        }
        if lacking := [run for run in self._runs if run not in values]:
            cause = outcomes[lacking[0]].left_out_for or "never reached the level"
            self._state.remarks.warn(
                f"{term.text} leaves out {len(lacking)} run(s): {some_of(lacking)}. The first {cause}."
            )
        return values

    def _places(self, term: Term) -> dict[RunRow, float]:
        """A setting that is not all numbers has its values side by side."""
        if not isinstance(term, Setting):
            return self._values(term)
        traits = {run: Trait(term.name, self._sources.settings(run).get(term.name)) for run in self._runs}
        if all(type(trait.value) in (int, float, type(None)) for trait in traits.values()):
            return self._values(term)
        self._categories = tuple(
            dict.fromkeys(each.text for each in sorted(traits.values(), key=lambda each: each.order))
        )
        if len(self._categories) > _MOST_CATEGORIES or self._design.scales.log_x:
            raise UsageError(
                f"{term.name} is no number, so it takes a linear axis and up to {_MOST_CATEGORIES} values."
            )
        return {run: self._categories.index(trait.text) for run, trait in traits.items()}
