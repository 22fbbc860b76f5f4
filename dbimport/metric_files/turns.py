"""What it means when a metric file goes back to an earlier step, by the rows just before."""

from typing import NamedTuple

from dbimport import vocabulary

RECENT_ROWS = 8


class Row(NamedTuple):
    """One row, for a closer look."""

    step: int
    numbers: dict[str, float]
    texts: dict[str, str]


class Turn(NamedTuple):
    """A row that logs again what an earlier one did at a later step. With nothing changed, its job has restarted."""

    changed: list[str]  # the columns that say that it is another trial, fold or seed


def turn(row: Row, recent: list[Row], first: Row) -> Turn | None:
    """None if it only counts other steps than its neighbours, or while a counter such as `epoch` goes on."""
    with_its_tags = [each for each in recent if each.numbers.keys() == row.numbers.keys()]
    alike = [each for each in with_its_tags if each.texts == row.texts] or with_its_tags
    if not row.numbers or not alike or row.step >= alike[-1].step:
        return None
    before = alike[-1]
    counters = [name for name in row.numbers if vocabulary.unit_counted_by(name)]
    if any(row.numbers[name] > before.numbers[name] for name in counters):
        return None
    labels = [name for name in row.texts | before.texts if row.texts.get(name) != before.texts.get(name)]
    return Turn(
        labels + [name for name in row.numbers if name not in counters and _was_set_anew(name, row, alike, first)]
    )


def _was_set_anew(name: str, row: Row, alike: list[Row], first: Row) -> bool:
    """Whether a column stood still, and now has another value. A schedule has moved since the file's first row."""
    earlier = [each.numbers[name] for each in alike[-2:]]
    old = earlier[-1]
    new = row.numbers[name]
    if new == old or earlier[0] != old or vocabulary.higher_is_better(name) is not None:
        return False
    return (old.is_integer() and new.is_integer()) or (len(earlier) > 1 and first.numbers.get(name) == old)
