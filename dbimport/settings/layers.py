"""Puts the settings of several origins in order."""

import itertools
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from dbimport.common.names import claim_name
from dbimport.settings import paths, places, summaries
from dbimport.settings.model import Layer, Rank, RunSettings, Settings, Value, same

USER = "user"
PATH = "name"
TEXTS = "texts"

_DISPLACED_SLOT = "displaced from {}"
_MOST_NAMES_TO_COPY = 100  # a plain dict is quicker to read than an Overlay
_NOTHING: RunSettings = {}

Key = TypeVar("Key")


class Overlay(Mapping[str, Value]):
    """A run's own settings over the many that it shares. It is a ChainMap of two, with a much quicker get()."""

    __slots__ = ("own", "shared")

    def __init__(self, own: Settings, shared: Settings) -> None:
        self.own = own
        self.shared = shared

    def __getitem__(self, name: str) -> Value:
        return self.own[name] if name in self.own else self.shared[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.own[name] if name in self.own else self.shared.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain(self.shared, (name for name in self.own if name not in self.shared))

    def __len__(self) -> int:
        return len(self.shared) + sum(name not in self.shared for name in self.own)


def of_path(directory: str) -> list[Layer]:
    settings = paths.parse(directory)
    return [Layer(PATH, Rank.PATH, PATH, settings)] if settings else []


def of_texts(newest_by_tag: Mapping[str, str]) -> list[Layer]:
    """From the newest text of each of a run's tags that may hold settings."""
    found = []
    for place, tag in enumerate(summaries.TAGS):
        if tag in newest_by_tag and (settings := summaries.parse(newest_by_tag[tag])):
            found.append(Layer(tag, Rank.TEXT + place, tag, settings))
    if each := summaries.parse_each({tag: text for tag, text in newest_by_tag.items() if tag not in summaries.TAGS}):
        found.append(Layer(TEXTS, Rank.TEXT + len(summaries.TAGS), TEXTS, each))
    return _with_displaced(found, [layer.origin.removesuffix("/text_summary") for layer in found])


class FileRanker:
    """Ranks each run's files. Neighbours that many runs have are compared once."""

    def __init__(self) -> None:
        # Each value holds the dicts whose ids are in its key, so no other dict can get one of those ids.
        self._compared: dict[tuple[tuple[str, int, str, int], ...], list[Layer]] = {}

    def rank(self, files: Iterable[Layer]) -> list[Layer]:
        """Whatever ranks they had. Layers that were displaced before are worked out afresh."""
        own = [layer for layer in files if layer.rank < Rank.DISPLACED]
        own.sort(key=lambda layer: places.precedence(layer.slot))
        ranked = [layer._replace(rank=Rank.FILE + place) for place, layer in enumerate(own)]
        found = []
        for _, group in itertools.groupby(ranked, lambda layer: places.precedence(layer.slot).level):
            neighbours = list(group)
            key = tuple((layer.slot, layer.rank, layer.origin, id(layer.settings)) for layer in neighbours)
            if key not in self._compared:
                self._compared[key] = _with_displaced(neighbours, [_stem(layer.slot) for layer in neighbours])
            found += self._compared[key]
        return found


def without_superseded(by_slot: Mapping[str, Layer], existing: Collection[str]) -> list[Layer]:
    """A deleted file stays in force, but yields to one of its name in another format. `existing` are slots."""
    successors = {places.without_format(slot): by_slot[slot] for slot in existing if slot in by_slot}
    kept = []
    for slot, layer in by_slot.items():
        successor = None if slot in existing else successors.get(places.without_format(slot))
        if successor is None:
            kept.append(layer)
        elif rest := {name: value for name, value in layer.settings.items() if name not in successor.settings}:
            kept.append(layer._replace(settings=rest))
    return kept


def is_from_the_run_itself(layer: Layer) -> bool:
    """Whether it comes from the run's own events, or from a file beside them."""
    return Rank.TEXT <= layer.rank < Rank.DISPLACED and places.precedence(layer.slot).level == 0


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _with_displaced(neighbours: list[Layer], stems: list[str]) -> list[Layer]:
    """Layers of one level, winners first, and more layers that keep each value that loses under its layer's stem."""
    if len(neighbours) < 2:
        return neighbours
    winners = resolve(neighbours)
    taken = set(winners)
    displaced = []
    for layer, its_stem in zip(neighbours, stems, strict=True):
        losers = {
            claim_name(f"{its_stem}.{name}", taken): value
            for name, value in layer.settings.items()
            if not same(value, winners[name])
        }
        if losers:
            slot = _DISPLACED_SLOT.format(layer.slot)
            displaced.append(Layer(slot, Rank.DISPLACED + layer.rank, layer.origin, losers))
    return neighbours + displaced


def resolve(winners_first: list[Layer]) -> Settings:
    if len(winners_first) == 1:
        return winners_first[0].settings
    settings: Settings = {}
    for layer in reversed(winners_first):
        settings.update(layer.settings)
    return settings


def resolve_all(winners_first: Mapping[Key, list[Layer]]) -> dict[Key, RunSettings]:
    """As resolve() for each run, but a large layer that several have is not copied for each."""
    users = Counter(id(layer.settings) for its_layers in winners_first.values() for layer in its_layers)
    bases: dict[tuple[int, ...], Settings] = {}
    resolved: dict[Key, RunSettings] = {}
    for run, its_layers in winners_first.items():
        shared = [
            each for each in its_layers if len(each.settings) > _MOST_NAMES_TO_COPY and users[id(each.settings)] > 1
        ]
        if not shared:
            resolved[run] = resolve(its_layers)
            continue
        key = tuple(id(layer.settings) for layer in shared)
        if key not in bases:
            bases[key] = resolve(shared)
        own_names = [name for layer in its_layers if id(layer.settings) not in key for name in layer.settings]
        resolved[run] = Overlay({name: _winning_value(its_layers, name) for name in own_names}, bases[key])
    return resolved


def _winning_value(winners_first: list[Layer], name: str) -> Value:
    return next(layer.settings[name] for layer in winners_first if name in layer.settings)


def names_in(all_settings: Iterable[RunSettings]) -> set[str]:
    """What several runs share is gone through once."""
    parts = {id(part): part for settings in all_settings for part in _own_and_shared(settings)}
    return set[str]().union(*parts.values())


def surely_equal(all_settings: Iterable[RunSettings]) -> Settings:
    """The settings that all these runs have from layers that they share. Others may be equal too."""
    parts = list(map(_own_and_shared, all_settings))
    first, *others = {id(shared): shared for _, shared in parts}.values() or [_NOTHING]
    own_names = set[str]().union(*(own for own, _ in parts))
    return {
        name: value
        for name, value in first.items()
        if name not in own_names and all(name in other and same(value, other[name]) for other in others)
    }


def unequal_names(all_settings: list[RunSettings]) -> set[str]:
    """A quick sieve for the names in which these runs may differ. What they share is gone through once."""
    parts = list(map(_own_and_shared, all_settings))
    distinct_shared = {id(shared): shared for _, shared in parts}
    first_own, first_shared = parts[0]
    unequal = {name for own, _ in parts for name, _ in own.items() ^ first_own.items()}
    return unequal | {name for shared in distinct_shared.values() for name, _ in shared.items() ^ first_shared.items()}


def _own_and_shared(settings: RunSettings) -> tuple[RunSettings, RunSettings]:
    return (settings.own, settings.shared) if isinstance(settings, Overlay) else (settings, _NOTHING)


def origins(winners_first: Iterable[Layer]) -> dict[str, str]:
    """Of each name."""
    found: dict[str, str] = {}
    for layer in winners_first:
        found = dict.fromkeys(layer.settings, layer.origin) | found
    return found
