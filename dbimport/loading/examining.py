"""Chooses how a path is looked at: as an event file, or as a metric file."""

from typing import TYPE_CHECKING, TypeAlias

from dbimport.events.fingerprints import HEAD_BYTES
from dbimport.loading.identity import Examiner
from dbimport.loading.window import Window
from dbimport.logdirs.location import Entry, Reader, is_event_file

if TYPE_CHECKING:
    from dbimport.loading.metrics import MetricExaminer

AnyExaminer: TypeAlias = "Examiner | MetricExaminer"


def examiner(name: str, window: Window, entry: Entry, checksum: bool, is_edited: bool = False) -> AnyExaminer:
    if is_event_file(name):
        return Examiner(window, checksum)
    from dbimport.loading.metrics import MetricExaminer  # NumPy is slow to load, and few imports need it

    return MetricExaminer(name, window, entry.settled, is_edited)


def at_a_glance(name: str, reader: Reader, entry: Entry, checksum: bool, first_bytes: bytes = b"") -> AnyExaminer:
    """For a path that will not be imported now."""
    return examiner(name, Window(reader, entry.size, HEAD_BYTES, first_bytes), entry, checksum)
