import os
import signal
import subprocess
import sys
import time

import pytest

import dbimport
from dbimport.checks import engine
from dbimport.database import select
from dbimport.store.read import snapshot

os.environ |= {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}


class Project:
    """A folder of logs, and its database."""

    def __init__(self, path):
        self.path = path
        self.logs = path / "logs"

    def imported(self, **options):
        dbimport.reload(self.logs, self.path / "runs.db", **options)
        return dbimport.open(self.path / "runs.db")

    def steps(self, tag):
        return self.imported().scalars(tag).step.tolist()

    def stalled(self):
        """An hour from now."""
        with snapshot.take(self.imported().path) as state:
            found = engine.findings(state, select(None, {}), now=time.time() + 3600).found
        return [each.run.name for each in found if each.kind == "stalled"]

    def start(self, function, **keywords):
        """Calls function(logs, **keywords) in a process of its own."""
        call = f"{function.__name__}({str(self.logs)!r}, **{keywords!r})"
        module = f"scripts.real_frameworks.{function.__module__.rpartition('.')[2]}"
        return subprocess.Popen([sys.executable, "-c", f"from {module} import *; {call}"])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
