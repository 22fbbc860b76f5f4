import json
import math
import struct
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

from dbimport.common import names
from tests import logs
from tests.logs import FILE, OTHER, record, scalar, tensor, value_event


@pytest.mark.parametrize(
    "form",
    [
        {"float_val": [3]},
        {"tensor_content": struct.pack("<f", 3)},
        {"dtype": "double", "double_val": [3]},
        {"dtype": "int32", "int_val": [3]},
        {"dtype": "int64", "int64_val": [3]},
        {"dtype": "uint8", "tensor_content": b"\3"},
        {"dtype": "half", "half_val": [0x4200]},
        {"dtype": "half", "tensor_content": struct.pack("<e", 3)},
        {"dtype": "bfloat16", "half_val": [0x4040]},
        {"shape": [1], "float_val": [3]},
    ],
    ids=repr,
)
def test_every_form_of_a_scalar_is_a_scalar_in_order(ws, form):
    ws.write(scalar(0, 1), tensor("loss", "scalars", **form), scalar(0, 5))
    ws.reload()
    assert ws.rows("SELECT value, seq FROM scalars ORDER BY seq") == [(1, 0), (3, 1), (5, 2)]


def test_repeats_at_one_step_and_time_are_kept_in_order(ws):
    ws.write(*(scalar(7, 72 - n) for n in range(72)))
    ws.reload()
    assert ws.column("SELECT value FROM scalars ORDER BY seq") == list(range(72, 0, -1))


def test_first_metadata_survives_a_resume_and_a_new_file(ws):
    ws.write(logs.version(), tensor("loss", "scalars", 0, float_val=[1]))
    ws.reload()
    ws.append(tensor("loss", None, 1, float_val=[2]))
    ws.write(logs.version(2000), tensor("loss", None, 2, float_val=[3]), name=OTHER)
    ws.reload()
    assert ws.steps() == [0, 1, 2]
    assert logs.dump(ws.db) == ws.clean_import()


def test_metadata_of_a_skipped_kind_survives_a_resume(ws):
    ws.write(tensor("pic", "images", 0, "string", [3], string_val=[b"1", b"1", b"png"]))
    ws.reload(skip=["images"])
    ws.append(tensor("pic", None, 1, "string", [3], string_val=[b"1", b"1", b"png"]))
    ws.reload()
    assert ws.count("tensors") == ws.count("blobs") == 0


def test_nan_and_infinities_round_trip(ws):
    values = [math.nan, math.inf, 2, -math.inf, math.nan]
    ws.write(*(scalar(step, value) + scalar(step, math.nan, "nan") for step, value in enumerate(values)))
    ws.reload()
    assert ws.column("SELECT value FROM scalars WHERE tag = 'loss'") == [None, math.inf, 2, -math.inf, None]
    assert [row[2:] for row in ws.rows("SELECT * FROM scalar_summary ORDER BY tag")] == [
        ("loss", 5, 0, 4, None, 2, 2, 2, 2),
        ("nan", 5, 0, 4, None, None, None, None, None),
    ]


def test_extreme_steps_and_wall_times_are_exact(ws):
    points = [(-1, 0.0), (2**31, math.nan), (2**63 - 1, 1700000000.1234567), (-(2**63), -5.5)]
    ws.write(*(scalar(step, 1, wall_time=time) + logs.text("x", step, wall_time=time) for step, time in points))
    ws.reload()
    expected = [(step, None if math.isnan(time) else time) for step, time in points]
    for view in ("scalars", "texts"):
        assert ws.rows(f"SELECT step, wall_time FROM {view} ORDER BY seq") == expected


def test_one_tag_may_hold_two_kinds(ws):
    ws.write(logs.histogram(tag="x"), logs.image(b"png", tag="x"))
    ws.reload()
    assert ws.rows("SELECT tag, count, min, max, buckets, seq FROM histograms") == [
        ("x", 7, -1, 2.5, "[[-1,0,1],[0,0.1,2],[0.1,2.5,4]]", 0)
    ]
    assert ws.rows("SELECT tag, plugin, position, data, seq FROM blobs") == [("x", "images", 0, b"png", 0)]


def test_histogram_json_stays_valid(ws):
    ws.write(tensor("h", "histograms", dtype="double", shape=[1, 3], double_val=[-math.inf, math.nan, 1e300]))
    ws.reload()
    [(buckets, valid)] = ws.rows("SELECT buckets, json_valid(buckets) FROM histograms")
    assert valid and json.loads(buckets, parse_constant=pytest.fail) == [[-math.inf, None, 1e300]]


