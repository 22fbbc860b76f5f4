"""The listing half of an import: finds the runs that have something new."""

from dataclasses import dataclass
from typing import NamedTuple

from dbimport.importing.cache import CatalogCache, SourceRuns
from dbimport.importing.discovery import Reconciler
from dbimport.importing.moves import Mover, RunsMovedError
from dbimport.importing.report import ImportProblem, ImportReport
from dbimport.importing.retries import Retries
from dbimport.importing.settings_files import SettingsReader
from dbimport.importing.sightings import Place, Site
from dbimport.logdirs.location import Entry, Listing, Location, Pace, describe
from dbimport.store import backlog, catalog
from dbimport.store.records import Run, Source, SourceProblem
from dbimport.store.shards import Shard
from dbimport.store.transactions import Store


class Work(NamedTuple):
    """A run whose listing differs from what the database has seen."""

    source: Source
    location: Location
    run: Run
    entries: dict[str, Entry]
    cleared: frozenset[str] | None  # as in LoaderContext


@dataclass
class Planner:
    """Plans one step. It adds the runs and the errors that it finds to `report`."""

    store: Store
    cache: CatalogCache
    retries: Retries
    mover: Mover
    shard: Shard | None
    pace: Pace | None  # None: look at everything, and try every file again
    report: ImportReport

    def __post_init__(self) -> None:
        self._sites: list[Site] = []
        self.settings_readers: dict[int, SettingsReader] = {}  # for the latest listing of each source

    def plan(self, directories: list[tuple[Source, Location]]) -> list[Work]:
        self._sites = [
            Site(source, location, location.scan(source.options.exclude, self.pace, source.options.wanted))
            for source, location in directories
        ]
        cleared: dict[Place, frozenset[str]] = {}
        if self.mover.knows_files() and self._unknown_places():
            self._confirm_listings()
            has_moved, cleared = self.mover.follow(self._sites, self._unknown_places())
            if has_moved:
                self.cache.forget_runs()
        return [work for site in self._sites for work in self._plan(site, cleared)]

    def admits(self, with_strangers: list[Work]) -> list[Work]:
        """Looks for the new content of these runs among all others. If some is found, the plan is void."""
        places = [Place.of(work.source, work.run.directory) for work in with_strangers]
        self._confirm_listings()
        has_moved, cleared = self.mover.follow(self._sites, set(places))
        if has_moved:
            raise RunsMovedError
        return [work._replace(cleared=cleared[place]) for work, place in zip(with_strangers, places, strict=True)]

    def _confirm_listings(self) -> None:
        """A run that has moved must not be seen in both its places."""
        self._sites = [
            site._replace(listing=site.location.confirm(site.listing, site.source.options.exclude))
            for site in self._sites
        ]

    def _unknown_places(self) -> set[Place]:
        unknown = set()
        for source, _, listing in self._sites:
            runs = self.cache.runs(self.store, source)
            new = self._our_share(listing).runs.keys() - runs.by_directory.keys()
            unknown |= {Place.of(source, directory) for directory in new if not runs.have_stored_events.get(directory)}
        return unknown

    def _without_outranked(self, source: Source, runs: SourceRuns, listing: Listing) -> Listing:
        homes = listing.of_metric_files & listing.runs.keys()
        verdicts = {home: runs.have_stored_events[home] for home in homes & runs.have_stored_events.keys()}
        if unknown := homes - verdicts.keys():
            with self.mover.other_shards() as others:
                everywhere = [self.store.connection, *others]
                for home in unknown:
                    verdicts[home] = any(catalog.has_events_within(each, source.name, home) for each in everywhere)
        runs.have_stored_events = verdicts
        return backlog.without_outranked(listing, verdicts.__getitem__)

    def _plan(self, site: Site, cleared: dict[Place, frozenset[str]]) -> list[Work]:
        source, location, whole_listing = site
        runs = self.cache.runs(self.store, source)
        listing = self._without_outranked(source, runs, self._our_share(whole_listing))
        self._report(source, Reconciler(self.store, self.cache, source, listing).reconcile())
        runs.forget_gone(listing)
        self.settings_readers[source.source_id] = SettingsReader(
            self.store, source, location, listing, runs, is_polling=self.pace is not None
        )
        knows_files = self.mover.knows_files()
        work = []
        for directory, entries in listing.runs.items():
            run = runs.by_directory.get(directory)
            if run is None:
                continue
            if run.name is not None:
                self.report.runs += 1
            if runs.imported_listings.get(run) is not entries and self._is_due(source, runs, run, entries):
                names = cleared.get(Place.of(source, directory)) if knows_files else frozenset(entries)
                work.append(Work(source, location, run, entries, names))
        return work

    def _report(self, source: Source, problems: set[SourceProblem]) -> None:
        for directory, kind, message in sorted(problems):
            path = describe(source.location, directory)
            self.report.errors.append(ImportProblem(source.name, directory, path, None, kind, message))

    def _our_share(self, listing: Listing) -> Listing:
        return listing.only(self.shard.holds) if self.shard else listing

    def _is_due(self, source: Source, runs: SourceRuns, run: Run, entries: dict[str, Entry]) -> bool:
        """Whether a run has changed, apart from files that keep failing and are not worth another try yet."""
        runs.imported_listings.pop(run, None)
        if entries.keys() != run.paths.keys():
            return True
        changed = backlog.changed_names(run, entries)
        if not changed:
            runs.imported_listings[run] = entries
            return False
        if self.pace is None:
            return True
        paths = [describe(source.location, run.directory, name) for name in changed]
        postponed = self.retries.not_yet_due(paths, self.pace)
        self.report.errors += postponed
        return not postponed
