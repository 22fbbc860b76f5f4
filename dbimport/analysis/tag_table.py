"""A row for each tag and kind: what the chosen runs have logged."""

import logging
from collections import defaultdict

import numpy as np

from dbimport.analysis.frames import Answer, Column, Piece
from dbimport.events.model import PLUGINS
from dbimport.runs import pruned
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs, warn_of_missing
from dbimport.store.read import tag_counts
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tag_counts import TagCount

logger = logging.getLogger(__name__)

_HEADER = ("tag", "kind", "runs", "points", "first_step", "last_step")


def table(state: Snapshot, selection: Selection) -> Answer:
    """In order of tag and kind. A tag with no point in the selection has no row."""
    runs = chosen_runs(state, selection)
    names = matching("tag", tag_counts.names(state, runs), selection.tags) if selection.tags else None
    by_row: dict[tuple[str, str], list[TagCount]] = defaultdict(list)
    for count in tag_counts.counts(state, runs, names, selection.points):
        by_row[count.name, _kind_in_words(count)].append(count)

    warn_of_missing(run for counts in by_row.values() for count in counts for run in count.runs)
    pruned.warn_of_runs(state, runs, names)
    if not by_row:
        logger.warning("The selection has no points.")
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
