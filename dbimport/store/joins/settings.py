"""Gives a joined run the settings of its pieces, as layers of its own, so that readers need not know of pieces."""

import sqlite3
from collections import defaultdict

from dbimport.settings import layers
from dbimport.settings.model import Layer, Rank, Settings
from dbimport.store import setting_layers
from dbimport.store.joins.pieces import Piece
from dbimport.store.read import annotations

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


def _attempts(pieces: list[Piece]) -> list[list[Piece]]:
    """Newest first. An attempt is a directory together with the sub-runs that were folded into it."""
    by_directory = defaultdict(list)
    for piece in reversed(pieces):
        parts = [] if piece.directory == "." else piece.directory.split("/")
        parent = parts[: len(parts) - piece.prefix.count("/")]
        by_directory[tuple(parent)].append(piece)
    return list(by_directory.values())


def _layers_of(connection: sqlite3.Connection, attempt: list[Piece]) -> list[Layer]:
    """Winners first. Of one kind of origin, the parent's come before those of its sub-runs."""
    run_ids = [piece.run_id for piece in sorted(attempt, key=lambda piece: bool(piece.prefix))]
    found = [
        Layer("hparams", Rank.HPARAMS, "hparams", annotations.of_directory(connection, run_id)) for run_id in run_ids
    ]
    for family in _INHERITED:
        by_run = setting_layers.load(connection, family, run_ids)
        for run_id in run_ids:
            found += sorted(by_run[run_id], key=lambda layer: layer.rank)
    return found
