import importlib.util
import json
import os
import random
import sqlite3
import struct
import subprocess
import sys
import textwrap

import pytest

import dbimport
from dbimport.importing.sinks import import_op, staging
from dbimport.store import staged
from tests import fuzzing, logs, writers
from tests.events import test_sums_and_clips

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="TensorFlow is not installed")


def assert_sinks_agree(ws, logdir):
    """Whole, and with the sink switched half-way through every file, in both directions."""
    expected = dbimport.reload(logdir, ws.path / "own.db", name="exp")
    report = dbimport.reload(logdir, ws.path / "op.db", name="exp", sink="import-op")
    assert logs.dump(ws.path / "op.db") == logs.dump(ws.path / "own.db")
    assert (report.points, expected.op_values) == (expected.points, 0)
    assert report.op_values >= logs.query(ws.path / "op.db", "SELECT count(*) FROM all_scalars")[0][0]

    for sinks in (("sqlite", "import-op"), ("import-op", "sqlite")):
        growing, db = ws.path / sinks[0], ws.path / f"{sinks[0]}-first.db"
        for share, sink in zip((2, 1), sinks, strict=True):
            for file in logdir.rglob("*tfevents*"):
                copy, data = growing / file.relative_to(logdir), file.read_bytes()
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data[: len(data) // share])
            dbimport.reload(growing, db, name="exp", sink=sink)
        assert logs.dump(db) == logs.dump(ws.path / "own.db")
    assert not list(ws.path.glob("*staging*"))


def test_settings_sums_and_the_fields_of_clips_come_through_the_op(ws):
    ws.write(*test_sums_and_clips.records(), logs.text('{"epochs": 3}', tag="args/text_summary"))
    ws.write(b"lr: 1e-3", name="config.yaml")
    assert ws.reload(sink="import-op").op_values == 6
    test_sums_and_clips.assert_kept(ws.db)
    assert ws.rows("SELECT name, value FROM settings ORDER BY name") == [("epochs", 3), ("lr", 0.001)]


@pytest.mark.parametrize("row", logs.shared_rows())
@pytest.mark.matrix(4)
def test_sinks_agree_on_real_logs(ws, row):
    assert_sinks_agree(ws, logs.SHARED / row["logdir"])


@pytest.mark.parametrize("writer", writers.WRITERS)
@pytest.mark.matrix(4)
def test_sinks_agree_on_real_writers(ws, real_logs, writer):
    assert_sinks_agree(ws, real_logs(writer))


def test_sinks_agree_on_arbitrary_encodings(ws):
    rng = random.Random(3)
    for run in range(300):
        ws.write(fuzzing.random_records(rng, damaged=False), run=str(run))
    assert ws.reload(sink="import-op").op_values > 300
    assert logs.dump(ws.db) == ws.clean_import()


def test_sinks_agree_on_numbers_in_the_field_of_another_type(ws):
    ws.write(
        logs.tensor("loss", "scalars", 0, "half", float_val=[2.5]),
        logs.tensor("loss", "scalars", 1, "half", half_val=struct.unpack("<i", struct.pack("<f", -3))),
        logs.tensor("loss", "scalars", 2, "float", double_val=[7]),
        logs.tensor("t", "tensor", 0, "int64", [2], int_val=[1, 2]),
    )
    ws.reload(sink="import-op")
    assert ws.column("SELECT value FROM scalars ORDER BY step") == [2.5, -3, 7]
    assert logs.dump(ws.db) == ws.clean_import()


def test_stored_values_come_from_the_ops_rows(ws, monkeypatch):
    ws.write(logs.scalar(1), logs.text("hello"), logs.image(b"png"), logs.histogram(), logs.graph())
    ws.append(logs.tensor("plain", dtype="int32", shape=[2], int_val=[1]), logs.tensor("flag", dtype="bool"))
    read = staged.read_rows

    def tamper(path):
        forged = {b"hello": b"HELLO", struct.pack("<f", 1): struct.pack("<f", 7), b"\1\0\0\0" * 2: b"\2\0\0\0" * 2}
        return [row._replace(data=forged.get(row.data), strings=[s.upper() for s in row.strings]) for row in read(path)]

    monkeypatch.setattr(staged, "read_rows", tamper)
    report = ws.reload(sink="import-op")
    assert (report.sink, report.op_values, report.decoder_values) == ("import-op", 4, 3)
    assert ws.column("SELECT value FROM scalars UNION ALL SELECT text FROM texts") == [7, "HELLO"]
    assert ws.column("SELECT data FROM blobs ORDER BY tag") == [b"graph", b"PNG"]
    assert ws.column("SELECT data FROM tensors ORDER BY tag") == [b"\0", b"\2\0\0\0" * 2]


def test_a_rejected_value_costs_no_other(ws):
    event = logs.value_event("a", simple_value=1)
    overflowing = {"dtype": 1, "tensor_shape": {"dim": [{"size": size} for size in (2**62, 2**62, 0)]}}
    event.summary.value.add(tag="b", tensor=overflowing)
    event.summary.value.add(tag="c", simple_value=3)
    ws.write(logs.record(event) * 3)
    report = ws.reload(sink="import-op")
    assert (report.op_values, report.decoder_values) == (6, 3)
    assert ws.column("SELECT value FROM scalars ORDER BY value") == [1] * 3 + [3] * 3
    assert ws.rows("SELECT tag, data FROM tensors") == [("b", b"")] * 3


def test_staging_files_are_bounded(ws, monkeypatch):
    megabyte = logs.tensor("padded", shape=[1 << 18], float_val=[1])
    ws.write(megabyte, logs.text("x" * 20_000) * 1100, megabyte * 40, logs.tensor("huge", shape=[5 << 20]))
    sizes, read = [], staged.read_rows
    monkeypatch.setattr(staged, "read_rows", lambda path: sizes.append(os.path.getsize(path)) or read(path))
    report = ws.reload(sink="import-op")
    assert (report.op_values, report.decoder_values) == (1141, 1)
    assert max(sizes) < 1.5 * import_op.STAGED_BYTES


@pytest.mark.matrix(0)
def test_a_kill_loses_nothing_and_the_next_start_removes_the_staging_file(ws):
    ws.write(logs.scalars(range(20_000)))
    script = """
        import os, sys
        from dbimport.importing import config, importer, requests
        from dbimport.store.write.writer import CommitPolicy
        from dbimport.store import staged
        calls, read = [], staged.read_rows
        staged.read_rows = lambda path: os.kill(os.getpid(), 9) if calls.append(1) or len(calls) == 3 else read(path)
        eager = config.ImportConfig(sink="import-op", tuning=config.Tuning(commits=CommitPolicy(seconds=0)))
        importer.import_once([requests.Request.parse(sys.argv[1], "exp")], sys.argv[2], eager)
    """
    assert subprocess.call([sys.executable, "-c", textwrap.dedent(script), ws.logs, ws.db]) == -9
    assert 0 < ws.count("scalars") < 20_000 and list(ws.path.glob("*staging"))
    ws.reload()
    assert ws.steps() == list(range(20_000)) and not list(ws.path.glob("*staging*"))


def test_a_staging_file_that_cannot_be_written_is_an_error(ws):
    with pytest.raises(dbimport.DbImportError, match="TensorFlow cannot write"):
        staging.round_trip([b"\x15\0\0\0\0"], str(ws.path / "absent" / "staging"), staging.Pools())


def test_a_database_in_memory(ws):
    ws.write(logs.scalars(range(3)))
    memory = sqlite3.connect(":memory:")
    with dbimport.DbImportMultiplexer(lambda: memory, True, 2, True) as multiplexer:
        multiplexer.AddRunsFromDirectory(ws.logs)
        assert multiplexer.Reload().op_values == 3
    assert memory.execute("SELECT sum(value) FROM scalars").fetchone() == (3,)


@pytest.mark.parametrize("mode", ["tf.constant(1) + 1", "tf.compat.v1.disable_eager_execution()"])
@pytest.mark.matrix(1)
def test_a_hosts_tensorflow_is_left_as_it_was(ws, mode):
    ws.write(logs.scalar(1))
    script = f"""
        import os, sys, dbimport, tensorflow as tf
        threading = tf.config.threading
        threading.set_intra_op_parallelism_threads(3), threading.set_inter_op_parallelism_threads(5)
        {mode}
        os.environ["TF_SQLITE_SYNCHRONOUS"] = "FULL"
        state = lambda: (dict(os.environ), tf.executing_eagerly(), tf.compat.v1.control_flow_v2_enabled())
        before = state()
        assert dbimport.reload(*sys.argv[1:], sink="import-op", intra_op_threads=1, inter_op_threads=1).op_values == 1
        assert state() == before
        assert (threading.get_intra_op_parallelism_threads(), threading.get_inter_op_parallelism_threads()) == (3, 5)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script), ws.logs, ws.db], check=True)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads in /proc")
@pytest.mark.matrix(0)
def test_the_flags_size_the_pools(ws):
    ws.write(logs.scalar(1))
    script = "import atexit, os; atexit.register(lambda: print(len(os.listdir('/proc/self/task'))))"
    script += "; from dbimport import cli; cli.main()"

    def threads(intra, inter):
        options = ["--sink", "import-op", "--intra-op-threads", intra, "--inter-op-threads", inter, "--json"]
        command = [sys.executable, "-c", script, "reload", ws.logs, "--db", ws.path / f"{intra}-{inter}.db", *options]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        report, _, count = result.stdout.rstrip().rpartition("\n")
        assert json.loads(report)["op_values"] == 1 and not result.stderr
        return int(count)

    fewest = threads("2", "2")
    assert (threads("12", "2") - fewest, threads("2", "22") - fewest) == (10, 20)
