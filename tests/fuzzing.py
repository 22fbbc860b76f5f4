"""Random events in arbitrary encodings, and the check that the kernel and the protobuf path agree on them.

scripts/fuzz runs this module under sanitizers: python -m tests.fuzzing SECONDS SEED
"""

import contextlib
import functools
import math
import random
import sqlite3
import struct
import sys
import time

from dbimport.events import columns, framing
from dbimport.events.decoder import Decoder
from dbimport.events.tags import TagBook
from dbimport.native import _kernel, extension
from dbimport.store import migrations, rows
from dbimport.store.scalars import layout, packs
from tests import logs

ODD_NUMBERS = [0.0, -0.0, 1.0, 0.1, 1e-14, 1e-300, 1e15, 1e15 - 0.5, 1e308, math.inf, -math.inf, math.nan]
TAGS = [b"a", b"b", b"loss/train", b"", b"\xff\xfe", "é".encode(), b"back\\xffslash"]


def number(rng, tame=False):
    if not tame and rng.random() < 0.2:
        return rng.choice(ODD_NUMBERS)
    return rng.choice(
        [
            rng.gauss(0, 1),
            float(rng.randrange(1000)),
            round(rng.random(), rng.randrange(1, 9)),
            2.0 ** rng.randrange(-50, 52),
            rng.uniform(-1, 1) * 10.0 ** rng.randrange(-15, 17),
        ]
    )


class Encoder:
    """Writes protos as no library would: fields shuffled, repeated, unknown, and with padded varints."""

    def __init__(self, rng):
        self.rng, self.oddness = rng, rng.choice([0, 0, 0.02, 0.15])

    def odd(self):
        return self.rng.random() < self.oddness

    def varint(self, value):
        value, out = value % 2**64, bytearray()
        while value >= 0x80 or (len(out) < 4 and self.odd()):
            out.append(value & 0x7F | 0x80)
            value >>= 7
        return bytes([*out, value])

    def field(self, number, value):
        if isinstance(value, int):
            return self.varint(number << 3) + self.varint(value)
        if isinstance(value, float):
            return self.varint(number << 3 | 1) + struct.pack("<d", value)
        return self.varint(number << 3 | 2) + self.varint(len(value)) + value

    def message(self, *fields):
        fields = [field for field in fields if not self.odd()]
        if fields and self.odd():
            fields.append(self.rng.choice(fields))
        if self.odd():
            fields.append(self.field(self.rng.randrange(1, 40), self.rng.choice([7, 0.5, b"", b"xy"])))
        if self.rng.random() < 0.3:
            self.rng.shuffle(fields)
        return b"".join(fields)

    def numbers(self, code, count):
        tame = self.rng.random() < 0.7
        values = [number(self.rng, tame) for _ in range(count)]
        return struct.pack(f"<{count}{code}", *(min(v, 3e38) if code == "f" and v < math.inf else v for v in values))

    def tensor(self, shape):
        rng, count = self.rng, math.prod(shape) + self.odd()
        dtype = rng.choice([1, 1, 2, 2, 2, 3, 7, 9, 19])
        dims = self.message(*(self.field(2, self.message(self.field(1, size))) for size in shape))
        if dtype in (1, 2):
            data = self.field(rng.choice([4, 4 + dtype]), self.numbers("fd"[dtype - 1], count))
        elif dtype == 7:
            data = b"".join(self.field(8, rng.choice(TAGS)) for _ in range(count))
        else:
            data = self.field(4, rng.randbytes(count * {3: 4, 9: 8, 19: 2}[dtype]))
        return self.message(self.field(1, dtype), self.field(2, dims), data)

    def histogram(self):
        rng, buckets = self.rng, self.rng.randrange(5)
        totals = [self.field(at, number(rng, tame=not self.odd())) for at in range(1, 6)]
        limits, counts = self.numbers("d", buckets + self.odd()), self.numbers("d", buckets)
        return self.message(*totals, self.field(6, limits), self.field(7, counts))

    def value(self):
        rng, plugin = self.rng, None
        form = rng.choice(["simple"] * 4 + ["scalar"] * 3 + ["histo", "buckets", "image", "other"])
        if form == "simple":
            body = self.varint(2 << 3 | 5) + self.numbers("f", 1)
        elif form == "histo":
            body = self.field(5, self.histogram())
        elif form == "image":
            body = self.field(4, self.message(self.field(1, 2), self.field(4, rng.randbytes(9))))
        else:
            shape = {"scalar": rng.choice([[], [], [1], [1, 1]]), "buckets": [rng.randrange(4), 3], "other": [2]}[form]
            plugin = {"scalar": b"scalars", "buckets": b"histograms", "other": b"text"}[form]
            body = self.field(8, self.tensor(shape))
        if self.odd():
            plugin = rng.choice([b"scalars", b"custom", b"images", b"hparams", b"\xff"])
        fields = [self.field(1, rng.choice(TAGS)), body]
        if plugin and rng.random() < 0.95:
            fields.append(self.field(9, self.message(self.field(1, self.field(1, plugin)), self.field(2, b"Name"))))
        return self.message(*fields)

    def event(self):
        rng = self.rng
        step = rng.choice([rng.randrange(100)] * 5 + [-1, 2**31, 2**63 - 1, -(2**63)])
        what = self.field(5, self.message(*(self.field(1, self.value()) for _ in range(rng.choice([1, 1, 1, 0, 3])))))
        if rng.random() < 0.08:
            others = [(3, b"brain.Event:2"), (3, b"\xff"), (4, b"graph"), (7, b"\x08\x01"), (7, b"\x08\x03")]
            what = self.field(*rng.choice(others))
        return self.message(self.field(1, number(rng)), self.field(2, step), what)


