"""Reads the settings files that are new or have changed. Nothing that is wrong with one fails an import."""

import itertools
import posixpath
from collections import defaultdict
from concurrent import futures
from typing import NamedTuple

from dbimport.errors import explain_briefly
from dbimport.importing.cache import SettingsListing, SourceRuns
from dbimport.importing.report import ImportProblem
from dbimport.importing.scheduling import REMOTE_THREADS, Limits
from dbimport.importing.tally import Tally
from dbimport.logdirs.location import ROOT, Entry, Listing, Location, describe
from dbimport.settings import files, layers, limits
from dbimport.settings.model import Layer, Rank, Settings, SettingsError
from dbimport.settings.places import Homes
from dbimport.store import setting_layers, settings_files
from dbimport.store.joins import upkeep
from dbimport.store.records import Run, Source
from dbimport.store.settings_files import FilesBySlot, SettingsFile
from dbimport.store.transactions import Store

BAD_SETTINGS = "bad-settings"

_RUNS_PER_COMMIT = 500


class _Reading(NamedTuple):
    file: SettingsFile
    settings: Settings | None  # None: the old values stay


class SettingsReader(NamedTuple):
    """Works on one listing of one source."""

    store: Store
    source: Source
    location: Location
    listing: Listing
    runs: SourceRuns

    def update(self, tally: Tally, cycle_limits: Limits) -> None:
        """It follows the import of the events, which may have brought a removed run back."""
        if self.source.options.settings_to_list is None:
            return
        listed = (self.runs.by_directory.get(directory) for directory in self.listing.runs)
        present = [run for run in listed if run and run.name is not None]
        now = SettingsListing(self.listing.settings_files, {run.run_id: run.directory for run in present})
        if now == self.runs.imported_settings:
            return
        self.runs.imported_settings = None
        stored = settings_files.load(self.store.connection, now.directories)
        changed = iter(self._changed_runs(present, stored).items() if now.files or stored else ())
        while batch := dict(itertools.islice(changed, _RUNS_PER_COMMIT)):
            if cycle_limits.stopped():
                return
            stored.update(self._import(batch, stored, tally))
        if all(file.stamp for by_slot in stored.values() for file in by_slot.values()):
            self.runs.imported_settings = now

    def _changed_runs(self, runs: list[Run], stored: defaultdict[int, FilesBySlot]) -> dict[Run, dict[str, str]]:
        """With the paths of all their files, by slot."""
        homes = Homes(self.listing.settings_files, self.source.options.settings)
        changed = {}
        for run in runs:
            paths = {candidate.slot: candidate.path for candidate in homes.of_run(run.directory)}
            known = stored.get(run.run_id, {})
            if paths.keys() != known.keys() or not all(self._is_current(known[slot], paths[slot]) for slot in paths):
                changed[run] = paths
        return changed

    def _is_current(self, file: SettingsFile | None, path: str) -> bool:
        stamp = self.listing.settings_files[path].stamp
        return file is not None and file.path == path and bool(stamp) and file.stamp == stamp

    def _import(
        self, batch: dict[Run, dict[str, str]], stored: defaultdict[int, FilesBySlot], tally: Tally
    ) -> dict[int, FilesBySlot]:
        """Returns the runs' files as they now stand."""
        due = {
            run: {
                slot: path for slot, path in paths.items() if not self._is_current(stored[run.run_id].get(slot), path)
            }
            for run, paths in batch.items()
        }
        readings = self._read_all(sorted({path for paths in due.values() for path in paths.values()}))
        old_layers = setting_layers.load(self.store.connection, Rank.FILE, (run.run_id for run in batch))
        ranker = layers.FileRanker()
        new_files = {}
        new_layers = {}
        problems = {}
        for run, paths in batch.items():
            its_files = {slot: file for slot, file in stored[run.run_id].items() if slot in paths}
            its_layers = {layer.slot: layer for layer in old_layers[run.run_id]}
            for slot, path in due[run].items():
                file, settings = readings[path]
                if file.problem and (slot not in its_files or its_files[slot].problem != file.problem):
                    problems[path] = self._describe(run, path, file.problem)
                its_files[slot] = file
                if settings is not None:
                    its_layers[slot] = Layer(slot, Rank.FILE, path, settings)
            if its_files != stored[run.run_id]:
                new_files[run.run_id] = its_files
            if (ranked := ranker.rank(its_layers.values())) != old_layers[run.run_id]:
                new_layers[run.run_id] = ranked
        if new_files or new_layers:
            with self.store.transaction() as connection:
                settings_files.replace(connection, new_files)
                setting_layers.replace(connection, Rank.FILE, new_layers)
                upkeep.describe_again(connection, new_layers)
        for problem in problems.values():
            tally.add_problem(problem)
        return new_files

    def _describe(self, run: Run, path: str, cause: str) -> ImportProblem:
        whole_path = describe(self.source.location, path)
        return ImportProblem(run.experiment, run.name or run.directory, whole_path, None, BAD_SETTINGS, cause)

    def _read_all(self, paths: list[str]) -> dict[str, _Reading]:
        if not self.location.is_remote:
            return {path: self._read(path) for path in paths}
        with futures.ThreadPoolExecutor(REMOTE_THREADS) as pool:
            return dict(zip(paths, pool.map(self._read, paths), strict=True))

    def _read(self, path: str) -> _Reading:
        entry = self.listing.settings_files[path]
        try:
            data = self._bytes_of(path, entry)
            if len(data) != entry.size:  # it is being written, and the next listing will show that
                return _Reading(SettingsFile(path, ""), None)
            return _Reading(SettingsFile(path, entry.stamp), files.parse(path, data))
        except SettingsError as error:
            return _Reading(SettingsFile(path, entry.stamp, str(error)), None)
        except FileNotFoundError:
            return _Reading(SettingsFile(path, ""), None)
        except OSError as error:
            return _Reading(SettingsFile(path, "", f"it cannot be read: {explain_briefly(error)}"), None)

    def _bytes_of(self, path: str, entry: Entry) -> bytes:
        if not entry.regular:
            raise SettingsError("it is not a regular file, or is a link to nothing")
        if entry.size > limits.MAX_BYTES:
            raise SettingsError(limits.TOO_LARGE)
        folder, name = posixpath.split(path)
        with self.location.open(folder or ROOT, name) as reader:
            return reader.read(0, entry.size + 1)
