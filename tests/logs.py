"""Writes event files, and reads databases, without dbimport's own code."""

import contextlib
import csv
import os
import re
import sqlite3
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import google_crc32c
import pytest
from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams import summary_v2

import dbimport
from tests import forking

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "logdirs"
FILE = "events.out.tfevents.1.host"
OTHER = "events.out.tfevents.2.host"
COMMAND = [sys.executable, "-m", "dbimport"]
AS_ORDINARY_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []  # whom permissions bind
POINT_VIEWS = ("scalars", "texts", "histograms", "blobs", "tensors")
CLEAN_VIEWS = (*POINT_VIEWS, "scalar_summary", "hparams", "histogram_sums", "audio")
VIEWS = (*CLEAN_VIEWS, *(f"all_{view}" for view in POINT_VIEWS), "session_logs", "problems")


def shared_rows():
    """The rows of EXPECTED.tsv as test parameters."""
    if not SHARED.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="the real event files in ../shared are absent"))]
    with open(SHARED / "EXPECTED.tsv") as file:
        return [pytest.param(row, id=row["logdir"]) for row in csv.DictReader(file, delimiter="\t")]


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def record(event):
    payload = event if isinstance(event, bytes) else event.SerializeToString()
    return header(len(payload)) + payload + checksum(payload)


def unchecked_record(event):
    payload = event.SerializeToString()
    return struct.pack("<QI", len(payload), 1) + payload + struct.pack("<I", 1)


def version(wall_time=1000.0):
    return record(Event(wall_time=wall_time, file_version="brain.Event:2"))


def value_event(tag, step=0, wall_time=None, **fields):
    event = Event(step=step, wall_time=1000.0 + step if wall_time is None else wall_time)
    event.summary.value.add(tag=tag, **fields)
    return event


def scalar(step, value=None, tag="loss", wall_time=None):
    return record(value_event(tag, step, wall_time, simple_value=step if value is None else value))


def scalars(steps, tag="loss", since=1000.0):
    """Points whose value is their step, a second apart."""
    return b"".join(scalar(step, tag=tag, wall_time=since + at) for at, step in enumerate(steps))


def tensor(tag, plugin=None, step=0, dtype="float", shape=(), wall_time=None, **fields):
    proto = {"dtype": getattr(types_pb2, f"DT_{dtype.upper()}"), "tensor_shape": {"dim": [{"size": n} for n in shape]}}
    metadata = {"metadata": {"plugin_data": {"plugin_name": plugin}}} if plugin else {}
    return record(value_event(tag, step, wall_time, tensor=proto | fields, **metadata))


def text(string, step=0, tag="notes", wall_time=None):
    return tensor(tag, "text", step, "string", wall_time=wall_time, string_val=[string.encode()])


def image(data, step=0, tag="picture", wall_time=None):
    return record(value_event(tag, step, wall_time, image={"width": 3, "height": 2, "encoded_image_string": data}))


def histogram(step=0, tag="weights", wall_time=None):
    histo = {
        "min": -1,
        "max": 2.5,
        "num": 7,
        "sum": 5.5,
        "sum_squares": 9,
        "bucket_limit": [0, 0.1, 9],
        "bucket": [1, 2, 4],
    }
    return record(value_event(tag, step, wall_time, histo=histo))


def start(step, wall_time):
    return record(Event(step=step, wall_time=wall_time, session_log=SessionLog(status=SessionLog.START)))


def graph(data=b"graph", wall_time=1000.0):
    return record(Event(wall_time=wall_time, graph_def=data))


def hparams(values, wall_time=1000.0):
    return record(Event(wall_time=wall_time, summary=summary_v2.hparams_pb(values, start_time_secs=wall_time)))


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :]


def query(db, sql, *parameters):
    with contextlib.closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def dump(db, views=VIEWS):
    return {view: sorted(query(db, f"SELECT * FROM {view}"), key=repr) for view in views}


def run_command(*arguments, **options):
    """It starts Python afresh only for what bears on how a process starts."""
    words = list(map(str, arguments))
    if options.keys() <= {"cwd", "input"} and "--dask" not in words and "DBIMPORT_NO_KERNEL" not in os.environ:
        result = forking.run(words, **options)
    else:
        result = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=240, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def eventually(condition, seconds=60):
    """Waits for another process. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Workspace:
    """A log directory and a database."""

    def __init__(self, path):
        self.path, self.logs, self.db = path, path / "logs", path / "test.db"
        self.logs.mkdir()
        self._clean_imports = 0

    def write(self, *records, name=FILE, run="run", mode="wb"):
        path = self.logs / run / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(b"".join(records))
        return path

    def append(self, *records, **where):
        return self.write(*records, mode="ab", **where)

    def reload(self, **options):
        return dbimport.reload(self.logs, self.db, **{"name": "exp"} | options)

    def command(self, *arguments, **options):
        return run_command(*arguments, "--db", self.db, **{"cwd": self.path} | options)

    def rows(self, sql, *parameters):
        return query(self.db, sql, *parameters)

    def column(self, sql, *parameters):
        return [row[0] for row in self.rows(sql, *parameters)]

    def count(self, what):
        return self.column(f"SELECT count(*) FROM {what}")[0]

    def steps(self, view="scalars"):
        return self.column(f"SELECT step FROM {view} ORDER BY step")

    def problems(self):
        return self.rows("SELECT file, byte_offset, kind FROM problems ORDER BY 1, 2")

    def clean_import(self, views=VIEWS, **options):
        """The views after one import of the logs as they are now."""
        self._clean_imports += 1
        db = self.path / f"clean{self._clean_imports}.db"
        dbimport.reload(self.logs, db, name="exp", **options)
        found = dump(db, views)
        db.unlink()
        return found


class Daemon:
    """A `watch` or `serve` process, whose log is a file so that it can be read at any time."""

    def __init__(self, ws, *arguments, prefix=(), **options):
        self._log = ws.path / f"daemon{len(list(ws.path.glob('daemon*.log')))}.log"
        with open(self._log, "w") as log:
            command = [*prefix, *COMMAND, *map(str, arguments), "--db", ws.db]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=ws.path, **options)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, pattern):
        def found():
            ended, match = self.process.poll() is not None, re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return eventually(found)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log, self.log


def get(url):
    """The status and body of a request to a server that the test has started."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=120) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


TWO_TRIALS = b"".join(hparams({"lr": at}, at) + scalars(range(1, 4), since=at) for at in (1000, 2000))


UNOWNED_POINTS = """
    SELECT (SELECT count(*) - 1 FROM _points) - total(count) FILTER (WHERE first_id < 1 << 46),
           (SELECT count(*) FROM _packs) - total((count + 15) / 16) FILTER (WHERE first_id >= 1 << 46) FROM _segments"""
"""How many rows and packs belong to no segment."""
