"""The points of chosen tags as tables, in written order."""

import base64
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbimport.common import media
from dbimport.common.arrays import POINT, Array
from dbimport.errors import UsageError
from dbimport.events.model import PLUGINS, skip_word
from dbimport.runs import grouping
from dbimport.runs.grouping import Grouping, Groups, Members
from dbimport.runs.selection import Selection, chosen_tags
from dbimport.series import arrays, curves, groups, statistics
from dbimport.series.axes import STEP
from dbimport.series.choosing import chosen_curves
from dbimport.series.curves import Curve, Repeats
from dbimport.series.groups import Averaged, Averaging, Bins
from dbimport.series.sources import Sources
from dbimport.series.statistics import Statistics
from dbimport.series.tracing import AS_LOGGED, Chunk, Tracer, Tracing
from dbimport.store.links import LinkReader
from dbimport.store.read import items
from dbimport.store.read.items import ItemPoint
from dbimport.store.read.snapshot import Snapshot
from dbimport.store.read.tags import PointFilter, TagRow
from dbimport.tables import frames
from dbimport.tables.frames import Answer, Column, Piece

_LABELS = ("experiment", "run", "tag")
_PIECE_ITEMS = 256
BLOB_KINDS = ("images", "audio", "graphs")

_Columns = dict[str, Column]


@dataclass(frozen=True)
class Shape:
    """How scalars are laid out in a table."""

    tracing: Tracing = AS_LOGGED
    grouping: Grouping | None = None
    averaging: Averaging = field(default_factory=Averaging)
    wide: bool = False

    def __post_init__(self) -> None:
        if self.wide and (self.grouping or self.averaging.bins):
            raise UsageError("Scalars can be wide, or else grouped or in bins, but not both at once.")

    @property
    def is_as_logged(self) -> bool:
        return (
            not (self.wide or self.grouping or self.averaging.bins)
            and self.tracing.x == STEP
            and not self.tracing.smoothing
        )


class Blob(NamedTuple):
    """An image, an audio clip, a graph or run metadata, byte for byte."""

    experiment: str
    run: str
    tag: str
    plugin: str
    step: int
    wall_time: float
    position: int
    data: bytes
    orphaned: bool

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items() if name != "data")
        return f"Blob({shown}, data=<{len(self.data):,} bytes>)"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """A notebook shows an image, and plays a clip. SVG is not shown, since it can hold a script."""
        form = media.form_of(self.data) if self.plugin in ("images", "audio") else None
        if form is None or form.extension == "svg":
            return {}
        encoded = base64.b64encode(self.data).decode()
        if form.mime_type in ("image/png", "image/jpeg"):
            return {form.mime_type: encoded}
        source = f'src="data:{form.mime_type};base64,{encoded}"'
        return {"text/html": f"<img {source}>" if self.plugin == "images" else f"<audio controls {source}></audio>"}


def _long_form(wanted: PointFilter, empty: _Columns, parts: Iterator[tuple[TagRow, _Columns]]) -> Answer:
    """A row for each point. The column `orphaned` is kept only if orphans were asked for."""
    kept = [name for name in empty if wanted.orphans or name != "orphaned"]

    def pieces() -> Iterator[Piece]:
        for tag, columns in parts:
            yield Piece((tag.run.experiment, tag.run.name, tag.name), [columns[name] for name in kept])

    return Answer((*_LABELS, *kept), [empty[name] for name in kept], pieces())


def _scalar_columns(chunk: Chunk, has_x: bool) -> _Columns:
    columns: _Columns = {"step": chunk.points["step"], "wall_time": chunk.points["wall_time"], "value": chunk.y}
    if has_x:
        columns["x"] = np.ma.masked_invalid(chunk.x)  # type: ignore[no-untyped-call,unused-ignore]
    columns["orphaned"] = np.full(len(chunk.y), chunk.orphaned)
    return columns


