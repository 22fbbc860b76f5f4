"""--on-finding, and the gauge of findings."""

import http.server
import json
import os
import re
import shlex
import threading
import time

import dbimport
from dbimport.daemon import checking
from tests import logs

HOSTILE = "$(touch owned); `touch owned` ' \" > owned"


def diverge(ws, run):
    ws.write(logs.scalars(range(5), since=time.time()), logs.scalar(5, float("nan"), wall_time=time.time()), run=run)


def told(ws):
    path = ws.path / "told"
    return [json.loads(line)["run"] for line in path.read_text().splitlines()] if path.exists() else []


def watch(ws, command, *more, **options):
    return logs.Daemon(ws, "watch", "logs", "--interval", 0.05, "--on-finding", command, *more, **options)


def stop(daemon):
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0


def test_each_finding_is_told_once_through_failures_restarts_and_moves(ws):
    diverge(ws, HOSTILE)
    with watch(ws, "test -e allowed && cat >> told", "--metrics-port", 0) as daemon:
        daemon.says("ended with code 1. It is tried again")
        url = daemon.says(r"http://\S+/metrics")[0]
        assert b'dbimport_findings{kind="non-finite"} 1.0' in logs.get(url)[1]
        (ws.path / "allowed").touch()
        logs.eventually(lambda: told(ws))
        stop(daemon)
    assert json.loads((ws.path / "told").read_text()) == json.loads(ws.command("check", "--json").stdout)[0]
    (ws.logs / HOSTILE).rename(ws.logs / "moved")
    diverge(ws, "next")
    with watch(ws, "cat >> told") as daemon:
        logs.eventually(lambda: "next" in told(ws))
        stop(daemon)
    assert told(ws) == [HOSTILE, "next"]
    assert not (ws.path / "owned").exists()


def test_a_command_that_hangs_holds_up_neither_the_import_nor_the_end(ws):
    diverge(ws, "a")
    with watch(ws, "touch begun; sleep 600") as daemon:
        logs.eventually((ws.path / "begun").exists)
        ws.write(logs.scalar(1), run="b")
        logs.eventually(lambda: ws.count("scalars WHERE run = 'b'"))
        stop(daemon)
    assert ws.column("SELECT DISTINCT alerts FROM _run_dirs") == ["[]"]


def test_silence_is_news_once_it_has_lasted(ws):
    ws.write(logs.hparams({"max_steps": 1000}, 5000), logs.scalars(range(50), since=5000), run="dies")
    ws.write(logs.version(5000), run="starts")
    ws.reload()

    def due(now):
        return [alert.record["finding"] for alert in checking.check(ws.db, now).due]

    assert (due(5100), due(9000)) == ([], ["stalled", "empty"])
    dbimport.open(ws.db).annotate(run="*", label="hidden")
    assert due(9000) == []


def test_the_recipe_of_the_docs(ws):
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

    (recipe,) = re.findall(r"^dbimport watch (.*--on-finding.*)", (logs.ROOT / "docs/sharing.md").read_text(), re.M)
    diverge(ws, "a")
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {"WEBHOOK": f"http://127.0.0.1:{server.server_port}/", "no_proxy": "127.0.0.1"}
        with logs.Daemon(ws, "serve", *shlex.split(recipe), "--port", 0, env=environment):
            logs.eventually(lambda: len(received) == 2)
        server.shutdown()
    assert [(each["run"], each["finding"]) for each in received] == [("a", "non-finite")] * 2
