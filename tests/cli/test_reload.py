import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from dbimport.cli import cli
from tests import logs
from tests.logs import FILE, OTHER, scalar, scalars


def test_damage_is_warned_about_with_file_offset_and_cause_and_exits_0(ws):
    path = ws.write(scalar(1), logs.flip(scalar(2), 20), scalar(3))
    result = ws.command("reload", "logs")
    assert (result.returncode, result.stdout) == (0, "")
    assert f"{path}, byte {len(scalar(1))}: a record does not match its checksum" in result.stderr
    assert "2 points from 1 file" in result.stderr


def test_reports_as_json(ws):
    ws.write(scalars(range(10)))
    ws.write(scalars(range(5, 10), since=2000), name=OTHER)
    report = json.loads(ws.command("reload", "logs", "--json").stdout)
    assert (report["points"], report["orphans"], report["complete"]) == (15, 5, True)
    assert report["decoder"] in logs.run_command("--version").stdout
    ws.append(scalar(99))
    ws.write(scalar(1), run="new")
    status = json.loads(ws.command("status", "--json").stdout)
    assert (status["runs"], status["points"], status["orphans"], status["importers"]) == (1, 15, 5, [])
    assert status["bytes_behind"] == 2 * len(scalar(1))
    assert "5 orphans" in ws.command("status").stdout


def test_flags_are_remembered_and_can_be_cleared(ws):
    ws.write(logs.image(b"png"), logs.histogram())
    ws.write(scalar(1), run="tmp")
    for flags, counts in [
        (["--skip", "images,histograms", "--exclude", "tmp"], (0, 0, 0)),
        ([], (0, 0, 0)),
        (["--skip", "none", "--exclude", ""], (1, 1, 1)),
    ]:
        assert ws.command("reload", "logs", *flags).returncode == 0
        assert (ws.count("blobs"), ws.count("histograms"), ws.count("scalars")) == counts


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["reload", "nowhere"], 2, "does not exist"),
        (["reload", f"logs/run/{FILE}"], 2, "not a directory"),
        (["reload", "logs", "--name", "a", "--name", "b"], 2, "one name for each"),
        (["reload", "logs", "--skip", "pictures"], 2, "images"),
        (["reload", "logs", "--db", "no/such/folder.db"], 1, "Cannot open"),
        (["status"], 1, "no database"),
    ],
)
def test_mistakes_are_named_and_create_nothing(ws, arguments, code, cause):
    ws.write(scalar(1))
    result = logs.run_command(*arguments, cwd=ws.path)
    assert result.returncode == code and cause in result.stderr
    assert os.listdir(ws.path) == ["logs"]


def test_the_database_defaults_to_the_environment_then_the_working_directory(ws):
    logs.run_command("reload", "logs", cwd=ws.path, env=os.environ | {"DBIMPORT_DB": "chosen.db"})
    logs.run_command("reload", "logs", cwd=ws.path)
    assert sorted(os.listdir(ws.path)) == ["chosen.db", "dbimport.db", "logs"]


def test_names_from_logs_cannot_steer_a_terminal(ws):
    ws.write(b"not an event file", run="\x1b[2J[bold]")
    for result in (ws.command("reload", "logs"), ws.command("status")):
        assert "\x1b" not in result.stdout + result.stderr and r"\x1b[2J[bold]" in result.stdout + result.stderr


def test_a_terminal_gets_a_progress_bar(ws):
    ws.write(scalars(range(1000)))
    master, slave = pty.openpty()
    with subprocess.Popen(
        [*logs.COMMAND, "reload", "logs"], cwd=ws.path, stderr=slave, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(slave)
        shown = b""
        while b"Found 1 run" not in shown:
            shown += os.read(master, 4096)
    os.close(master)
    assert b"Importing" in shown and b"kB" in shown


def test_ctrl_c_keeps_what_was_committed(ws):
    data = scalars(range(1000)) * 300
    for run in range(4):
        ws.write(data, run=f"r{run}")
    ws.reload(exclude=["r*"])
    command = [*logs.COMMAND, "reload", ws.logs, "--db", ws.db, "--exclude", ""]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"DBIMPORT_NO_KERNEL": "1"}
    ) as process:
        committed = logs.eventually(lambda: ws.count("scalars"))
        process.send_signal(signal.SIGINT)
        message = process.stderr.read()
    assert process.returncode == 1 and "Interrupted" in message and "Traceback" not in message
    assert committed <= ws.count("scalars") < 1_200_000
    ws.reload()
    assert ws.count("all_scalars") == 1_200_000


def test_importing_loads_no_heavy_module(ws):
    ws.write(scalar(1), logs.hparams({"a": 1}), logs.image(b"png"))
    code = "import sys, dbimport; dbimport.reload('logs', 'x.db')\n"
    code += "print({'tensorflow', 'numpy', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ws.path, text=True) == "set()\n"


def test_each_command_has_its_own_help():
    assert len({command.help for command in cli.commands.values()}) == len(cli.commands)
