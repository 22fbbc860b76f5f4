"""Options that several commands share."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from dbimport.cli.console import Console

F = TypeVar("F", bound=Callable[..., Any])


class Option(click.Option):
    """One that --help lists under a heading."""

    def __init__(self, *arguments: Any, heading: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.heading = heading


class Command(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        by_heading: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(context):
            if record := parameter.get_help_record(context):
                by_heading.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in by_heading.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def command(function: Callable[..., Any]) -> click.Command:
    return click.command(cls=Command)(function)


class Heading:
    """Stands in for click.option, for the options that it heads."""

    def __init__(self, heading: str) -> None:
        self._heading = heading

    def __call__(self, *names: str, **keywords: Any) -> Callable[[F], F]:
        return click.option(*names, cls=Option, heading=self._heading, **keywords)


_choosing = Heading("Choosing")


def globs(what: str) -> Callable[[F], F]:
    return _choosing(
        f"--{what}",
        f"-{what[0]}",
        multiple=True,
        metavar="GLOB,...",
        callback=lambda _context, _option, given: given or None,
        help=f"Only these {what}s.",
    )


def tags_as_arguments(function: Callable[..., Any]) -> Any:
    """They mean what --tag does."""

    @functools.wraps(function)
    def call(tags: tuple[str, ...], tag: tuple[str, ...] | None, **given: Any) -> Any:
        return function(tag=tags + (tag or ()) or None, **given)

    return click.argument("tags", nargs=-1, metavar="[TAG...]")(call)


def printing(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(format: str | None, as_json: bool, **given: Any) -> Any:
        return function(format=format or ("json" if as_json else "table"), **given)

    formats = click.Choice(["table", "text", "markdown", "latex", "csv", "json", "jsonl"])
    return together(
        click.option("--format", type=formats, help="[default: table, which is also called text]"),
        click.option("--json", "as_json", is_flag=True, help="The same as --format json."),
    )(call)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def _all_conditions(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        return " and ".join(f"({condition})" for condition in given)
    return given[0] if given else None


db = click.option(
    "--db",
    metavar="FILE",
    envvar="DBIMPORT_DB",
    default="dbimport.db",
    help="The database, or a directory of shards. [default: $DBIMPORT_DB, or dbimport.db]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
where = _choosing(
    "--where",
    multiple=True,
    metavar="EXPR",
    callback=_all_conditions,
    help="Only runs that meet this, as in 'lr < 1e-3 and min(loss) < 2'.",
)
hidden = _choosing("--hidden", is_flag=True, help="Include runs that are labelled hidden.")
naming_runs = together(globs("experiment"), globs("run"), where)
selecting = together(
    db,
    naming_runs,
    globs("tag"),
    _choosing("--steps", metavar="FIRST:LAST", help="Only these steps, both included, as in 9e5:1e6."),
    _choosing("--orphans", is_flag=True, help="Include points that a restart superseded."),
    _choosing("--missing/--no-missing", default=True, help="Include runs whose logs are gone. [default: include]"),
    hidden,
)
x = click.option(
    "--x", default="step", metavar="TAG", help="The x axis: step, time (spent running), wall or a tag. [default: step]"
)
smoothing = click.option(
    "--smoothing", type=float, default=0.0, metavar="WEIGHT", help="As TensorBoard's slider, from 0 to 0.999."
)
group_regex = click.option("--group-regex", metavar="REGEX", help="Group runs by what this captures of their names.")
confidence = click.option(
    "--confidence", type=float, default=0.95, metavar="P", help="Of a group's interval. [default: 0.95]"
)


def database(db: str) -> "Console":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no answer needs its threads, which spin as NumPy loads
    from dbimport.cli.console import Console  # which loads the whole reading side

    return Console(db)
