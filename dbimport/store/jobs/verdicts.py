"""How a file stands to those before it in its directory, from their contents alone. Nothing here reads or writes.

Files that were written at the same time are one *sitting*, such as a trainer's and its evaluator's. Each sitting is
compared with the attempt before it: it goes on, it runs the job again, or it is another job.
"""

import enum
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.settings.model import RunSettings, Settings, same

# Seeds seldom log first at the very same step, as when they log at the end of an episode. A resumption starts further
# in: by at least this many of its logging intervals, and this share of what the earlier file covered.
LEAST_INTERVALS_IN = 2
_LEAST_SHARE_IN = 0.1
_MOST_INTERVALS_AFTER = 3  # a checkpoint may be a little past the last point that reached the disk
_DAY = 86_400


class Standing(enum.IntEnum):
    """Of a series. The numbers are part of the format."""

    PLAIN = 0  # the restart rule applies
    RESET = 1  # its steps began again while its job went on, so it hides nothing that came before
    SUPERSEDED = 2  # its job was run again, so all its points are orphans


class Course(NamedTuple):
    """How far the steps of a tag went, or the values of a counter, and when."""

    first: float
    last: float
    points: int
    first_time: float
    last_time: float

    @property
    def is_curve(self) -> bool:
        return self.last > self.first

    @property
    def interval(self) -> float:
        return (self.last - self.first) / max(1, self.points - 1)

    def including(self, other: "Course") -> "Course":
        return Course(
            min(self.first, other.first),
            max(self.last, other.last),
            self.points + other.points,
            min(self.first_time, other.first_time),
            max(self.last_time, other.last_time),
        )

    def begins_again(self, earlier: "Course") -> bool:
        return self.first <= earlier.first or self.first < earlier.first + max(self.interval, earlier.interval)

    def carries_on(self, earlier: "Course", least_interval: float = 0) -> bool:
        """It asks for more than not to begin again, since a job that is run again may log at other intervals."""
        interval = max(self.interval, earlier.interval, least_interval)
        is_a_date = abs(self.first - self.first_time) < _DAY < self.first / 1000  # such steps always go on
        if not earlier.is_curve or is_a_date or self.begins_again(earlier):
            return False
        if self.first > earlier.last:
            return self.first <= earlier.last + _MOST_INTERVALS_AFTER * interval
        least_in = max(LEAST_INTERVALS_IN * interval, _LEAST_SHARE_IN * (earlier.last - earlier.first))
        return self.is_curve and self.first >= earlier.first + least_in

    def time_at(self, position: float) -> float:
        share = min(1, (position - self.first) / (self.last - self.first)) if self.is_curve else 1
        return self.first_time + share * (self.last_time - self.first_time)


class Series(NamedTuple):
    """One tag in one file."""

    series_id: int
    tag: str
    is_scalar: bool
    steps: Course  # without a placeholder
    counted: Course | None = None  # its values, if its name is a counter's
    has_placeholder: bool = False


class File(NamedTuple):
    file_id: int
    began: float  # this and the next are by its points, if it has any. 0: it has no usable wall time.
    ended: float
    series: list[Series]
    settings: Settings  # that it logged
    digest: bytes = b""  # of its first records


Courses = dict[str, Course]


@dataclass
class Sitting:
    """Some files, taken together."""

    files: list[File] = field(default_factory=list)
    scalars: Courses = field(default_factory=dict)  # this and the next two are by tag
    others: Courses = field(default_factory=dict)
    counters: Courses = field(default_factory=dict)
    settings: Settings = field(default_factory=dict)
    ended: float = 0

    @classmethod
    def of(cls, files: Iterable[File]) -> "Sitting":
        sitting = cls()
        for file in files:
            sitting.add(file)
        return sitting

    def add(self, file: File) -> None:
        self.files.append(file)
        self.settings |= file.settings
        self.ended = max(self.ended, file.ended)
        for series in file.series:
            _include(self.scalars if series.is_scalar else self.others, series.tag, series.steps)
            if series.counted:
                _include(self.counters, series.tag, series.counted)

    def busiest(self, among: Mapping[str, object] | None = None) -> str | None:
        tags = (tag for tag in self.scalars if among is None or tag in among)
        return min(tags, key=lambda tag: (-self.scalars[tag].points, tag), default=None)

    def resumption_time(self, earlier: "Sitting") -> float | None:
        """When `earlier` was at the place that this goes on from. None if nothing shows that it goes on."""
        tag = earlier.busiest(self.scalars)
        if tag and tag == earlier.busiest() and not self.scalars[tag].begins_again(earlier.scalars[tag]):
            return earlier.scalars[tag].time_at(self.scalars[tag].first)
        times = [
            old[name].time_at(course.first)
            for new, old, are_counters in (
                (self.scalars, earlier.scalars, False),
                (self.counters, earlier.counters, True),
            )
            for name, course in new.items()
            if name in old and course.carries_on(old[name], least_interval=are_counters and course.first % 1 == 0)
        ]
        return max(times, default=None)

    def starts_over(self, earlier: "Sitting") -> bool:
        """Whether it begins the busiest tag that both have again, and nothing goes on."""
        tag = earlier.busiest(self.scalars)
        if tag is None or not (self.scalars[tag].is_curve or tag == earlier.busiest()):  # as a test score
            return False
        return self.scalars[tag].begins_again(earlier.scalars[tag]) and self.resumption_time(earlier) is None


