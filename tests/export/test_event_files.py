"""`export --format tfevents` is the inverse of an import, and stock TensorBoard reads what it writes."""

import contextlib
import math
import os
import signal
import sqlite3
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

import dbimport
from tests import logs, writers
from tests.board import servers

POINTS = {
    "scalars": "value",
    "texts": "text",
    "histograms": "count, min, max, buckets",
    "histogram_sums": "sum, sum_squares",
    "blobs": "plugin, position, data",
    "audio": "position, label, sample_rate, num_channels, length_frames, content_type",
    "tensors": "plugin, dtype, shape, data",
}
START = "_hparams_/session_start_info"
TAGS = f"""
    SELECT run_name, tag_name, kind, plugin_name, plugin_data, display_name, description, data_class
    FROM Runs JOIN Tags t USING (run_id) WHERE tag_name != '{START}' AND EXISTS (
      SELECT 1 FROM _series WHERE tag_id = t.tag_id AND points > orphans) ORDER BY 1, 2, 3, 4"""


def shown(db):
    """Every point in written order. Session starts are apart, since settings may add one."""
    found = {"tags": logs.query(db, TAGS), "runs": logs.query(db, "SELECT run_name, started_time FROM Runs ORDER BY 1")}
    for view, columns in POINTS.items():
        rows = logs.query(db, f"SELECT run, tag, step, wall_time, {columns} FROM {view} WHERE tag != '{START}'")
        found[view] = sorted(rows, key=repr)
    found["order"] = dbimport.open(db).scalars()[["run", "tag", "step"]].values.tolist()
    return found


def there_and_back(ws, **options):
    """The database of an export of `ws.db`."""
    folder = Path(tempfile.mkdtemp(dir=ws.path))
    ws.exported = folder / "logs"
    dbimport.open(ws.db).export(ws.exported, format="tfevents", **options)
    assert dbimport.reload(ws.exported, folder / "again.db").problem_count == 0
    return folder / "again.db"


def assert_is_inverse(ws):
    again = there_and_back(ws)
    assert shown(again) == shown(ws.db)
    starts = f"SELECT run, step, wall_time, data FROM tensors WHERE tag = '{START}'"
    assert set(logs.query(again, starts)) >= set(ws.rows(starts))
    plain = "SELECT run, name, value FROM settings WHERE type IN ('bool', 'string', 'number') AND value NOT NULL"
    assert set(logs.query(again, plain)) >= set(ws.rows(plain))
    return again


@pytest.mark.parametrize("row", logs.shared_rows())
@pytest.mark.matrix(6)
def test_real_logs_come_back(ws, row):
    dbimport.reload(logs.SHARED / row["logdir"], ws.db, checksum=False)
    assert_is_inverse(ws)


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_every_kind_of_a_real_writer_comes_back(ws, real_logs, writer):
    dbimport.reload(real_logs(writer), ws.db)
    assert_is_inverse(ws)


def listed(board):
    plugins = ("scalars", "histograms", "images", "audio", "text", "pr_curves", "mesh")
    found = {plugin: board.json(f"plugin/{plugin}/tags") for plugin in plugins}
    found = {plugin: {run: sorted(tags) for run, tags in runs.items() if tags} for plugin, runs in found.items()}
    return found | {"runs": sorted(board.json("runs")), "graphs": board.json("plugin/graphs/info")}


def drawn(board, run):
    """Of histograms only the counts, since an import puts PyTorch's outer edges in order."""
    histograms = board.json("plugin/histograms/histograms", run=run, tag="weights")
    return {
        "scalars": board.json("plugin/scalars/scalars", run=run, tag="loss"),
        "histograms": [(time, step, [count for *_, count in buckets if count]) for time, step, buckets in histograms],
        "layout": board.json("plugin/custom_scalars/layout"),
    }


def test_stock_lists_the_same_runs_and_tags(ws, real_logs):
    for writer in writers.WRITERS:
        (ws.logs / writer).symlink_to(real_logs(writer))
    for each in logs.SHARED.glob("*/"):
        if "crc" not in each.name:  # stock stops at a bad checksum, and an export has none
            (ws.logs / each.name).symlink_to(each)
    ws.reload()
    dbimport.open(ws.db).export(ws.path / "out", format="tfevents")
    with (
        servers.stock(ws.logs, ws.path / "a.log") as before,
        servers.stock(ws.path / "out", ws.path / "b.log") as after,
    ):
        expected = listed(before)
        assert all(expected.values())
        assert listed(after) == expected
        for run in (f"{writer}/main" for writer in writers.WRITERS):
            assert drawn(after, run) == drawn(before, run)


