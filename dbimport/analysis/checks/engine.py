"""Runs every check on a selection. Peers need not be selected, so a run's findings do not depend on what else is."""

from collections.abc import Iterator

import numpy as np

from dbimport.analysis import frames
from dbimport.analysis.checks import empty, peers, ragged, stalled
from dbimport.analysis.checks.flat import Flat
from dbimport.analysis.checks.model import Finding
from dbimport.analysis.checks.non_finite import NonFinite
from dbimport.analysis.checks.spikes import Spikes
from dbimport.analysis.frames import Answer, Piece
from dbimport.runs import pruned
from dbimport.runs.matching import matching
from dbimport.runs.selection import Selection, chosen_runs, hidden_runs, warn_of_missing
from dbimport.store.read import bulk, freshness
from dbimport.store.read.bulk import Outline
from dbimport.store.read.points import PointFilter
from dbimport.store.read.snapshot import Snapshot


def findings(
    state: Snapshot, selection: Selection, now: float | None = None, batch_points: int = ragged.BATCH_POINTS
) -> list[Finding]:
    """In order of run, tag and step. Silence is measured up to `now`, or else up to the last import."""
    runs = chosen_runs(state, selection)
    warn_of_missing(runs)
    chosen = set(runs)
    experiments = {run.experiment for run in runs}
    neighbours = [run for run in state.runs() if run.experiment in experiments]
    outlines = bulk.outlines(state, neighbours)
    ignored = hidden_runs(state, neighbours) - chosen
    visible = [each for each in outlines if each.run not in ignored]

    scalars = [each for each in visible if each.kind == "scalar"]
    tags = matching("scalar tag", {each.tag for each in scalars if each.run in chosen}, selection.tags)
    series = [each for each in scalars if each.tag in tags and each.run in chosen]
    others = [each for each in scalars if each.tag in tags and each.run not in chosen]
    pruned.warn_of_runs(state, runs, tags if selection.tags else None)

    now = freshness.last_import(state) if now is None else now
    with np.errstate(all="ignore"):  # values may be as large as a float can be, and sigmas zero
        found = [
            each for each in _in_values(state, series, others, selection.points, batch_points) if each.run in chosen
        ]
    found += stalled.findings(state, {each.run for each in series}, visible, now)
    found += empty.findings(runs, outlines)
    return sorted(found, key=lambda each: (each.run, each.tag or "", each.step or 0, each.kind))


def _in_values(
    state: Snapshot, series: list[Outline], others: list[Outline], wanted: PointFilter, batch_points: int
) -> Iterator[Finding]:
    """Of the `others`, it reads only those whose peers' verdicts depend on them."""
    both = series + others
    non_finite = NonFinite(both)
    flat = Flat(both)
    spikes = Spikes(series)
    for batch in ragged.read(state, series, wanted, batch_points):
        finite = batch.only(np.isfinite(batch.values))
        non_finite.add(batch)
        flat.add(finite)
        spikes.add(finite)

    in_doubt = {peers.key(both[at]) for at in np.flatnonzero(non_finite.suspects() | flat.suspects())}
    witnesses = np.array([at for at in range(len(series), len(both)) if peers.key(both[at]) in in_doubt], np.int64)
    for batch in ragged.read(state, [both[at] for at in witnesses], wanted, batch_points):
        batch.series = witnesses[batch.series]
        non_finite.add(batch)
        flat.add(batch.only(np.isfinite(batch.values)))

    its_peers = peers.Peers(both)
    yield from non_finite.findings(its_peers)
    yield from flat.findings(its_peers)
    yield from spikes.findings()


def as_answer(found: list[Finding]) -> Answer:
    steps = np.ma.masked_array([each.step or 0 for each in found], [each.step is None for each in found], np.int64)
    columns: dict[str, frames.Column] = {
        "experiment": [each.run.experiment for each in found],
        "run": [each.run.name for each in found],
        "tag": [each.tag for each in found],
        "finding": [each.kind for each in found],
        "step": steps,
        "detail": [each.detail for each in found],
    }
    return Answer(list(columns), [column[:0] for column in columns.values()], [Piece((), list(columns.values()))])
