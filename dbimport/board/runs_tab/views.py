"""What the page asks for. It sends one JSON object, of which each route reads the fields that it needs."""

import json
from typing import Any, TypeVar

from dbimport.charts.scales import LARGEST_LIMIT, Limits
from dbimport.common import names
from dbimport.errors import UsageError

T = TypeVar("T")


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

    @property
    def tracing(self) -> dict[str, Any]:
        """Keywords of any method of Database that reads curves."""
        return {
            "x": self.field("x", str) or "step",
            "smoothing": self.field("smoothing", float) or 0.0,
            "repeats": self.field("repeats", str) or None,
        }

    @property
    def figure(self) -> dict[str, Any]:
        """Keywords of Database.plot. A chart, its download and its command all come from these."""
        return self.tracing | {
            "group_by": self.texts("group_by"),
            "panel_by": self.texts("panel_by"),
            "band": self.field("band", str) or "ci",
            "log": self.flag("log_y"),
            "log_x": self.flag("log_x"),
            "xlim": self._limits("zoom", self.flag("log_x")),
            "ylim": self._limits("zoom_y", self.flag("log_y")),
        }

    def _limits(self, name: str, is_log: bool) -> Limits:
        """A limit that the axis cannot have, such as 0 once it is logarithmic, is left open."""
        ends = self.field(name, list) or [None, None]
        if len(ends) != 2 or not all(type(end) in (int, float, type(None)) for end in ends):
            raise UsageError("A zoom is a lower and a higher limit.")
        return tuple(float(end) if end is not None and _is_possible(end, is_log) else None for end in ends)


def _is_possible(limit: float, is_log: bool) -> bool:
    return (limit > 0 or not is_log) and (limit == 0 or 1 / LARGEST_LIMIT <= abs(limit) <= LARGEST_LIMIT)
