import dbimport
from dbimport.store import tables
from dbimport.store.tables import Owner
from tests import logs


def columns_of(ws, table):
    return ws.column("SELECT name FROM pragma_table_info(?)", table.name)


def test_every_table_is_listed(ws):
    ws.reload()
    in_schema = ws.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    assert sorted(in_schema) == sorted(table.name for table in tables.TABLES)


def test_every_id_is_one_that_merge_translates(ws):
    ws.reload()
    ids = {name for table in tables.TABLES for name in columns_of(ws, table) if name.endswith("_id")}
    assert ids == {table.id_column for table in tables.TABLES if table.id_column} | {
        "first_id",
        "pack_id",
        "joined_id",
        "home_id",
        "whole_id",
    }


def test_every_table_has_the_id_of_its_owner(ws):
    ws.reload()
    for table in tables.owned_by(Owner.SOURCE, Owner.RUN, Owner.FILE, Owner.SERIES, Owner.ITEM):
        assert table.owner.value in columns_of(ws, table)


def test_merge_copies_every_table_and_remove_leaves_only_what_identifies_files(ws, sweep):
    ws.db = ws.path / "whole.db"
    ws.write(b"lr: 1", run="r0", name="config.yaml")
    ws.append(logs.record(logs.value_event("sound", audio={"encoded_audio_string": bytes(9000)})), run="r0")
    ws.write(logs.TWO_TRIALS, run="search")
    for piece in ("job/0", "job/1"):
        ws.write(logs.scalar(0), run=piece)
    ws.reload(link="images")
    dbimport.open(ws.db).join(regex=r"(job)/\d")
    dbimport.open(ws.db).annotate(run="r1", label="best", note="words")
    dbimport.open(ws.db).prune("scalars", run="r2", keep_last=3)
    counts = {table.name: ws.count(table.name) for table in tables.TABLES}
    assert [name for name, count in counts.items() if not count] == ["_source_problems"]

    ws.db = ws.path / "merged.db"
    dbimport.merge(ws.path / "whole.db", ws.db)
    assert {name: ws.count(name) for name in counts} == counts

    dbimport.open(ws.db).remove(experiment="exp")
    left = {name: ws.count(name) for name in counts if ws.count(name)}
    identifying = {table.name: counts[table.name] for table in tables.TABLES if table.identifies_files}
    assert left == identifying | {
        "_run_dirs": counts["_run_dirs"] - 1,
        "_join_rules": 1,
        "_state": 1,
        "_sources": 1,
        "_points": 1,
        "_slots": 16,
    }
