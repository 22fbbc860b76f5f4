"""Has the tags of one Custom Scalars chart sampled together.

A margin chart pairs the points of its value, lower and upper tags by their places in the answer. The plugin gets one
request for a chart and run, but reads its tags one by one, so the choice of points is kept with the request.
"""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from tensorboard.data import provider
from werkzeug.wrappers import Request

from dbimport.board import lookup, points
from dbimport.board.lanes import WsgiApp
from dbimport.board.lookup import Query, Series
from dbimport.board.naming import Naming
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.scalars import sampling

_ROUTE = "/data/plugin/custom_scalars/scalars"


class Chart:
    """One run's part of a chart, for the length of a request."""

    def __init__(self, tag_regex: str) -> None:
        self._tag_regex = tag_regex  # the plugin reads nothing unless it is valid
        self._positions: dict[int, list[int]] | None = None  # by tag id

    def choose_points(self, state: Snapshot, naming: Naming, query: Query, limit: int) -> None:
        """`query` is for one of the chart's tags. Only the first call chooses."""
        if self._positions is not None:
            return
        whole_run = query._replace(run_tag_filter=provider.RunTagFilter(runs=query.run_tag_filter.runs))
        found = lookup.find(state, naming, whole_run, described=False)
        tag_ids = [each.row.tag_id for each in found if re.match(self._tag_regex, each.row.tag)]
        self._positions = sampling.shared_positions(found[0].connection, tag_ids, limit) if tag_ids else {}

    def read(self, each: Series, limit: int) -> list[Any]:
        return points.scalars(each, limit, (self._positions or {}).get(each.row.tag_id))


current: ContextVar[Chart | None] = ContextVar("custom_chart", default=None)
"""The chart that this thread is answering for, if any."""


class MarkCharts:
    """Sets `current` for the provider. It must run on the thread that builds the answer."""

    def __init__(self, app: WsgiApp) -> None:
        self._app = app

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        token = current.set(Chart(request.args.get("tag", "")) if request.path.endswith(_ROUTE) else None)
        try:
            return self._app(environ, start_response)
        finally:
            current.reset(token)
