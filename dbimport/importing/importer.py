"""The import step. DbImportMultiplexer wraps an Importer, and the command, the daemon and `serve` each drive one."""

import contextlib
import functools
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from typing import NamedTuple

from dbimport.common import forks
from dbimport.common.names import Path
from dbimport.importing import sources
from dbimport.importing.cache import CatalogCache
from dbimport.importing.config import ImportConfig
from dbimport.importing.copying import Copier
from dbimport.importing.cycle import Cycle
from dbimport.importing.moves import Mover
from dbimport.importing.planning import Planner, Work
from dbimport.importing.report import ImportProblem, ImportReport, Progress, Tally
from dbimport.importing.requests import Request, check_present
from dbimport.importing.retries import Retries
from dbimport.importing.scheduling import NO_LIMITS, Limits
from dbimport.importing.sinks import staging
from dbimport.importing.sinks.base import EventSink, SqliteWriterEventSink
from dbimport.importing.sinks.import_op import ImportOpEventSink
from dbimport.logdirs.location import Location, Pace
from dbimport.store import catalog, connection, migrations, providers, shards, transactions
from dbimport.store.links import LinkReader
from dbimport.store.lock import ImporterLock
from dbimport.store.providers import Provider
from dbimport.store.records import Source
from dbimport.store.transactions import StaleError, Store
from dbimport.store.write.writer import SqliteWriter

logger = logging.getLogger(__name__)

_STALE_ATTEMPTS = 20  # in a row that commit nothing, when other programs keep changing the database
_LISTING_ATTEMPTS = 3  # when files keep changing between their listing and their reading
_POLL_RECORD_SECONDS = 600  # between a daemon's records of the time, so that its idle polls write nothing


class _LogDirectory(NamedTuple):
    request: Request
    location: Location


