"""Log directories that are not there: mistyped, deleted, or yet to appear.

Such a directory never creates a database, nor a source in one. If the database knows it, its runs are marked missing.
"""

import contextlib
import dataclasses
import logging
import os
import sqlite3

from dbimport.common import forks
from dbimport.common.clock import Clock
from dbimport.common.names import Path
from dbimport.errors import DbImportError, explain
from dbimport.importing.config import ImportConfig
from dbimport.importing.importer import Importer
from dbimport.importing.requests import OptionChanges, Request
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Location
from dbimport.logdirs.remote import RemoteLocation
from dbimport.store import catalog, connection, shards

logger = logging.getLogger(__name__)


class Lookout:
    """Looks for log directories. An importer that has its `config` goes on with the URLs as they were opened here."""

    def __init__(self, config: ImportConfig) -> None:
        self._open_location = config.open_location
        self._opened: dict[Address, Location] = {}
        self.config = dataclasses.replace(config, open_location=self._open)

    def is_absent(self, address: Address) -> bool:
        """It asks the store. One that refuses or fails is not absent, and its listing will say why."""
        if not address.is_url:
            return address.is_absent()
        location = self._open(address, self.config.clock)
        return isinstance(location, RemoteLocation) and location.is_absent()

    def was_absent(self, address: Address) -> bool:
        """As is_absent(), but for a URL it goes by the last listing, and costs no request."""
        location = self._opened.get(address)
        return location.was_absent if isinstance(location, RemoteLocation) else address.is_absent()

    def take_requests(self) -> int:
        return sum(location.take_traffic().requests for location in self._opened.values())

    def _open(self, address: Address, clock: Clock) -> Location:
        if not address.is_url:  # by now it may be a link, or an archive
            return self._open_location(address, clock)
        if address not in self._opened:
            self._opened[address] = self._open_location(address, clock)
        return self._opened[address]


def mark_missing(absent: list[Request], db: Path, config: ImportConfig) -> None:
    """In one file, in the shard of `config`, or in all the shards of a directory. It changes no remembered option."""
    plain = ImportConfig(clock=config.clock, open_location=config.open_location, store=config.store)
    files = {os.fspath(db): plain}
    if os.path.isdir(db):
        ours = [shard for shard in shards.found_in(db) if config.shard in (None, shard)]
        files = {shard.path_in(db): dataclasses.replace(plain, shard=shard) for shard in ours}
    for path, its_config in files.items():
        if absent and os.path.isfile(path) and os.path.getsize(path):
            try:
                _mark_missing_in(path, absent, its_config)
            except (DbImportError, sqlite3.Error, OSError) as error:  # it must not hide that the directory is absent
                logger.warning("No run in %s could be marked missing. %s", path, explain(error))


def _mark_missing_in(path: str, absent: list[Request], config: ImportConfig) -> None:
    """An ordinary import does it, since it finds the directory empty."""
    with contextlib.closing(connection.open_existing(path, config=config.store)) as reader:
        known = {source.location for source in catalog.sources(reader)}
    gone = [request for request in absent if config.open_location(request.address, config.clock).key in known]
    if not gone:
        return
    with forks.postponed(), contextlib.closing(connection.connect(path, "rw")) as writer:
        importer = Importer(lambda: writer, config)
        for request in gone:
            importer.add(request._replace(options=OptionChanges()))
        importer.step()
