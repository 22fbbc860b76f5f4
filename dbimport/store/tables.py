"""Every table, and what owns its rows. Merging, extracting, removing and rebuilding take their tables from here.

A new table needs only its line in TABLES, and a test fails until it has one. A column that is named like another
table's id must hold such ids, because a merge renumbers by that name.
"""

import enum
from typing import NamedTuple

from dbimport.store.scalars.layout import OF_SERIES, PACKS, POINTS, SEGMENTS, SLOTS


class Owner(enum.Enum):
    """What a row belongs to, and goes with. The owners from SOURCE to ITEM are named by the column of their id."""

    DATABASE = "the database"  # a merge keeps the target's rows
    SHARED = "whatever refers to it"  # a merge matches rows by their content
    SOURCE = "source_id"
    RUN = "run_id"
    FILE = "file_id"
    SERIES = "series_id"
    ITEM = "item_id"
    BLOB = "a range of numbers"  # store/blobs.py writes and deletes them with their blob
    SEGMENT = "a range of ids"


class Table(NamedTuple):
    """A table of the latest format."""

    name: str
    owner: Owner
    id_column: str | None = None  # the id that this table gives out, and that others refer to
    identifies_files: bool = False  # its rows outlive `remove`, so that barred files are known when they turn up
    lookup: str | None = None  # finds one owner's rows, where the owner's id alone would use no index

    @property
    def of_owner(self) -> str:
        """The condition for the rows of one owner, whose id is its parameter."""
        return self.lookup or f"{self.owner.value} = ?"


TABLES = (
    Table("_state", Owner.DATABASE),
    Table(SLOTS, Owner.DATABASE),
    Table("_sources", Owner.SHARED, id_column="source_id"),
    Table("Experiments", Owner.SHARED, id_column="experiment_id"),
    Table("_blobs", Owner.SHARED, id_column="blob_id"),
    Table("_layers", Owner.SHARED, id_column="layer_id"),
    Table("_blob_tails", Owner.BLOB),
    Table("_source_problems", Owner.SOURCE),
    Table("_join_rules", Owner.SOURCE),
    Table("_run_dirs", Owner.RUN, id_column="run_id", identifies_files=True),
    Table("Runs", Owner.RUN),
    Table("_pieces", Owner.RUN),
    Table("Tags", Owner.RUN, id_column="tag_id"),
    Table("_run_layers", Owner.RUN),
    Table("_settings_files", Owner.RUN),
    Table("_pruned", Owner.RUN),  # not the file's, since it must outlive a rebuild
    Table("_labels", Owner.RUN),
    Table("_notes", Owner.RUN),
    Table("_paths", Owner.RUN, identifies_files=True),
    Table("_files", Owner.RUN, id_column="file_id", identifies_files=True),
    Table("_ledger", Owner.FILE, identifies_files=True),
    Table("_cuts", Owner.FILE, identifies_files=True),
    Table("_copies", Owner.FILE),
    Table("_file_problems", Owner.FILE),
    Table("_session_logs", Owner.FILE),
    Table("_series", Owner.SERIES, id_column="series_id"),
    Table(SEGMENTS, Owner.SERIES, lookup=OF_SERIES),
    Table("_pruned_series", Owner.SERIES),
    Table("_items", Owner.SERIES, id_column="item_id"),
    Table("_parts", Owner.ITEM),
    Table("_links", Owner.ITEM),
    Table("_hparams", Owner.ITEM),
    Table("_histogram_sums", Owner.ITEM),
    Table("_clips", Owner.ITEM),
    Table(POINTS, Owner.SEGMENT),
    Table(PACKS, Owner.SEGMENT),
)

ALIASES = {"joined_id": "run_id", "home_id": "run_id", "whole_id": "file_id"}
"""The columns that hold ids under another name than their table's."""


def owned_by(*owners: Owner) -> list[Table]:
    return [table for table in TABLES if table.owner in owners]


def contents_of(owner: Owner) -> list[Table]:
    """The owner's tables that hold what was imported, rather than how to know a file again."""
    return [table for table in owned_by(owner) if not table.identifies_files]
