"""Has runs follow their files. Before content that a run does not know is imported, it is looked for among all others.

- A run that has left its directory, and is seen in another, moves there with all that was said or done to it.
- A run that has left, and whose directory is now another's, is *displaced*: it stays, missing, as `DIRECTORY (gone)`.
- A single file that has gone from its run to another directory takes its points along.
- What is still in its place as well is a copy, and is imported as new.
"""

import contextlib
import logging
import posixpath
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from dbimport.common.names import claim_name
from dbimport.importing.sightings import Owner, Place, Sighting, Site, Survey
from dbimport.logdirs.location import ROOT
from dbimport.store import catalog, files, transactions
from dbimport.store.jobs import sorting
from dbimport.store.joins import relocating, rules
from dbimport.store.joins.relocating import Destination
from dbimport.store.records import Source
from dbimport.store.shards import Shard
from dbimport.store.transactions import StaleError, Store

logger = logging.getLogger(__name__)

_GONE = "(gone)"


class RunsMovedError(StaleError):
    """Files have turned out to be another run's, so the import must plan again."""

    def __init__(self) -> None:
        super().__init__("Runs keep being moved. Try again when that has finished.")


class Outcome(NamedTuple):
    """What came of following files."""

    has_moved: bool
    cleared: dict[Place, frozenset[str]]  # the names that have nothing of another run, unless it is a copy


class _HandOver(NamedTuple):
    """A single file that has moved."""

    sighting: Sighting
    place: Place
    name: str


