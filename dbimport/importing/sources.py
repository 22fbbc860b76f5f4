"""Finds or adds the source, which is the database's record of a log directory, that a request stands for."""

import contextlib
import functools
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dbimport.importing.cache import CatalogCache
from dbimport.importing.requests import Request
from dbimport.loading import examining
from dbimport.loading.window import FileChangedError
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Entry, Location
from dbimport.store import catalog, files
from dbimport.store.records import FileState, Options, Source
from dbimport.store.transactions import Store

logger = logging.getLogger(__name__)


class _StoredFile(NamedTuple):
    """A file that was imported, and where it was."""

    source: Source
    directory: str
    file: FileState


class Registrar:
    """It lives for one step, so that what it learns of other sources serves all of that step's requests."""

    def __init__(self, store: Store, cache: CatalogCache, in_other_shards: Iterable[Source]) -> None:
        """`in_other_shards` is iterated once, and only if a source is new."""
        self._store = store
        self._cache = cache
        self._in_other_shards = in_other_shards

    def register(self, request: Request, location: Location) -> Source:
        """Saves the source with the request's options. A new one gets the name and options it has in other shards."""
        stored = self._stored_source(request, location)
        before = stored or self._new_source(request, location)
        if request.name not in (None, before.name):
            label = request.address.label
            logger.warning("%s keeps its name %r. To change it, use: dbimport rename", label, before.name)
        source = before._replace(options=before.options._replace(**request.options.given()))
        if source != stored:
            with self._store.transaction() as connection:
                catalog.save_source(connection, source)
                if _admits_more(source.options, before.options):
                    catalog.forget_stamps(connection, source.source_id)
        self._cache.put_source(source)
        return source

    def _stored_source(self, request: Request, location: Location) -> Source | None:
        """There are several at one location if databases from different machines were merged."""
        candidates = sorted(self._cache.sources_at(location.key).values())
        named = [source for source in candidates if source.name == request.name]
        return next(iter(named or candidates), None)

    def _new_source(self, request: Request, location: Location) -> Source:
        source_id = self._cache.next_source_id
        name = request.name or self._name_before_moving(request, location)
        if twin := self._twins.get(location.key):
            return twin._replace(source_id=source_id)
        if not name:
            label_is_taken = bool(self._cache.sources_named(request.address.label))
            name = location.key if label_is_taken else request.address.label
        # A directory that has moved, and is given its old name, keeps its options.
        namesake = next(reversed(self._cache.sources_named(name).values()), None)
        return Source(source_id, location.key, name, namesake.options if namesake else Options())

    @functools.cached_property
    def _twins(self) -> dict[str, Source]:
        """The sources of other shards, by location."""
        twins: dict[str, Source] = {}
        for source in self._in_other_shards:
            twins.setdefault(source.location, source)
        return twins

    def _name_before_moving(self, request: Request, location: Location) -> str | None:
        """`logs` is still `logs` when the project around it has moved."""
        if request.address.is_url:
            return None
        label = request.address.label
        of_namesakes = self._files_of_absent(self._cache.sources_named(label).values())
        if any(_is_in_place(stored, location) for stored in of_namesakes):
            return label
        return None

    def _files_of_absent(self, sources: Iterable[Source]) -> Iterator[_StoredFile]:
        """The files of those sources whose directories are gone."""
        connection = self._store.connection
        for source in sources:
            if not Address.stored(source.location).is_absent():
                continue
            runs = [run for run in catalog.runs(connection, source).values() if run.name is not None]
            files_by_run = files.in_directories(connection, (run.run_id for run in runs))
            for run in runs:
                yield from (
                    _StoredFile(source, run.directory, file) for file in files_by_run[run.run_id] if file.consumed
                )


def _admits_more(new: Options, old: Options) -> bool:
    """Whether files that were read with the old options may hold more under the new."""
    return bool(old.skip - new.skip) or (old.checksum and not new.checksum) or new.settings != old.settings


def _is_in_place(stored: _StoredFile, location: Location) -> bool:
    file = stored.file
    checksum = stored.source.options.checksum
    with contextlib.suppress(OSError, FileChangedError), location.open(stored.directory, file.name) as reader:
        return examining.at_a_glance(file.name, reader, Entry(file.consumed, ""), checksum).holds(file)
    return False
