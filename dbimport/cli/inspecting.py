"""The status command."""

import time
from typing import Any

import click

from dbimport import terminal
from dbimport.cli import options
from dbimport.common.names import printable
from dbimport.common.remarks import counted, size

_LISTED_PROBLEMS = 50
_LISTED_RUNS = 5


@options.command
@options.db
@click.option(
    "--scan/--no-scan", default=True, help="List the log directories to count the bytes behind. [default: scan]"
)
@options.as_json
def status(db: str, scan: bool, as_json: bool) -> None:
    """Show runs, points, sizes, bytes behind and problems."""
    database = options.database(db)
    report = database.status(scan=scan)
    if as_json:
        terminal.print_json(report)
        return
    _print_summary(report)
    sources = [_describe_source(source) for source in report["sources"]]
    largest = [
        {"experiment": run["experiment"], "largest_run": run["run"], "size": size(run["bytes"])}
        for run in report["largest_runs"][:_LISTED_RUNS]
    ]
    for records in (report["experiments"], largest, sources, report["problems"][:_LISTED_PROBLEMS]):
        if records:
            print()
            database.print_table(list(records[0]), (list(record.values()) for record in records))
    if len(report["problems"]) > _LISTED_PROBLEMS:
        print("... and more. --json and the `problems` view list them all.")


def _print_summary(report: dict[str, Any]) -> None:
    visibility = "hidden" if report["purge_orphaned_data"] else "shown"
    behind = "unknown" if report["bytes_behind"] is None else size(report["bytes_behind"])
    importers = [_describe_importer(importer) for importer in report["importers"]]
    print(f"Database  {_describe_database(report)}")
    print(f"Space     {_describe_space(report)}")
    print(f"Runs      {report['runs']:,} ({report['missing_runs']:,} missing)")
    print(f"Points    {report['points']:,} ({counted(report['orphans'], 'orphan')}, {visibility})")
    print(f"Behind    {behind}")
    for importer in importers or ["none running"]:
        print(f"Importer  {printable(importer)}")
    print(f"Problems  {len(report['problems']):,}")


def _describe_database(report: dict[str, Any]) -> str:
    details = [size(report["database_bytes"]), f"{report['journal']} journal"]
    if report["shards"]:
        details.append(counted(report["shards"], "shard"))
    if report["shard"]:
        details.append(f"shard {report['shard']}")
    return f"{printable(report['database'])} ({', '.join(details)})"


def _describe_space(report: dict[str, Any]) -> str:
    parts = [f"{each['kind']} {size(each['bytes'])}" for each in report["kinds"]]
    parts.append(f"overhead {size(report['overhead_bytes'])}")
    if report["free_bytes"]:
        parts.append(f"free {size(report['free_bytes'])} (remove --vacuum gives it back)")
    return ", ".join(parts)


def _describe_importer(importer: dict[str, Any]) -> str:
    details = ["running", f"pid {importer['pid']} on {importer['host']}"]
    if importer["last_cycle"] is None:
        details.append("in its first cycle")
    else:
        seconds_ago = max(0, time.time() - importer["last_cycle"])
        details.append(f"last cycle {seconds_ago:.0f} s ago")
    if importer["failure"]:
        details.append(f"failing: {importer['failure']}")
    return ", ".join(details)


def _describe_source(source: dict[str, Any]) -> dict[str, Any]:
    """A row of the table of sources, with the remembered options spelled as flags."""
    flags = [] if source["checksum"] else ["--no-checksum"]
    flags += [f"--exclude {glob}" for glob in source["exclude"]]
    flags += [f"--skip {kind}" for kind in source["skip"]]
    flags += [f"--link {kind}" for kind in source["link"]]
    flags += [f"--metrics {glob}" for glob in source["metrics"]]
    flags += [f"--settings {glob}" for glob in source["settings"]]
    return {
        "location": source["location"],
        "experiment": source["experiment"],
        "bytes_behind": source["bytes_behind"],
        "options": " ".join(flags),
    }
