"""A JSON object a line. The names of nested objects are joined with slashes."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from dbimport.metric_files import cells, formats, lines
from dbimport.metric_files.cells import Cells, Record
from dbimport.metric_files.formats import MetricFileError
from dbimport.metric_files.lines import Content, Position
from dbimport.settings import literals

_TELLING_LINES = 3  # the first may hold a job's settings
_TELLING_BYTES = 4096
_NUMBER_AS_TEXT = re.compile(rf"{literals.NUMBER}|nan|-?inf(?:inity)?", re.IGNORECASE | re.ASCII)


class Parser:
    closes_rows = True

    def __init__(self, content: Content) -> None:
        self._content = content
        self._ignored = formats.of(content.name).ignored
        start = content.read(0, min(content.size, _TELLING_BYTES))
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise MetricFileError("it is not UTF-8 text")
        is_a_list = start.startswith(b"[")  # other programs' results, which may be one huge line
        first_object = start.partition(b"}")[0]
        if is_a_list and any(f'"{name}":'.encode() in first_object for name in formats.of(content.name).steps):
            raise MetricFileError("it is one JSON list, and not an object a line")
        found = (line for chunk in lines.read(content, Position()) for line in chunk.data)
        first = itertools.islice(found, 0 if is_a_list else _TELLING_LINES)
        self.first_columns = [name for line in first for name in self._record(line).numbers]

    def cells(self, start: Position) -> Iterator[Cells]:
        for chunk in lines.read(self._content, start):
            yield Cells.of(chunk, list(map(self._record, chunk.data)))

    def _record(self, line: bytes) -> Record:
        if line == lines.TOO_LONG:
            return Record.bad(cells.TOO_LONG)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(line, parse_int=float), dict):
                return record_of({name: value for name, value in found.items() if name not in self._ignored})
        return Record.bad("is not a JSON object")


def record_of(mapping: dict[str, Any]) -> Record:
    """Its numbers must all be floats."""
    record = Record({}, {})
    _add(record, "", mapping)
    return Record.bad(cells.TOO_WIDE) if len(record.numbers) > cells.MAX_COLUMNS else record


def _add(record: Record, prefix: str, nested: dict[str, Any]) -> None:
    for name, value in nested.items():
        if isinstance(value, float) or (isinstance(value, str) and _NUMBER_AS_TEXT.fullmatch(value)):
            record.numbers[prefix + name] = float(value)
        elif isinstance(value, str):
            record.texts[prefix + name] = value
        elif isinstance(value, dict):
            _add(record, f"{prefix}{name}/", value)