def test_stock_shows_settings_joins_and_experiments(ws):
    ws.write(logs.scalars(range(10)), logs.hparams({"lr": 0.1}), run="job/0")
    ws.write(logs.scalars(range(5, 15), since=2000), run="job/1")
    ws.write(logs.scalar(0), run="plain")
    ws.write(b"lr: 0.5\nlayers: [1, 2]\nclip: null\nlimit: .nan", run="plain", name="config.yaml")
    ws.reload()
    ws.logs = ws.path / "more"
    ws.write(logs.scalar(0), run=".")
    ws.reload(name="second")
    db = dbimport.open(ws.db)
    db.join(experiment="exp", regex=r"(job)/\d")
    db.annotate(run="job", set={"lr": 0.2, "good": True})
    again = there_and_back(ws)
    assert logs.query(again, "SELECT name, value FROM settings WHERE run = 'exp/job'") == [("good", 1), ("lr", 0.2)]
    with servers.stock(ws.exported, ws.path / "stock.log") as board:
        assert sorted(board.json("runs")) == ["exp/job", "exp/plain", "second"]
        curve = board.json("plugin/scalars/scalars", run="exp/job", tag="loss")
        assert curve == [[(1000 if step < 5 else 1995) + step, step, step] for step in range(15)]
        assert sorted((group["hparams"] for group in board.sessions()), key=len) == [
            {"lr": 0.2, "good": True},
            {"lr": 0.5, "layers": "[1, 2]", "clip": "None", "limit": "nan"},
        ]


def test_one_job_is_one_session_and_keeps_its_settings_alone(ws):
    ws.write(logs.scalars(range(3)), run="job")
    ws.write(logs.hparams({"lr": 0.1}), run="job/1700000000.5")
    ws.write(logs.scalars(range(3)), run="job/train")
    ws.reload()
    assert logs.query(assert_is_inverse(ws), "SELECT run FROM hparams") == [("job/1700000000.5",)]
    for run in ("job", "job/train"):
        assert logs.query(there_and_back(ws, run=run), "SELECT run, value FROM hparams") == [(run, 0.1)]


numbers = st.floats()
strings = st.binary(max_size=4) | st.sampled_from([b"\\x80", "é\0".encode()])
shapes = st.lists(st.integers(0, 3), max_size=3)
plugins = st.sampled_from(["scalars", "text", "histograms", "images", "audio", "graph_keras_model", "mesh", "ours"])


@st.composite
def tensors(draw):
    shape = draw(shapes | st.sampled_from([[], [2, 3], [2, 2]]))
    size = math.prod(shape)
    forms = [
        {"dtype": "DT_STRING", "string_val": st.lists(strings, min_size=size, max_size=size)},
        {"dtype": "DT_DOUBLE", "double_val": st.lists(numbers, max_size=size)},
        {"dtype": "DT_INT64", "int64_val": st.lists(st.integers(-(2**63), 2**63 - 1), max_size=size)},
        {"dtype": "DT_HALF", "half_val": st.lists(st.integers(0, 0xFFFF), max_size=size)},
        {"dtype": "DT_QINT8", "int_val": st.lists(st.integers(0, 9), max_size=size)},
    ]
    form = draw(st.sampled_from(forms))
    fields = {name: each if name == "dtype" else draw(each) for name, each in form.items()}
    return fields | {"tensor_shape": {"dim": [{"size": each} for each in shape]}}


@st.composite
def legacy_histograms(draw):
    size = draw(st.integers(0, 4))
    edges = st.lists(st.integers(-3, 3) | numbers, min_size=size, max_size=size)
    counts = st.lists(st.integers(0, 2), min_size=size, max_size=size)
    outer = {name: draw(st.integers(-3, 3) | numbers) for name in ("min", "max", "num", "sum", "sum_squares")}
    return outer | {"bucket_limit": draw(edges), "bucket": draw(counts)}


