"""The command that imports once, and the options that it shares with `watch` and `serve`."""

import contextlib
import gc
import os
from typing import TYPE_CHECKING, Any

import click

from dbimport import terminal
from dbimport.cli import options
from dbimport.cli.options import Heading, together
from dbimport.common.remarks import counted, size
from dbimport.events.model import LINKABLE, SKIPPABLE
from dbimport.terminal import progress_bar

if TYPE_CHECKING:
    from dbimport.importing.config import ImportConfig
    from dbimport.importing.requests import Request

_of_the_op = Heading("TensorFlow's import op")
of_shards = Heading("Shards")

declare = together(
    click.option(
        "--name", multiple=True, metavar="NAME", help="The experiment's name, once for each LOGDIR. [default: LOGDIR]"
    ),
    click.option(
        "--threads",
        type=click.IntRange(min=0),
        metavar="N",
        help="Threads that read logs. [default: chosen from the work]",
    ),
    _of_the_op(
        "--sink",
        type=click.Choice(["sqlite", "import-op"]),
        default="sqlite",
        help="Our own writer, or TensorFlow's much slower op. [default: sqlite]",
    ),
    *(
        _of_the_op(
            f"--{pool}-op-threads",
            type=click.IntRange(min=0),
            default=0,
            metavar="N",
            help=f"TensorFlow's {pool}-op pool, for the import op. [default: its choice]",
        )
        for pool in ("intra", "inter")
    ),
    click.option(
        "--purge-orphaned-data/--no-purge-orphaned-data",
        default=None,
        help="Hide points that a restart superseded. Remembered. [default: hide]",
    ),
    click.option("--checksum/--no-checksum", default=None, help="Verify each record. Remembered. [default: verify]"),
    click.option("--exclude", multiple=True, metavar="GLOB", help="Directories not to walk. Remembered; '' clears."),
    click.option(
        "--skip",
        multiple=True,
        metavar="KIND",
        help=f"Data to leave out: {', '.join(SKIPPABLE)}. Remembered; 'none' clears.",
    ),
    click.option(
        "--link",
        multiple=True,
        metavar="KIND",
        help=f"Data to point to in the logs, and not copy: {', '.join(LINKABLE)}. Remembered; 'none' copies it in.",
    ),
    click.option("--settings", multiple=True, metavar="GLOB", help="Further settings files. Remembered; '' clears."),
    click.option("--metrics", multiple=True, metavar="GLOB", help="Further metric files. Remembered; '' clears."),
    click.option(
        "--journal",
        type=click.Choice(["wal", "rollback"]),
        help="Remembered. [default: wal, or rollback on a network filesystem]",
    ),
    of_shards("--shard", metavar="I/N", help="Import only shard I (from 0) of N, into the directory --db."),
)
if TYPE_CHECKING:
    from dbimport.importing.report import ImportReport

_GC_ALLOCATIONS = 1_000_000  # even rarer than for a daemon: a collection would find only runs that are still needed


def read_requests(logdirs: tuple[str, ...], given: dict[str, Any]) -> "list[Request]":
    from dbimport.importing.requests import OptionChanges, parse_requests

    lists = {option: given[option] or None for option in ("exclude", "skip", "settings", "link", "metrics")}
    options = OptionChanges.parse(given["checksum"], **lists)
    return parse_requests(logdirs, given["name"], options)


def read_config(given: dict[str, Any]) -> "ImportConfig":
    from dbimport.importing.config import ImportConfig, Tuning
    from dbimport.importing.sinks.staging import Pools
    from dbimport.store import shards

    if given["sink"] == "import-op":  # the op has no use for oneDNN, whose greeting ignores TensorFlow's log level
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    return ImportConfig(
        purge_orphaned_data=given["purge_orphaned_data"],
        journal=given["journal"],
        sink=given["sink"],
        tuning=Tuning(given["threads"]),
        pools=Pools(given["intra_op_threads"], given["inter_op_threads"]),
        shard=shards.parse(given["shard"]) if given["shard"] else None,
    )


@options.command
@click.argument("logdirs", metavar="LOGDIR...", nargs=-1, required=True)
@options.db
@declare
@of_shards("--shards", type=int, metavar="N", help="Keep N databases in the directory --db. Remembered.")
@of_shards("--dask", metavar="ADDRESS", help="Import the shards on this Dask cluster; 'local' starts one.")
@options.as_json
def reload(logdirs: tuple[str, ...], db: str, as_json: bool, **given: Any) -> int:
    """Import what is new, once."""
    from dbimport.importing import reloading

    gc.set_threshold(_GC_ALLOCATIONS)
    requests = read_requests(logdirs, given)
    config = read_config(given)
    with progress_bar() as progress:
        report = reloading.import_into(requests, db, config, given["shards"], given["dask"], progress)
    if as_json:
        with contextlib.suppress(BrokenPipeError):  # the exit code must still tell
            terminal.print_json(report.as_dict())
    else:
        _summarize(report, db)
    return 0 if report.complete else 1


def _summarize(report: "ImportReport", db: str) -> None:
    how = f"in {report.seconds:.1f} s (decoder: {report.decoder})"
    if report.events:
        what = f"{counted(report.points, 'point')} from {counted(report.files, 'file')} ({size(report.bytes)})"
        terminal.say(f"Imported {what} into {db} {how}. Found {counted(report.runs, 'run')}.")
    elif report.runs:
        terminal.say(f"Nothing new in {counted(report.runs, 'run')}, {how}.")
    elif not report.errors:
        terminal.say(f"Found no event files (their names contain 'tfevents') or metric files {how}.")
    if report.sink == "import-op" and report.points:
        terminal.say(
            f"The import op gave {counted(report.op_values, 'value')}, and the decoder {report.decoder_values:,}."
        )
    if report.requests:
        terminal.say(f"Made {counted(report.requests, 'request')} and fetched {size(report.bytes_fetched)}.")
    if report.orphans:
        terminal.say(
            f"Restarts and replaced files have left {counted(report.orphans, 'orphan')}; the all_* views show them."
        )
    if report.problem_count:
        terminal.say(f"Recorded {counted(report.problem_count, 'problem')}; `dbimport status` lists them.")
    if not report.complete:
        terminal.say(f"Not finished: {counted(len(report.errors), 'error')} above. Another reload tries again.")
