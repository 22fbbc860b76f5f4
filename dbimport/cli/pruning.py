"""The prune command."""

import shlex
import time
from typing import TYPE_CHECKING

import click

from dbimport.cli import options
from dbimport.cli.managing import list_runs
from dbimport.events.model import PRUNABLE
from dbimport.terminal import messages, output
from dbimport.terminal.amounts import counted, size

if TYPE_CHECKING:
    from dbimport.manage.pruning import Report
    from dbimport.runs.selection import Globs


@click.command()
@click.option("--kind", multiple=True, metavar="KINDS", help=f"What to prune. Required. Of: {', '.join(PRUNABLE)}.")
@click.option("--keep-last", type=int, metavar="N", help="Keep the last N points of each tag of each run.")
@click.option("--keep-every", type=int, metavar="N", help="Keep one in N points of each tag, and the last.")
@click.option("--older-than", metavar="AGE", help="Keep all that is not older than this, as in 12h, 30d or 8w.")
@click.option("--drop-orphans", is_flag=True, help="Keep no hidden orphan, unless --older-than does.")
@options.naming_runs
@options.globs("tag")
@click.option(
    "--missing/--no-missing", default=True, help="Include points that the logs no longer hold. [default: include]"
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.as_json
@options.db
def prune(
    *,
    kind: tuple[str, ...],
    keep_last: int | None,
    keep_every: int | None,
    older_than: str | None,
    drop_orphans: bool,
    experiment: "Globs",
    run: "Globs",
    where: str | None,
    tag: "Globs",
    missing: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    db: str,
) -> None:
    """Delete the points that no rule keeps."""
    from dbimport.manage import pruning
    from dbimport.manage.retention import Retention
    from dbimport.runs import selection

    chosen = selection.select(tag, {"experiment": experiment, "run": run, "where": where, "missing": missing})
    retention = Retention.parse(keep_last, keep_every, older_than, time.time(), drop_orphans)
    report = pruning.prune(db, chosen, kind, retention, dry_run, confirm=None if yes else _ask)
    if as_json:
        output.print_json(report)
    elif not report["points"]:
        messages.say("There is nothing to prune.")
    elif dry_run:
        _list_runs(report)
        messages.say(f"This would delete {_amount(report)}.")
    else:
        messages.say(f"Deleted {_amount(report)}.")
        messages.say(f"Later imports use that space. To give it back: dbimport remove --vacuum --db {shlex.quote(db)}")


def _amount(report: "Report") -> str:
    runs = counted(len(report["runs"]), "run")
    orphans = f" (including {counted(report['orphans'], 'hidden orphan')})" if report["orphans"] else ""
    return f"{counted(report['points'], 'point')}{orphans} of {runs}, about {size(report['bytes'])}"


def _list_runs(report: "Report") -> None:
    list_runs(
        [
            (f"{run['experiment']}  {run['run']}  {counted(run['points'], 'point')}", run["missing"])
            for run in report["runs"]
        ]
    )


def _ask(report: "Report") -> None:
    """Raises unless the user agrees."""
    _list_runs(report)
    if not messages.agrees(f"Delete {_amount(report)}?"):
        raise click.ClickException("Nothing was pruned. --yes prunes without asking.")
