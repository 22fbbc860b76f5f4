"""Points the series of pieces at the tags of their joined run, and back at their own. No point is moved."""

import sqlite3
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dbimport.events.model import NEVER_ORPHANED
from dbimport.store.joins.pieces import Piece
from dbimport.store.rows import AMONG, among

Scope = Mapping[Piece, Collection[str] | None]
"""Some pieces of one run, each with the names of some of its own tags. None stands for all."""

_UNPREFIXED_PLUGINS = NEVER_ORPHANED | {"custom_scalars"}  # their dashboards look for fixed tags


class _Tag(NamedTuple):
    tag_id: int
    name: str
    plugin: str
    kind: str


class _Link(NamedTuple):
    """A piece's tag, and the joined run's that shows it."""

    piece_id: int
    own_id: int
    joined: _Tag


def fold(connection: sqlite3.Connection, scope: Scope) -> set[str]:
    """The series of copied files stay behind, and so out of sight. Returns the tags' names in the joined run."""
    links = _links(connection, scope)
    connection.executemany(
        "UPDATE _series SET tag_id = ? WHERE tag_id = ? AND file_id NOT IN (SELECT file_id FROM _copies)",
        [(link.joined.tag_id, link.own_id) for link in links],
    )
    return {link.joined.name for link in links}


def unfold(connection: sqlite3.Connection, scope: Scope) -> None:
    own_ids = {(link.piece_id, link.joined.tag_id): link.own_id for link in _links(connection, scope)}
    series = connection.execute(
        f"SELECT series_id, run_id, tag_id FROM _series CROSS JOIN _files USING (file_id) WHERE tag_id {AMONG}",
        (among({joined_tag_id for _, joined_tag_id in own_ids}),),
    ).fetchall()
    connection.executemany(
        "UPDATE _series SET tag_id = ? WHERE series_id = ?",
        [(own_ids[run_id, tag_id], series_id) for series_id, run_id, tag_id in series if (run_id, tag_id) in own_ids],
    )


def drop_unused(connection: sqlite3.Connection, joined_id: int, pieces: list[Piece]) -> None:
    """Deletes the joined run's tags that no piece has any more, as after a file was read again."""
    used = among(link.joined.tag_id for link in _links(connection, dict.fromkeys(pieces)))
    connection.execute(f"DELETE FROM Tags WHERE run_id = ? AND tag_id NOT {AMONG}", (joined_id, used))


def own_name(joined_name: str, plugin: str, prefix: str) -> str:
    """What a piece with this prefix calls a tag of the joined run."""
    return joined_name if plugin in _UNPREFIXED_PLUGINS else joined_name.removeprefix(prefix)


def _links(connection: sqlite3.Connection, scope: Scope) -> list[_Link]:
    return [
        _Link(piece.run_id, own.tag_id, _joined_tag(connection, piece, own))
        for piece, names in scope.items()
        for own in _tags_of(connection, piece.run_id, names)
    ]


def _tags_of(connection: sqlite3.Connection, run_id: int, names: Collection[str] | None) -> list[_Tag]:
    sql = "SELECT tag_id, tag_name, plugin_name, kind FROM main.Tags INDEXED BY _tags_by_run WHERE run_id = ?"
    if names is None:
        return sorted(map(_Tag._make, connection.execute(sql, (run_id,))))
    return sorted(_Tag(*row) for name in names for row in connection.execute(f"{sql} AND tag_name = ?", (run_id, name)))


def _joined_tag(connection: sqlite3.Connection, piece: Piece, own: _Tag) -> _Tag:
    """Creates it if need be, with the metadata of `own`."""
    name = own.name if own.plugin in _UNPREFIXED_PLUGINS else piece.prefix + own.name
    for tag in _tags_of(connection, piece.joined_id, [name]):
        if (tag.plugin, tag.kind) == (own.plugin, own.kind):
            return tag
    (tag_id,) = connection.execute(
        "INSERT INTO Tags (run_id, tag_name, display_name, plugin_name, plugin_data, description, data_class, kind) "
        "SELECT ?, ?, display_name, plugin_name, plugin_data, description, data_class, kind FROM Tags WHERE tag_id = ? "
        "RETURNING tag_id",
        (piece.joined_id, name, own.tag_id),
    ).fetchall()[0]
    return own._replace(tag_id=tag_id, name=name)
