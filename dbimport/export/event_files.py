"""Runs as a log directory, which TensorBoard reads and which imports as the same points.

Each run is one event file, written a tag at a time. It has no restart in it, so an import of it orphans nothing.
"""

import logging
import math
import os
from collections.abc import Iterator
from typing import IO, get_args

import numpy as np

from dbimport.common import names
from dbimport.common.arrays import Array
from dbimport.common.names import Path
from dbimport.errors import NoMatchError, UsageError
from dbimport.events import encoder
from dbimport.events.model import Kind, Tag, skip_word
from dbimport.export import hparams_plugin, outputs, run_folders
from dbimport.export.hparams_plugin import EXPERIMENT_TAG, SESSION_START_TAG
from dbimport.export.unshown import Cause, Unshown
from dbimport.runs import settings
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs, some_of, warn_of_missing, warn_of_pruned
from dbimport.settings.model import RunSettings
from dbimport.store.links import LinkReader
from dbimport.store.read import items
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter, TagRow, tags_of
from dbimport.store.scalars import reading

logger = logging.getLogger(__name__)

# What --skip calls the plugins of each kind that can be exported.
_SKIP_WORDS = {
    "scalars": "scalars",
    "texts": "text",
    "histograms": "histograms",
    "hparams": "hparams",
    "settings": "hparams",
    "images": "images",
    "audio": "audio",
    "graphs": "graphs",
}
_LAST_TIME_IN_A_NAME = 9_999_999_999


def write(state: Snapshot, selection: Selection, kind: str | None, folder: Path) -> None:
    """With no `kind`, all kinds. Settings go along whatever the tags and steps, since they describe the run."""
    if kind is not None and kind not in _SKIP_WORDS:
        raise UsageError(f"The kinds are {', '.join(_SKIP_WORDS)}, not {kind!r}.")
    has_settings = kind is None or _SKIP_WORDS[kind] == "hparams"
    tags_by_run = _chosen_tags(state, selection, kind)
    if selection.tags or not has_settings:
        tags_by_run = {run: tags for run, tags in tags_by_run.items() if tags}
    if not tags_by_run:
        raise NoMatchError(f"The selection has no {kind or 'runs'}.")
    warn_of_missing(state, tags_by_run)
    warn_of_pruned(state, tags_by_run, {tag.name for tags in tags_by_run.values() for tag in tags})
    folders = _folders(list(tags_by_run))
    settings_by_run = {}
    if has_settings:
        with_sessions = _runs_with(SESSION_START_TAG, tags_by_run)
        settings_by_run = hparams_plugin.settings_to_log(settings.of_all_runs(state), folders, with_sessions)

    writer = _Writer(selection.points, LinkReader(state.connections))
    with outputs.new_folder(folder) as draft:
        for run, tags in tags_by_run.items():
            place = os.path.join(draft, names.to_os(folders[run]))
            os.makedirs(place, exist_ok=True)
            with open(os.path.join(place, _file_name(run)), "xb") as file:
                writer.write_run(file, run, tags, settings_by_run.get(run, {}))
    if writer.added_settings and _runs_with(EXPERIMENT_TAG, tags_by_run):
        writer.unshown.note(Cause.DECLARED_HPARAMS, EXPERIMENT_TAG)
    if not (writer.has_points or writer.added_settings):
        state.remarks.warn("The selection has no points.")
    writer.unshown.mention()


def _chosen_tags(state: Snapshot, selection: Selection, kind: str | None) -> dict[RunRow, list[TagRow]]:
    runs = chosen_runs(state, selection)
    tags = [tag for stored_kind in get_args(Kind) for tag in tags_of(state, runs, stored_kind)]
    if kind:
        tags = [tag for tag in tags if skip_word(tag.plugin) == _SKIP_WORDS[kind]]
    wanted = matching(state.remarks, "tag", {tag.name for tag in tags}, selection.tags)
    by_run: dict[RunRow, list[TagRow]] = {run: [] for run in runs}
    # A tag that names no plugin goes first, or a reader would give it the plugin of another with its name.
    for tag in sorted(tags, key=lambda tag: bool(tag.plugin)):
        if tag.name in wanted:
            by_run[tag.run].append(tag)
    return by_run


