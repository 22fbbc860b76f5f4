"""Digests by which an event file is known again. None of its bytes is kept, since any of them may be a secret.

A *head* has a digest for each record in a file's first HEAD_BYTES. So as a file grows, its head only grows, and the
head of a prefix is a prefix of the head. A *tail* stands for the last bytes that were imported.
"""

import hashlib

from dbimport.events.framing import OVERHEAD_BYTES, declared_length

HEAD_BYTES = 512
TAIL_BYTES = 128
DIGEST_BYTES = 8


def head_of(sample: bytes) -> bytes:
    """`sample` starts with a record, and has HEAD_BYTES at most."""
    return b"".join(_digest(sample[record]) for record in records_in(sample))


def records_in(sample: bytes) -> list[slice]:
    """A record that the sample cuts short counts only if the sample is full, since that part will never grow."""
    records = []
    start = 0
    while start < len(sample):
        end = start + declared_length(sample[start : start + 8]) + OVERHEAD_BYTES
        if end <= len(sample) or len(sample) == HEAD_BYTES:
            records.append(slice(start, end))
        start = end
    return records


def record_count(head: bytes) -> int:
    return len(head) // DIGEST_BYTES


def prefixes(head: bytes) -> list[bytes]:
    """The heads that the file has had while it grew, and its own."""
    return [head[:end] for end in range(DIGEST_BYTES, len(head) + 1, DIGEST_BYTES)]


def records_in_common(first: bytes, second: bytes) -> int:
    """For how many records two heads agree."""
    shorter, longer = sorted((first, second), key=len)
    if longer.startswith(shorter):
        return record_count(shorter)
    return sum(map(longer.startswith, prefixes(shorter)))


def tail_of(sample: bytes) -> bytes:
    """The sample's size in one byte, and then its digest."""
    return bytes([len(sample)]) + _digest(sample) if sample else b""


def tail_size(tail: bytes) -> int:
    return tail[0] if tail else 0


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest()
