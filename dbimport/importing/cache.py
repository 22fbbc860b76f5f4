"""The importer's copy of the catalog, so that an idle cycle reads nothing from the database."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from dbimport.logdirs.location import Entry, Listing
from dbimport.store import catalog
from dbimport.store.records import Run, Source
from dbimport.store.transactions import Store


class SettingsListing(NamedTuple):
    """All that decides which settings files each run has."""

    files: dict[str, Entry]  # by path
    directories: dict[int, str]  # by run


@dataclass(slots=True)
class SourceRuns:
    """The runs of one source that were last listed, and what is worth remembering of them between cycles."""

    by_directory: dict[str, Run]
    # The listing that a run was last found to agree with. A location hands out the same object until it changes.
    imported_listings: dict[Run, dict[str, Entry]] = field(default_factory=dict)
    imported_settings: SettingsListing | None = None  # with which the database is up to date
    # By directory, the event files of the runs that keep old settings. When those change, a run may take the new.
    held_back: dict[str, dict[str, Entry]] = field(default_factory=dict)
    have_stored_events: dict[str, bool] = field(default_factory=dict)  # for the directories with metric files alone

    def forget_gone(self, listing: Listing) -> None:
        """So memory and time go by the runs that are there, however many have come and gone."""
        for directory in self.by_directory.keys() - listing.runs.keys():
            run = self.by_directory[directory]
            if run.missing or run.name is None:
                del self.by_directory[directory]
                self.imported_listings.pop(run, None)


class CatalogCache:
    """It holds only while the database is at `revision`, that is, until someone else writes."""

    def __init__(self, store: Store) -> None:
        self.revision = store.revision
        self.sources: dict[int, Source] = {}  # by id
        self.next_source_id = 1
        self._by_name: dict[str, dict[int, Source]] = defaultdict(dict)
        self._by_location: dict[str, dict[int, Source]] = defaultdict(dict)
        self._runs: dict[int, SourceRuns] = {}
        for source in catalog.sources(store.connection):
            self.put_source(source)

    def sources_named(self, name: str) -> dict[int, Source]:
        return self._by_name.get(name, {})

    def sources_at(self, location: str) -> dict[int, Source]:
        return self._by_location.get(location, {})

    def runs(self, store: Store, source: Source) -> SourceRuns:
        """Those that are missing or removed are not read with the rest."""
        if source.source_id not in self._runs:
            self._runs[source.source_id] = SourceRuns(catalog.present_runs(store.connection, source))
        return self._runs[source.source_id]

    def forget_runs(self) -> None:
        """Has them read afresh."""
        self._runs.clear()

    def put_source(self, source: Source) -> None:
        """Takes a source that is new, or has new options. Its runs are read afresh."""
        for by_id in (self.sources, self._by_name[source.name], self._by_location[source.location]):
            by_id[source.source_id] = source
        self.next_source_id = max(self.next_source_id, source.source_id + 1)
        self._runs.pop(source.source_id, None)
