"""Several metrics, tuning, baselines, and the statistics behind them."""

import shutil
import subprocess

import numpy as np
import pytest

import dbimport
from dbimport.tables import estimates
from tests import logs

# R's `sleep` data, from Student (1908). R's manual gives their tests, under t.test.
SLEEP = np.array(
    [[0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0], [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]]
)
COMMAND = ["table", "at(test/acc, argmin(val/loss))", "min(val/loss)", "--rows", "model", "--tune", "lr"]
COMMAND += ["--by", "min(val/loss)", "--spread", "std", "--baseline", "model=mlp"]


def test_students_interval_and_welchs_test_are_the_published_ones():
    paired = estimates.summary(SLEEP[0] - SLEEP[1], "mean", 0.95)
    assert (paired.mean, paired.ci_low, paired.ci_high) == pytest.approx((-1.58, -2.4598858, -0.7001142))
    assert (paired.std, paired.mean / paired.sem) == pytest.approx((1.230, -4.0621), abs=1e-4)
    gap = estimates.gap(*SLEEP, "mean", 0.95)
    assert gap[:3] == pytest.approx((-1.58, -3.3654832, 0.2054832)) and gap.p == pytest.approx(0.07939, abs=1e-5)


def test_holms_method_and_the_interquartile_mean_are_the_published_ones():
    """The examples are those of Wikipedia's articles on the two."""
    assert estimates.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert estimates.summary(np.array([5.0, 8, 4, 38, 8, 6, 9, 7, 7, 3, 1, 6]), "iqm", 0.95).estimate == 6.5
    assert estimates.summary(np.array([1.0, 3, 5, 7, 9, 11, 13, 15, 17]), "iqm", 0.95).estimate == 9


def test_the_bootstrap_of_a_median_has_the_exact_percentiles():
    """Efron and Tibshirani (1993), table 2.1, has these mice.

    A resampled median is 16 with a chance of 1%, and 23 of 10%.
    """
    mice = np.array([94.0, 197, 16, 38, 99, 141, 23])
    found = estimates.summary(mice, "median", 0.95)
    assert (found.estimate, found.ci_low, found.ci_high) == (94, 23, 141)
    assert estimates.summary(mice[::-1], "iqm", 0.9)[3:6] == estimates.summary(mice, "iqm", 0.9)[3:6]


@pytest.fixture
def db(ws):
    """The rate that is best by validation is worst on the test set. The test score peaks after the validation."""
    number = 0
    for model, gain, best_lr in (("mlp", 0, 0.1), ("cnn", 0.25, 0.01), ("a_b%", 0.0625, 0.1)):
        for lr in (0.1, 0.01):
            for seed in range(3):
                number += 1
                records = [logs.hparams({"model": model, "lr": lr, "seed": seed, "env": "x"}, 100 * number)]
                for step in range(1, 6):
                    loss = abs(step - 3) + 1 - gain + (lr != best_lr) + seed / 16
                    accuracy = step / 8 + gain + (lr != best_lr) / 8 + seed / 32
                    records += [
                        logs.scalar(step, *each, 100 * number + step)
                        for each in ((loss, "val/loss"), (accuracy, "test/acc"))
                    ]
                ws.write(*records, run=f"run{number}")
    ws.reload()
    return dbimport.open(ws.db)


def test_a_papers_table_is_one_command(ws, db):
    lines = [" ".join(line.split()) for line in ws.command(*COMMAND).stdout.splitlines()]
    assert lines[0] == "model lr at(test/acc, argmin(val/loss)) gap min(val/loss) gap"
    assert lines[3] == (
        "cnn 0.01 *0.656 ± 0.031 (n=3) +0.250 [0.179, 0.321] (p=0.002) *0.812 ± 0.062 (n=3) -0.250 [-0.392, "
        "-0.108] (p=0.024)"
    )
    assert lines[4] == "mlp 0.1 0.406 ± 0.031 (n=3) 1.062 ± 0.062 (n=3)"
    assert all(
        words in lines[6] for words in ("standard deviation", "lowest mean of min(val/loss)", "model=mlp", "Holm")
    )
    assert "| **0.656 ± 0.031** (n=3) |" in " ".join(ws.command(*COMMAND, "--format", "markdown").stdout.split())


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="LaTeX is not installed")
def test_its_latex_compiles(ws, db):
    tables = [
        ws.command(*COMMAND, *more, "--format", "latex").stdout for more in ([], ["--cols", "env", "--stat", "iqm"])
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=60cm\begin{document}"
    (ws.path / "t.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=ws.path, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], cwd=ws.path, text=True)
    assert "[0.179, 0.321]" in text and "lr=0.01" in text


def test_records_name_their_metric_and_what_was_tuned(db):
    cells = db.table(["test/acc", "val/loss"], tune="lr", by="min(val/loss)", stat="median", baseline="model=mlp")
    assert cells[["metric", "model", "lr", "estimate", "gap"]].fillna(0).values.tolist()[:3] == [
        ["test/acc", "a_b%", 0.1, 0.71875, 0.0625],
        ["test/acc", "cnn", 0.01, 0.90625, 0.25],
        ["test/acc", "mlp", 0.1, 0.65625, 0],
    ]
    assert (cells.p_holm.dropna() >= cells.p.dropna()).all() and cells.p.count() == 4
    assert "With runs where seed < 2; steps :4." in db.table("test/acc", where="seed < 2", steps=":4", format="text")


@pytest.mark.parametrize(
    "asked, words",
    [
        ({"tune": "lr"}, "go together"),
        ({"tune": "lr", "by": "argmin(val/loss)"}, "which end"),
        ({"baseline": "model=rnn"}, "No cell"),
        ({"baseline": "seed=0"}, "setting of the rows"),
        ({"value": "max"}, "a number already"),
    ],
)
def test_what_cannot_be_meant_is_refused(db, asked, words):
    with pytest.raises(dbimport.UsageError, match=words):
        db.table("min(val/loss)", **asked)
