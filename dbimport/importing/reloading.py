"""Imports once, as `dbimport reload` does: into one file, one shard, or all the shards of a directory."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from dbimport.common.arguments import checked
from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.importing import absence
from dbimport.importing.config import ImportConfig, Tuning
from dbimport.importing.importer import import_once
from dbimport.importing.report import ImportReport, Progress
from dbimport.importing.requests import OptionChanges, Request, absence_error, parse_requests
from dbimport.importing.shards import import_shards
from dbimport.importing.sinks.staging import Pools
from dbimport.store import shards as shard_files
from dbimport.store.journal import Journal


@checked
def reload(
    logdir: Path | Sequence[Path],
    db: Path,
    *,
    name: str | Sequence[str] | None = None,
    threads: int | None = None,
    sink: Literal["sqlite", "import-op"] = "sqlite",
    purge_orphaned_data: bool | None = None,
    checksum: bool | None = None,
    exclude: Iterable[str] | None = None,
    skip: Iterable[str] | None = None,
    settings: Iterable[str] | None = None,
    link: Iterable[str] | None = None,
    metrics: Iterable[str] | None = None,
    journal: Journal | None = None,
    intra_op_threads: int = 0,
    inter_op_threads: int = 0,
    shards: int | None = None,
    shard: str | None = None,
    dask: Any = None,
    progress: Progress | None = None,
) -> ImportReport:
    """Imports what is new in one or several log directories into `db`, as `dbimport reload` does.

    With `shards` (how many) or `shard` ("I/N"), `db` is a directory. `dask` is "local", a scheduler's address or a
    Client. `progress` is called with the bytes done and the bytes in all.
    """
    config = ImportConfig(
        purge_orphaned_data=purge_orphaned_data,
        journal=journal,
        sink=sink,
        tuning=Tuning(threads),
        pools=Pools(intra_op_threads, inter_op_threads),
        shard=shard_files.parse(shard) if shard else None,
    )
    requests = parse_requests(logdir, name, OptionChanges.parse(checksum, exclude, skip, settings, link, metrics))
    return import_into(requests, db, config, shards, dask, progress)


def import_into(
    requests: list[Request],
    db: Path,
    config: ImportConfig,
    shard_count: int | None,
    dask: Any,
    progress: Progress | None,
) -> ImportReport:
    """Into one file, one shard or all shards. A directory that has shards remembers how many."""
    if config.shard and (shard_count is not None or dask is not None):
        raise UsageError("--shard imports one shard here. It does not go with --shards or --dask.")
    if shard_count is None and not config.shard and os.path.isdir(db) and (found := shard_files.found_in(db)):
        shard_count = found[0].total
    if shard_count is None and dask is not None:
        raise UsageError("Dask imports shards. Say how many, with --shards.")
    lookout = absence.Lookout(config)
    if absent := [request for request in requests if lookout.is_absent(request.address)]:
        absence.mark_missing(absent, db, lookout.config)
        raise absence_error(absent[0])
    if shard_count is None:
        return import_once(requests, db, lookout.config, progress)
    report = import_shards(requests, db, config, shard_count, dask, progress)
    report.requests += lookout.take_requests()
    return report
