"""What a parser gives: the numbers in some lines, by row and column. rows.py makes points of them."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from dbimport.common.arrays import Array
from dbimport.metric_files import formats
from dbimport.metric_files.lines import Content, Lines, Position

BAD_LINE = "bad-line"
MAX_COLUMNS = 10_000
TOO_WIDE = f"has more columns than the limit of {MAX_COLUMNS:,}"
TOO_LONG = "is longer than the limit of 1 MiB"


class Fault(NamedTuple):
    """What is wrong with a line. It never quotes the line, which may hold a secret."""

    cause: str  # it follows "line 7"
    column: str | None = None  # None: the whole line is lost
    kind: str = BAD_LINE


class Record(NamedTuple):
    """One line, by column."""

    numbers: dict[str, float]
    texts: dict[str, str]
    faults: tuple[Fault, ...] = ()

    @classmethod
    def bad(cls, cause: str) -> "Record":
        return cls({}, {}, (Fault(cause),))


@dataclass
class Cells:
    """A row is an index into `lines`, and a column one into `names`. The cells are in the order of their rows."""

    lines: Lines
    names: list[str]
    rows: Array
    columns: Array
    values: Array
    texts: dict[int, dict[str, str]] = field(default_factory=dict)  # this and the next are by row
    faults: dict[int, tuple[Fault, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, lines: Lines, records: list[Record]) -> "Cells":
        numbering: dict[str, int] = {}
        columns = [numbering.setdefault(name, len(numbering)) for record in records for name in record.numbers]
        return cls(
            lines,
            list(numbering),
            np.repeat(np.arange(len(records)), [len(record.numbers) for record in records]),
            np.array(columns, np.int64),
            np.array([value for record in records for value in record.numbers.values()], np.float64),
            {row: record.texts for row, record in enumerate(records) if record.texts},
            {row: record.faults for row, record in enumerate(records) if record.faults},
        )


class Parser(Protocol):
    """Each format's module has a class of this name, which takes a Content. Both may raise MetricFileError."""

    first_columns: list[str]  # they tell whether the file has steps
    closes_rows: bool  # a row that was cut short cannot pass for a whole one

    def cells(self, start: Position) -> Iterator[Cells]:
        """`start` is the file's, or that of a row that it has given."""


def parser_for(content: Content) -> Parser:
    by_extension = "json_lines" if content.name.lower().endswith((".json", ".jsonl", ".ndjson")) else "csv_files"
    module = importlib.import_module(f"{__package__}.{formats.of(content.name).parser or by_extension}")
    parser: Parser = module.Parser(content)
    return parser
