"""Blobs and histograms are stored compactly, and come back as they were."""

import contextlib
import functools
import math
import random
import signal
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbimport
from dbimport.events.histograms import json_number
from dbimport.store.connection import PAGE_BYTES
from tests import logs


def used_bytes(ws):
    return PAGE_BYTES * (ws.column("PRAGMA page_count")[0] - ws.column("PRAGMA freelist_count")[0])


def test_an_empty_database_is_under_a_megabyte(ws):
    ws.reload()
    assert used_bytes(ws) < 1_000_000


@pytest.mark.parametrize("pages", [0.04, 0.07, 0.34, 0.51, 0.99, 1.01, 1.15, 1.52, 3.01, 15.6, 16.55])
def test_blobs_take_about_their_own_bytes(ws, pages):
    size = int(pages * PAGE_BYTES)
    count = 6_000_000 // size
    ws.reload()
    empty = used_bytes(ws)
    dice = random.Random(0)
    ws.write(*(logs.image(dice.randbytes(size), step) for step in range(count)))
    ws.reload()
    assert used_bytes(ws) - empty < 1.1 * size * count + 150 * count


def test_blobs_of_every_size_come_back_whole_and_once(ws):
    dice = random.Random(0)
    borders = [int(PAGE_BYTES * pages) for pages in (1 / 16, 1 / 7, 8 / 7, 16)]
    sizes = [0, 1, *(border + more for border in borders for more in range(-40, 9, 4))]
    images = [bytes(dice.choices(b"\0\xff\xc3a", k=size % 999)) + bytes(size - size % 999) for size in sizes]
    for run in ("a", "b"):
        ws.write(*map(logs.image, images, range(len(images))), run=run)
        ws.reload()
    assert ws.count("_blobs") == len(images) + 2  # with the width and the height
    whole = ws.db
    ws.db = ws.path / "merged.db"
    dbimport.merge(whole, ws.db)
    db = dbimport.open(ws.db)
    db.remove(run="a")
    assert ws.column("SELECT data FROM blobs ORDER BY step") == [blob.data for blob in db.blobs()] == images
    db.remove(run="b")
    assert ws.count("_blob_tails") == 0


numbers = st.one_of(st.floats(), st.integers(-5, 5).map(float))


@settings(max_examples=10)
@given(st.lists(st.tuples(st.lists(st.tuples(numbers, numbers, numbers), max_size=5), st.booleans()), max_size=20))
def test_the_view_spells_out_every_histogram(tmp_path_factory, histograms):
    ws = logs.Workspace(tmp_path_factory.mktemp("histograms"))
    expected = []
    for step, (buckets, is_contiguous) in enumerate(histograms):
        if is_contiguous:
            buckets = [(buckets[at - 1][1] if at else left, *rest) for at, (left, *rest) in enumerate(buckets)]
        flat = [number for bucket in buckets for number in bucket]
        ws.append(logs.tensor("h", "histograms", step, "double", (len(buckets), 3), double_val=flat))
        texts = [",".join(map(json_number, bucket)) for bucket in buckets]
        expected.append("[" + ",".join(f"[{text}]" for text in texts) + "]")
    ws.reload()
    assert ws.column("SELECT buckets FROM histograms ORDER BY step") == expected


def test_histograms_take_less_room_than_the_view_shows(ws):
    histo = {"min": -1, "max": 9, "bucket_limit": [math.sqrt(at) for at in range(64)], "bucket": range(64)}
    ws.write(logs.record(logs.value_event("h", histo=histo)))
    ws.reload()
    (stored,) = ws.column("SELECT length(data) FROM _items")
    assert stored < 0.6 * ws.column("SELECT length(buckets) FROM histograms")[0]


def test_a_first_import_of_images_writes_them_once_and_ends_in_wal(ws):
    dice = random.Random(0)
    ws.write(*(logs.image(dice.randbytes(1 << 20), step) for step in range(64)))
    wal_sizes = []

    def look(*_):
        wal_sizes.append(sum(path.stat().st_size for path in ws.path.glob("*-wal")))

    ws.reload(progress=look)
    assert max(wal_sizes) < 2 << 20
    assert (ws.column("PRAGMA journal_mode"), ws.count("blobs")) == (["wal"], 64)


KILLED_BEFORE_ITS_SECOND_LARGE_COMMIT = """
import itertools, os, signal, sys, dbimport
from dbimport.store.checkpoints import Checkpointer

commits = itertools.count(1)
def die_at_the_second(checkpointer):
    if next(commits) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
Checkpointer.before_commit = die_at_the_second
dbimport.reload(sys.argv[1], sys.argv[2], name="exp")
"""


def test_a_kill_outside_wal_loses_nothing_and_the_next_import_goes_back(ws):
    dice = random.Random(0)
    ws.write(*(logs.image(dice.randbytes(1 << 20), step) for step in range(96)))
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_ITS_SECOND_LARGE_COMMIT, ws.logs, ws.db])
    assert killed.returncode == -signal.SIGKILL and ws.db.with_name(f"{ws.db.name}-journal").exists()
    with dbimport.open(ws.db) as db:
        assert 0 < len(list(db.blobs())) < 96
    ws.reload()
    assert (ws.column("PRAGMA journal_mode"), ws.column("PRAGMA integrity_check")) == (["wal"], ["ok"])
    assert ws.steps("all_blobs") == list(range(96))


def test_a_reader_keeps_a_first_import_of_images_in_wal(ws):
    ws.write(*(logs.image(b"%d" % step * (1 << 19), step) for step in range(64)))
    modes = []
    with contextlib.ExitStack() as stack:
        reader = functools.cache(lambda: stack.enter_context(contextlib.closing(sqlite3.connect(ws.db))))
        ws.reload(progress=lambda *_: modes.append(reader().execute("PRAGMA journal_mode").fetchone()))
    assert set(modes) == {("wal",)} and ws.count("blobs") == 64
