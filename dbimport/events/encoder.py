"""Values back to records, such that decoding them gives the same values. It is the inverse of values.py.

Where a value has several forms, it gets one that both of TensorBoard's loaders read.
"""

import json
import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.events import framing, histograms, protos, tensors
from dbimport.events.model import GRAPH_TAG, META_GRAPH_TAG, Clip, Metadata, Tag

_FILE_VERSION = "brain.Event:2"  # with an earlier one, TensorBoard takes a lower step of any tag for a restart
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_DTYPE_NUMBERS = {dtype.name: number for number, dtype in tensors.DTYPES.items()}


class StoredPoint(NamedTuple):
    """A point that is not a scalar, as the database has it. The fields are those of Content, with None for NaN."""

    step: int
    wall_time: float | None
    dtype: str | None = None
    shape: str | None = None
    data: Any = None
    total: float | None = None
    min: float | None = None
    max: float | None = None
    sums: tuple[float | None, float | None] | None = None
    blobs: Sequence[bytes] = ()  # an image's width and height come first
    clips: Sequence[Clip] = ()


def file_start(wall_time: float) -> bytes:
    return _record(protos.event_class()(wall_time=wall_time, file_version=_FILE_VERSION))


def scalars(tag: Tag, rows: Iterable[tuple[int, float, float]], as_float64: bool, is_first: bool) -> bytes:
    """A record for each step, wall time and value. Only the tag's first record has all of its metadata."""
    event = protos.event_class()()
    value = event.summary.value.add(tag=_tag_name(tag))
    is_described = tag.metadata.display_name or tag.metadata.description  # which a simple_value cannot be
    listed = None
    if as_float64 or is_described:
        value.tensor.dtype = _DTYPE_NUMBERS["float64" if as_float64 else "float32"]
        listed = value.tensor.double_val if as_float64 else value.tensor.float_val
        listed.append(0)

    def set_usual_metadata() -> None:
        value.ClearField("metadata")
        if listed is not None:  # a tag of another plugin may have the same name
            value.metadata.plugin_data.plugin_name = tag.metadata.plugin

    set_usual_metadata()
    if is_first:
        _set_metadata(value, tag.metadata)
    records = []
    for step, wall_time, number in rows:
        event.step = step
        event.wall_time = wall_time
        if listed is None:
            value.simple_value = number
        else:
            listed[0] = number
        records.append(_record(event))
        if is_first:
            set_usual_metadata()
            is_first = False
    return b"".join(records)


def point(tag: Tag, stored: StoredPoint) -> bytes:
    """The record of a point that is not a scalar."""
    event = protos.event_class()(step=stored.step, wall_time=_number(stored.wall_time))
    plugin = tag.metadata.plugin
    is_one_blob = len(stored.blobs) == 1
    if is_one_blob and (plugin, tag.name) == ("graphs", GRAPH_TAG):
        event.graph_def = stored.blobs[0]
    elif is_one_blob and (plugin, tag.name) == ("meta_graphs", META_GRAPH_TAG):
        event.meta_graph_def = stored.blobs[0]
    elif is_one_blob and plugin == "graph_tagged_run_metadata":
        event.tagged_run_metadata.tag = _tag_name(tag)
        event.tagged_run_metadata.run_metadata = stored.blobs[0]
    else:
        _set_value(event.summary.value.add(tag=_tag_name(tag)), tag, stored)
    return _record(event)


def _record(event: Any) -> bytes:
    payload: bytes = event.SerializeToString()
    length = _LENGTH.pack(len(payload))
    return length + _checksum(length) + payload + _checksum(payload)


def _checksum(data: bytes) -> bytes:
    return _CHECKSUM.pack(framing.mask(framing.crc32c(data)))


def _number(stored: float | None) -> float:
    return math.nan if stored is None else stored


def _tag_name(tag: Tag) -> str:
    """As it was logged. One that was not UTF-8 keeps its escapes, since TensorBoard could not read its records."""
    try:
        return names.unescape(tag.name).decode()
    except UnicodeDecodeError:
        return tag.name


def _set_metadata(value: Any, metadata: Metadata) -> None:
    value.metadata.display_name = metadata.display_name
    value.metadata.summary_description = metadata.description
    value.metadata.data_class = metadata.data_class
    value.metadata.plugin_data.plugin_name = metadata.plugin
    value.metadata.plugin_data.content = metadata.content


