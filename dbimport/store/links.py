"""Follows links: reads the images and clips that `--link` has left in their event files.

A link names its file by id, so it goes wherever an import finds that file. If the bytes are not there, other known
files that begin as it does are tried, since one that moves to another run, experiment or shard is imported as new.

The database may be someone else's. So only event files are read, only where `Address.stored` may open them, and only
bytes that match the link's digest are given.
"""

import errno
import shlex
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dbimport.errors import BrokenLinkError, DbImportError, explain_briefly
from dbimport.events import values
from dbimport.events.framing import MAX_RECORD_BYTES
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Location, describe, is_event_file

# Where else a link's bytes may be: the known files with the same head, and the other paths in their directories
# that are no known file's main path, such as partial copies.
_LOOKALIKES = """
    SELECT location, directory, p.name FROM _file_places f CROSS JOIN _paths p ON p.run_id = f.home_id
    WHERE length(head) > 0 AND substr(head, 1, length(:head)) = substr(:head, 1, length(head))
      AND (p.name = f.name OR p.name NOT IN (SELECT name FROM _files WHERE run_id = f.run_id AND NOT replaced))"""


class FilePlace(NamedTuple):
    """Where the last import found an event file."""

    location: str
    directory: str
    name: str

    def __str__(self) -> str:
        return describe(self.location, self.directory, self.name)


class StoredLink(NamedTuple):
    """A row of _links, with what is known of its file."""

    item_id: int
    position: int
    offset: int
    digest: int
    place: FilePlace
    head: bytes  # the digests of the file's first records
    experiment: str
    is_replaced: bool  # another file has taken its file's name

    @property
    def size(self) -> int:
        return values.size_of(self.digest)


def find(connection: sqlite3.Connection, item_id: int, position: int) -> StoredLink | None:
    found = connection.execute(
        "SELECT byte_offset, digest, location, directory, name, head, experiment, replaced "
        "FROM _links CROSS JOIN _items USING (item_id) CROSS JOIN _series USING (series_id) "
        "CROSS JOIN _file_places USING (file_id) WHERE item_id = ? AND position = ?",
        (item_id, position),
    ).fetchone()
    if found is None:
        return None
    offset, digest, location, directory, name, head, experiment, replaced = found
    place = FilePlace(location, directory, name)
    return StoredLink(item_id, position, offset, digest, place, head, experiment, bool(replaced))


class LinkReader:
    """Serves one reading of a database. It does not try a file again that it has failed to read."""

    def __init__(self, connections: Sequence[sqlite3.Connection], locations: dict[str, Location] | None = None) -> None:
        """`connections` are those of all shards. `locations`, by key, lets readers share what is slow to open."""
        self._connections = connections
        self._locations = {} if locations is None else locations
        self._lookalikes: dict[bytes, list[FilePlace]] = {}  # by head
        self._failures: dict[FilePlace, OSError] = {}

    def read(self, link: StoredLink) -> bytes:
        """Raises BrokenLinkError unless it finds the very bytes that were linked."""
        if link.offset < 0 or not 0 < link.size <= MAX_RECORD_BYTES:
            raise BrokenLinkError(f"The database is damaged: it has an impossible link into {link.place}.")
        for place in self._places(link):
            data = self._fetch(place, link)
            if data is not None and values.digest(data) == link.digest:
                return data
        raise BrokenLinkError(_explain(link, self._failures.get(link.place)))

    def follow(self, connection: sqlite3.Connection, item_id: int, position: int) -> bytes:
        """The bytes of a part that has none in the database."""
        link = find(connection, item_id, position)
        if link is None:
            raise BrokenLinkError("The database is damaged: a blob has neither its bytes nor a link to them.")
        return self.read(link)

    def _places(self, link: StoredLink) -> Iterator[FilePlace]:
        yield link.place
        if link.head not in self._lookalikes:
            found = (row for each in self._connections for row in each.execute(_LOOKALIKES, {"head": link.head}))
            self._lookalikes[link.head] = sorted(set(map(FilePlace._make, found)))
        yield from (place for place in self._lookalikes[link.head] if place != link.place)

    def _fetch(self, place: FilePlace, link: StoredLink) -> bytes | None:
        if place in self._failures:
            return None
        try:
            if "/" in place.name or not is_event_file(place.name):
                raise OSError(0, "it is not an event file")
            return self._location(place.location).fetch(place.directory, place.name, link.offset, link.size)
        except OSError as error:
            self._failures[place] = error
        except (DbImportError, ValueError) as error:  # such as a missing extra, or a path that cannot be one
            self._failures[place] = OSError(0, str(error))
        return None

    def _location(self, key: str) -> Location:
        if key not in self._locations:
            address = Address.stored(key)
            if address.is_absent():
                raise FileNotFoundError(errno.ENOENT, "the log directory is gone")
            self._locations[key] = address.open()
        return self._locations[key]


def _explain(link: StoredLink, failure: OSError | None) -> str:
    remedy = f"If it was moved, reload its log directory: dbimport reload LOGDIR --name {shlex.quote(link.experiment)}"
    if link.is_replaced:
        return (
            f"{link.place} was replaced by another file, so the earlier one's points are orphans, and its linked "
            "images or audio are lost. To delete all hidden orphans of those kinds: "
            f"dbimport prune --kind images,audio --keep-every 1 --drop-orphans "
            f"--experiment {shlex.quote(link.experiment)}"
        )
    if failure is None:
        return f"{link.place} has changed, and no longer holds what was linked at byte {link.offset}. {remedy}"
    if isinstance(failure, FileNotFoundError | NotADirectoryError):
        return f"{link.place} is gone, and the database has only links to its images or audio. {remedy}"
    return f"{link.place}, which holds linked images or audio, cannot be read: {explain_briefly(failure)}"
