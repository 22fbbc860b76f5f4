"""Which stored points make up a run's tag in an answer.

An answer takes in a job's earlier pieces, as a join would. It leaves out placeholders. And it knows where the points
of one tag may be several jobs'. A curve that an expression derives is read as a tag is.
"""

import copy
import functools
import itertools
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dbimport.common.arrays import POINT, Array
from dbimport.runs import settings
from dbimport.series import expressions
from dbimport.series.curves import Repeats
from dbimport.series.deriving import Deriver
from dbimport.series.functions import Type
from dbimport.series.terms import Binder, Tag, Term
from dbimport.settings.model import RunSettings
from dbimport.store.jobs import evidence
from dbimport.store.jobs.verdicts import Course
from dbimport.store.read import annotations, tags
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import InFile, PointFilter, StepRange, TagRow, TimeSpan
from dbimport.store.scalars import ahead, layout, reading
from dbimport.store.scalars.reading import Stretch

_NO_TAG = 0  # the id of a tag that only a job's earlier pieces have, or that is derived
DERIVED = "(derived)"
"""The plugin of a derived curve."""
_SIDE_BY_SIDE = (
    "has files that logged the same steps at the same time, with other values: "
    "`dbimport split` makes them runs, and --repeats mean averages them as ranks"
)
_SEVERAL_TRIALS = (
    "has a metric file that holds several trials or folds, as `problems` shows: "
    "--repeats mean averages them, and --repeats last takes the last"
)


class _Oddities(NamedTuple):
    """Of the tags of one name in one shard, by their ids. Most have none."""

    placeholders: dict[int, list[float]]  # their wall times
    doubts: dict[int, str]  # they hold only if a step has several values