class _Plan:
    """Decides what has moved. It gives runs and files only to the directories that `is_ours` holds for."""

    def __init__(self, survey: Survey, suspects: set[Place], is_ours: Callable[[Place], bool]) -> None:
        self._survey = survey
        self.arrivals: dict[Owner, Place] = {}
        self.hand_overs: list[_HandOver] = []
        self.displaced: dict[Owner, str] = {}  # their new directories
        self._newcomers: dict[Place, Owner] = {}
        self._gone_directories: set[str] = set()

        self.places = self._involved(suspects, is_ours)
        self._move_runs()
        for place in self.places:
            self._displace_resident(place)
        self._move_files()

    def _involved(self, suspects: set[Place], is_ours: Callable[[Place], bool]) -> list[Place]:
        """One move may have made room for another, so this adds where things came from and where they went."""
        involved = set()
        queue = deque(suspects)
        while queue:
            place = queue.popleft()
            if place in involved or not is_ours(place):
                continue
            involved.add(place)
            queue += (each.owner.home for each in self._strangers(place) if self._has_left_home(each))
            queue += self._where_resident_went(place)
        return sorted(involved)

    def _strangers(self, place: Place) -> list[Sighting]:
        """The run of a log directory that has moved is a stranger too, in its directory of the new one."""
        resident = self._survey.resident(place)
        at_home = resident if resident and resident.home == place else None
        return [each for found in self._survey.view(place).strangers_to(at_home).values() for each in found]

    def _has_left_home(self, sighting: Sighting) -> bool:
        owner, file = sighting
        view = self._survey.view(self.arrivals.get(owner, owner.home))
        return view.is_complete and file.file_id not in view.file_ids_of(owner)

    def _where_resident_went(self, place: Place) -> list[Place]:
        resident = self._survey.resident(place)
        if resident is None or not self._survey.has_left(resident):
            return []
        likely = sorted(self._survey.places_named_for(resident) - {place})
        return [other for other in likely if any(each.owner is resident for each in self._strangers(other))]

    def _move_runs(self) -> None:
        candidates = [
            (owner, place)
            for place in self.places
            if self._is_vacant(place)
            for owner in dict.fromkeys(each.owner for each in self._strangers(place))
            if self._survey.view(place).shows(owner) and self._survey.has_left(owner)
        ]
        for owner, place in sorted(candidates, key=lambda candidate: self._likeness(*candidate), reverse=True):
            if owner not in self.arrivals and place not in self._newcomers:
                self.arrivals[owner] = place
                self._newcomers[place] = owner

    def _is_vacant(self, place: Place) -> bool:
        resident = self._survey.resident(place)
        return resident is None or self._survey.has_left(resident)

    def _likeness(self, owner: Owner, place: Place) -> tuple[int, ...]:
        """Decides between runs that are copies of each other, or of which one has resumed from the other's files."""
        view = self._survey.view(place)
        seen = view.file_ids_of(owner)
        return (
            owner.source.name == place.experiment,
            sum(file.consumed for file in owner.files if file.file_id in seen),
            not owner.run.missing,
            owner.run.paths.keys() == view.sightings.keys(),
            owner.run.directory == place.directory,
            posixpath.basename(owner.run.directory) == posixpath.basename(place.directory),
        )

    def _displace_resident(self, place: Place) -> None:
        """With nothing but new content in its directory, a run stays: its job may have resumed there."""
        resident = self._survey.resident(place)
        if resident is None or resident in self.arrivals or resident in self.displaced or not self._is_vacant(place):
            return
        newcomer = self._newcomers.get(place)
        has_strangers = bool(self._survey.view(place).strangers_to(resident))
        if not (newcomer or self._where_resident_went(place) or (resident.files and has_strangers)):
            return

        root = self._root_of_family(resident, newcomer)
        gone_root = self._gone_directory(resident, root)
        family = [] if root == ROOT else self._within(resident, root)
        for owner in [resident, *family]:
            if owner not in self.arrivals and owner not in self.displaced and self._survey.has_left(owner):
                self.displaced[owner] = gone_root + owner.run.directory.removeprefix(root)

    def _root_of_family(self, resident: Owner, newcomer: Owner | None) -> str:
        """If `b/train` took the place of `a/train`, it was `a` that went, with its `validation`."""
        root = resident.run.directory
        origin = newcomer.run.directory if newcomer else ""
        while posixpath.basename(root) == posixpath.basename(origin):
            parent = posixpath.dirname(root)
            if not parent or not all(map(self._survey.has_left, self._within(resident, parent))):
                break
            root = parent
            origin = posixpath.dirname(origin)
        return root

    def _gone_directory(self, resident: Owner, root: str) -> str:
        wanted = _GONE if root == ROOT else f"{root} {_GONE}"
        directory = claim_name(wanted, self._gone_directories)
        while self._survey.is_claimed(resident.home._replace(directory=directory)):
            directory = claim_name(wanted, self._gone_directories)
        return directory

    def _within(self, resident: Owner, directory: str) -> list[Owner]:
        return self._survey.residents_within(resident.connection, resident.home._replace(directory=directory))

    def _move_files(self) -> None:
        taken: set[Sighting] = set()
        for place in self.places:
            for name, found in self._survey.view(place).strangers_to(self.host(place)).items():
                if taken.isdisjoint(found) and all(map(self._has_left_home, found)):
                    sighting = max(found, key=lambda each: (not each.file.replaced, each.file.consumed))
                    taken.add(sighting)
                    self.hand_overs.append(_HandOver(sighting, place, name))

    def host(self, place: Place) -> Owner | None:
        """The run that will have a directory."""
        resident = self._survey.resident(place)
        stays = resident not in self.arrivals and resident not in self.displaced
        return self._newcomers.get(place, resident if stays else None)

    def owners(self) -> list[Owner]:
        """All that it changes."""
        givers = [each.sighting.owner for each in self.hand_overs]
        return list(dict.fromkeys([*self.arrivals, *self.displaced, *givers]))


