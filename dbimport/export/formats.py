"""Writes answers as CSV, JSON or Parquet, a chunk at a time. Text from logs stays text in each."""

import itertools
import json
import math
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from dbimport import native
from dbimport.common import extras, names
from dbimport.common.arrays import Array
from dbimport.common.names import Path
from dbimport.events.histograms import json_number
from dbimport.export import outputs
from dbimport.tables import frames
from dbimport.tables.frames import Answer, Column, Frame, Labels

FORMATS = ("csv", "jsonl", "json", "parquet")

_CHUNK_CELLS = 100_000  # with more, malloc gives back the memory of each chunk, and must fault it in again
_CHUNK_OBJECT_ROWS = 1000  # text and histograms may be large
_PARQUET_CHUNKS = 15  # a row group should be large, and no Python object is made for its cells
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NEED_QUOTES = ',;"\t\r\n'
_NOT_FINITE = (math.nan, math.inf, -math.inf)
_NOTHING = np.empty(0, np.int32)


def write(answer: Answer, output: Path | IO[bytes], table_format: str, chunk_cells: int = _CHUNK_CELLS) -> None:
    """If it fails, a file that `output` names is as it was."""
    writers = {"csv": _write_csv, "jsonl": _write_jsonl, "json": _write_json, "parquet": _write_parquet}
    with outputs.opened(output) as file:
        writers[table_format](answer, file, _chunk_rows(answer, chunk_cells))


def rows(answer: Answer) -> Iterator[tuple[Any, ...]]:
    for frame in answer.frames(_chunk_rows(answer, _CHUNK_CELLS)):
        yield from zip(*map(frames.cells, frame.values()), strict=True)


def _chunk_rows(answer: Answer, chunk_cells: int) -> int:
    has_objects = any(isinstance(column, list) for column in answer.empty)
    return _CHUNK_OBJECT_ROWS if has_objects else max(1, chunk_cells // len(answer.header))


def _json_cell(cell: Any) -> str:
    """As in the histograms view, NaN is null and infinity is 9e999."""
    if isinstance(cell, float):
        return repr(cell) if math.isfinite(cell) else json_number(cell)
    if hasattr(cell, "tolist") or isinstance(cell, list):
        return f"[{','.join(map(_json_cell, frames.cells(cell)))}]"
    return json.dumps(cell, default=bytes.hex)


def _csv_cell(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, int | float):
        return repr(cell)
    if isinstance(cell, bytes):
        return _csv_text(cell.hex())
    return _csv_text(cell if isinstance(cell, str) else _json_cell(cell))


def _csv_text(text: str) -> str:
    if text.lstrip(" ").startswith(_FORMULA_STARTS):
        text = f"'{text}"  # or a spreadsheet would run it
    if text and not any(mark in text for mark in _NEED_QUOTES):
        return text
    return '"' + text.replace('"', '""') + '"'


def _csv_cell_for_terminal(cell: Any) -> str:
    return names.printable(_csv_cell(cell))


def _lines(frame: Frame, befores: list[str], after: str, spell_cell: Callable[[Any], str]) -> bytes:
    """`befores` has what precedes each column's cells, and `after` ends each row."""
    columns = tuple(text_column(*pair, spell_cell) for pair in zip(befores, frame.values(), strict=True))
    rows = max(len(columns[0].numbers), len(columns[0].codes))
    return spell(columns, after.encode(), rows)


def _write_csv(answer: Answer, file: IO[bytes], chunk_rows: int) -> None:
    spell_cell = _csv_cell_for_terminal if file.isatty() else _csv_cell
    for number, frame in enumerate(answer.frames(chunk_rows)):
        if not number:
            file.write(f"{','.join(map(spell_cell, frame))}\n".encode(errors="backslashreplace"))
        file.write(_lines(frame, ["", *[","] * (len(frame) - 1)], "\n", spell_cell))


def _json_objects(frame: Frame, after: str) -> bytes:
    keys = [f"{',' if number else '{'}{json.dumps(name)}:" for number, name in enumerate(frame)]
    return _lines(frame, keys, "}" + after, _json_cell)


def _write_jsonl(answer: Answer, file: IO[bytes], chunk_rows: int) -> None:
    for frame in answer.frames(chunk_rows):
        file.write(_json_objects(frame, "\n"))


def _write_json(answer: Answer, file: IO[bytes], chunk_rows: int) -> None:
    for number, frame in enumerate(answer.frames(chunk_rows)):
        file.write(b",\n" if number else b"[")
        file.write(_json_objects(frame, ",\n").removesuffix(b",\n"))
    file.write(b"]\n")


def _write_parquet(answer: Answer, file: IO[bytes], chunk_rows: int) -> None:
    parquet = extras.require("pyarrow.parquet", "parquet")
    # A table of runs has no labels, and its types are known only once all its rows are.
    group_rows = chunk_rows * _PARQUET_CHUNKS if answer.label_names else None
    tables = map(frames.to_arrow, answer.frames(group_rows))
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema, use_dictionary=[*answer.label_names, "step"]) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


class TextColumn(NamedTuple):
    """A cell is the text that its code stands for. With no codes, or a negative one, it is the repr of its number."""

    before: bytes  # each cell
    numbers: Array = _NOTHING  # int64 or float64, and contiguous
    are_whole: bool = False
    codes: Array = _NOTHING  # int32
    texts: tuple[bytes, ...] = ()


def text_column(before: str, column: Column | Labels, spell_cell: Callable[[Any], str]) -> TextColumn:
    """`spell_cell` must give repr for a finite number."""

    def texts(cells: Any) -> tuple[bytes, ...]:
        return tuple(spell_cell(cell).encode(errors="backslashreplace") for cell in cells)

    start = TextColumn(before.encode())
    if isinstance(column, Labels):
        return start._replace(codes=np.ascontiguousarray(column.codes, np.int32), texts=texts(column.names))
    if isinstance(column, list) or column.dtype not in (np.int64, np.float64):
        return start._replace(codes=np.arange(len(column), dtype=np.int32), texts=texts(frames.cells(column)))
    numbers = np.ascontiguousarray(column)
    start = start._replace(numbers=numbers, are_whole=column.dtype == np.int64)
    if not np.ma.is_masked(column) and np.isfinite(numbers).all():
        return start
    are_special = [np.ma.getmaskarray(column), np.isnan(numbers), numbers == math.inf, numbers == -math.inf]
    codes = np.select(are_special, list(range(len(are_special))), -1).astype(np.int32)
    return start._replace(codes=codes, texts=texts([None, *_NOT_FINITE]))


def python_spell(columns: tuple[TextColumn, ...], after: bytes, rows: int) -> bytes:
    """`after` ends each row."""
    parts: list[Any] = []
    for column in columns:
        cells = [repr(number).encode() for number in column.numbers.tolist()] or [b""] * rows
        for row, code in enumerate(column.codes.tolist()):
            if code >= 0:
                cells[row] = column.texts[code]
        parts += [itertools.repeat(column.before, rows), cells]
    return b"".join(itertools.chain.from_iterable(zip(*parts, itertools.repeat(after, rows), strict=True)))


spell: Callable[[tuple[TextColumn, ...], bytes, int], bytes] = native.kernel.spell if native.AVAILABLE else python_spell
