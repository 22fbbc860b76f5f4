"""Gives each run or group a colour and dashes, the same in every panel, figure and browser.

Lines take their turn in the order in which they began, so one that arrives later changes no other.
"""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple, TypeVar

from dbimport.common.names import natural_order
from dbimport.store.read.snapshot import RunRow, Snapshot

T = TypeVar("T", bound=Hashable)

COLOURS = 10  # in matplotlib's cycle
DASHES = 3


class Look(NamedTuple):
    colour: int
    dashes: int  # 0 is solid


def in_order_of_arrival(state: Snapshot) -> list[RunRow]:
    return sorted(state.runs(), key=lambda run: (run.started_time or 0, run.experiment, natural_order(run.name)))


def assign(known: Iterable[T], chosen: Collection[T]) -> dict[T, Look]:
    """Each has the colour of its place among all that are known. Among few, a later one gives way if that is taken."""
    places = {each: place for place, each in enumerate(dict.fromkeys(known)) if each in chosen}
    if len(places) > COLOURS * DASHES:
        return {each: Look(place % COLOURS, place // COLOURS % DASHES) for each, place in places.items()}
    looks: dict[T, Look] = {}
    for turn, (each, place) in enumerate(places.items()):
        candidates = (Look((place + step) % COLOURS, turn // COLOURS) for step in range(COLOURS))
        looks[each] = next(look for look in candidates if look not in looks.values())
    return looks


def of_runs(state: Snapshot, chosen: Iterable[RunRow]) -> dict[RunRow, Look]:
    return assign(state.once(in_order_of_arrival), set(chosen))
