"""Images and audio that stay in the logs."""

import random
import shutil
import sqlite3

import pytest
from tensorboard.compat.proto.event_pb2 import Event

import dbimport
from dbimport.events import framing
from dbimport.events.decoder import Decoder
from dbimport.events.tags import TagBook
from dbimport.importing import cycle
from dbimport.importing.config import ImportConfig, Tuning
from dbimport.importing.importer import Importer
from dbimport.importing.requests import OptionChanges, Request
from dbimport.importing.scheduling import Limits
from dbimport.store.write.messages import EventBatch
from dbimport.store.write.writer import CommitPolicy
from tests import logs
from tests.board import servers

PICTURES = [random.Random(seed).randbytes(3000) for seed in range(4)]


def write_pictures(ws, wall_time=1000.0, **where):
    return ws.write(logs.version(wall_time), *(logs.image(data, step) for step, data in enumerate(PICTURES)), **where)


def read(db, **selection):
    return [blob.data for blob in dbimport.open(db).blobs(**selection)]


def every_form():
    alike = [bytes(5000) + ending for ending in (b"a", b"b", b"a")]
    crowded = Event(step=9)
    crowded.summary.value.add(tag="far" * 2000, image={"encoded_image_string": PICTURES[1]})
    crowded.summary.value.add(tag="loss", simple_value=1)
    crowded.summary.value.add(tag="near", image={"encoded_image_string": PICTURES[2]})
    return [
        logs.version(),
        logs.image(PICTURES[0]),
        logs.image(b"", 1),
        logs.image(b"3", 2),  # as its width is
        logs.start(0, 1500),
        logs.record(crowded),
        logs.tensor("batch", "images", 0, "string", [5], string_val=[b"1", b"1", *alike]),
        logs.flip(logs.scalar(1), 20),
        logs.tensor("padded", "images", 0, "string", [6], string_val=[b"1", b"1", b"again"]),
        logs.tensor("packed", "images", 0, "string", [4], tensor_content=b"\x01\x01\x03\x0311onetwo"),
        logs.tensor("numbers", "images", 0, "float", [1], float_val=[1]),
        logs.tensor("clips", "audio", 0, "string", [2, 2], string_val=[b"wav1", b"dog", b"wav2", b"cat"]),
        logs.record(logs.value_event("sound", audio={"encoded_audio_string": b"wav3", "sample_rate": 8000})),
        logs.graph(),
    ]


@pytest.mark.parametrize("how", ["kernel", "protobuf", "import-op"])
def test_links_give_what_copies_give_and_can_be_copied_in(ws, how, monkeypatch):
    ws.write(*every_form())
    copied = ws.path / "copied.db"
    dbimport.reload(ws.logs, copied, name="exp")
    if how == "protobuf":
        monkeypatch.setenv("DBIMPORT_NO_KERNEL", "1")
        assert "decoder: protobuf" in ws.command("reload", "logs", "--name", "exp", "--link", "images,audio").stderr
    else:
        ws.reload(link=["images", "audio"], sink="import-op" if how == "import-op" else "sqlite")

    assert list(dbimport.open(ws.db).blobs()) == list(dbimport.open(copied).blobs())
    assert sorted(ws.column("SELECT data FROM blobs WHERE data NOT NULL")) == [b"", b"graph"]
    assert ws.count("blobs") == len(read(copied)) == 18
    assert ws.rows("SELECT label, data FROM audio WHERE tag = 'clips'") == [("dog", None), ("cat", None)]

    assert ws.reload(link="none").complete
    assert logs.dump(ws.db) == logs.dump(copied) and ws.count("_links") == 0


def test_it_is_remembered_for_each_kind_and_shown_by_status(ws):
    ws.write(*every_form())
    with dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db)) as multiplexer:
        multiplexer.AddRunsFromDirectory(ws.logs, "exp", link=["audio", "images"])
        multiplexer.Reload()
    ws.append(logs.image(b"later", 50))
    ws.reload()
    assert ws.column("SELECT data FROM blobs WHERE step = 50") == [None]
    assert "--link audio --link images" in ws.command("status").stdout

    ws.reload(link="audio")
    assert ws.column("SELECT DISTINCT plugin FROM blobs WHERE data IS NULL") == ["audio"]
    with pytest.raises(dbimport.UsageError, match=r"Cannot link graphs\. The kinds are: audio, images"):
        ws.reload(link="graphs")


def test_linked_images_take_under_a_hundredth_of_their_bytes(ws):
    ws.write(logs.version())
    ws.reload(link="images")
    before = ws.db.stat().st_size
    rng = random.Random(0)
    ws.append(*(logs.image(rng.randbytes(33_000), step) for step in range(800)))
    ws.reload()
    assert ws.count("blobs") == 800 and ws.db.stat().st_size - before < 800 * 33_000 / 100


