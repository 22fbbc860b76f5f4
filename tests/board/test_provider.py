import concurrent.futures
import math
import random
import re
import statistics

import psutil
import pytest
from tensorboard import errors
from tensorboard.data.provider import RunTagFilter

import dbimport
from tests import logs


def read(ws, method, plugin, run="run", tag="loss", **options):
    found = getattr(dbimport.SqliteDataProvider(ws.db), method)(experiment_id="", plugin_name=plugin, **options)
    return found[run][tag]


def chart(ws, downsample):
    return [(point.step, repr(point.value)) for point in read(ws, "read_scalars", "scalars", downsample=downsample)]


def test_the_extremes_and_a_nan_among_many_steps_are_drawn(ws):
    special = {100_001: -50.0, 150_000: math.nan, 150_001: math.inf}
    ws.write(*(logs.scalar(step, special.get(step, step % 7 / 8)) for step in range(200_000)))
    ws.reload()
    for limit in (20, 50, 1000, 5000):
        points = dict(chart(ws, limit))
        assert limit / 5 < len(points) <= limit and list(points) == sorted(points)
        assert {0, 199_999, *special} <= points.keys() and points[150_000] == "nan"
    assert [[step for step, _ in chart(ws, limit)] for limit in (1, 2, 3)] == [
        [199_999],
        [0, 199_999],
        [0, 150_001, 199_999],
    ]
    assert len(chart(ws, 0)) == 200_000


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.matrix(2)
def test_a_sample_depends_on_the_points_alone(ws, seed):
    rng, step = random.Random(seed), 0
    for file in range(rng.choice([1, 3, 40])):
        step = max(0, step - rng.randrange(50))
        for _ in range(rng.randrange(1, 5)):
            for _ in range(rng.choice([1, 5, 700])):
                step += 1
                value = rng.choice([math.nan] * (seed % 2) + [rng.randrange(500)] * 50)
                ws.append(logs.scalar(step, value, wall_time=1e6 * file + step), name=f"tfevents.{file}")
            ws.reload()
    limits, everything = (5, 16, 100, 1000), chart(ws, 0)
    polled = [chart(ws, limit) for limit in limits]
    ws.db = ws.path / "once.db"
    ws.reload()
    assert [chart(ws, limit) for limit in limits] == polled
    for limit, points in zip(limits, polled, strict=True):
        remaining = iter(everything)
        assert len(points) <= limit and all(point in remaining for point in points)
        assert (points[0], points[-1]) == (everything[0], everything[-1])
        for extreme in (min, max):
            drawn, logged = ([float(value) for _, value in its if value != "nan"] for its in (points, everything))
            assert extreme(drawn) == extreme(logged)
        assert ("nan" in dict(points).values()) == ("nan" in dict(everything).values())


