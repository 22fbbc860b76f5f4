"""What a database holds, how far it is behind its logs, and who is importing."""

import logging
import os
import sqlite3
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.common.names import Path
from dbimport.logdirs.address import Address
from dbimport.store import backlog, catalog, connection, files, lock, migrations
from dbimport.store.read import sizes, snapshot
from dbimport.store.read import status as stored
from dbimport.store.read.snapshot import RunRow, Snapshot
from dbimport.store.read.status import Counts, ProblemRow
from dbimport.store.records import Source
from dbimport.store.shards import Shard

logger = logging.getLogger(__name__)

_LARGEST_RUNS = 10


class _SourceCopy(NamedTuple):
    """A source as one shard has it. Its copies in other shards have ids and runs of their own."""

    connection: sqlite3.Connection
    source: Source


def status(db: Path, scan: bool = True) -> dict[str, Any]:
    """`scan` lists the log directories, to learn how many bytes have not been imported."""
    is_shard_directory = os.path.isdir(db)
    with snapshot.take(db) as state:
        format_version = min(map(migrations.version, state.connections))
        first = state.connections[0]
        paths = [connection.path_of(opened) for opened in state.connections]
        shard = None if is_shard_directory else catalog.shard(first)
        experiments = _counts_by_experiment(state)
        problems = _problems(state)
        space = _space(state)
        sources = [_describe_source(copies, shard, scan) for copies in _copies_of_each_source(state)]
        purges_orphans = not catalog.shows_orphans(first)
        journal = stored.journal(first)
    behind = [source["bytes_behind"] for source in sources]
    return {
        "database": names.from_os(os.fspath(db)),
        "format_version": format_version,
        "database_bytes": sum(map(os.path.getsize, paths)),
        **space,
        "shards": len(paths) if is_shard_directory else None,
        "shard": str(shard) if shard else None,
        "journal": journal,
        "purge_orphaned_data": purges_orphans,
        **_total(list(experiments.values()))._asdict(),
        "bytes_behind": sum(behind) if scan and None not in behind else None,
        "importers": [holder for holder in map(lock.holder, paths) if holder],
        "experiments": [{"name": name, **counts._asdict()} for name, counts in sorted(experiments.items())],
        "sources": sources,
        "problems": [problem._asdict() for problem in problems],
    }


def _space(state: Snapshot) -> dict[str, Any]:
    """Where the bytes go. The overhead is what no point accounts for: names, settings, indexes and slack in pages."""
    by_kind: dict[str, float] = defaultdict(float)
    by_run: dict[RunRow, float] = defaultdict(float)
    for opened, runs_by_id in state.by_shard(state.runs()):
        for series in sizes.of_series(opened):
            by_kind[series.kind] += series.bytes
            by_run[runs_by_id[series.run_id]] += series.bytes
    spaces = list(map(sizes.space, state.connections))
    kinds = Counter({kind: round(size) for kind, size in sorted(by_kind.items())})
    runs = Counter({run: round(size) for run, size in sorted(by_run.items())})
    return {
        "free_bytes": sum(space.free_bytes for space in spaces),
        "overhead_bytes": max(0, sum(space.used_bytes for space in spaces) - kinds.total()),
        "kinds": [{"kind": kind, "bytes": size} for kind, size in kinds.most_common()],
        "largest_runs": [
            {"experiment": run.experiment, "run": run.name, "bytes": size}
            for run, size in runs.most_common(_LARGEST_RUNS)
        ],
    }


def _counts_by_experiment(state: Snapshot) -> dict[str, Counts]:
    in_each_shard = defaultdict(list)
    for opened in state.connections:
        for experiment, counts in stored.counts_by_experiment(opened).items():
            in_each_shard[experiment].append(counts)
    return {experiment: _total(parts) for experiment, parts in in_each_shard.items()}


def _total(parts: list[Counts]) -> Counts:
    return Counts(
        runs=sum(part.runs for part in parts),
        missing_runs=sum(part.missing_runs for part in parts),
        points=sum(part.points for part in parts),
        orphans=sum(part.orphans for part in parts),
    )


def _problems(state: Snapshot) -> list[ProblemRow]:
    problems: list[ProblemRow] = []
    for opened in state.connections:
        known = set(problems)  # a directory that cannot be listed is a problem in every shard
        problems += [problem for problem in stored.problems(opened) if problem not in known]
    return sorted(problems, key=lambda row: (row.experiment, row.run, row.file or "", row.byte_offset or 0))


def _copies_of_each_source(state: Snapshot) -> list[list[_SourceCopy]]:
    copies = defaultdict(list)
    for opened in state.connections:
        for source in catalog.sources(opened):
            copies[source.location, source.name].append(_SourceCopy(opened, source))
    return list(copies.values())


def _describe_source(copies: list[_SourceCopy], shard: Shard | None, scan: bool) -> dict[str, Any]:
    source = copies[0].source
    return {
        "location": source.location,
        "experiment": source.name,
        "checksum": source.options.checksum,
        "exclude": list(source.options.exclude),
        "skip": sorted(source.options.skip),
        "link": sorted(source.options.link),
        "settings": list(source.options.settings),
        "metrics": list(source.options.metrics),
        "bytes_behind": _bytes_behind(copies, shard) if scan else None,
    }


def _bytes_behind(copies: list[_SourceCopy], shard: Shard | None) -> int | None:
    """None if the directory cannot be listed from here."""
    source = copies[0].source
    try:
        listing = Address.stored(source.location).open().scan(source.options.exclude, None, source.options.wanted)
    except OSError as error:  # such as a server that the reader has not named
        logger.warning("%s cannot be listed: %s", source.location, error.strerror)
        return None
    if shard:
        listing = listing.only(shard.holds)
    if listing.unreadable and not listing.runs:
        logger.warning("%s cannot be listed: %s", source.location, min(listing.unreadable.values()))
        return None
    listing = backlog.without_outranked(
        listing, lambda directory: any(catalog.has_events_within(each, source.name, directory) for each, _ in copies)
    )
    imported = {}
    for copy in copies:
        for directory, run in catalog.runs(copy.connection, copy.source).items():
            imported[directory] = (copy.connection, run)
    behind = 0
    for directory, entries in listing.runs.items():
        if directory not in imported:
            behind += sum(entry.size for entry in entries.values())
            continue
        opened, run = imported[directory]
        if backlog.changed_names(run, entries):
            run_files = files.in_directories(opened, [run.run_id])[run.run_id]
            behind += backlog.backlog_bytes(run, entries, run_files)
    return behind
