"""Stock TensorBoard and ours, as processes on loopback."""

import contextlib
import json
import re
import subprocess
import sys
import urllib.parse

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
