"""Every question and every edit. The command line and the Runs tab are subclasses that show results their own way.

A method imports what only it needs, since every command pays for what loads at start-up.
"""

import contextlib
import datetime
import io
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, Literal

from typing_extensions import Unpack

from dbimport.common import arguments, extras, names
from dbimport.common.arguments import checked
from dbimport.common.names import Path, absolute
from dbimport.common.remarks import Remarks
from dbimport.errors import NoMatchError, UsageError
from dbimport.export import printing
from dbimport.export.printing import Format
from dbimport.runs.grouping import Grouping
from dbimport.runs.selection import Globs, Selection, SelectionArguments, parse_steps
from dbimport.series import reductions
from dbimport.series.conditions import Condition
from dbimport.series.curves import Repeats
from dbimport.series.groups import Averaging
from dbimport.series.tracing import Tracing
from dbimport.store.read import snapshot
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter
from dbimport.tables import differences, frames, listings, points, ranking, results
from dbimport.tables.estimates import Stat
from dbimport.tables.frames import Answer, Result, Table
from dbimport.tables.layouts import Layout, Spread
from dbimport.tables.points import Blob, Shape

if TYPE_CHECKING:
    from dbimport.charts.figures import Design
    from dbimport.manage import pruning, removing

Kind = Literal["scalars", "texts", "histograms", "hparams", "settings", "images", "audio", "graphs"]


def open(db: Path) -> "Database":
    """Opens a database, or a directory of shards. It never creates one."""
    return Database(db)


