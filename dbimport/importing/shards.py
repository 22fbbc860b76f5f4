"""Imports all the shards of a directory: one after another, or as tasks on a Dask cluster."""

import dataclasses
import logging
import os
import sqlite3
from typing import Any, NamedTuple

from dbimport.common import extras
from dbimport.common.names import Path, absolute
from dbimport.errors import DbImportError, explain
from dbimport.importing import allocator, cluster
from dbimport.importing.config import ImportConfig
from dbimport.importing.importer import import_once
from dbimport.importing.report import ImportProblem, ImportReport, Progress, combine
from dbimport.importing.requests import Request
from dbimport.logdirs import servers
from dbimport.store import shards
from dbimport.store.shards import Shard

logger = logging.getLogger(__name__)

_SHARD_FAILED = "shard-failed"


class _Task(NamedTuple):
    """The import of one shard. It can be sent to a worker."""

    requests: list[Request]
    folder: str
    config: ImportConfig
    shard: Shard

    def run(self, progress: Progress | None = None) -> ImportReport:
        """It reports a failure instead of raising it, since Dask logs the arguments of a task that fails."""
        if not os.path.isdir(self.folder):
            return self.failure("this worker cannot see the directory, which all workers must share")
        for request in self.requests:  # a worker is another process
            servers.name(request.address.target)
        try:
            with allocator.reusing_buffers():
                return import_once(self.requests, self.folder, self.config, progress)
        except (DbImportError, sqlite3.Error, OSError) as error:
            return self.failure(explain(error))

    def failure(self, cause: str) -> ImportReport:
        report = self.config.new_report()
        report.errors.append(ImportProblem("", "", self.shard.path_in(self.folder), None, _SHARD_FAILED, cause))
        return report


def import_shards(
    requests: list[Request], folder: Path, config: ImportConfig, count: int, dask: Any, progress: Progress | None
) -> ImportReport:
    """`dask` is None, "local", a scheduler's address or a Client. A shard that fails costs no other."""
    started = config.clock.monotonic()
    first = shards.parse(f"0/{count}")
    if dask is not None:
        extras.check("distributed", "dask")
    shards.make_room(folder, first)

    path = os.fspath(folder) if dask is None else absolute(folder)
    tasks = []
    for number in range(count):
        shard = Shard(number, count)
        tasks.append(_Task(requests, path, dataclasses.replace(config, shard=shard), shard))
    parts = [task.run(progress) for task in tasks] if dask is None else _run_on_dask(dask, tasks)

    report = config.new_report()
    for part in parts:
        combine(report, part)
    _log_what_is_unlogged(report, ran_elsewhere=dask is not None)
    report.seconds = config.clock.monotonic() - started
    return report


def _log_what_is_unlogged(report: ImportReport, ran_elsewhere: bool) -> None:
    """Workers log where nobody looks."""
    if ran_elsewhere:
        for problem in report.problems:
            logger.warning("%s", problem)
    for error in report.errors:
        if ran_elsewhere or error.kind == _SHARD_FAILED:
            logger.error("%s", error)


def _run_on_dask(dask: Any, tasks: list[_Task]) -> list[ImportReport]:
    """Dask runs a lost task again, and the shard then resumes from its last commit."""
    with cluster.client(dask, most_workers=len(tasks)) as client:
        sizes = _first_import_bytes(tasks[0].requests, tasks[0].folder, len(tasks))
        # The largest start first, so that no worker is left with one of them at the end.
        largest_first = sorted(tasks, key=lambda task: sizes[task.shard.number], reverse=True)
        futures = {
            task.shard: client.submit(task.run, pure=False, priority=-rank) for rank, task in enumerate(largest_first)
        }
        try:
            return [_result(task, futures[task.shard]) for task in tasks]
        finally:
            client.cancel(list(futures.values()))


def _first_import_bytes(requests: list[Request], folder: str, count: int) -> list[int]:
    """What each shard has to read.

    Zeros if the shards exist, as only they know what is new. Buckets count nothing, as listing them costs money.
    """
    sizes = [0] * count
    if shards.found_in(folder):
        return sizes
    for request in requests:
        if request.address.is_url:
            continue
        listing = request.address.open().scan(request.options.exclude or ())
        for directory, entries in listing.runs.items():
            sizes[shards.number_for(directory, count)] += sum(entry.size for entry in entries.values())
    return sizes


def _result(task: _Task, future: Any) -> ImportReport:
    try:
        report: ImportReport = future.result()
    except Exception as error:
        return task.failure(f"Dask could not run its task: {type(error).__name__}: {error}")
    return report
