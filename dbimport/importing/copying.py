"""Copies in the linked blobs of the kinds that a source no longer links, as after `--link none`.

What is left to do follows from the links that are there, so an import that was killed is finished by the next. A link
whose bytes cannot be read stays, and is tried again.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from dbimport.common.clock import Clock
from dbimport.errors import BrokenLinkError
from dbimport.events.model import LINKABLE
from dbimport.importing.report import ImportProblem
from dbimport.importing.scheduling import Limits
from dbimport.store.links import FilePlace, LinkReader, StoredLink
from dbimport.store.records import Source
from dbimport.store.transactions import Store
from dbimport.store.write import unlinking
from dbimport.store.write.writer import CommitPolicy

_BROKEN_LINK = "broken-link"


@dataclass(slots=True)
class _Failure:
    """The links into one file that could not be followed."""

    count: int = 0
    first_cause: str = ""


class Copier:
    """Works on one source, for one step."""

    def __init__(self, store: Store, source: Source, policy: CommitPolicy, clock: Clock) -> None:
        self._store = store
        self._source = source
        self._policy = policy
        self._clock = clock
        self._failures: dict[FilePlace, _Failure] = defaultdict(_Failure)
        self._copies: list[tuple[StoredLink, bytes]] = []  # that await their commit
        self._bytes = 0  # of those

    def has_work(self) -> bool:
        return next(self._unwanted_links(), None) is not None

    def run(self, reader: LinkReader, limits: Limits) -> bool:
        """Returns whether it has tried every link. It stops for the time limit only once it has made progress."""
        started = self._clock.monotonic()
        for link in self._unwanted_links():
            seconds = self._clock.monotonic() - started
            is_late = limits.backlog_seconds is not None and seconds > limits.backlog_seconds
            if limits.stopped() or (is_late and self._copies):
                self._commit()
                return False
            if self._bytes >= self._policy.total_bytes:
                self._commit()
            self._read(reader, link)
        self._commit()
        return True

    def problems(self) -> list[ImportProblem]:
        """One for each file that has links left."""
        found = []
        for place, failure in self._failures.items():
            message = f"{failure.count:,} linked blob(s) could not be copied in, and stay links. {failure.first_cause}"
            found.append(ImportProblem(self._source.name, place.directory, str(place), None, _BROKEN_LINK, message))
        return found

    def _unwanted_links(self) -> Iterator[StoredLink]:
        copied_kinds = set(LINKABLE) - self._source.options.link
        return unlinking.links_of(self._store.connection, self._source.source_id, copied_kinds)

    def _read(self, reader: LinkReader, link: StoredLink) -> None:
        try:
            self._copies.append((link, reader.read(link)))
            self._bytes += link.size
        except BrokenLinkError as error:
            failure = self._failures[link.place]
            failure.count += 1
            failure.first_cause = failure.first_cause or str(error).replace(str(link.place), "The file", 1)

    def _commit(self) -> None:
        if not self._copies:
            return
        with self._store.transaction(uses_names=False) as connection:
            unlinking.replace(connection, self._copies)
        self._copies = []
        self._bytes = 0
