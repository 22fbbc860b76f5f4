"""Random scripts of file actions and commands, against a model that knows streams of points and little of bytes."""

import itertools
import operator
import random
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

import dbimport
from tests import logs

SCALARS = ("x", "y")
PICTURE = "picture"
POINTS = """
    SELECT run, tag, step, wall_time, seq, orphaned FROM all_scalars
    UNION ALL SELECT run, tag, step, wall_time, seq, orphaned FROM all_blobs"""


def picture_at(time):
    return b"picture at %d" % time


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
        self.pruned = set()  # wall times, which no two points share
        self.joined = False
        self.settings = {}  # by directory
        self.options = {"link": [], "skip": []}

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
            tag, step, time = self.rng.choice([*SCALARS, PICTURE]), stream.next_step, next(self.ticks)
            if self.rng.random() < 0.1:
                stream.data += logs.histogram(step, wall_time=time)
                stream.points.append((len(stream.data), "weights", step, time))
            if tag == PICTURE:
                stream.data += logs.image(picture_at(time), step, wall_time=time)
            else:
                stream.data += logs.scalar(step, tag=tag, wall_time=time)
            stream.points.append((len(stream.data), tag, step, time))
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

    def configure(self, key):
        run = key[0]
        self.settings[run] = self.settings.get(run, 1) * 10  # of another size, so that no clock need have ticked
        self.ws.write(b"of_%s: '%d'" % (run.encode(), self.settings[run]), run=run, name="config.yaml")

    def act(self):
        actions = [self.append] * 5 + [self.partial_write] * 2 + [self.rename, self.replace, self.truncate, self.delete]
        actions.append(self.configure)
        if not self.files or self.rng.random() < 0.1:
            self.new_writer()
        else:
            self.rng.choice(actions)(self.rng.choice(sorted(self.files)))

    def prune(self):
        tag, keep = self.rng.choice([*SCALARS, PICTURE]), self.rng.choice([0, 3, 20])
        points = [row for row in self.expected() if row[1] == tag]
        if not points:
            return
        streams = {time: stream for stream in self.streams for *_, time in stream.points}
        drops_orphans = self.rng.random() < 0.5
        curves = defaultdict(list)
        for run, _, step, time, _, orphaned in points:
            if not (orphaned and drops_orphans):
                curves[streams[time] if orphaned else run].append((step, time))
        kept = set()
        for curve in curves.values():
            kept.update(time for _, time in curve[::-1][:keep])
            for directory in "ab" if keep and tag != PICTURE else ():
                if piece := [point for point in curve if streams[point[1]].run == directory]:
                    by_value = operator.itemgetter(0)
                    kept.update(time for _, time in (min(piece, key=by_value), max(piece, key=by_value), piece[-1]))
        doomed = {row[3] for row in points} - kept
        db = dbimport.open(self.ws.db)
        report = db.prune(["scalars", "images"], tag=tag, keep_last=keep, drop_orphans=drops_orphans)
        assert report["points"] == len(doomed)
        self.pruned |= doomed

    def join_or_part(self):
        if self.joined:
            dbimport.open(self.ws.db).join(run="job", undo=True)
            self.joined = False
        elif self.ws.count("Runs") == 2:
            dbimport.open(self.ws.db).join(run=["a", "b"], name="job", force=True)
            self.joined = True

    def link_or_copy(self):
        self.toggle("link", "images")
        if self.options["link"]:
            return
        still_linked = set(self.ws.column("SELECT wall_time FROM all_blobs WHERE data IS NULL"))
        for stream in self.streams:
            held, size = self.files.get((stream.run, stream.holder), (None, 0))
            assert held is not stream or not still_linked & {time for end, *_, time in stream.points if end <= size}

    def skip_or_rebuild(self):
        self.toggle("skip", "histograms")

    def toggle(self, option, kind):
        self.options[option] = [] if self.options[option] else [kind]
        self.ws.reload(**{option: self.options[option]})

    def shown_as(self, directory):
        return "job" if self.joined else directory

    def poll(self):
        for (_, name), (stream, size) in self.files.items():
            if size >= stream.imported:
                stream.imported = max([stream.opening] + [end for end, *_ in stream.points if end <= size])
                stream.holder = name
        for stream in self.streams:
            stream.replaced |= self.files.get((stream.run, stream.holder), (stream,))[0] is not stream

    def expected(self):
        """In written order."""
        rows = []
        for run, tag in itertools.product(sorted(set(map(self.shown_as, "ab"))), [*SCALARS, PICTURE]):
            series = {
                stream: [point[2:] for point in stream.points if point[0] <= stream.imported and point[1] == tag]
                for stream in self.streams
                if self.shown_as(stream.run) == run
            }
            restarts = [
                its[0] for stream, its in series.items() if its and its[-1][0] > its[0][0] and not stream.replaced
            ]
            for stream, its in series.items():
                for seq, (step, time) in enumerate(point for point in its if point[1] not in self.pruned):
                    orphaned = stream.replaced or any(when > its[-1][1] and step >= at for at, when in restarts)
                    rows.append((run, tag, step, time, seq, int(orphaned)))
        return rows

    def check(self):
        expected = self.expected()
        assert sorted(self.ws.rows(POINTS)) == sorted(expected)
        for time, data in self.ws.rows("SELECT wall_time, data FROM all_blobs WHERE data NOT NULL"):
            assert data == picture_at(time)
        settings = set(self.ws.rows("SELECT run, name, CAST(value AS TEXT) FROM settings"))
        for run, value in self.settings.items():
            if any(directory == run for directory, _ in self.files):  # without event files, it is not looked at
                assert (self.shown_as(run), f"of_{run}", str(value)) in settings


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.matrix(2)
def test_the_database_follows_the_model(ws, watcher, seed, restart_rule_alone):
    rng = random.Random(seed)
    world, daemon = World(ws, rng), watcher()
    for _ in range(60):
        for _ in range(rng.choice([1, 1, 2, 6])):
            world.act()
        while daemon.cycle() == 0 and daemon.observer.last_report.bytes_behind:
            pass
        world.poll()
        assert daemon.observer.complaint() is None
        world.check()
        if rng.random() < 0.2:
            rng.choice([world.prune, world.prune, world.join_or_part])()
            world.check()
        if rng.random() < 0.25:
            daemon.close()  # which frees the lock for `reload`
            rng.choice([world.link_or_copy, world.skip_or_rebuild])()
            world.check()
            daemon = watcher()
    assert ws.count("problems WHERE kind != 'replaced'") == 0
