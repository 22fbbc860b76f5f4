import dataclasses
import inspect
from pathlib import Path

import pytest

import dbimport
from dbimport.cli import cli
from dbimport.runs.selection import SelectionArguments
from tests import logs
from tests.compatibility import sample

HERE = Path(__file__).parent
RELEASED_FORMATS = [1, 2, 3]
RUNS = {1: ["all", "gone", "new name", "resumed"], 2: ["all", "gone", "job", "media", "new name", "resumed"]}
RUNS[3] = [*RUNS[2], "table", "trials", "trials@1"]


@pytest.mark.parametrize("version", RELEASED_FORMATS)
def test_a_released_database_opens_whole_and_resumes(ws, version):
    columns, expected = sample.unpack(f"v{version}.zip", ws)
    assert len(dbimport.open(ws.db).scalars("loss", run="all")) == 1501
    assert sample.contents(ws.db, columns) == expected and all(expected.values())
    assert sample.reload(ws).events == 0 and sample.contents(ws.db, columns) == expected

    ws.append(logs.scalar(1501)[20:], logs.tensor("tf2", step=1, float_val=[2]), logs.image(b"png", 2), run="all")
    ws.write(logs.scalars(range(55, 70), since=3000), run="resumed", name="events.out.tfevents.3.host")
    assert sample.reload(ws).points == 18
    for view, rows in ws.clean_import([f"all_{view}" for view in logs.POINT_VIEWS]).items():
        held = ws.rows(f"SELECT * FROM {view} WHERE run IN ('all', 'resumed')")
        assert sorted(held, key=repr) == [row for row in rows if row[1] in ("all", "resumed")]
    assert sorted(ws.column("SELECT run_name FROM Runs")) == RUNS[version]
    assert ws.rows("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("version", RELEASED_FORMATS)
def test_released_shards_read_as_their_file_does(ws, version):
    sample.unpack(f"v{version}-sweep.zip", ws)
    of_shards, of_file = (dbimport.open(db).scalars() for db in (ws.path / "shards", ws.db))
    assert len(of_shards) == 86 and of_shards.equals(of_file)


def test_the_links_prunes_and_joins_of_format_2_go_on_working(ws):
    sample.unpack("v2.zip", ws)
    ws.write(logs.version(3000), logs.scalars(range(12, 20), since=3001), run="job/version_2")
    sample.reload(ws)
    db = dbimport.open(ws.db)
    assert [blob.data for blob in db.blobs(run="media", kind="images")] == [sample.LONG_IMAGE, b"last"]
    assert [blob.data for blob in db.blobs(run="media", kind="audio")] == [b"wav", b"linked"]
    assert list(db.scalars(run="job").step) == list(range(20))


def test_the_metric_files_and_definitions_of_format_3_go_on_working(ws):
    sample.unpack("v3.zip", ws)
    ws.append(b"4,0.25\n", run="table", name="results.csv")
    assert sample.reload(ws).points == 1
    ws.write((sample.RESULTS + b"4,0.25\n5,0.2\n").replace(b",", b", "), run="table", name="results.csv")
    assert sample.reload(ws).points == 1
    assert list(dbimport.open(ws.db).scalars("twice", run="table").value) == [1, 0.9, 0.7, 0.5, 0.4]


def arguments(name, function):
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        place = f"{at}: " if each.kind == each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.name == "selection":
            yield from (f"{name}({key})" for key in SelectionArguments.__annotations__)
        else:
            yield f"{name}({place}{each.name}{default})"


def interface(db):
    for name in dbimport.__all__:
        yield name
        thing = getattr(dbimport, name)
        if inspect.isfunction(thing):
            yield from arguments(name, thing)
            continue
        fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        for member in dict.fromkeys([*fields, *vars(thing)]):
            function = vars(thing).get(member)
            if member == "__init__" and not fields:
                yield from arguments(name, function)
            elif not member.startswith("_") and name != "SqliteDataProvider":  # whose methods are TensorBoard's
                member = f"{name}.{member}"
                yield from arguments(member, function) if inspect.isfunction(function) else [member]
    for name, command in cli.commands.items():
        flags = [flag for option in command.params for flag in option.opts + option.secondary_opts]
        yield from (f"dbimport {name} {flag}" for flag in flags if flag.startswith("-"))
    yield from (f"status.{key}" for key in dbimport.open(db).status())
    yield from (f"SQL {view}({columns})" for view, columns in sample.public_columns(db).items())


def test_the_public_interface_is_the_listed_one(ws):
    """Add lines to interface.txt freely. To change or drop one breaks somebody's program."""
    ws.reload()
    assert sorted(interface(ws.db)) == (HERE / "interface.txt").read_text().splitlines()
