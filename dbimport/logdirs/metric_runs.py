"""Decides which of a listing's metric files are runs.

Each folder has one source, so that no job counts twice: events in it or below it, or else its best metric file. Files
that the user has named are taken besides. A file with a usual name is looked into, since it may be someone's data.
"""

import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from dbimport.logdirs.location import ROOT, Entry, Listing, Location, Wanted, for_each, join, lineage, up_to_root
from dbimport.metric_files import formats
from dbimport.metric_files.formats import TRAINER_STATE, MetricFileError
from dbimport.metric_files.lines import Content
from dbimport.settings import places
from dbimport.settings.places import MLFLOW_RUN

T = TypeVar("T")
_Files = dict[str, Entry]

_SAMPLE_BYTES = 1 << 14
_NO_LIVE_RUN = re.compile(rb"^(?:lifecycle_stage: *['\"]?deleted|model_id:)", re.MULTILINE)
_GLOBAL_STEP = re.compile(rb'"global_step": *([0-9]{1,18})')
_TRASH = ".trash"  # where MLflow puts an experiment that is deleted


class MetricFinder:
    """Serves one location, and remembers what it has found in files until they change."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._found: dict[tuple[object, ...], Any] = {}  # by question, paths and stamps
        self._found_before: dict[tuple[object, ...], Any] = {}
        self._tables: set[str] = set()  # the paths that were taken last time, which stay so while they are rewritten

    def add_to(self, listing: Listing, others: _Files, wanted: Wanted) -> None:
        """`others` are the listed files that are no event files, by path. `listing` has the runs of event files."""
        self._found_before, self._found = self._found, {}
        if wanted.metrics is None:
            return
        candidates = {
            path: entry for path, entry in others.items() if entry.regular and formats.may_matter(path, wanted.metrics)
        }
        if candidates:
            self._add_runs(listing, candidates, wanted.metrics)
        if candidates and wanted.settings is not None:
            listing.settings_files |= _of_mlflow_runs(candidates, "params/", with_meta=True)

    def _add_runs(self, listing: Listing, candidates: _Files, globs: tuple[str, ...]) -> None:
        usual, named = _by_home(candidates, globs)
        above_events = {each for directory in listing.runs for each in up_to_root(directory)}
        listing.outranked = usual.keys() & above_events
        _note_outranked(listing, usual, named)
        homes = sorted(usual.keys() - above_events)
        chosen = for_each(self._location, lambda home: self._source(home, usual[home], listing), homes)
        self._tables = {join(home, name) for home, files in zip(homes, chosen, strict=True) for name in files}
        for home, files in zip(homes, chosen, strict=True):
            if files:
                listing.runs[home] = files
                listing.of_metric_files.add(home)
        listing.of_metric_files -= named.keys()
        for home, files in named.items():
            state = self._trainer_state(home, files)
            kept = {name: entry for name, entry in files.items() if name in state or not name.endswith(TRAINER_STATE)}
            listing.runs[home] = listing.runs.get(home, {}) | kept
        _note_other_trackers(listing, candidates)

    def _source(self, home: str, files: _Files, listing: Listing) -> _Files:
        """The files that a folder's run comes from, if it has one."""
        if MLFLOW_RUN in files:
            if _is_in_the_trash(home) or self._ask(_is_a_live_run, home, files, MLFLOW_RUN) is False:
                home_before_deletion = home.replace(f"{_TRASH}/", "")
                listing.withdrawn.add(home_before_deletion)
                return {}
            return {name: entry for name, entry in files.items() if formats.of(name) is formats.MLFLOW}
        best = []  # of each writer
        for each in formats.FORMATS:
            if TRAINER_STATE in each.names:
                best += self._trainer_state(home, files)
            else:
                present = (name for usual in each.names for name in files if name.lower() == usual)
                best += [name for name in present if self._is_table(home, files, name, listing)][:1]
        if best[1:]:
            listing.unread[home] = f"{best[1]} is passed over for {best[0]}; to take both, name it with --metrics"
        return {name: files[name] for name in best[:1]}

    def _is_table(self, home: str, files: _Files, name: str, listing: Listing) -> bool:
        if join(home, name) in self._tables:
            return True
        verdict = self._ask(_has_steps, home, files, name)
        if isinstance(verdict, str):
            listing.unread[home] = f"{name} is passed over, since {verdict}"
        return verdict in (True, None)  # of one that cannot be read, the loader says why

    def _trainer_state(self, home: str, files: _Files) -> list[str]:
        """The whole one that has got furthest. If the newest is of another job or another branch, then that."""
        names = [name for name in files if posixpath.basename(name) == TRAINER_STATE]

        def progress(name: str) -> tuple[int, bool]:
            number = posixpath.dirname(name).rpartition("-")[2]
            step = int(number) if number.isdecimal() else self._ask(_global_step, home, files, name)
            return step or 0, name == TRAINER_STATE

        if len(names) < 2:
            return names
        names.sort(key=progress, reverse=True)
        while names[1:] and self._ask(_is_closed, home, files, names[0]) is False:
            del names[0]
        furthest = names[0]
        newest = max(names, key=lambda name: files[name].modified)
        has_branched = newest != furthest and self._ask(_contradict, home, files, newest, furthest)
        return [newest if has_branched else furthest]

    def _ask(self, question: Callable[..., T], home: str, files: _Files, *names: str) -> T | None:
        """`question` takes a Content for each name. None if one cannot be read."""
        key = (question, home, *((name, files[name].stamp) for name in names))
        if key in self._found_before and all(files[name].stamp for name in names):
            answer: T = self._found_before[key]
        else:
            try:
                with contextlib.ExitStack() as stack:
                    readers = {name: stack.enter_context(self._location.open(home, name)) for name in names}
                    answer = question(*(Content(name, files[name].size, readers[name].read) for name in names))
            except OSError:
                return None
        self._found[key] = answer
        return answer