def test_unknown_plugins_and_odd_shapes_are_tensors(ws):
    ws.write(
        tensor("a", "mystery", dtype="int16", shape=[2, 2], int_val=[1, -2]),
        tensor("b", None, float_val=[1.5]),
        tensor("c", "scalars", shape=[2], float_val=[1, 2]),
        tensor("d", "mystery", dtype="string", shape=[3], string_val=[b"x", b"\xff"]),
        scalar(1),
    )
    ws.reload()
    assert ws.rows("SELECT tag, plugin, dtype, shape, data FROM tensors ORDER BY tag") == [
        ("a", "mystery", "int16", "[2, 2]", struct.pack("<4h", 1, -2, -2, -2)),
        ("b", "", "float32", "[]", struct.pack("<f", 1.5)),
        ("c", "scalars", "float32", "[2]", struct.pack("<2f", 1, 2)),
        ("d", "mystery", "string", "[3]", rb'["x","\\xff","\\xff"]'),
    ]
    assert ws.steps() == [1]


def test_a_tag_that_is_not_utf8_is_kept_and_escaped(ws):
    events = [value_event("QQ", simple_value=1), value_event("QQ", image={"encoded_image_string": b"png"})]
    ws.write(*(record(event.SerializeToString().replace(b"QQ", b"a\xff")) for event in events), scalar(1, tag=r"a\xff"))
    ws.reload()
    assert ws.column("SELECT tag FROM scalars ORDER BY step") == [r"a\xff", r"a\x5cxff"]
    assert ws.column("SELECT tag FROM blobs") == [r"a\xff"]


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"a"])).map(b"".join))
def test_escaping_is_reversible(raw):
    assert names.unescape(names.escape(raw)) == raw


def test_an_empty_tag_falls_back_to_the_node_name(ws):
    ws.write(record(value_event("", node_name="node", simple_value=1)))
    ws.reload()
    assert ws.column("SELECT tag FROM scalars") == ["node"]


def test_text_tables_are_json_and_packed_strings_are_read(ws):
    ws.write(
        tensor("table", "text", dtype="string", shape=[2, 2], string_val=[b"a", b"b", b"c", "é".encode()]),
        tensor("packed", "text", dtype="string", shape=[2], tensor_content=b"\1\2abc"),
    )
    ws.reload()
    assert ws.column("SELECT text FROM texts ORDER BY tag") == ['["a", "bc"]', '[["a", "b"], ["c", "é"]]']


def test_each_hparam_has_its_own_type_and_the_newest_wins(ws):
    ws.write(logs.hparams({"a": 5, "old": 1}), logs.hparams({"a": 1}, 2000), run="one")
    ws.write(logs.hparams({"a": "None", "b": True}), run="two")
    ws.reload()
    assert ws.rows("SELECT run, name, value, type FROM hparams ORDER BY run, name") == [
        ("one", "a", 1, "number"),
        ("two", "a", "None", "string"),
        ("two", "b", 1, "bool"),
    ]


def test_graphs_run_metadata_and_session_logs_are_kept(ws):
    ws.write(
        logs.graph(b"\xffgraph"),
        record(Event(meta_graph_def=b"meta")),
        record(Event(step=3, tagged_run_metadata={"tag": "step3", "run_metadata": b"trace"})),
        record(Event(step=4, session_log={"status": "CHECKPOINT", "checkpoint_path": "model-4"})),
    )
    ws.reload()
    assert ws.rows("SELECT tag, plugin, data FROM blobs ORDER BY tag") == [
        ("__run_graph__", "graphs", b"\xffgraph"),
        ("__run_meta_graph__", "meta_graphs", b"meta"),
        ("step3", "graph_tagged_run_metadata", b"trace"),
    ]
    assert ws.rows("SELECT step, status, checkpoint_path FROM session_logs") == [(4, "CHECKPOINT", "model-4")]


def test_equal_blobs_are_stored_once_and_equal_checksums_fool_nothing(ws):
    first = bytes(12)
    twin = bytes.fromhex("f176ec0501") + bytes(7)  # CRC-32C's own polynomial
    assert logs.checksum(first) == logs.checksum(twin)
    ws.write(logs.image(first, 0), logs.image(twin, 1), logs.image(first, 2))
    ws.reload()
    assert ws.column("SELECT data FROM blobs ORDER BY step") == [first, twin, first]
    assert ws.count("_blobs WHERE length(data) = 12") == 2


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (tensor("big", "scalars", shape=[10**6, 10**6], float_val=[1]), "too-large"),
        (tensor("big", "text", dtype="string", shape=[10**12]), "too-large"),
        (logs.header(2**60), "too-large"),
        (tensor("short", "scalars", tensor_content=b"12"), "bad-value"),
        (tensor("negative", shape=[-1]), "bad-value"),
        (record(b"\xff\xff"), "bad-proto"),
    ],
    ids=["numbers", "strings", "header", "short", "negative", "proto"],
)
def test_a_bad_record_is_reported_with_no_large_allocation(ws, bad, kind):
    ws.write(scalar(1), bad, scalar(2))
    tracemalloc.start()
    try:
        ws.reload()
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert ws.steps() == [1, 2]
    assert ws.problems() == [(FILE, len(scalar(1)), kind)]
