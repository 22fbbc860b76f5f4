import math

import numpy as np
import pytest

import dbimport
from tests import logs


@pytest.fixture(scope="module")
def long_runs(tmp_path_factory):
    ws = logs.Workspace(tmp_path_factory.mktemp("plots"))
    for seed in range(2):
        values = [50 if step == 7777 else 2 + math.sin(step + seed) for step in range(20_000)]
        points = [logs.scalar(step, value) for step, value in enumerate(values)]
        tokens = [logs.scalar(step, 100 * step, "tokens") for step in range(0, 20_000, 50)]
        ws.write(logs.hparams({"lr": 1}), *points, *tokens, *map(logs.histogram, range(3)), run=f"r{seed}")
    ws.append(logs.scalar(20_000, math.nan), run="r1")
    ws.reload()
    return ws


@pytest.fixture
def db(long_runs):
    return dbimport.open(long_runs.db)


def test_a_long_curve_is_thinned_and_keeps_its_spike(db, tmp_path):
    ax = db.plot("loss", run="r0", x="tokens", smoothing=0.9, output=tmp_path / "p.png")
    raw, smoothed = (line.get_xydata() for line in ax.lines)
    assert len(raw) < 2 * 4 * 1500  # the ends and extremes of each column, raw and smoothed
    assert raw[raw[:, 1].argmax()].tolist() == [777_700, 50]
    exact = db.scalars("loss", run="r0", x="tokens", smoothing=0.9).dropna().set_index("x").value
    np.testing.assert_allclose(smoothed[:, 1], exact[smoothed[:, 0]])
    assert ax.get_xlabel() == "tokens" and smoothed[-1, 0] == 1_995_000


def test_crowded_groups_are_binned_and_that_is_said(long_runs):
    arguments = ["plot", "-t", "loss", "--group-by", "lr", "--terminal"]
    assert "averaged in up to 150 bins" in long_runs.command(*arguments).stderr
    assert "bins" not in long_runs.command(*arguments, "--steps", ":200").stderr


def test_scales_and_plain_ticks(long_runs, db, tmp_path):
    ax = db.plot("loss", log=True, log_x=True, ylim=(0.9, 4), output=tmp_path / "p.png")
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylim()) == ("log", "log", (0.9, 4))
    assert {"1", "2", "3"} <= {label.get_text() for label in ax.get_yticklabels(which="both")}
    assert "LOW:HIGH" in long_runs.command("plot", "--ylim", "3").stderr
    assert "above 0" in long_runs.command("plot", "--ylim", "0:", "--log").stderr


def test_histograms_are_quantile_bands(db, tmp_path):
    ax = db.plot("weights", run="r0", output=tmp_path / "p.png")
    quantiles = db.histograms("weights", run="r0", quantiles=[0, 0.5, 1])
    assert ax.lines[0].get_ydata().tolist() == quantiles["q0.5"].tolist() == pytest.approx([0.4] * 3)
    assert len(ax.collections) == 3 and quantiles[["q0", "q1"]].values.tolist() == [[-1, 2.5]] * 3


def test_the_terminal_shows_the_spike_and_tells_of_nan(long_runs):
    text = long_runs.command("plot", "-t", "loss", "--terminal").stdout
    assert "r0" in text and "r1 [nan at 20000]" in text and "│ 40" in text
    assert max(map(len, text.splitlines())) <= 100 and not (long_runs.path / "plot.png").exists()


def test_an_image_shows_itself_and_has_a_short_repr(ws):
    ws.write(logs.image(b"\x89PNG" + bytes(5000)), logs.image(b"<svg onload=x>", 1))
    ws.reload()
    png, svg = dbimport.open(ws.db).blobs()
    assert len(repr(png)) < 200 and "5,004 bytes" in repr(png)
    assert list(png._repr_mimebundle_()) == ["image/png"] and svg._repr_mimebundle_() == {}


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("ends", [(0.02, 0.97), (2.1, 10.4), (1e-9, 3e38), (1000.001, 1000.02), (3, 3)])
def test_each_tick_in_text_lies_in_the_row_of_its_value(ws, ends, log):
    ws.write(logs.scalar(0, ends[0]), logs.scalar(1, ends[1]))
    ws.reload()
    text = dbimport.open(ws.db).plot("loss", terminal=True, log=log)
    rows = [line.rpartition("│")[2].strip() for line in text.splitlines() if line.startswith("│")][::-1]
    sizes = {"k": "e3", "M": "e6", "B": "e9", "T": "e12"}
    ticks = {row: float(label.translate(str.maketrans(sizes))) for row, label in enumerate(rows) if label}
    scale = np.log10 if log else np.asarray
    span = scale(np.float32(ends if ends[0] < ends[1] else (1.5, 4.5)).astype(float))
    assert len(ticks) >= 2 and max(map(len, text.splitlines())) <= 100
    for row, value in ticks.items():
        assert row - 0.05 <= np.interp(scale(value), span, [0, len(rows)]) <= row + 1.05


@pytest.mark.parametrize("ylim", [(100, None), (None, -5), (0, 1e-30)])
def test_a_limit_beyond_the_values_leaves_the_axis_rising(db, tmp_path, ylim):
    low, high = db.plot("loss", ylim=ylim, output=tmp_path / "p.png").get_ylim()
    assert low < high and (low == ylim[0] or high == ylim[1])
    rows = [line for line in db.plot("loss", ylim=ylim, terminal=True).splitlines() if line.startswith("│")]
    assert len(rows) == 16 and not any("+" in row for row in rows)


@pytest.mark.parametrize("limits", ["0:1", ":1", (1,)])
def test_limits_that_are_no_pair_are_refused(db, limits):
    with pytest.raises(dbimport.UsageError, match=r"limits as \(low, high\), not"):
        db.plot("loss", ylim=limits, terminal=True)


def test_a_limit_that_would_overflow_is_refused(db):
    with pytest.raises(dbimport.UsageError, match="has a size from"):
        db.plot("loss", ylim=(1e308, None), terminal=True)


def test_a_named_group_that_makes_panels_does_not_also_make_colours(ws, tmp_path):
    for since, name in enumerate(("ppo_ant", "ppo_hopper", "sac_ant", "sac_hopper"), 1000):
        ws.write(logs.scalars(range(3), since=since), run=name)
    ws.reload()
    regex = "(?P<algo>.+)_(?P<env>.+)"
    panels = dbimport.open(ws.db).plot("loss", group_regex=regex, panel_by="env", output=tmp_path / "p.png")
    assert [[line.get_color() for line in ax.lines] for ax in panels] == [["C0", "C1"]] * 2
