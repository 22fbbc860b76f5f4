import itertools
import json
import math
import random
import subprocess
import warnings

import numpy as np
import pandas as pd
import polars
import pytest
from matplotlib import font_manager

import dbimport
from dbimport.common.names import natural_order
from tests import logs


def opened(ws):
    ws.reload()
    return dbimport.open(ws.db)


def curve(steps, values, tag="loss"):
    return b"".join(logs.scalar(step, value, tag) for step, value in zip(steps, values, strict=True))


@pytest.fixture
def irregular(ws):
    dice = random.Random(1)
    for seed in range(5):
        steps = sorted(dice.sample(range(10_000), 80))
        ws.write(
            logs.hparams({"algo": "ppo"}), curve(steps, [step + 900 * dice.random() for step in steps]), run=f"{seed}"
        )
    return opened(ws)


@pytest.mark.parametrize("first, last", [(2000, 4000), (0, 300), (9000, 20_000), (5000, 5090)])
def test_a_range_of_steps_crops_a_group_and_changes_no_value(irregular, first, last):
    whole = irregular.groups(group_by="algo")
    cropped = irregular.groups(group_by="algo", steps=(first, last))
    assert len(cropped)
    pd.testing.assert_frame_equal(cropped, whole[whole.step.between(first, last)].reset_index(drop=True))


def test_one_step_that_no_run_logged_is_interpolated(irregular):
    points = irregular.scalars()
    assert 5001 not in set(points.step)
    expected = np.mean([np.interp(5001, run.step, run.value) for _, run in points.groupby("run", observed=True)])
    found = irregular.groups(steps=5001)
    assert (found.step.tolist(), found.n.tolist()) == ([5001], [5]) and found["mean"][0] == pytest.approx(expected)
    assert irregular.groups(steps=20_000).empty


@pytest.mark.parametrize("options", [{"run": "0"}, {"group_by": "algo"}])
def test_a_range_of_steps_changes_no_smoothed_value(ws, irregular, options):
    def drawn(**more):
        ax = irregular.plot(smoothing=0.9, output=ws.path / "p.svg", **options, **more)
        return dict(max(ax.lines, key=lambda line: line.get_linewidth()).get_xydata().tolist())

    cropped = drawn(steps=(4000, 6000))
    assert cropped and cropped.items() < drawn().items()


def test_runs_that_log_at_irregular_steps_make_no_hook(ws, irregular):
    ax = irregular.plot(group_by="algo", output=ws.path / "p.svg")
    assert len(ax.lines) == 1 and ax.get_legend().get_texts()[0].get_text() == "algo=ppo (n=5)"


@pytest.fixture
def dropping_out(ws):
    for algo, level in (("a", 100), ("b", 2000), ("c", 3000)):
        for seed, end in enumerate([50, 50, 100, 100]):
            values = [level + seed * step * 10 for step in range(end)]
            if (algo, seed) == ("b", 3):
                values[20] = math.inf
            ws.write(logs.hparams({"algo": algo}), curve(range(end), values), run=f"{algo}{seed}")
            if algo != "a":
                ws.append(curve(range(9), range(9), "other"), run=f"{algo}{seed}")
    ws.write(logs.hparams({"algo": "b"}), curve(range(100), [math.nan] * 100), run="b4")
    return opened(ws)


def test_a_group_figure_fits_its_means_and_sets_dropouts_apart(ws, dropping_out, caplog):
    ax, other = dropping_out.plot(group_by="algo", output=ws.path / "p.png")
    assert -300 < ax.get_ylim()[0] < 100 and 5475 < ax.get_ylim()[1] < 6000
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [f"algo={algo} (n=2-4)" for algo in "abc"]
    solid, dotted = ax.lines[2:4]
    assert (solid.get_linestyle(), dotted.get_linestyle()) == ("-", ":")
    assert np.flatnonzero(~np.isnan(solid.get_ydata())).tolist() == [*range(20), *range(21, 50)]
    assert dotted.get_ydata()[20] == 2200 and dotted.get_ydata()[99] == 4475
    assert "NaN or infinite in 2 run(s)" in caplog.text and "'b3', 'b4'" in caplog.text
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())

    alone = dropping_out.plot("loss", run="b*", group_by="algo", output=ws.path / "p.png")
    assert solid.get_color() == other.lines[0].get_color() == alone.lines[0].get_color() != ax.lines[0].get_color()