class Importer:
    """Imports the log directories that were added to it, a step at a time.

    Any thread may step it. Between steps it holds no connection, and no lock unless its owner holds `lock`.
    """

    def __init__(self, provider: Provider, config: ImportConfig, is_one_shot: bool = False) -> None:
        """Creates the schema if need be."""
        self._is_one_shot = is_one_shot
        self._provider = provider
        self._config = config
        self._directories: dict[str, _LogDirectory] = {}  # by the location's key
        self._cache: CatalogCache | None = None
        self._sources: dict[Request, Source] = {}  # good for as long as the cache is
        self._copied_in: set[Source] = set()  # those whose unwanted links have all been tried
        self._retries = Retries(config.clock.monotonic)
        self._stepping = threading.Lock()
        with forks.postponed(), providers.borrow(provider) as borrowed:
            if config.shard:
                connection.prepare(borrowed, "rollback", str(config.shard), config.store)
            else:
                connection.prepare(borrowed, config.journal, config=config.store)
            self.path = connection.path_of(borrowed)
            self.lock = ImporterLock(self.path)
            self._shard = catalog.shard(borrowed)
            if self._shard and not config.shard:
                logger.warning("%s is shard %s, and takes only its share of the runs.", self.path, self._shard)
            if config.purge_orphaned_data is not None:
                self._remember_purging(borrowed, config.purge_orphaned_data)

    def add(self, request: Request) -> None:
        """Makes a directory part of every later step. It keeps the name that it was first added under."""
        location = self._config.open_location(request.address, self._config.clock)
        if earlier := self._directories.get(location.key):
            options = earlier.request.options._replace(**request.options.given())
            request = earlier.request._replace(options=options)
            location = earlier.location
        self._directories[location.key] = _LogDirectory(request, location)

    def step(
        self, pace: Pace | None = None, limits: Limits = NO_LIMITS, progress: Progress | None = None
    ) -> ImportReport:
        """Imports what is new. If it raises, what it had committed stays, and the next step goes on from there."""
        started = self._config.clock.monotonic()
        began = self._config.clock.time()
        with forks.postponed(), self._stepping, self.lock, providers.borrow(self._provider) as borrowed:
            # A later release may have migrated the database since the last step.
            migrations.checked_version(borrowed, self._config.store.steps, self.path)
            connection.tune(borrowed)
            if self.path:
                staging.remove(staging.path_beside(self.path))  # which a killed importer may have left
            report = self._attempt_until_current(borrowed, pace, limits, progress)
            report.orphans = catalog.count_orphans(borrowed)
            if not report.bytes_behind:
                catalog.record_import(borrowed, began, tolerance_seconds=_POLL_RECORD_SECONDS if pace else 0)
            self.lock.record_cycle()
            self._retries.update(report.errors)
        report.seconds = self._config.clock.monotonic() - started
        return report

    def _remember_purging(self, borrowed: sqlite3.Connection, purge: bool) -> None:
        show_orphans = not purge
        if show_orphans != catalog.shows_orphans(borrowed):
            with self.lock, transactions.transaction(borrowed):
                catalog.set_shows_orphans(borrowed, show_orphans)

    def _attempt_until_current(
        self, borrowed: sqlite3.Connection, pace: Pace | None, limits: Limits, progress: Progress | None
    ) -> ImportReport:
        """Starts again from the stored state whenever someone else has written meanwhile."""
        tally = Tally(self._config.new_report(), progress)
        fruitless_attempts = 0
        while True:
            bytes_before = tally.report.bytes
            try:
                return self._attempt(Store(borrowed), pace, limits, tally)
            except StaleError:
                tally.roll_back()
                fruitless_attempts = 0 if tally.report.bytes > bytes_before else fruitless_attempts + 1
                if fruitless_attempts == _STALE_ATTEMPTS:
                    raise

    def _attempt(self, store: Store, pace: Pace | None, limits: Limits, tally: Tally) -> ImportReport:
        cache = self._take_cache(store)
        report = tally.report
        report.bytes_behind = 0
        mover = Mover(store, self._shard, functools.partial(self._other_shards, writable=True))
        planner = Planner(store, cache, self._retries, mover, self._shard, pace, report)
        registrar = sources.Registrar(store, cache, self._sources_of_other_shards())
        directories = list(self._directories.values())

        # With a pace another step follows soon, and that lists again whatever has changed under this one.
        for _ in range(1 if pace else _LISTING_ATTEMPTS):
            report.runs = 0
            report.errors = []
            work = planner.plan([(self._source(registrar, each), each.location) for each in directories])
            changed_meanwhile = self._load(store, planner, work, limits, tally)
            if not changed_meanwhile:
                break
        if not pace:
            report.errors += changed_meanwhile
        for reader in planner.settings_readers.values():
            reader.update(tally, limits)

        if not pace:
            self._copied_in.clear()
        for directory in directories:
            source = self._source(registrar, directory)
            problems = self._copy_in(store, source, directory.location, limits, report)
            if not pace and directory.request.options.link is not None:
                report.errors += problems
            else:  # bytes that are lost for good must not fail every later import
                for problem in problems:
                    logger.warning("%s", problem)
            traffic = directory.location.take_traffic()
            report.requests += traffic.requests
            report.bytes_fetched += traffic.bytes
        cache.revision = store.revision
        self._cache = cache
        return report

    def _take_cache(self, store: Store) -> CatalogCache:
        """The cache runs ahead of what is committed, so it is put back only if the attempt succeeds."""
        cache = self._cache
        self._cache = None
        if cache is None or cache.revision != store.revision:
            self._sources.clear()
            self._copied_in.clear()
            return CatalogCache(store)
        return cache

    def _load(
        self, store: Store, planner: Planner, work: list[Work], limits: Limits, tally: Tally
    ) -> list[ImportProblem]:
        """Returns the files that changed between their listing and their reading."""
        if not work:
            return []
        is_first = self._is_one_shot and not catalog.has_imported(store.connection)
        writer = SqliteWriter(store, self._config.tuning.commits, self._config.clock, may_leave_wal=is_first)
        with contextlib.closing(writer), contextlib.closing(self._sink(writer)) as sink:
            earlier_op_values = tally.report.op_values

            def count_commit() -> None:
                tally.report.op_values = earlier_op_values + sink.op_values
                tally.commit()

            writer.on_commit = count_commit
            return Cycle(store, sink, tally, self._config, limits).run(work, planner)

    def _copy_in(
        self, store: Store, source: Source, location: Location, limits: Limits, report: ImportReport
    ) -> list[ImportProblem]:
        """It follows the loading, which has found the files that moved. Returns what it could not copy."""
        if source in self._copied_in:
            return []
        copier = Copier(store, source, self._config.tuning.commits, self._config.clock)
        if copier.has_work():
            with self._other_shards() as others:  # a run that has moved may now be known only to one of them
                reader = LinkReader([store.connection, *others], {source.location: location})
                if not copier.run(reader, limits):
                    report.bytes_behind += 1
                    return []
        self._copied_in.add(source)
        return copier.problems()

    def _source(self, registrar: sources.Registrar, directory: _LogDirectory) -> Source:
        request, location = directory
        if request not in self._sources:
            self._sources[request] = registrar.register(request, location)
        return self._sources[request]

    def _sources_of_other_shards(self) -> Iterator[Source]:
        """It opens them only if it is iterated."""
        with self._other_shards() as others:
            found = [source for opened in others for source in catalog.sources(opened)]
        yield from found

    @contextlib.contextmanager
    def _other_shards(self, writable: bool = False) -> Iterator[list[sqlite3.Connection]]:
        folder = os.path.dirname(self.path)
        others = [shard for shard in shards.found_in(folder) if shard != self._shard] if self._config.shard else []
        with contextlib.ExitStack() as stack:
            yield shards.open_all(stack, folder, others, writable, self._config.store)

    def _sink(self, writer: SqliteWriter) -> EventSink:
        if self._config.sink == "import-op":
            return ImportOpEventSink(writer, self.path, self._config.pools)
        return SqliteWriterEventSink(writer)


def import_once(
    requests: list[Request], db: Path, config: ImportConfig, progress: Progress | None = None
) -> ImportReport:
    """One step into one file, over a connection of its own."""
    check_present(requests)
    with forks.postponed(), contextlib.closing(connection.connect(config.file_for(db))) as own:
        importer = Importer(lambda: own, config, is_one_shot=True)
        for request in requests:
            importer.add(request)
        return importer.step(progress=progress)
