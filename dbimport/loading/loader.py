"""Loads what is new in one run. A loader lives for one cycle, and holds one file open at a time."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple

from dbimport.errors import explain_briefly
from dbimport.events.decoder import Decoder
from dbimport.events.model import Problem
from dbimport.loading import examining, rereading
from dbimport.loading.examining import AnyExaminer
from dbimport.loading.identity import Examiner, KnownFiles, LedgerKey, Ledgers, Relation
from dbimport.loading.tailing import Follower
from dbimport.loading.window import FileChangedError, Window
from dbimport.logdirs.location import Entry, Location, Reader, is_event_file, join
from dbimport.metric_files import formats
from dbimport.store.backlog import backlog_bytes, changed_names
from dbimport.store.records import FileState, PathState, Run
from dbimport.store.write.messages import FileChanged, Message, PathChanged

if TYPE_CHECKING:
    from dbimport.loading.metrics import MetricExaminer

BATCH_RECORDS = 100_000
BATCH_BYTES = 4 << 20
UNREADABLE = "unreadable"

_REPLACED = Problem(0, "replaced", "the file was replaced by other content, so its earlier points are orphans")
_OUTRANKED = Problem(0, "replaced", "its run now comes from another file, so its points are orphans")
_NOT_REGULAR = Problem(0, "not-an-event-file", "it is not a regular file, or is a link to nothing")


class LoaderContext(NamedTuple):
    """What the loaders of one source share."""

    location: Location
    checksum: bool
    file_ids: Iterator[int]  # for new files
    ledgers: Ledgers
    cleared: frozenset[str] | None  # the names whose content is no other run's. None: nobody has looked.
    metric_globs: tuple[str, ...] = ()
    batch_records: int = BATCH_RECORDS
    batch_bytes: int = BATCH_BYTES


class _Match(NamedTuple):
    """The file that a path has part or all of."""

    file: FileState
    relation: Relation


def _preference(name: str) -> tuple[bool, int, str]:
    """Of several equal copies, a file is named after the first by this key: not `.x.tmp` or `x.bak`, but `x`."""
    return name.startswith("."), len(name), name


class RunLoader:
    """Compares a run's paths, as they were listed, with its files, as they are known, and sends what differs.

    A path is a name in the directory, and a file is a content, which may move between paths or be copied to several.
    """

    def __init__(
        self, context: LoaderContext, run: Run, entries: dict[str, Entry], files: list[FileState], decoder: Decoder
    ) -> None:
        self.run = run
        self._known = KnownFiles(files)  # as they are after the messages sent so far
        self.errors: dict[str, Problem] = {}  # by name
        self.wanted_ledgers: set[LedgerKey] = set()  # with these, another pass can finish
        self.met_stranger = False  # it stopped at content that may have come from another run
        self.stale_names: list[str] = []  # these have changed since the listing; the next one shows how
        self.finished = False
        self._entries = entries
        self._context = context
        self._decoder = decoder
        self._paths = dict(run.paths)
        self._queue: deque[str] = deque()  # the names that are still to be visited
        self._judged: set[str] = set()  # the names whose verdict a replaced file may undo
        self._lookalikes: dict[int, list[str]] = {}  # by file id: the names that start as it does, the preferred first
        self._unlisted_ids = {  # of the metric files that would give way to another source
            file.file_id for file in files if file.name not in entries and self._is_sole_source(file.name)
        }

    @property
    def files(self) -> dict[int, FileState]:
        return self._known.by_id

    def backlog_bytes(self) -> int:
        return backlog_bytes(self.run, self._entries, self.files.values())

    def load(self) -> Generator[Message, None, None]:
        """It is safe to stop after any message: a path is marked as seen only once all of it has been sent."""
        holders = {file.name for file in self.files.values()}
        self._queue += sorted(changed_names(self.run, self._entries), key=lambda name: (name not in holders, name))
        self._judged = self._entries.keys() - self._queue
        for name in sorted(self._paths.keys() - self._entries.keys()):
            for file in self._known.held_by(name):
                yield from self._hand_over(file)
            yield from self._record(name, None)
        while self._queue and not self.met_stranger:
            name = self._queue.popleft()
            try:
                yield from self._visit(name, self._entries[name])
            except (FileNotFoundError, FileChangedError):
                self.stale_names.append(name)
            except OSError as error:
                problem = Problem(0, UNREADABLE, f"cannot be read: {explain_briefly(error)}")
                self.errors[name] = problem
                size = self._paths[name].size if name in self._paths else 0
                yield from self._record(name, PathState(size, "", problem))
            self._judged.add(name)
        self.finished = True
        del self._decoder  # with its tags, which add up over many runs

    def _visit(self, name: str, entry: Entry) -> Iterator[Message]:
        if not entry.regular or not entry.size:
            yield from self._record(name, PathState(0, entry.stamp, None if entry.regular else _NOT_REGULAR))
            return
        problem = None
        may_fill = False
        with self._context.location.open(self.run.directory, name) as reader:
            examiner = self._examiner(name, reader)
            match = yield from self._identify(name, examiner)
            if match is None:
                return
            file, relation = match
            if self._unlisted_ids and examiner.first_record() is not None:
                yield from self._retire_rivals(name, file)
            if not isinstance(examiner, Examiner):
                yield from self._visit_metrics(name, entry, match, examiner)
                return
            if relation is Relation.PREFIX and file.name == name and not file.barred:
                yield from self._read_again(file, examiner)
            if relation is Relation.HOLDS and not file.barred:
                problem = yield from self._read(name, file, examiner)
                file = self.files.get(file.file_id, file)
                has_hole = file.consumed != entry.size or bool(file.gaps)
                # A hole can fill without the stamp changing: network filesystems deliver times and data separately.
                may_fill = has_hole and not entry.settled
        yield from self._record(name, PathState(entry.size, "" if may_fill else entry.stamp, problem))

    def _visit_metrics(self, name: str, entry: Entry, match: _Match, examiner: "MetricExaminer") -> Iterator[Message]:
        if match.relation is Relation.HOLDS and not match.file.barred:
            file = yield from self._claim(name, match.file)
            for batch in examiner.batches(self.run, file._replace(name=name), self._decoder.book):
                self._known.keep(batch.file)
                yield batch
        may_settle = examiner.is_waiting and not entry.settled
        yield from self._record(name, PathState(entry.size, "" if may_settle else entry.stamp, examiner.problem))

    def _is_sole_source(self, name: str) -> bool:
        return formats.is_found_by_default(join(self.run.directory, name), name, self._context.metric_globs)

    def _retire_rivals(self, name: str, file: FileState) -> Iterator[Message]:
        """A folder has one source, so a metric file that was listed in this one's place is its job's old account."""
        if not is_event_file(name) and not self._is_sole_source(name):
            return
        for rival in map(self.files.__getitem__, sorted(self._unlisted_ids - {file.file_id})):
            is_sibling = formats.of(rival.name) is formats.of(name) is formats.MLFLOW
            if not (is_sibling or rival.replaced or rival.barred or rival.name in self._entries):
                yield FileChanged(self.run, self._known.keep(rival._replace(replaced=True)), _OUTRANKED)

    def _identify(self, name: str, examiner: AnyExaminer) -> Generator[Message, None, _Match | None]:
        """The match may be a new and empty file. One that the path used to hold is handed over or retired.

        None: it takes another pass, with ledgers or once the content has been looked for among other runs.
        """
        match, ousted = self._compare(name, examiner)
        if match and match.relation is Relation.NEEDS_LEDGER:
            self.wanted_ledgers |= examiner.wanted_ledgers
            return None
        cleared = self._context.cleared
        is_doubtful = not match and name not in (cleared or ())
        if is_doubtful and examiner.first_record() is not None:
            if cleared is not None:
                raise FileChangedError
            self.met_stranger = True
            return None
        for file in ousted:
            is_held_elsewhere = yield from self._hand_over(file)
            if not is_held_elsewhere:
                yield from self._retire(file)
        return match or _Match(FileState(next(self._context.file_ids), name), Relation.HOLDS)

    def _compare(self, name: str, examiner: AnyExaminer) -> tuple[_Match | None, list[FileState]]:
        """The known file that a path has, if any, and those in whose place it has other content."""
        own = self._known.held_by(name)
        ousted: list[FileState] = []
        for file in own:
            relation = examiner.relation(file, self._context.ledgers, read_ahead=True)
            if relation is Relation.DIFFERS:
                ousted.append(file)
            elif relation is not Relation.UNKNOWN:
                return _Match(file, relation), ousted
        others = [file for file in self._known.resembling(examiner) if file not in own]
        for file in sorted(others, key=lambda file: (file.replaced, -file.consumed)):
            relation = examiner.relation(file, self._context.ledgers)
            is_live_prefix = relation is Relation.PREFIX and not file.replaced
            if is_live_prefix or relation in (Relation.HOLDS, Relation.NEEDS_LEDGER):
                return _Match(file, relation), ousted
        return None, ousted

    def _read(self, name: str, file: FileState, examiner: Examiner) -> Generator[Message, None, Problem | None]:
        """Returns what is wrong with the file's tail, if anything."""
        file = yield from self._claim(name, file)
        file = yield from self._read_again(file, examiner)

        follower = Follower(self.run, file._replace(name=name), examiner, self._decoder, self._context.batch_records)
        for batch in follower.batches():
            self._known.keep(batch.file)
            yield batch
        return follower.problem

    def _claim(self, name: str, file: FileState) -> Generator[Message, None, FileState]:
        """Gives a file the name of a path that holds it, unless it has a better one."""
        if file.replaced or file.name not in self._entries or _preference(name) < _preference(file.name):
            file = self._known.keep(file._replace(name=name, replaced=False))
            yield FileChanged(self.run, file)
        return file

    def _read_again(self, file: FileState, examiner: Examiner) -> Generator[Message, None, FileState]:
        """Takes what the part that was read holds besides what was taken from it. Usually that is nothing."""
        kinds = rereading.kinds_to_gain(file, examiner, self._decoder.skip)
        if not kinds:
            return file
        start = FileState(file.file_id, file.name)
        follower = Follower(self.run, start, examiner, self._decoder, self._context.batch_records)
        return self._known.keep((yield from rereading.read(self.run, file, kinds, follower, examiner.window.size)))

    def _hand_over(self, file: FileState) -> Generator[Message, None, bool]:
        """Looks for another path that holds a file whose own path no longer does. Returns whether there is one."""
        if file.file_id not in self._lookalikes:
            self._find_lookalikes()
        for name in self._lookalikes[file.file_id]:
            if name != file.name and self._holds(name, file):
                yield FileChanged(self.run, self._known.keep(file._replace(name=name)))
                return True
        return False

    def _find_lookalikes(self) -> None:
        """One look at each path serves all the files that have left theirs."""
        self._lookalikes = {file_id: [] for file_id in self.files}
        readable = [name for name, entry in self._entries.items() if entry.regular and entry.size]
        for name in sorted(readable, key=_preference):
            with (
                contextlib.suppress(OSError, FileChangedError),
                self._context.location.open(self.run.directory, name) as reader,
            ):
                for file in self._known.resembling(self._examiner(name, reader)):
                    self._lookalikes[file.file_id].append(name)

    def _holds(self, name: str, file: FileState) -> bool:
        entry = self._entries[name]
        if not 0 < file.consumed <= entry.size:
            return False
        try:
            with self._context.location.open(self.run.directory, name) as reader:
                return self._examiner(name, reader).holds(file)
        except (OSError, FileChangedError):
            return False

    def _retire(self, file: FileState) -> Iterator[Message]:
        """Orphans a replaced file. Paths that passed as its prefixes must then be judged again."""
        doubtful = [name for name in self._judged if name in self._paths and not self._known.held_by(name)]
        self._judged.clear()
        for name in sorted(doubtful):
            self._queue.append(name)
            yield from self._record(name, self._paths[name]._replace(stamp=""))
        yield FileChanged(self.run, self._known.keep(file._replace(replaced=True)), None if file.barred else _REPLACED)

    def _examiner(self, name: str, reader: Reader) -> AnyExaminer:
        entry = self._entries[name]
        before = self._paths.get(name)
        is_edited = before is not None and bool(before.stamp) and before.size == entry.size
        window = Window(reader, entry.size, self._context.batch_bytes)
        return examining.examiner(name, window, entry, self._context.checksum, is_edited)

    def _record(self, name: str, path: PathState | None) -> Iterator[Message]:
        if self._paths.get(name) != path:
            if path is None:
                del self._paths[name]
            else:
                self._paths[name] = path
            yield PathChanged(self.run, name, path)