metadata = st.fixed_dictionaries(
    {"plugin_data": st.fixed_dictionaries({"plugin_name": plugins, "content": strings})},
    optional={"display_name": st.text(max_size=2), "summary_description": st.just("why"), "data_class": st.just(2)},
)
forms = st.one_of(
    st.fixed_dictionaries({"simple_value": st.floats(width=32)}),
    st.fixed_dictionaries({"tensor": tensors()}, optional={"metadata": metadata}),
    st.fixed_dictionaries({"tensor": tensors(), "metadata": metadata}),
    st.fixed_dictionaries({"histo": legacy_histograms()}, optional={"metadata": metadata}),
    st.fixed_dictionaries({"image": st.fixed_dictionaries({"width": st.just(3), "encoded_image_string": strings})}),
    st.fixed_dictionaries({"audio": st.fixed_dictionaries({"sample_rate": st.just(8), "content_type": st.text()})}),
)
steps = st.integers(0, 5) | st.sampled_from([-(2**63), 2**63 - 1])
tags = st.sampled_from(["a", "b", "\\x80", ""])
records = st.one_of(
    st.builds(lambda tag, step, time, form: logs.value_event(tag, step, time, **form), tags, steps, numbers, forms),
    st.builds(lambda tag, step, form: logs.value_event(tag, step, 1000.0, **form), tags, steps, forms),
    st.builds(Event, step=steps, graph_def=strings)
    | st.builds(Event, step=steps, meta_graph_def=strings)
    | st.builds(Event, step=steps, tagged_run_metadata=st.fixed_dictionaries({"tag": tags, "run_metadata": strings}))
    | st.builds(Event, step=steps, wall_time=st.just(3000.0), session_log=st.just({"status": "START"})),
)


@settings(max_examples=20)
@given(st.lists(st.lists(records, min_size=4, max_size=20), min_size=1, max_size=2))
def test_whatever_was_logged_comes_back(files):
    with tempfile.TemporaryDirectory() as folder:
        ws = logs.Workspace(Path(folder))
        for number, events in enumerate(files):
            ws.write(logs.version(1000 + number), *map(logs.record, events), name=f"{logs.FILE}{number}")
        ws.reload()
        assert_is_inverse(ws)


def test_a_database_of_format_1_is_exported_as_it_is(ws):
    with zipfile.ZipFile(logs.ROOT / "tests/compatibility/v1.zip") as archive:
        archive.extractall(ws.path)
    again = dbimport.open(there_and_back(ws))
    assert ws.rows("PRAGMA user_version") == [(1,)]
    for read in ("scalars", "histograms", "texts"):
        tables = [getattr(db, read)().drop(columns="experiment").to_csv() for db in (dbimport.open(ws.db), again)]
        assert tables[0] == tables[1] and tables[0].count("\n") > 1


def test_the_selection_applies(ws):
    for run in ("lr=1", "lr=2"):
        ws.write(logs.scalars(range(10)), logs.scalars(range(10), "other"), logs.image(b"a", 3), run=run)
        ws.write(logs.scalars(range(5, 8), since=2000), logs.text("t", 9), name=logs.OTHER, run=run)
    ws.reload(link="images")
    kinds = "SELECT DISTINCT run_name, plugin_name FROM Runs JOIN Tags USING (run_id) ORDER BY 1, 2"
    again = there_and_back(ws, where="lr = 2", steps="3:6")
    assert logs.query(again, kinds) == [("lr=2", "hparams"), ("lr=2", "images"), ("lr=2", "scalars")]
    assert logs.query(again, "SELECT min(step), max(step), count(*) FROM scalars") == [(3, 6, 8)]
    assert logs.query(again, "SELECT data FROM blobs") == [(b"a",)]
    assert logs.query(there_and_back(ws, run="lr=1", kind="texts"), kinds) == [("lr=1", "text")]
    assert logs.query(there_and_back(ws, run="lr=1", kind="settings"), kinds) == [("lr=1", "hparams")]
    for orphans, count in [(False, 8), (True, 13)]:
        again = there_and_back(ws, run="lr=1", tag="lo*", orphans=orphans)
        assert logs.query(again, "SELECT tag, count(*) FROM scalars GROUP BY tag") == [("loss", count)]
    for wrong, cause in [({"tag": "no"}, "No tag"), ({"kind": "audio"}, "no audio"), ({"wide": True}, "Only a table")]:
        with pytest.raises(dbimport.DbImportError, match=cause):
            there_and_back(ws, **wrong)
        assert not list(ws.exported.parent.iterdir())


