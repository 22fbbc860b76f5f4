"""A run is known by its files' contents, wherever they go."""

import os
import random
import shutil
from dataclasses import dataclass, field

import pytest

import dbimport
from tests.logs import FILE, OTHER, flip, scalar, text, version


def job(value, tag="loss", steps=range(3)):
    return version(value) + b"".join(scalar(step, value, tag, value + step) for step in steps)


def swap(first, second):
    aside = first.with_name("aside")
    first.rename(aside)
    second.rename(first)
    aside.rename(second)


def values(db):
    with dbimport.open(db) as database:
        found = database.sql("SELECT DISTINCT run, tag, value FROM all_scalars")
    return sorted(found.itertuples(index=False, name=None))


def labels(db):
    with dbimport.open(db) as database:
        return sorted(database.sql("SELECT run, label FROM labels").itertuples(index=False, name=None))


@pytest.fixture(params=[None, 3], ids=["one file", "shards"])
def reload(request, ws):
    return lambda: ws.reload(shards=request.param)


@pytest.mark.parametrize("second_name", [FILE, OTHER])
def test_runs_that_trade_directories_keep_their_labels_prunings_and_bars(ws, reload, second_name):
    ws.write(job(1, steps=range(9)), run="a")
    ws.write(job(2), run="b", name=second_name)
    ws.write(job(3), run="c")
    reload()
    dbimport.open(ws.db).annotate(run="a", label="first")
    dbimport.open(ws.db).prune("scalars", run="a", keep_last=4)
    dbimport.open(ws.db).remove(run="c")

    swap(ws.logs / "a", ws.logs / "b")
    swap(ws.logs / "a", ws.logs / "c")
    assert reload().points == 0
    assert values(ws.db) == [("b", "loss", 1), ("c", "loss", 2)]
    assert labels(ws.db) == [("b", "first")]


def test_a_run_that_takes_the_place_of_a_deleted_one_leaves_it_a_name_of_its_own(ws, reload):
    ws.write(job(1), scalar(0, 1, "accuracy"), run="a")
    ws.write(job(2), run="b", name=OTHER)
    reload()
    dbimport.open(ws.db).annotate(run="a", label="first")
    shutil.rmtree(ws.logs / "a")
    (ws.logs / "b").rename(ws.logs / "a")
    reload()
    assert values(ws.db) == [("a", "loss", 2), ("a (gone)", "accuracy", 1), ("a (gone)", "loss", 1)]
    assert labels(ws.db) == [("a (gone)", "first")]


def test_a_displaced_job_takes_its_sub_runs_along(ws):
    ws.write(job(1), run="a/train")
    ws.write(job(2), run="a/validation")
    ws.write(job(3), run="b/train")
    ws.reload()
    shutil.rmtree(ws.logs / "a")
    (ws.logs / "b").rename(ws.logs / "a")
    ws.reload()
    assert ws.rows("SELECT run_name, missing FROM Runs ORDER BY 1") == [
        ("a (gone)/train", 1),
        ("a (gone)/validation", 1),
        ("a/train", 0),
    ]


def test_a_job_may_resume_where_its_logs_were_deleted(ws):
    first = ws.write(job(1))
    ws.reload()
    first.unlink()
    ws.write(job(50, steps=range(3, 6)), name=OTHER)
    ws.reload()
    assert ws.rows("SELECT run, count(*) FROM scalars") == [("run", 6)]


def test_a_file_takes_its_points_to_another_run_and_a_copy_does_not(ws, reload):
    ws.write(job(1), run="a")
    moved = ws.write(job(2, "accuracy"), run="a", name=OTHER)
    ws.write(job(3), run="b")
    reload()
    moved.rename(ws.logs / "b" / OTHER)
    shutil.copytree(ws.logs / "a", ws.logs / "copy")
    reload()
    assert values(ws.db) == [("a", "loss", 1), ("b", "accuracy", 2), ("b", "loss", 3), ("copy", "loss", 1)]


def test_a_run_whose_last_file_joins_another_is_part_of_that(ws):
    moved = ws.write(job(1, "accuracy"), run="a", name=OTHER)
    ws.write(job(2), run="b")
    ws.reload()
    dbimport.open(ws.db).annotate(run="a", label="first")
    moved.rename(ws.logs / "b" / OTHER)
    ws.reload()
    assert ws.column("SELECT run_name FROM Runs") == ["b"]
    assert labels(ws.db) == [("b", "first")]


def test_a_run_follows_its_files_into_another_log_directory(ws):
    ws.write(job(1), run="a")
    ws.write(job(2), run="b")
    ws.reload()
    (ws.path / "best").mkdir()
    (ws.logs / "a").rename(ws.path / "best" / "a")
    assert dbimport.reload(ws.path / "best", ws.db, name="best").points == 0
    assert ws.rows("SELECT DISTINCT experiment, run FROM scalars ORDER BY 2") == [("best", "a"), ("exp", "b")]


