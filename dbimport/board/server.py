"""Runs the installed TensorBoard, through its public names, over a SqliteDataProvider.

Whatever imports TensorBoard is imported inside a function, because `configure` must first say whether TensorBoard may
load TensorFlow.
"""

import logging
import mimetypes
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from dbimport.common.names import absolute
from dbimport.common.remarks import counted
from dbimport.errors import DbImportError, MissingExtraError, UsageError

logger = logging.getLogger(__name__)

# Windows may have them wrong.
_MIME_TYPES = {".js": "text/javascript", ".css": "text/css", ".woff2": "font/woff2", ".html": "text/html"}
_STAND_INS = {"pkg_resources": "setuptools<81", "imghdr": "standard-imghdr", "six": "six"}


class Shown(NamedTuple):
    """Which runs to serve, as SqliteDataProvider takes it."""

    runs: Sequence[str]
    where: str | None
    hidden: bool


def configure(db: str, logdir: str | None, flags: Sequence[str], with_tensorflow: bool) -> Any:
    """Loads TensorBoard. `logdir` is for the plugins that read files themselves, and `flags` are TensorBoard's."""
    if not with_tensorflow:
        # TensorBoard loads TensorFlow if that is installed, unless it finds this module.
        sys.modules.setdefault("tensorboard.compat.notf", types.ModuleType("notf"))
    try:
        from tensorboard import program
        from tensorboard.plugins.base_plugin import FlagsError

        board = program.TensorBoard()
    except ImportError as error:
        raise MissingExtraError(_cannot_start(error)) from error
    try:
        board.configure(["", f"--logdir={logdir}" if logdir else f"--db={db}", *flags])
    except FlagsError as error:
        raise UsageError(str(error)) from error
    return board


def _cannot_start(error: ImportError) -> str:
    """Releases before 2.21 import modules that setuptools and Python have since dropped."""
    remedy = _STAND_INS.get(error.name or "", "tensorboard>=2.21")
    return (
        f"This environment's TensorBoard cannot start: {error}. Only serving needs it. Mend it with: pip "
        f"install '{remedy}'"
    )


class Server:
    """Serves the dashboards of `board`, which `configure` made. It holds its port from the start."""

    def __init__(self, board: Any, db: str, shown: Shown, logdir: str | None, allow_edits: bool) -> None:
        from tensorboard import program

        for extension, mime_type in _MIME_TYPES.items():
            mimetypes.add_type(mime_type, extension)
        app = _application(board, db, shown, logdir, allow_edits)
        try:
            self._server = program.create_port_scanning_werkzeug_server(app, board.flags)
        except program.TensorBoardServerException as error:
            raise DbImportError(error.msg) from error
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        self.url: str = self._server.get_url()

    def run(self) -> None:
        """Answers requests until another thread calls `stop`."""
        logger.info("TensorBoard is at %s", self.url)
        self._server.serve_forever()

    def stop(self) -> None:
        self._server.shutdown()


def _application(board: Any, db: str, shown: Shown, logdir: str | None, allow_edits: bool) -> Any:
    """TensorBoard's WSGI application, within our middleware."""
    from tensorboard.backend import application, experiment_id

    from dbimport.board import downloads, lanes, margins, mending, pages, plugins
    from dbimport.board.naming import Scope
    from dbimport.board.provider import SqliteDataProvider
    from dbimport.board.runs_tab import plugin
    from dbimport.board.runs_tab.permissions import Permissions

    provider = SqliteDataProvider(db, runs=shown.runs, where=shown.where, hidden=shown.hidden)
    loaders = plugins.loaders(board.plugin_loaders, logdir)
    host = None if board.flags.bind_all else "localhost" if board.flags.host is None else board.flags.host
    loaders.append(plugin.Loader(absolute(db), Scope(*shown), Permissions(db, host, allow_edits)))
    app = application.TensorBoardWSGIApp(board.flags, loaders, provider, board.assets_zip_provider)

    def count_runs(environ: dict[str, Any]) -> int:
        return len(provider.list_runs(experiment_id=environ.get(experiment_id.WSGI_ENVIRON_KEY, "")))

    logger.info("Serving %s of %s.", counted(count_runs({}), "run"), db)
    app = lanes.Lanes(mending.Mending(downloads.MarkDownloads(margins.MarkCharts(app)), count_runs))
    return pages.ExperimentPages(app, db, board.flags.path_prefix)
