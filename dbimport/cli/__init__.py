"""The command line. Commands are thin, and import what they need only when they run."""

import contextlib
import gc
import logging
import os
import sqlite3
import sys
from typing import Any, NoReturn

import click

import dbimport
from dbimport import native, terminal
from dbimport.cli import editing, importing, inspecting, reading, watching
from dbimport.errors import DbImportError, UsageError, explain

FAILED = 1
WRONG_USAGE = 2
_GC_ALLOCATIONS = 100_000  # importing makes many tuples and hardly any cycles

_DECODER = f"kernel, {native.kernel.CRC} CRC-32C" if native.AVAILABLE else "protobuf; the compiled kernel is not in use"

gc.set_threshold(_GC_ALLOCATIONS)


_BY_TASK = {
    "Import": [importing.reload, watching.watch, watching.serve, inspecting.status],
    "Ask": [reading.tags, reading.runs, reading.table, reading.diff, reading.check, reading.sql],
    "Draw and export": [reading.plot, reading.report, reading.export],
    "Change runs": [editing.annotate, editing.define, editing.join, editing.split, editing.rename],
    "Delete and merge": [editing.remove, editing.prune, editing.merge],
}


class _Commands(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for task, commands in _BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(str(each.name), each.get_short_help_str(formatter.width)) for each in commands])

    def invoke(self, context: click.Context) -> Any:
        with contextlib.suppress(BrokenPipeError):  # as from `| head`, which click would take for a failure
            return super().invoke(context)
        return 0


@click.group(
    cls=_Commands,
    commands=[each for commands in _BY_TASK.values() for each in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(dbimport.__version__, message=f"dbimport %(version)s (decoder: {_DECODER})")
def cli() -> None:
    """Import TensorBoard event files into one SQLite file, and query it."""


def main() -> NoReturn:
    terminal.configure()
    try:
        code = cli.main(prog_name="dbimport", standalone_mode=False, windows_expand_args=False)
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.flush()
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = _fail("Interrupted. What was committed is kept.", FAILED)
    except BrokenPipeError:
        code = 0
    except (DbImportError, sqlite3.Error, OSError, MemoryError) as error:
        code = _fail(explain(error), WRONG_USAGE if isinstance(error, UsageError) else FAILED)
    _drop_unwritable_output()
    gc.freeze()  # spares the collection at exit
    sys.exit(code)


def _fail(message: str, code: int) -> int:
    logging.getLogger(__name__).error("%s", message)
    return code


def _drop_unwritable_output() -> None:
    """Otherwise Python tries once more at exit, complains, and changes the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
