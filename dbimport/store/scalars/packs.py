"""A pack is up to 16 points in one row of _packs, which plain SQL unpacks. This is the reference for the kernel's.

Wall times are `(base + offset) / divisor`, with an offset for each slot. The divisor is a power of two that makes them
whole, so no bit is lost, and SQLite stores small integers in few bytes. Where no divisor will do it is 1, the base is 0
and the offsets are the numbers themselves, as NaN and the infinities always are. So too for values, but with no base:
it would save few bytes, and cost a query over all of them a twelfth of its time.

Steps are `first_step + slot * stride`. Uneven ones are `first_step` plus a numeral of `stride` characters in `steps`.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from dbimport.events.columns import PACK_POINTS, ROW, SEGMENT
from dbimport.events.framing import Bytes

_SLOTS = range(PACK_POINTS)
COLUMNS = (
    *("first_step", "stride", "steps"),
    *("value_divisor", *(f"v{slot}" for slot in _SLOTS)),
    *("time_base", "time_divisor", *(f"t{slot}" for slot in _SLOTS)),
)

_VALUE_COLUMNS = 1 + PACK_POINTS
_COUNT = 4  # its place in a SEGMENT
_WIDEST_STEP = 20
_LIMIT = 2**62  # of a whole number, so that the difference of two fits in 64 bits
_LARGEST_DIVISOR = 2**1023
_SMALLEST_NORMAL = 2.0**-1022


def counts(segments: Bytes) -> Sequence[int]:
    """Of the points of packed SEGMENTs."""
    return memoryview(segments).cast("q")[_COUNT :: SEGMENT.size // 8]


def packed(rows: Bytes, segments: Bytes) -> Iterator[tuple[Any, ...]]:
    """`rows` are the ROWs of those SEGMENTs."""
    points = ROW.iter_unpack(rows)
    for count in counts(segments):
        for start in range(0, count, PACK_POINTS):
            steps, times, values = zip(*itertools.islice(points, min(PACK_POINTS, count - start)), strict=True)
            _, *of_values = _of_numbers(values, has_base=False)
            yield (*_of_steps(steps), *of_values, *_of_numbers(times, has_base=True))


def _of_steps(steps: Sequence[int]) -> tuple[int, int, str | None]:
    low = min(steps)
    span = max(steps) - low
    if span >= _LIMIT:
        return 0, _WIDEST_STEP, "".join(f"{step:0{_WIDEST_STEP}}" for step in steps)
    strides = {later - earlier for earlier, later in itertools.pairwise(steps)}
    if len(strides) <= 1:
        return steps[0], sum(strides), None
    width = len(str(span))
    return low, width, "".join(f"{step - low:0{width}}" for step in steps)


def _of_numbers(numbers: Sequence[float], has_base: bool) -> list[float]:
    """The base, the divisor and the offsets."""
    finite = list(filter(math.isfinite, numbers))
    divisor = max([number.as_integer_ratio()[1] for number in finite], default=1)
    sizes = list(filter(None, map(abs, finite))) or [1.0]
    unused = [0] * (PACK_POINTS - len(numbers))
    if divisor > _LARGEST_DIVISOR or min(sizes) < _SMALLEST_NORMAL or (any(finite) and max(sizes) * divisor >= _LIMIT):
        return [0, 1.0, *(number + 0.0 for number in numbers), *unused]  # as in a row, there is no negative zero
    base = int(numbers[0] * divisor) if has_base and math.isfinite(numbers[0]) else 0
    offsets = [int(number * divisor) - base if math.isfinite(number) else number for number in numbers]
    return [base, float(divisor), *offsets, *unused]


def unpacked(pack: Sequence[Any]) -> bytes:
    """A ROW for each slot, used or not."""
    first_step, stride, text, *numbers = pack
    if text is None:
        steps = [first_step + slot * stride for slot in _SLOTS]
    else:
        steps = [first_step + int(text[slot * stride : (slot + 1) * stride] or 0) for slot in _SLOTS]
    wrapped = [(step + 2**63) % 2**64 - 2**63 for step in steps]  # an unused slot's may not fit
    times = _numbers(*numbers[_VALUE_COLUMNS:])
    return b"".join(map(ROW.pack, wrapped, times, _numbers(0, *numbers[:_VALUE_COLUMNS])))


def _numbers(base: int, divisor: float, *offsets: float | None) -> list[float]:
    return [math.nan if offset is None else (base + offset) / divisor for offset in offsets]
