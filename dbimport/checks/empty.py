"""Finds runs that never logged."""

import posixpath
from collections.abc import Iterable, Iterator

from dbimport.checks.model import Finding
from dbimport.logdirs.location import ROOT
from dbimport.store.read.outlines import Outline
from dbimport.store.read.snapshot import Place, RunRow


def findings(runs: Iterable[RunRow], outlines: list[Outline]) -> Iterator[Finding]:
    """`outlines` are those of whole experiments, since frameworks spread one job over several directories."""
    tagged = {each.run for each in outlines}
    with_points = {each.run for each in outlines if each.plugin != "hparams"}
    filled = {run.place for run in with_points}
    above_filled = {place for run in with_points for place in _places_above(run)}
    for run in runs:
        is_part_of_a_job = any(place in filled for place in _places_above(run) if place.directory != ROOT)
        if run not in with_points and run.place not in above_filled and not is_part_of_a_job:
            yield Finding(run, None, "empty", None, "only hyperparameters" if run in tagged else "no points")


def _places_above(run: RunRow) -> Iterator[Place]:
    directory = run.directory
    while directory := posixpath.dirname(directory).rstrip("/"):
        yield Place(run.experiment, directory)
    yield Place(run.experiment, ROOT)
