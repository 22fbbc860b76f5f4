"""No planted secret is in a database's bytes, in an export or on a page, whichever release imported it."""

import contextlib
import shutil
import sqlite3
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import dbimport
from tests import logs
from tests.board import servers
from tests.compatibility import planted, sample

FROM_EVENTS = {"hub_token": "***", "push_token": "<PUSH_TOKEN>", "gamma": 0.9, "api_key": "***", "label": "***"}
FROM_FILES = {"env": '["WANDB_API_KEY=***", "A=b"]', "repository": "https://***@example.invalid/a.git", "depth": 3}


def leaking(*paths):
    """The files at or below these paths, or beside them as a WAL is, that hold a secret."""
    files = [file for path in paths for each in path.parent.glob(f"{path.name}*") for file in [each, *each.rglob("*")]]
    assert files
    return [file.name for file in files if file.is_file() and planted.MARK.encode() in file.read_bytes()]


@contextlib.contextmanager
def wal_kept(db):
    """The last connection that closes deletes the WAL."""
    with contextlib.closing(sqlite3.connect(db)) as other:
        other.execute("SELECT * FROM sqlite_master").fetchall()
        yield
        assert Path(f"{db}-wal").exists()


def unpack(ws, version):
    with zipfile.ZipFile(Path(__file__).with_name(f"v{version}-secrets.zip")) as archive:
        archive.extractall(ws.path)
    assert leaking(ws.db) == [ws.db.name]


def assert_only_secrets_are_gone(db, expected):
    stored = dbimport.open(db).sql("SELECT name, value FROM settings WHERE run = 'a'")
    assert dict(stored.values.tolist()).items() >= expected.items()
    assert dbimport.open(db).texts("how", run="a").text.tolist() == ["train.py --hub_token ***"]
    assert len(dbimport.open(db).scalars("loss", run="a")) == 10


def assert_no_export_leaks(ws):
    out = ws.path / "out"
    out.mkdir()
    db = dbimport.open(ws.db)
    for kind in "texts", "hparams", "settings":
        for extension in "csv", "json", "jsonl", "parquet":
            db.export(out / f"{kind}.{extension}", kind=kind)
        pd.read_parquet(out / f"{kind}.parquet").to_csv(out / f"{kind}.uncompressed")
    db.export(out / "events", format="tfevents")
    db.export(out / "copy.db")
    db.report(out / "report.html")
    dbimport.merge(ws.db, out / "merged.db")
    for view in sample.public_columns(out / "copy.db"):
        (out / f"{view}.txt").write_text(repr(db.sql(f"SELECT * FROM {view}").values.tolist()))
    assert leaking(out) == []
    assert_only_secrets_are_gone(out / "copy.db", FROM_EVENTS)


def assert_no_page_leaks(ws):
    with servers.ours(ws) as board:
        tags = board.json("plugin/text/tags")["a"]
        pages = [board.json("plugin/text/text", run="a", tag=tag) for tag in tags]
        pages += [board.hparams("experiment"), board.sessions(), board.ask("names")]
        pages += [board.ask("table", settings=[*FROM_EVENTS, *FROM_FILES]), board.ask("diff", runs=["a", "b"])]
        assert "train.py" in repr(pages) and "***" in repr(pages[-2])
        assert planted.MARK not in repr(pages) + board.daemon.log


@pytest.mark.parametrize("sink", ["sqlite", "import-op"])
def test_an_import_stores_no_secret(ws, sink, caplog):
    caplog.set_level("DEBUG", "dbimport")
    ws.write(logs.scalar(0), run="first")
    ws.reload()
    with wal_kept(ws.db):
        planted.write(ws)
        ws.reload(sink=sink)
        dbimport.open(ws.db).annotate(run="a", set={"db": {"password": "PLANTED"}, "other": planted.SHAPED})
        assert leaking(ws.db) == []
    assert planted.MARK not in caplog.text and ws.count("problems") == 3
    assert_only_secrets_are_gone(ws.db, FROM_EVENTS | FROM_FILES | {"db.password": "***"})


@pytest.mark.parametrize("version", [1, 2, "latest"])
def test_no_export_or_page_has_a_secret(ws, version):
    if version == "latest":
        planted.write(ws)
        ws.reload()
    else:
        unpack(ws, version)
    before = ws.db.read_bytes()
    assert_no_export_leaks(ws)
    assert_no_page_leaks(ws)
    assert ws.db.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_sql_on_shards_that_were_not_upgraded_shows_no_secret(ws, version):
    unpack(ws, version)
    ws.rows("PRAGMA journal_mode = delete")  # such a shard is read in place
    shards = ws.path / "shards"
    shards.mkdir()
    for index in range(2):
        shard = shutil.copy(ws.db, shards / f"shard-{index:03}-of-002.db")
        logs.query(shard, "UPDATE _state SET shard = ?", f"{index}/2")
    db = dbimport.open(shards)
    shown = repr([db.sql(f"SELECT * FROM {view}").values.tolist() for view in sample.public_columns(ws.db)])
    assert "train.py" in shown and planted.MARK not in shown


@pytest.mark.parametrize("version", [1, 2])
def test_the_upgrade_leaves_no_byte_of_a_secret(ws, version, caplog):
    unpack(ws, version)
    with wal_kept(ws.db):
        dbimport.open(ws.db).annotate(run="a", label="upgraded")
        assert leaking(ws.db) == []
    assert "Took secrets out" in caplog.text and ws.rows("PRAGMA integrity_check") == [("ok",)]
    assert_only_secrets_are_gone(ws.db, FROM_EVENTS | (FROM_FILES if version == 2 else {}))

    planted.write(ws)
    dbimport.reload(ws.logs, ws.path / "new.db", name="exp", exclude="gone")
    views = ("texts", "hparams", "tensors")
    assert logs.dump(ws.db, views) == logs.dump(ws.path / "new.db", views)


def test_a_format_2_database_with_no_settings_is_read(ws):
    unpack(ws, 2)
    ws.rows("DELETE FROM _settings")
    assert dbimport.open(ws.db).runs().seed.tolist() == [0, 1]


@pytest.mark.parametrize("is_watched", [False, True])
def test_what_is_removed_is_gone_after_a_vacuum(ws, is_watched):
    ws.write(logs.scalars(range(5)), run="kept")
    ws.write(logs.version(5), *planted.PADDING, logs.text(planted.MARK), *planted.PADDING, run="private")
    ws.reload()
    with wal_kept(ws.db), contextlib.ExitStack() as stack:
        if is_watched:
            stack.enter_context(logs.Daemon(ws, "watch", "logs", "--interval", 0.1))
            ws.append(logs.text(planted.MARK, step=1), *planted.PADDING, run="private")
            logs.eventually(lambda: ws.count("texts") == 2)
        dbimport.open(ws.db).remove(run="private")
        dbimport.open(ws.db).vacuum()
        logs.eventually(lambda: not is_watched or not leaking(ws.db))
        assert leaking(ws.db) == []
