"""Gives the points of one commit their tags and series, writes them, and applies the restart rule."""

import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dbimport.events import columns
from dbimport.events.columns import GROUP, Summary
from dbimport.events.model import Decoded, Item, Tag
from dbimport.store.records import FileState, Run
from dbimport.store.scalars.writing import ScalarWriter
from dbimport.store.write import restarts
from dbimport.store.write.items import ItemWriter
from dbimport.store.write.series import RunSeries, SeriesTable

if TYPE_CHECKING:
    from dbimport.store.write.sifting import Placement


def _numbering() -> defaultdict[Tag, int]:
    """A dictionary that gives each new key the next number, without a call into Python."""
    return defaultdict(itertools.count().__next__)


@dataclass(slots=True)
class _Epoch:
    """The points of one file between two STARTs. The scalars of one tag in it are a group."""

    file_id: int
    number: int  # how many STARTs precede it
    groups: dict[Tag, int] = field(default_factory=_numbering)  # numbered from 0, in order of insertion
    chunks: list[tuple[bytes, bytes]] = field(default_factory=list)  # a batch's POINTs, and the group of each key
    items: list[Item] = field(default_factory=list)


_RunEpochs = list[tuple[RunSeries, _Epoch]]


@dataclass(slots=True)
class RunChanges:
    """What the next commit holds of one run."""

    files: dict[int, FileState] = field(default_factory=dict)  # by id, each in its latest state
    tags: list[Tag] = field(default_factory=list)  # the new ones, in order of first use
    epochs: dict[tuple[int, int], _Epoch] = field(default_factory=dict)  # by file id and number
    concerns_every_tag: bool = False  # a file had a START, or was replaced, restored or read again
    placements: list["Placement"] = field(default_factory=list)  # for points that do not belong at their series' end

    def add(self, file: FileState, epoch_number: int, decoded: Decoded) -> int:
        """Returns how many groups that epoch now has."""
        self.files[file.file_id] = file
        self.tags += decoded.new_tags
        self.concerns_every_tag |= decoded.ends_with_start
        key = (file.file_id, epoch_number)
        if key not in self.epochs:
            self.epochs[key] = _Epoch(file.file_id, epoch_number)
        epoch = self.epochs[key]
        if decoded.points:
            group_of_each_key = list(map(epoch.groups.__getitem__, decoded.keys))
            epoch.chunks.append((decoded.points, columns.pack_indexes(group_of_each_key)))
        epoch.items += decoded.items
        return len(epoch.groups)

    def hand_over(self, file_id: int, heir: "RunChanges") -> None:
        """Gives another run all that it holds of one file."""
        heir.files[file_id] = self.files.pop(file_id)
        heir.epochs |= {key: self.epochs.pop(key) for key in list(self.epochs) if key[0] == file_id}
        heir.placements += [each for each in self.placements if each.series.file_id == file_id]
        heir.concerns_every_tag |= self.concerns_every_tag
        self.placements = [each for each in self.placements if each.series.file_id != file_id]
        only_theirs = heir.tag_names() - RunChanges(epochs=self.epochs).tag_names()
        self.tags = [tag for tag in self.tags if tag.name not in only_theirs]

    def tag_names(self) -> set[str]:
        names = {tag.name for tag in self.tags}
        for epoch in self.epochs.values():
            names.update(tag.name for tag in epoch.groups)
            names.update(item.tag.name for item in epoch.items)
        return names


