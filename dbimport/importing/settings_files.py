"""Reads the settings files that are new or have changed. Nothing that is wrong with one fails an import.

A file above several jobs is overwritten by each that starts, and a job reads its settings only then. So a change to
such a file reaches only the runs that began about then or later, and have written since.
"""

import functools
import itertools
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from dbimport.errors import explain_briefly
from dbimport.importing.cache import SettingsListing, SourceRuns
from dbimport.importing.report import ImportProblem, Tally
from dbimport.importing.scheduling import Limits
from dbimport.logdirs.location import ROOT, Entry, Listing, Location, describe, for_each
from dbimport.settings import files, layers, limits, places
from dbimport.settings.model import Layer, Rank, Settings, SettingsError, same
from dbimport.settings.places import Homes
from dbimport.store import files as event_files
from dbimport.store import hparams, setting_layers
from dbimport.store.joins import rules, upkeep
from dbimport.store.records import Run, Source
from dbimport.store.setting_layers import FilesBySlot, SettingsFile
from dbimport.store.transactions import Store
from dbimport.vocabulary import PHASES

BAD_SETTINGS = "bad-settings"

_RUNS_PER_COMMIT = 500
_START_UP_SECONDS = 600  # how long after opening its event file a job may still be writing its settings


class _Reading(NamedTuple):
    file: SettingsFile
    settings: Settings | None  # None: the old values stay


