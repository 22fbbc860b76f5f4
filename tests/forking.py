"""Runs the command in a process that is forked from one with dbimport loaded, which saves most of its time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_STREAMS = ("stdin", "stdout", "stderr")
_context = multiprocessing.get_context("forkserver")
_SLOW_TO_LOAD = ["lark", "yaml", "scipy.special", "matplotlib.figure", "tensorboard.compat.proto.event_pb2"]
_context.set_forkserver_preload([__name__, "dbimport.cli.console", "dbimport.importing.reloading", *_SLOW_TO_LOAD])


def _command(arguments, cwd, environment, folder):
    from dbimport import cli

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    for descriptor, name in enumerate(_STREAMS):
        os.dup2(os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = ["dbimport", *arguments]
    cli.main()


def run(arguments, cwd=None, input=""):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "stdin").write_text(input)
        process = _context.Process(target=_command, args=(arguments, cwd or os.getcwd(), dict(os.environ), folder))
        process.start()
        process.join(240)
        process.kill()
        stdout, stderr = ((folder / name).read_text() for name in _STREAMS[1:])
    return subprocess.CompletedProcess(arguments, process.exitcode, stdout, stderr)
