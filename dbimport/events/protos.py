"""Parsing with TensorBoard's protos, which load on first use."""

import functools
import math
from typing import Any

from dbimport.common import names
from dbimport.events import masking
from dbimport.events.model import BadValueError, HParam, Metadata


@functools.cache
def event_class() -> Any:
    from tensorboard.compat.proto.event_pb2 import Event

    return Event


def parse(message_class: Any, payload: bytes | memoryview) -> Any:
    """The message, or None if `payload` is not one."""
    try:
        return message_class.FromString(payload)
    except Exception as error:
        from google.protobuf.message import DecodeError

        if isinstance(error, DecodeError | UnicodeDecodeError):
            return None
        raise


@functools.cache
def _event_class_with_byte_tags() -> Any:
    """A copy of Event in which the strings of Summary.Value are bytes, which protobuf does not check."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()

    def copy(file: Any) -> None:
        for dependency in file.dependencies:
            copy(dependency)
        proto = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
        for message in proto.message_type:
            for nested in message.nested_type:
                for field in nested.field:
                    if (message.name, nested.name) == ("Summary", "Value") and field.type == field.TYPE_STRING:
                        field.type = field.TYPE_BYTES
        pool.Add(proto)

    descriptor = event_class().DESCRIPTOR
    copy(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))


def parse_event(payload: bytes | memoryview) -> Any:
    """An Event or None. Protobuf refuses a tag that is not UTF-8, so such an event comes with its tags as bytes."""
    try:
        return event_class().FromString(payload)
    except Exception:  # parse() raises it again, unless the payload is to blame
        return parse(_event_class_with_byte_tags(), payload)


def tag_name(tag: str | bytes) -> str:
    """The name as it is stored. Valid text needs escaping only if it has a backslash."""
    if isinstance(tag, bytes):
        return names.escape(tag)
    return names.escape(tag.encode()) if "\\" in tag else tag


def read_metadata(metadata: Any) -> Metadata:
    plugin = metadata.plugin_data
    name = plugin.plugin_name
    content = masking.masked_hparams(plugin.content) if name == "hparams" else plugin.content
    return Metadata(name, content, metadata.display_name, metadata.summary_description, metadata.data_class)


def parse_metadata(payload: bytes) -> Metadata | None:
    """None if `payload` is not a SummaryMetadata."""
    if not payload:
        return Metadata()
    from tensorboard.compat.proto.summary_pb2 import SummaryMetadata

    metadata = parse(SummaryMetadata, payload)
    return None if metadata is None else read_metadata(metadata)


@functools.cache
def _hparams_class() -> Any:
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    return HParamsPluginData


def read_hparams(content: bytes) -> tuple[HParam, ...]:
    """The name, value and type of each hyperparameter in the hparams plugin's content."""
    data = parse(_hparams_class(), content)
    if data is None:
        raise BadValueError("its content is not an HParamsPluginData proto")
    hparams = data.session_start_info.hparams
    return tuple([(name, *_read_hparam(hparams[name])) for name in sorted(hparams)])


def _read_hparam(value: Any) -> tuple[float | str | None, str]:
    field = value.WhichOneof("kind")
    if field in ("number_value", "string_value", "bool_value"):
        return getattr(value, field), field.removesuffix("_value")
    if field in ("list_value", "struct_value"):
        import json

        return json.dumps(_as_json_value(value)), "json"
    return None, "null"


def _as_json_value(value: Any) -> object:
    """A protobuf Value as JSON can hold it, with null for NaN and the infinities."""
    field = value.WhichOneof("kind")
    if field == "list_value":
        return [_as_json_value(element) for element in value.list_value.values]
    if field == "struct_value":
        return {name: _as_json_value(element) for name, element in sorted(value.struct_value.fields.items())}
    if field == "number_value" and not math.isfinite(value.number_value):
        return None
    plain, _ = _read_hparam(value)
    return plain
