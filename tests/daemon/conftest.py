import pytest

from dbimport.daemon.loop import Watcher
from dbimport.daemon.observer import Observer
from dbimport.importer import Settings
from dbimport.loading import sources
from dbimport.loading.location import Pace


@pytest.fixture
def watcher(ws):
    """Makes watchers whose cycles the test runs itself."""
    made = []

    def make(settings=None, interval=2):
        observer = Observer(interval)
        made.append(
            Watcher(ws.db, [sources.request(ws.logs, "exp")], settings or Settings(), Pace(interval, 60), observer)
        )
        made[-1].observer = observer
        return made[-1]

    yield make
    for each in made:
        each.close()
