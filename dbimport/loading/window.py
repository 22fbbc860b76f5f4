"""Buffered reading of one file as it was listed."""

from dbimport.logdirs.location import Reader


class FileChangedError(Exception):
    """The file was cut or replaced while it was being read. The next cycle sees what it has become."""


class Window:
    """Never reads past `size`, and raises FileChangedError if the file turns out to be shorter."""

    def __init__(self, reader: Reader, size: int, chunk_bytes: int, first_bytes: bytes = b"") -> None:
        """`first_bytes` have been read already."""
        self.size = size
        self.chunk_bytes = chunk_bytes
        self._reader = reader
        self._start = 0  # the offset of _data
        self._data = first_bytes
        self._anchor_end = 0
        self._anchor = b""

    def anchor(self, end: int, sample: bytes) -> None:
        """Has a read that continues from `end` take in `sample` again, to prove that it is still the same file."""
        self._anchor_end = end
        self._anchor = sample

    def view(self, offset: int, at_least: int) -> memoryview:
        """From `offset` on: `at_least` bytes or up to the end of the file, and whatever more is at hand."""
        if not self._covers(offset, at_least):
            overlap = self._anchor if offset == self._anchor_end else b""
            self._start = offset - len(overlap)
            self._data = self._read(self._start, len(overlap) + max(at_least, self.chunk_bytes))
            if not self._data.startswith(overlap):
                raise FileChangedError
        return memoryview(self._data)[offset - self._start :]

    def peek(self, offset: int, size: int) -> bytes:
        """A few bytes, with no reading ahead."""
        if self._covers(offset, size):
            return self._data[offset - self._start : offset - self._start + size]
        return self._read(offset, size)

    def _covers(self, offset: int, size: int) -> bool:
        return self._start <= offset and min(offset + size, self.size) <= self._start + len(self._data)

    def _read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        data = self._reader.read(offset, size) if size > 0 else b""
        if len(data) < size:
            raise FileChangedError
        return data