def damage(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 4, 999])] = rng.choice([b"", rng.randbytes(1), b"\xff" * 10, bytes(4)])
    return bytes(data)


def random_records(rng, damaged):
    """Damage goes both under the checksums, where it reaches the parsers, and over them."""
    encoder = Encoder(rng)
    payloads = [encoder.event() for _ in range(rng.choice([1, 1, 3, 20]))]
    data = b"".join(logs.record(damage(rng, p) if damaged and rng.random() < 0.4 else p) for p in payloads)
    return damage(rng, data) if damaged and rng.random() < 0.3 else data


def decode_all(data, use_kernel, check, max_records):
    """Everything that decoding yields, in a form that does not depend on the batches."""

    def plain(tag):
        return tag.name, tag.kind, tag.metadata

    decoder, at = Decoder(TagBook(), use_kernel=use_kernel), 0
    found = {key: [] for key in ("digests", "tags", "points", "items", "logs", "problems")}
    while (decoded := decoder.decode(data[at:], max_records, check)).size:
        found["digests"] += decoded.digests
        found["tags"] += map(plain, decoded.new_tags)
        found["points"] += [
            (plain(decoded.keys[key]), row) for key, _, *row in columns.POINT.iter_unpack(decoded.points)
        ]
        found["items"] += [(plain(item.tag), item[2:]) for item in decoded.items]
        found["logs"] += [(log, len(found["digests"])) for log in decoded.session_logs if log.status == 1]
        found["problems"] += [problem._replace(offset=problem.offset + at) for problem in decoded.problems]
        at += decoded.size
    return at, {key: repr(value) for key, value in found.items()}  # repr, so that NaN equals NaN


def check_decoders_agree(rng, damaged):
    data, check = random_records(rng, damaged), rng.choice(list(framing.Check))
    expected = decode_all(data, False, check, 1000)
    assert decode_all(data, True, check, rng.choice([1, 2, 1000])) == expected, data.hex()
    assert _kernel.crc32c(data) == _kernel.crc32c_portable(data) == logs.google_crc32c.value(data)


