"""Answers as columns, in chunks of bounded size, and as pandas or Arrow has them. Those two load only if wanted."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from dbimport.common import extras
from dbimport.common.arrays import Array
from dbimport.common.names import claim_name
from dbimport.common.remarks import Remarks

# These have one type in every table, since Polars joins only columns of one type.
_KEYS = {"experiment", "run", "tag"}


class Labels(NamedTuple):
    """A column of names that come in long stretches."""

    names: list[str]
    codes: Array  # for each row, the index of its name

    def tolist(self) -> list[str]:
        return list(map(self.names.__getitem__, self.codes.tolist()))


Column = Array | list[Any]
"""A cell with no value, which is not the same as NaN, is None in a list and masked in an array."""

Frame = dict[str, Column | Labels]


class Piece(NamedTuple):
    """Rows that share their labels, such as their experiment, run and tag. It has at least one column."""

    labels: tuple[str, ...]
    columns: Sequence[Column]

    @property
    def rows(self) -> int:
        return len(self.columns[0])

    def sliced(self, rows: slice) -> "Piece":
        return Piece(self.labels, [column[rows] for column in self.columns])


class Answer(NamedTuple):
    """A table that is computed as it is read, and so can be read only once."""

    header: Sequence[str]  # of the labels, then of the columns
    empty: Sequence[Column]  # the columns with no rows, which gives their types
    pieces: Iterable[Piece]

    @property
    def label_names(self) -> Sequence[str]:
        return self.header[: len(self.header) - len(self.empty)]

    def as_answer(self) -> "Answer":
        return self

    def warning_if_empty(self, remarks: Remarks, what: str) -> "Answer":
        def pieces() -> Iterator[Piece]:
            rows = 0
            for piece in self.pieces:
                rows += piece.rows
                yield piece
            if not rows:
                remarks.warn(f"The selection has no {what}.")

        return self._replace(pieces=pieces())

    def frames(self, chunk_rows: int | None) -> Iterator[Frame]:
        """At least one frame. Each but the last has `chunk_rows` rows; None puts all in one."""
        waiting: list[Piece] = []
        waiting_rows = 0
        has_yielded = False
        for piece in self.pieces:
            while chunk_rows and waiting_rows + piece.rows >= chunk_rows:
                room = chunk_rows - waiting_rows
                yield self._join([*waiting, piece.sliced(slice(room))])
                has_yielded = True
                waiting = []
                waiting_rows = 0
                piece = piece.sliced(slice(room, None))
            if piece.rows:
                waiting.append(piece)
                waiting_rows += piece.rows
        if waiting or not has_yielded:
            yield self._join(waiting)

    def _join(self, pieces: list[Piece]) -> Frame:
        sizes = np.array([piece.rows for piece in pieces], np.int64)
        columns: list[Column | Labels] = []
        for at in range(len(self.label_names)):
            columns.append(_labels([piece.labels[at] for piece in pieces], sizes))
        for at, empty in enumerate(self.empty):
            columns.append(_concatenate(empty, [piece.columns[at] for piece in pieces]))
        taken: set[str] = set()
        return {claim_name(name, taken): column for name, column in zip(self.header, columns, strict=True)}


class Table(Protocol):
    """What a question gives."""

    def as_answer(self) -> Answer: ...


class Result(NamedTuple):
    table: Table
    remarks: Remarks  # a table that is computed as it is read may add to them until it ends


def _labels(names: list[str], repeats: Array) -> Labels:
    codes = {name: code for code, name in enumerate(sorted(set(names)))}
    stretches = np.array([codes[name] for name in names], np.int32)
    return Labels(list(codes), stretches.repeat(repeats))


def _concatenate(empty: Column, parts: list[Column]) -> Column:
    if isinstance(empty, list):
        return [cell for part in parts for cell in part]
    if isinstance(empty, np.ma.MaskedArray):
        return np.ma.concatenate([empty, *parts])  # type: ignore[no-any-return,no-untyped-call,unused-ignore]
    return np.concatenate([empty, *parts])


def of_rows(header: Sequence[str], batches: Iterable[Sequence[Sequence[Any]]]) -> Answer:
    """An answer without labels, from batches of rows of Python values."""
    pieces = (Piece((), [list(column) for column in zip(*rows, strict=True)]) for rows in batches if rows)
    return Answer(header, [[] for _ in header], pieces)


def of_columns(columns: dict[str, list[Any]]) -> Answer:
    """An answer without labels, from whole columns of Python values."""
    return Answer(list(columns), [[] for _ in columns], [Piece((), list(columns.values()))])


def typed(values: list[Any]) -> Array:
    """Settings as an array of one type, so that every chunk of an answer has that type. Mixed ones become text."""
    present = [value for value in values if value is not None]
    types = {type(value) for value in present}
    is_missing = [value is None for value in values]
    if types == {bool}:
        column = np.array([bool(value) for value in values])
    elif types == {int} and not any(is_missing) and max(map(abs, present)) < 2**63:
        column = np.array(values, np.int64)
    elif types <= {int, float}:
        column = np.array(values, float)
    else:
        return np.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], object)
    return np.ma.MaskedArray(column, mask=is_missing) if any(is_missing) else column


def cells(column: Column | Labels) -> list[Any]:
    return column if isinstance(column, list) else list(column.tolist())


def converter(arrow: bool) -> Callable[[Frame], Any]:
    """It raises at once if the library is not installed."""
    if arrow:
        extras.check("pyarrow", "parquet")
        return to_arrow
    extras.check("pandas", "pandas")
    return to_pandas


def to_pandas(frame: Frame) -> Any:
    pandas = extras.require("pandas", "pandas")

    def convert(column: Column | Labels) -> Any:
        if isinstance(column, Labels):
            return pandas.Categorical.from_codes(column.codes, column.names)
        if isinstance(column, np.ma.MaskedArray):
            if column.dtype.kind != "f":
                return pandas.Series(column.tolist(), dtype=object)
            return column.filled(np.nan)  # pandas' own sign for no value, which its statistics pass over
        return pandas.Series(column) if isinstance(column, list) else column

    return pandas.DataFrame({name: convert(column) for name, column in frame.items()}, copy=False)


def to_arrow(frame: Frame) -> Any:
    arrow = extras.require("pyarrow", "parquet")
    columns = {name: _arrow_column(arrow, column) for name, column in frame.items()}
    for name in _KEYS & columns.keys():
        if columns[name].type == arrow.string() or not len(columns[name]):
            columns[name] = columns[name].cast(arrow.string()).dictionary_encode()
    return arrow.table(columns)


def _arrow_column(arrow: Any, column: Column | Labels) -> Any:
    if isinstance(column, Labels):
        return arrow.DictionaryArray.from_arrays(column.codes, arrow.array(column.names, arrow.string()))
    if not isinstance(column, list):
        return arrow.array(column, arrow.string() if column.dtype == object else None)
    types = {type(cell) for cell in column if cell is not None}
    if types == {np.ndarray}:
        return arrow.array([buckets.tolist() for buckets in column], arrow.list_(arrow.list_(arrow.float64())))
    if len(types) > 1 and types != {int, float}:  # an Arrow column has one type
        return arrow.array([_as_text(cell) for cell in column])
    return arrow.array(column)


def _as_text(cell: Any) -> str | None:
    return cell if isinstance(cell, str | None) else json.dumps(cell, default=bytes.hex)
