"""The library's way to read and manage a database."""

from __future__ import annotations

import datetime
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Literal

from dbimport.analysis import charts, dataframes, questions, reductions, tag_table
from dbimport.analysis.checks import engine
from dbimport.analysis.curves import Repeats
from dbimport.analysis.groups import Averaging
from dbimport.analysis.lines import Viewport
from dbimport.analysis.points import Blob
from dbimport.analysis.questions import Question
from dbimport.analysis.ranking import Ranking
from dbimport.analysis.results import Layout
from dbimport.analysis.tracing import Tracing
from dbimport.common import extras, names
from dbimport.common.paths import Path, absolute
from dbimport.errors import UsageError
from dbimport.export import exporting, outputs, plots, result_tables, text_plots
from dbimport.export.figure_axes import Scales
from dbimport.manage import annotating, joining, pruning, removing, renaming, status
from dbimport.manage.retention import Retention
from dbimport.runs.grouping import Grouping
from dbimport.runs.selection import Globs, SelectionArguments, select
from dbimport.store.read import snapshot
from dbimport.store.read.user_sql import Parameters

if TYPE_CHECKING:
    from typing_extensions import Unpack

Kind = Literal["scalars", "texts", "histograms", "hparams", "settings", "images", "audio", "graphs"]


def open(db: Path) -> Database:
    """Opens a database, or a directory of shards. It never creates one."""
    return Database(db)


