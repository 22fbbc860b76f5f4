"""Every dimension in which an input can grow, for the tests that count work and the benchmark that times it.

Each case prepares a workspace of size n, and returns the operation to measure.
"""

import json
import shutil
from collections.abc import Callable
from typing import NamedTuple

import dbimport
from tests import logs


class Dimension(NamedTuple):
    name: str
    size: int  # the benchmark's n
    prepare: Callable


DIMENSIONS = []


def dimension(name, size):
    def register(prepare):
        DIMENSIONS.append(Dimension(name, size, prepare))
        return prepare

    return register


def attempt(number, since=1000.0):
    """What a job logs between two restarts. Each goes back over the last step of the one before."""
    return logs.scalars(range(2 * number, 2 * number + 3), since=since + 10 * number)


def start(number):
    return logs.start(2 * number, 999.0 + 10 * number)


def file_name(number):
    return f"events.out.tfevents.{number:06}.host"


def write_files(ws, n, content=attempt):
    return [ws.write(content(number), name=file_name(number)) for number in range(n)]


def write_runs(ws, n):
    return [ws.write(attempt(number), run=f"r{number}").parent for number in range(n)]


def write_tags(ws, n):
    ws.write(*(logs.scalar(0, tag=f"tag{number}") for number in range(n)))


def write_images(ws, n):
    ws.write(*(logs.image(b"%d" % step, step) for step in range(n)))


def on_database(ws, action):
    def operation():
        with dbimport.open(ws.db) as db:
            action(db)

    return operation


def removal(ws):
    return on_database(ws, lambda db: db.remove(experiment="exp"))


@dimension("points in one file: import", 20_000)
def points(ws, n):
    ws.write(logs.scalars(range(n)))
    return ws.reload


@dimension("files in one run: import", 300)
def files(ws, n):
    write_files(ws, n)
    return ws.reload


@dimension("files in one run: remove", 300)
def files_removed(ws, n):
    write_files(ws, n)
    ws.reload()
    return removal(ws)


@dimension("renamed files", 300)
def files_renamed(ws, n):
    paths = write_files(ws, n)
    ws.reload()
    for path in paths:
        path.rename(f"{path}.old")
    return ws.reload


@dimension("deleted files", 300)
def files_deleted(ws, n):
    paths = write_files(ws, n)
    ws.reload()
    for path in paths[::2]:
        path.unlink()
    return ws.reload


@dimension("replaced files", 300)
def files_replaced(ws, n):
    write_files(ws, n)
    ws.reload()
    write_files(ws, n, lambda number: attempt(number, since=1e6) + logs.scalar(0))
    return ws.reload


@dimension("files read again for a loosened --skip", 300)
def files_rewound(ws, n):
    write_files(ws, n, lambda number: attempt(number) + logs.text("note"))
    ws.reload(skip="text")
    return lambda: ws.reload(skip=[])


@dimension("files with a START: import", 300)
def files_with_starts(ws, n):
    write_files(ws, n, lambda number: start(number) + attempt(number))
    return ws.reload


@dimension("files with a START: one new point", 150)
def point_after_files_with_starts(ws, n):
    paths = write_files(ws, n, lambda number: start(number) + attempt(number))
    ws.reload()
    ws.append(logs.scalar(10 * n, wall_time=1e6), name=paths[-1].name)
    return ws.reload


@dimension("STARTs in one file", 300)
def starts(ws, n):
    ws.write(*(start(number) + attempt(number) for number in range(n)))
    return ws.reload


@dimension("damaged records in one file", 5000)
def damaged_records(ws, n):
    ws.write(*(logs.scalar(step) + logs.flip(logs.scalar(step), 20) for step in range(n)))
    return ws.reload


@dimension("tags in one run: import", 5000)
def tags(ws, n):
    write_tags(ws, n)
    return ws.reload


@dimension("tags in one run: one new point", 10_000)
def point_after_tags(ws, n):
    write_tags(ws, n)
    ws.reload()
    ws.append(logs.scalar(1, tag="tag0"))
    return ws.reload


@dimension("tags in one run: remove", 2000)
def tags_removed(ws, n):
    write_tags(ws, n)
    ws.reload()
    return removal(ws)


@dimension("blobs: import", 2000)
def blobs(ws, n):
    write_images(ws, n)
    return ws.reload


@dimension("blobs: remove", 2000)
def blobs_removed(ws, n):
    write_images(ws, n)
    ws.reload()
    return removal(ws)


@dimension("runs: import", 300)
def runs(ws, n):
    write_runs(ws, n)
    return ws.reload


@dimension("runs: status, runs, rename, merge and remove", 300)
def runs_managed(ws, n):
    write_runs(ws, n)
    ws.reload()
    return lambda: manage(ws, "exp")


def manage(ws, experiment):
    dbimport.merge([ws.db], ws.path / "merged.db")
    with dbimport.open(ws.db) as db:
        db.status()
        db.runs()
        db.rename_experiment(experiment, "renamed")
        db.remove(experiment="*")


