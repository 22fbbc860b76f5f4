"""Keeps pruned points out of a file that is read again, or that is copied into another piece of its joined run."""

import sqlite3

from dbimport.store import files
from dbimport.store.joins import copies, pieces
from dbimport.store.records import LedgerChunk
from dbimport.store.rows import AMONG, among

_PRUNED_SERIES = """
    SELECT series_id, p.run_id, p.file_id, p.tag_name, p.plugin_name, p.kind
    FROM _pruned p
    CROSS JOIN Tags t USING (run_id, tag_name, plugin_name, kind)
    CROSS JOIN _series s ON s.tag_id = t.tag_id AND s.file_id = p.file_id
    WHERE p.run_id = (SELECT run_id FROM _files WHERE file_id = :file) AND p.file_id = :file AND end_offset > :start"""
_COPY_MARKS = """
    INSERT OR IGNORE INTO _pruned (run_id, file_id, tag_name, plugin_name, kind, end_offset, marks)
    SELECT (SELECT run_id FROM _files WHERE file_id = :new), :new, tag_name, plugin_name, kind, end_offset, marks
    FROM _pruned WHERE run_id = (SELECT run_id FROM _files WHERE file_id = :other) AND file_id = :other"""


def drop_again(connection: sqlite3.Connection, written: list[tuple[int, LedgerChunk]]) -> bool:
    """Takes the parts of files that this commit has written, by file id. Returns whether blobs may now be unused."""
    if not connection.execute("SELECT 1 FROM _pruned").fetchone():
        return False
    starts = {file_id: chunk.start for file_id, chunk in reversed(written)}
    _mark_new_copies(connection, {file_id for file_id, start in starts.items() if _is_new(connection, file_id, start)})
    found = [
        row
        for file_id, start in starts.items()
        for row in connection.execute(_PRUNED_SERIES, {"file": file_id, "start": start})
    ]
    if not found:
        return False
    from dbimport.store.pruning import dropping, marks  # NumPy is slow to load, and no other import needs it

    frees_blobs = False
    for series in map(marks.SeriesKey._make, found):
        frees_blobs |= dropping.drop_again(connection, series) and series.kind == "blob"
    return frees_blobs


def _is_new(connection: sqlite3.Connection, file_id: int, start: int) -> bool:
    return not files.ledger_before(connection, file_id, start, count=1)


def _mark_new_copies(connection: sqlite3.Connection, new_file_ids: set[int]) -> None:
    """Gives them the marks of the files that they are copies of. Whichever grows longer is the one that shows."""
    run_ids = connection.execute(f"SELECT run_id FROM _files WHERE file_id {AMONG}", (among(new_file_ids),))
    for joined_id in pieces.joined_runs_of(connection, [run_id for (run_id,) in run_ids]):
        for pair in copies.originals_of(connection, pieces.of(connection, joined_id)).items():
            for new, other in (pair, pair[::-1]):
                if new in new_file_ids:
                    connection.execute(_COPY_MARKS, {"new": new, "other": other})
