"""What `export` does: it checks a request, and hands it to the writer of its format."""

import os
from collections.abc import Callable
from typing import IO

from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.export import blob_files, databases, event_files, formats, outputs
from dbimport.runs.selection import Selection
from dbimport.store.read.snapshot import Snapshot
from dbimport.tables import listings, points
from dbimport.tables.frames import Answer
from dbimport.tables.points import Shape

_TABLES: dict[str | None, Callable[[Snapshot, Selection], Answer]] = {
    "texts": points.texts,
    "histograms": points.histograms,
    "hparams": listings.hparams,
    "settings": listings.with_origins,
}
_WRITERS_OF_RUNS = {"tfevents": event_files.write, "sqlite": databases.write}
_DATABASE_EXTENSIONS = ("db", "sqlite")


def export(
    state: Snapshot,
    output: Path | IO[bytes],
    selection: Selection,
    kind: str | None,
    given_format: str | None,
    shape: Shape,
) -> None:
    """Without a `kind`, a table has scalars, and a log directory or a database has every kind."""
    path = output if isinstance(output, str | os.PathLike) else None
    if kind not in (None, "scalars") and not shape.is_as_logged:
        raise UsageError("Only scalars can be wide or grouped, smoothed, put in bins or given another x.")
    if path is not None:
        outputs.check_outside_logs(state, path)

    if kind in points.BLOB_KINDS and given_format not in _WRITERS_OF_RUNS:
        if path is None or given_format:
            raise UsageError(f"{kind.capitalize()} are exported as files. Give a folder, and no format.")
        blob_files.write(points.blobs(state, selection, kind), path)
        return
    chosen_format = _choose_format(path, given_format)
    if chosen_format not in _WRITERS_OF_RUNS:
        answer = (
            points.scalars(state, selection, shape) if kind in (None, "scalars") else _TABLES[kind](state, selection)
        )
        formats.write(answer.warning_if_empty(state.remarks, kind or "scalars"), output, chosen_format)
        return
    if path is None:
        raise UsageError(f"The format {chosen_format} cannot be written to a stream. Give a path as the output.")
    if not shape.is_as_logged:
        raise UsageError(
            f"The format {chosen_format} has points as they were logged. "
            "Only a table can be wide or grouped, smoothed, put in bins or given another x."
        )
    _WRITERS_OF_RUNS[chosen_format](state, selection, kind, path)


def _choose_format(path: Path | None, given: str | None) -> str:
    """The format that was given, or else the one that a file's name ends in."""
    if given is None and path is not None:
        extension = outputs.format_of(path, (*formats.FORMATS, *_DATABASE_EXTENSIONS))
        return "sqlite" if extension in _DATABASE_EXTENSIONS else extension
    return given or "csv"
