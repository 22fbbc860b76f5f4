"""schema.sql is what the steps make of format 1."""

import contextlib
import os
import sqlite3

from dbimport.store import migrations
from tests import logs

LISTING = logs.ROOT / "dbimport/store/schema.sql"
HEADING = """\
-- The whole latest format, from which a new database is made. Do not edit it: tests/store/test_listing.py writes it
-- from format1.sql and the steps, whose own files have more comments.
"""
FIRST_ROWS = f"""\
INSERT INTO _state (revision) VALUES (random());
INSERT INTO _points (id) VALUES (0);
INSERT INTO _slots VALUES {", ".join(f"({slot})" for slot in range(16))};
"""


def made(by_steps):
    """The definitions of a new database, and all its rows."""
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("BEGIN")
        migrations.create(db, () if by_steps else migrations.STEPS)
        migrations.take_pending(db, migrations.STEPS)
        db.execute("UPDATE _state SET revision = 0")
        definitions = [sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid")]
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
        return definitions, rows, migrations.version(db)


def test_a_new_database_equals_a_migrated_one():
    if os.environ.get("DBIMPORT_UPDATE_DOCS"):
        definitions, *_ = made(by_steps=True)
        LISTING.write_text("\n".join([HEADING, *(f"{sql};\n" for sql in definitions), FIRST_ROWS]))
    assert made(by_steps=False) == made(by_steps=True)