@dataclass
class SettingsReader:
    """Works on one listing of one source."""

    store: Store
    source: Source
    location: Location
    listing: Listing
    runs: SourceRuns
    is_polling: bool

    def update(self, tally: Tally, cycle_limits: Limits) -> None:
        """It follows the import of the events, which may have brought a removed run back."""
        if self.source.options.wanted.settings is None:
            return
        listed = (self.runs.by_directory.get(directory) for directory in self.listing.runs)
        present = [run for run in listed if run and run.name is not None]
        now = SettingsListing(self.listing.settings_files, {run.run_id: run.directory for run in present})
        held_back = self.runs.held_back
        if now == self.runs.imported_settings and all(self.listing.runs[each] == held_back[each] for each in held_back):
            return
        self.runs.imported_settings = None
        held_back.clear()
        stored = setting_layers.load_files(self.store.connection, now.directories)
        changed = iter(self._changed_runs(present, stored).items() if now.files or stored else ())
        while batch := dict(itertools.islice(changed, _RUNS_PER_COMMIT)):
            if cycle_limits.stopped():
                return
            stored.update(self._import(batch, stored, tally))
        if all(file.stamp for by_slot in stored.values() for file in by_slot.values()):
            self.runs.imported_settings = now

    @functools.cached_property
    def _homes(self) -> Homes:
        return Homes(self.listing.settings_files, self.source.options.settings)

    @functools.cached_property
    def _jobs_by_file(self) -> dict[str, set[str]]:
        jobs = defaultdict(set)
        for directory in self.listing.runs:
            parent, name = posixpath.split(directory)
            for candidate in self._homes.of_run(directory):
                jobs[candidate.path].add((parent or ROOT) if name in PHASES else directory)
        return jobs

    def _changed_runs(self, runs: list[Run], stored: defaultdict[int, FilesBySlot]) -> dict[Run, dict[str, str]]:
        """With the paths of all their files, by slot."""
        changed = {}
        for run in runs:
            paths = {candidate.slot: candidate.path for candidate in self._homes.of_run(run.directory)}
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
        newer = {}
        problems = {}
        for run, paths in batch.items():
            its_files = {slot: file for slot, file in stored[run.run_id].items() if slot in paths}
            its_layers = {layer.slot: layer for layer in old_layers[run.run_id]}
            for slot, path in due[run].items():
                file, settings = readings[path]
                if self._keeps_old_values(run, slot, readings[path], old_layers[run.run_id]):
                    self.runs.held_back[run.directory] = self.listing.runs[run.directory]
                    continue
                if file.problem and (slot not in its_files or its_files[slot].problem != file.problem):
                    problems[path] = self._describe(run, path, file.problem)
                its_files[slot] = file
                if settings is not None:
                    its_layers[slot] = Layer(slot, Rank.FILE, path, settings)
                if settings is not None and slot == places.KEPT_CURRENT:
                    newer[run.run_id] = self._changes_to_hparams(run, its_layers[slot])
            if its_files != stored[run.run_id]:
                new_files[run.run_id] = its_files
            is_held_back = run.directory in self.runs.held_back
            in_force = its_layers.values() if is_held_back else layers.without_superseded(its_layers, paths)
            if (ranked := ranker.rank(in_force)) != old_layers[run.run_id]:
                new_layers[run.run_id] = ranked
        if new_files or new_layers:
            with self.store.transaction() as connection:
                setting_layers.replace_files(connection, new_files)
                setting_layers.replace(connection, Rank.FILE, new_layers)
                setting_layers.replace(connection, Rank.NEWER, newer)
                upkeep.describe_again(connection, new_layers)
                rules.apply(connection, new_layers)  # a piece may now have another seed
        for problem in problems.values():
            tally.add_problem(problem)
        return new_files

    def _changes_to_hparams(self, run: Run, file: Layer) -> list[Layer]:
        """A layer of the values in which a file differs from hyperparameters that are older than it."""
        modified = self.listing.settings_files[file.origin].modified
        for logged in hparams.logged_in(self.store.connection, [run.run_id])[-1:]:
            changed = {
                name: value
                for name, value in file.settings.items()
                if not same(value, logged.settings.get(name, value))
            }
            if changed and (logged.wall_time or 0) < modified:
                return [file._replace(rank=Rank.NEWER, settings=changed)]
        return []

    def _keeps_old_values(self, run: Run, slot: str, reading: _Reading, old_layers: list[Layer]) -> bool:
        before = [layer for layer in old_layers if places.without_format(layer.slot) == places.without_format(slot)]
        is_change = (
            before and reading.settings is not None and all(each.settings != reading.settings for each in before)
        )
        if not is_change or places.precedence(slot).level == 0:
            return False
        entry = self.listing.settings_files[reading.file.path]
        may_be_for_a_new_job = self.is_polling and not entry.settled  # whose events are about to appear
        if len(self._jobs_by_file[reading.file.path]) == 1 and not may_be_for_a_new_job:
            return False
        last_write = max(each.modified for each in self.listing.runs[run.directory].values())
        its_files = event_files.load(self.store.connection, [run.run_id])[run.run_id]
        last_start = max((file.first_wall_time or 0 for file in its_files), default=0)
        return last_write <= entry.modified or last_start < entry.modified - _START_UP_SECONDS

    def _describe(self, run: Run, path: str, cause: str) -> ImportProblem:
        whole_path = describe(self.source.location, path)
        return ImportProblem(run.experiment, run.name or run.directory, whole_path, None, BAD_SETTINGS, cause)

    def _read_all(self, paths: list[str]) -> dict[str, _Reading]:
        return dict(zip(paths, for_each(self.location, self._read, paths), strict=True))

    def _read(self, path: str) -> _Reading:
        entry = self.listing.settings_files[path]
        try:
            data = self._bytes_of(path, entry)
            if len(data) != entry.size:  # it is being written, and the next listing will show that
                return _Reading(SettingsFile(path, ""), None)
            return _Reading(SettingsFile(path, entry.stamp), self._parse(path, data) if data else None)
        except SettingsError as error:
            return _Reading(SettingsFile(path, entry.stamp, str(error)), None)
        except FileNotFoundError:
            return _Reading(SettingsFile(path, ""), None)
        except OSError as error:
            return _Reading(SettingsFile(path, "", f"it cannot be read: {explain_briefly(error)}"), None)

    def _parse(self, path: str, data: bytes) -> Settings:
        if name := self._homes.mlflow_params.get(path):
            return files.parse_value(name, data)
        settings = files.parse(path, data)
        is_meta = path in self._homes.mlflow_runs  # the rest of it is MLflow's bookkeeping
        return {name: value for name, value in settings.items() if name == "run_name"} if is_meta else settings

    def _bytes_of(self, path: str, entry: Entry) -> bytes:
        if not entry.regular:
            raise SettingsError("it is not a regular file, or is a link to nothing")
        if entry.size > limits.MAX_BYTES:
            raise SettingsError(limits.TOO_LARGE)
        if not places.is_named(path, self.source.options.settings) and self._leads_outside(path):
            raise SettingsError("it is a link to a file outside the log directory. To read it, name it with --settings")
        folder, name = posixpath.split(path)
        with self.location.open(folder or ROOT, name) as reader:
            return reader.read(0, entry.size + 1)

    def _leads_outside(self, path: str) -> bool:
        """A run's directory may itself be a link, and what is in it then counts as inside."""
        target = self.location.real_path(path)
        folders = map(self.location.real_path, ("", places.home_of(path)))
        return not any(target.startswith(f"{folder.rstrip('/')}/") for folder in folders)