def _by_home(candidates: _Files, globs: tuple[str, ...]) -> tuple[dict[str, _Files], dict[str, _Files]]:
    """The files with usual names, and those that `globs` name, each by home and name."""
    usual: dict[str, _Files] = defaultdict(dict)
    named: dict[str, _Files] = defaultdict(dict)
    of_mlflow = {
        path: home for path in _of_mlflow_runs(candidates, "metrics/") if (home := _mlflow_home(path, candidates))
    }
    mlflow_homes = set(of_mlflow.values())
    for path, entry in candidates.items():
        home, name = formats.home_and_name(path)
        if path in of_mlflow:
            home = of_mlflow[path]
            usual[home][path.removeprefix(join(home, ""))] = entry
            usual[home][MLFLOW_RUN] = candidates[join(home, MLFLOW_RUN)]
        elif places.is_named(path, globs):
            named[home or ROOT][name] = entry
        elif posixpath.basename(path).lower() in formats.USUAL and mlflow_homes.isdisjoint(_folders_above(path)):
            usual[home or ROOT][name] = entry  # what lies in an MLflow run is a copy, among its artifacts
    # An MLflow run in the trash stays, so that it is reported as withdrawn.
    kept = {home: files for home, files in usual.items() if MLFLOW_RUN in files or not _is_in_the_trash(home)}
    return kept, named


def _is_in_the_trash(home: str) -> bool:
    return _TRASH in home.split("/")


def _folders_above(path: str) -> Iterator[str]:
    return up_to_root(posixpath.dirname(path))


def _mlflow_home(path: str, candidates: _Files) -> str | None:
    return next((folder for folder in _folders_above(path) if join(folder, MLFLOW_RUN) in candidates), None)


def _of_mlflow_runs(candidates: _Files, folder: str, with_meta: bool = False) -> _Files:
    """Those in a folder of this name beside a meta.yaml."""
    found = {}
    for path, entry in candidates.items():
        home = _mlflow_home(path, candidates) if folder in path else None
        if home and path.startswith(join(home, folder)) and not posixpath.basename(path).startswith("."):
            found[path] = entry
            if with_meta:
                found[join(home, MLFLOW_RUN)] = candidates[join(home, MLFLOW_RUN)]
    return found


def _note_outranked(listing: Listing, usual: dict[str, _Files], named: dict[str, _Files]) -> None:
    """Once, and only where the events may be something else: below the folder, and not the Trainer's."""
    for home in sorted(listing.outranked - listing.runs.keys() - named.keys()):
        if names := [name for name in usual[home] if not name.endswith(TRAINER_STATE)]:
            advice = "" if MLFLOW_RUN in names else ". --metrics takes it too"
            listing.unread[home] = f"{max(names)} is passed over for the event files below it, as others may be{advice}"
            return


def _note_other_trackers(listing: Listing, candidates: _Files) -> None:
    """Once for each tracker, and not for a record whose folder has a run."""
    above_runs = {each for directory in listing.runs for each in lineage(directory)}
    for ending, what in formats.UNREAD.items():
        folders = {posixpath.dirname(path) or ROOT for path in candidates if path.endswith(ending)}
        if unread := folders - above_runs:
            listing.unread[min(unread)] = f"dbimport cannot read {what}, here or elsewhere. Those runs are left out"


def _is_a_live_run(meta: Content) -> bool:
    """A logged model has a meta.yaml and metrics too, which repeat its run's."""
    return not _NO_LIVE_RUN.search(meta.read(0, min(meta.size, _SAMPLE_BYTES)))


def _has_steps(content: Content) -> bool | str:
    """Or why it is refused."""
    from dbimport.metric_files.rows import Table  # NumPy is slow to load, and few imports need it

    try:
        table = Table(content)
    except MetricFileError as error:
        return str(error)
    if table.has_steps or table.columns.isdisjoint(formats.OF_SCRIPTS):
        return table.has_steps
    return f"it has no column {table.format.steps[0]!r}. --metrics takes it all the same"


def _global_step(state: Content) -> int:
    match = _GLOBAL_STEP.search(state.read(0, min(state.size, _SAMPLE_BYTES)))
    return int(match[1]) if match else 0


def _is_closed(state: Content) -> bool:
    """The Trainer indents all but the document's own braces."""
    end = state.read(max(0, state.size - 8), min(8, state.size)).rstrip()
    return end.endswith(b"}") and not end.endswith(b"  }")


def _contradict(first: Content, second: Content) -> bool:
    from dbimport.metric_files.rows import Table

    try:
        digests = [b"".join(rows.digests.tobytes() for rows in Table(each).read()) for each in (first, second)]
    except MetricFileError:
        return False
    shorter, longer = sorted(digests, key=len)
    return not longer.startswith(shorter)
