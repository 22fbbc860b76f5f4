"""The commands that change the database, and never the logs."""

from typing import TYPE_CHECKING

import click

from dbimport.cli import options
from dbimport.common.names import printable
from dbimport.terminal import messages
from dbimport.terminal.amounts import counted, size

if TYPE_CHECKING:
    from dbimport.runs.selection import Globs
    from dbimport.store.read.snapshot import RunRow

_LISTED_RUNS = 20


def list_runs(runs: list[tuple[str, bool]]) -> None:
    """Takes a line for each run that is to lose points, and whether those are the only copy. Such runs come first."""
    for line, is_only_copy in sorted(runs, key=lambda run: not run[1])[:_LISTED_RUNS]:
        warning = "  (logs gone or changed: this is the only copy)" if is_only_copy else ""
        messages.say(f"  {printable(line)}{warning}")
    if len(runs) > _LISTED_RUNS:
        messages.say(f"  ... and {len(runs) - _LISTED_RUNS:,} more")
    if only_copies := sum(is_only_copy for _, is_only_copy in runs):
        messages.say(f"The database holds the only copy of points of {counted(only_copies, 'run')}.")


@click.command()
@click.argument("what", type=click.Choice(["run", "experiment"]))
@click.argument("old")
@click.argument("new")
@click.option("--experiment", "-e", metavar="NAME", help="The run's experiment, if several have such a run.")
@options.db
def rename(what: str, old: str, new: str, experiment: str | None, db: str) -> None:
    """Rename a run or an experiment."""
    from dbimport.manage import renaming

    if what == "run":
        renaming.rename_run(db, old, new, experiment)
    else:
        renaming.rename_experiment(db, old, new)
    messages.say(f"Renamed the {what} {old!r} to {new!r}.")


def _ask(runs: "list[RunRow]", only_copies: "set[RunRow]") -> None:
    """Raises unless the user agrees to remove them."""
    list_runs([(f"{run.experiment}  {run.name}", run in only_copies) for run in runs])
    if not messages.agrees(f"Remove {counted(len(runs), 'run')} from the database?"):
        raise click.ClickException("Nothing was removed. --yes removes without asking.")


@click.command()
@options.naming_runs
@click.option("--missing", is_flag=True, help="Only runs whose logs are gone.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--vacuum", is_flag=True, help="Then give the space back. It also works alone.")
@click.option("--readmit", is_flag=True, help="Instead, let the files of removed runs be imported again.")
@options.db
def remove(
    experiment: "Globs", run: "Globs", where: str | None, missing: bool, yes: bool, vacuum: bool, readmit: bool, db: str
) -> None:
    """Delete runs, and bar their files from later imports."""
    from dbimport.manage import removing
    from dbimport.runs import selection

    chosen = selection.select(None, {"experiment": experiment, "run": run, "where": where})
    if readmit and (missing or where):
        raise click.UsageError("--missing and --where do not go with --readmit.")
    only_vacuum = vacuum and not (chosen.names_runs or missing)
    if readmit:
        readmitted = removing.readmit(db, chosen)
        messages.say(f"The next import takes in {counted(len(readmitted), 'run')} again.")
    elif not only_vacuum:
        removed = removing.remove(db, chosen, missing, confirm=None if yes else _ask)
        messages.say(f"Removed {counted(len(removed), 'run')}.")
    if vacuum:
        freed = removing.vacuum(db)
        messages.say(f"Freed {size(freed)}." if freed else "Freed 0 bytes: there was no unused space.")


@click.command()
@click.argument("inputs", metavar="DATABASE...", nargs=-1, required=True)
@click.option("--same-experiments", is_flag=True, help="Take experiments of one name and path for parts of one.")
@options.db
def merge(inputs: tuple[str, ...], same_experiments: bool, db: str) -> None:
    """Add shards or other databases to one file."""
    from dbimport.manage import merging

    runs = merging.merge(inputs, db, same_experiments=same_experiments)
    messages.say(f"Merged {counted(runs, 'run')} into {db}.")
