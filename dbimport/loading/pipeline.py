"""Producer threads, a queue bounded in bytes, and one consumer on the calling thread."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Generic, TypeVar

QUEUE_BYTES = 24 << 20

T = TypeVar("T")
Job = Generator[T, None, None]


class _Queue(Generic[T]):
    """An item counts against the bound until it has been consumed. One that is over the bound goes in alone."""

    def __init__(self, limit_bytes: int, producers: int) -> None:
        self._limit, self._producers = limit_bytes, producers
        self._items: deque[tuple[T, int]] = deque()
        self._bytes = 0
        self._changed = threading.Condition(threading.Lock())
        self.closed = False
        self.failure: BaseException | None = None

    def put(self, item: T, size: int) -> None:
        with self._changed:
            while self._bytes and self._bytes + size > self._limit and not self.closed:
                self._changed.wait()
            self._items.append((item, size))
            self._bytes += size
            self._changed.notify_all()

    def get(self, consumed_bytes: int) -> tuple[T, int] | None:
        """None once the producers have finished, or one has failed."""
        with self._changed:
            self._bytes -= consumed_bytes
            self._changed.notify_all()
            while not self._items and self._producers and not self.closed:
                self._changed.wait()
            return self._items.popleft() if self._items and not self.closed else None

    def leave(self, failure: BaseException | None) -> None:
        with self._changed:
            self._producers -= 1
            self.failure = self.failure or failure
            self.closed |= failure is not None
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()


def run(
    jobs: Sequence[Job[T]],
    consume: Callable[[T], None],
    size_of: Callable[[T], int],
    threads: int,
    queue_bytes: int = QUEUE_BYTES,
) -> None:
    """Consumes all that the jobs yield, each job's items in order. With no threads, the caller runs them.

    A failure on either side stops the other, and is raised here once every thread has been joined.
    """
    if not threads:
        for job in jobs:
            with contextlib.closing(job):
                for item in job:
                    consume(item)
        return

    waiting, count = deque(jobs), min(threads, len(jobs))
    queue = _Queue[T](queue_bytes, count)
    producers = [
        threading.Thread(target=_produce, args=(waiting, queue, size_of), name=f"dbimport-loader-{number}", daemon=True)
        for number in range(count)
    ]
    try:
        for producer in producers:
            producer.start()
        size = 0
        while taken := queue.get(size):
            item, size = taken
            consume(item)
    finally:
        queue.close()
        for producer in producers:
            if producer.ident is not None:
                producer.join()
    if queue.failure:
        raise queue.failure


def _produce(waiting: deque[Job[T]], queue: _Queue[T], size_of: Callable[[T], int]) -> None:
    failure = None
    try:
        while not queue.closed:
            try:
                job = waiting.popleft()
            except IndexError:
                break
            with contextlib.closing(job):
                for item in job:
                    queue.put(item, size_of(item))
                    if queue.closed:
                        break
    except BaseException as error:
        failure = error
    finally:
        queue.leave(failure)
