"""Reads the records that are left to protobuf, and joins their values with the kernel's."""

import heapq
import operator
from typing import Any

from dbimport.events import masking, protos, values
from dbimport.events.columns import POINT
from dbimport.events.framing import HEADER_BYTES, Bytes, ScannedHistogram
from dbimport.events.linking import Linker
from dbimport.events.model import (
    GRAPH_TAG,
    META_GRAPH_TAG,
    BadValueError,
    Content,
    Decoded,
    Item,
    Metadata,
    Problem,
    SessionLog,
    Tag,
    expected_kind,
    skip_word,
)
from dbimport.events.tags import TagBook

_NO_METADATA = Metadata()


class DecodedBuilder:
    """Builds one Decoded. Records must be added in written order, and `finish` is called once, after the last.

    A point names its tag by a key, which is an index into Decoded.keys. The kernel's keys come first, then ours.
    """

    def __init__(
        self,
        book: TagBook,
        skip: frozenset[str],
        link: frozenset[str],
        keep_origins: bool,
        kernel_key_count: int,
        file_offset: int,
    ) -> None:
        self._book = book
        self._skip = skip
        self._link = link
        self._file_offset = file_offset  # of the stretch
        self._keep_origins = keep_origins
        self._decoded = Decoded()
        self._first_key = kernel_key_count
        self._keys: dict[Tag, int] = {}
        self._simple_keys: dict[str, int] = {}  # by name, of the tags that have had a simple_value
        self._points: list[bytes] = []

    def add_record(self, record: int, offset: int, payload: Bytes) -> bool:
        """`record` is its index and `offset` its place in the stretch. Returns whether it is a SessionLog.START."""
        event = protos.parse_event(payload)
        if event is None:
            self._decoded.problems.append(Problem(offset, "bad-proto", "the record is not an Event; it was skipped"))
            return False
        its_values = event.summary.value[:]  # a list is quicker, as protobuf ends a loop by raising an exception
        linker = Linker(payload, self._file_offset + offset + HEADER_BYTES) if self._link else None
        for value in its_values:
            key = self._simple_keys.get(value.tag)
            number = value.simple_value
            # The shortcut for most values, where there is no kernel. A zero may be a field that is not set.
            if number and key is not None:
                self._points.append(POINT.pack(key, record, event.step, event.wall_time, number))
            else:
                self._add_value(record, offset, event, value, linker)
        if its_values:
            return False
        what = event.WhichOneof("what")
        if what == "graph_def":
            self._add_graph(record, event, GRAPH_TAG, "graphs", event.graph_def)
        elif what == "meta_graph_def":
            self._add_graph(record, event, META_GRAPH_TAG, "meta_graphs", event.meta_graph_def)
        elif what == "tagged_run_metadata":
            tagged = event.tagged_run_metadata
            self._add_graph(
                record, event, protos.tag_name(tagged.tag), "graph_tagged_run_metadata", tagged.run_metadata
            )
        elif what == "session_log":
            log = event.session_log
            entry = SessionLog(event.step, event.wall_time, log.status, log.checkpoint_path, log.msg)
            self._decoded.session_logs.append(entry)
            return self._decoded.ends_with_start
        return False

    def _add_graph(self, record: int, event: Any, name: str, plugin: str, data: bytes) -> None:
        tag = self._book.tag(name, "blob", Metadata(plugin))
        if not self._leaves_out(plugin):
            self._add(record, event, tag, values.blobs([data]), origin=None)

    def _add_value(self, record: int, offset: int, event: Any, value: Any, linker: Linker | None) -> None:
        name = protos.tag_name(value.tag or value.node_name)
        field = value.WhichOneof("value")
        own = protos.read_metadata(value.metadata) if value.HasField("metadata") else _NO_METADATA
        if field in values.LEGACY_PLUGINS:
            metadata = values.as_plugin(own, values.LEGACY_PLUGINS[field])
        else:
            metadata = self._book.metadata(name, own)
        is_empty = field is None and metadata.plugin != "hparams"  # whose values live in their metadata
        if is_empty and not own.plugin:
            return
        if is_empty or self._leaves_out(metadata.plugin):
            self._book.tag(name, expected_kind(metadata.plugin), metadata)  # later values may rely on it
            return
        try:
            kind, content = values.read_value(value, field, metadata)
        except BadValueError as error:
            self._book.tag(name, expected_kind(metadata.plugin), metadata)
            message = f"the value of {name!r} at step {event.step} was skipped: {error}"
            self._decoded.problems.append(Problem(offset, error.kind, message))
        else:
            tag = self._book.tag(name, kind, metadata)
            if linker and metadata.plugin in self._link and isinstance(content, Content) and content.parts:
                content = linker.link(content)
                self._decoded.linked_bytes += sum(values.size_of(link.digest) for link in content.links)
                self._add(record, event, tag, content, origin=None)
                return
            if kind == "text":
                self._add_text(record, event, tag, content, value)
                return
            self._add(record, event, tag, content, value)
            if field == "simple_value" and value.tag and not self._keep_origins:
                self._simple_keys[value.tag] = self._keys[tag]

    def _add_text(self, record: int, event: Any, tag: Tag, content: Any, origin: Any) -> None:
        """One that held a secret loses its origin, which the import op would write to its staging file."""
        masked = masking.masked_text(content.data, content.shape, tag.name)
        self._add(record, event, tag, content._replace(data=masked), origin if masked == content.data else None)

    def _add(self, record: int, event: Any, tag: Tag, content: float | Content, origin: Any) -> None:
        if isinstance(content, Content):
            self._decoded.items.append(Item(record, tag, event.step, event.wall_time, content))
            self._decoded.item_bytes += content.size
            origins = self._decoded.item_origins
        else:
            key = self._keys.setdefault(tag, self._first_key + len(self._keys))
            self._points.append(POINT.pack(key, record, event.step, event.wall_time, content))
            origins = self._decoded.point_origins
        if self._keep_origins:
            origins.append(origin)

    def _leaves_out(self, plugin: str) -> bool:
        """Whether the plugin's values are skipped. If so, notes that one occurred."""
        if self._skip and (word := skip_word(plugin)) in self._skip:
            self._decoded.left_out.add(word)
            return True
        return False

    def finish(self, tags: list[Tag], points: bytes, histograms: list[ScannedHistogram]) -> Decoded:
        """Adds what the kernel read, in written order. `tags` are what its keys stand for."""
        decoded = self._decoded
        decoded.keys = [*tags, *self._keys]
        decoded.points = b"".join(self._points)
        if points and not self._leaves_out("scalars"):
            decoded.points = _merge_points(points, decoded.points) if decoded.points else points
        if histograms and not self._leaves_out("histograms"):
            decoded.items += [
                Item(record, tags[key], step, wall_time, Content(None, None, buckets, total, low, high, sums))
                for key, record, step, wall_time, total, low, high, sums, buckets in histograms
            ]
            decoded.items.sort(key=operator.attrgetter("record"))
            decoded.item_bytes += sum(len(histogram[-1]) for histogram in histograms)  # the buckets, as JSON
        return decoded


def _merge_points(*sources: bytes) -> bytes:
    """Interleaves packed POINTs by their record, which is the second field."""
    merged = heapq.merge(*map(POINT.iter_unpack, sources), key=operator.itemgetter(1))
    return b"".join(POINT.pack(*point) for point in merged)