def _folders(runs: list[RunRow]) -> dict[RunRow, str]:
    wanted = run_folders.full_names(runs)
    folders = run_folders.assign(wanted)
    if changed := [run for run in runs if folders[run] != wanted[run]]:
        logger.warning(
            "%d run(s) have a name that cannot be their folder's: %s. The first is in %r.",
            len(changed),
            some_of(changed),
            folders[changed[0]],
        )
    return folders


def _is_tag(row: TagRow, tag: Tag) -> bool:
    return (row.name, row.plugin) == (tag.name, tag.metadata.plugin)


def _runs_with(tag: Tag, tags_by_run: dict[RunRow, list[TagRow]]) -> set[RunRow]:
    return {run for run, rows in tags_by_run.items() if any(_is_tag(row, tag) for row in rows)}


def _file_name(run: RunRow) -> str:
    return f"events.out.tfevents.{int(min(run.started_time or 0, _LAST_TIME_IN_A_NAME)):010}.dbimport"


class _Writer:
    """Writes the `wanted` points of one run after another, and keeps what there is to say about them."""

    def __init__(self, wanted: PointFilter, links: LinkReader) -> None:
        self._links = links
        self._wanted = wanted
        self.unshown = Unshown()
        self.has_points = False
        self.added_settings = False

    def write_run(self, file: IO[bytes], run: RunRow, rows: list[TagRow], its_settings: RunSettings) -> None:
        file.write(encoder.file_start(run.started_time or 0))
        if its_settings:
            self._write_settings(file, run, rows, its_settings)
        with_points = []
        for row in rows:
            tag = items.described(row)
            start = file.tell()
            file.writelines(self._scalars(row, tag) if tag.kind == "scalar" else self._items(row, tag))
            if file.tell() > start:
                with_points.append(tag)
        self.has_points |= bool(with_points)
        self.unshown.see_tags(with_points)

    def _write_settings(self, file: IO[bytes], run: RunRow, rows: list[TagRow], its_settings: RunSettings) -> None:
        starts = [row for row in rows if _is_tag(row, SESSION_START_TAG)]
        logged = [point for row in starts for point in items.as_logged(row, "tensor", self._wanted, self._links)]
        if start := hparams_plugin.session_start(its_settings, logged, run.started_time or 0):
            file.write(encoder.point(SESSION_START_TAG, start))
            self.added_settings = True

    def _scalars(self, row: TagRow, tag: Tag) -> Iterator[bytes]:
        """One value that needs float64 decides for the tag, so that TensorBoard never draws only some of a curve."""
        as_float64 = not all(_fit_float32(chunk["value"]) for chunk in self._chunks(row))
        if as_float64:
            self.unshown.note(Cause.FLOAT64, tag)
        for number, chunk in enumerate(self._chunks(row)):
            self.unshown.see_points(tag, chunk["step"], chunk["wall_time"])
            yield encoder.scalars(tag, chunk.tolist(), as_float64, is_first=number == 0)

    def _chunks(self, row: TagRow) -> Iterator[Array]:
        return (points for points, _ in reading.stretches(row, self._wanted) if len(points))

    def _items(self, row: TagRow, tag: Tag) -> Iterator[bytes]:
        for point in items.as_logged(row, tag.kind, self._wanted, self._links):
            wall_time = math.nan if point.wall_time is None else point.wall_time
            self.unshown.see_points(tag, np.array([point.step]), np.array([wall_time]))
            yield encoder.point(tag, point)


def _fit_float32(values: Array) -> bool:
    with np.errstate(over="ignore", under="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True)