def test_an_infinite_value_leaves_its_run_out_of_the_table(dropping_out):
    found = dropping_out.groups("loss", run="b*", steps=(19, 21))
    assert found.n.tolist() == [4, 3, 4] and found["mean"].tolist() == [2285, 2200, 2315]


def test_not_logged_is_not_nan(ws):
    ws.write(curve([0, 1, 2], [1, 2, 3]), curve([0, 2], [math.nan, 5], "val"))
    db = opened(ws)
    table = db.scalars(wide=True, arrow=True)
    assert repr(table["val"].to_pylist()) == "[nan, None, 5.0]"
    assert polars.from_arrow(db.scalars(wide=True, arrow=True, steps=(1, 2)))["val"].mean() == 5
    db.export(ws.path / "wide.parquet", wide=True)
    assert polars.read_parquet(ws.path / "wide.parquet")["val"].is_null().to_list() == [False, True, False]
    assert [line.split(",")[-1] for line in ws.command("export", "--wide").stdout.split()] == ["val", "nan", "", "5.0"]
    assert db.scalars(wide=True).val.isna().tolist() == [True, True, False]


def test_all_arrow_tables_join_on_their_keys(ws):
    for run in "ab":
        ws.write(logs.scalars(range(3)), logs.hparams({"lr": ord(run)}), run=run)
    db = opened(ws)
    scalars = db.scalars(arrow=True)
    in_sql = db.sql("SELECT experiment, run, value AS lr FROM hparams", arrow=True)
    for table in (db.runs(arrow=True), db.hparams(arrow=True), in_sql):
        joined = polars.from_arrow(scalars).join(polars.from_arrow(table), on=["experiment", "run"])
        assert sorted(joined["lr"]) == [97] * 3 + [98] * 3
        assert sorted(scalars.join(table, ["experiment", "run"])["lr"].to_pylist()) == [97] * 3 + [98] * 3


def test_a_winner_that_has_since_diverged_is_marked(ws, caplog):
    ws.write(curve([1, 2, 3], [3, 0.1, math.nan]), run="run10")
    ws.write(curve([1, 2, 3], [3, 2, 1]), run="run2")
    opened(ws).runs(min="loss")
    assert "min(loss): 'run10' ends in nan" in caplog.text
    first, second = ws.command("runs", "--min", "loss").stdout.splitlines()[2:]
    assert "run10" in first and first.endswith("loss ends in nan") and "nan" not in second


def test_fractions_in_names_are_in_order_of_size():
    in_order = ["lr=0.0001", "lr=0.0003", "lr=0.001", "lr=0.25", "lr=0.5", "v1.9", "v1.10"]
    assert all(natural_order(a) < natural_order(b) for a, b in itertools.pairwise(in_order))


def test_people_get_runs_in_natural_order(ws):
    for run in ("run10", "run2", "run1"):
        ws.write(logs.scalar(1), run=run)
    assert opened(ws).runs().run.tolist() == ["run1", "run10", "run2"]
    for sort in ([], ["--sort", "run"], ["--min", "loss"]):
        assert [line.split()[1] for line in ws.command("runs", *sort).stdout.splitlines()[2:]] == [
            "run1",
            "run2",
            "run10",
        ]


def test_any_tag_or_heading_can_sort(ws):
    ws.write(logs.version(2000), curve([0], [1], "val/loss"), run="a")
    ws.write(logs.version(1000), curve([0], [0.5], "val/loss"), run="b")
    db = opened(ws)
    assert db.runs(sort="started").run.tolist() == ["b", "a"]
    assert db.runs(sort="val/loss")[["run", "last(val/loss)"]].values.tolist() == [["b", 0.5], ["a", 1]]
    with pytest.raises(dbimport.NoMatchError, match="Did you mean 'val/loss'"):
        db.runs(sort="val/los")


