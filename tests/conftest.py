import collections
import os
import signal

import hypothesis
import pytest

from dbimport.store.jobs import verdicts
from tests import logs
from tests.logs import Workspace

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin for a tenth of a second in each process
os.environ.pop("DBIMPORT_DB", None)
os.environ.pop("DBIMPORT_LOGDIRS", None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it


def pytest_addoption(parser):
    parser.addoption("--whole-matrices", action="store_true", help="run every case of the tests that are marked matrix")


def pytest_collection_modifyitems(config, items):
    """Of a long matrix it keeps some cases, evenly spread. scripts/matrices runs them all."""
    matrices = collections.defaultdict(list)
    for item in items if not config.getoption("--whole-matrices") else ():
        if marker := item.get_closest_marker("matrix"):
            matrices[item.function, marker.args[0]].append(item)
    left_out = set()
    for (_, count), cases in matrices.items():
        kept = {round(at * (len(cases) - 1) / max(1, count - 1)) for at in range(count)}
        left_out.update(case for at, case in enumerate(cases) if at not in kept)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that skips has failed."""
    report = yield
    if report.skipped and os.environ.get("DBIMPORT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"no skip is allowed here: {report.longrepr}"
    return report


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def real_logs(tmp_path_factory):
    """Returns the directory that a real writer has filled with every kind of data."""
    from tests import writers

    base = tmp_path_factory.getbasetemp()
    return lambda writer: writers.logs_of(writer, base.parent if "PYTEST_XDIST_WORKER" in os.environ else base)


@pytest.fixture
def sweep(ws):
    """Twelve resumed and damaged runs with sub-runs, for a directory of shards."""
    for run in range(12):
        ws.write(logs.scalars(range(50 + run)), logs.image(b"same"), logs.image(b"%d" % run), run=f"r{run}")
        ws.append(logs.histogram(), logs.text("t"), logs.flip(logs.scalar(1), 20), logs.start(0, 1500), run=f"r{run}")
        ws.write(logs.scalars(range(40, 45), since=2000), run=f"r{run}", name=logs.OTHER)
        ws.write(logs.hparams({"lr": run % 3}), run=f"r{run}/1700000000.5")
    ws.db = ws.path / "shards"


@pytest.fixture
def restart_rule_alone(monkeypatch):
    """For models of that rule: every file goes on with its run's job. tests/store/test_jobs.py has the other cases."""
    monkeypatch.setattr(verdicts, "judge", lambda files: verdicts.Verdict([[file.file_id for file in files]], {}))