def test_linked_bytes_count_against_neither_the_queue_nor_a_commit():
    data = memoryview(logs.image(bytes(1 << 20)))
    decoded = Decoder(TagBook(), link=frozenset({"images"})).decode(data, 10, framing.Check.ALL)
    assert decoded.item_bytes == len(b"32") and cycle._queue_size(EventBatch(None, None, decoded)) < 5000


MOVES = {
    "file": lambda ws: (ws.logs / "run" / logs.FILE).rename(ws.logs / "run" / logs.OTHER),
    "run": lambda ws: (ws.logs / "run").rename(ws.logs / "elsewhere"),
    "file to another run": lambda ws: (ws.logs / "run" / logs.FILE).rename(ws.logs / "other" / logs.OTHER),
    "log directory": lambda ws: setattr(ws, "logs", ws.logs.rename(ws.path / "moved")),
}


@pytest.mark.parametrize("shards", [None, 3])
@pytest.mark.parametrize("moved", MOVES)
def test_what_has_moved_asks_for_a_reload_and_then_reads_again(ws, moved, shards):
    write_pictures(ws)
    ws.write(logs.version(5), logs.scalar(1), run="other")
    ws.reload(link="images", shards=shards)
    MOVES[moved](ws)
    with pytest.raises(dbimport.BrokenLinkError, match=f"run/{logs.FILE} is gone.*dbimport reload LOGDIR --name exp"):
        read(ws.db)
    ws.reload()
    assert read(ws.db) in (PICTURES, PICTURES * 2)  # a file in another run or shard is imported anew
    assert ws.reload(link="none").complete
    shutil.rmtree(ws.logs)
    assert read(ws.db) in (PICTURES, PICTURES * 2)


def test_links_hold_through_renaming_joining_and_merging(ws):
    write_pictures(ws, run="job/0")
    ws.write(logs.version(2000), logs.image(b"resumed", 10, wall_time=2001), run="job/1")
    ws.reload(link="images", shards=3)
    assert read(ws.db) == [*PICTURES, b"resumed"]

    merged = ws.path / "merged.db"
    write_pictures(ws, 7.0, run="../copied/run")
    dbimport.reload(ws.path / "copied", merged, name="copied")
    dbimport.merge(ws.db, merged)
    db = dbimport.open(merged)
    db.join(regex=r"(job)/\d")
    assert read(merged, run="job") == [*PICTURES, b"resumed"] and read(merged, run="run") == PICTURES
    assert [source["link"] for source in db.status()["sources"]] == [[], ["images"]]

    assert dbimport.reload(ws.logs, merged, link="none").complete
    shutil.rmtree(ws.logs)
    assert read(merged, run="job") == [*PICTURES, b"resumed"]


def test_links_hold_when_a_file_heals(ws):
    whole = write_pictures(ws).read_bytes()
    ws.write(whole[:3500] + bytes(100) + whole[3600:])
    ws.reload(link="images")
    assert read(ws.db) == [PICTURES[0], *PICTURES[2:]]
    ws.write(whole)
    ws.reload()
    assert read(ws.db) == PICTURES and ws.count("_links") == 4


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_links_into_an_archive(ws, form):
    for wall_time, run in enumerate(("b", "a", "."), 1):
        write_pictures(ws, wall_time, run=run)
    archive = shutil.make_archive(ws.path / "packed", form, ws.logs)
    shutil.rmtree(ws.logs)
    dbimport.reload(archive, ws.db, link="images")
    assert read(ws.db) == PICTURES * 3
    assert dbimport.reload(archive, ws.db, link="none").complete
    assert ws.column("SELECT data FROM blobs ORDER BY run, step") == PICTURES * 3


def test_changed_bytes_fail_an_export_whole_and_one_image_of_a_dashboard(ws):
    path = write_pictures(ws)
    ws.reload(link="images")
    whole = path.read_bytes()
    path.write_bytes(logs.flip(whole, whole.index(PICTURES[2]) + 100))

    result = ws.command("export", "--kind", "images", "-o", "out")
    assert result.returncode == 1 and f"{path} has changed" in result.stderr and not (ws.path / "out").exists()
    with servers.ours(ws) as board:
        listed = board.json("plugin/images/images", run="run", tag="picture")
        answers = [logs.get(f"{board.url}/data/plugin/images/individualImage?{each['query']}") for each in listed]
    status, message = answers.pop(2)
    assert status == 404 and f"{logs.FILE} has changed" in message.decode()
    assert answers == [(200, PICTURES[at]) for at in (0, 1, 3)]


