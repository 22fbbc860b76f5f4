"""Puts what a job logged through the filter for secrets. What holds none is returned as it came, byte for byte."""

import json
import math
from typing import Any

from dbimport.settings import secret_rules, secret_texts, secrets
from dbimport.settings.model import SettingsError
from dbimport.settings.secret_rules import MASK, Suspicion


def masked_text(data: str, shape: str, tag: str) -> str:
    """`data` and `shape` are as they are stored: several texts are nested JSON arrays."""
    if shape == "[]" or math.prod(json.loads(shape)) == 1:
        return secrets.masked_text(data, tag)
    table = json.loads(data)
    masked = secrets.masked_table(table, tag)
    return data if masked == table else json.dumps(masked, ensure_ascii=False)


def masked_hparams(content: bytes) -> bytes:
    """For the hparams plugin's content: a session's values and addresses, and the values that an experiment allows."""
    as_text = content.decode("latin-1")
    if not secret_rules.may_hold_a_secret(as_text):
        return content
    from google.protobuf.message import DecodeError
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    try:
        data = HParamsPluginData.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        return MASK.encode()  # which is no more readable, and so gives the same problem
    logged = data.SerializeToString(deterministic=True)
    if data.HasField("session_start_info"):
        _mask_values(data.session_start_info.hparams)
        _mask_fields(data.session_start_info, "model_uri", "monitor_url", "group_name")
    if data.HasField("experiment"):
        _mask_fields(data.experiment, "name", "description")
        for declared in data.experiment.hparam_infos:
            _mask_fields(declared, "description")
            for allowed in declared.domain_discrete.values:
                _mask_values({declared.name: allowed})
    masked: bytes = data.SerializeToString(deterministic=True)
    return content if masked == logged else masked


def _mask_fields(message: Any, *fields: str) -> None:
    for field in fields:
        setattr(message, field, secrets.masked_text(getattr(message, field), "settings"))


def _mask_values(values: Any) -> None:
    """Changes a mapping of names to protobuf's Values in place."""
    plain = {name: _plain(values[name]) for name in values}
    try:
        masked = secrets.masked(plain)
    except SettingsError:  # too large to be filtered by its structure
        masked = {name: _masked_as_text(name, value) for name, value in plain.items()}
    for name, value in plain.items():
        kept = masked.get(name, MASK)
        if kept is not value and kept != value:
            _assign(values[name], kept)


def _masked_as_text(name: str, value: Any) -> Any:
    text = json.dumps({name: value})
    return value if secret_texts.masked(text, Suspicion.LIKELY) == text else MASK


def _plain(value: Any) -> Any:
    field = value.WhichOneof("kind")
    if field == "list_value":
        return [_plain(element) for element in value.list_value.values]
    if field == "struct_value":
        return {name: _plain(element) for name, element in value.struct_value.fields.items()}
    if field == "number_value" and value.number_value.is_integer():
        return int(value.number_value)
    return None if field in (None, "null_value") else getattr(value, field)


def _assign(target: Any, plain: Any) -> None:
    from google.protobuf.struct_pb2 import ListValue

    holder = ListValue()
    holder.append(plain)
    target.CopyFrom(holder.values[0])
