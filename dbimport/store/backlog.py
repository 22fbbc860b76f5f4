"""Compares a run's listing with what the database has seen of it. The importer and `status` both ask."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from dbimport.logdirs.location import Entry, Listing
from dbimport.store.records import FileState, Run


def changed_names(run: Run, entries: Mapping[str, Entry]) -> list[str]:
    """The listed files that may hold something new."""
    paths = run.paths  # an empty stamp, on either side, vouches for nothing
    return [
        name
        for name, entry in entries.items()
        if not entry.stamp or name not in paths or paths[name].stamp != entry.stamp
    ]


def backlog_bytes(run: Run, entries: Mapping[str, Entry], files: Iterable[FileState]) -> int:
    """How much of a run has not been looked at."""
    consumed = {file.name: file.consumed for file in files if not file.replaced}
    total = 0
    for name in changed_names(run, entries):
        examined = run.paths[name].size if name in run.paths else 0
        seen = max(examined, consumed.get(name, 0))
        total += max(0, entries[name].size - seen)
    return total


def without_outranked(listing: Listing, have_stored_events: Callable[[str], bool]) -> Listing:
    """Events that were imported win over metric files even when they are gone, or their job would count twice."""
    outranked = set(filter(have_stored_events, listing.of_metric_files & listing.runs.keys()))
    if not outranked:
        return listing
    why = "metric files are passed over, here or elsewhere, for events that were imported. --metrics takes them too"
    kept = listing.only(lambda directory: directory not in outranked)
    return dataclasses.replace(kept, unread={**listing.unread, min(outranked): why})