def write(connection: sqlite3.Connection, runs: Mapping[Run, RunChanges], restarted_files: set[int]) -> None:
    """`restarted_files` have had a START since the last commit."""
    table = _load_series(connection, runs)
    restarted_runs = restarts.affected_runs(table)
    scalars = ScalarWriter(connection)
    items = ItemWriter(connection)

    first: _RunEpochs = []  # the first points of their tags, which no restart concerns, as with most runs of a sweep
    later: _RunEpochs = []
    for run, changes in runs.items():
        run_series = table.runs[run.run_id]
        is_first = not run_series.tag_ids and len(changes.epochs) == 1 and run.run_id not in restarted_runs
        destination = first if is_first else later
        run_series.ids_of(changes.tags)  # allots them, in this order
        for epoch in changes.epochs.values():
            destination.append((run_series, epoch))
            _write_items(items, run_series, epoch)
    _write_first_scalars(scalars, table, first)
    _write_later_scalars(scalars, later)
    scalars.flush()
    items.flush()
    for run, changes in runs.items():
        for placement in changes.placements:
            placement.carry_out(table.runs[run.run_id])

    for run_id, files in restarted_runs.items():
        restarts.apply(table.runs[run_id], files, restarted_files, scalars, items)
    table.save()


def _load_series(connection: sqlite3.Connection, runs: Mapping[Run, RunChanges]) -> SeriesTable:
    """Points of one tag never change the verdict on another, so most commits need only the tags that they hold."""
    table = SeriesTable(connection, [run.run_id for run in runs])
    with_tags = table.runs_with_tags()
    for run, changes in runs.items():
        if run.run_id not in with_tags:
            continue
        if changes.concerns_every_tag:
            table.load_all(run.run_id)
        else:
            table.load_named(run.run_id, changes.tag_names())
    return table


def _write_first_scalars(scalars: ScalarWriter, table: SeriesTable, epochs: _RunEpochs) -> None:
    """Works on whole columns, since a Python object for each series would cost more than SQLite's row for it."""
    data, groups = _group(epochs)
    indexes, counts, *summaries = columns.to_columns(GROUP, groups)
    tag_ids: list[int] = []
    file_ids: list[int] = []
    epoch_numbers: list[int] = []
    for run_series, epoch in epochs:
        tag_ids += run_series.ids_of(epoch.groups)
        file_ids += [epoch.file_id] * len(epoch.groups)
        epoch_numbers += [epoch.number] * len(epoch.groups)
    if len(indexes) < len(tag_ids):  # some groups are empty, and get no series
        tag_ids = [tag_ids[index] for index in indexes]
        file_ids = [file_ids[index] for index in indexes]
        epoch_numbers = [epoch_numbers[index] for index in indexes]
    series_ids = table.add_finished(tag_ids, file_ids, counts, summaries)
    scalars.append_first(data, series_ids, epoch_numbers, counts)


def _write_later_scalars(scalars: ScalarWriter, epochs: _RunEpochs) -> None:
    data, groups = _group(epochs)
    owners = [(run_series, epoch, tag) for run_series, epoch in epochs for tag in epoch.groups]
    appended = []
    for index, count, first_step, first_wall_time, max_step, newest_wall_time in GROUP.iter_unpack(groups):
        run_series, epoch, tag = owners[index]
        summary = (first_step, first_wall_time, max_step, newest_wall_time)
        appended.append((run_series.series_for(tag, epoch.file_id, summary), epoch.number, count))
    scalars.append(data, appended)


def _group(epochs: _RunEpochs) -> tuple[bytes, bytes]:
    """As columns.group, with a group for each tag of each epoch. That of a skipped tag, or a histogram's, is empty."""
    chunks = []
    groups_so_far = 0
    for _, epoch in epochs:
        chunks += [(points, indexes, groups_so_far) for points, indexes in epoch.chunks]
        epoch.chunks.clear()  # so that their memory is free before the rows are written
        groups_so_far += len(epoch.groups)
    return columns.group(tuple(chunks), groups_so_far)


def _write_items(writer: ItemWriter, run_series: RunSeries, epoch: _Epoch) -> None:
    by_tag = defaultdict(list)
    for item in epoch.items:
        by_tag[item.tag].append(item)
    series = {tag: run_series.series_for(tag, epoch.file_id, _summary(items)) for tag, items in by_tag.items()}
    for item in epoch.items:
        writer.append(series[item.tag], epoch.number, item)


def _summary(items: list[Item]) -> Summary:
    return columns.summarize([item.step for item in items], [item.wall_time for item in items])
