"""Makes a download hold every point. TensorBoard's plugins ask for the same sample as for a chart."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from werkzeug.wrappers import Request

from dbimport.board.lanes import WsgiApp

SCALARS_ROUTE = "/data/plugin/scalars/scalars"
_CUSTOM_SCALARS_ROUTE = "/data/plugin/custom_scalars/download_data"

in_progress = ContextVar("download_in_progress", default=False)
"""Whether the request that this thread is answering is a download."""


class MarkDownloads:
    """Sets `in_progress` for the provider. It must run on the thread that builds the answer."""

    def __init__(self, app: WsgiApp) -> None:
        self._app = app

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        token = in_progress.set(_is_download(Request(environ)))
        try:
            return self._app(environ, start_response)
        finally:
            in_progress.reset(token)


def _is_download(request: Request) -> bool:
    """Charts use other routes, so only links lead to these."""
    return request.path.endswith((SCALARS_ROUTE, _CUSTOM_SCALARS_ROUTE))
