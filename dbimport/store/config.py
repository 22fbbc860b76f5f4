"""What the store takes from its surroundings."""

from dataclasses import dataclass

from dbimport.store import journal, migrations
from dbimport.store.migrations import Step


@dataclass(frozen=True)
class StoreConfig:
    """The product uses the defaults, but for a dry run. Tests supply others."""

    steps: tuple[Step, ...] = migrations.STEPS
    migrates: bool = True  # opening an existing database to write brings it to the latest format
    busy_seconds: float = 30.0  # how long to wait for another program's lock
    mounts_file: str = journal.FILE


DEFAULT_CONFIG = StoreConfig()