def scalars(state: Snapshot, selection: Selection, shape: Shape) -> Answer:
    tags = chosen_curves(state, selection)
    if shape.grouping is not None:
        tracer, tags = groups.counting_each_job_once(state, tags, selection.points, shape.tracing)
        members = Groups(state, tags, shape.grouping).members()
        grouping.warn_of_unlike(state, (group.tags for group in members), shape.grouping.regex)
        return _grouped_scalars(members, tracer, shape.averaging)
    tracer = Tracer(Sources(state, as_logged=not shape.averaging.bins), tags, selection.points, shape.tracing)
    if shape.wide:
        return _wide_scalars(tags, tracer, shape.tracing.repeats or "last")
    return _binned_scalars(tags, tracer, shape.averaging.bins) if shape.averaging.bins else _scalars(tags, tracer)


def _scalars(tags: list[TagRow], tracer: Tracer) -> Answer:
    has_x = not tracer.axis.is_step
    parts = ((tag, _scalar_columns(chunk, has_x)) for tag, chunk in tracer.chunks_of_all(tags))
    nothing = Chunk(np.empty(0, POINT), np.empty(0), np.empty(0), orphaned=False)
    return _long_form(tracer.wanted, _scalar_columns(nothing, has_x), parts)


def _binned_scalars(tags: list[TagRow], tracer: Tracer, count: int) -> Answer:
    """A row for each bin in which a run has points, with their mean and their number."""
    bins = _shared_bins(tags, tracer, count)

    def pieces() -> Iterator[Piece]:
        for tag in tags:
            means = bins[tag.name].means(tracer.chunks(tag))
            columns = [column[means.counts > 0] for column in (bins[tag.name].centres, means.values, means.counts)]
            yield Piece((tag.run.experiment, tag.run.name, tag.name), columns)

    header = (*_LABELS, "step" if tracer.axis.is_step else "x", "value", "points")
    return Answer(header, [np.empty(0), np.empty(0), np.empty(0, np.int64)], pieces())


def _wide_scalars(tags: list[TagRow], tracer: Tracer, repeats: Repeats) -> Answer:
    """A row for each run and step, and a column for each tag. One run is in memory at a time."""
    tag_names = sorted({tag.name for tag in tags})
    has_x = not tracer.axis.is_step

    def pieces() -> Iterator[Piece]:
        for run, its_tags in itertools.groupby(tags, lambda tag: tag.run):
            read = {tag.name: list(tracer.chunks(tag)) for tag in its_tags}
            logged = {name: _by_step(chunks, lambda chunk: chunk.y, repeats) for name, chunks in read.items()}
            steps = np.unique(np.concatenate([curve.x for curve in logged.values()]))
            columns = dict.fromkeys(tag_names, _not_logged(len(steps)))
            for name, curve in logged.items():
                columns[name] = _not_logged(len(steps))
                columns[name][np.searchsorted(steps, curve.x)] = curve.y
            positions = [steps]
            if has_x:
                x = _by_step([chunk for chunks in read.values() for chunk in chunks], lambda chunk: chunk.x, "last")
                positions.append(np.ma.masked_invalid(x.y))  # type: ignore[no-untyped-call,unused-ignore]
            yield Piece((run.experiment, run.name), [*positions, *columns.values()])

    header = ["x", *tag_names] if has_x else tag_names
    empty = [np.empty(0, np.int64), *(_not_logged(0) for _ in header)]
    return Answer(("experiment", "run", "step", *header), empty, pieces())


def _grouped_scalars(members: list[Members], tracer: Tracer, averaging: Averaging) -> Answer:
    """Each setting that the groups go by is a further column."""
    all_tags = (tag for group in members for tag in group.tags)
    bins = _shared_bins(all_tags, tracer, averaging.bins) if averaging.bins else {}
    setting_names = list(dict.fromkeys(name for group in members for name in group.settings))
    settings = [frames.typed([group.settings.get(name) for group in members]) for name in setting_names]

    def averaged(group: Members) -> Averaged | None:
        if bins:
            return groups.binned(group.tags, tracer, bins[group.tag], averaging.confidence)
        read = groups.functions(group.tags, tracer)
        return read.averaged(read.grid(averaging.grid), averaging.confidence)

    def pieces() -> Iterator[Piece]:
        for number, group in enumerate(members):
            if found := averaged(group):
                its_settings = [column[np.full(len(found.x), number)] for column in settings]
                yield Piece((group.experiment, group.name, group.tag), [found.x, *found.statistics, *its_settings])

    has_whole_steps = tracer.axis.is_step and not bins
    empty = [np.empty(0, np.int64 if has_whole_steps else float)]
    empty += [np.empty(0, np.int64 if name == "n" else float) for name in Statistics._fields]
    empty += [column[:0] for column in settings]
    x_name = "step" if tracer.axis.is_step else "x"
    return Answer(("experiment", "group", "tag", x_name, *Statistics._fields, *setting_names), empty, pieces())


