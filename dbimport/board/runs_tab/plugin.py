"""The tab as a plugin of TensorBoard's. Its routes serve its own page, and are no promise to other programs."""

import contextlib
import functools
import json
import logging
import mimetypes
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import cachetools
from tensorboard import plugin_util
from tensorboard.backend import http_util
from tensorboard.errors import PublicError
from tensorboard.plugins import base_plugin
from werkzeug.wrappers import Request, Response
from werkzeug.wsgi import wrap_file

from dbimport.board import lanes
from dbimport.board.mending import RUNS_TAB
from dbimport.board.naming import Naming, Scope
from dbimport.board.runs_tab import charts, tables
from dbimport.board.runs_tab.page import ConflictError, Page
from dbimport.board.runs_tab.permissions import Permissions
from dbimport.board.runs_tab.tables import Json
from dbimport.board.runs_tab.views import View
from dbimport.errors import DbImportError, SqliteCode, UsageError, explain, sqlite_code
from dbimport.export import formats
from dbimport.store.read import snapshot

logger = logging.getLogger(__name__)

_ANSWER_BYTES = 32_000_000


class Cache:
    """It is replaced and never cleared, so a thread that still reads an older snapshot cannot spoil a newer cache."""

    def __init__(self, revisions: tuple[int, ...], facts: dict[object, Any], naming: Naming) -> None:
        self.revisions = revisions
        self.facts = facts  # for Snapshot.share: the runs and their settings
        self.naming = naming
        self._answers: cachetools.LRUCache[object, bytes] = cachetools.LRUCache(_ANSWER_BYTES, getsizeof=len)
        self._lock = threading.Lock()

    def get(self, key: object) -> bytes | None:
        with self._lock:
            return self._answers.get(key)

    def put(self, key: object, answer: bytes) -> None:
        if len(answer) <= _ANSWER_BYTES:
            with self._lock:
                self._answers[key] = answer


_Handler = Callable[[Request], Response]

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Loader(base_plugin.TBLoader):  # type: ignore[misc]
    def __init__(self, db: str, scope: Scope, permissions: Permissions) -> None:
        self._plugin = RunsPlugin(db, scope, permissions)

    def load(self, _context: Any) -> "RunsPlugin":
        return self._plugin


class RunsPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = RUNS_TAB

    def __init__(self, db: str, scope: Scope, permissions: Permissions) -> None:
        self._db = db
        self._scope = scope
        self._permissions = permissions
        self._cache: Cache | None = None

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(es_module_path="/static/main.js", tab_name="Runs")

    def get_plugin_apps(self) -> dict[str, Any]:
        questions: dict[str, Callable[[Page, View], Json]] = {
            "/names": tables.names,
            "/table": tables.table,
            "/findings": tables.findings,
            "/diff": tables.diff,
            "/details": tables.details,
            "/kind": charts.kind,
            "/tags": charts.tag_names,
            "/chart": charts.chart,
        }
        handlers: dict[str, _Handler] = {route: functools.partial(self._ask, each) for route, each in questions.items()}
        handlers |= {"/state": self._state, "/download": self._download, "/annotate": self._annotate}
        for file in Path(__file__).with_name("static").iterdir():
            handlers[f"/static/{file.name}"] = functools.partial(_serve_file, file)
        return {route: Request.application(_with_errors_as_json(handler)) for route, handler in handlers.items()}

    @contextlib.contextmanager
    def _page(self, request: Request) -> Iterator[tuple[Page, Cache]]:
        with snapshot.take(self._db) as state:
            state.remarks.log_nothing()
            cache = self._cache  # read once, since another thread may replace it
            revisions = state.revisions()
            if cache is None or cache.revisions != revisions:
                facts: dict[object, Any] = {}
                state.share(facts)
                cache = self._cache = Cache(revisions, facts, self._scope.naming(state, with_hidden=True))
            state.share(cache.facts)
            yield Page(self._db, state, cache.naming.runs(plugin_util.experiment_id(request.environ))), cache

    def _ask(self, question: Callable[[Page, View], Json], request: Request) -> Response:
        view = _view_of(request)
        key = (request.path, plugin_util.experiment_id(request.environ), view.key)
        with self._page(request) as (page, cache):
            answer = cache.get(key)
            if answer is None:
                answer = _encoded(question(page, view) | {"warnings": page.state.remarks.warnings})
                cache.put(key, answer)
        return _respond(answer)

    def _state(self, request: Request) -> Response:
        """The page polls this, and asks for the rest again when the revision has changed."""
        with snapshot.take(self._db) as state:
            revision = ",".join(map(str, state.revisions()))
        found = {"revision": revision, "no_edits": self._permissions.why_not(request), "hidden": self._scope.hidden}
        return _respond(_encoded(found))

    def _download(self, request: Request) -> Response:
        """It goes through a temporary file, so that a slow client holds neither a thread nor a snapshot."""
        lanes.move_to(lanes.Lane.BULK)
        view = _view_of(request)
        is_table = view.flag("table")
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile())
            with self._page(request) as (page, _):
                answer = tables.as_shown(page, view) if is_table else charts.points(page, view)
                formats.write(answer, file, "csv")
            on_failure.pop_all()
        headers = _HEADERS | {
            "Content-Length": str(file.tell()),
            "Content-Disposition": f"attachment; filename={'runs' if is_table else 'scalars'}.csv",
        }
        file.seek(0)
        return Response(wrap_file(request.environ, file), mimetype="text/csv", headers=headers)

    def _annotate(self, request: Request) -> Response:
        if refusal := self._permissions.why_not_this_edit(request):
            return _respond(_encoded({"error": refusal}), 403)
        view = _view_of(request)
        with self._page(request) as (page, _):
            chosen = page.within(page.named(view.texts("runs")))
        chosen.expected_notes = view.field("expected_notes", dict) or {}
        changed = chosen.annotate(
            label=view.texts("label"), unlabel=view.texts("unlabel"), note=view.field("note", str)
        )
        return _respond(_encoded({"changed": len(changed)}))


def _view_of(request: Request) -> View:
    """A download is a form, so that the browser saves it as it arrives."""
    request.max_form_memory_size = None  # a view may name thousands of runs and tags
    return View(request.get_data() if request.is_json else request.values.get("view", ""))


def _encoded(answer: Json) -> bytes:
    return json.dumps(answer, separators=(",", ":"), allow_nan=False).encode()


def _respond(body: bytes, status: int = 200) -> Response:
    return Response(body, status, _HEADERS, mimetype="application/json")


def _with_errors_as_json(handler: _Handler) -> _Handler:
    """`position` is where in the condition the fault lies, if it does."""

    def handle(request: Request) -> Response:
        try:
            return handler(request)
        except (DbImportError, sqlite3.Error, OSError) as error:
            return _failure(request, explain(error), _status(error), getattr(error, "position", None))
        except PublicError:
            raise  # which TensorBoard answers
        except Exception as error:
            logger.exception("The Runs tab failed to answer %s.", request.path)
            return _failure(request, f"The server failed, and its log has the details: {error!r}", 500)

    return handle


def _failure(request: Request, cause: str, status: int, position: int | None = None) -> Response:
    """The page reads a failed download from a frame, in which each browser shows JSON its own way."""
    if request.path.endswith("/download"):
        return Response(cause, status, _HEADERS, mimetype="text/plain")
    return _respond(_encoded({"error": cause, "position": position}), status)


def _status(error: Exception) -> int:
    if isinstance(error, UsageError):
        return HTTPStatus.CONFLICT if isinstance(error, ConflictError) else HTTPStatus.BAD_REQUEST
    return HTTPStatus.LOCKED if sqlite_code(error) == SqliteCode.BUSY else HTTPStatus.SERVICE_UNAVAILABLE


def _serve_file(file: Path, request: Request) -> Response:
    mime_type, _ = mimetypes.guess_type(file.name)
    response: Response = http_util.Respond(request, file.read_bytes(), mime_type)
    return response