def test_steps_and_names_as_people_give_them(ws):
    ws.write(logs.scalars([0, 500, 1000]), logs.scalar(2**62 + 1, 0, wall_time=1), run="a")
    ws.write(logs.scalar(7), run="b")
    db = opened(ws)
    for steps, expected in [
        (500, [500]),
        (0, [0]),
        (np.int64(500), [500]),
        ((1, math.inf), [500, 1000, 2**62 + 1]),
        ((-math.inf, 1e3), [0, 500, 1000]),
        ((0.5, 999.5), [500]),
        (np.array([400, 600]), [500]),
        ("5e2:1_000", [500, 1000]),
        (str(2**62 + 1), [2**62 + 1]),
    ]:
        assert db.scalars(run="a", steps=steps).step.tolist() == expected
    for wrong in ((math.nan, 1), "a:b", (1, 2, 3), range(5), "1,000"):
        with pytest.raises(dbimport.UsageError, match="FIRST:LAST"):
            db.scalars(steps=wrong)
    assert [
        row["step"] for row in json.loads(ws.command("export", "--steps", "9e2:1e3", "--format", "json").stdout)
    ] == [1000]
    for runs in (db.runs().run, np.array(["a", "b"]), db.runs().run.unique()):
        assert set(db.scalars(run=runs).run) == {"a", "b"}
    with pytest.raises(dbimport.UsageError, match="is text"):
        db.scalars(run=[1])


def test_a_placeholder_at_step_0_is_kept_and_never_wins(ws, caplog):
    for run, floor in (("worse", 0.5), ("better", 0.25)):
        ws.write(logs.hparams({"floor": floor}), curve([0, 1, 2], [0, 1, floor]), run=run)
    db = opened(ws)
    assert db.runs(min="loss")["min(loss)"].tolist() == [0.25, 0.5] and not caplog.text
    assert db.scalars().value.tolist().count(0) == 2


def test_a_named_sub_run_lends_its_settings_but_trials_do_not(ws):
    ws.write(logs.scalars(range(5)), run="run")
    ws.write(logs.hparams({"lr": 0.1}), logs.scalar(0, tag="final"), run="run/hparam")
    for sweep, trials in (("one", 1), ("two", 2)):
        ws.write(logs.text("about"), run=sweep)
        for trial in range(trials):
            ws.write(logs.hparams({"lr": 1}), logs.scalars(range(3 - trials)), run=f"{sweep}/{trial}")
    assert opened(ws).hparams().run.tolist() == ["one/0", "run", "run/hparam", "two/0", "two/1"]


def test_time_counts_from_the_first_point_on_the_same_clock(ws):
    own = [logs.scalar(step, tag="speed", wall_time=10.0 * step) for step in range(5)]
    dated = [
        logs.scalar(0, tag="early", wall_time=1.7e9),
        logs.scalar(0, wall_time=0),
        logs.scalar(1, wall_time=1.7e9 + 7),
    ]
    ws.write(logs.version(1.7e9 - 100), *own, *dated)
    db = opened(ws)
    assert db.plot("speed", x="time", output=ws.path / "p.svg").lines[0].get_xdata().tolist() == [0, 10, 20, 30, 40]
    assert db.plot("loss", x="time", output=ws.path / "p.svg").lines[0].get_xdata().tolist() == [7]


def test_characters_are_drawn_with_a_font_that_has_them_or_said_once(ws, caplog):
    ws.write(logs.scalar(0, tag="损失"), logs.scalar(0, tag="\U000f0000\U000f0001"))
    db = opened(ws)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ax = db.plot("损失", output=ws.path / "p.png")
        font = font_manager.get_font(font_manager.findfont(ax.title.get_fontfamily()[-1], fallback_to_default=False))
        assert not caplog.text and {ord("损"), ord("失")} <= font.get_charmap().keys()
        db.plot(output=ws.path / "p.png")
    assert caplog.text.count("No font") == 1


def test_an_export_to_an_open_descriptor_appends(ws):
    ws.write(logs.scalar(1))
    ws.reload()
    path = ws.path / "all.csv"
    path.write_text("before\n")
    for name in ("/dev/stdout", "/dev/fd/1"):
        with path.open("a") as file:
            subprocess.run(
                [*logs.COMMAND, "export", "--db", ws.db, "-o", name, "--format", "csv"], stdout=file, check=True
            )
    assert path.read_text().split() == ["before", *ws.command("export").stdout.split() * 2]


def test_audio_files_are_named_for_their_format(ws):
    clips = {"ogg": b"OggS\0", "flac": b"fLaC\0", "mp3": b"ID3\4"}
    ws.write(*(logs.record(logs.value_event(tag, audio={"encoded_audio_string": data})) for tag, data in clips.items()))
    opened(ws).export(ws.path / "out", kind="audio")
    assert {path.parent.name: path.suffix[1:] for path in ws.path.glob("out/*/*/*/*")} == {name: name for name in clips}
