"""Squares a listing with the runs in the database: which are new, missing, or claimed twice. Moves come before this."""

import logging
import sqlite3

from dbimport.importing.cache import CatalogCache
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import UNLISTABLE, Listing, describe, is_event_file, up_to_root
from dbimport.store import catalog, files
from dbimport.store.edit import annotating
from dbimport.store.joins import relocating, rules, upkeep
from dbimport.store.joins.relocating import Destination
from dbimport.store.records import Run, Source, SourceProblem
from dbimport.store.transactions import Store

logger = logging.getLogger(__name__)

_NOT_READ = "not-read"
_WITHDRAWN = "deleted-in-tracker"  # a label


class Reconciler:
    """Works on one listing of one source, and changes the cached runs along with the stored ones."""

    def __init__(self, store: Store, cache: CatalogCache, source: Source, listing: Listing) -> None:
        self._store = store
        self._cache = cache
        self._source = source
        self._listing = listing
        self._runs = cache.runs(store, source).by_directory
        self._changed: set[Run] = set()
        self._problems = {
            SourceProblem(directory, UNLISTABLE, f"cannot be listed: {why}")
            for directory, why in listing.unreadable.items()
        }

    def reconcile(self) -> set[SourceProblem]:
        """Afterwards every listed directory has a run, or is among the problems that this returns."""
        new = self._give_way_to_events(self._new_directories())
        self._mark_missing()

        source_id = self._source.source_id
        stored = catalog.source_problems(self._store.connection, source_id)
        unread = {SourceProblem(directory, _NOT_READ, why) for directory, why in self._listing.unread.items()}
        for directory, _, why in sorted(unread - stored):
            logger.warning("%s: %s.", describe(self._source.location, directory), why)
        if new or self._changed or self._problems | unread != stored:
            with self._store.transaction() as connection:
                catalog.save_presence(connection, self._changed)
                self._hide_withdrawn(connection)
                for run in catalog.add_runs(connection, self._source, new):
                    self._runs[run.directory] = run
                catalog.save_source_problems(connection, source_id, self._problems | unread)
                upkeep.describe_again(connection, (run.run_id for run in self._changed))
                concerned = [*self._changed, *(self._runs[directory] for directory in new)]
                rules.apply(connection, (run.run_id for run in concerned))
        return self._problems

    def _new_directories(self) -> list[str]:
        unknown = self._listing.runs.keys() - self._runs.keys()
        if not unknown:
            return []
        self._runs.update(catalog.runs_at(self._store.connection, self._source, unknown))
        new = sorted(unknown - self._runs.keys())
        if len(self._cache.sources_named(self._source.name)) == 1:
            return new
        rivals = catalog.sources_with_runs_at(self._store.connection, self._source.name, new)
        return [directory for directory in new if self._is_new(directory, rivals[directory])]

    def _give_way_to_events(self, new: list[str]) -> list[str]:
        """A run of metric files becomes that of new events below it, unless it is above other runs.

        Returns what is still new.
        """
        leaving = sorted((self._listing.outranked & self._runs.keys()) - self._listing.runs.keys())
        if not leaving:
            return new
        heirs = {above: directory for directory in reversed(new) for above in up_to_root(directory)}
        above_known = {above for directory in self._runs for above in up_to_root(directory) if above != directory}
        taken: set[str] = set()
        for directory in leaving:
            run = self._runs[directory]
            its_files = files.in_directories(self._store.connection, [run.run_id])[run.run_id]
            live = [file for file in its_files if not (file.replaced or file.barred)]
            if not live or any(is_event_file(file.name) for file in its_files):
                continue
            heir = None if directory in above_known else heirs.get(directory)  # in a shard it may be another's
            with self._store.transaction() as connection:
                relocating.retire_files(connection, run.run_id, live)
                if heir and heir not in taken:
                    relocating.relocate(connection, {run.run_id: Destination(self._source, heir)})
                    del self._runs[directory]
                    self._runs.update(catalog.runs_at(connection, self._source, [heir]))
                    taken.add(heir)
            events = f"goes on as the event files in {heir!r}" if heir else "now has event files below it"
            logger.warning("%r %s, so the points of its metric files are orphans.", run.name, events)
        return [directory for directory in new if directory not in taken]

    def _is_passed_over(self, run: Run) -> bool:
        options = self._source.options
        is_skipped = options.wanted.metrics is None and run.paths and not any(map(is_event_file, run.paths))
        return bool(is_skipped) or self._listing.passed_over(run.directory, options.exclude)

    def _mark_missing(self) -> None:
        newly_missing = 0
        for directory, run in self._runs.items():
            is_missing = directory not in self._listing.runs
            if is_missing == run.missing or run.name is None:
                continue
            if is_missing and self._is_passed_over(run):
                continue
            run.missing = is_missing
            self._changed.add(run)
            if is_missing and directory not in self._listing.withdrawn:
                newly_missing += 1
        if newly_missing:
            logger.warning(
                "%s: the logs of %d run(s) are gone. Their points stay in the database; check the mount if that is "
                "a surprise.",
                self._source.location,
                newly_missing,
            )

    def _hide_withdrawn(self, connection: sqlite3.Connection) -> None:
        """A run that is deleted in its tracker keeps its points, and counts again if it is restored there."""
        labels = (annotating.HIDDEN, _WITHDRAWN)
        for run in self._changed:
            if run.missing and run.directory in self._listing.withdrawn:
                annotating.add_labels(connection, [run.run_id], labels)
                logger.warning("%r was deleted in its tracker, and so is hidden.", run.name)
            elif not run.missing and _WITHDRAWN in annotating.of_run(connection, run.run_id).labels:
                annotating.remove_labels(connection, [run.run_id], labels)

    def _is_new(self, directory: str, rival_ids: set[int]) -> bool:
        """Sources may share an experiment, but never a run. Another's run here is taken over, or is a clash."""
        for other in (self._cache.sources[source_id] for source_id in sorted(rival_ids)):
            run = catalog.runs_at(self._store.connection, other, [directory]).get(directory)
            if run is None:
                continue
            if not _still_exists(other, run):
                self._cache.runs(self._store, other).by_directory.pop(directory, None)
                self._take_over(run)
                return False
            if run.name is not None:  # a removed run has given up its name
                self._report_clash(other, directory)
                return False
        return True

    def _take_over(self, run: Run) -> None:
        run.source_id = self._source.source_id
        self._runs[run.directory] = run
        self._changed.add(run)

    def _report_clash(self, other: Source, directory: str) -> None:
        message = (
            f"not imported, because experiment {other.name!r} has this run from "
            f"{describe(other.location, directory)}; give one of the two directories another name"
        )
        self._problems.add(SourceProblem(directory, "name-clash", message))


def _still_exists(source: Source, run: Run) -> bool:
    try:
        return Address.stored(source.location).open().has_run(run.directory, run.paths)
    except OSError:
        return True