class Mover:
    """Serves one attempt at one database. A shard fetches the runs that have moved into its share from the others."""

    def __init__(
        self,
        store: Store,
        shard: Shard | None,
        other_shards: Callable[[], AbstractContextManager[list[sqlite3.Connection]]],
    ) -> None:
        self._store = store
        self._shard = shard
        self.other_shards = other_shards

    def knows_files(self) -> bool:
        """If not, this is a first import, and all content is new."""
        connection = self._store.connection
        return files.are_any(connection) or (self._shard is not None and catalog.has_imported(connection))

    def follow(self, sites: list[Site], suspects: set[Place]) -> Outcome:
        """`suspects` are directories of the sites, which have content that their runs do not know."""
        if not suspects:
            return Outcome(has_moved=False, cleared={})
        sources = {(site.source.location, site.source.name): site.source for site in sites}

        def is_ours(place: Place) -> bool:
            is_listed = (place.location, place.experiment) in sources
            return is_listed and (self._shard is None or self._shard.holds(place.directory))

        with self.other_shards() as others:
            survey = Survey([self._store.connection, *others], sites)
            survey.read_ahead(suspects)
            plan = _Plan(survey, suspects, is_ours)
            if owners := plan.owners():
                with self._writing(owners):
                    self._carry_out(plan, sources)
                _log(plan)
        return Outcome(bool(owners), {place: frozenset(survey.view(place).sightings) for place in plan.places})

    def _writing(self, owners: list[Owner]) -> contextlib.ExitStack:
        """Shards are locked in one order, so that no two importers wait for each other.

        Our own commits first. A crash can then leave a run in two shards, but never in none.
        """
        own = self._store.connection
        involved = {own, *(owner.connection for owner in owners)}
        with contextlib.ExitStack() as stack:
            others_commit = stack.enter_context(contextlib.ExitStack())
            for connection in sorted(involved, key=lambda each: catalog.shard(each) or ()):
                if connection is own:
                    stack.enter_context(self._store.transaction())
                else:
                    others_commit.enter_context(transactions.transaction(connection))
            if not all(owner.is_as_stored() for owner in owners if owner.connection is not own):
                raise RunsMovedError
            return stack.pop_all()

    def _carry_out(self, plan: _Plan, sources: dict[tuple[str, str], Source]) -> None:
        connection = self._store.connection
        run_ids = {owner: owner.run.run_id for owner in plan.owners() if owner.connection is connection}
        destinations = {}
        for owner, directory in plan.displaced.items():
            destination = Destination(owner.source, directory, missing=True)
            if owner in run_ids:
                destinations[run_ids[owner]] = destination
            else:
                relocating.relocate(owner.connection, {owner.run.run_id: destination})
        for owner, place in plan.arrivals.items():
            if owner not in run_ids:
                run_ids[owner] = relocating.fetch_run(owner.connection, connection, owner.run.run_id)
            destinations[run_ids[owner]] = Destination(sources[place.location, place.experiment], place.directory)
        relocating.relocate(connection, destinations)

        takers = []
        for (owner, file), place, name in plan.hand_overs:
            taker = relocating.run_at(connection, sources[place.location, place.experiment], place.directory)
            takers.append(taker)
            if owner in run_ids:
                relocating.hand_over(connection, run_ids[owner], file, taker, name)
            else:
                relocating.fetch_file(owner.connection, connection, owner.run.run_id, file, taker, name)
                sorting.review(owner.connection, [owner.run.run_id])

        for owner in plan.displaced:
            if not owner.files and owner in run_ids and (host := plan.host(owner.home)):
                relocating.dissolve(connection, run_ids[owner], into=run_ids[host])
        sorting.review(connection, [*run_ids.values(), *takers])
        rules.apply(connection, [*destinations, *takers])


def _log(plan: _Plan) -> None:
    """Only what changes an answer by more than a name."""
    for owner, directory in plan.displaced.items():
        if owner.files and owner.run.name is not None:
            logger.warning("%r has left its directory to another run, and is kept as %r.", owner.run.name, directory)
    crossings = {(owner.source.name, place.experiment) for owner, place in plan.arrivals.items()}
    for old, new in sorted(crossings):
        if old != new:
            logger.warning("Runs of the experiment %r have followed their files to %r.", old, new)
