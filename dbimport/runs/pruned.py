"""Says when an answer comes from series that have lost points to `prune`."""

import logging
from collections.abc import Container, Iterable

from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.tags import pruned_tags

logger = logging.getLogger(__name__)


def warn(state: Snapshot, used: Iterable[tuple[RunRow, str]]) -> None:
    """`used` has the run and the tag's name of each series. It is not read if nothing was ever pruned."""
    everywhere = state.once(pruned_tags)
    if everywhere and (pruned := everywhere.intersection(used)):
        run, tag = min(pruned)
        logger.warning("This goes by what is left of %d pruned series, such as %r of %r.", len(pruned), tag, run.name)


def warn_of_runs(state: Snapshot, runs: Iterable[RunRow], tags: Container[str] | None = None) -> None:
    """For an answer that takes in these tags of every run, or else all their tags."""
    chosen = set(runs)
    warn(state, ((run, tag) for run, tag in state.once(pruned_tags) if run in chosen and (tags is None or tag in tags)))
