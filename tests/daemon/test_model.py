"""Random scripts of file actions, against a model that knows streams of points and nothing of bytes or offsets."""

import itertools
import random
from dataclasses import dataclass, field

import pytest

from tests import logs


@dataclass(eq=False)
class Stream:
    """All that one writer will ever write. A file holds some prefix of it."""

    run: str
    next_step: int
    data: bytes
    opening: int  # the size of its first record, which tells it from other streams
    points: list = field(default_factory=list)  # where its record ends, tag, step, wall time
    imported: int = 0  # bytes
    holder: str = ""  # the name under which all of that was last seen
    replaced: bool = False


class World:
    def __init__(self, ws, rng):
        self.ws, self.rng, self.ticks = ws, rng, itertools.count(1000)
        self.streams, self.files = [], {}  # run and name: stream and size

    def store(self, key, stream, size):
        self.files[key] = (stream, size)
        self.ws.write(stream.data[:size], run=key[0], name=key[1])

    def new_name(self, run):
        return run, f"events.out.tfevents.{self.rng.randrange(10)}.{next(self.ticks)}"

    def new_writer(self, key=None):
        key, opening = key or self.new_name(self.rng.choice("ab")), logs.version(next(self.ticks))
        self.streams.append(Stream(key[0], self.rng.randrange(30), opening, len(opening)))
        self.store(key, self.streams[-1], len(opening))

    def append(self, key, cut=0):
        stream, size = self.files[key]
        for _ in range(self.rng.choice([1, 3, 40])):
            point = (self.rng.choice("xy"), stream.next_step, next(self.ticks))
            stream.data += logs.scalar(point[1], tag=point[0], wall_time=point[2])
            stream.points.append((len(stream.data), *point))
            stream.next_step += self.rng.choice([0, 1, 1])
        self.files[key] = (stream, len(stream.data) - cut)
        self.ws.append(stream.data[size : len(stream.data) - cut], run=key[0], name=key[1])

    def partial_write(self, key):
        self.append(key, cut=self.rng.randrange(1, 30))

    def rename(self, key):
        new = self.new_name(key[0])
        self.ws.logs.joinpath(*key).rename(self.ws.logs.joinpath(*new))
        self.files[new] = self.files.pop(key)

    def replace(self, key):
        self.new_writer(key)

    def truncate(self, key):
        stream, size = self.files[key]
        self.store(key, stream, self.rng.randint(stream.opening, size))

    def delete(self, key):
        self.ws.logs.joinpath(*key).unlink()
        del self.files[key]

    def act(self):
        actions = [self.append] * 5 + [self.partial_write] * 2 + [self.rename, self.replace, self.truncate, self.delete]
        if not self.files or self.rng.random() < 0.1:
            self.new_writer()
        else:
            self.rng.choice(actions)(self.rng.choice(sorted(self.files)))

    def poll(self):
        for (_, name), (stream, size) in self.files.items():
            if size >= stream.imported:
                stream.imported = max([stream.opening] + [end for end, *_ in stream.points if end <= size])
                stream.holder = name
        for stream in self.streams:
            stream.replaced |= self.files.get((stream.run, stream.holder), (stream,))[0] is not stream

    def expected(self):
        rows = []
        for run, tag in itertools.product("ab", "xy"):
            series = {
                stream: [point[2:] for point in stream.points if point[0] <= stream.imported and point[1] == tag]
                for stream in self.streams
                if stream.run == run
            }
            restarts = [
                its[0] for stream, its in series.items() if its and its[-1][0] > its[0][0] and not stream.replaced
            ]
            for stream, its in series.items():
                for seq, (step, time) in enumerate(its):
                    orphaned = stream.replaced or any(when > its[-1][1] and step >= at for at, when in restarts)
                    rows.append((run, tag, step, time, seq, int(orphaned)))
        return sorted(rows)


@pytest.mark.parametrize("seed", range(12))
def test_the_database_follows_the_model(ws, watcher, seed):
    rng = random.Random(seed)
    world, daemon = World(ws, rng), watcher()
    for _ in range(80):
        for _ in range(rng.choice([1, 1, 2, 6])):
            world.act()
        if rng.random() < 0.15:
            daemon.close()
            daemon = watcher()
        while daemon.cycle() == 0 and daemon.observer.last_report.bytes_behind:
            pass
        world.poll()
        assert daemon.observer.complaint() is None
        assert sorted(ws.rows("SELECT run, tag, step, wall_time, seq, orphaned FROM all_scalars")) == world.expected()
    assert ws.count("problems WHERE kind != 'replaced'") == 0
