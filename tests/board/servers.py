"""Stock TensorBoard and ours, as processes on loopback."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import sys
import urllib.parse
import urllib.request

import pytest

from tests import logs

_STOCK = """
import sys, types
sys.modules["tensorboard.compat.notf"] = types.ModuleType("notf")  # its dashboards start sooner without TensorFlow
from tensorboard import main
main.run_main()
"""


class Board:
    def __init__(self, url):
        self.url = url.rstrip("/")

    def get(self, route, **query):
        return logs.get(f"{self.url}/data/{route}?{urllib.parse.urlencode(query, doseq=True)}")

    def json(self, route, **query):
        status, body = self.get(route, **query)
        assert status == 200, (route, query, status, body)
        return json.loads(body)

    def chart(self, run, tag):
        """The points that the Scalars dashboard draws. None while there is no such run."""
        form = urllib.parse.urlencode({"runs": run, "tag": tag}).encode()
        status, body = logs.get(urllib.request.Request(f"{self.url}/data/plugin/scalars/scalars_multirun", form))
        assert status == 200, body
        return json.loads(body).get(run)

    def post(self, route, view, **headers):
        """The status and body of one of the Runs tab's routes."""
        url = f"{self.url}/data/plugin/dbimport_runs/{route}"
        headers = {"Content-Type": "application/json"} | headers
        return logs.get(urllib.request.Request(url, json.dumps(view).encode(), headers))

    def ask(self, route, **view):
        status, body = self.post(route, view)
        assert status == 200, (route, view, status, body)
        return json.loads(body)

    def hparams(self, route, **request):
        return self.json(f"plugin/hparams/{route}", request=json.dumps(request))

    def sessions(self):
        statuses = [f"STATUS_{status}" for status in ("UNKNOWN", "SUCCESS", "FAILURE", "RUNNING")]
        return self.hparams("session_groups", allowedStatuses=statuses, sliceSize=10_000)["sessionGroups"]


@contextlib.contextmanager
def ours(ws, *arguments, **options):
    with logs.Daemon(ws, "serve", "--port", 0, *arguments, **options) as daemon:
        board = Board(daemon.says(r"TensorBoard is at (http://localhost:[^\s\"]+)")[1])
        board.daemon = daemon
        yield board


@contextlib.contextmanager
def stock(logdir, log, *flags):
    """With its fast loader, once that has read everything."""
    command = [sys.executable, "-c", _STOCK, "--logdir", logdir, "--port=0", "--load_fast=true", "--verbosity=0"]
    with open(log, "w") as file, subprocess.Popen([*command, *flags], stdout=file, stderr=file) as process:
        try:
            logs.eventually(lambda: "Finished load cycle" in log.read_text())
            yield Board(logs.eventually(lambda: re.search(r"http://localhost:\d+", log.read_text()))[0])
        finally:
            process.terminate()


def settings_of(group):
    """What a row of the HParams table says that its trial has, as text."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in group["hparams"].items()}
    return {key.replace("/", ".").rstrip(): _plain(text.strip()) for key, text in texts.items() if text != "(not set)"}


def _plain(text):
    try:
        return repr(float(text)).removesuffix(".0")
    except ValueError:
        as_json = re.sub(r"^\((.*)\)$", r"[\1]", text).replace("'", '"')  # a list is logged as Python prints it
        return re.sub(r"\.0(?=[],])", "", as_json)


@contextlib.contextmanager
def nginx(folder, board):
    """The address of `board`, which has the prefix /tb, behind a proxy set up as in docs/tensorboard.md."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or pytest.skip("no nginx; .ci/run installs it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    forward = f"{{ proxy_pass {board.url.removesuffix('/tb')}; }}"
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = folder / "nginx.conf"
    config.write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{ access_log off; {temporary}
          server {{ listen 127.0.0.1:{port};
            location /tb/ {forward}
            location = /experiment/defaultExperimentId/data/plugin/scalars/scalars {forward} }} }}""")
    with subprocess.Popen([program, "-e", "stderr", "-c", config]) as process:
        try:
            logs.eventually((folder / "nginx.pid").exists)  # written once it listens
            yield f"http://localhost:{port}/tb"
        finally:
            process.terminate()
