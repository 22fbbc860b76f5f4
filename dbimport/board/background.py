"""Runs the server for a program or a notebook. It has a process of its own, so TensorBoard never loads into theirs."""

import atexit
import html
import json
import os
import subprocess
import sys
import threading
from typing import Any

from dbimport.common.processes import calling_main
from dbimport.errors import DbImportError, UsageError

_FRAME_HEIGHT = 800


class Served:
    """A running server, at `url`. It ends with stop(), with its `with` block, or with this process."""

    def __init__(self, db: str, shown: dict[str, Any], flags: list[str]) -> None:
        self._process = subprocess.Popen(
            calling_main(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # or interrupting a notebook's cell would end it
        )
        atexit.register(self.stop)  # which also keeps it alive when its caller drops it
        assert self._process.stdin and self._process.stdout
        print(json.dumps([db, shown, flags]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "The server could not be started."}')
        if "error" in answer:
            self.stop()
            raise (UsageError if answer.get("is_usage") else DbImportError)(answer["error"])
        self.url: str = answer["url"]

    def stop(self) -> None:
        atexit.unregister(self.stop)
        with self._process:  # closes its pipes, and waits
            self._process.kill()

    def __enter__(self) -> "Served":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<TensorBoard at {self.url}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        frame = f'<iframe src="{url}" width="100%" height="{_FRAME_HEIGHT}" style="border: 0" allow="clipboard-write">'
        return f'{frame}</iframe><a href="{url}" target="_blank">{url}</a>'


def main() -> None:
    """The server's process. Its parent holds its stdin open."""
    from dbimport.board import server

    db, shown, flags = json.loads(sys.stdin.readline())
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as parent:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a plugin prints is not the answer
        try:
            board = server.configure(db, None, flags, with_tensorflow=False)
            dashboards = server.Server(board, db, server.Shown(**shown), None, allow_edits=False)
        except DbImportError as error:
            print(json.dumps({"error": str(error), "is_usage": isinstance(error, UsageError)}), file=parent)
            return
        print(json.dumps({"url": dashboards.url}), file=parent)
    threading.Thread(target=dashboards.run, daemon=True).start()
    sys.stdin.read()
    os._exit(0)