SHAPES = {
    "skewed": lambda dice, step: dice.lognormvariate(0, 1) * (2 - step / 40_000),
    "binary": lambda dice, step: float(dice.random() < 0.1 + 0.8 * step / 40_000),
    "spiky": lambda dice, step: 30.0 if dice.random() < 0.02 else 1.0,
    "alternating": lambda dice, step: step % 2,
    "sawtooth": lambda dice, step: step % 64,
    "epochs": lambda dice, step: float(step % 40 < 10),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_mean_of_a_sample_follows_the_true_mean_in_each_stretch(ws, shape, seed):
    dice = random.Random(seed)
    values = [SHAPES[shape](dice, step) for step in range(dice.randrange(20_000, 40_000))]
    ws.write(*(logs.scalar(step, value) for step, value in enumerate(values)))
    ws.reload()
    sample = chart(ws, 1000)
    length = len(values) // 4
    for start in range(0, 4 * length, length):
        true = values[start : start + length]
        drawn = [float(value) for step, value in sample if start <= step < start + length]
        standard_error = statistics.pstdev(true) / math.sqrt(len(drawn))
        from_the_extremes = (max(true) - min(true)) / len(drawn)
        assert len(drawn) > 100
        assert abs(statistics.fmean(drawn) - statistics.fmean(true)) < 4 * standard_error + from_the_extremes


def test_a_live_run_keeps_its_sample(ws):
    before = set()
    for steps in (range(5000), range(5000, 5001), range(5001, 7000)):
        ws.append(*(logs.scalar(step, step) for step in steps))
        ws.reload()
        sample = chart(ws, 1000)
        assert before <= set(sample)
        before = set(sample[:-1])


def test_orphans_are_hidden_unless_the_database_shows_them(ws):
    ws.write(logs.scalars(range(100)), logs.text("late", 90, wall_time=1100))
    ws.write(logs.start(50, 2000), logs.scalars(range(50, 60), since=2001), name=logs.OTHER)
    ws.reload()
    provider = dbimport.SqliteDataProvider(ws.db)
    assert (len(chart(ws, 0)), read(ws, "list_scalars", "scalars").max_step) == (60, 59)
    assert read(ws, "read_last_scalars", "scalars").step == 59
    assert provider.list_tensors(experiment_id="", plugin_name="text") == {}
    ws.reload(purge_orphaned_data=False)
    assert (len(chart(ws, 0)), read(ws, "list_scalars", "scalars").max_step) == (110, 99)
    assert read(ws, "read_tensors", "text", tag="notes", downsample=1)[0].numpy.item() == b"late"


def test_other_plugins_get_the_class_of_data_that_they_declare(ws):
    def value(tag, data_class, **tensor):
        metadata = {"plugin_data": {"plugin_name": "mine", "content": b"c"}, "data_class": data_class}
        return logs.record(logs.value_event(tag, 3, tensor=tensor, metadata=metadata))

    pair = {"dim": [{"size": 2}]}
    ws.write(value("s", 1, dtype=2, double_val=[0.1]), value("t", 2, dtype=9, tensor_shape=pair, int64_val=[4]))
    ws.append(value("b", 3, dtype=7, tensor_shape=pair, string_val=[b"\xff\0", b"\\xff"]), value("none", 0, dtype=1))
    ws.reload()
    provider = dbimport.SqliteDataProvider(ws.db)
    assert provider.list_plugins(experiment_id="") == ["mine"]
    assert list(provider.list_tensors(experiment_id="", plugin_name="mine")["run"]) == ["t"]
    assert read(ws, "read_last_scalars", "mine", tag="s").value == 0.1
    assert read(ws, "read_tensors", "mine", tag="t", downsample=5)[0].numpy.tolist() == [4, 4]
    assert read(ws, "list_blob_sequences", "mine", tag="b").max_length == 2
    keys = [each.blob_key for each in read(ws, "read_blob_sequences", "mine", tag="b", downsample=5)[0].values]
    assert [provider.read_blob(blob_key=key) for key in keys] == [b"\xff\0", b"\\xff"]
    assert all(re.fullmatch(r"[A-Za-z0-9._~-]+", key) for key in keys)


@pytest.mark.parametrize(
    "key", ["", "x", "0b1.1", "9b1.1", "0t1.0", "0t2.0", f"0b1.{2**63}", "0b" + "9" * 5000, "0b\u0661.1"]
)
def test_an_unknown_blob_key_is_not_found(ws, key):
    ws.write(logs.image(b"png"), logs.text("x"))
    ws.reload()
    with pytest.raises(errors.NotFoundError):
        dbimport.SqliteDataProvider(ws.db).read_blob(blob_key=key)


def test_many_threads_leak_no_connection_and_write_nothing(ws):
    for run in "ab":
        ws.write(logs.scalars(range(3000)), logs.scalar(1, tag="a\0b"), run=run)
    ws.reload()
    provider, before = dbimport.SqliteDataProvider(ws.db), ws.db.read_bytes()

    def call(_):
        wanted = RunTagFilter(runs=["a", "nowhere"], tags=["a\0b", "loss"])
        found = provider.read_scalars(experiment_id="", plugin_name="scalars", downsample=100, run_tag_filter=wanted)
        return [(run, sorted(tags)) for run, tags in found.items()]

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        assert list(pool.map(call, range(200))) == [[("a", ["a\0b", "loss"])]] * 200
    assert not [file for file in psutil.Process().open_files() if str(ws.db) in file.path]
    assert ws.db.read_bytes() == before


def test_a_missing_database_is_an_error_and_is_not_created(ws):
    with pytest.raises(dbimport.DatabaseRefusedError):
        dbimport.SqliteDataProvider(ws.db)
    assert not ws.db.exists()
