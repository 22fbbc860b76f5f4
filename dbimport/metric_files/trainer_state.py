"""HF Trainer's state: one JSON document, which is written anew. Each entry of its `log_history` counts as a line."""

import json
from collections.abc import Iterator
from typing import Any

from dbimport.metric_files import json_lines
from dbimport.metric_files.cells import Cells, Record
from dbimport.metric_files.formats import MetricFileError
from dbimport.metric_files.lines import Content, Lines, Position

_MAX_BYTES = 256 << 20


class Parser:
    closes_rows = True

    def __init__(self, content: Content) -> None:
        if content.size > _MAX_BYTES:
            raise MetricFileError("it is over the limit of 256 MiB")
        self._size = content.size
        self._history = _history(content.read(0, content.size))
        self.first_columns = ["step"]

    def cells(self, start: Position) -> Iterator[Cells]:
        records = list(map(_record, self._history[start.line - 1 :]))
        numbers = list(range(start.line, start.line + len(records)))
        offsets = [(number - 1) * self._size // len(self._history) for number in numbers]  # as if they were alike
        if records:
            yield Cells.of(Lines([], offsets, numbers, self._size), records)


def _history(data: bytes) -> list[Any]:
    try:
        state = json.loads(data, parse_int=float)
    except (ValueError, RecursionError):
        raise MetricFileError("it is not valid JSON, or is still being written") from None
    if not isinstance(state, dict) or not isinstance(state.get("log_history"), list):
        raise MetricFileError("it has no log_history")
    return list(state["log_history"])


def _record(entry: Any) -> Record:
    if not isinstance(entry, dict):
        return Record.bad("of log_history is not an object")
    return json_lines.record_of({_tag(name): value for name, value in entry.items()})


def _tag(name: str) -> str:
    """As in the events that the Trainer would have written."""
    phase, underscore, rest = name.partition("_")
    if underscore and phase in ("eval", "test"):
        return f"{phase}/{rest}"
    return name if name == "step" else f"train/{name}"
