"""A Database for the command line: it prints its results, and asks before it deletes."""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from dbimport import terminal
from dbimport.common.remarks import counted, size
from dbimport.database import Database
from dbimport.export import grids, printing
from dbimport.store.read.snapshot import RunRow
from dbimport.tables.frames import Result, Table

if TYPE_CHECKING:
    from dbimport.manage.pruning import Report

_LISTED_RUNS = 20


class Console(Database):
    def asking(self, yes: bool) -> "Console":
        if not yes:
            self._confirm_removal = _ask_to_remove
            self._confirm_pruning = self._ask_to_prune
        return self

    def _present(self, result: Result, arrow: bool, format: str | None) -> Table:
        with contextlib.suppress(BrokenPipeError):  # as from `| head`, which must not change the exit code
            printing.write(result, format or "table", sys.stdout)
        return result.table

    @staticmethod
    def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        print(*grids.text(grids.Grid(header, rows)), sep="\n")

    @staticmethod
    def amount_of(report: "Report") -> str:
        runs = counted(len(report["runs"]), "run")
        orphans = f" (including {counted(report['orphans'], 'hidden orphan')})" if report["orphans"] else ""
        return f"{counted(report['points'], 'point')}{orphans} of {runs}, about {size(report['bytes'])}"

    @staticmethod
    def list_pruned(report: "Report") -> None:
        runs = report["runs"]
        _list_runs(
            [(f"{run['experiment']}  {run['run']}  {counted(run['points'], 'point')}", run["missing"]) for run in runs]
        )

    def _ask_to_prune(self, report: "Report") -> None:
        self.list_pruned(report)
        if not terminal.agrees(f"Delete {self.amount_of(report)}?"):
            raise click.ClickException("Nothing was pruned. --yes prunes without asking.")


def _ask_to_remove(runs: list[RunRow], only_copies: set[RunRow]) -> None:
    _list_runs([(f"{run.experiment}  {run.name}", run in only_copies) for run in runs])
    if not terminal.agrees(f"Remove {counted(len(runs), 'run')} from the database?"):
        raise click.ClickException("Nothing was removed. --yes removes without asking.")


def _list_runs(runs: list[tuple[str, bool]]) -> None:
    """Takes a line for each run that is to lose points, and whether those are the only copy. Such runs come first."""
    for line, is_only_copy in sorted(runs, key=lambda run: not run[1])[:_LISTED_RUNS]:
        warning = "  (logs gone or changed: this is the only copy)" if is_only_copy else ""
        terminal.say(f"  {line}{warning}")
    if len(runs) > _LISTED_RUNS:
        terminal.say(f"  ... and {len(runs) - _LISTED_RUNS:,} more")
    if only_copies := sum(is_only_copy for _, is_only_copy in runs):
        terminal.say(f"The database holds the only copy of points of {counted(only_copies, 'run')}.")
