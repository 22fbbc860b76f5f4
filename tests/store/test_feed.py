import contextlib
import random
import sqlite3
import threading
import time

import pytest

import dbimport
from dbimport import native
from dbimport.events import columns
from dbimport.native import extension
from dbimport.store import connection, providers, rows
from dbimport.store.scalars import layout
from tests import logs

pytestmark = pytest.mark.skipif(not native.AVAILABLE, reason="the kernel is not built")

SELECT = f"SELECT c0, c1 FROM {rows.FEED}"


@pytest.fixture
def db(tmp_path):
    with contextlib.closing(connection.connect(tmp_path / "any.db")) as opened:
        opened.execute("CREATE TABLE t (a UNIQUE, b)")
        yield opened


def test_the_feed_stores_what_bound_parameters_do():
    from tests import fuzzing

    rng = random.Random(0)
    for _ in range(200):
        fuzzing.check_inserts_agree(rng)


def test_an_import_without_the_feed_gives_the_same_database(ws):
    ws.write(*(logs.scalar(step) for step in range(2500)), logs.histogram(), logs.hparams({"a": 1}))
    with contextlib.closing(sqlite3.connect(ws.db)) as plain:
        multiplexer = dbimport.DbImportMultiplexer(lambda: plain)
        multiplexer.AddRunsFromDirectory(ws.logs, "exp")
        multiplexer.Reload()
        assert not rows.has_feed(plain)
    assert logs.dump(ws.db) == ws.clean_import()


def test_a_providers_connection_gets_the_feed_and_no_other_does(ws):
    with providers.borrow(lambda: sqlite3.connect(ws.db)) as borrowed:
        assert rows.has_feed(borrowed)
        with pytest.raises(sqlite3.OperationalError, match=r"not authorized|no such function"):
            borrowed.execute("SELECT load_extension('anything')")
    with contextlib.closing(sqlite3.connect(ws.db)) as other:
        assert not rows.has_feed(other)


def test_a_reader_gets_points_unpacked_by_the_kernel(ws):
    ws.write(logs.scalar(-3, value=float("nan")), logs.scalar(2**63 - 1, value=2))
    dbimport.reload(ws.logs, ws.db)
    statements = []
    with contextlib.closing(connection.open_existing(ws.db)) as reader:
        (first_id,) = reader.execute("SELECT first_id FROM _segments").fetchone()
        reader.set_trace_callback(statements.append)
        points = columns.ROW.iter_unpack(layout.read_points(reader, first_id, first_id + 2))
        assert repr([(step, value) for step, _, value in points]) == repr([(-3, float("nan")), (2**63 - 1, 2.0)])
        assert layout.read_points(reader, first_id + 16, first_id + 99) == b""
    assert len(statements) == 2 and all("_dbimport_unpack" in statement for statement in statements)


def test_giving_the_feed_waits_for_no_lock(db, tmp_path):
    db.execute("BEGIN EXCLUSIVE")
    gives_up = time.monotonic() + 60
    with contextlib.closing(extension.open_with(lambda: sqlite3.connect(tmp_path / "any.db", timeout=60))) as other:
        assert time.monotonic() < gives_up
        db.execute("ROLLBACK")
        assert rows.has_feed(other)


def test_rows_that_sqlite_does_not_take_are_an_error(db):
    db.execute(f"CREATE TEMP TABLE {rows.FEED} (c0, c1)")
    with pytest.raises(sqlite3.InternalError, match="took 0 of 1 rows"):
        rows.insert(db, "t", "a, b", [(1, 2)])


def test_rows_are_gone_once_the_call_has_ended(db):
    given = tuple((number, str(number) * 50) for number in range(9))
    left_open = native.kernel.feed_tuples(given, 2, lambda: db.execute(SELECT))
    assert {*left_open} <= {given[0], (None, None)}
    assert db.execute(SELECT).fetchall() == []


def test_rows_are_for_one_scan_on_one_thread(db):
    seen = []

    def scan():
        seen.append(db.execute(SELECT).fetchall())

    def call():
        other = threading.Thread(target=scan)
        other.start()
        other.join()
        scan()
        scan()

    native.kernel.feed_packed(columns.ROW.pack(1, 2, 3), "qdd", call)
    assert seen == [[], [(1, 2.0)], []]


@pytest.mark.parametrize(
    "given, error",
    [
        ([(1, 2), (3,)], TypeError),
        ([(1, object())], TypeError),
        ([(1, 2**63)], OverflowError),
        ([(1, "\ud800")], UnicodeEncodeError),
        ([(1, 2), (1, 3)], sqlite3.IntegrityError),
    ],
)
def test_a_row_that_cannot_be_stored_raises_and_the_next_insert_works(db, given, error):
    with pytest.raises(error):
        rows.insert(db, "t", "a, b", given)
    rows.insert(db, "t", "a, b", [(5, "five")])
    assert db.execute("SELECT * FROM t WHERE a != 1").fetchall() == [(5, "five")]