def check_columns_agree(rng):
    def points():
        steps = [rng.randrange(-9, 9) + rng.choice([0, 0, 2**50, -(2**53), 2**62]) for _ in range(rng.randrange(1, 9))]
        data = [(rng.randrange(3), 0, step, number(rng), number(rng)) for step in steps]
        return b"".join(columns.POINT.pack(*row) for row in data)

    def chunk():
        return points(), columns.pack_indexes(rng.sample(range(4), 3)), rng.randrange(2)

    chunks = tuple(chunk() for _ in range(rng.randrange(1, 4)))
    data, groups = columns.python_group(chunks, 5)
    assert _kernel.group(chunks, 5) == (data, groups)
    stretches = b"".join(
        columns.STRETCH.pack(at, rng.choice([0, 1020, 2047]), count, 2, at % 2)
        for at, count, *_ in columns.GROUP.iter_unpack(groups)
    )
    first_id = rng.choice([layout.PACKED + 16, -(2**46)])
    ours, theirs = (its(data, stretches, first_id) for its in (_kernel.segments, columns.python_segments))
    assert repr([*columns.SEGMENT.iter_unpack(ours)]) == repr([*columns.SEGMENT.iter_unpack(theirs)])
    stored = [tuple(None if cell != cell else cell for cell in row) for row in columns.ROW.iter_unpack(data)]
    assert _kernel.pack_rows(stored) == columns.python_pack_rows(stored) and _kernel.pack_rows([]) == b""


def random_rows(rng):
    steps = rng.choices([0, 7, -1, 2**53 + 1, 2**63 - 1, -(2**63)], k=rng.randrange(9))
    return b"".join(columns.ROW.pack(step, number(rng), number(rng)) for step in steps)


def in_memory():
    return sqlite3.connect(":memory:")


def check_inserts_agree(rng):
    """SQLite stores and returns the same through the kernel as without it."""
    cells = [None, True, -1, 2**63 - 1, -(2**63), "", "é\0🙂", b"", b"\0\xff", "x" * 999, number(rng), number(rng)]
    width, packed, stored = rng.randrange(1, 17), random_rows(rng) * rng.choice([1, 1, 1, 200]), []
    tuples = [tuple(rng.choices(cells, k=width)) for _ in range(rng.choice([0, 1, 5, 130]))]
    for fed in (True, False):
        with contextlib.closing(extension.open_with(in_memory) if fed else in_memory()) as db:
            assert rows.has_feed(db) == fed
            names = ", ".join(f"c{at}" for at in range(width))
            db.execute(f"CREATE TABLE tuples ({names})")
            db.execute("CREATE TABLE packed (a, b, c)")
            rows.insert(db, "tuples", names, tuples)
            rows.insert_packed(db, "packed", "a, b, c", columns.ROW, packed)
            db.execute("CREATE TABLE _points (step INTEGER, wall_time REAL, value REAL, id INTEGER PRIMARY KEY)")
            db.execute("INSERT INTO _points SELECT *, NULL FROM packed")
            tables = [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("tuples", "packed")]
            stored.append(repr([tables, layout.read_points(db, 2, 1500)]))
    assert stored[0] == stored[1]


def odd_points(rng):
    """Steps, times and values of one series, each column in a style of its own."""
    count = rng.choice([1, 2, 15, 16, 17, 33, rng.randrange(1, 70)])
    start = rng.choice([0, 0, -5, 10**9, 2**53, 2**63 - 200, -(2**63) + 200])
    steps = rng.choice(
        [
            lambda at: start + at * (1 if start < 0 else -2),
            lambda at: start,
            lambda at: start + rng.randrange(-99, 99),
            lambda at: at * 1000 + rng.randrange(3),
            lambda at: rng.choice([0, -1, 2**62, 2**62 - 1, 2**63 - 1, -(2**63)]),
            lambda at: rng.getrandbits(64) - 2**63,
        ]
    )

    def style():
        scale = 2.0 ** rng.randrange(-1074, 1023)
        return rng.choice(
            [
                lambda at: 1.7e9 + at * rng.random(),
                lambda at: struct.unpack("f", struct.pack("f", rng.gauss(0, 1)))[0],
                lambda at: rng.choice([0.0, 2.0**61, -(2.0**61), 2.0**62 - 1024, -(2.0**62), 1.0, 0.5]),
                lambda at: rng.choice([0.0, 5e-324, 2.0**-1022, 2.0**-1023]),
                lambda at: rng.random() * scale,
                lambda at: number(rng),
                lambda at: rng.choice([math.nan, math.inf, -math.inf, 3.0]),
                lambda at: struct.unpack("d", rng.randbytes(8))[0],
            ]
        )

    times, values = style(), style()
    return [(steps(at), times(at), values(at)) for at in range(count)]


