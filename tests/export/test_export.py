import csv
import io
import json
import math
import os
import pty
import signal
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

import dbimport
from dbimport.export import blob_files, formats
from dbimport.runs.grouping import Grouping
from dbimport.runs.selection import Selection
from dbimport.store.read import snapshot
from dbimport.tables import points
from tests import logs

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "\x1b[2J[bold]x\x9b",
    "../../../escape",
    "_$\\frac{$ <b>",
    "'; DROP TABLE Runs; --",
    "..",
    "",
    "é" * 200,
    "100%s",
]


@pytest.fixture
def hostile(ws):
    for name in HOSTILE:
        ws.append(
            logs.scalar(1, tag=name),
            logs.image(b"\x89PNG" + name.encode(), tag=name),
            logs.text(name, tag=name),
            run=HOSTILE[3],
        )
    ws.append(logs.hparams({name: name for name in HOSTILE}), run=HOSTILE[3])
    ws.reload(name="..")
    return dbimport.open(ws.db)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "json", "parquet"])
@pytest.mark.parametrize("options", [{}, {"wide": True}, {"group_regex": "run"}])
def test_every_format_holds_the_dataframe(ws, extension, options):
    for run in ("run1", "run2"):
        ws.write(logs.scalars(range(100)), logs.scalar(7, math.nan, "a"), logs.scalar(2**62 + 1, 0.1, "b"), run=run)
    ws.reload()
    db, path = dbimport.open(ws.db), ws.path / f"out.{extension}"
    db.export(path, **options)
    read = {
        "csv": lambda: pd.read_csv(path, dtype=str).replace({"nan": None}),
        "jsonl": lambda: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
        "json": lambda: pd.DataFrame(json.loads(path.read_text(), parse_constant=pytest.fail)),
        "parquet": lambda: pd.read_parquet(path),
    }[extension]()
    expected = db.groups(**options) if "group_regex" in options else db.scalars(**options)
    pd.testing.assert_frame_equal(read.astype(expected.dtypes), expected, check_exact=True, check_categorical=False)

    shape = points.Shape(grouping=Grouping(regex="run") if "group_regex" in options else None, wide="wide" in options)
    whole = pd.read_parquet(path) if extension == "parquet" else path.read_bytes()
    with snapshot.take(ws.db) as state:
        formats.write(points.scalars(state, Selection(), shape), path, extension, chunk_cells=50)
    if extension == "parquet":
        pd.testing.assert_frame_equal(pd.read_parquet(path), whole, check_exact=True, check_categorical=False)
    else:
        assert path.read_bytes() == whole


def test_infinities_histograms_and_text_in_json(ws):
    ws.write(logs.scalar(0, math.inf), logs.scalar(1, -math.inf), logs.histogram(), logs.text("a\nb"))
    ws.reload()

    def exported(kind, column):
        output = ws.command("export", "--kind", kind, "--format", "json").stdout
        return [row[column] for row in json.loads(output, parse_constant=pytest.fail)]

    assert exported("scalars", "value") == [math.inf, -math.inf] and exported("texts", "text") == ["a\nb"]
    assert exported("histograms", "buckets") == [[[-1, 0, 1], [0, 0.1, 2], [0.1, 2.5, 4]]]


def test_no_cell_is_a_formula(ws, hostile):
    for arguments in (["export"], ["export", "--wide"], ["export", "--kind", "texts"], ["runs", "--format", "csv"]):
        table = list(csv.reader(io.StringIO(ws.command(*arguments).stdout)))
        assert len(set(map(len, table))) == 1 and f"'{HOSTILE[0]}" in {cell for row in table for cell in row}
        assert not any(cell.startswith("=") for row in table for cell in row)


@pytest.mark.parametrize(
    "arguments",
    [
        ["runs", "--last", "*"],
        ["sql", "SELECT * FROM texts"],
        ["export"],
        ["export", "--format", "jsonl"],
        ["export", "-t", "x"],
    ],
)
def test_no_escape_code_reaches_a_terminal(ws, hostile, arguments):
    reader, terminal = pty.openpty()
    with subprocess.Popen([*logs.COMMAND, *arguments, "--db", ws.db], stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError), open(reader, "rb", buffering=0) as file:
            while True:
                shown += file.read(4096)
    assert "[2J[bold]x" in shown.decode() and not {"\x1b", "\x9b"} & set(shown.decode())


