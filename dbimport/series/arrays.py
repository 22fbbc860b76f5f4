"""Stored values as NumPy arrays."""

import json
from typing import Any

import numpy as np

from dbimport.common import names
from dbimport.events import histograms, tensors

_BFLOAT16 = next(code for code, dtype in tensors.DTYPES.items() if dtype.name == "bfloat16")


def buckets(stored: str) -> "np.ndarray[Any, Any]":
    """A histogram's rows of left edge, right edge and count."""
    return np.array(histograms.to_buckets(stored), np.float64).reshape(-1, 3)


def to_array(kind: str, dtype: str | None, shape: str | None, data: Any) -> "np.ndarray[Any, Any]":
    """Strings are bytes, and bfloat16 is float32. A tensor with no plain layout is its TensorProto's bytes."""
    if kind == "histogram":
        return buckets(data)
    if dtype == "proto":
        return np.array(data, object)
    sizes = json.loads(shape or "[]")
    if dtype == "bfloat16":
        return np.array(tensors.real_numbers(_BFLOAT16, data), np.float32).reshape(sizes)
    if dtype != "string":
        return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(sizes)
    if all(size == 1 for size in sizes):
        strings = [data.encode() if kind == "text" else data]
    elif kind == "text":
        strings = [text.encode() for text in np.array(json.loads(data), object).flat]
    else:
        strings = list(map(names.unescape, json.loads(data)))
    return np.array(strings, object).reshape(sizes)
