"""Writes the samples of the current format version: python -m tests.compatibility.sample.

A sample is a zip file with a database, the logs as it last saw them, and what its views held. The logs are imported
from fsspec's memory, so that the database names no machine's path. A second sample has one sweep twice: in a file
and in a directory of shards.
"""

import ast
import contextlib
import tempfile
import zipfile
from pathlib import Path

import fsspec

import dbimport
from dbimport.store.connection import FORMAT_VERSION
from tests import logs

URL = "memory://sample"
LONG_IMAGE = bytes(range(256)) * 160
SOUND = {"sample_rate": 8000, "encoded_audio_string": b"wav"}
RESULTS = b"epoch,loss\n1,0.5\n2,0.4\n3,0.3\n2,0.45\n3,0.35\n"


def reload(ws, db=None, **options):
    memory = fsspec.filesystem("memory")
    with contextlib.suppress(FileNotFoundError):
        memory.rm(URL, recursive=True)
    memory.put(str(ws.logs), URL, recursive=True)
    return dbimport.reload(URL, db or ws.db, **options)


def fill(ws):
    """Gives every table a row: each kind of data, a restart, damage, small polls, and runs that were edited or lost."""
    ws.write(logs.version(), logs.hparams({"lr": 0.1, "name": "é", "on": True}), logs.graph(), run="all")
    ws.append(logs.scalars(range(1500)), logs.scalar(5, float("nan"), "odd"), logs.histogram(), run="all")
    ws.append(logs.image(b"png"), logs.image(b"png", 1), logs.text("words"), run="all")
    ws.append(logs.tensor("own", "plugin", shape=[2], float_val=[1, 2]), run="all")
    ws.append(logs.tensor("tf2", "scalars", float_val=[1]), logs.flip(logs.scalar(1), 20), logs.text("more"), run="all")
    ws.write(logs.scalars(range(100)), run="resumed")
    ws.write(logs.start(50, 2000), logs.scalars(range(50, 60), since=2001), run="resumed", name=logs.OTHER)
    for number, run in enumerate(("old name", "removed", "gone")):
        ws.write(logs.scalar(number), run=run)
    reload(ws, name="exp")
    ws.append(logs.scalar(1500), logs.scalar(1501)[:20], run="all")
    (ws.logs / "gone" / logs.FILE).unlink()
    dbimport.open(ws.db).rename_run("old name", "new name")
    dbimport.open(ws.db).remove(run="removed")
    reload(ws)
    add_what_format_2_has(ws)
    add_what_format_3_has(ws)


def add_what_format_2_has(ws):
    """Settings, a blob in pieces, a clip, links, pruned points, labels, a note and joined runs."""
    db = dbimport.open(ws.db)
    ws.write(logs.version(7), logs.image(LONG_IMAGE), logs.record(logs.value_event("sound", audio=SOUND)), run="media")
    ws.write(b"lr: 1e-3\nlayers: [1, 2]", run="media", name="config.yaml")
    ws.write(b"lr: [", run="media", name="args.yaml")
    reload(ws)
    linked = SOUND | {"encoded_audio_string": b"linked"}
    ws.append(logs.record(logs.value_event("sound", step=1, audio=linked)), run="media")
    ws.append(logs.image(b"pruned", 1), logs.image(b"last", 2), run="media")
    ws.write(logs.version(8), logs.scalars(range(10)), run="job/version_0")
    ws.write(logs.version(2000), logs.scalars(range(5, 15), since=2001), run="job/version_1")
    reload(ws, link=["audio"])
    db.prune("images", run="media", keep_every=2)
    db.join(regex=r"(.*)/version_\d+")
    db.annotate(run="job", label="good", note="resumed once", set={"seed": 3})
    reload(ws)


def add_what_format_3_has(ws):
    """Packs, which all longer curves now are, a metric file with a restart, trials in one file, and a definition."""
    ws.write(RESULTS, run="table", name="results.csv")
    ws.write(logs.TWO_TRIALS, run="trials")
    reload(ws)
    dbimport.open(ws.db).define("twice", "2 * loss")


def fill_sweep(ws):
    """Runs with settings of every origin that logs have, and with a histogram's sums and a clip's fields."""
    for seed in range(4):
        run = f"seed={seed}"
        ws.write(logs.version(seed + 1), logs.scalars(range(20 + seed)), logs.hparams({"depth": seed}), run=run)
        ws.append(logs.text(f'{{"epochs": {10 + seed}}}', tag="args/text_summary"), run=run)
        ws.append(logs.histogram(), logs.record(logs.value_event("sound", audio=SOUND)), run=run)
        ws.write(b"lr: %de-3" % (seed + 1), run=run, name="config.yaml")
    reload(ws, name="sweep")
    reload(ws, ws.path / "shards", name="sweep", shards=2)


def contents(db, columns):
    """By name, so that a column that is added later changes nothing."""
    return {view: sorted(map(repr, logs.query(db, f"SELECT {its} FROM {view}"))) for view, its in columns.items()}


def public_columns(db):
    sql = """SELECT m.name, (SELECT group_concat(name, ', ') FROM pragma_table_info(m.name))
        FROM sqlite_master m WHERE type IN ('table', 'view') AND m.name NOT GLOB '_*'"""
    return dict(logs.query(db, sql))


def unpack(name, ws):
    """Returns the public columns of the sample's release, and what they held."""
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(ws.path)
    return ast.literal_eval((ws.path / "expected.txt").read_text("utf-8"))


def write(name, fill_workspace):
    with tempfile.TemporaryDirectory() as folder:
        ws = logs.Workspace(Path(folder))
        fill_workspace(ws)
        databases = sorted(ws.path.rglob("*.db"))
        for db in databases:
            logs.query(db, "PRAGMA wal_checkpoint(TRUNCATE)")
        columns = public_columns(ws.db)
        with zipfile.ZipFile(Path(__file__).with_name(name), "x", zipfile.ZIP_LZMA) as sample:
            sample.writestr("expected.txt", repr((columns, contents(ws.db, columns))))
            for path in (*databases, *filter(Path.is_file, ws.logs.rglob("*"))):
                sample.write(path, path.relative_to(ws.path))


if __name__ == "__main__":
    write(f"v{FORMAT_VERSION}.zip", fill)
    write(f"v{FORMAT_VERSION}-sweep.zip", fill_sweep)