class Database:
    """Each call sees the database as it is then, and holds nothing open afterwards.

    Reading methods select with `tag`, `experiment` and `run` (each a glob or several), `where` (a condition on
    settings and values), `steps` (first and last, both included), `orphans` and `hidden` (include those) and `missing`
    (False leaves out runs whose logs are gone). They return a pandas DataFrame, or an Arrow table with `arrow=True`.
    With `chunk_rows` they return an iterator of those.
    """

    def __init__(self, db: Path) -> None:
        self.path = absolute(db)
        with snapshot.take(db):
            pass

    def __repr__(self) -> str:
        return f"dbimport.open({self.path!r})"

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """There is nothing to release. An iterator of chunks keeps its own connection until it ends or is dropped."""

    def scalars(
        self,
        tag: Globs = None,
        *,
        wide: bool = False,
        repeats: Repeats = "last",
        x: str = "step",
        smoothing: float = 0.0,
        bins: int | None = None,
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Every point, in written order. `wide` gives a column a tag, and `repeats` says which of a step's values.

        With "time" or a tag as `x`, there is a column `x` too. `bins` averages each run within that many intervals.
        """
        averaging = Averaging(repeats=repeats, bins=bins)
        question = questions.shaped_scalars(select(tag, selection), Tracing(x, smoothing), Grouping(), averaging, wide)
        return self._frame(question, arrow, chunk_rows)

    def texts(
        self,
        tag: Globs = None,
        *,
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        return self._frame(questions.texts(select(tag, selection)), arrow, chunk_rows)

    def histograms(
        self,
        tag: Globs = None,
        *,
        quantiles: Sequence[float] = (),
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Each `buckets` is an array with rows of left edge, right edge and count. Each quantile adds a column."""
        return self._frame(questions.histograms(select(tag, selection), tuple(quantiles)), arrow, chunk_rows)

    def hparams(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row a run and a column a hyperparameter. `tag` keeps the runs that have such a scalar."""
        return self._frame(questions.hparams(select(tag, selection)), arrow)

    def settings(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row for each run and setting, with its type and its origin. runs() gives them as columns."""
        return self._frame(questions.settings(select(tag, selection)), arrow)

    def runs(
        self,
        tag: Globs = None,
        *,
        min: Globs = None,
        max: Globs = None,
        last: Globs = None,
        sort: str | None = None,
        descending: bool | None = None,
        limit: int | None = None,
        columns: Globs = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """A row a run, with the lowest, highest or last values of the tags named, and its settings.

        The best come first, by the first of those columns or else by the column `sort`. `columns` narrows the settings.
        """
        ranking = Ranking.parse(min, max, last, sort, descending, limit, columns)
        return self._frame(questions.runs(select(tag, selection), ranking), arrow)

    def tags(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row for each tag and kind, with how many runs and points it has, and its lowest and highest step."""
        chosen = select(tag, selection)
        return self._frame(lambda state: tag_table.table(state, chosen), arrow)

    def groups(
        self,
        tag: Globs = None,
        *,
        group_by: Globs = None,
        group_regex: str | None = None,
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        repeats: Repeats = "last",
        x: str = "step",
        smoothing: float = 0.0,
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """n, mean, std, median, min, max and a confidence interval, at each step of each group of runs.

        Runs of an experiment are grouped by the settings `group_by`, and by what `group_regex` captures of their
        names. With neither, they are one group. They are interpolated onto every step that any of them has, or onto
        `grid` evenly spaced steps, and never extended past their ends. With `bins`, each is instead averaged within
        that many intervals.
        """
        grouping = Grouping(names.globs(group_by), group_regex)
        averaging = Averaging(confidence, grid, repeats, bins)
        question = questions.grouped_scalars(select(tag, selection), grouping, averaging, Tracing(x, smoothing))
        return self._frame(question, arrow, chunk_rows)

    def check(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row for each finding: non-finite, stalled, flat, spike or empty. Healthy runs give none."""
        chosen = select(tag, selection)
        return self._frame(lambda state: engine.as_answer(engine.findings(state, chosen)), arrow)

    def table(
        self,
        tag: str,
        *,
        rows: Globs = None,
        cols: Globs = None,
        value: str = "last",
        x: str = "step",
        smoothing: float | None = None,
        confidence: float = 0.95,
        best: Literal["min", "max"] | None = None,
        group_regex: str | None = None,
        format: Literal["text", "markdown", "latex"] | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Reduces each run to one `value`, and gives n, mean, std and an interval for each pair of `rows` and `cols`.

        It returns a record for each cell, or with `format` the table as text.
        """
        layout = Layout(
            rows=names.globs(rows),
            columns=names.globs(cols),
            regex=group_regex,
            reduction=reductions.parse(value),
            x=x,
            smoothing=smoothing,
            confidence=confidence,
            best=best,
        )
        results = questions.table(self.path, select(tag, selection), layout)
        if format is not None:
            return result_tables.render(results, format)
        results.log_warnings()
        return dataframes.whole(results.as_answer(), arrow)

    def diff(
        self,
        *runs: str | Iterable[str],
        tag: Globs = None,
        x: str = "step",
        smoothing: float = 0.0,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """The settings that differ between the runs, and their tags' values at the last x that all have reached."""
        patterns = tuple(pattern for given in runs for pattern in names.globs(given))
        comparison = questions.diff(self.path, patterns, select(tag, selection), Tracing(x, smoothing))
        return dataframes.whole(comparison.as_answer(), arrow)

    def blobs(
        self,
        tag: Globs = None,
        *,
        kind: Literal["images", "audio", "graphs"] | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Iterator[Blob]:
        """Images, audio clips and graphs, one at a time."""
        return _started(questions.blobs(self.path, select(tag, selection), kind))

    def sql(self, query: str, parameters: Parameters = (), *, arrow: bool = False) -> Any:
        """The result of one read-only statement."""
        convert = dataframes.converter(arrow)
        with questions.ask_in_sql(self.path, query, parameters) as answer:
            return convert(next(answer.frames(None)))

    def export(
        self,
        output: Path | IO[bytes],
        tag: Globs = None,
        *,
        kind: Kind | None = None,
        format: Literal["csv", "jsonl", "json", "parquet", "tfevents", "sqlite"] | None = None,
        wide: bool = False,
        repeats: Repeats = "last",
        group_by: Globs = None,
        group_regex: str | None = None,
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        x: str = "step",
        smoothing: float = 0.0,
        **selection: Unpack[SelectionArguments],
    ) -> None:
        """Streams a table to a file, in the format that its name ends in, or blobs to files in a new folder.

        The format "tfevents" writes a log directory, and "sqlite" a database of the runs. Without a `kind`, these have
        every kind, and a table has scalars. If it fails, `output` is as it was.
        """
        shape = exporting.Shape(
            tracing=Tracing(x, smoothing),
            grouping=Grouping(names.globs(group_by), group_regex),
            averaging=Averaging(confidence, grid, repeats, bins),
            wide=wide,
        )
        exporting.export(self.path, output, select(tag, selection), kind, format, shape)

    def plot(
        self,
        tag: Globs = None,
        *,
        x: str = "step",
        smoothing: float = 0.0,
        log: bool = False,
        log_x: bool = False,
        xlim: tuple[float | None, float | None] = (None, None),
        ylim: tuple[float | None, float | None] = (None, None),
        group_by: Globs = None,
        group_regex: str | None = None,
        panel_by: Globs = None,
        band: Literal["ci", "std", "range"] = "ci",
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        ax: Any = None,
        output: Path | None = None,
        terminal: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Draws a panel for each tag and each value of `panel_by`. Returns its matplotlib Axes, or a list for several.

        The figure is pyplot's, so that a notebook shows it, unless `output` names a PNG, SVG or PDF file to save it to.
        With `terminal`, it returns the picture as text.
        """
        scales = Scales(log, log_x, ylim, xlim)
        design = charts.Design(
            tracing=Tracing(x, smoothing),
            grouping=Grouping(names.globs(group_by), group_regex),
            averaging=Averaging(confidence, grid, bins=bins),
            band=band,
            panel_by=names.globs(panel_by),
            viewport=Viewport(log_x=log_x, zoom=scales.x_span),
        )
        if terminal and (output is not None or ax is not None):
            raise UsageError("A plot goes to the terminal or to a figure, not to both.")
        if not terminal:
            extras.check("matplotlib", "plot")
        if output is not None:
            outputs.format_of(output, plots.FORMATS)  # a wrong name should fail before the work
        with snapshot.take(self.path) as state:
            chart = charts.chart(state, select(tag, selection), design)
        chart.mention_bins(design)
        if terminal:
            return text_plots.draw(chart, scales)
        axes = plots.show(chart, scales, ax) if output is None else plots.save(chart, scales, ax, output)
        return axes[0] if len(axes) == 1 else axes

    def status(self, *, scan: bool = True) -> dict[str, Any]:
        """What `dbimport status --json` prints. `scan` lists the log directories, to count the bytes behind."""
        return status.status(self.path, scan)

    def annotate(
        self,
        *,
        experiment: Globs = None,
        run: Globs = None,
        where: str | None = None,
        label: Globs = None,
        unlabel: Globs = None,
        note: str | None = None,
        set: Mapping[str, Any] | None = None,
        unset: Globs = None,
    ) -> list[tuple[str, str]]:
        """Changes the labels, the note and the user's own settings of runs. Returns the experiment and name of each."""
        chosen = select(None, {"experiment": experiment, "run": run, "where": where})
        changes = annotating.Changes.parse(label, unlabel, note, set, unset)
        return [(each.experiment, each.name) for each in annotating.annotate(self.path, chosen, changes)]

    def join(
        self,
        *,
        experiment: Globs = None,
        run: Globs = None,
        where: str | None = None,
        name: str | None = None,
        regex: str | None = None,
        sub_runs: bool = False,
        suggest: bool = False,
        undo: bool = False,
        dry_run: bool = False,
    ) -> list[dict[str, Any]]:
        """Makes several runs one: called `name`, by what `regex` captures, or by folding `sub_runs` into their parents.

        `suggest` only lists the likely resumptions, and `undo` restores the pieces. Returns what `dbimport join --json`
        prints: each joined run with its pieces, and how many points joining hides.
        """
        chosen = select(None, {"experiment": experiment, "run": run, "where": where})
        request = joining.Request(name, regex, sub_runs, suggest, undo, dry_run)
        return [each._asdict() for each in joining.join(self.path, chosen, request)]

    def rename_run(self, old: str, new: str, *, experiment: str | None = None) -> None:
        renaming.rename_run(self.path, old, new, experiment)

    def rename_experiment(self, old: str, new: str) -> None:
        renaming.rename_experiment(self.path, old, new)

    def remove(
        self, *, experiment: Globs = None, run: Globs = None, only_missing: bool = False, where: str | None = None
    ) -> list[tuple[str, str]]:
        """Deletes runs and bars their files from later imports. `only_missing` takes only runs whose logs are gone.

        Returns the experiment and name of each.
        """
        chosen = select(None, {"experiment": experiment, "run": run, "where": where})
        return [each[:2] for each in removing.remove(self.path, chosen, only_missing)]

    def readmit(self, *, experiment: Globs = None, run: Globs = None) -> list[tuple[str, str]]:
        """Lets the next import take in the files of removed runs again."""
        return [each[:2] for each in removing.readmit(self.path, select(None, {"experiment": experiment, "run": run}))]

    def prune(
        self,
        kind: str | Iterable[str],
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        older_than: str | datetime.timedelta | None = None,
        drop_orphans: bool = False,
        experiment: Globs = None,
        run: Globs = None,
        where: str | None = None,
        tag: Globs = None,
        missing: bool = True,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Deletes the points of these kinds that none of `keep_last`, `keep_every` and `older_than` keeps.

        Later imports do not bring them back. Returns what `dbimport prune --json` prints.
        """
        chosen = select(tag, {"experiment": experiment, "run": run, "where": where, "missing": missing})
        retention = Retention.parse(keep_last, keep_every, older_than, time.time(), drop_orphans)
        return pruning.prune(self.path, chosen, kind, retention, dry_run)

    def vacuum(self) -> None:
        """Gives unused space back to the filesystem. It needs room for two copies beside the database meanwhile."""
        removing.vacuum(self.path)

    def _frame(self, question: Question, arrow: bool, chunk_rows: int | None = None) -> Any:
        convert = dataframes.converter(arrow)
        if chunk_rows is not None and chunk_rows < 1:
            raise UsageError("A chunk needs at least one row.")

        def read() -> Iterator[Any]:
            with questions.ask(self.path, question) as answer:
                yield from map(convert, answer.frames(chunk_rows))

        if chunk_rows:
            return _started(read())
        (whole,) = read()
        return whole


def _started(items: Iterator[Any]) -> Iterator[Any]:
    """Takes the first item now, so that a wrong selection raises at the call and not in some later loop."""
    first = list(itertools.islice(items, 1))
    return itertools.chain(first, items)