@pytest.mark.parametrize("damaged_at", [20, 3000])
def test_reading_a_rotten_file_again_takes_nothing_away(ws, damaged_at):
    data = job(1, steps=range(500)) + text("kept", 1) + job(1, steps=range(500, 1000))
    path = ws.write(data)
    ws.reload(skip=["text"])
    path.write_bytes(data[:damaged_at] + b"\xa5" * 15_000 + data[damaged_at + 15_000 :])
    ws.reload(skip=[])
    assert ws.steps() == list(range(1000))
    assert ws.column("SELECT text FROM texts") == ["kept"]


@dataclass(eq=False)
class Job:
    """One event file. Its number is its tag and its wall time, so each point says which job it is of."""

    number: int
    data: bytes
    steps: int = 0
    stored: set = field(default_factory=set)
    is_removed: bool = False


class World:
    """Does things to a log directory and a database, and knows what must then be stored."""

    DIRECTORIES = ("a", "b", "c", "d", "e/train", "f/train")

    def __init__(self, ws, seed, shards):
        self.ws = ws
        self.random = random.Random(seed)
        self.shards = shards
        self.jobs = []
        self.places = {}  # the directory and name of each job whose file exists
        self.history = []

    def path(self, of_job):
        return self.ws.logs.joinpath(*self.places[of_job])

    def write(self, of_job, data):
        """By way of a new inode, since the clock may not have ticked."""
        path = self.path(of_job)
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.ws.path / "new").write_bytes(data)
        os.replace(self.ws.path / "new", path)

    def any_job(self):
        return self.random.choice(list(self.places))

    def start(self):
        number = len(self.jobs) + 1
        new = Job(number, version(number))
        self.jobs.append(new)
        self.places[new] = (self.random.choice(self.DIRECTORIES), f"events.out.tfevents.{number}.host")
        self.grow(new)

    def grow(self, grown=None):
        grown = grown or self.any_job()
        for step in range(grown.steps, grown.steps + self.random.randint(2, 20)):
            grown.data += scalar(step, tag=str(grown.number), wall_time=grown.number + step)
            grown.steps += 1
        self.write(grown, grown.data)

    def rot(self):
        """Only what has been imported, so that the model need not know which records a flip costs."""
        rotting = self.any_job()
        if len(rotting.stored) == rotting.steps > 4:
            self.write(rotting, flip(rotting.data, self.random.randrange(len(rotting.data))))

    def move_file(self):
        moving = self.any_job()
        old = self.path(moving)
        self.places[moving] = (self.random.choice(self.DIRECTORIES), old.name)
        self.path(moving).parent.mkdir(parents=True, exist_ok=True)
        old.rename(self.path(moving))

    def copy_file(self):
        """Within its directory, where a copy is the same file."""
        path = self.path(self.any_job())
        shutil.copy(path, f"{path}.bak")
        self.reload()
        os.unlink(f"{path}.bak")

    def swap(self, directories=None):
        first, second = directories or self.random.sample(self.DIRECTORIES, 2)
        for directory in (first, second):
            (self.ws.logs / directory).mkdir(parents=True, exist_ok=True)
        swap(self.ws.logs / first, self.ws.logs / second)
        other = {first: second, second: first}
        self.places = {each: (other.get(where, where), name) for each, (where, name) in self.places.items()}

    def delete(self):
        directory = self.random.choice(self.DIRECTORIES)
        shutil.rmtree(self.ws.logs / directory, ignore_errors=True)
        self.places = {each: place for each, place in self.places.items() if place[0] != directory}
        return directory

    def overwrite(self):
        directory = self.delete()
        self.swap([directory, self.random.choice([each for each in self.DIRECTORIES if each != directory])])

    def remove(self):
        self.reload()
        runs = self.runs()
        run = runs.get(self.any_job().number)
        if run is not None:
            for each in self.jobs:
                each.is_removed |= runs.get(each.number) == run
            dbimport.open(self.ws.db).remove(run=run)

    def rows(self, sql):
        with dbimport.open(self.ws.db) as database:
            return list(database.sql(sql).itertuples(index=False, name=None))

    def runs(self):
        return {int(tag): run for tag, run in self.rows("SELECT DISTINCT tag, run FROM all_scalars")}

    def reload(self):
        skip = self.random.choice([[], ["text"]])
        assert not self.ws.reload(shards=self.shards, skip=skip).errors
        for each in self.places:
            each.stored = set(range(each.steps))

        expected = [(str(each.number), step) for each in self.jobs if not each.is_removed for step in each.stored]
        assert sorted(self.rows("SELECT tag, step FROM scalars")) == sorted(expected), self.history
        runs = self.runs()
        for each, (directory, _) in self.places.items():
            assert each.is_removed or runs[each.number] == directory, self.history

    def act(self):
        actions = [self.start, self.swap, self.delete, self.overwrite, self.reload, self.reload, self.start]
        if self.places:
            actions += [self.grow, self.rot, self.move_file, self.move_file, self.copy_file, self.swap, self.remove]
        action = self.random.choice(actions)
        self.history.append(action.__name__)
        action()


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize("seed", range(int(os.environ.get("DBIMPORT_MODEL_SEEDS", "4"))))
@pytest.mark.matrix(3)
def test_no_stored_point_is_lost_and_no_job_counts_twice(ws, seed, shards):
    world = World(ws, seed, shards)
    world.start()
    world.reload()
    for _ in range(60):
        world.act()
    world.reload()
