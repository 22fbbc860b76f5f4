import json
import math
import re
import shutil
import subprocess
import zlib

import pytest
from markdown_it import MarkdownIt

import dbimport
from tests import logs

HOSTILE = "=a_b & 5% #{x}$ \\input{y} ~^^M <b>|*c* [d](e) `f` --\x1b[31m\nend"


def write(ws, name, values, tag="return", **settings):
    began = 1001 + zlib.crc32(name.encode()) % 10_000
    points = [logs.scalar(10 * at, value, tag, began + at) for at, value in enumerate(values)]
    ws.write(logs.hparams(settings), *points, run=name)


def opened(ws):
    ws.reload()
    return dbimport.open(ws.db)


@pytest.fixture
def db(ws):
    """Of sac's seeds one dies early, one diverges and one never logs."""
    for seed in range(3):
        write(ws, f"ppo_{seed}", [0, 1, 2, 3, 4 + seed], algo="ppo", seed=seed)
        write(ws, f"sac_{seed}", [0, 5, 6, 7, 8 + seed], algo="sac", seed=seed)
    write(ws, "sac_3", [0, 1], algo="sac", seed=3)
    write(ws, "sac_4", [0, 1, 1, 1, math.nan], algo="sac", seed=4)
    write(ws, "sac_5", [], algo="sac", seed=5)
    return opened(ws)


def test_runs_that_are_left_out_are_counted_and_named(ws, db):
    result = ws.command("table", "return", "--cols", "algo", "--value", "tail:10%")
    assert re.split(r"\s{2,}", result.stdout.splitlines()[2]) == ["5.0 ± 2.5 (n=3)", "*9.0 ± 2.5 (n=3 of 6)"]
    assert result.stdout.splitlines()[-3:] == [
        "Left out: sac_3 stopped at 10, before the tail began at 36.",
        "Left out: sac_4 ends in nan.",
        "Left out: sac_5 never logged 'return'.",
    ]
    result = ws.command("table", "return", "--cols", "algo", "--value", "tail:10%", "--json")
    sac = json.loads(result.stdout)[1]
    assert (sac["algo"], sac["n"], sac["mean"], sac["std"], sac["runs"]) == ("sac", 3, 9, 1, 6)
    assert json.loads(sac["left_out"]) == ["sac_3", "sac_4", "sac_5"] and "sac_4" in result.stderr


def test_the_last_value_of_a_run_that_died_comes_with_a_warning(db):
    assert "Counted, though: sac_3 stopped at 10 of 40." in db.table("return", cols="algo", format="text")


def test_a_level_is_best_reached_by_the_most_runs(db):
    text = db.table("return", rows="algo", value="reach:4", smoothing=0, format="markdown")
    assert re.search(r"ppo +\| \*\*40.00 ± 0.00\*\* \(3 of 3 reached\)", text)
    assert re.search(r"sac +\| +10.00 ± 0.00 \(3 of 5 reached\)", text)


@pytest.mark.parametrize(
    "tag, values, best, winner",
    [
        ("val/loss", [1, 2], None, "low"),
        ("episodeReward", [2, 1], None, "high"),
        ("metric", [1, 2], "max", "high"),
        ("metric", [2, 1], "min", "low"),
        ("val/loss", [2, 1], "max", "high"),
    ],
)
def test_which_end_is_best_is_guessed_and_said(ws, tag, values, best, winner):
    write(ws, "low", values, tag)
    write(ws, "high", [value + 1 for value in values], tag)
    text = opened(ws).table(tag, rows="run", best=best, format="text")
    assert re.findall(r"(\w+) +\*", text) == [winner]
    assert f"{'Higher' if winner == 'high' else 'Lower'} {tag} is taken as better" in text


def test_each_row_has_its_own_budget(ws):
    write(ws, "short", [1, 2, 3], env="a")
    write(ws, "long", range(20), env="b")
    assert opened(ws).table("return", rows="env", value="tail:10%")["mean"].tolist() == [3, 18.5]


def test_pooling_what_are_not_seeds_is_said(ws, caplog):
    for number, lr in enumerate([0.1, 0.2]):
        write(ws, f"r{number}", [1], lr=lr, data_seed=number, output=f"out/r{number}")
    opened(ws).table("return", rows="none")
    assert "Runs in one cell differ in lr. " in caplog.text


def test_two_runs_that_differ_in_a_word_are_not_taken_for_seeds(ws, caplog):
    for optimizer in ("adam", "sgd"):
        write(ws, optimizer, [1], optimizer=optimizer)
    opened(ws).table("return", rows="none")
    assert "Runs in one cell differ in optimizer. " in caplog.text


