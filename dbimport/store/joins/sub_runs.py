"""Tells the directories over which a framework spreads one job from those that are runs of their own."""

import posixpath
from collections import defaultdict
from typing import NamedTuple

from dbimport.settings.model import Settings
from dbimport.store.joins.layout import Home, Layout, Member
from dbimport.vocabulary import PHASES, TIME_STAMP

_ROOT = "."
_HPARAMS_PREFIX = "hparams/"  # a time stamp would give the tags of every run other names


class Parent(NamedTuple):
    directory: str  # it may have no events of its own
    prefix: str


def folder_of(directory: str) -> str:
    return posixpath.dirname(directory) or _ROOT


class SubRuns:
    """Answers for one layout."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._trials: dict[str, list[Settings]] = {}  # by folder
        self.children: dict[str, set[str]] = defaultdict(set)  # by folder: the names of the directories in it
        for directory in layout.homes.keys() - {_ROOT}:
            self.children[folder_of(directory)].add(posixpath.basename(directory))

    def parent_of(self, run: Member) -> Parent | None:
        if run.directory == _ROOT:
            return None
        folder = folder_of(run.directory)
        name = posixpath.basename(run.directory)
        if name in PHASES:
            return Parent(folder, f"{name}/") if self._is_phase(run, folder, name) else None
        if TIME_STAMP.fullmatch(name) and folder in self._layout.homes:
            return Parent(folder, _HPARAMS_PREFIX) if self._is_only_trial(run.directory) else None
        return self._parent_of_scalars(run)

    def wrongly_folded(self, directories: set[str]) -> list[Home]:
        """The pieces among them that looked like sub-runs until more was logged: a second trial, or a second tag."""
        homes = self._layout.homes.items()
        return [home for directory, home in homes if directory in directories and self._is_disproved(directory, home)]

    def _is_disproved(self, directory: str, home: Home) -> bool:
        name = posixpath.basename(directory)
        if TIME_STAMP.fullmatch(name) and home.prefix.endswith(_HPARAMS_PREFIX):
            return not self._is_only_trial(directory)
        is_of_add_scalars = name not in PHASES and f"/{home.prefix}".endswith(f"/{name}/")
        return is_of_add_scalars and len(self._layout.tag_names(home.run.shard, home.run_id)) > 1

    def _is_phase(self, run: Member, folder: str, name: str) -> bool:
        siblings = self.children[folder]
        if f"{name}2" in siblings:  # Ultralytics calls whole runs train, train2 and so on
            return False
        if folder in self._layout.homes or len(siblings & PHASES) > 1:
            return True
        return "epoch_loss" in self._layout.tag_names(run.shard, run.run_id)  # Keras with no validation, or none yet

    def _is_only_trial(self, directory: str) -> bool:
        """One writer may log a whole sweep, with a call of add_hparams for each trial."""
        folder = folder_of(directory)
        if folder not in self._trials:
            stamps = filter(TIME_STAMP.fullmatch, self.children[folder])
            logged = (self._layout.hparams(posixpath.normpath(f"{folder}/{stamp}")) for stamp in stamps)
            self._trials[folder] = [settings for settings in logged if settings]
        own = self._layout.hparams(directory)
        return bool(own) and all(settings == own for settings in self._trials[folder])

    def _parent_of_scalars(self, run: Member) -> Parent | None:
        """add_scalars writes one tag, to TAG_KEY in PyTorch and to TAG/KEY in tensorboardX."""
        folder = folder_of(run.directory)
        while folder not in self._layout.homes:
            if folder == _ROOT:
                return None
            folder = folder_of(folder)
        tags = self._layout.tag_names(run.shard, run.run_id)
        if len(tags) != 1:
            return None
        path = run.directory.removeprefix(f"{folder}/")
        is_named_after_tag = path.replace("/", "_").startswith(tags.pop().replace("/", "_") + "_")
        return Parent(folder, f"{path}/") if is_named_after_tag else None