class Sources:
    """It is good for as long as the snapshot is. With `as_logged`, a tag is just its stored points."""

    def __init__(
        self, state: Snapshot, earlier: Mapping[RunRow, list[RunRow]] | None = None, as_logged: bool = False
    ) -> None:
        self.state = state
        self._earlier = earlier or {}
        self._as_logged = as_logged
        self._own = functools.cache(self._read_own)
        self._oddities = functools.cache(self._find_oddities)
        self._hparams_times = functools.cache(tags.hparams_times)
        self._with_several_trials = functools.cache(tags.files_with_several_trials)
        self._terms: dict[str, Term] = {}  # of derived curves, by their names

    def pieces(self, run: RunRow) -> list[RunRow]:
        """Oldest first."""
        return [*self._earlier.get(run, ()), run]

    def settings(self, run: RunRow) -> RunSettings:
        return settings.of_all_runs(self.state).by_run[run]

    def times(self, run: RunRow) -> list[TimeSpan]:
        return [span for piece in self.pieces(run) for span in tags.scalar_times(self.state, piece)]

    def find(self, run: RunRow, name: str) -> TagRow | None:
        """`name` is a tag's, a definition's, or an expression."""
        is_a_tag = self._own(name) or not expressions.looks_like_a_formula(name)
        if is_a_tag and name not in self.state.once(annotations.definitions):
            return self.stored(run, name)
        return self.derived(run, self._term(name))

    def derived(self, run: RunRow, term: Term) -> TagRow | None:
        """None if the run lacks an operand."""
        self._terms[term.text] = term
        if Deriver(self, run).lack(term):
            return None
        return TagRow(run, term.text, DERIVED, _NO_TAG, self.state.connections[run.shard])

    def _term(self, name: str) -> Term:
        if name not in self._terms:
            self._terms[name] = Binder(self.state, self.state.runs()).single(name, Type.CURVE)
        return self._terms[name]

    def stored(self, run: RunRow, name: str) -> TagRow | None:
        own = self._own(name)
        if run not in own and any(piece in own for piece in self.pieces(run)):
            return TagRow(run, name, "scalars", _NO_TAG, self.state.connections[run.shard])
        return own.get(run)

    def of_jobs(self, found: Iterable[TagRow], runs: Iterable[RunRow]) -> list[TagRow]:
        """Takes the tags of any pieces, and gives one of each name for each of `runs`."""
        job_of = {piece: run for run in runs for piece in self.pieces(run)}
        by_job = {(job_of[tag.run], tag.name): tag for tag in found if tag.run in job_of}
        its_tags = (tag if tag.run == run else self.find(run, name) for (run, name), tag in by_job.items())
        return sorted(filter(None, its_tags))

    def is_as_stored(self, tag: TagRow) -> bool:
        return tag.plugin != DERIVED and tag.run not in self._earlier and not self._placeholders(tag)

    def stretches(self, tag: TagRow, wanted: PointFilter, repeats: Repeats | None = None) -> Iterator[Stretch]:
        """In written order, and in parts of bounded size unless it is derived. `repeats` is for where curves meet."""
        if tag.plugin != DERIVED:
            return self._stored_stretches(tag, wanted)
        deriver = Deriver(self._counted(), tag.run, wanted.orphans, repeats)
        term = deriver.chosen(self._term(tag.name))
        if isinstance(term, Tag):
            return self._stored_stretches(deriver.tags_read_by(term)[0], wanted)
        points = deriver.points(term)
        cropped = points if wanted.steps == tags.ALL_STEPS else points[wanted.steps.holds(points["step"])]
        return iter([Stretch(cropped, orphaned=False)] if len(cropped) else [])

    def _counted(self) -> "Sources":
        """The same without placeholders, which nothing is derived from."""
        counted = copy.copy(self)
        counted._as_logged = False
        return counted

    def _stored_stretches(self, tag: TagRow, wanted: PointFilter) -> Iterator[Stretch]:
        for piece, last_step in self._shown_parts(tag, wanted.orphans):
            steps = StepRange(wanted.steps.first, min(wanted.steps.last, last_step))
            placeholders = self._placeholders(piece)
            for _, (points, orphaned) in ahead.stretches(self.state, [piece], wanted._replace(steps=steps)):
                if placeholders:
                    points = points[(points["step"] != 0) | ~np.isin(points["wall_time"], placeholders)]
                yield Stretch(points, orphaned)

    def points(self, tag: TagRow, wanted: PointFilter) -> Array:
        """All at once, as POINTs."""
        # Joined as bytes, since NumPy copies records one field at a time.
        return np.frombuffer(bytearray().join(stretch.points.data for stretch in self.stretches(tag, wanted)), POINT)

    def doubt(self, tag: TagRow) -> str | None:
        """Why its points may be several jobs', if that is so."""
        if tag.plugin == DERIVED:
            operands = Deriver(self, tag.run).tags_read_by(self._term(tag.name))
            return next(filter(None, map(self.doubt, operands)), None)
        doubt = None if self._as_logged else self._oddities(tag.connection, tag.name).doubts.get(tag.tag_id)
        return doubt if doubt and self._has_rival_values(tag) else None

    def _has_rival_values(self, tag: TagRow) -> bool:
        points = self.points(tag, PointFilter())
        numbers = np.sort(points[~np.isnan(points["value"])], order=["step", "value"])
        return bool(((np.diff(numbers["step"]) == 0) & (numbers["value"][1:] != numbers["value"][:-1])).any())

    def _shown_parts(self, tag: TagRow, orphans: bool) -> list[tuple[TagRow, int]]:
        """The tag in each piece, with the last step that no later piece has done again."""
        if tag.run not in self._earlier:
            return [(tag, tags.ALL_STEPS.last)]
        own = self._own(tag.name)
        parts = [own[piece] for piece in self.pieces(tag.run) if piece in own]
        courses = [self._course(part) for part in parts]
        limits = [tags.ALL_STEPS.last] * len(parts)
        for at in reversed(range(len(parts) - 1)):
            old, new = courses[at : at + 2]
            if old and new and not orphans and not new.begins_again(old):  # or else its steps were reset
                limits[at] = min(limits[at + 1], int(new.first) - 1) if new.is_curve else limits[at + 1]
        return list(zip(parts, limits, strict=True))

    def _course(self, piece: TagRow) -> Course | None:
        if self._placeholders(piece):
            steps = Sources(self.state).points(piece, PointFilter())["step"]
            return Course(int(steps[0]), int(steps.max()), len(steps), 0, 0) if len(steps) else None
        extent = reading.step_range(piece, orphans=False)
        return extent and Course(*extent, reading.count(piece, orphans=False), 0, 0)

    def _placeholders(self, tag: TagRow) -> list[float]:
        return [] if self._as_logged else self._oddities(tag.connection, tag.name).placeholders.get(tag.tag_id, [])

    def _read_own(self, name: str) -> dict[RunRow, TagRow]:
        return {tag.run: tag for tag in tags.scalar_tags_named(self.state, self.state.runs(), name)}

    def _find_oddities(self, connection: sqlite3.Connection, name: str) -> _Oddities:
        found = _Oddities(defaultdict(list), {})
        series = tags.in_files(connection, name)
        from_zero = {each.series_id: each for each in series if each.first_step == 0 and each.first_time is not None}
        for series_id in reading.opening_at_or_below_zero(connection, from_zero):
            ((step, wall_time, value),) = layout.first_points(connection, series_id, 1)
            logged = self._hparams_times(connection).get(from_zero[series_id].file_id, [])
            seconds = min((abs(wall_time - time) for time in logged), default=math.inf)
            if evidence.is_placeholder(name, step, value, seconds):
                found.placeholders[from_zero[series_id].tag_id].append(wall_time)
        shown = sorted((each for each in series if not each.has_orphans_only), key=_start)
        for before, after in itertools.pairwise(shown):
            if before.tag_id == after.tag_id and (after.first_time or 0) <= before.last_time:  # or has no time
                found.doubts[after.tag_id] = _SIDE_BY_SIDE
        mixed_files = self._with_several_trials(connection)
        found.doubts.update({each.tag_id: _SEVERAL_TRIALS for each in shown if each.file_id in mixed_files})
        return found


def _start(series: InFile) -> tuple[int, float]:
    return series.tag_id, series.first_time or 0
