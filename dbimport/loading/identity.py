"""Knows a file by its content.

While one file is a prefix of another they are one. They are two once a valid record of one stands where the other had
another. Damage contradicts nothing, so a file that has rotted, or that a copy has not filled yet, is still itself.
"""

import bisect
import enum
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from dbimport.events import fingerprints, framing
from dbimport.events.fingerprints import HEAD_BYTES
from dbimport.events.framing import DIGEST_BYTES, Check
from dbimport.loading import damage
from dbimport.loading.window import Window
from dbimport.store.records import FileState, LedgerChunk


class LedgerKey(NamedTuple):
    """Stands for the last chunks of a file's ledger that start before an offset."""

    file_id: int
    offset: int
    chunks: int = 2  # -1: all


Ledgers = Callable[[LedgerKey], list[LedgerChunk] | None]
"""It gives None for chunks that are not at hand."""


class Relation(enum.Enum):
    """How a path stands to a known file."""

    HOLDS = enum.auto()  # it reaches as far as was consumed, and maybe further
    PREFIX = enum.auto()  # it has part of it, and nothing else
    DIFFERS = enum.auto()
    UNKNOWN = enum.auto()  # it has no valid record to compare
    NEEDS_LEDGER = enum.auto()  # only the digests of the records can tell


class Examiner:
    """Compares one path with known files."""

    def __init__(self, window: Window, checksum: bool) -> None:
        self.window = window
        self._checksum = checksum
        self._samples: dict[tuple[int, int], bytes] = {}  # by offset and size
        self._heads: dict[int, bytes] = {}  # by offset
        self.wanted_ledgers: set[LedgerKey] = set()

    @property
    def check(self) -> Check:
        """With checksums off, those of the lengths still guard the framing, if this file's writer computes them."""
        if self._checksum:
            return Check.ALL
        return Check.LENGTH if framing.length_is_trusted(self.sample(0, HEAD_BYTES)) else Check.NOTHING

    def sample(self, offset: int, size: int) -> bytes:
        """It is read once, so whoever goes on from a comparison has the very bytes that were compared."""
        if (offset, size) not in self._samples:
            self._samples[offset, size] = self.window.peek(offset, size)
        return self._samples[offset, size]

    def head_at(self, offset: int) -> bytes:
        if offset not in self._heads:
            self._heads[offset] = fingerprints.head_of(self.sample(offset, HEAD_BYTES))
        return self._heads[offset]

    def tail_sample(self, file: FileState) -> bytes:
        size = fingerprints.tail_size(file.tail)
        return self.sample(file.consumed - size, size)

    def first_record(self) -> int | None:
        return damage.first_record(self.window, self.check)

    def has_sound_head(self) -> bool:
        """If not, a known file may be this one although their heads differ."""
        start = self.sample(0, HEAD_BYTES)
        valid_end, *_ = framing.fastest_scan(start, HEAD_BYTES, self.check)
        if valid_end == len(start) or damage.is_valid_record(self.window, valid_end, self.check):
            return True
        size = damage.record_size(self.window, valid_end, self.check) or framing.HEADER_BYTES
        return valid_end + size > self.window.size  # its last record is still being written

    def holds(self, file: FileState) -> bool:
        """By head and tail alone."""
        return self.relation(file, ledgers=lambda key: None) is Relation.HOLDS

    def relation(self, file: FileState, ledgers: Ledgers, read_ahead: bool = False) -> Relation:
        """`read_ahead` says that what follows the file's offset is about to be read."""
        head = self.head_at(file.head_offset)
        agreeing = fingerprints.records_in_common(head, file.head)
        if agreeing < min(map(fingerprints.record_count, (head, file.head))):
            first_other = fingerprints.records_in(self.sample(file.head_offset, HEAD_BYTES))[agreeing]
            if damage.is_valid_record(self.window, file.head_offset + first_other.start, self.check):
                return Relation.DIFFERS
        elif self.window.size >= file.consumed:
            if read_ahead:
                self.window.view(file.consumed - fingerprints.tail_size(file.tail), fingerprints.TAIL_BYTES)
            if fingerprints.tail_of(self.tail_sample(file)) == file.tail:
                return Relation.HOLDS
        return self._relation_by_ledger(file, ledgers, agreeing)

    def _relation_by_ledger(self, file: FileState, ledgers: Ledgers, agreeing: int) -> Relation:
        """`agreeing` is how many records the heads have in common."""
        written = self._written_size()
        key = LedgerKey(file.file_id, min(written, file.consumed))
        chunks = ledgers(key)
        if chunks is None:
            self.wanted_ledgers.add(key)
            return Relation.NEEDS_LEDGER
        if not chunks and written >= file.consumed:  # it was barred before any of it was read, so its tail decides
            return Relation.DIFFERS
        for chunk in chunks:
            found = self._records_of(chunk)
            if found is None:
                return Relation.DIFFERS
            agreeing += found
        if not agreeing:
            return Relation.UNKNOWN
        return Relation.HOLDS if written >= file.consumed else Relation.PREFIX

    def _written_size(self) -> int:
        """Zeros at the end are bytes that a copy has not reached yet."""
        end = self.window.size
        while end:
            start = max(0, end - max(self.window.chunk_bytes // 16, HEAD_BYTES))
            if written := len(self.window.peek(start, end - start).rstrip(b"\0")):
                return start + written
            end = start
        return 0

    def _records_of(self, chunk: LedgerChunk) -> int | None:
        """How many of the chunk's records the path has. None if it has another valid one in their place."""
        count = 0
        passed = 0  # bytes of the chunk's digests
        offset = damage.next_record(self.window, chunk.start, self.check)
        while offset is not None and offset < chunk.end:
            size = max(chunk.end - offset, damage.record_size(self.window, offset, self.check) or 0)
            end, digests, *_ = framing.fastest_scan(self.window.view(offset, size)[:size], size, self.check)
            at = chunk.digests.find(digests, passed)
            if at < 0 or (offset == chunk.start and at > 0) or not end:
                return None
            passed = at + len(digests)
            count += len(digests) // DIGEST_BYTES
            offset = damage.next_record(self.window, offset + end, self.check)
        return count


class Headed(Protocol):
    """What it takes to look a path up among many files."""

    def head_at(self, offset: int) -> bytes: ...

    def has_sound_head(self) -> bool: ...


class _HeadIndex:
    """Narrows many files down to those whose heads a path agrees with."""

    def __init__(self) -> None:
        self._heads: dict[int, list[tuple[bytes, int]]] = defaultdict(list)  # by offset: sorted, each with its file id

    def add(self, file: FileState) -> None:
        bisect.insort(self._heads[file.head_offset], (file.head, file.file_id))

    def ids_agreeing_with(self, examiner: Headed) -> set[int]:
        ids = set()
        for offset, heads in self._heads.items():
            own = examiner.head_at(offset)
            for prefix in fingerprints.prefixes(own):
                for position in range(bisect.bisect_left(heads, (prefix,)), len(heads)):
                    head, file_id = heads[position]
                    if head != prefix and not head.startswith(own):
                        break
                    ids.add(file_id)
        return ids


class KnownFiles:
    """The files of one run, each in its latest state."""

    def __init__(self, files: Iterable[FileState]) -> None:
        self.by_id: dict[int, FileState] = {}
        self._ids_by_name: dict[str, set[int]] = defaultdict(set)
        self._heads = _HeadIndex()  # a file's earlier heads stay in it, which only costs a comparison
        self._unindexed_ids: set[int] = set()  # most loaders never search by content
        for file in files:
            self.keep(file)

    def keep(self, file: FileState) -> FileState:
        before = self.by_id.get(file.file_id)
        if before:
            self._ids_by_name[before.name].remove(file.file_id)
        if not before or (before.head_offset, before.head) != (file.head_offset, file.head):
            self._unindexed_ids.add(file.file_id)
        self._ids_by_name[file.name].add(file.file_id)
        self.by_id[file.file_id] = file
        return file

    def held_by(self, name: str) -> list[FileState]:
        named = (self.by_id[file_id] for file_id in sorted(self._ids_by_name.get(name, ())))
        return [file for file in named if not file.replaced]

    def resembling(self, examiner: Headed) -> list[FileState]:
        """The files that a path may have part or all of. One of which nothing was read resembles none."""
        if not self.by_id:
            return []
        while self._unindexed_ids:
            self._heads.add(self.by_id[self._unindexed_ids.pop()])
        ids = self._heads.ids_agreeing_with(examiner) if examiner.has_sound_head() else self.by_id
        return [self.by_id[file_id] for file_id in sorted(ids) if self.by_id[file_id].consumed]
