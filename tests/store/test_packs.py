"""Scalars are stored 16 to a row, and come back as they were logged."""

import random
import struct
import zipfile

import pytest

import dbimport
from dbimport import native
from tests import logs


@pytest.mark.skipif(not native.AVAILABLE, reason="the kernel is not built")
def test_odd_steps_times_and_values_keep_every_bit():
    from tests import fuzzing

    rng = random.Random(0)
    for _ in range(1500):
        fuzzing.check_packs_agree(rng)
        fuzzing.unpack_nonsense(rng)


def test_an_ordinary_scalar_takes_under_14_bytes(ws):
    rng = random.Random(0)
    ws.write(*(logs.scalar(step * 10, rng.gauss(2, 0.3), wall_time=1.7e9 + step * 0.37) for step in range(30_000)))
    ws.reload()
    sizes = "SELECT sum(pgsize - unused) FROM dbstat WHERE name IN ('_packs', '_points', '_segments')"
    assert ws.column(sizes)[0] < 14 * 30_000


@pytest.mark.parametrize("sample", ["v1", "v2"])
def test_a_vacuum_packs_the_rows_of_an_earlier_format(ws, sample):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / f"{sample}.zip") as archive:
        archive.extractall(ws.path)
    db = dbimport.open(ws.db)
    db.annotate(run="all", note="migrates")
    queries = ["SELECT * FROM all_scalars ORDER BY experiment, run, tag, file, seq", "SELECT * FROM scalar_summary"]
    before = [ws.rows(sql) for sql in queries], db.scalars()
    old_rows = "SELECT count(*) FROM _points WHERE id > 0"
    assert ws.column(old_rows)[0] > 500

    db.vacuum()
    assert ws.column(old_rows) == [0] and ws.rows(logs.UNOWNED_POINTS) == [(0, 0)]
    assert [ws.rows(sql) for sql in queries] == before[0] and db.scalars().equals(before[1])


def test_a_restart_that_cuts_a_pack_hides_just_the_later_points(ws):
    values = [struct.unpack("f", struct.pack("f", step / 7))[0] for step in range(40)]
    ws.write(*(logs.scalar(step, value, wall_time=100 + step) for step, value in enumerate(values)))
    ws.reload()
    ws.write(logs.scalar(21, 9, wall_time=900), logs.scalar(22, 10, wall_time=901), name=logs.OTHER)
    ws.reload()
    assert ws.column("SELECT value FROM scalars ORDER BY step") == [*values[:21], 9, 10]
    assert ws.column("SELECT value FROM all_scalars WHERE orphaned ORDER BY step") == values[21:]
    assert ws.rows(logs.UNOWNED_POINTS) == [(0, 0)]


def test_the_views_declare_the_types_that_they_did_and_compare_with_text(ws):
    with zipfile.ZipFile(logs.ROOT / "tests" / "compatibility" / "v2.zip") as archive:
        archive.extractall(ws.path)
    views = ("scalars", "all_scalars", "scalar_summary")
    released = [ws.rows(f"SELECT name, type FROM pragma_table_info('{view}')") for view in views]
    ws.db = ws.path / "new.db"
    ws.logs = ws.path / "new"
    ws.write(*(logs.scalar(step, step / 2, wall_time=step) for step in range(40)))
    ws.reload()
    assert [ws.rows(f"SELECT name, type FROM pragma_table_info('{view}')") for view in views] == released
    assert ws.column("SELECT step FROM scalars WHERE step > '3' AND value < '3' AND wall_time != '4'") == [5]
    assert ws.column("SELECT count FROM scalar_summary WHERE last_step = '39' AND min_value < '1'") == [40]
