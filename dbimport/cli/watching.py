"""The commands that keep running."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from dbimport import terminal
from dbimport.cli import importing, options

if TYPE_CHECKING:
    from dbimport.daemon.loop import Watcher
    from dbimport.daemon.observer import Observer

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
    importing.declare,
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
    click.option(
        "--on-finding", metavar="COMMAND", help="Run this for each new finding of check, given as JSON on stdin."
    ),
)


@contextlib.contextmanager
def _observer(interval: float | None, db: str, given: dict[str, Any]) -> Iterator["Observer"]:
    from dbimport.daemon.observer import Observer

    observer = Observer(interval)
    with contextlib.ExitStack() as stack:
        if address := given["metrics_port"]:
            from dbimport.daemon import metrics

            stack.enter_context(metrics.serving(address, observer, db))
        if address or given["on_finding"]:
            from dbimport.daemon import alerting

            stack.enter_context(alerting.running(db, given["on_finding"], observer, interval))
        yield observer


@contextlib.contextmanager
def _watcher(logdirs: tuple[str, ...], db: str, given: dict[str, Any]) -> Iterator["Watcher"]:
    from dbimport.daemon.loop import Watcher
    from dbimport.logdirs.location import Pace

    terminal.configure(given["log_format"])
    requests = importing.read_requests(logdirs, given)
    config = importing.read_config(given)
    pace = Pace(given["interval"], max(given["interval"], given["max_interval"]))
    with (
        _observer(pace.interval, os.fspath(config.file_for(db)), given) as observer,
        contextlib.closing(Watcher(db, requests, config, pace, observer)) as watcher,
    ):
        yield watcher


@options.command
@click.argument("logdirs", metavar="LOGDIR...", nargs=-1, required=True)
@_watching
def watch(logdirs: tuple[str, ...], db: str, **given: Any) -> None:
    """Keep importing, until SIGTERM or Ctrl-C."""
    from dbimport.daemon import signals

    with _watcher(logdirs, db, given) as watcher:
        signals.run_until_stopped([watcher], watcher.rescan)


def _samples(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text and not re.fullmatch(r"\w+=[0-9]+(,\w+=[0-9]+)*", text):
        raise click.BadParameter("give PLUGIN=N, separated by commas, as in scalars=5000,images=0.")
    return text


_TENSORBOARD_FLAGS = ("host", "port", "path_prefix", "samples_per_plugin", "window_title")


@options.command
@click.argument("logdirs", metavar="[LOGDIR...]", nargs=-1)
@click.option("--logdir", multiple=True, metavar="LOGDIR", help="A LOGDIR, as TensorBoard takes it.")
@click.option("--runs", "--run", multiple=True, metavar="GLOB", help="Show only these runs.")
@options.where
@options.hidden
@click.option("--host", metavar="HOST", help="The address to listen on. [default: localhost]")
@click.option("--bind-all", "--bind_all", is_flag=True, help="Listen on every address. There is no password.")
@click.option("--allow-edits", is_flag=True, help="Let the Runs tab edit labels and notes beyond loopback too.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="[default: the first free from 6006]")
@click.option("--path-prefix", "--path_prefix", metavar="/PATH", help="Serve under this path, behind a proxy.")
@click.option(
    "--samples-per-plugin",
    "--samples_per_plugin",
    metavar="PLUGIN=N,...",
    callback=_samples,
    help="How many points a chart gets; 0 means all.",
)
@click.option("--window-title", "--window_title", metavar="TEXT", help="The browser tab's title.")
@click.option("--with-tensorflow", is_flag=True, help="Load TensorFlow, for the debugger and for its checkpoints.")
@_watching
def serve(logdirs: tuple[str, ...], db: str, **given: Any) -> None:
    """Run TensorBoard over the database, and keep importing any LOGDIRs."""
    from dbimport.daemon import signals
    from dbimport.daemon.child import ChildWatcher
    from dbimport.logdirs import servers, urls

    terminal.configure(given["log_format"])
    logdirs += given["logdir"]
    for logdir in logdirs:  # for the dashboards, since the importer is another process
        servers.name(logdir)
    local_logdir = next((logdir for logdir in logdirs if not urls.scheme(logdir)), None)
    with contextlib.ExitStack() as stack:
        watcher = None
        if logdirs:
            watcher = ChildWatcher(functools.partial(_watcher, logdirs, db, given))
            stack.enter_context(contextlib.closing(watcher))
        else:
            stack.enter_context(_observer(None, db, given))

        from dbimport.board import server  # only after the fork, so that the importer does not carry TensorBoard

        board = server.configure(db, local_logdir, _tensorboard_flags(given), given["with_tensorflow"])
        if watcher:
            watcher.wait_until_open()
        shown = server.Shown(given["runs"], given["where"], given["hidden"])
        dashboards = server.Server(board, db, shown, local_logdir, given["allow_edits"])
        if watcher:
            signals.run_until_stopped([dashboards, watcher], on_hangup=watcher.rescan)
        else:
            signals.run_until_stopped([dashboards], on_hangup=None)


def _tensorboard_flags(given: dict[str, Any]) -> list[str]:
    flags = [f"--{name}={given[name]}" for name in _TENSORBOARD_FLAGS if given[name] is not None]
    if given["bind_all"]:
        flags.append("--bind_all")
    return flags
