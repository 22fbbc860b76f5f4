"""Cuts a file into lines, a chunk at a time. Blank lines and comments are left out."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAX_LINE_BYTES = 1 << 20
TOO_LONG = b""
"""Stands for a line that is over the limit."""

_FIRST_CHUNK_BYTES = 1 << 14  # most reads want a header, or the few lines that are new
_GROWTH = 8
_NOTHING = b" \t\r\n,;"  # a spreadsheet writes an empty row as its separators
_LINE_ENDS = (b"\n", b"\r")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Content(NamedTuple):
    """A file as it was listed."""

    name: str
    size: int
    read: Callable[[int, int], bytes]  # takes an offset and a size
    is_settled: bool = True  # nobody has written to it lately


class Position(NamedTuple):
    """Where a line starts."""

    offset: int = 0
    line: int = 1


class Lines(NamedTuple):
    """Consecutive lines, without their ends."""

    data: list[bytes]
    offsets: list[int]
    numbers: list[int]
    end: int  # the offset after them
    is_open: bool = False  # it is the file's last line alone, and that has no end

    def only(self, kept: list[int]) -> "Lines":
        return self._replace(
            data=[self.data[at] for at in kept],
            offsets=[self.offsets[at] for at in kept],
            numbers=[self.numbers[at] for at in kept],
        )


def read(content: Content, start: Position) -> Iterator[Lines]:
    """No chunk is empty."""
    offset, line = start
    chunk_bytes = _FIRST_CHUNK_BYTES
    while offset < content.size:
        data = content.read(offset, min(chunk_bytes, content.size - offset))
        is_last = offset + len(data) == content.size or not data
        if not content.is_settled and b"\0" in data:  # a network filesystem has yet to fill it in, so its line is open
            data, is_last = data[: data.index(b"\0") + 1], True
        whole = data.splitlines(keepends=True)
        unfinished = whole.pop() if whole and not (is_last and data.endswith(_LINE_ENDS)) else b""
        if not is_last and b'"' in data:
            whole = _up_to_a_closed_quote(whole)
        if whole:
            lines = _without_blanks(whole, Position(offset, line))
            if lines.data:
                yield lines
            offset, line = lines.end, line + len(whole)
        if is_last:
            last = _without_blanks([unfinished], Position(offset, line))
            if last.data:
                yield last._replace(is_open=True)
            return
        if not whole and chunk_bytes > MAX_LINE_BYTES:
            end = _end_of_line(content, offset + MAX_LINE_BYTES)
            yield Lines([TOO_LONG], [offset], [line], end or content.size, is_open=end is None)
            offset, line = end or content.size, line + 1
        chunk_bytes = min(chunk_bytes * _GROWTH, MAX_LINE_BYTES + 1)


def _up_to_a_closed_quote(whole: list[bytes]) -> list[bytes]:
    """A quoted cell of a CSV may go on over several lines, which must be in one chunk."""
    quotes = itertools.accumulate(line.count(b'"') for line in whole)
    closed = [count for count, total in enumerate(quotes, 1) if not total % 2]
    return whole[: closed[-1]] if closed else whole


def _without_blanks(whole: list[bytes], start: Position) -> Lines:
    *offsets, end = itertools.accumulate(map(len, whole), initial=start.offset)
    data = [line.rstrip(b"\r\n") for line in whole]
    if not start.offset:
        data[0] = data[0].removeprefix(_BYTE_ORDER_MARK)
    lines = Lines(data, offsets, list(range(start.line, start.line + len(data))), end)
    kept = [at for at, line in enumerate(data) if line.lstrip(_NOTHING) and not line.startswith(b"#")]
    return lines if len(kept) == len(offsets) else lines.only(kept)


def _end_of_line(content: Content, offset: int) -> int | None:
    while data := content.read(offset, min(MAX_LINE_BYTES, content.size - offset)):
        first = data.splitlines(keepends=True)[0]
        offset += len(first)
        if first.endswith(_LINE_ENDS):
            return offset
    return None
