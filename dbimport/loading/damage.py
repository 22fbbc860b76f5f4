"""What to do where a file holds no valid record: find the next one, and say what is wrong."""

from dbimport.events import framing
from dbimport.events.framing import FOOTER_BYTES, HEADER_BYTES, MAX_RECORD_BYTES, OVERHEAD_BYTES, Check
from dbimport.events.model import Problem
from dbimport.loading.window import Window

_SEARCH_BYTES = 1 << 16
_FOREIGN_FORMATS = (
    (0, b"\x1f\x8b\x08", "it is compressed with gzip; unpack it to import it"),
    (0, b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it to import it"),
    (0, b"\xfd7zXZ\0", "it is compressed with xz; unpack it to import it"),
    (0, b"BZh", "it is compressed with bzip2; unpack it to import it"),
    (0, b"PK\x03\x04", "it is a zip archive; unpack it to import it"),
    (257, b"ustar", "it is a tar archive; unpack it to import it"),
    (0, b"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull` to fetch the real file"),
)


def record_size(window: Window, offset: int, check: Check) -> int | None:
    """The size of the whole record at `offset`, if its header can be believed."""
    header = window.view(offset, HEADER_BYTES)[:HEADER_BYTES]
    length = framing.declared_length(header)
    return length + OVERHEAD_BYTES if length <= MAX_RECORD_BYTES and framing.length_is_trusted(header, check) else None


def is_valid_record(window: Window, offset: int, check: Check) -> bool:
    size = record_size(window, offset, check)
    if size is None or offset + size > window.size:
        return False
    return bool(framing.fastest_scan(window.view(offset, size)[:size], 1, check)[0])


def foreign_format(window: Window) -> Problem | None:
    """Recognises files that must not be searched, since an archive can hold valid records."""
    start = window.peek(0, 512)
    for offset, magic, cause in _FOREIGN_FORMATS:
        if start.startswith(magic, offset) and not framing.length_is_trusted(start):
            return Problem(0, "not-an-event-file", cause)
    return None


def next_record(window: Window, offset: int, check: Check) -> int | None:
    """Where the first valid record at or after `offset` starts. None: there is none, or none that is complete yet."""
    position: int | None = offset
    while position is not None and position + OVERHEAD_BYTES <= window.size:
        size = record_size(window, position, check)
        if size is None:
            position = _next_header(window, position + 1)
            continue
        if is_valid_record(window, position, check):
            return position
        end = position + size
        if end + HEADER_BYTES > window.size:
            return None
        # If no header follows, this record may have been cut short, and the next one starts inside it.
        position = end if record_size(window, end, check) else _next_header(window, position + HEADER_BYTES)
    return None


def first_record(window: Window, check: Check) -> int | None:
    return None if foreign_format(window) else next_record(window, 0, check)


def has_healed(window: Window, start: int, end: int, check: Check) -> bool:
    found = next_record(window, start, check)
    return found is not None and found < end


def _next_header(window: Window, offset: int) -> int | None:
    while offset + HEADER_BYTES <= window.size:
        chunk = window.view(offset, _SEARCH_BYTES)[:_SEARCH_BYTES]
        found = framing.find_header(chunk) if bytes(chunk).strip(b"\0") else None
        if found is not None:
            return offset + found
        offset += len(chunk) - HEADER_BYTES + 1
    return None


def is_unwritten(window: Window, offset: int, check: Check) -> bool:
    """Whether all that follows `offset` is part of a record, then zeros: what a writer at work leaves."""
    header = window.peek(offset, HEADER_BYTES)
    size = record_size(window, offset, check)
    if size is None:
        written = header.rstrip(b"\0") if offset + HEADER_BYTES <= window.size else header
        if len(written) == HEADER_BYTES or framing.declared_length(written) > MAX_RECORD_BYTES:
            return False
        return _is_zero_from(window, offset + HEADER_BYTES)
    end = offset + size
    if end > window.size:
        return True
    # A damaged last record may end in a zero by chance, but hardly in a footer of them.
    return _is_zero_from(window, end - (FOOTER_BYTES if end == window.size else 1))


def _is_zero_from(window: Window, offset: int) -> bool:
    return not any(
        bytes(window.view(at, _SEARCH_BYTES)[:_SEARCH_BYTES]).strip(b"\0")
        for at in range(offset, window.size, _SEARCH_BYTES)
    )


def explain(window: Window, offset: int, resume: int | None, check: Check) -> Problem:
    """Why there is no valid record at `offset`. `resume` is where the next one is."""
    header = window.peek(offset, HEADER_BYTES)
    length = framing.declared_length(header)
    after = offset + length + OVERHEAD_BYTES
    if not header.strip(b"\0"):
        kind, cause = "zero-filled", "the file holds zeros in place of a record"
    elif framing.length_is_trusted(header) and length > MAX_RECORD_BYTES:
        kind, cause = "too-large", f"a record declares {length:,} bytes, over the limit of 512 MiB"
    elif record_size(window, offset, check):
        kind, cause = "bad-checksum", "a record does not match its checksum"
    elif after <= window.size and _could_start_record(window, after) and resume in (None, after):
        kind, cause = "bad-checksum", "a record's length does not match its checksum"
    elif offset == 0 and resume is None:
        return Problem(0, "not-an-event-file", "it holds no event records")
    else:
        kind, cause = "bad-length", "a record's length is damaged"
    if resume is not None:
        return Problem(offset, kind, f"{cause}; {resume - offset:,} bytes were skipped, up to byte {resume}")
    hint = "; if its writer computes no checksums, use --no-checksum" if kind == "bad-checksum" else ""
    return Problem(offset, kind, f"{cause}, and no valid record follows yet{hint}")


def _could_start_record(window: Window, offset: int) -> bool:
    return framing.declared_length(window.peek(offset, HEADER_BYTES)) <= MAX_RECORD_BYTES