@functools.cache
def databases():
    """One with the kernel, and one without."""
    both = extension.open_with(in_memory), in_memory()
    for db in both:
        db.execute("BEGIN")
        migrations.create(db, migrations.STEPS)
        db.commit()
    return both


_OWNERS_OF_SEGMENTS = (
    "INSERT INTO Experiments VALUES (1, 'e')",
    "INSERT INTO Runs (run_id, experiment_id, run_name) VALUES (1, 1, 'r')",
    "INSERT INTO _files (file_id, run_id, name, consumed, head_offset, head, tail, epoch, left_out, replaced, barred) "
    "VALUES (1, 1, 'f', 0, 0, x'', x'', 0, '', 0, 0)",
    "INSERT INTO Tags (tag_id, run_id, tag_name, display_name, plugin_name, plugin_data, description, data_class, kind)"
    " SELECT DISTINCT series_id, 1, series_id, '', '', x'', '', 0, 'scalar' FROM _segments",
    "INSERT INTO _series (series_id, tag_id, file_id, first_step, max_step, newest_wall_time, points, orphans, loose, "
    "max_parts) SELECT tag_id, tag_id, 1, 0, 0, 0, 0, 0, 0, 0 FROM Tags",
)


def check_packs_agree(rng):
    """The kernel and Python make the same packs, and they and plain SQL all read back every bit."""
    series = [odd_points(rng) for _ in range(rng.randrange(1, 4))]
    data = b"".join(columns.ROW.pack(*point) for points in series for point in points)
    stretches = b"".join(columns.STRETCH.pack(at, 1000, len(points), 0, 0) for at, points in enumerate(series))
    # SQLite has one zero and no NaN.
    expected = [(step, time + 0.0, value + 0.0) for points in series for step, time, value in points]
    stored = []
    for db in databases():
        layout.add_points(db, data, stretches)
        stored.append(repr(db.execute("SELECT * FROM _packs").fetchall()))
        ranges = db.execute("SELECT first_id, first_id + count FROM _segments ORDER BY first_id").fetchall()
        read = b"".join(layout.read_points(db, *ids) for ids in ranges)
        by_sql = "SELECT step, wall_time, value FROM _packed_points WHERE ? + pack_id * 16 + slot BETWEEN ? AND ? - 1"
        selected = columns.pack_rows([row for ids in ranges for row in db.execute(by_sql, (layout.PACKED, *ids))])
        for statement in _OWNERS_OF_SEGMENTS:
            db.execute(statement)
        shown = columns.pack_rows(db.execute("SELECT step, wall_time, value FROM scalars ORDER BY tag + 0, seq"))
        db.rollback()
        for packed in (read, selected, shown):
            assert repr([*columns.ROW.iter_unpack(packed)]) == repr(expected)
    assert stored[0] == stored[1]


def unpack_nonsense(rng):
    """A damaged file may hold anything in any column."""
    cells = [None, 0, -1, 20, 21, 2**63 - 1, -(2**63), 0.5, math.inf, 1e300, "", "-", "9" * 400, b"\xff" * 33]
    row = rng.choices(cells, k=len(packs.COLUMNS))
    (rows_read,) = databases()[0].execute(f"SELECT _dbimport_unpack({', '.join('?' * len(row))})", row).fetchone()
    assert len(rows_read) == columns.PACK_POINTS * columns.ROW.size


def main(seconds, seed):
    rng, deadline, cases = random.Random(seed), time.monotonic() + seconds, 0
    print(f"fuzzing {_kernel.__file__} for {seconds:g} s with seed {seed}", flush=True)
    while time.monotonic() < deadline:
        check_decoders_agree(rng, damaged=cases % 3 > 0)
        check_columns_agree(rng)
        check_packs_agree(rng)
        unpack_nonsense(rng)
        if cases % 10 == 0:
            check_inserts_agree(rng)
        payload = Encoder(rng).event()
        for _ in range(50):  # the kernel alone is far quicker than the comparison
            _kernel.scan(logs.record(damage(rng, payload)), 1, framing.Check.ALL)
        cases += 1
    print(f"no fault in {cases:,} compared cases and {cases * 50:,} more damaged records")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