def test_groups_and_figures_say_what_they_pool_unless_panels_keep_it_apart(ws, caplog):
    for number in range(4):
        write(ws, f"r{number}", [1, 2], lr=0.1, depth=number // 2, seed=number % 2)
    db = opened(ws)
    db.plot("return", group_by="lr", panel_by="depth", terminal=True)
    db.groups("return", group_by=["lr", "depth"])
    assert not caplog.messages
    db.plot("return", group_by="lr", terminal=True)
    db.groups("return", group_by="lr")
    said = "Runs in one group differ in depth. If they are not seeds, group or filter by that too."
    assert caplog.messages == [said, said]


@pytest.mark.parametrize("seed, folds, is_said", [(7, [0, 0], True), (7, [0, 1], False), (-1, [0, 0], False)])
def test_a_seed_that_counts_twice_is_said(ws, caplog, seed, folds, is_said):
    for number, fold in enumerate(folds):
        write(ws, f"version_{number}", [1], seed=seed, fold=fold)
    opened(ws).table("return")
    assert ("have the same seed, such as version_0 and version_1. " in caplog.text) == is_said


def test_named_groups_of_a_regex_serve_as_settings(ws):
    for name in ("ppo_10_0", "ppo_10_1", "ppo_9_0", "sac_9_0"):
        write(ws, name, [1, 2])
    db, regex = opened(ws), r"(?P<algo>\w+)_(?P<size>\d+)_"
    table = db.table("return", rows="size", cols="algo", group_regex=regex)
    assert table[["size", "algo", "n"]].values.tolist() == [[9, "ppo", 1], [9, "sac", 1], [10, "ppo", 2]]
    axes = db.plot("return", panel_by="size", group_by="algo", group_regex=regex, output=ws.path / "p.png")
    assert [ax.get_title() for ax in axes] == ["size=9", "size=10"]
    assert [text.get_text() for text in axes[0].figure.legends[0].texts] == ["algo=ppo (n=1-2)", "algo=sac (n=1)"]


def test_the_parts_of_one_job_are_not_its_seeds(ws):
    for seed in range(2):
        ws.write(logs.hparams({"lr": 1, "seed": seed}), run=f"r{seed}")
        ws.write(logs.scalar(0, 1), run=f"r{seed}/train")
        ws.write(logs.scalar(0, 2), run=f"r{seed}/validation")
    table = opened(ws).table("loss", rows="lr")
    assert table[["sub_run", "runs", "mean"]].values.tolist() == [["train", 2, 1], ["validation", 2, 2]]


@pytest.mark.parametrize("value", ["tail:10", "tail:0%", "at:", "at:nan", "last:1", "median"])
def test_a_wrong_value_is_named(db, value):
    with pytest.raises(dbimport.UsageError, match=re.escape(repr(value))):
        db.table("return", value=value)


@pytest.fixture
def hostile(ws):
    write(ws, "a", [-1], HOSTILE, name_=HOSTILE, algo="[x")
    write(ws, HOSTILE, [], HOSTILE, name_=HOSTILE, algo="[x", seed=1)
    write(ws, "b", [-2], HOSTILE, name_=HOSTILE, algo="*y")
    return opened(ws)


def test_names_stay_text(ws, hostile):
    arguments = ["table", HOSTILE, "--rows", "algo", "--cols", "name_", "--best", "max", "--format"]
    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\n", r"\n")
    assert shown in ws.command(*arguments, "text").stdout
    assert "'=a_b" in ws.command(*arguments, "csv").stdout
    for text in (ws.command("diff", "a", "b").stdout, ws.command("plot", "--terminal").stdout):
        assert shown in text and "\x1b" not in text
    tokens = MarkdownIt().enable("table").parse(ws.command(*arguments, "markdown").stdout)
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert any(shown in child.content for child in inline)


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is not installed")
def test_latex_compiles_and_shows_names_as_they_are(ws, hostile):
    table = hostile.table(HOSTILE, rows="algo", cols="name_", format="latex")
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=60cm\begin{document}"
    (ws.path / "t.tex").write_text("\n".join([preamble, table, r"\end{document}"]))
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=ws.path, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], cwd=ws.path, text=True)
    parts = ("& 5% #{x}", r"\input{y}", "<b>|*c* [d](e)", "--", "[x", "*y", "(n=1 of 2)")
    assert [part for part in parts if part not in text] == []


