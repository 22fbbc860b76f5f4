"""Mends what TensorBoard's stock plugins tell their own pages, where a page would mislead, freeze or stay blank."""

import io
import json
import math
import textwrap
from collections.abc import Callable, Iterable
from typing import Any
from xml.sax.saxutils import escape

from werkzeug.wrappers import Request, Response

from dbimport.board.lanes import WsgiApp
from dbimport.common.names import printable

RUNS_TAB = "dbimport_runs"

_MANY_RUNS = 500  # the Time Series dashboard draws a line for each, and takes seconds for more
_ALL_TRIALS = 2**31 - 1
# The plots of HParams drop a trial that has "NaN" or no value in a column. With these, its line goes as far as it can.
_NOT_A_NUMBER = "nan"
_NO_VALUE = "-"
_IMAGE_ROUTES = ("/plugin/images/individualImage", "/plugin/timeseries/imageData")
_CHARACTERS_IN_A_LINE = 44


class Mending:
    def __init__(self, app: WsgiApp, count_runs: Callable[[dict[str, Any]], int]) -> None:
        self._app = app
        self._count_runs = count_runs

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        if request.path.endswith("/data/plugins_listing"):
            return self._plugins(environ)(environ, start_response)
        if request.path.endswith("/plugin/hparams/session_groups"):
            return self._trials(request)(environ, start_response)
        if request.path.endswith(_IMAGE_ROUTES) and request.headers.get("Accept", "").startswith("image/"):
            return self._image(environ)(environ, start_response)
        return self._app(environ, start_response)

    def _ask(self, environ: dict[str, Any]) -> Response:
        return Response.from_app(self._app, environ | {"HTTP_ACCEPT_ENCODING": "identity"}, buffered=True)

    def _plugins(self, environ: dict[str, Any]) -> Response:
        """The page opens on the first."""
        response = self._ask(environ)
        if response.json and self._count_runs(environ) > _MANY_RUNS:
            response.set_data(json.dumps({RUNS_TAB: None} | response.json))
        return response

    def _trials(self, request: Request) -> Response:
        """The plugin's sort takes NaN for a number, which leaves the other trials out of order too."""
        text = request.get_data() if request.method == "POST" else request.args.get("request", "").encode()
        try:
            asked = json.loads(text)
            metrics = [column for column in asked.get("colParams", []) if "metric" in column]
            start = int(asked.get("startIndex", 0))
            wanted = slice(start, start + int(asked.get("sliceSize", 0)))
        except (ValueError, TypeError, AttributeError):
            return self._ask(_posting(request.environ, text))  # which names the fault
        first_sorted = next((column for column in asked.get("colParams", []) if "order" in column), None)
        sorted_by = first_sorted if first_sorted in metrics else None
        if sorted_by:
            text = json.dumps(asked | {"startIndex": 0, "sliceSize": _ALL_TRIALS}).encode()
        response = self._ask(_posting(request.environ, text))
        if not (metrics and (answer := response.json)):
            return response
        if sorted_by:
            answer["sessionGroups"] = sorted(answer["sessionGroups"], key=lambda trial: _rank(trial, sorted_by))[wanted]
        for trial in answer["sessionGroups"]:
            _fill(trial, [column["metric"] for column in metrics if column.get("includeInResult")])
        response.set_data(json.dumps(answer))
        return response

    def _image(self, environ: dict[str, Any]) -> Response:
        """A browser shows no error's text in place of a picture, so this is a picture of that text."""
        response = self._ask(environ)
        if response.status_code < 400:
            return response
        lines = textwrap.wrap(printable(response.get_data(as_text=True)), _CHARACTERS_IN_A_LINE)
        texts = "".join(f'<text x="8" y="{18 * at}">{escape(line)}</text>' for at, line in enumerate(lines, 1))
        size = f'width="330" height="{18 * len(lines) + 10}"'
        style = 'style="font: 13px sans-serif; background: #fef3d6"'
        picture = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{texts}</svg>'
        return Response(picture, headers={"Cache-Control": "no-store"}, mimetype="image/svg+xml")


def _posting(environ: dict[str, Any], body: bytes) -> dict[str, Any]:
    fresh = {name: value for name, value in environ.items() if name != "werkzeug.request"}
    return fresh | {"REQUEST_METHOD": "POST", "CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}


def _found(trial: dict[str, Any], metric: dict[str, str]) -> dict[str, Any] | None:
    name = {"group": "", "tag": ""} | metric
    return next((each for each in trial["metricValues"] if each["name"] == name), None)


def _rank(trial: dict[str, Any], column: dict[str, Any]) -> tuple[int, float]:
    """What is not finite comes last in both directions, and after it what is absent."""
    found = _found(trial, column["metric"])
    value = float(found["value"]) if found else math.nan
    if not math.isfinite(value):
        return 1 if found else 2, 0
    return 0, -value if column["order"] == "ORDER_DESC" else value


def _fill(trial: dict[str, Any], metrics: list[dict[str, str]]) -> None:
    for metric in metrics:
        found = _found(trial, metric)
        if found is None:
            trial["metricValues"].append({"name": metric, "value": _NO_VALUE})
        elif isinstance(found["value"], str):
            found["value"] = {"NaN": _NOT_A_NUMBER, "Infinity": "inf", "-Infinity": "-inf"}[found["value"]]
