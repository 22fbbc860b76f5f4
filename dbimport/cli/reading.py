"""The commands that answer questions."""

import signal
import sys
from typing import Any

import click

from dbimport.cli import options
from dbimport.terminal import say

_grouping = options.together(
    click.option("--group-by", multiple=True, metavar="SETTING,...", help="Group runs that agree on these."),
    options.group_regex,
    options.confidence,
    click.option("--grid", type=int, metavar="N", help="Give groups N evenly spaced steps. [default: every step]"),
    click.option("--bins", type=int, metavar="N", help="Average each run within N intervals that all share."),
)
_repeats = click.option(
    "--repeats",
    type=click.Choice(["last", "first", "mean", "min", "max"]),
    help="Which value counts where a step has several, as from the ranks of one job. [default: last]",
)
_tracing = options.together(options.x, options.smoothing, _repeats)
_laying_out = options.together(
    click.option(
        "--rows",
        multiple=True,
        metavar="SETTING,...",
        help="A row for each value of these, or none. [default: all that differ, but seeds]",
    ),
    click.option("--cols", multiple=True, metavar="SETTING,...", help="A column for each value of these."),
    click.option(
        "--value",
        metavar="V",
        help="What a curve counts as: last, min, max, mean, count, tail:10%, at:X or reach:LEVEL. [default: last]",
    ),
    click.option(
        "--spread",
        type=click.Choice(["ci", "std", "sem", "none"]),
        default="ci",
        help="What follows the ±. [default: ci]",
    ),
    click.option(
        "--stat", type=click.Choice(["mean", "median", "iqm"]), default="mean", help="Over runs. [default: mean]"
    ),
    click.option(
        "--baseline", multiple=True, metavar="NAME=VALUE,...", help="Give each cell's gap from this one, and a p."
    ),
    click.option("--tune", multiple=True, metavar="SETTING,...", help="In each cell, keep the best values of these."),
    click.option("--by", metavar="EXPR", help="The number that --tune goes by, as in 'min(val/loss)'."),
)
_drawing = options.together(
    _tracing,
    click.option("--log", is_flag=True, help="A logarithmic y axis."),
    click.option("--log-x", is_flag=True, help="A logarithmic x axis."),
    click.option("--panel-by", multiple=True, metavar="SETTING,...", help="A panel for each value of these."),
    _grouping,
    click.option(
        "--band", type=click.Choice(["ci", "std", "range"]), default="ci", help="Around a group. [default: ci]"
    ),
)
_asking = options.together(options.selecting, options.printing)


@options.command
@click.option("--min", multiple=True, metavar="TAG,...", help="Show this tag's lowest value, and sort by it.")
@click.option("--max", multiple=True, metavar="TAG,...", help="Show its highest value, and sort by it.")
@click.option("--last", multiple=True, metavar="TAG,...", help="Show its last value, and sort by it.")
@click.option("--show", multiple=True, metavar="EXPR,...", help="Show this number, as in 'at(acc, argmin(loss))'.")
@click.option("--sort", metavar="COLUMN", help="Sort by this column, tag, setting or number instead.")
@click.option("--descending/--ascending", default=None, help="[default: the best first]")
@click.option("--limit", "-n", type=click.IntRange(min=0), metavar="N", help="Only the first N runs.")
@click.option("--columns", multiple=True, metavar="GLOB,...", help="Show these settings. [default: those that vary]")
@_repeats
@_asking
@options.tags_as_arguments
def runs(db: str, **given: Any) -> None:
    """List runs with their best values and settings."""
    options.database(db).runs(**given)


@options.command
@_asking
@options.tags_as_arguments
def tags(db: str, **given: Any) -> None:
    """List tags with their kinds, runs, points and steps."""
    options.database(db).tags(**given)


