"""What an import reports, and the tally from which that is made as commits succeed."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dbimport.events.columns import POINT
from dbimport.events.framing import DIGEST_BYTES
from dbimport.store.write.messages import EventBatch

MAX_LISTED_PROBLEMS = 100
logger = logging.getLogger(__name__)

_MAX_LOGGED_PROBLEMS = 20
_COUNTS = ("files", "bytes", "events", "points", "op_values", "problem_count")

Progress = Callable[[int, int], None]
"""Called with the bytes done and the bytes in all."""


@dataclass(frozen=True)
class ImportProblem:
    """Damage in a file, or a file or directory that cannot be read."""

    experiment: str
    run: str
    path: str
    byte_offset: int | None
    kind: str
    message: str

    def __str__(self) -> str:
        at = "" if self.byte_offset is None else f", byte {self.byte_offset}"
        return f"{self.path}{at}: {self.message}"

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass
class ImportReport:
    """Counts are of this import alone, except where a comment says otherwise."""

    decoder: str  # "kernel" or "protobuf"
    sink: str  # "sqlite" or "import-op"
    runs: int = 0  # found in the log directories, changed or not
    files: int = 0
    bytes: int = 0
    events: int = 0
    points: int = 0
    op_values: int = 0  # the points whose values came from TensorFlow's import op
    orphans: int = 0  # in the whole database
    bytes_behind: int = 0  # left for the next import
    requests: int = 0  # to object storage
    bytes_fetched: int = 0  # from object storage
    seconds: float = 0.0
    problem_count: int = 0
    problems: list[ImportProblem] = field(default_factory=list)  # new damage: the first hundred cases
    errors: list[ImportProblem] = field(default_factory=list)  # what could not be read, and will be tried again

    @property
    def decoder_values(self) -> int:
        """The points whose values came from dbimport's own decoder."""
        return self.points - self.op_values

    @property
    def complete(self) -> bool:
        """Whether all that could be imported is in the database."""
        return not self.errors and not self.bytes_behind

    def as_dict(self) -> dict[str, Any]:
        return {**dataclasses.asdict(self), "decoder_values": self.decoder_values, "complete": self.complete}


def combine(total: ImportReport, part: ImportReport) -> None:
    """Adds the counts, problems and errors of one shard's import to those of the others."""
    for name, value in vars(part).items():
        if isinstance(value, int):
            setattr(total, name, getattr(total, name) + value)
    total.problems = (total.problems + part.problems)[:MAX_LISTED_PROBLEMS]
    total.errors = list(dict.fromkeys(total.errors + part.errors))  # every shard fails to list the same directory


class Tally:
    """Counts batches as they come, and takes back those that are never committed. Only the writer's thread uses it."""

    def __init__(self, report: ImportReport, progress: Progress | None) -> None:
        self.report = report
        self._progress = progress
        self._file_ids: set[int] = set()
        self._uncommitted_file_ids: set[int] = set()
        self._committed_counts = dict.fromkeys(_COUNTS, 0)
        self._total_bytes = 0

    def commit(self) -> None:
        """All that has been counted is in the database."""
        self._committed_counts = {name: getattr(self.report, name) for name in _COUNTS}
        self._uncommitted_file_ids.clear()

    def roll_back(self) -> None:
        """What has been counted since the last commit will be read again."""
        for name, count in self._committed_counts.items():
            setattr(self.report, name, count)
        del self.report.problems[self.report.problem_count :]
        self._file_ids -= self._uncommitted_file_ids
        self._uncommitted_file_ids.clear()

    def expect(self, more_bytes: int) -> None:
        self._total_bytes = self.report.bytes + more_bytes

    def add_batch(self, batch: EventBatch) -> None:
        report = self.report
        if batch.file.file_id not in self._file_ids:
            self._file_ids.add(batch.file.file_id)
            self._uncommitted_file_ids.add(batch.file.file_id)
            report.files += 1
        report.bytes += batch.decoded.size
        report.events += len(batch.decoded.digests) // DIGEST_BYTES
        report.points += len(batch.decoded.points) // POINT.size + len(batch.decoded.items)
        if self._progress:
            self._progress(report.bytes, max(report.bytes, self._total_bytes))

    def add_problem(self, problem: ImportProblem) -> None:
        report = self.report
        report.problem_count += 1
        if report.problem_count <= MAX_LISTED_PROBLEMS:
            report.problems.append(problem)
        if report.problem_count <= _MAX_LOGGED_PROBLEMS:
            logger.warning("%s", problem, extra={"fields": problem.as_dict()})
        elif report.problem_count == _MAX_LOGGED_PROBLEMS + 1:
            logger.warning("There are more problems; `dbimport status` and the `problems` view list them all.")
