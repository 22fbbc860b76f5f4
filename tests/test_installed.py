"""What must work with no extra, in whatever environment dbimport was installed. See scripts/beside-tensorflow."""

import json
import subprocess
import sys

import pytest

from tests import logs
from tests.board import servers


@pytest.fixture
def ws(ws):
    for run in range(4):
        records = [logs.scalars(range(1, 6), since=1000 + run), logs.histogram(), logs.text("hello")]
        ws.write(*records, logs.hparams({"lr": run % 2}), logs.image(b"png"), run=f"r{run}")
    ws.write(b"step,loss\n1,7\n", run="table", name="metrics.csv")
    return ws


def installed(ws, *words):
    """From outside the checkout, and in a new process."""
    result = subprocess.run([*logs.COMMAND, *words, "--db", ws.db], cwd=ws.path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_importing_and_answering(ws):
    assert json.loads(installed(ws, "reload", "logs", "--json"))["points"] == 37
    cells = json.loads(installed(ws, "table", "loss", "--rows", "lr", "--stat", "median", "--json"))
    assert [cell["estimate"] for cell in cells] == [5, 5, 7]
    assert "r3" in installed(ws, "plot", "loss", "--terminal")
    installed(ws, "report", "--table", "loss")
    installed(ws, "export", "--format", "tfevents", "-o", "events")
    assert len(list(ws.path.glob("events/**/*tfevents*"))) == 5


def test_serving_works_wherever_tensorboard_starts(ws):
    ws.reload()
    starting = "import sys; sys.modules['tensorflow'] = None; from tensorboard import default, program"
    if subprocess.run([sys.executable, "-c", starting], capture_output=True).returncode:
        result = subprocess.run([*logs.COMMAND, "serve", "--db", ws.db], capture_output=True, text=True)
        assert result.returncode == 1 and "Mend it with: pip install" in result.stderr
        return
    with servers.ours(ws) as board:
        assert logs.get(board.url)[0] == 200
        assert len(board.json("plugin/scalars/scalars", run="r0", tag="loss")) == 5
        assert len(board.json("plugin/timeseries/tags")["scalars"]["runTagInfo"]) == 5
        assert len(board.json("plugin/distributions/distributions", run="r0", tag="weights")) == 1
        assert "hello" in board.json("plugin/text/text", run="r0", tag="notes")[0]["text"]
        assert len(board.json("plugin/images/images", run="r0", tag="picture")) == 1
        assert len(board.ask("table")["runs"]) == 5
        assert len(board.sessions()) >= 2
