import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from dbimport import native
from dbimport.events import histograms, tensors
from dbimport.events.decoder import Decoder
from dbimport.events.framing import Check
from dbimport.events.model import BadValueError
from dbimport.events.tags import TagBook
from dbimport.series import arrays
from dbimport.store import old_rows
from tests import logs

NUMBERS = [1, 2.5, -3, 0, math.inf]
FLOAT32_BITS = struct.unpack("<5i", struct.pack("<5f", *NUMBERS))
HALF_FORMS = [{"float_val": NUMBERS}, {"double_val": NUMBERS}, {"half_val": FLOAT32_BITS}]
EDGES = st.sampled_from([-1, 0, 1, 2, 3, math.nan])
FIELDS = sorted({dtype.field for dtype in tensors.DTYPES.values()})


@pytest.mark.parametrize("dtype", ["half", "bfloat16"])
@pytest.mark.parametrize("form", HALF_FORMS, ids=lambda form: next(iter(form)))
def test_half_precision_as_pytorch_has_written_it(ws, dtype, form):
    ws.write(logs.tensor("t", "tensor", dtype=dtype, shape=[5], **form))
    ws.reload()
    (stored,) = ws.rows("SELECT dtype, shape, data FROM tensors")
    assert arrays.to_array("tensor", *stored).tolist() == NUMBERS and not ws.problems()


@pytest.mark.parametrize("code", tensors.DTYPES)
def test_ones_in_any_field_are_ones_or_are_reported(code):
    dtype = tensors.DTYPES[code]
    read = []
    for field in FIELDS:
        one = {"half_val": 0x3F80 if dtype.name == "bfloat16" else 0x3C00, "bool_val": True}.get(field, 1)
        try:
            data = tensors.numeric_bytes(TensorProto(dtype=code, **{field: [one, one]}), [2]).expand()
        except BadValueError as error:
            assert field in str(error)
        else:
            assert np.all(arrays.to_array("tensor", dtype.name, "[2]", data) == (1 if dtype.numbers == 1 else 1 + 1j))
            read.append(field)
    assert dtype.field in read and len(read) > 1


@pytest.mark.parametrize(
    "form",
    [
        {"dtype": "int32", "float_val": [2.5]},
        {"dtype": "int32", "float_val": [math.nan]},
        {"dtype": "bool", "int_val": [2]},
        {"dtype": "uint8", "int64_val": [300]},
        {"dtype": "half", "float_val": [1e9]},
        {"dtype": "float", "double_val": [1e300]},
        {"dtype": "float", "double_val": [1], "int_val": [2]},
        {"dtype": "float", "string_val": [b"1"]},
        {"dtype": "string", "float_val": [1]},
    ],
    ids=repr,
)
def test_what_does_not_fit_its_type_is_reported(ws, form):
    ws.write(logs.tensor("loss", "scalars", **form))
    ws.reload()
    assert ws.problems() == [(logs.FILE, 0, "bad-value")] and ws.count("scalars") == ws.count("tensors") == 0


def test_scalars_in_the_field_of_the_other_float(ws):
    ws.write(logs.tensor("a", "scalars", double_val=[2.5]), logs.tensor("b", "scalars", dtype="double", float_val=[3]))
    ws.reload()
    assert ws.column("SELECT value FROM scalars ORDER BY tag") == [2.5, 3]


@pytest.mark.parametrize("use_kernel", {False, native.AVAILABLE})
def test_empty_buckets_beyond_min_and_max_have_no_width(use_kernel):
    histo = {"min": 1.5, "max": 2.5, "num": 4, "bucket_limit": [1, 3, 4], "bucket": [0, 4, 0]}
    data = logs.record(logs.value_event("weights", histo=histo))
    (item,) = Decoder(TagBook(), use_kernel=use_kernel).decode(data, 1, Check.ALL).items
    assert histograms.to_buckets(item.content.data) == [[1.5, 1.5, 0], [1.5, 2.5, 4], [2.5, 2.5, 0]]
    assert (item.content.min, item.content.max) == (1.5, 2.5)


def test_edges_that_were_stored_reversed_read_ordered():
    stored = old_rows.ordered_edges("[[1.5,1,0],[1,3,4],[3,2.5,0]]")
    assert arrays.to_array("histogram", None, None, stored).tolist() == [[1.5, 1.5, 0], [1.5, 2.5, 4], [2.5, 2.5, 0]]
    assert arrays.buckets("[]").shape == (0, 3)


def test_edges_stay_where_min_and_max_were_never_set():
    assert arrays.buckets(old_rows.ordered_edges("[[0,-3,0],[-3,-2,4],[-2,0,0]]")).tolist() == [
        [0, -3, 0],
        [-3, -2, 4],
        [-2, 0, 0],
    ]


@given(st.lists(st.tuples(EDGES, st.sampled_from([0, 0, 1])), min_size=1, max_size=5), EDGES, EDGES)
def test_the_kernel_and_protobuf_order_edges_alike(buckets, low, high):
    limits, counts = zip(*buckets, strict=True)
    data = logs.record(logs.value_event("h", histo={"min": low, "max": high, "bucket_limit": limits, "bucket": counts}))
    found = [Decoder(TagBook(), use_kernel=use).decode(data, 1, Check.ALL) for use in (False, native.AVAILABLE)]
    assert found[0].items[0].content.data == found[1].items[0].content.data
