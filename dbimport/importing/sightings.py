"""Looks at directories, and says whose stored files lie in them. It changes nothing.

What cannot be looked at proves nothing, so a run whose directory is unreadable or excluded counts as being at home.
"""

import contextlib
import functools
import sqlite3
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from dbimport.events import fingerprints
from dbimport.loading import examining
from dbimport.loading.examining import AnyExaminer
from dbimport.loading.identity import Examiner, Relation
from dbimport.loading.window import FileChangedError
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import REMOTE_THREADS, Entry, Listing, Location
from dbimport.store import backlog, catalog, files
from dbimport.store.records import FileState, Run, Source

_FIRST_BYTES = 4096  # nearly always enough to tell that a file is new


class Site(NamedTuple):
    """A log directory, as it was just listed."""

    source: Source
    location: Location
    listing: Listing


class Place(NamedTuple):
    """A directory. It has no source's id, since each shard has ids of its own."""

    location: str
    experiment: str
    directory: str

    @classmethod
    def of(cls, source: Source, directory: str) -> "Place":
        return cls(source.location, source.name, directory)


@dataclass(eq=False)
class Owner:
    """A stored run, with those of its files of which anything was read. A survey has one object for each."""

    connection: sqlite3.Connection
    source: Source
    run: Run
    files: list[FileState]

    @property
    def home(self) -> Place:
        return Place.of(self.source, self.run.directory)

    @classmethod
    def load(cls, connection: sqlite3.Connection, run_id: int) -> "Owner":
        source = catalog.source_of(connection, run_id)
        return cls(connection, source, catalog.run_by_id(connection, source, run_id), _read_files(connection, run_id))

    def is_as_stored(self) -> bool:
        run_id = self.run.run_id
        is_in_place = run_id in catalog.run_ids_at(self.connection, self.source.name, self.run.directory)
        return is_in_place and self.files == _read_files(self.connection, run_id)


def _read_files(connection: sqlite3.Connection, run_id: int) -> list[FileState]:
    return [file for file in files.in_directories(connection, [run_id])[run_id] if file.consumed]


class Sighting(NamedTuple):
    """A stored file that a path has all or part of."""

    owner: Owner
    file: FileState


class View(NamedTuple):
    """What lies in one directory."""

    sightings: dict[str, list[Sighting]]  # for each name that could be read
    is_complete: bool

    def file_ids_of(self, owner: Owner) -> set[int]:
        return {each.file.file_id for found in self.sightings.values() for each in found if each.owner is owner}

    def strangers_to(self, owner: Owner | None) -> dict[str, list[Sighting]]:
        """The paths that have other runs' files, and none of this one's."""
        return {
            name: found
            for name, found in self.sightings.items()
            if found and all(each.owner is not owner for each in found)
        }

    def shows(self, owner: Owner) -> bool:
        """A file that another run has a copy of does not tell which of the two this is, unless it is all there is."""
        if any({each.owner for each in found} == {owner} for found in self.sightings.values()):
            return True
        current = {file.file_id for file in owner.files if not file.replaced}
        return bool(current) and current <= self.file_ids_of(owner)


