"""Any pieces, joined at any time, equal the same files in one directory. Undoing equals never having joined."""

import random
import shutil

import pytest

import dbimport
from tests import logs
from tests.importing.test_settings_files import assert_view_equals_library
from tests.logs import Workspace

REGEX = r"(.*)/version_\d+"
NAMED_ROWS = {
    "runs": "SELECT run_name, started_time, missing FROM Runs",
    "tags": "SELECT run_name, tag_name, plugin_name, kind FROM Runs JOIN Tags USING (run_id)",
}


def contents(db, views=logs.VIEWS):
    status = dbimport.open(db).status(scan=False)
    rows = {name: sorted(logs.query(db, sql), key=repr) for name, sql in NAMED_ROWS.items()}
    return logs.dump(db, views) | rows | {"counts": status["experiments"]}


def fresh_import(ws, name):
    dbimport.reload(ws.logs, ws.path / name, name="exp")
    return ws.path / name


def random_event(rng, step, now):
    return rng.choice(
        [logs.scalar(step, rng.random(), "loss", now)] * 10
        + [logs.scalar(step, rng.random(), "rare", now), logs.text("words", step, wall_time=now)]
        + [logs.histogram(step, wall_time=now), logs.image(b"%d" % step, step, wall_time=now)]
        + [logs.start(step, now), logs.hparams({"out_dir": step}, now), logs.graph(b"%d" % now, now)]
        + [logs.flip(logs.scalar(step), 20) + logs.scalar(step, wall_time=now)]
    )


class History:
    """Writes each file twice: to a piece, and to the one directory of its job."""

    def __init__(self, rng, apart, together):
        self.rng, self.apart, self.together = rng, apart, together
        self.files = []  # each is a job, a piece and a name
        self.jobs = ["a", "a", "b"]
        self.step = 0

    def append(self, file, data):
        job, piece, name = file
        self.apart.append(data, run=f"{job}/version_{piece}", name=name)
        self.together.append(data, run=job, name=name)

    def move_aside(self, job, new_name):
        """The job goes on under its new name, and another may take its place."""
        for workspace in (self.apart, self.together):
            (workspace.logs / job).rename(workspace.logs / new_name)
        self.files = [(new_name if its_job == job else its_job, piece, name) for its_job, piece, name in self.files]
        self.jobs.append(new_name)

    def advance(self, now):
        rng = self.rng
        chance = rng.random()
        new = (rng.choice(self.jobs), rng.randrange(4), f"events.tfevents.{now:04}")
        if chance < 0.08 or not self.files:
            self.files.append(new)
            self.step = rng.randrange(self.step + 1)
            self.append(new, logs.version(now))
            if [job for job, *_ in self.files].count(new[0]) == 1:  # so that no later piece begins at the start
                self.append(new, b"".join(logs.scalar(step, wall_time=now) for step in range(-1000, 0, 50)))
        elif chance < 0.11:  # a copy, after which the original or the copy may go on, but not both
            job, _, name = original = self.files.pop(rng.randrange(len(self.files)))
            copy = (job, new[1], name)
            if not (self.apart.logs / job / f"version_{new[1]}" / name).exists():
                data = (self.together.logs / job / name).read_bytes()
                self.apart.write(data, run=f"{job}/version_{new[1]}", name=name)
                original = rng.choice([original, copy])
            self.files.append(original)
        else:
            self.step += 1
            self.append(rng.choice(self.files) if chance > 0.95 else self.files[-1], random_event(rng, self.step, now))


@pytest.mark.parametrize("seed", [*range(10), 20, 32])
@pytest.mark.matrix(2)
def test_random_pieces(ws, tmp_path_factory, seed):
    rng = random.Random(seed)
    together = Workspace(tmp_path_factory.mktemp("together"))
    history = History(rng, ws, together)
    ws.write(logs.scalars(range(3)), run="other")
    together.write(logs.scalars(range(3)), run="other")
    ws.reload()
    db = dbimport.open(ws.db)
    join_time = [1, 160, rng.randrange(1, 160)][seed % 3]
    for now in range(1, 161):
        if now < 160:
            history.advance(now)
        if now == 160 or (now != join_time and rng.random() < 0.12):
            report = ws.reload()
        if now == join_time:
            db.join(regex=REGEX)
            report = ws.reload()
        if join_time < now < 150 and rng.random() < 0.02:  # undone for a while
            db.join(undo=True)
            history.append(history.files[-1], logs.scalar(history.step, wall_time=now + 0.5))
            ws.reload()
            assert contents(ws.db) == contents(fresh_import(ws, f"{now}.db"))
            db.join(regex=REGEX)
        if now == 100 and seed % 4 < 2:
            ws.reload()
            history.move_aside(history.files[0][0], "aside")
            ws.reload()
    assert report.orphans == together.reload().orphans
    assert contents(ws.db) == contents(together.db)
    assert_view_equals_library(ws.db)

    never_joined = fresh_import(ws, "never.db")
    shutil.rmtree(ws.logs)
    if seed % 2:
        dbimport.merge(together.db, ws.path / "merged.db")
        dbimport.open(ws.path / "merged.db").rename_experiment("exp", "first")
        dbimport.merge(ws.db, ws.path / "merged.db")
        db = dbimport.open(ws.path / "merged.db")
        db.remove(experiment="first")
    db.join(undo=True)
    assert contents(db.path, [*logs.VIEWS, "settings"]) == contents(never_joined, [*logs.VIEWS, "settings"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.matrix(2)
def test_random_pieces_joined_by_hand_one_at_a_time(ws, tmp_path_factory, seed):
    rng = random.Random(seed)
    together = Workspace(tmp_path_factory.mktemp("together"))
    history = History(rng, ws, together)
    for now in range(1, 161):
        history.advance(now)
        if now % 40 == 0:
            ws.reload()
            apart = ws.column("SELECT run_name FROM Runs WHERE run_name GLOB '*/version_*'")
            for piece in rng.sample(apart, len(apart)):
                dbimport.open(ws.db).join(run=piece, name=piece.partition("/")[0], force=True)
    together.reload()
    assert contents(ws.db) == contents(together.db)
    dbimport.open(ws.db).join(undo=True)
    assert contents(ws.db) == contents(fresh_import(ws, "never.db"))
