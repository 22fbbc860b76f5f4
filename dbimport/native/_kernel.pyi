from collections.abc import Callable, Iterable

from dbimport.events.columns import Chunk, StoredRow
from dbimport.events.framing import Bytes, Scan

CRC: str
"""Which CRC-32C this processor gets: "hardware" or "portable"."""

def scan(data: Bytes, max_records: int, check: int, /) -> Scan:
    """As framing.scan, but decodes the scalars and histograms that it recognises. Releases the GIL."""

def crc32c(data: Bytes, /) -> int: ...
def crc32c_portable(data: Bytes, /) -> int: ...

# The twins of the functions in columns.py.
def group(chunks: tuple[Chunk, ...], groups: int, /) -> tuple[bytes, bytes]: ...
def segments(rows: Bytes, stretches: Bytes, first_id: int, /) -> bytes: ...
def pack_rows(rows: Iterable[StoredRow], /) -> bytes: ...

# The twin of python_spell in export/spelling.py.
def spell(columns: tuple[tuple[object, ...], ...], after: bytes, rows: int, /) -> bytes: ...

# These make a call during which the table of store/rows.py holds `rows`, for one scan on this thread.
# The call must finish its statement.
def feed_tuples(rows: tuple[tuple[object, ...], ...], columns: int, call: Callable[[], object], /) -> object: ...
def feed_packed(rows: Bytes, codes: str, call: Callable[[], object], /) -> object: ...
def feed_packs(rows: Bytes, segments: Bytes, call: Callable[[], object], /) -> object:
    """The table holds what store/scalars/packs.py would make of `rows`."""