def _include(courses: Courses, tag: str, course: Course) -> None:
    courses[tag] = courses[tag].including(course) if tag in courses else course


def differ(first: RunSettings, second: RunSettings) -> bool:
    """In a setting that both have. Paths, names and times do not count."""
    return any(
        not same(value, second[name]) and not vocabulary.is_incidental(name, [value, second[name]])
        for name, value in first.items()
        if name in second
    )


def _have_other_names(first: RunSettings, second: RunSettings) -> bool:
    names = first.keys() ^ second.keys() if first and second else ()
    return any(not vocabulary.is_incidental(name, []) for name in names)


class Verdict(NamedTuple):
    jobs: list[list[int]]  # the ids of each one's files; the oldest job first
    standings: dict[int, Standing]  # by series id, if the files are one run after all. Plain ones are left out.


def judge(files: list[File]) -> Verdict:
    verdict = Verdict([], {})
    attempt = Sitting()
    for sitting in _sittings(files):
        if not verdict.jobs or _is_another_job(sitting, attempt):
            verdict.jobs.append([])
        if sitting.starts_over(attempt) and (_is_run_again(sitting, attempt) or not verdict.jobs[-1]):
            attempt = _supersede(attempt, attempt.busiest(sitting.scalars), verdict.standings)
        if not verdict.jobs[-1]:
            attempt = Sitting()
        _mark_resets(sitting, attempt, verdict.standings)
        for file in sitting.files:
            attempt.add(file)
            verdict.jobs[-1].append(file.file_id)
    return verdict


def _is_another_job(later: Sitting, attempt: Sitting) -> bool:
    """Settings that have no results yet are a job too, or they would be credited with the results of the one before."""
    if not later.scalars:
        return bool(attempt.scalars) and differ(later.settings, attempt.settings)
    has_other_settings = differ(later.settings, attempt.settings) or _have_other_names(later.settings, attempt.settings)
    return has_other_settings and later.starts_over(attempt)


def _is_run_again(later: Sitting, attempt: Sitting) -> bool:
    """One evaluation is not enough."""
    tag = attempt.busiest()
    return tag in later.scalars and later.scalars[tag].is_curve


def _supersede(attempt: Sitting, tag: str | None, standings: dict[int, Standing]) -> Sitting:
    """The files that had ended before the tag began were not part of what is done again. Returns those."""
    began = attempt.scalars[tag].first_time if tag else 0
    for file in attempt.files:
        if file.ended >= began:
            standings.update({series.series_id: Standing.SUPERSEDED for series in file.series if series.is_scalar})
    kept = Sitting.of(file for file in attempt.files if file.ended < began)
    kept.settings = attempt.settings
    return kept


def _mark_resets(later: Sitting, attempt: Sitting, standings: dict[int, Standing]) -> None:
    """A tag that begins again was reset, if it had first begun before the place that the job goes on from."""
    resumed = later.resumption_time(attempt)
    if resumed is None:
        return
    for series in (series for file in later.files for series in file.series):
        earlier = attempt.scalars if series.is_scalar else attempt.others
        old = earlier.get(series.tag)
        if old and old.is_curve and series.steps.begins_again(old) and old.first_time < resumed:
            standings[series.series_id] = Standing.RESET
            del earlier[series.tag]
        elif old and series.has_placeholder:
            standings[series.series_id] = Standing.RESET


def _sittings(files: list[File]) -> list[Sitting]:
    """Oldest first. One without scalars is taken with a neighbour, unless it is the last."""
    sittings: list[Sitting] = []
    for file in sorted(files, key=lambda file: file.began):
        if not sittings or not _is_part_of(file, sittings[-1]):
            sittings.append(Sitting())
        sittings[-1].add(file)
    with_settings = [at for at, each in enumerate(sittings) if each.settings]
    with_scalars = [at for at, each in enumerate(sittings) if each.scalars]
    if not with_scalars:
        return [Sitting.of(files)] if files else []
    settings_come_first = not with_settings or with_settings[0] <= with_scalars[0]
    starts = [0]
    for before, after in itertools.pairwise([*with_scalars, len(sittings)]):
        starts.append(_start_of_later(sittings, before, after, settings_come_first))
    groups = (sittings[start:end] for start, end in itertools.pairwise([*starts, len(sittings)]))
    return [Sitting.of(file for each in group for file in each.files) for group in groups if group]


def _is_part_of(file: File, sitting: Sitting) -> bool:
    if not sitting.ended:
        return True
    shares_a_tag = any(series.tag in sitting.scalars for series in file.series)
    return file.began <= sitting.ended and not (shares_a_tag and differ(file.settings, sitting.settings))


def _start_of_later(sittings: list[Sitting], before: int, after: int, settings_come_first: bool) -> int:
    """Of the sittings between two that have scalars, the first that belongs with the later."""
    between = range(before + 1, after)
    if with_settings := [at for at in between if sittings[at].settings]:
        if not settings_come_first:
            return with_settings[0] + 1
        others = [at for at in with_settings if differ(sittings[at].settings, sittings[before].settings)]
        return (others or with_settings[-1:])[0]
    if after == len(sittings):
        return after
    middle = (sittings[before].ended + sittings[after].files[0].began) / 2
    return next((at for at in between if sittings[at].ended > middle), after)
