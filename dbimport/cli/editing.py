"""The commands that change the database, and never the logs."""

import shlex
from typing import Any

import click

from dbimport import terminal
from dbimport.cli import options
from dbimport.common.names import printable
from dbimport.common.remarks import counted, size
from dbimport.events.model import PRUNABLE

_LISTED_PIECES = 4
_dry_run = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")


def _assignments(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    from dbimport.settings import literals

    settings = {}
    for assignment in given:
        name, sign, value = assignment.partition("=")
        if not sign:
            raise click.BadParameter("give NAME=VALUE.")
        settings[name.strip()] = literals.parse(value.strip())
    return settings


@options.command
@options.naming_runs
@click.option("--label", multiple=True, metavar="LABEL", help="Add this label. 'hidden' leaves a run out of answers.")
@click.option("--unlabel", multiple=True, metavar="LABEL", help="Remove this label.")
@click.option("--note", metavar="TEXT", help="Replace the note; '' removes it.")
@click.option("--set", multiple=True, metavar="NAME=VALUE", callback=_assignments, help="Add or override a setting.")
@click.option("--unset", multiple=True, metavar="NAME", help="Take back what --set gave.")
@options.db
@options.as_json
def annotate(db: str, as_json: bool, **given: Any) -> None:
    """Give runs labels, a note or settings."""
    runs = options.database(db).annotate(**given)
    if as_json:
        terminal.print_json([{"experiment": experiment, "run": name} for experiment, name in runs])
    else:
        terminal.say(f"Annotated {counted(len(runs), 'run')}.")


@options.command
@click.argument("name", required=False)
@click.argument("expression", metavar="[EXPR]", required=False)
@click.option("--remove", is_flag=True, help="Forget the name.")
@options.db
@options.as_json
def define(db: str, as_json: bool, **given: Any) -> None:
    """Give an expression a name, or list the names."""
    database = options.database(db)
    definitions = database.define(**given)
    if as_json:
        terminal.print_json(definitions)
    elif given["name"]:
        terminal.say(f"{'Forgot' if given['remove'] else 'Defined'} {given['name']!r}.")
    elif definitions:
        database.print_table(["name", "expression"], definitions.items())
    else:
        terminal.say("No name is defined.")


@options.command
@options.naming_runs
@click.option("--as", "name", metavar="NAME", help="Join the selected runs under this name.")
@click.option(
    "--regex", metavar="REGEX", help="Join the runs whose whole names match, by what it captures. Remembered."
)
@click.option("--sub-runs", is_flag=True, help="Fold train, validation and the like into their parents. Remembered.")
@click.option("--suggest", is_flag=True, help="Only list the runs that look like one job, resumed.")
@click.option("--undo", is_flag=True, help="Restore the pieces of the selected runs, and keep them apart.")
@click.option("--force", is_flag=True, help="Also join runs that have other seeds, or that each begin at the start.")
@_dry_run
@options.db
@options.as_json
def join(db: str, as_json: bool, **given: Any) -> None:
    """Make the pieces of a resumed job one run."""
    database = options.database(db)
    joins = database.join(**given)
    if as_json:
        terminal.print_json(joins)
    elif given["suggest"]:
        _print_suggestions(joins)
    elif joins:
        rows = [(each["experiment"], each["run"], each["hidden"], _some_of(each["pieces"])) for each in joins]
        database.print_table(["experiment", "run", "hidden", "pieces"], rows)
        _sum_up(joins, given["undo"], given["dry_run"])
    else:
        terminal.say("No run is joined." if given["undo"] else "There is nothing to join so far.")


@options.command
@options.naming_runs
@_dry_run
@options.db
@options.as_json
def split(db: str, as_json: bool, **given: Any) -> None:
    """Make a run of each event file. Remembered."""
    database = options.database(db)
    splits = database.split(**given)
    if as_json:
        terminal.print_json(splits)
        return
    rows = [(each["experiment"], each["run"], _some_of(each["runs"])) for each in splits]
    database.print_table(["experiment", "run", "runs"], rows)
    runs = counted(sum(len(each["runs"]) for each in splits), "run")
    terminal.say(f"{'Would make' if given['dry_run'] else 'Made'} {runs}. `dbimport join` puts them back.")


def _print_suggestions(joins: list[dict[str, Any]]) -> None:
    """As commands that can be pasted."""
    for each in joins:
        runs = [word for piece in each["pieces"] for word in ("-r", piece)]
        print(printable(shlex.join(["dbimport", "join", "-e", each["experiment"], *runs, "--as", each["run"]])))
    terminal.say(f"Found {counted(len(joins), 'job')} that may have been resumed. Nothing was changed.")


def _sum_up(joins: list[dict[str, Any]], undo: bool, dry_run: bool) -> None:
    runs = counted(len(joins), "run")
    pieces = counted(sum(len(each["pieces"]) for each in joins), "piece")
    points = counted(sum(each["hidden"] or 0 for each in joins), "point")
    if undo:
        terminal.say(f"{'Would part' if dry_run else 'Parted'} {runs} into {pieces}, showing {points} again.")
    else:
        terminal.say(f"{'Would join' if dry_run else 'Joined'} {pieces} into {runs}, hiding {points}.")


def _some_of(pieces: list[str]) -> str:
    listed = ", ".join(pieces[:_LISTED_PIECES])
    return f"{listed} and {len(pieces) - _LISTED_PIECES:,} more" if len(pieces) > _LISTED_PIECES else listed


@options.command
@click.argument("what", type=click.Choice(["run", "experiment"]))
@click.argument("old")
@click.argument("new")
@click.option("--experiment", "-e", metavar="NAME", help="The run's experiment, if several have such a run.")
@options.db
def rename(what: str, old: str, new: str, experiment: str | None, db: str) -> None:
    """Rename a run or an experiment."""
    if what == "run":
        options.database(db).rename_run(old, new, experiment=experiment)
    else:
        options.database(db).rename_experiment(old, new)
    terminal.say(f"Renamed the {what} {old!r} to {new!r}.")


@options.command
@options.naming_runs
@click.option("--missing", is_flag=True, help="Only runs whose logs are gone.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--vacuum", is_flag=True, help="Then give the space back. It also works alone.")
@click.option("--readmit", is_flag=True, help="Instead, let the files of removed runs be imported again.")
@options.db
def remove(db: str, missing: bool, yes: bool, vacuum: bool, readmit: bool, where: str | None, **given: Any) -> None:
    """Delete runs, and bar their files from later imports."""
    if readmit and (missing or where):
        raise click.UsageError("--missing and --where do not go with --readmit.")
    database = options.database(db).asking(yes)
    if readmit:
        terminal.say(f"The next import takes in {counted(len(database.readmit(**given)), 'run')} again.")
    elif missing or where or any(given.values()) or not vacuum:
        removed = database.remove(only_missing=missing, where=where, **given)
        terminal.say(f"Removed {counted(len(removed), 'run')}.")
    if vacuum:
        freed = database.vacuum()
        terminal.say(f"Freed {size(freed)}." if freed else "Freed 0 bytes: there was no unused space.")


@options.command
@click.argument("inputs", metavar="DATABASE...", nargs=-1, required=True)
@click.option("--same-experiments", is_flag=True, help="Take experiments of one name and path for parts of one.")
@options.db
def merge(inputs: tuple[str, ...], same_experiments: bool, db: str) -> None:
    """Add shards or other databases to one file."""
    from dbimport.manage import merging

    runs = merging.merge(inputs, db, same_experiments=same_experiments)
    terminal.say(f"Merged {counted(runs, 'run')} into {db}.")


@options.command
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
def prune(db: str, yes: bool, as_json: bool, **given: Any) -> None:
    """Delete the points that no rule keeps."""
    database = options.database(db).asking(yes)
    report = database.prune(**given)
    if as_json:
        terminal.print_json(report)
    elif not report["points"]:
        terminal.say("There is nothing to prune.")
    elif given["dry_run"]:
        database.list_pruned(report)
        terminal.say(f"This would delete {database.amount_of(report)}.")
    else:
        terminal.say(f"Deleted {database.amount_of(report)}.")
        terminal.say(f"Later imports use that space. To give it back: dbimport remove --vacuum --db {shlex.quote(db)}")
