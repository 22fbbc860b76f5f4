import os
import signal
import subprocess
import sys
import time

import pytest

import dbimport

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
        with pytest.MonkeyPatch.context() as patch:
            now = time.time
            patch.setattr(time, "time", lambda: now() + 3600)
            found = self.imported().check()
        return found.run[found.finding == "stalled"].tolist()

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