class Database:
    """Each call sees the database as it is then, and holds nothing open afterwards.

    Reading methods select with `tag`, `experiment` and `run` (each a glob or several), `where` (a condition on
    settings and values), `steps` (first and last, both included), `orphans` and `hidden` (include those) and `missing`
    (False leaves out runs whose logs are gone). They return a pandas DataFrame, or an Arrow table with `arrow=True`.
    With `chunk_rows` they return an iterator of those, and with `format` the text that the command would print. An
    answer's warnings are logged, and are in a DataFrame's `attrs["warnings"]`.
    """

    _confirm_removal: "removing.Confirm | None" = None
    _confirm_pruning: "Callable[[pruning.Report], None] | None" = None

    @checked
    def __init__(self, db: Path) -> None:
        self.path = absolute(db)
        with snapshot.take(db):
            pass

    def __repr__(self) -> str:
        return f"dbimport.open({self.path!r})"

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """There is nothing to release. An iterator of chunks keeps its own connection until it ends or is dropped."""

    @checked
    def scalars(
        self,
        tag: Globs = None,
        *,
        wide: bool = False,
        repeats: Repeats | None = None,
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
        shape = Shape(Tracing(x, smoothing, repeats), None, Averaging(bins=bins), wide)
        chosen = self._select(tag, selection)
        return self._points("scalars", lambda state: points.scalars(state, chosen, shape), arrow, chunk_rows)

    @checked
    def texts(
        self,
        tag: Globs = None,
        *,
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        chosen = self._select(tag, selection)
        return self._points("texts", lambda state: points.texts(state, chosen), arrow, chunk_rows)

    @checked
    def histograms(
        self,
        tag: Globs = None,
        *,
        quantiles: Iterable[float] = (),
        arrow: bool = False,
        chunk_rows: int | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Each `buckets` is an array with rows of left edge, right edge and count. Each quantile adds a column."""
        chosen = self._select(tag, selection)
        shares = tuple(quantiles)
        return self._points("histograms", lambda state: points.histograms(state, chosen, shares), arrow, chunk_rows)

    @checked
    def hparams(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row a run and a column a hyperparameter. `tag` keeps the runs that have such a scalar."""
        chosen = self._select(tag, selection)
        return self._points("hparams", lambda state: listings.hparams(state, chosen), arrow)

    @checked
    def settings(self, tag: Globs = None, *, arrow: bool = False, **selection: Unpack[SelectionArguments]) -> Any:
        """A row for each run and setting, with its type and its origin. runs() gives them as columns."""
        chosen = self._select(tag, selection)
        return self._points("settings", lambda state: listings.with_origins(state, chosen), arrow)

    @checked
    def runs(
        self,
        tag: Globs = None,
        *,
        min: Globs = None,
        max: Globs = None,
        last: Globs = None,
        show: Globs = None,
        sort: str | None = None,
        descending: bool | None = None,
        limit: int | None = None,
        columns: Globs = None,
        repeats: Repeats | None = None,
        format: Format | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """A row a run, with the lowest, highest or last values of some curves, the numbers `show`, and its settings.

        The best come first, by the first of those columns or else by the column `sort`. `columns` narrows the settings.
        """
        tags = {"min": names.globs(min), "max": names.globs(max), "last": names.globs(last)}
        how = ranking.Ranking(
            tags,
            names.globs(show),
            sort,
            descending,
            limit,
            names.globs(columns),
            repeats,
            format in printing.FOR_PEOPLE,
        )
        chosen = self._select(tag, selection)
        return self._answer(lambda state: ranking.rank(state, chosen, how), arrow, format)

    @checked
    def tags(
        self,
        tag: Globs = None,
        *,
        format: Format | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """A row for each tag and kind, with how many runs and points it has, and its lowest and highest step."""
        chosen = self._select(tag, selection)
        return self._answer(lambda state: listings.tags(state, chosen), arrow, format)

    @checked
    def groups(
        self,
        tag: Globs = None,
        *,
        group_by: Globs = None,
        group_regex: str | None = None,
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        repeats: Repeats | None = None,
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
        shape = Shape(Tracing(x, smoothing, repeats), grouping, Averaging(confidence, grid, bins))
        chosen = self._select(tag, selection)
        return self._points("scalars", lambda state: points.scalars(state, chosen, shape), arrow, chunk_rows)

    @checked
    def check(
        self,
        tag: Globs = None,
        *,
        format: Format | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """A row for each finding: non-finite, diverged, stalled, flat, spike or empty. Healthy runs give none."""
        from dbimport.checks import engine

        chosen = self._select(tag, selection)
        return self._answer(lambda state: engine.findings(state, chosen), arrow, format)

    @checked
    def table(
        self,
        tag: Globs,
        *,
        rows: Globs = None,
        cols: Globs = None,
        value: str | None = None,
        x: str = "step",
        smoothing: float | None = None,
        confidence: float = 0.95,
        best: Literal["min", "max"] | None = None,
        compare: Literal["rows", "cols"] | None = None,
        repeats: Repeats | None = None,
        spread: Spread = "ci",
        stat: Stat = "mean",
        baseline: Globs = None,
        tune: Globs = None,
        by: str | None = None,
        group_regex: str | None = None,
        format: Format | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Gives n, mean, std and an interval of each metric, for each pair of `rows` and `cols`.

        A metric is a number, or a curve that `value` reduces, by default to its last value. It returns a record for
        each cell, or with `format` the table as text.
        """
        layout = Layout(
            rows=names.globs(rows),
            columns=names.globs(cols),
            regex=group_regex,
            reduction=None if value is None else reductions.parse(value),
            x=x,
            smoothing=smoothing,
            confidence=confidence,
            best=best,
            compare=compare,
            repeats=repeats,
            spread=spread,
            stat=stat,
            baseline=names.globs(baseline),
            tune=names.globs(tune),
            by=by,
        )
        chosen = self._select(tag, selection)
        return self._answer(lambda state: results.table(state, chosen, layout), arrow, format)

    @checked
    def diff(
        self,
        *runs: str | Iterable[str],
        tag: Globs = None,
        x: str = "step",
        smoothing: float = 0.0,
        repeats: Repeats | None = None,
        format: Format | None = None,
        arrow: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """The settings that differ between the runs, and their tags' values at the last x that all have reached."""
        patterns = tuple(pattern for given in runs for pattern in names.globs(given))
        chosen = self._select(tag, selection)
        tracing = Tracing(x, smoothing, repeats)
        return self._answer(lambda state: differences.compare(state, patterns, chosen, tracing), arrow, format)

    @checked
    def blobs(
        self,
        tag: Globs = None,
        *,
        kind: Literal["images", "audio", "graphs"] | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> Iterator[Blob]:
        """Images, audio clips and graphs, one at a time."""
        chosen = self._select(tag, selection)

        def read() -> Iterator[Blob]:
            with self._reading() as state:
                yield from points.blobs(state, chosen, kind)

        return _started(read())

    @checked
    def sql(self, query: str, parameters: Any = (), *, format: Format | None = None, arrow: bool = False) -> Any:
        """The result of one read-only statement. `parameters` are a sequence or a mapping."""
        from dbimport.store.read import user_sql

        with user_sql.run(self.path, query, parameters) as found:
            return self._present(Result(frames.of_rows(found.header, found.batches), Remarks()), arrow, format)

    @checked
    def export(
        self,
        output: Path | IO[bytes],
        tag: Globs = None,
        *,
        kind: Kind | None = None,
        format: Literal["csv", "jsonl", "json", "parquet", "tfevents", "sqlite"] | None = None,
        wide: bool = False,
        repeats: Repeats | None = None,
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
        from dbimport.export import exporting

        grouping = Grouping(names.globs(group_by), group_regex)
        averaging = Averaging(confidence, grid, bins)
        shape = Shape(Tracing(x, smoothing, repeats), grouping if grouping.is_given else None, averaging, wide)
        chosen = self._select(tag, selection)
        with self._reading() as state:
            exporting.export(state, output, chosen, kind, format, shape)

    @checked
    def plot(
        self,
        tag: Globs = None,
        *,
        x: str = "step",
        smoothing: float = 0.0,
        log: bool = False,
        log_x: bool = False,
        xlim: Sequence[float | None] = (None, None),
        ylim: Sequence[float | None] = (None, None),
        group_by: Globs = None,
        group_regex: str | None = None,
        panel_by: Globs = None,
        band: Literal["ci", "std", "range"] = "ci",
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        repeats: Repeats | None = None,
        ax: Any = None,
        output: Path | None = None,
        terminal: bool = False,
        **selection: Unpack[SelectionArguments],
    ) -> Any:
        """Draws a panel for each tag and each value of `panel_by`. Returns its matplotlib Axes, or a list for several.

        The figure is pyplot's, so that a notebook shows it, unless `output` names a PNG, SVG or PDF file to save it to.
        With `terminal`, it returns the picture as text. A number is drawn against the setting `x`.
        """
        from dbimport.charts.figures import Design
        from dbimport.charts.scales import Scales

        design = Design(
            tracing=Tracing(x, smoothing, repeats),
            grouping=Grouping(names.globs(group_by), group_regex),
            averaging=Averaging(confidence, grid, bins=bins),
            band=band,
            panel_by=names.globs(panel_by),
            scales=Scales(log, log_x, ylim, xlim),
        )
        return self._draw(self._select(tag, selection), design, ax, output, terminal)

    @checked
    def report(
        self,
        output: Path,
        tag: Globs = None,
        *,
        title: str | None = None,
        table: str | Iterable[str] = (),
        rows: Globs = None,
        cols: Globs = None,
        value: str | None = None,
        spread: Spread = "ci",
        stat: Stat = "mean",
        baseline: Globs = None,
        tune: Globs = None,
        by: str | None = None,
        x: str = "step",
        smoothing: float = 0.0,
        log: bool = False,
        log_x: bool = False,
        group_by: Globs = None,
        group_regex: str | None = None,
        panel_by: Globs = None,
        band: Literal["ci", "std", "range"] = "ci",
        confidence: float = 0.95,
        grid: int | None = None,
        bins: int | None = None,
        repeats: Repeats | None = None,
        **selection: Unpack[SelectionArguments],
    ) -> None:
        """Writes one HTML file that needs no server: the runs, their findings, and a chart of each tag, as in plot().

        Each `table` adds what table() gives for it. Its rows go by `rows`, or else by `group_by`.
        """
        from dbimport.board.report import contents, document
        from dbimport.export import outputs

        outputs.format_of(output, ("html", "htm"))
        shared = {"group_regex": group_regex, "confidence": confidence, "repeats": repeats}
        groups = {"group_by": names.globs(group_by), "panel_by": names.globs(panel_by), "band": band}
        drawing = {"x": x, "smoothing": smoothing, "log": log, "log_x": log_x, "grid": grid, "bins": bins}
        places = {"rows": names.globs(rows or group_by), "cols": names.globs(cols), "baseline": names.globs(baseline)}
        numbers = {"value": value, "spread": spread, "stat": stat, "tune": names.globs(tune), "by": by}
        request = contents.Request(
            title, names.globs(table), selection, places | numbers | shared, drawing | groups | shared
        )
        chosen = self._select(tag, selection)
        with self._reading() as state:
            outputs.check_outside_logs(state, output)
            page = document.document(contents.contents(self.path, state, chosen, request))
        with outputs.new_file(output) as file:
            file.write(page.encode(errors="backslashreplace"))

    @checked
    def serve(
        self,
        *,
        run: Globs = None,
        where: str | None = None,
        hidden: bool = False,
        host: str | None = None,
        port: int | None = None,
        path_prefix: str | None = None,
    ) -> Any:
        """Starts `dbimport serve` in the background.

        What it returns has `url` and `stop()`, and shows in a notebook.
        """
        from dbimport.board.background import Served

        given = {"host": host, "port": port, "path_prefix": path_prefix}
        flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
        return Served(self.path, {"runs": names.globs(run), "where": where, "hidden": hidden}, flags)

    @checked
    def status(self, *, scan: bool = True) -> dict[str, Any]:
        """What `dbimport status --json` prints. `scan` lists the log directories, to count the bytes behind."""
        from dbimport.manage import status

        return status.status(self.path, scan)

    @checked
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
        from dbimport.manage import annotating

        chosen = self._select(None, {"experiment": experiment, "run": run, "where": where})
        changes = annotating.Changes.parse(label, unlabel, note, set, unset)
        return [(each.experiment, each.name) for each in annotating.annotate(self._editing(), chosen, changes)]

    @checked
    def define(self, name: str | None = None, expression: str | None = None, *, remove: bool = False) -> dict[str, str]:
        """Stores a name for a curve or a number, or forgets one. Returns all definitions, by their names."""
        from dbimport.manage import defining

        return defining.define(self.path, name, expression, remove)

    @checked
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
        force: bool = False,
    ) -> list[dict[str, Any]]:
        """Makes several runs one: called `name`, by what `regex` captures, or by folding `sub_runs` into their parents.

        `suggest` only lists the likely resumptions, and `undo` restores the pieces. Returns what `dbimport join --json`
        prints: each joined run with its pieces, and how many points joining hides.
        """
        from dbimport.manage import joining

        chosen = self._select(None, {"experiment": experiment, "run": run, "where": where})
        request = joining.Request(name, regex, sub_runs, suggest, undo, dry_run, force)
        return [each._asdict() for each in joining.join(self.path, chosen, request)]

    @checked
    def split(
        self, *, experiment: Globs = None, run: Globs = None, where: str | None = None, dry_run: bool = False
    ) -> list[dict[str, Any]]:
        """Makes a run of each event file of the runs, also of later ones.

        Returns what `dbimport split --json` prints.
        """
        from dbimport.manage import joining

        chosen = self._select(None, {"experiment": experiment, "run": run, "where": where})
        return joining.split(self.path, chosen, dry_run)

    @checked
    def rename_run(self, old: str, new: str, *, experiment: str | None = None) -> None:
        from dbimport.manage import renaming

        renaming.rename_run(self.path, old, new, experiment)

    @checked
    def rename_experiment(self, old: str, new: str) -> None:
        from dbimport.manage import renaming

        renaming.rename_experiment(self.path, old, new)

    @checked
    def remove(
        self, *, experiment: Globs = None, run: Globs = None, only_missing: bool = False, where: str | None = None
    ) -> list[tuple[str, str]]:
        """Deletes runs and bars their files from later imports. `only_missing` takes only runs whose logs are gone.

        Returns the experiment and name of each.
        """
        from dbimport.manage import removing

        chosen = self._select(None, {"experiment": experiment, "run": run, "where": where})
        return [each[:2] for each in removing.remove(self.path, chosen, only_missing, self._confirm_removal)]

    @checked
    def readmit(self, *, experiment: Globs = None, run: Globs = None) -> list[tuple[str, str]]:
        """Lets the next import take in the files of removed runs again."""
        from dbimport.manage import removing

        return [
            each[:2] for each in removing.readmit(self.path, self._select(None, {"experiment": experiment, "run": run}))
        ]

    @checked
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
        from dbimport.manage import pruning
        from dbimport.manage.retention import Retention

        chosen = self._select(tag, {"experiment": experiment, "run": run, "where": where, "missing": missing})
        retention = Retention.parse(keep_last, keep_every, older_than, time.time(), drop_orphans)
        return pruning.prune(self.path, chosen, kind, retention, dry_run, self._confirm_pruning)

    @checked
    def vacuum(self) -> int:
        """Returns the bytes that it freed. It needs room for two copies beside the database meanwhile."""
        from dbimport.manage import removing

        return removing.vacuum(self.path)

    def _select(self, tag: Globs, given: SelectionArguments) -> Selection:
        return select(tag, given)

    def _reading(self) -> contextlib.AbstractContextManager[Snapshot]:
        return snapshot.take(self.path)

    def _editing(self) -> contextlib.AbstractContextManager[Snapshot]:
        return snapshot.editing(self.path)

    def _answer(self, question: Callable[[Snapshot], Table], arrow: bool, format: str | None = None) -> Any:
        with self._reading() as state:
            return self._present(Result(question(state), state.remarks), arrow, format)

    def _present(self, result: Result, arrow: bool, format: str | None) -> Any:
        """It is called while the result can still be read."""
        if format is not None:
            spelled = io.BytesIO()
            with io.TextIOWrapper(spelled, "utf-8", "backslashreplace", "\n", write_through=True) as file:
                printing.write(result, format, file)
                return spelled.getvalue().decode()
        table = frames.converter(arrow)(next(result.table.as_answer().frames(None)))
        if not arrow:
            table.attrs["warnings"] = result.remarks.warnings
        return table

    def _draw(self, chosen: Selection, design: "Design", ax: Any, output: Path | None, terminal: bool) -> Any:
        from dbimport.charts import panels
        from dbimport.export import outputs, plots, text_plots

        if terminal and (output is not None or ax is not None):
            raise UsageError("A plot goes to the terminal or to a figure, not to both.")
        if not terminal:
            extras.check("matplotlib", "plot")
        if output is not None:
            outputs.format_of(output, plots.FORMATS)  # a wrong name should fail before the work
        with self._reading() as state:
            chart = panels.chart(state, chosen, design)
        for panel in (panel for panel in chart.panels if panel.remark):
            chart.remarks.warn(f"{panel.tag} {panel.facet}".rstrip() + f": {panel.remark}")
        if chart.notes:
            chart.remarks.note(" ".join(chart.notes))
        with contextlib.ExitStack() as drawing:
            drawing.callback(chart.remarks.log)
            if terminal:
                return text_plots.draw(chart)
            axes = plots.show(chart, ax) if output is None else plots.save(chart, ax, output)
        return axes[0] if len(axes) == 1 else axes

    def _points(
        self, what: str, question: Callable[[Snapshot], Answer], arrow: bool, chunk_rows: int | None = None
    ) -> Any:
        """For an answer that is computed as it is read."""

        def answer(state: Snapshot) -> Answer:
            return question(state).warning_if_empty(state.remarks, what)

        def chunks() -> Iterator[Any]:
            with self._reading() as state:
                for frame in answer(state).frames(chunk_rows):
                    state.remarks.log()
                    yield frames.converter(arrow)(frame)

        if chunk_rows is not None and chunk_rows < 1:
            raise UsageError("A chunk needs at least one row.")
        return _started(chunks()) if chunk_rows else self._answer(answer, arrow)


def select(tag: Globs, given: SelectionArguments) -> Selection:
    known = SelectionArguments.__annotations__
    if unknown := given.keys() - known:
        raise TypeError(f"Unexpected argument {min(unknown)!r}. To select, use tag, {', '.join(known)}.")
    arguments.check({name: value for name, value in given.items() if name != "steps"}, SelectionArguments)
    where = given.get("where")
    return Selection(
        points=PointFilter(parse_steps(given.get("steps")), given.get("orphans", False)),
        experiments=_globs("experiment", given.get("experiment")),
        runs=_globs("run", given.get("run")),
        tags=_globs("tag", tag),
        missing=given.get("missing", True),
        where=None if where is None else Condition.parse(where),
        hidden=given.get("hidden", False),
    )


def _globs(what: str, given: Globs) -> tuple[str, ...]:
    """A list that some computation left empty must not choose everything."""
    patterns = names.globs(given)
    if given is not None and not patterns:
        raise NoMatchError(f"The list of {what}s is empty, so it matches nothing. None chooses all.")
    return patterns


def _started(items: Iterator[Any]) -> Iterator[Any]:
    """Takes the first item now, so that a wrong selection raises at the call and not in some later loop."""
    first = list(itertools.islice(items, 1))
    return itertools.chain(first, items)
