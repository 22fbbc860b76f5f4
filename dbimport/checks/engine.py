"""Runs every check on a selection. Peers need not be selected, so a run's findings do not depend on what else is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbimport.checks import empty, model, stalled
from dbimport.checks.diverged import Diverged
from dbimport.checks.flat import Flat
from dbimport.checks.model import Finding
from dbimport.checks.non_finite import NonFinite, in_histograms
from dbimport.checks.spikes import Spikes
from dbimport.runs import resumptions
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs, hidden_runs, warn_of_missing, warn_of_pruned
from dbimport.series import choosing
from dbimport.store.read import outlines, status
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.store.scalars import bulk
from dbimport.tables import frames
from dbimport.tables.frames import Answer, Piece


class Findings(NamedTuple):
    found: list[Finding]

    def as_answer(self) -> Answer:
        records = [each.as_record() for each in self.found]
        columns: dict[str, frames.Column] = {name: [record[name] for record in records] for name in model.FIELDS}
        steps = [each.step for each in self.found]
        columns["step"] = np.ma.masked_array([step or 0 for step in steps], [step is None for step in steps], np.int64)
        return Answer(list(columns), [column[:0] for column in columns.values()], [Piece((), list(columns.values()))])


def findings(
    state: Snapshot, selection: Selection, now: float | None = None, batch_points: int = bulk.BATCH_POINTS
) -> Findings:
    """In order of run, tag and step. Silence is measured up to `now`, or else up to the last import."""
    runs = chosen_runs(state, selection)
    warn_of_missing(state, runs)
    chosen = set(runs)
    experiments = {run.experiment for run in runs}
    neighbours = [run for run in state.runs() if run.experiment in experiments]
    of_neighbours = outlines.of_runs(state, neighbours)
    ignored = hidden_runs(state, neighbours) - chosen
    visible = [each for each in of_neighbours if each.run not in ignored]

    scalars = [each for each in visible if each.kind == "scalar"]
    histograms = [each for each in visible if each.kind == "histogram" and each.run in chosen]
    known = {each.tag for each in scalars + histograms if each.run in chosen}
    patterns = [pattern for each in selection.tags for pattern in _as_tags(state, runs, each, known)]
    tags = matching(state.remarks, "scalar tag", known, tuple(patterns))
    series = [each for each in scalars if each.tag in tags and each.run in chosen]
    others = [each for each in scalars if each.tag in tags and each.run not in chosen]
    warn_of_pruned(state, runs, tags if selection.tags else None)

    now = status.last_import(state) if now is None else now
    with np.errstate(all="ignore"):  # values may be as large as a float can be, and sigmas zero
        in_values = _in_values(state, series, others, Diverged(series, scalars), selection.points, batch_points)
        found = [each for each in in_values if each.run in chosen]
    found += in_histograms(state, (each for each in histograms if each.tag in tags), selection.points)
    stalls = list(stalled.findings(state, {each.run for each in series}, visible, now))
    resumed = resumptions.taken_up_unchanged(state, neighbours) if stalls else set()
    found += [each for each in stalls if each.run not in resumed]
    found += empty.findings(runs, of_neighbours)
    status.mention_if_stale(state)
    return Findings(sorted(found, key=lambda each: (each.run, each.tag or "", each.step or 0, each.kind)))


def _as_tags(state: Snapshot, runs: list[RunRow], pattern: str, known: set[str]) -> list[str]:
    """An expression stands for the tags that it reads."""
    read = [name for term in choosing.formulas_among(state, runs, (pattern,)) for name in term.tag_names]
    return [name for name in read if name in known] or [pattern]


def _in_values(
    state: Snapshot,
    series: list[Outline],
    others: list[Outline],
    diverged: Diverged,
    wanted: PointFilter,
    batch_points: int,
) -> Iterator[Finding]:
    """Of the `others`, it reads only those whose peers' verdicts depend on them."""
    both = series + others
    non_finite = NonFinite(both)
    flat = Flat(both)
    spikes = Spikes(series)
    for batch in bulk.read(state, series, wanted, batch_points):
        finite = batch.only(np.isfinite(batch.values))
        non_finite.add(batch)
        flat.add(finite)
        spikes.add(finite)
        diverged.add(finite)

    in_doubt = {model.key(both[at]) for at in np.flatnonzero(non_finite.suspects() | flat.suspects())}
    witnesses = np.array([at for at in range(len(series), len(both)) if model.key(both[at]) in in_doubt], np.int64)
    for batch in bulk.read(state, [both[at] for at in witnesses], wanted, batch_points):
        batch.series = witnesses[batch.series]
        non_finite.add(batch)
        flat.add(batch.only(np.isfinite(batch.values)))

    its_peers = model.Peers(both)
    yield from non_finite.findings(its_peers)
    yield from flat.findings(its_peers)
    yield from spikes.findings()
    yield from diverged.findings()