def write_runs_below_one_file(ws, n):
    """The file grows with the runs, so that work which goes by both grows a hundredfold."""
    ws.write(json.dumps({f"name{number}": number for number in range(10 * n)}).encode(), run=".", name="config.json")
    ws.write(b'{"name0": "another"}', run=".", name="args.json")
    for number in range(n):
        ws.write(attempt(number), run=f"seed={number}")


@dimension("runs and the settings file above them: import", 200)
def runs_below_one_file(ws, n):
    write_runs_below_one_file(ws, n)
    return ws.reload


@dimension("runs and the settings file above them: runs, a query, export, merge and remove", 200)
def runs_below_one_file_read(ws, n):
    write_runs_below_one_file(ws, n)
    ws.reload()

    def operation():
        with dbimport.open(ws.db) as db:
            db.runs(where="name1 = 1", columns="seed")
            db.sql("SELECT run, value FROM settings WHERE name = 'name1'")
            db.export(ws.path / "copy.db")
        dbimport.merge([ws.db], ws.path / "merged.db")
        removal(ws)()

    return operation


@dimension("runs: readmit, then import", 600)
def runs_readmitted(ws, n):
    write_runs(ws, n)
    ws.reload()
    removal(ws)()

    def operation():
        with dbimport.open(ws.db) as db:
            db.readmit(experiment="exp")
        ws.reload()

    return operation


@dimension("tags in one run: prune", 2000)
def tags_pruned(ws, n):
    ws.write(*(logs.scalars(range(5), tag=f"tag{number}") for number in range(n)))
    ws.reload()
    return on_database(ws, lambda db: db.prune("scalars", keep_last=1))


@dimension("runs, half of them moved: prune", 300)
def runs_pruned(ws, n):
    for number in range(n):
        ws.write(attempt(number), logs.image(b"%d" % number), run=f"r{number}")
    ws.reload()
    for number in range(0, n, 2):
        (ws.logs / f"r{number}").rename(ws.logs / f"moved{number}")
    return on_database(ws, lambda db: db.prune(["scalars", "images"], keep_last=0, missing=False))


@dimension("jobs of eight pieces, side by side: join --suggest", 50)
def resumptions(ws, n):
    for number in range(8 * n):  # even the smallest n has more runs than one is compared with
        job, piece = divmod(number, 8)
        points = logs.scalars(range(3 * piece, 3 * piece + 4), since=1000.0 + 100 * number)
        ws.write(logs.hparams({"lr": job % 2}), points, run=f"r{number}")
    ws.reload()
    return on_database(ws, lambda db: db.join(suggest=True))


def write_job(ws, number):
    for piece in range(2):
        for phase in ("train", "validation"):
            ws.write(attempt(piece, since=1000.0 + 100 * number), run=f"job{number}/version_{piece}/{phase}")


def remember_joins(ws):
    write_job(ws, 0)
    ws.reload()
    on_database(ws, lambda db: (db.join(sub_runs=True), db.join(regex=r"(.*)/version_\d+")))()


@dimension("jobs that remembered rules join: import", 100)
def jobs_joined_by_rules(ws, n):
    remember_joins(ws)
    for number in range(1, n):
        write_job(ws, number)
    return ws.reload


@dimension("moved runs", 300)
def runs_moved(ws, n):
    for number in range(n):  # as TensorFlow's writers start in one second
        ws.write(logs.version(), attempt(number), run=f"r{number}")
    ws.reload()
    for number in range(n):
        (ws.logs / f"r{number}").rename(ws.logs / f"moved{n - number}")
    return ws.reload


@dimension("log directories: import", 200)
def directories(ws, n):
    paths = write_runs(ws, n)
    return lambda: dbimport.reload(paths, ws.db)


@dimension("log directories of one experiment", 200)
def directories_of_one_name(ws, n):
    paths = [ws.write(attempt(number), run=f"d{number}/r{number}").parents[1] for number in range(n)]
    return lambda: dbimport.reload(paths, ws.db, name=["exp"] * n)


@dimension("log directories that have moved", 100)
def directories_moved(ws, n):
    dbimport.reload(write_runs(ws, n), ws.db)
    shutil.move(ws.logs, ws.path / "archive")
    return lambda: dbimport.reload(sorted((ws.path / "archive").iterdir()), ws.db)


@dimension("log directories, into two shards", 100)
def directories_in_shards(ws, n):
    paths = write_runs(ws, n)
    return lambda: dbimport.reload(paths, ws.path / "shards", shards=2)


@dimension("experiments: status, runs, rename, merge and remove", 100)
def experiments_managed(ws, n):
    dbimport.reload(write_runs(ws, n), ws.db, name=[f"e{number}" for number in range(n)])
    return lambda: manage(ws, "e0")


@dimension("shards of 100 runs in all", 3)
def shards(ws, n):
    write_runs(ws, 100)
    return lambda: dbimport.reload(ws.logs, ws.path / "shards", shards=n)