def test_copying_in_takes_what_is_there_and_keeps_the_other_links(ws, caplog):
    path = write_pictures(ws)
    ws.reload(link="images")
    whole = path.read_bytes()
    path.write_bytes(whole[:7000])

    result = ws.command("reload", "logs", "--link", "none")
    assert result.returncode == 1 and f"{path}: 2 linked blob(s) could not be copied in" in result.stderr
    assert ws.column("SELECT data FROM blobs ORDER BY step") == [*PICTURES[:2], None, None]
    assert ws.reload().complete and "could not be copied in" in caplog.text

    path.write_bytes(whole)
    ws.reload()
    assert ws.column("SELECT data FROM blobs ORDER BY step") == PICTURES


def test_the_links_of_a_replaced_file_come_with_a_remedy_that_works(ws):
    ws.write(logs.version(1), logs.image(PICTURES[0]))
    ws.reload(link="images")
    ws.write(logs.version(2), logs.image(PICTURES[1]), logs.image(PICTURES[2], 1))
    ws.reload()
    db = dbimport.open(ws.db)
    with pytest.raises(dbimport.BrokenLinkError, match="was replaced") as raised:
        db.export(ws.path / "copy.db")
    assert ws.command(*str(raised.value).split(": dbimport ")[1].split(), "--yes").returncode == 0
    db.export(ws.path / "copy.db")
    assert read(ws.path / "copy.db") == PICTURES[1:3]
    assert ws.reload(link="none").complete


def test_copying_in_that_was_stopped_is_finished_by_the_next_import(ws):
    write_pictures(ws)
    ws.reload(link="images")
    config = ImportConfig(tuning=Tuning(commits=CommitPolicy(total_bytes=1)))
    importer = Importer(lambda: sqlite3.connect(ws.db), config)
    importer.add(Request.parse(ws.logs, options=OptionChanges.parse(link="none")))
    assert not importer.step(limits=Limits(stopped=lambda: ws.count("_links") < 4)).complete
    assert 0 < ws.count("_links") < 4 and read(ws.db) == PICTURES
    ws.reload()
    assert ws.column("SELECT data FROM blobs ORDER BY step") == PICTURES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE _links SET byte_offset = byte_offset + 1", "has changed"),
        ("UPDATE _links SET digest = digest - (1 << 32)", "has changed"),
        ("UPDATE _links SET byte_offset = -1", "impossible link"),
        ("UPDATE _links SET byte_offset = 9223372036854775807", "cannot be read"),
        ("UPDATE _links SET digest = 1 << 62", "impossible link"),
        ("UPDATE _files SET name = 'notes.txt'", "not an event file"),
        ("DELETE FROM _links", "neither its bytes nor a link"),
    ],
)
def test_a_damaged_link_gives_no_bytes(ws, change, message):
    path = write_pictures(ws)
    ws.reload(link="images")
    shutil.copy(path, path.with_name("notes.txt"))
    ws.rows("DELETE FROM _paths")
    ws.rows(change)
    with pytest.raises(dbimport.BrokenLinkError, match=message):
        next(dbimport.open(ws.db).blobs())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.matrix(1)
def test_random_file_actions_against_a_model(ws, seed):
    """After each import, an image can be read if it was copied in or some file still has it, and otherwise cannot."""
    rng = random.Random(seed)
    files = {}  # the content of each path
    images = {}  # by tag
    whole = set()  # the paths that were never cut, and so may grow
    imported = set()
    link = "images"
    for turn in range(30):
        path = rng.choice(sorted(files)) if files else None
        new_path = ws.logs / rng.choice("ab") / f"events.out.tfevents.{turn}"
        action = rng.choice(["new", "append", "append", "move", "copy", "cut", "replace", "delete"]) if path else "new"
        if action in ("new", "replace"):
            path = new_path if action == "new" else path
            files[path] = logs.version(turn + 1)
            whole.add(path)
        if action in ("new", "replace", "append") and path in whole:
            images[f"t{turn}"] = rng.randbytes(700)
            files[path] += logs.image(images[f"t{turn}"], tag=f"t{turn}")
        elif action in ("move", "copy"):
            files[new_path] = files[path]
        elif action == "cut":
            files[path] = files[path][: rng.randint(600, len(files[path]))]
            whole.discard(path)
        if action in ("move", "delete"):
            del files[path]
            path.unlink()
        for path, content in files.items():
            ws.write(content, run=path.parent.name, name=path.name)

        link = rng.choice([link, link, link, "images", "images", "none"])
        ws.reload(link=link)
        present = {tag for tag, data in images.items() if any(data in content for content in files.values())}
        imported |= present
        stored = ws.rows("SELECT run, tag, min(data NOT NULL) FROM all_blobs GROUP BY run, tag")
        assert {tag for _, tag, _ in stored} == imported
        for run, tag, is_copied in stored:
            assert is_copied or link == "images" or tag not in present
            if is_copied or tag in present:
                assert set(read(ws.db, run=run, tag=tag, orphans=True)) == {images[tag]}
            else:
                with pytest.raises(dbimport.BrokenLinkError):
                    read(ws.db, run=run, tag=tag, orphans=True)