@options.command
@_laying_out
@options.x
@click.option("--smoothing", type=float, metavar="WEIGHT", help="[default: 0.6 for reach, and otherwise 0]")
@options.confidence
@click.option(
    "--best", type=click.Choice(["min", "max"]), help="Which end of the tag is better. [default: by its name]"
)
@click.option(
    "--compare", type=click.Choice(["rows", "cols"]), help="Where the rivals for bold are. [default: not across tasks]"
)
@_repeats
@click.option("--group-regex", metavar="REGEX", help="Its named groups serve as settings, as in '(?P<algo>[^_]+)_'.")
@_asking
@options.tags_as_arguments
def table(db: str, **given: Any) -> None:
    """Tabulate tags or expressions, with their means and intervals over seeds."""
    if not given["tag"]:
        raise click.UsageError("Name a tag. `dbimport tags` lists them.")
    options.database(db).table(**given)


@options.command
@click.argument("runs", nargs=-1, metavar="RUN...")
@_tracing
@_asking
def diff(runs: tuple[str, ...], db: str, **given: Any) -> None:
    """Show the settings and values in which runs differ."""
    options.database(db).diff(*runs, **given)


@options.command
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a finding.")
@_asking
@options.tags_as_arguments
def check(db: str, strict: bool, **given: Any) -> int:
    """Find runs that went NaN, diverged, stalled, went flat, spiked or never logged."""
    findings = options.database(db).check(**given)
    return 1 if strict and findings.found else 0


@options.command
@click.argument("query")
@options.db
@options.printing
def sql(query: str, db: str, **given: Any) -> None:
    """Run one read-only SQL query; - reads it from stdin."""
    options.database(db).sql(sys.stdin.read() if query == "-" else query, **given)


@options.command
@click.option("--output", "-o", "path", metavar="PATH", help="A file, or a new folder. [default: stdout]")
@click.option(
    "--kind",
    type=click.Choice(["scalars", "texts", "histograms", "hparams", "settings", "images", "audio", "graphs"]),
    help="[default: scalars; all for tfevents and sqlite]",
)
@click.option(
    "--format",
    type=click.Choice(["csv", "jsonl", "json", "parquet", "tfevents", "sqlite"]),
    help="[default: by the file's name]",
)
@click.option("--wide", is_flag=True, help="A row for each run and step, and a column for each tag.")
@_tracing
@_grouping
@options.selecting
@options.tags_as_arguments
def export(db: str, path: str | None, **given: Any) -> None:
    """Write tables, blobs, a log directory or a database."""
    if path in (None, "-") and given["format"] == "parquet" and sys.stdout.isatty():
        raise click.UsageError("Parquet is binary. Give --output FILE.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the unfinished file is deleted
    options.database(db).export(path if path and path != "-" else sys.stdout.buffer, **given)


def _limits(_context: click.Context, _option: click.Parameter, given: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(limit) if limit.strip() else None for limit in given.split(":"))
    except ValueError:
        raise click.BadParameter(f"give LOW:HIGH, as in 0:1.5 or :10, not {given!r}.") from None
    return low, high


@options.command
@click.option("--output", "-o", "path", metavar="FILE", help="PNG, SVG or PDF. [default: plot.png]")
@click.option("--terminal", is_flag=True, help="Draw in text instead.")
@_drawing
@click.option("--xlim", default=":", metavar="LOW:HIGH", callback=_limits, help="Either may be left out.")
@click.option("--ylim", default=":", metavar="LOW:HIGH", callback=_limits, help="The same for the y axis.")
@options.selecting
@options.tags_as_arguments
def plot(db: str, path: str | None, terminal: bool, **given: Any) -> None:
    """Draw scalars or histograms, a panel for each tag."""
    if terminal:
        print(options.database(db).plot(terminal=True, output=path, **given))
        return
    path = path or "plot.png"
    options.database(db).plot(output=path, **given)
    say(f"Wrote {path}.")


@options.command
@click.option("--output", "-o", "path", metavar="FILE", default="report.html", help="[default: report.html]")
@click.option("--title", metavar="TEXT", help="[default: the experiment's name]")
@click.option("--table", multiple=True, metavar="EXPR", help="Add what `dbimport table` gives for this.")
@_laying_out
@_drawing
@options.selecting
@options.tags_as_arguments
def report(db: str, path: str, **given: Any) -> None:
    """Write runs, tables and charts into one HTML file, to send to someone."""
    options.database(db).report(path, **given)
    say(f"Wrote {path}.")
