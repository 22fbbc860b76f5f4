"""How an import is carried out, as opposed to what it imports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dbimport import native
from dbimport.common import extras
from dbimport.common.clock import SYSTEM_CLOCK, Clock
from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.importing.report import ImportReport
from dbimport.importing.sinks.staging import Pools
from dbimport.loading import loader
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Location
from dbimport.store import shards
from dbimport.store.config import DEFAULT_CONFIG, StoreConfig
from dbimport.store.journal import Journal
from dbimport.store.shards import Shard
from dbimport.store.write.writer import CommitPolicy


@dataclass(frozen=True)
class Tuning:
    """These change how fast an import is, and never what it stores."""

    threads: int | None = None  # None: as many as the work rewards
    batch_records: int = loader.BATCH_RECORDS
    batch_bytes: int = loader.BATCH_BYTES
    commits: CommitPolicy = field(default_factory=CommitPolicy)


@dataclass(frozen=True)
class ImportConfig:
    """It is checked when it is made, and can be sent to another process."""

    purge_orphaned_data: bool | None = None  # None: as the database remembers
    journal: Journal | None = None
    sink: str = "sqlite"
    tuning: Tuning = field(default_factory=Tuning)
    pools: Pools = field(default_factory=Pools)
    shard: Shard | None = None  # with one, the database that a caller names is a directory
    clock: Clock = SYSTEM_CLOCK
    open_location: Callable[[Address, Clock], Location] = Address.open
    store: StoreConfig = DEFAULT_CONFIG

    def __post_init__(self) -> None:
        if self.sink not in ("sqlite", "import-op"):
            raise UsageError(f"The sink must be 'sqlite' or 'import-op', not {self.sink!r}.")
        if min(self.pools) < 0:
            raise UsageError("TensorFlow's thread counts cannot be negative.")
        if self.sink == "import-op":
            extras.check("tensorflow", "tensorflow")
        if self.shard and self.journal == "wal":
            raise UsageError("A shard must be readable from any machine, so it cannot use WAL.")

    def new_report(self) -> ImportReport:
        decoder = native.DECODER if self.sink == "sqlite" else "protobuf"
        return ImportReport(decoder, self.sink)

    def file_for(self, db: Path) -> Path:
        """The file that the import writes, given the database that the caller named."""
        return shards.make_room(db, self.shard) if self.shard else db
