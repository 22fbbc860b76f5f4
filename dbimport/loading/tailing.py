"""Reads one file onward from its offset, in batches bounded by count and by bytes."""

import bisect
import struct
from collections.abc import Iterator, Sequence

from dbimport.events import fingerprints, framing, protos
from dbimport.events.decoder import Decoder
from dbimport.events.fingerprints import HEAD_BYTES, TAIL_BYTES
from dbimport.events.framing import DIGEST_BYTES, HEADER_BYTES
from dbimport.events.model import Decoded, Problem
from dbimport.loading import damage
from dbimport.loading.identity import Examiner
from dbimport.loading.window import FileChangedError
from dbimport.store.records import ByteRange, FileState, Run
from dbimport.store.write.messages import EventBatch, Gap

_LEADING_WALL_TIME = struct.Struct("<Bd")
_GAPS_IN_HAND = 1000  # each new one copies the others. The database keeps all, and the next cycle gets those.
_WALL_TIME_FIELD = 0x09
_FEWEST_BATCH_RECORDS = 32
_BATCH_GROWTH = 4


class Follower:
    """Follows one file, from where `file` has got to, up to the size at which it was listed."""

    def __init__(self, run: Run, file: FileState, examiner: Examiner, decoder: Decoder, batch_records: int) -> None:
        self.file = file  # as it is after the batches so far
        self.problem: Problem | None = None  # what is wrong with the tail, once the batches have ended
        self._run = run
        self._window = examiner.window
        self._check = examiner.check
        self._decoder = decoder
        self._batch_records = batch_records
        self._tail_sample = examiner.tail_sample(file)
        self._head_sample = _growing_head_sample(file, examiner)

    def batches(self, stops: Sequence[int] = ()) -> Iterator[EventBatch]:
        """The file's offset moves only past valid records, never past a bad tail: that may yet heal.

        No batch spans one of `stops`, which are sorted offsets.
        """
        window = self._window
        offset = self.file.consumed
        gap = None  # what was skipped just before `offset`
        needed = HEADER_BYTES  # how much to read at least, which is more for a record that is larger than a batch
        max_records = self._batch_records
        while offset < window.size:
            window.anchor(self.file.consumed, self._tail_sample)
            next_stop = bisect.bisect_right(stops, offset)
            end = stops[next_stop] if next_stop < len(stops) else window.size
            data = window.view(offset, needed)[: max(needed, min(window.chunk_bytes, end - offset))]
            decoded = self._decoder.decode(data, max_records, self._check, offset)
            if decoded.size:
                self._advance(offset, data[: decoded.size], decoded, gap)
                yield EventBatch(self._run, self.file, decoded, gap)
                offset = self.file.consumed
                max_records = self._next_batch_records(max_records, decoded)
                gap = None
                needed = HEADER_BYTES
                continue
            size = damage.record_size(window, offset, self._check)
            if size and len(data) < size <= window.size - offset:
                needed = size
                continue
            gap = self._skip_damage(offset)
            if gap is None:
                return
            offset = gap.end
            needed = HEADER_BYTES

    def _next_batch_records(self, max_records: int, decoded: Decoded) -> int:
        """What is scanned beyond a START is scanned in vain, so after one the batches start small and grow again."""
        expected = len(decoded.digests) // DIGEST_BYTES if decoded.ends_with_start else max_records
        return min(self._batch_records, max(_FEWEST_BATCH_RECORDS, _BATCH_GROWTH * expected))

    def _skip_damage(self, offset: int) -> Gap | None:
        """None if there is no valid record to go on from."""
        self.problem = None if offset else damage.foreign_format(self._window)
        if self.problem or damage.is_unwritten(self._window, offset, self._check):
            return None
        resume = damage.next_record(self._window, offset, self._check)
        if resume == offset:
            raise FileChangedError
        problem = damage.explain(self._window, offset, resume, self._check)
        if resume is None:
            self.problem = problem
            return None
        return Gap(problem, resume)

    def _advance(self, offset: int, records: memoryview, decoded: Decoded, gap: Gap | None) -> None:
        """Moves past `records`, which start at `offset`."""
        file = self.file
        head_offset = file.head_offset if file.consumed else offset
        head = file.head
        if head_offset + len(self._head_sample) == offset:
            self._head_sample += records[: HEAD_BYTES - len(self._head_sample)]
            head = fingerprints.head_of(self._head_sample)
        earlier_tail = b"" if gap else self._tail_sample
        self._tail_sample = (earlier_tail + records[-TAIL_BYTES:])[-TAIL_BYTES:]
        gaps = file.gaps
        if gap and len(gaps) < _GAPS_IN_HAND:
            gaps += (ByteRange(file.consumed, offset),)
        self.file = FileState(
            file_id=file.file_id,
            name=file.name,
            first_wall_time=file.first_wall_time if file.consumed else _wall_time(records),
            consumed=offset + len(records),
            head_offset=head_offset,
            head=head,
            tail=fingerprints.tail_of(self._tail_sample),
            epoch=file.epoch + decoded.ends_with_start,
            left_out=file.left_out | decoded.left_out,
            gaps=gaps,
        )


def _growing_head_sample(file: FileState, examiner: Examiner) -> bytes:
    """The bytes behind the file's head, if more may be added to it. Damage ends a head."""
    size = file.consumed - file.head_offset
    if not 0 < size < HEAD_BYTES or any(gap.start > file.head_offset for gap in file.gaps):
        return b""
    sample = examiner.sample(file.head_offset, HEAD_BYTES)[:size]
    return sample if fingerprints.head_of(sample) == file.head else b""


def _wall_time(records: memoryview) -> float:
    payload = records[HEADER_BYTES : HEADER_BYTES + framing.declared_length(records)]
    if len(payload) >= _LEADING_WALL_TIME.size:  # every writer puts it first, which saves parsing
        field, wall_time = _LEADING_WALL_TIME.unpack_from(payload)
        if field == _WALL_TIME_FIELD:
            return float(wall_time)
    event = protos.parse_event(payload)
    return 0.0 if event is None else float(event.wall_time)
