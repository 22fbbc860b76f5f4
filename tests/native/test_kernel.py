import random
import struct

import numpy as np
import pytest

from dbimport import native
from dbimport.events import columns, histograms
from dbimport.export import formats
from tests import logs

pytestmark = pytest.mark.skipif(not native.AVAILABLE, reason="the kernel is not built")


@pytest.mark.parametrize("damaged", [False, True])
def test_kernel_and_protobuf_agree(damaged):
    from tests import fuzzing

    rng = random.Random(damaged)
    for _ in range(2000):
        fuzzing.check_decoders_agree(rng, damaged)


def test_column_functions_agree():
    from tests import fuzzing

    rng = random.Random(0)
    for _ in range(1000):
        fuzzing.check_columns_agree(rng)


def test_kernel_decodes_the_hot_forms_itself():
    data = logs.version() + logs.scalar(1) + logs.tensor("t", "scalars", float_val=[1]) + logs.histogram()
    data += logs.tensor("h", "histograms", dtype="double", shape=[1, 3], tensor_content=struct.pack("<3d", 0, 1, 2))
    end, _, _, _, points, found, others = native.kernel.scan(data, 100, 2)
    assert (end, len(points) // columns.POINT.size, others) == (len(data), 2, [])
    assert [histogram[-1] for histogram in found] == ["[-1,[0,1],[0.1,2],[2.5,4]]", "[0,[1,2]]"]


def test_kernel_writes_numbers_as_python_does():
    rng = random.Random(0)
    numbers = [2.0**e * factor for e in range(-46, 49) for factor in (1, 1 + 2**-52, 1 - 2**-53)]
    numbers += [10.0**e for e in range(-14, 15)] + [
        rng.randrange(2**30) / 2 ** rng.randrange(30) for _ in range(30_000)
    ]
    numbers += [rng.choice([-1, 1]) * 10 ** rng.uniform(-13.9, 14.9) for _ in range(90_000)]
    numbers += [round(rng.random(), rng.randrange(1, 14)) for _ in range(30_000)]
    edges, counts = numbers[0::2], numbers[1::2]
    numbers = [number for bucket in zip(edges, edges[1:], counts, strict=False) for number in bucket]
    content = struct.pack(f"<{len(numbers)}d", *numbers)
    data = logs.tensor("h", "histograms", dtype="double", shape=[len(numbers) // 3, 3], tensor_content=content)
    written = native.kernel.scan(data, 1, 2)[5][0][-1]
    assert written.split(",") == histograms.from_buckets(numbers).data.split(",")
    assert [number for bucket in histograms.to_buckets(written) for number in bucket] == numbers


@pytest.mark.parametrize("size", [12287, 12288, 12289, 24583, 1_000_003])
def test_long_checksums_agree(size):
    data = random.Random(size).randbytes(size)
    assert native.kernel.crc32c(data) == native.kernel.crc32c_portable(data) == logs.google_crc32c.value(data)


@pytest.mark.parametrize(("key", "base"), [(1, 0), (0, 1), (0, 2**32 - 1)])
def test_group_refuses_a_point_without_a_group(key, base):
    with pytest.raises(IndexError):
        native.kernel.group(((columns.POINT.pack(key, 0, 0, 0, 0), columns.pack_indexes([0]), base),), 1)


@pytest.mark.parametrize(
    ("seq", "count", "first_id"), [(0, 2, 1), (0, -1, 1), (-1, 1, 1), (2**63 - 1, 1, 1), (0, 1, 2**63 - 1)]
)
def test_segments_refuses_a_stretch_that_is_out_of_range(seq, count, first_id):
    with pytest.raises(ValueError, match="out of range"):
        native.kernel.segments(columns.ROW.pack(0, 0, 0), columns.STRETCH.pack(1, seq, count, 0, 0), first_id)


def test_kernel_spells_tables_as_python_does():
    dice = np.random.default_rng(0)
    edges = [0.0, -0.0, 1.0, 1e15, 1e16, 999999999999999.9, 1e-4, 9e-5, 1e-14, 5e-324, np.nan, np.inf, -np.inf]
    any_bits = dice.integers(-(2**63), 2**63, 20_000).view(float)
    usual = dice.normal(size=20_000) * 10.0 ** dice.integers(-16, 17, 20_000)
    floats = np.concatenate([edges, any_bits, usual, usual.astype(np.float32), usual.round()])
    whole = np.resize(
        [0, -1, 10**8, 2**63 - 1, -(2**63), *dice.integers(-(2**63), 2**63, 99) >> np.arange(99) % 64], len(floats)
    )
    is_masked = dice.random(len(floats)) < 0.1
    given = [floats, whole, np.ma.MaskedArray(floats, is_masked), np.ma.MaskedArray(whole, is_masked), is_masked]
    columns = tuple(formats.text_column(",", column, repr) for column in given)
    expected = [
        "".join(f",{cell!r}" for cell in row) for row in zip(*(column.tolist() for column in given), strict=True)
    ]
    for spell in (native.kernel.spell, formats.python_spell):
        assert spell(columns, b"\n", len(floats)).decode().splitlines() == expected
    with pytest.raises(ValueError):
        native.kernel.spell(columns, b"", len(floats) + 1)
    with pytest.raises(IndexError):
        native.kernel.spell((formats.TextColumn(b"", codes=np.ones(1, np.int32), texts=(b"",)),), b"", 1)
