"""A header and a row a line, as a program writes them or as a spreadsheet saves them again."""

import csv
import itertools
import re
from collections.abc import Iterator

import numpy as np

from dbimport.common.arrays import Array
from dbimport.common.names import claim_name
from dbimport.metric_files import cells, formats, lines
from dbimport.metric_files.cells import Cells, Fault, Record
from dbimport.metric_files.formats import MetricFileError
from dbimport.metric_files.lines import Content, Lines, Position

_SEPARATORS = ",;\t"
_NO_VALUE = frozenset({"", "-", "na", "n/a", "none", "null"})
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_MANGLED_NUMBER = re.compile(r"[-+]?[0-9][0-9.,' ]*%?|#[A-Z/0]+[!?]?")  # the latter is a spreadsheet's error
_MOST_LINES_IN_A_ROW = 100
_MOST_TITLES = 5
_EMPTY = b"-nan"  # NumPy's parser takes no empty cell, and keeps the sign of a NaN


class Parser:
    closes_rows = False

    def __init__(self, content: Content) -> None:
        self._content = content
        self._header_line = 0
        self._separator = ","
        self._text_columns: set[str] = set()  # by the first row
        self.first_columns: list[str] = []
        for start in itertools.islice(lines.read(content, Position()), 1):
            steps = formats.of(content.name).steps
            at = next((at for at, line in enumerate(start.data[:_MOST_TITLES]) if _names_one_of(line, steps)), 0)
            self._header_line = start.numbers[at]
            self._read_header(start.data[at])
        for chunk in itertools.islice(self._chunks(Position()), 1):
            self._text_columns = set(self._record(self._with_rows_joined(chunk).data[0]).texts)

    def _read_header(self, header: bytes) -> None:
        if header == lines.TOO_LONG:
            raise MetricFileError(f"its header {cells.TOO_LONG}")
        if b"\0" in header or header.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise MetricFileError("it is not UTF-8 text; save it as CSV in UTF-8")
        self._separator = max(_SEPARATORS, key=lambda separator: header.count(separator.encode()))
        names = self._split(header)
        if names is None:
            raise MetricFileError("its header has a quote that is not closed")
        if names[1:] and all(self._number(name) is not None for name in names):
            raise MetricFileError("it begins with numbers, where a header should be. A line with # before it is none")
        if len(names) > cells.MAX_COLUMNS:
            raise MetricFileError(f"it {cells.TOO_WIDE}")
        taken: set[str] = set()
        self.first_columns = [name.strip() and claim_name(name.strip(), taken) for name in names]

    def cells(self, start: Position) -> Iterator[Cells]:
        for chunk in self._chunks(start):
            if grid := self._as_a_grid(chunk):
                yield grid
            else:
                yield from map(self._cell_by_cell, self._parted_at_an_open_row(self._with_rows_joined(chunk)))

    def _parted_at_an_open_row(self, chunk: Lines) -> list[Lines]:
        """In a file that is being written, a quote that the last lines leave open may yet close."""
        count = len(chunk.data)
        last_lines = range(count)[:-_MOST_LINES_IN_A_ROW:-1] if not self._content.is_settled else ()
        for at in itertools.takewhile(lambda at: not self._is_a_row(chunk.data[at]), last_lines):
            if chunk.data[at].count(b'"') % 2:
                whole = chunk.only(list(range(at)))._replace(end=chunk.offsets[at])
                rest = chunk.only([at])._replace(is_open=True)
                return [whole, rest] if at else [rest]
        return [chunk]

    def _chunks(self, start: Position) -> Iterator[Lines]:
        """Of the lines below the header."""
        for chunk in lines.read(self._content, start) if self.first_columns else ():
            if chunk.numbers[0] <= self._header_line:
                chunk = chunk.only([at for at, number in enumerate(chunk.numbers) if number > self._header_line])
            if chunk.data:
                yield chunk

    def _as_a_grid(self, chunk: Lines) -> Cells | None:
        """None unless every cell is a number or is empty. It gives what _cell_by_cell() does, several times as fast."""
        if chunk.data[0] == lines.TOO_LONG:
            return None
        grid = self._grid(chunk.data)
        has_gaps = grid is None
        if has_gaps and (filled := self._with_gaps_filled(chunk.data)):
            grid = self._grid(filled)
        if grid is None:
            return None
        rows, columns = np.nonzero(~(has_gaps & np.isnan(grid) & np.signbit(grid)))
        return Cells(chunk, self.first_columns, rows, columns, grid[rows, columns])

    def _grid(self, data: list[bytes]) -> Array | None:
        try:
            grid = np.loadtxt(data, delimiter=self._separator, comments=None, ndmin=2, encoding="ascii")
        except ValueError:
            return None
        return grid if grid.shape == (len(data), len(self.first_columns)) else None

    def _with_gaps_filled(self, data: list[bytes]) -> list[bytes]:
        """Nothing, if a gap could then not be told from a value."""
        text = b"\n".join([b"", *data, b""])
        if _EMPTY in text.lower():
            return []
        mark = self._separator.encode()
        for before, after in ((mark, mark), (mark, mark), (b"\n", mark), (mark, b"\n")):
            text = text.replace(before + after, before + _EMPTY + after)
        return text.split(b"\n")[1:-1]

    def _cell_by_cell(self, chunk: Lines) -> Cells:
        return Cells.of(chunk, list(map(self._record, chunk.data)))

    def _with_rows_joined(self, chunk: Lines) -> Lines:
        """A quote that a line leaves open takes in the next ones, if it closes and none is a row by itself."""
        data = list(chunk.data)
        continuations: set[int] = set()
        for first in (at for at, line in enumerate(data) if at not in continuations and line.count(b'"') % 2):
            for last in range(first + 1, min(first + _MOST_LINES_IN_A_ROW, len(data))):
                closes = data[last].count(b'"') % 2
                if not closes and self._is_a_row(data[last]):
                    break
                if closes and self._is_a_row(joined := b" ".join(data[first : last + 1])):
                    data[first] = joined
                    continuations.update(range(first + 1, last + 1))
                    break
        return chunk._replace(data=data).only([at for at in range(len(data)) if at not in continuations])

    def _is_a_row(self, line: bytes) -> bool:
        return len(self._split(line) or ()) == len(self.first_columns)

    def _split(self, line: bytes) -> list[str] | None:
        text = line.decode(errors="backslashreplace")
        try:
            return next(csv.reader([text], delimiter=self._separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return None

    def _record(self, line: bytes) -> Record:
        if line == lines.TOO_LONG:
            return Record.bad(cells.TOO_LONG)
        its_cells = self._split(line)
        if its_cells is None:
            return Record.bad("has a stray quote, a NUL or a cell of over 128 KiB")
        if len(its_cells) != len(self.first_columns):
            return Record.bad(f"has {len(its_cells)} cell(s), where the header has {len(self.first_columns)}")
        record = Record({}, {})
        faults = []
        for name, cell in zip(self.first_columns, map(str.strip, its_cells), strict=True):
            if not name or cell.lower() in _NO_VALUE:
                continue
            if (number := self._number(cell)) is not None:
                record.numbers[name] = number
            elif _MANGLED_NUMBER.fullmatch(cell):
                faults.append(Fault(f"has a number under {name!r} whose spelling is ambiguous or lost", name))
            else:
                record.texts[name] = cell
                faults += [] if name in self._text_columns else [Fault(f"has no number under {name!r}", name)]
        return record._replace(faults=tuple(faults))

    def _number(self, cell: str) -> float | None:
        """A comma is a decimal one, unless it may as well part thousands."""
        if "_" in cell or not cell.isascii() or (self._separator != ";" and _THOUSANDS.fullmatch(cell)):
            return None
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return None


def _names_one_of(line: bytes, names: tuple[str, ...]) -> bool:
    """Whether it is a header with such a column. What stands above that is a title, or a hint for a spreadsheet."""
    words = [word.strip(' "').lower() for word in re.split(f"[{_SEPARATORS}]", line.decode(errors="replace"))]
    return not set(names).isdisjoint(words) and not any(map(_MANGLED_NUMBER.fullmatch, words[1:2]))
