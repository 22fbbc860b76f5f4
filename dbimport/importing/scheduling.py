"""In which order runs are loaded, on how many threads, and when a cycle stops early."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from dbimport.common.clock import Clock
from dbimport.importing import pipeline
from dbimport.loading.loader import RunLoader
from dbimport.logdirs.location import REMOTE_THREADS

_LIVE_BYTES = 1 << 20  # a known run that is no further behind than this counts as live
_LIVE_QUEUE_BYTES = 8 << 20  # all that is queued must be written before live runs get their next turn
_SMALL_RUN_BYTES = 256 << 10  # loading less is nearly all Python, which contends with the writer for the GIL
_ONE_COMMIT_BYTES = 4 << 20  # less is loaded before anything is written, so a thread gains nothing
_LOCAL_THREADS = 2  # the kernel on one thread is already several times faster than SQLite


def _never() -> bool:
    return False


@dataclass(frozen=True)
class Limits:
    """What may end a cycle early. It then commits what it has read."""

    stopped: Callable[[], bool] = _never
    backlog_seconds: float | None = None  # how long to spend on runs that are far behind; None: until they are done


NO_LIMITS = Limits()


class Turn(NamedTuple):
    """A run's place in a cycle."""

    loader: RunLoader
    backlog_bytes: int
    is_live: bool  # it was up to date a moment ago, and so is loaded to its end whatever the time


class Scheduler:
    """Applies the limits of one cycle. The time for backlogs starts when the first of them gets its turn."""

    def __init__(self, limits: Limits, clock: Clock) -> None:
        self._limits = limits
        self._clock = clock
        self._deadline: float | None = None

    @property
    def queue_bytes(self) -> int:
        return pipeline.QUEUE_BYTES if self._limits.backlog_seconds is None else _LIVE_QUEUE_BYTES

    def turns(self, loaders: list[RunLoader]) -> list[Turn]:
        """If time is limited, live runs go first, and then the shortest backlog."""
        turns = []
        for loader in loaders:
            backlog_bytes = loader.backlog_bytes()
            turns.append(Turn(loader, backlog_bytes, is_live=bool(loader.files) and backlog_bytes <= _LIVE_BYTES))
        if self._limits.backlog_seconds is not None:
            turns.sort(key=lambda turn: (not turn.is_live, turn.backlog_bytes))
        return turns

    def must_stop(self, turn: Turn, can_resume: bool = True) -> bool:
        """Work that would have to start afresh is not stopped for the time, or it might never end."""
        if self._limits.stopped():
            return True
        if turn.is_live or not can_resume or self._limits.backlog_seconds is None:
            return False
        if self._deadline is None:
            self._deadline = self._clock.monotonic() + self._limits.backlog_seconds
            return False
        return self._clock.monotonic() > self._deadline


class Producers(NamedTuple):
    threads: int  # with 0, the writer's thread does the loading too
    keep_to_lulls: bool = False


def producers(asked: int | None, turns: list[Turn], is_remote: bool) -> Producers:
    total_bytes = sum(turn.backlog_bytes for turn in turns)
    are_small = not is_remote and total_bytes < len(turns) * _SMALL_RUN_BYTES
    if asked is not None:
        return Producers(asked if asked > 1 else 0, keep_to_lulls=are_small)
    if is_remote:
        return Producers(REMOTE_THREADS)
    if are_small:
        return Producers(0 if total_bytes < _ONE_COMMIT_BYTES else 1, keep_to_lulls=True)
    has_spare_cores = (os.cpu_count() or 1) > _LOCAL_THREADS  # the writer needs one
    return Producers(_LOCAL_THREADS if has_spare_cores else 1)