def _shared_bins(tags: Iterable[TagRow], tracer: Tracer, count: int) -> dict[str, Bins]:
    """By tag. They cover all its runs, so that groups can be compared."""
    by_name = defaultdict(list)
    for tag in tags:
        by_name[tag.name].append(tag)
    return {name: Bins.over(tracer.extent(its_tags), count) for name, its_tags in by_name.items()}


def _by_step(chunks: list[Chunk], values: Callable[[Chunk], Array], repeats: Repeats) -> Curve:
    return curves.one_per_x(curves.joined([Curve(chunk.points["step"], values(chunk)) for chunk in chunks]), repeats)


def _not_logged(rows: int) -> Array:
    return np.ma.MaskedArray(np.full(rows, np.nan), mask=np.ones(rows, bool))


def _items(tags: list[TagRow], wanted: PointFilter, own_columns: Callable[[list[ItemPoint]], _Columns]) -> Answer:
    def columns(batch: list[ItemPoint]) -> _Columns:
        return {
            "step": np.array([item.step for item in batch], np.int64),
            "wall_time": np.array([item.wall_time for item in batch], float),
            **own_columns(batch),
            "orphaned": np.array([item.orphaned for item in batch], bool),
        }

    def parts() -> Iterator[tuple[TagRow, _Columns]]:
        for tag in tags:
            found = items.items(tag, wanted)
            while batch := list(itertools.islice(found, _PIECE_ITEMS)):
                yield tag, columns(batch)

    return _long_form(wanted, columns([]), parts())


def texts(state: Snapshot, selection: Selection) -> Answer:
    return _items(
        chosen_tags(state, selection, "text"), selection.points, lambda batch: {"text": [item.data for item in batch]}
    )


def histograms(state: Snapshot, selection: Selection, quantiles: Sequence[float] = ()) -> Answer:
    def columns(batch: list[ItemPoint]) -> _Columns:
        buckets = [arrays.buckets(item.data) for item in batch]
        found = np.array([statistics.quantiles(each, quantiles) for each in buckets if quantiles])
        return {
            "count": np.array([item.total for item in batch], float),
            "min": np.array([item.min for item in batch], float),
            "max": np.array([item.max for item in batch], float),
            "buckets": buckets,
            **{f"q{share:g}": found.reshape(-1, len(quantiles))[:, at] for at, share in enumerate(quantiles)},
        }

    if not all(0 <= share <= 1 for share in quantiles):
        raise UsageError("A quantile goes from 0 to 1.")
    return _items(chosen_tags(state, selection, "histogram"), selection.points, columns)


def blobs(state: Snapshot, selection: Selection, kind: str | None) -> Iterator[Blob]:
    links = LinkReader(state.connections)
    is_empty = True
    for tag in chosen_tags(state, selection, "blob", [name for name in PLUGINS if skip_word(name) == kind]):
        for point in items.blobs(tag, selection.points, links):
            is_empty = False
            yield Blob(
                experiment=tag.run.experiment,
                run=tag.run.name,
                tag=tag.name,
                plugin=tag.plugin,
                step=point.step,
                wall_time=math.nan if point.wall_time is None else point.wall_time,
                position=point.position,
                data=point.data,
                orphaned=bool(point.orphaned),
            )
    if is_empty:
        state.remarks.warn(f"The selection has no {kind or 'blobs'}.")