def test_it_says_what_stock_will_not_show(ws):
    ws.write(logs.scalars(range(3)))
    ws.reload()
    assert ws.command("export", "--format", "tfevents", "-o", "quiet").stderr == ""
    ws.append(
        logs.tensor("exact", "scalars", dtype="double", double_val=[0.1]),
        logs.scalars([1, 1], "twice"),
        logs.scalar(0, tag="timeless", wall_time=math.nan),
        logs.text("t", tag="loss"),
        logs.tensor("odd", "ours", float_val=[1]),
    )
    ws.reload()
    lines = ws.command("export", "--format", "tfevents", "-o", "out").stderr.splitlines()
    causes = {"exact": "float32", "twice": "repeats", "timeless": "wall time", "loss": "one kind", "odd": "dashboard"}
    assert len(lines) == len(causes)
    assert all(any(f"'{tag}'" in line and cause in line for line in lines) for tag, cause in causes.items())
    assert "stream" in ws.command("export", "--format", "tfevents").stderr


def test_no_name_leaves_the_folder_or_meets_another(ws):
    ordinary = ["a", "a (2)", "a/b", ".", ".hidden", "lr=0.1, é", "x" * 200, "%2E."]
    odd = ["A", "..", "../../up", "/a", "a/", "a//b", "./a", "", "nul\0", "y" * 300, "y" * 301, "z/" * 3000]
    odd += ["events.out.tfevents.0000001000.dbimport", "lr=0.1, e\u0301"]
    for number, _ in enumerate(ordinary + odd):
        ws.write(logs.version(), logs.scalar(number), run=f"run{number}")
    ws.reload()
    with contextlib.closing(sqlite3.connect(ws.db)) as connection, connection:
        renames = [(name, f"run{number}") for number, name in enumerate(ordinary + odd)]
        connection.executemany("UPDATE Runs SET run_name = ? WHERE run_name = ?", renames)
    found = dict(logs.query(there_and_back(ws), "SELECT step, run FROM scalars"))
    assert len({name.casefold() for name in found.values()}) == len(renames)
    assert [found[number] for number in range(1, len(ordinary) - 3)] == ordinary[1:-3]
    assert found[len(ordinary)] == "A" and found[0].startswith("a (") and {found[6], found[7]} == set(ordinary[-2:])
    assert not any("tfevents" in name for name in found.values())
    assert sum(path.is_dir() for path in ws.path.rglob("*.dbimport")) == 1
    assert len(list(ws.exported.rglob("events.out.tfe*"))) == len(found)

    ws.logs = ws.path / "more"
    ws.write(logs.scalar(99))
    ws.reload(name="../..")
    assert logs.query(there_and_back(ws), "SELECT count(DISTINCT run) FROM scalars") == [(len(renames) + 1,)]


@pytest.mark.parametrize(
    "options", [{"format": "tfevents"}, {"format": "sqlite"}, {"format": "csv"}, {"kind": "images"}]
)
def test_nothing_is_exported_into_a_log_directory(ws, options):
    ws.write(logs.scalar(0), logs.image(b"a"))
    (ws.path / "elsewhere/run").mkdir(parents=True)
    (ws.path / "elsewhere/run" / logs.FILE).write_bytes(logs.scalar(1))
    (ws.path / "spare").mkdir()
    (ws.logs / "linked").symlink_to(ws.path / "elsewhere")
    (ws.logs / "empty").symlink_to(ws.path / "spare")
    (ws.path / "alias").symlink_to(ws.logs / "run")
    (ws.path / "dangling").symlink_to(ws.logs / "new")
    ws.reload()
    before = sorted(ws.path.rglob("*/*"))
    for place in (
        "logs/out",
        "logs/run/out",
        "alias/out",
        "alias/../out",
        "dangling",
        "elsewhere/out",
        "logs/empty/out",
    ):
        with pytest.raises(dbimport.UsageError, match="inside the log directory"):
            dbimport.open(ws.db).export(ws.path / place, **options)
    assert sorted(ws.path.rglob("*/*")) == before
    dbimport.open(ws.db).export(ws.logs / ".." / "logs2", **options)
    assert (ws.path / "logs2").exists()


def test_a_terminated_export_leaves_nothing(ws):
    ws.write(logs.scalar(0) * 400_000)
    ws.reload()
    (ws.path / "to").mkdir()
    command = [*logs.COMMAND, "export", "--db", ws.db, "--format", "tfevents", "-o", ws.path / "to/out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        logs.eventually(lambda: any(file.stat().st_size for file in ws.path.glob("to/*/run/*")))
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 1 and not os.listdir(ws.path / "to")
