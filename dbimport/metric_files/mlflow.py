"""MLflow's file store. Each metric has a file, whose lines hold a time in milliseconds, a value and a step."""

from collections.abc import Iterator

from dbimport.metric_files import lines
from dbimport.metric_files.cells import Cells, Record
from dbimport.metric_files.lines import Content, Position

_TAG = "/"  # it keeps a metric that is called `step` apart from the step: see rows.py


class Parser:
    closes_rows = False

    def __init__(self, content: Content) -> None:
        self._content = content
        self._column = _TAG + content.name.partition("/")[2]
        self.first_columns = ["step"]

    def cells(self, start: Position) -> Iterator[Cells]:
        for chunk in lines.read(self._content, start):
            yield Cells.of(chunk, list(map(self._record, chunk.data)))

    def _record(self, line: bytes) -> Record:
        """Early releases wrote no step. Later ones may add a dataset's name and digest."""
        try:
            milliseconds, value, *later = map(float, line.split()[:3])
        except ValueError:
            return Record.bad("is not a time, a value and a step")
        step = later[0] if later else 0.0
        return Record({"timestamp": milliseconds, "step": step, self._column: value}, {})