class Survey:
    """It holds until the first write, and looks at each thing once."""

    def __init__(self, connections: list[sqlite3.Connection], sites: list[Site]) -> None:
        self._connections = connections
        self._listed = sites
        self._sites: dict[tuple[str, str], Site | None] = {
            (site.source.location, site.source.name): site for site in sites
        }
        self._owners: dict[tuple[sqlite3.Connection, int], Owner] = {}
        self._residents: dict[Place, Owner | None] = {}
        self._views: dict[Place, View] = {}
        self._places_by_owner: dict[str, dict[Owner, set[Place]]] = {}  # by a file's name
        self._first_bytes: dict[tuple[Place, str], bytes] = {}

    def read_ahead(self, places: set[Place]) -> None:
        """Asks servers for the first bytes of many files at once. What fails here fails again when it is looked at."""

        def read(site: Site, place: Place, name: str, size: int) -> None:
            with contextlib.suppress(OSError), site.location.open(place.directory, name) as reader:
                self._first_bytes[place, name] = reader.read(0, min(size, _FIRST_BYTES))

        with ThreadPoolExecutor(REMOTE_THREADS) as pool:
            for place in places:
                site = self._sites[place.location, place.experiment]
                if site and site.location.is_remote and not self._claimants(place):
                    for name, entry in site.listing.runs.get(place.directory, {}).items():
                        if entry.size:
                            pool.submit(read, site, place, name, entry.size)

    def resident(self, place: Place) -> Owner | None:
        """The run that has this directory. One that had it in another log directory of the experiment counts too."""
        if place not in self._residents:
            claimants = self._claimants(place)
            own = [owner for owner in claimants if owner.home == place]
            self._residents[place] = next(iter(own or filter(self.has_left, claimants)), None)
        return self._residents[place]

    def residents_within(self, connection: sqlite3.Connection, place: Place) -> list[Owner]:
        """Those of one database that have this directory, or one below it."""
        run_ids = catalog.run_ids_within(connection, place.experiment, place.directory)
        return [self._owner(connection, run_id) for run_id in run_ids]

    def is_claimed(self, place: Place) -> bool:
        return any(self.residents_within(connection, place) for connection in self._connections)

    def has_left(self, owner: Owner) -> bool:
        view = self.view(owner.home)
        return view.is_complete and not view.shows(owner)

    def places_named_for(self, owner: Owner) -> set[Place]:
        """Those that have a file of the run under its stored name, and so where it has probably gone."""
        for name in {file.name for file in owner.files} - self._places_by_owner.keys():
            self._places_by_owner[name] = defaultdict(set)
            for place in self._places_by_file_name.get(name, ()):
                for sighting in self.view(place).sightings.get(name, ()):
                    self._places_by_owner[name][sighting.owner].add(place)
        return {place for file in owner.files for place in self._places_by_owner[file.name][owner]}

    def view(self, place: Place) -> View:
        if place not in self._views:
            self._views[place] = self._look_at(place)
        return self._views[place]

    @functools.cached_property
    def _places_by_file_name(self) -> dict[str, list[Place]]:
        places = defaultdict(list)
        for site in self._listed:
            for directory, entries in site.listing.runs.items():
                for name in entries:
                    places[name].append(Place.of(site.source, directory))
        return places

    @functools.cached_property
    def _stored_sources(self) -> dict[tuple[str, str], Source]:
        stored = (source for connection in self._connections for source in catalog.sources(connection))
        return {(source.location, source.name): source for source in stored}

    def _owner(self, connection: sqlite3.Connection, run_id: int) -> Owner:
        if (connection, run_id) not in self._owners:
            self._owners[connection, run_id] = Owner.load(connection, run_id)
        return self._owners[connection, run_id]

    def _claimants(self, place: Place) -> list[Owner]:
        return [
            self._owner(connection, run_id)
            for connection in self._connections
            for run_id in catalog.run_ids_at(connection, place.experiment, place.directory)
        ]

    def _site(self, place: Place) -> Site | None:
        key = (place.location, place.experiment)
        if key not in self._sites:
            self._sites[key] = _list(self._stored_sources[key])
        return self._sites[key]

    def _look_at(self, place: Place) -> View:
        site = self._site(place)
        if site is None:
            return View({}, is_complete=False)
        entries = site.listing.runs.get(place.directory)
        if entries is None:
            return View({}, is_complete=not site.listing.passed_over(place.directory, site.source.options.exclude))

        at_home = [owner for owner in self._claimants(place) if owner.home == place]
        sightings = _vouched_for(at_home, entries)
        is_complete = True
        for name in sorted(entries.keys() - sightings.keys()):
            try:
                sightings[name] = self._identify(site, place, name, at_home)
            except FileNotFoundError:
                continue
            except (OSError, FileChangedError):
                is_complete = False
        return View(sightings, is_complete)

    def _identify(self, site: Site, place: Place, name: str, at_home: list[Owner]) -> list[Sighting]:
        entry = site.listing.runs[place.directory][name]
        if not entry.regular or not entry.size:
            return []
        with site.location.open(place.directory, name) as reader:
            first_bytes = self._first_bytes.pop((place, name), b"")
            examiner = examining.at_a_glance(name, reader, entry, site.source.options.checksum, first_bytes)
            start = examiner.first_record()
            if start is None:
                return []
            candidates = [Sighting(owner, file) for owner in at_home for file in owner.files if file.name == name]
            for connection in self._connections:
                found = [files.with_head(connection, examiner.head_at(start))]
                if not examiner.has_sound_head():
                    found.append(files.named(connection, name))
                candidates += [
                    Sighting(self._owner(connection, run_id), file)
                    for by_run in found
                    for run_id, its_files in by_run.items()
                    for file in its_files
                ]
            return [each for each in dict.fromkeys(candidates) if _is_at(each, place, name, examiner, start)]


def _list(source: Source) -> Site | None:
    """For a log directory that this import was not given. No server is asked that the user has not named."""
    address = Address.stored(source.location)
    if address.is_url:
        return None
    try:
        location = address.open()
        listing = (
            Listing() if address.is_absent() else location.scan(source.options.exclude, None, source.options.wanted)
        )
        return Site(source, location, listing)
    except OSError:
        return None


def _vouched_for(at_home: list[Owner], entries: dict[str, Entry]) -> dict[str, list[Sighting]]:
    """The paths that need not be opened, since they are as they were when they were read."""
    sightings = defaultdict(list)
    for owner in at_home:
        unchanged = entries.keys() - backlog.changed_names(owner.run, entries)
        for file in owner.files:
            if file.name in unchanged and not file.replaced:
                sightings[file.name].append(Sighting(owner, file))
    return dict(sightings)


def _is_at(candidate: Sighting, place: Place, name: str, examiner: AnyExaminer, start: int) -> bool:
    owner, file = candidate
    if not file.consumed:
        return False
    if file.barred and owner.source.name != place.experiment:  # `remove` bars files from one experiment
        return False
    records = min(fingerprints.record_count(file.head), fingerprints.record_count(examiner.head_at(start)))
    if records < 2 and name != file.name:  # many writers begin with the very same record
        return False
    relation = examiner.relation(file, lambda key: files.ledger_before(owner.connection, *key))
    if isinstance(examiner, Examiner) or owner.home == place:
        return relation in (Relation.HOLDS, Relation.PREFIX)
    return relation is Relation.HOLDS and examiner.is_surely(file)