def test_files_stay_in_their_folder(ws, hostile):
    ws.append(logs.image(b"again", tag=".."), run=HOSTILE[3])
    ws.reload()
    folder = ws.path / "a" / "b" / "c" / "out"
    folder.parent.mkdir(parents=True)
    assert ws.command("export", "--kind", "images", "-o", folder).returncode == 0
    files = [path for path in (ws.path / "a").rglob("*") if path.is_file()]
    assert sorted(file.read_bytes() for file in files) == sorted(
        [b"again"] + [b"\x89PNG" + name.encode() for name in HOSTILE]
    )
    assert {(file.parents[3], file.name) for file in files} == {
        (folder, "00000000-0.png"),
        (folder, "00000000-0-2.bin"),
    }
    assert ws.command("export", "--kind", "images", "-o", folder).returncode == 2


def test_audio_and_graphs_as_files(ws, real_logs):
    dbimport.reload(real_logs("tensorflow"), ws.db)
    for kind, extensions in (("audio", {".wav"}), ("graphs", {".pb", ".json"})):
        dbimport.open(ws.db).export(ws.path / kind, kind=kind)
        assert {path.suffix for path in (ws.path / kind).rglob("*") if path.is_file()} == extensions


def test_plot_labels_are_text(ws, hostile):
    for extension, start in (("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")):
        assert ws.command("plot", "-t", HOSTILE[1], "-t", HOSTILE[3], "-o", f"p.{extension}").returncode == 0
        assert (ws.path / f"p.{extension}").read_bytes().startswith(start)
    ElementTree.parse(ws.path / "p.svg")
    ax = hostile.plot(HOSTILE[3], output=ws.path / "p.png")
    assert ax.get_title() == ax.get_legend().get_texts()[0].get_text() == HOSTILE[3]
    assert hostile.scalars(HOSTILE[4]).tag.tolist() == [HOSTILE[4]]


@pytest.mark.parametrize("name, kind", [("out.csv", "scalars"), ("out.parquet", "scalars"), ("out", "images")])
def test_a_failed_export_leaves_nothing(ws, hostile, name, kind):
    def failing(items):
        yield from items
        raise OSError("the disk went away")

    (folder := ws.path / "folder").mkdir()
    (folder / "out.csv").write_text("as it was")
    with pytest.raises(OSError, match="went away"), snapshot.take(ws.db) as state:
        answer = points.scalars(state, Selection(), points.Shape())
        if kind == "images":
            blob_files.write(failing(hostile.blobs()), folder / name)
        else:
            answer = answer._replace(pieces=failing(answer.pieces))
            formats.write(answer, folder / name, name.rpartition(".")[2], chunk_cells=1)
    assert os.listdir(folder) == ["out.csv"] and (folder / "out.csv").read_text() == "as it was"
    with pytest.raises(dbimport.UsageError, match="is a database"):
        hostile.export(ws.db, format="csv")


@pytest.mark.parametrize("arguments", [["export"], ["sql", "SELECT * FROM scalars"]])
def test_piping_into_head_is_quiet(ws, arguments):
    ws.write(logs.scalars(range(20_000)))
    ws.reload()
    with subprocess.Popen(
        [*logs.COMMAND, *arguments, "--db", ws.db], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    "query, message",
    [
        ("DELETE FROM Runs", "read-only"),
        ("DELETE FROM Runs RETURNING *", "read-only"),
        ("ATTACH 'new.db' AS new", "read-only"),
        ("VACUUM INTO 'new.db'", "read-only"),
        ("PRAGMA user_version = 9", "read-only"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT * FROM scalar", "no such table"),
        ("", "no rows"),
    ],
)
def test_sql_is_read_only(ws, hostile, query, message):
    before, result = ws.db.read_bytes(), ws.command("sql", query)
    assert result.returncode == 2 and message in result.stderr
    assert ws.db.read_bytes() == before and not (ws.path / "new.db").exists()


def test_sql_formats_and_ctrl_c(ws):
    ws.reload()
    query = "SELECT 1 AS a, NULL AS a, x'00ff' AS b, CAST(x'ff' AS TEXT) AS c"
    assert json.loads(ws.command("sql", "-", "--json", input=query).stdout) == [
        {"a": 1, "a (2)": None, "b": "00ff", "c": "\\xff"}
    ]
    assert ws.command("sql", query, "--format", "csv").stdout == "a,a (2),b,c\n1,,00ff,\\xff\n"
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 5000"
    with logs.Daemon(ws, "sql", endless, "--format", "csv", env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        process.says("4000")
        process.process.send_signal(signal.SIGINT)
        assert process.process.wait(60) == 1 and "Interrupted" in process.log