def test_absent_is_not_different(ws):
    ws.write(logs.scalars(range(5)), logs.scalar(4, 0.5, "test"), run="a")
    ws.write(logs.scalars(range(0, 9, 3)), logs.scalar(6, 0.75, "test"), logs.scalar(1, tag="own"), run="b")
    (ws.logs / "a" / "config.json").write_text('{"lr": 0.1, "same": 1, "decay": null, "flag": 1, "only": 2}')
    (ws.logs / "b" / "config.json").write_text('{"lr": 0.2, "same": 1.0, "decay": 3, "flag": true}')
    ws.reload()
    result = ws.command("diff", "a", "exp/b", "--json")
    assert [list(row.values()) for row in json.loads(result.stdout)] == [
        ["setting", "decay", None, None, 3, None, "[]"],
        ["setting", "flag", None, 1, True, None, "[]"],
        ["setting", "lr", None, 0.1, 0.2, None, "[]"],
        ["setting", "only", None, 2, None, None, '["b"]'],
        ["scalar", "loss", 4, 4, 4, 0, "[]"],
        ["scalar", "own", 1, None, 1, None, '["a"]'],
        ["scalar", "test", None, 0.5, 0.75, 0.25, "[]"],
    ]
    assert "share no step in 1 tag(s), such as 'test'" in result.stderr
    assert re.search(r"decay +null +3\n.*only +2 +\(absent\)", ws.command("diff", "a", "b").stdout, re.DOTALL)
    assert "2 to 100 runs" in ws.command("diff", "a").stderr
    assert "Did you mean" in ws.command("diff", "a", "bb").stderr


@pytest.mark.parametrize(
    "tag, values, best, step, side",
    [
        ("value_loss", [0, 2, 4, 6], None, 20, "below"),
        ("steps_to_success", [9, 5, 3, 1], None, 20, "above"),
        ("loss", [2, 4, 2, 1], None, 0, "above"),
        ("value_loss", [0, 2, 4, 6], "min", 0, "above"),
    ],
)
def test_the_curves_overrule_a_name_that_misleads_about_a_level(ws, tag, values, best, step, side):
    write(ws, "run", values, tag)
    asked = {"value": "reach:3", "smoothing": 0, "best": best}
    assert opened(ws).table(tag, **asked)["mean"].tolist() == [step]
    assert f"reached from {side}" in opened(ws).table(tag, **asked, format="text")


def test_phases_of_jobs_without_settings_are_no_seeds(ws):
    for seed in range(2):
        ws.write(logs.scalar(0, 1 + seed), run=f"wd1_s{seed}/train")
        ws.write(logs.scalar(0, 5 + seed), run=f"wd1_s{seed}/validation")
    db = opened(ws)
    table = db.table("loss", rows="wd", group_regex=r"wd(?P<wd>\d)")
    assert table[["sub_run", "n", "mean"]].values.tolist() == [["train", 2, 1.5], ["validation", 2, 5.5]]
    groups = db.groups("loss", group_regex=r"wd\d")
    assert groups[["group", "mean"]].values.tolist() == [["wd1,train", 1.5], ["wd1,validation", 5.5]]
    assert db.groups("loss", group_regex="train|validation")["group"].tolist() == ["train", "validation"]


def test_pooling_over_a_named_group_is_said(ws, caplog):
    for name in ("ppo_ant_0", "ppo_ant_1", "ppo_hopper_0"):
        write(ws, name, [1])
    opened(ws).table("return", rows="algo", group_regex="(?P<algo>.+)_(?P<env>.+)_(?P<seed>.+)")
    assert "Runs in one cell differ in env. " in caplog.text


def test_runs_of_an_unrelated_experiment_are_not_counted_as_left_out(tmp_path):
    for tag in ("return", "loss"):
        (tmp_path / tag).mkdir()
        (tmp_path / tag / "events.out.tfevents.1.host").write_bytes(logs.scalar(0, 1, tag))
        dbimport.reload(tmp_path / tag, db=tmp_path / "db")
    assert dbimport.open(tmp_path / "db").table("return")["runs"].tolist() == [1]


@pytest.mark.parametrize(
    "asked, first",
    [
        ({"last": "return"}, "r2"),
        ({"sort": "return"}, "r2"),
        ({"last": "return", "descending": False}, "r1"),
        ({"max": "return"}, "r2"),
    ],
)
def test_a_ranking_begins_with_the_best_run(ws, asked, first):
    for value in (1, 2):
        write(ws, f"r{value}", [value])
    assert opened(ws).runs(**asked).run[0] == first
