"""Gives a joined run the settings of its pieces, as layers of its own, so that readers need not know of pieces."""

import sqlite3
from collections import defaultdict

from dbimport.settings import layers
from dbimport.settings.model import Layer, Rank, Settings
from dbimport.store import hparams, setting_layers
from dbimport.store.joins.pieces import Piece

_INHERITED = (Rank.TEXT, Rank.FILE, Rank.PATH)  # the user's own are carried over once, with the labels


def refresh(connection: sqlite3.Connection, joined_id: int, pieces: list[Piece]) -> None:
    """`pieces` are oldest first. Each name is stored once, under the origin that wins."""
    winners_first = [layer for attempt in _attempts(pieces) for layer in _layers_of(connection, attempt)]
    values = layers.resolve(winners_first)
    by_origin: dict[str, Settings] = defaultdict(dict)
    for name, origin in layers.origins(winners_first).items():
        by_origin[origin][name] = values[name]
    inherited = [Layer(origin, Rank.JOINED, origin, settings) for origin, settings in by_origin.items()]
    if inherited != setting_layers.load(connection, Rank.JOINED, [joined_id])[joined_id]:
        setting_layers.replace(connection, Rank.JOINED, {joined_id: inherited})


def of_piece(connection: sqlite3.Connection, run_id: int) -> Settings:
    """Of a piece, or of a run that may become one."""
    return layers.resolve(
        setting_layers.load(connection, Rank.USER, [run_id])[run_id] + _layers_of(connection, [run_id])
    )


def _attempts(pieces: list[Piece]) -> list[list[int]]:
    """Newest first. An attempt is the run id of a directory, and those of the sub-runs that were folded into it."""
    by_directory = defaultdict(list)
    for piece in reversed(pieces):
        parts = [] if piece.directory == "." else piece.directory.split("/")
        parent = parts[: len(parts) - piece.prefix.count("/")]
        by_directory[tuple(parent)].append(piece)
    attempts = (sorted(attempt, key=lambda piece: bool(piece.prefix)) for attempt in by_directory.values())
    return [[piece.run_id for piece in attempt] for attempt in attempts]


def _layers_of(connection: sqlite3.Connection, run_ids: list[int]) -> list[Layer]:
    """Winners first. Of one kind of origin, those of the first run come first."""
    found = [layer for newer in setting_layers.load(connection, Rank.NEWER, run_ids).values() for layer in newer]
    found += [Layer("hparams", Rank.HPARAMS, "hparams", hparams.newest(connection, run_id)) for run_id in run_ids]
    for family in _INHERITED:
        by_run = setting_layers.load(connection, family, run_ids)
        for run_id in run_ids:
            found += sorted(by_run[run_id], key=lambda layer: layer.rank)
    return found
