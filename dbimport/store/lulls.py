"""Tells a loader thread when the writer's thread can do without the GIL.

Loading small runs is nearly all Python. Left to itself, such a loader takes the GIL from the writer until the queue is
full, and then has nothing to do while the writer is inside SQLite. So it works only in the writer's lulls.
"""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar

_LEAST_ROWS = 200  # fewer are done before a loader could use the time

_listener: ContextVar[threading.Event | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def announced_to(event: threading.Event) -> Iterator[None]:
    """`event` is set during this thread's lulls."""
    token = _listener.set(event)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def lull(rows: int = _LEAST_ROWS) -> Iterator[None]:
    """Around a long call that releases the GIL. If its length depends on them, say on how many rows it works."""
    event = _listener.get() if rows >= _LEAST_ROWS else None
    if event:
        event.set()
    try:
        yield
    finally:
        if event:
            event.clear()
