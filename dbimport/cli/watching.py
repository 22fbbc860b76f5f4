"""The commands that keep running."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from dbimport.cli import options, output

if TYPE_CHECKING:
    from dbimport.daemon.loop import Watcher

_LOOPBACK = "127.0.0.1"
_SECONDS = click.FloatRange(0, 86400, min_open=True)


def _address(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("give PORT or HOST:PORT, with a port up to 65535.")
    return host.strip("[]") or _LOOPBACK, int(port)


_watching = options.together(
    options.db,
    options.importing,
    click.option("--interval", type=_SECONDS, default=2.0, metavar="SECONDS", help="Between polls. [default: 2]"),
    click.option(
        "--max-interval",
        type=_SECONDS,
        default=60.0,
        metavar="SECONDS",
        help="Between polls of what has long been quiet, and between retries. [default: 60]",
    ),
    click.option("--log-format", type=click.Choice(["text", "json"]), default="text", help="[default: text]"),
    click.option(
        "--metrics-port",
        metavar="[HOST:]PORT",
        callback=_address,
        help="Serve /metrics and /healthz, on loopback unless a host is given.",
    ),
)


@contextlib.contextmanager
def _watcher(logdirs: tuple[str, ...], db: str, given: dict[str, Any]) -> Iterator["Watcher"]:
    from dbimport.daemon.loop import Watcher
    from dbimport.daemon.observer import Observer
    from dbimport.loading.location import Pace

    requests, settings = options.read_importing(logdirs, given)
    pace = Pace(given["interval"], max(given["interval"], given["max_interval"]))
    observer = Observer(pace.interval)
    with contextlib.ExitStack() as stack:
        if given["metrics_port"]:
            from dbimport.daemon import metrics

            host, port = given["metrics_port"]
            stack.enter_context(metrics.serving(host, port, observer, db))
        yield stack.enter_context(contextlib.closing(Watcher(db, requests, settings, pace, observer)))


@click.command()
@click.argument("logdirs", metavar="LOGDIR...", nargs=-1, required=True)
@_watching
def watch(logdirs: tuple[str, ...], db: str, log_format: str, **given: Any) -> None:
    """Keep importing, until SIGTERM or Ctrl-C."""
    from dbimport.daemon import signals

    output.log_as_daemon(log_format)
    with _watcher(logdirs, db, given) as watcher:
        signals.run_until_stopped([watcher], watcher.rescan)