def _set_value(value: Any, tag: Tag, stored: StoredPoint) -> None:
    _set_metadata(value, tag.metadata)
    plugin = tag.metadata.plugin
    if plugin == "hparams":
        value.metadata.plugin_data.content = stored.data
        _set_numbers(value.tensor, "float32", [], bytes(4))  # TensorBoard skips a value that has no tensor
    elif tag.kind == "histogram":
        _set_histogram(value, stored)
    elif tag.kind == "text":
        _set_text(value.tensor, stored)
    elif tag.kind == "tensor":
        _set_tensor(value.tensor, stored)
    elif plugin == "audio":
        _set_audio(value, stored)
    else:
        _set_strings(value.tensor, [] if len(stored.blobs) == 1 else [len(stored.blobs)], stored.blobs)


def _set_shape(tensor: Any, shape: list[int]) -> None:
    for size in shape:
        tensor.tensor_shape.dim.add(size=size)


def _set_numbers(tensor: Any, dtype: str, shape: list[int], data: bytes) -> None:
    tensor.dtype = _DTYPE_NUMBERS[dtype]
    tensor.tensor_content = data
    _set_shape(tensor, shape)


def _set_strings(tensor: Any, shape: list[int], strings: Iterable[bytes]) -> None:
    tensor.dtype = tensors.STRING
    tensor.string_val.extend(strings)
    _set_shape(tensor, shape)


def _set_text(tensor: Any, stored: StoredPoint) -> None:
    shape = json.loads(stored.shape or "[]")
    if math.prod(shape) == 1:
        texts = [stored.data]
    else:
        texts = json.loads(stored.data)
        for _ in shape[1:]:
            texts = [text for row in texts for text in row]
    _set_strings(tensor, shape, [text.encode() for text in texts])


def _set_tensor(tensor: Any, stored: StoredPoint) -> None:
    assert stored.dtype and stored.shape
    shape = json.loads(stored.shape)
    if stored.dtype == "proto":
        tensor.SetInParent()
        tensor.MergeFromString(stored.data)
    elif stored.dtype != "string":
        _set_numbers(tensor, stored.dtype, shape, stored.data)
    elif math.prod(shape) == 1:
        _set_strings(tensor, shape, [stored.data])
    else:
        _set_strings(tensor, shape, map(names.unescape, json.loads(stored.data)))


def _set_histogram(value: Any, stored: StoredPoint) -> None:
    """The legacy form has sums and a total of its own, and a tensor may have gaps between its buckets."""
    numbers = [float(_number(number)) for bucket in histograms.to_buckets(stored.data) for number in bucket]
    if stored.sums is None and _follows_from_buckets(stored, numbers):
        _set_numbers(value.tensor, "float64", [len(numbers) // 3, 3], struct.pack(f"<{len(numbers)}d", *numbers))
        return
    histogram = value.histo
    histogram.min = _number(stored.min)
    histogram.max = _number(stored.max)
    histogram.num = _number(stored.total)
    histogram.sum, histogram.sum_squares = map(_number, stored.sums or (None, None))
    histogram.bucket_limit.extend(numbers[1::3])
    histogram.bucket.extend(numbers[2::3])


def _follows_from_buckets(stored: StoredPoint, numbers: list[float]) -> bool:
    """It need not for a legacy histogram whose sums were not stored."""
    derived = histograms.from_buckets(numbers)
    pairs = [(derived.total, stored.total), (derived.min, stored.min), (derived.max, stored.max)]
    return all(ours == theirs or (theirs is None and math.isnan(_number(ours))) for ours, theirs in pairs)


def _set_audio(value: Any, stored: StoredPoint) -> None:
    if stored.clips and stored.clips[0].label is None:
        (clip,) = stored.clips
        audio = value.audio
        (audio.encoded_audio_string,) = stored.blobs
        audio.sample_rate = _number(clip.sample_rate)
        audio.num_channels = clip.num_channels
        audio.length_frames = clip.length_frames
        audio.content_type = clip.content_type
    elif stored.clips:
        labels = [(clip.label or "").encode() for clip in stored.clips]
        strings = [string for pair in zip(stored.blobs, labels, strict=True) for string in pair]
        _set_strings(value.tensor, [len(labels), 2], strings)
    else:
        _set_strings(value.tensor, [len(stored.blobs)], stored.blobs)
