"""What the page asks for. It sends one JSON object, of which each route reads the fields that it needs."""

import json
import math
from typing import TypeVar, cast, get_args

from dbimport.charts.lines import BandKind, Viewport
from dbimport.charts.panels import Design
from dbimport.common import names
from dbimport.errors import UsageError
from dbimport.runs.grouping import Grouping
from dbimport.series.curves import EVERYWHERE, Span
from dbimport.series.tracing import Tracing
from dbimport.store.scalars.reading import Landmark
from dbimport.tables.ranking import Metric

T = TypeVar("T")

_COLUMNS = range(100, 2001)


class View:
    """A field that is absent or null has its default. One of the wrong type raises UsageError."""

    def __init__(self, text: str | bytes) -> None:
        try:
            self._fields = json.loads(text or "{}")
            json.dumps(self._fields, ensure_ascii=False, allow_nan=False).encode()  # as stored names are, and finite
        except (ValueError, RecursionError) as error:
            raise UsageError(f"The request is not valid JSON: {error}.") from None
        if not isinstance(self._fields, dict):
            raise UsageError("The request is not a JSON object.")

    @property
    def key(self) -> str:
        return json.dumps(self._fields, sort_keys=True)

    def field(self, name: str, kind: type[T]) -> T | None:
        value = self._fields.get(name)
        if kind is float and type(value) is int and abs(value) < 2**64:
            value = float(value)
        if value is not None and type(value) is not kind:
            raise UsageError(f"The request's {name} is not a {kind.__name__}.")
        return value

    def texts(self, name: str) -> tuple[str, ...]:
        return names.globs(self.field(name, list))

    def flag(self, name: str) -> bool:
        return bool(self.field(name, bool))

    @property
    def where(self) -> str | None:
        return text if (text := self.field("where", str)) and text.strip() else None

    def metrics(self) -> list[Metric] | None:
        """Each is a pair such as ["min", "val/loss"]. None: the server chooses."""
        pairs = self.field("metrics", list)
        if pairs is None:
            return None
        for pair in pairs:
            if not (isinstance(pair, list) and len(pair) == 2 and pair[0] in get_args(Landmark)):
                raise UsageError('A metric is a pair such as ["min", "val/loss"].')
        return list(dict.fromkeys(Metric(which, *names.globs([tag])) for which, tag in pairs))

    def tracing(self) -> Tracing:
        return Tracing(self.field("x", str) or "step", self.field("smoothing", float) or 0.0)

    def design(self) -> Design:
        columns = min(max(self.field("columns", int) or 600, _COLUMNS[0]), _COLUMNS[-1])
        return Design(
            tracing=self.tracing(),
            grouping=Grouping(self.texts("group_by")),
            band=cast(BandKind, self.field("band", str) or "ci"),
            panel_by=self.texts("panel_by"),
            viewport=Viewport(columns, self.flag("log_x"), self._zoom()),
            has_envelopes=True,
        )

    def _zoom(self) -> Span:
        ends = self.field("zoom", list)
        if ends is None:
            return EVERYWHERE
        are_numbers = all(type(end) in (int, float) and abs(end) < 1e300 and math.isfinite(end) for end in ends)
        if len(ends) != 2 or not are_numbers or ends[0] >= ends[1]:
            raise UsageError("The zoom is a lower and a higher x.")
        return Span(float(ends[0]), float(ends[1]))
