"""What the chosen runs have: their tags, and their settings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from dbimport.events.model import PLUGINS
from dbimport.runs import settings
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs, warn_of_missing, warn_of_pruned
from dbimport.series.choosing import runs_with_tags
from dbimport.settings.model import type_of
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.scalars import tag_counts
from dbimport.store.scalars.tag_counts import TagCount
from dbimport.tables import frames
from dbimport.tables.frames import Answer, Column, Piece

_HEADER = ("tag", "kind", "runs", "points", "first_step", "last_step")


def tags(state: Snapshot, selection: Selection) -> Answer:
    """In order of tag and kind. The hparams plugin's own are left out unless they are named."""
    runs = chosen_runs(state, selection)
    names = matching(state.remarks, "tag", tag_counts.names(state, runs), selection.tags) if selection.tags else None
    by_row: dict[tuple[str, str], list[TagCount]] = defaultdict(list)
    for count in tag_counts.counts(state, runs, names, selection.points):
        if names or count.plugin != "hparams":
            by_row[count.name, _kind_in_words(count)].append(count)

    warn_of_missing(state, (run for counts in by_row.values() for count in counts for run in count.runs))
    warn_of_pruned(state, runs, names)
    if not by_row:
        state.remarks.warn("The selection has no points.")
    pieces = [Piece(labels, _totals(by_row[labels])) for labels in sorted(by_row)]
    return Answer(_HEADER, [np.empty(0, np.int64) for _ in _HEADER[2:]], pieces)


def _totals(counts: list[TagCount]) -> list[Column]:
    runs = len({run for count in counts for run in count.runs})
    points = sum(count.points for count in counts)
    first_step = min(count.lowest_step for count in counts)
    last_step = max(count.highest_step for count in counts)
    return [np.array([total], np.int64) for total in (runs, points, first_step, last_step)]


def _kind_in_words(count: TagCount) -> str:
    """As `export --kind` has it. Blobs and tensors go by their plugin, if it is known, and otherwise by their view."""
    plugin = PLUGINS.get(count.plugin)
    if count.kind in ("blob", "tensor") and plugin and plugin.kind == count.kind:
        return plugin.skip_word
    return f"{count.kind}s"


def hparams(state: Snapshot, selection: Selection) -> Answer:
    """A row for each run, and a column for each name that the hparams plugin logged."""
    by_run = settings.hyperparameters(state, state.runs()).by_run
    runs = [run for run in runs_with_tags(state, selection) if run in by_run]
    warn_of_missing(state, runs)
    names = sorted({name for run in runs for name in by_run[run]})
    rows = [(run.experiment, run.name, *map(by_run[run].get, names)) for run in runs]
    return frames.of_rows(("experiment", "run", *names), [rows])


def with_origins(state: Snapshot, selection: Selection) -> Answer:
    """A row for each run and setting, as in the view `settings`."""
    known = settings.of_all_runs(state)
    runs = [run for run in runs_with_tags(state, selection) if known.by_run[run]]
    warn_of_missing(state, runs)

    def batches() -> Iterator[list[tuple[Any, ...]]]:
        for run in runs:
            origins = known.origins(run)
            yield [
                (run.experiment, run.name, name, value, type_of(value), origins[name])
                for name, value in sorted(known.by_run[run].items())
            ]

    return frames.of_rows(("experiment", "run", "name", "value", "type", "origin"), batches())
