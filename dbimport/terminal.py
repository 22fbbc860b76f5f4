"""Messages, log records and progress, which go to stderr. Text from logs is made harmless on its way."""

import contextlib
import io
import json
import logging
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from dbimport.common.names import printable


class _TextFormatter(logging.Formatter):
    """The message on one line, after its level if that is a warning or worse."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        return level + printable(record.message)


class _TimedFormatter(_TextFormatter):
    """The same line, after the local time."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {super().formatMessage(record)}"


class _JsonFormatter(logging.Formatter):
    """One JSON object a line. A record's `fields` are added to it, but never replace its time, level or message."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(getattr(record, "fields", {}) | entry)


class _StderrHandler(logging.Handler):
    """Looks up stderr for each record, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


_FORMATTERS = {None: _TextFormatter, "text": _TimedFormatter, "json": _JsonFormatter}


def configure(log_format: str | None = None) -> None:
    """Sets up the process's output. A daemon gives a format, "text" or "json", and then each line has its time."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold what the locale cannot encode
    handler = _StderrHandler()
    handler.setFormatter(_FORMATTERS[log_format]())
    logger = logging.getLogger("dbimport")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def say(message: str, end: str = "\n") -> None:
    """A message that nobody can hear changes neither what a command does nor its exit code."""
    with contextlib.suppress(OSError):
        print(printable(message), end=end, file=sys.stderr, flush=True)


def agrees(question: str) -> bool:
    """Anything but a yes is a no, and so is the end of the input."""
    say(f"{question} [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Shows bytes, rate and time left. Yields a function of the bytes done and in all, or None without a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    terminal = console.Console(file=sys.stderr, markup=False, highlight=False, emoji=False)
    with progress.Progress("Importing", *columns, console=terminal, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
