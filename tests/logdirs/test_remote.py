import contextlib
import itertools
import os
import random
import sqlite3
import uuid

import pytest

import dbimport
from dbimport.daemon.loop import Watcher
from dbimport.daemon.observer import Observer
from dbimport.importing.config import ImportConfig
from dbimport.importing.requests import Request
from dbimport.logdirs import urls
from dbimport.logdirs.address import Address
from dbimport.logdirs.location import Pace
from tests import logs, seams
from tests import s3 as s3_server
from tests.board import servers

LOOKING = ["head", "list"]  # whether the prefix is there at all, which each `reload` asks first


@pytest.fixture
def s3(ws, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with s3_server.running(lambda settings: [monkeypatch.setenv(*pair) for pair in settings.items()]) as server:
        bucket = f"b{uuid.uuid4().hex}"
        server.client.create_bucket(Bucket=bucket)
        server.url, server.bucket = f"s3://{bucket}/logs", bucket
        server.sync = lambda: server.upload(ws.logs, bucket)
        server.reload = lambda **options: seams.reload(ws, server.url, clock=seams.NO_WAITING, **options)
        yield server


@pytest.mark.matrix(0)
def test_more_than_a_page_of_objects_with_throttling_and_server_errors(ws, s3):
    for run in range(350):
        ws.write(logs.scalars(range(5)), logs.image(b"png"), run=f"sweep/é {run}?[%")
        ws.write(logs.scalars(range(3, 8), since=2000), run=f"sweep/é {run}?[%", name=logs.OTHER)
        ws.write(b"weights", run=f"sweep/é {run}?[%", name="model.pt")
    ws.write(logs.scalar(1), run=".")
    s3.sync()
    s3.upload(ws.logs / "sweep" / "é 1?[%", s3.bucket, "logs-beside")
    faults = itertools.cycle(
        [(503, "SlowDown"), *[None] * 40, (500, "InternalError"), *[None] * 40, (503, "ServiceUnavailable"), None]
    )
    s3.interfere = lambda kind: next(faults)
    report = s3.reload()
    assert report.complete and report.requests == len(s3.requests) > 701 + 20
    assert logs.dump(ws.db) == ws.clean_import()

    s3.interfere, s3.requests = None, []
    report = s3.reload()
    assert [kind for kind, *_ in s3.requests] == [*LOOKING, "list", "list"]
    assert (report.requests, report.bytes_fetched) == (4, 0)


def test_only_new_ranges_of_changed_objects_are_read(ws, s3):
    for run in "ab":
        ws.write(logs.scalars(range(5000)), run=run)
    s3.sync()
    with dbimport.DbImportMultiplexer(lambda: sqlite3.connect(ws.db)) as multiplexer:
        multiplexer.AddRunsFromDirectory(s3.url + "/", "exp")
        multiplexer.Reload()
        ws.append(more := logs.scalars(range(5000, 5100)), run="a")
        s3.sync()
        s3.requests.clear()
        report = multiplexer.Reload()
    assert [kind for kind, *_ in s3.requests] == ["list", "get", "get"] and report.bytes_fetched == len(
        more
    ) + 512 + 128
    assert logs.dump(ws.db) == ws.clean_import() and dbimport.open(ws.db).status()["bytes_behind"] == 0


@pytest.mark.parametrize("change", ["grows", "other content", "shorter content", "deleted"])
@pytest.mark.parametrize("at_request", [1, 2])
@pytest.mark.matrix(3)
def test_an_object_replaced_in_the_middle_of_a_read(ws, s3, change, at_request):
    rng, gets = random.Random(0), itertools.count(1)
    ws.write(*(logs.image(rng.randbytes(1 << 20), step) for step in range(5)))
    s3.sync()

    def replace(kind):
        if kind == "get" and next(gets) == at_request:
            if change == "deleted":
                s3.client.delete_object(Bucket=s3.bucket, Key=f"logs/run/{logs.FILE}")
                return
            count = {"grows": 1, "other content": 6, "shorter content": 1}[change]
            ws.write(
                *(logs.image(rng.randbytes(1 << 20), 5 + step) for step in range(count)),
                mode="ab" if change == "grows" else "wb",
            )
            s3.sync()

    s3.interfere = replace
    s3.reload()
    if change == "deleted":
        s3.sync()
        s3.reload()
    assert change != "shorter content" or logs.dump(ws.db, ["blobs"]) == ws.clean_import(["blobs"])
    s3.reload()
    assert logs.dump(ws.db, ["blobs"]) == ws.clean_import(["blobs"])
    assert ws.count("all_blobs") == ws.count("(SELECT DISTINCT data FROM all_blobs)")


def test_an_idle_bucket_is_listed_ever_less_often(ws, s3):
    ws.write(logs.scalar(1))
    s3.sync()
    now, listings = [0], []
    location = Address.parse(s3.url).open(seams.NO_WAITING._replace(monotonic=lambda: now[0]))
    for now[0] in range(0, 1200, 2):
        location.scan((), Pace(2, 60))
        listings += [now[0]] * location.take_traffic().requests
    gaps = [after - before for before, after in itertools.pairwise(listings)]
    assert gaps == sorted(gaps) and (gaps[0], gaps[-1]) == (2, 58)
    location.scan((), Pace(2, 60, rescan=True))
    assert location.take_traffic().requests == 1


def test_credentials_and_buckets_that_are_not_there(ws, s3):
    ws.write(logs.scalar(1))
    s3.sync()
    s3.reload()
    nobody = {key: value for key, value in os.environ.items() if key not in s3_server.LOGIN}
    result = ws.command("reload", s3.url, env=nobody)
    assert (
        result.returncode == 1 and "Unable to locate credentials. Check that the store's credentials" in result.stderr
    )
    result = ws.command("reload", "s3://absent/logs")
    assert result.returncode == 2 and "s3://absent/logs does not exist" in result.stderr
    s3.interfere = lambda kind: (400, "ExpiredToken")
    (error,) = s3.reload().errors
    assert "ExpiredToken" in error.message and "credentials" in error.message
    assert ws.rows("SELECT missing FROM Runs") == [(0,)] and ws.steps() == [1]
    assert ws.command("reload", "nosuch://place").returncode == 2


def test_a_prefix_is_awaited_by_watch_and_its_runs_are_missing_once_it_is_emptied(ws, s3, caplog):
    caplog.set_level("INFO")
    ws.write(logs.scalar(1))
    observer = Observer(2)
    with contextlib.closing(Watcher(ws.db, [Request.parse(s3.url)], ImportConfig(), Pace(2, 2), observer)) as watcher:

        def complaint():
            watcher.rescan()
            watcher.cycle()
            return observer.complaint()

        assert complaint() is None and f"Waiting for {s3.url}" in caplog.text
        s3.sync()
        assert complaint() is None and ws.steps() == [1]
        s3.client.delete_object(Bucket=s3.bucket, Key=f"logs/run/{logs.FILE}")
        assert "is gone" in complaint() and ws.column("SELECT missing FROM Runs") == [1]


def test_an_object_in_glacier_is_called_archived(ws, s3):
    key = {"Bucket": s3.bucket, "Key": f"logs/run/{logs.FILE}"}
    s3.client.put_object(**key, Body=logs.scalar(1), StorageClass="GLACIER")
    (error,) = s3.reload().errors
    assert "archived" in error.message and "credentials" not in error.message
    s3.client.restore_object(**key, RestoreRequest={"Days": 1})
    assert s3.reload().complete and ws.steps() == [1]


def test_secrets_in_a_url_reach_neither_the_database_nor_a_log(ws, s3):
    ws.write(logs.scalar(1), logs.flip(logs.scalar(2), 20), logs.scalar(3))
    s3.sync()
    said = ""
    for bucket, code in ((s3.bucket, 0), ("absent", 2)):
        result = ws.command("reload", f"s3://SECRETID:SECRET/k+y@{bucket}/logs?X-Amz-Signature=SECRETSIGN", "--json")
        assert result.returncode == code
        said += result.stdout + result.stderr
    assert all("SECRETID" in authorization for *_, authorization in s3.requests)
    said += ws.command("status").stdout
    assert ws.rows("SELECT DISTINCT experiment FROM scalars") == [(s3.url,)] and s3.url in said
    assert "SECRET" not in said and not any(b"SECRET" in file.read_bytes() for file in ws.path.glob("test.db*"))


@pytest.mark.parametrize(
    "url, public",
    [
        ("s3://bucket/run:1@host/what?", "s3://bucket/run:1@host/what?"),
        ("s3://KEY:7/Secret@bucket/logs", "s3://bucket/logs"),
        ("sftp://me:p@ss@host:22/logs@2", "sftp://host:22/logs@2"),
        ("https://token@host/logs?a=1&b=2", "https://host/logs"),
        ("http://host:8080/a@b", "http://host:8080/a@b"),
        ("abfs://container@account/logs?sig=x", "abfs://container@account/logs"),
        ("simplecache::s3://id:key@bucket", "simplecache::s3://bucket"),
        ("zip://a@b::s3://id:key@bucket/c.zip", "zip://a@b::s3://bucket/c.zip"),
        ("logs/a:b@c?d=e", "logs/a:b@c?d=e"),
    ],
)
def test_what_is_public_in_a_url(url, public):
    assert urls.split(url).public == public


def test_serve_follows_a_bucket_through_an_outage_and_counts_its_requests(ws, s3):
    with servers.ours(ws, s3.url, "--interval", 0.1, "--max-interval", 0.1, "--metrics-port", 0) as board:
        board.daemon.says("up to date")
        # Listings alone, since a refused HEAD has no body to name the cause, and so reads as another failure.
        s3.interfere = lambda kind: kind == "list" and (403, "AccessDenied")
        board.daemon.says("credentials")
        ws.write(logs.scalar(1))
        s3.sync()
        s3.interfere = None
        logs.eventually(lambda: board.get("plugin/scalars/scalars", run="run", tag="loss")[0] == 200)
        url = board.daemon.says(r"http://\S+/metrics")[0]
        logs.eventually(lambda: f"dbimport_remote_bytes_total {len(logs.scalar(1))}.0" in logs.get(url)[1].decode())
    assert board.daemon.log.count("credentials") == 1


def test_other_fsspec_filesystems_and_exclusions(ws):
    import fsspec

    for run in ("a", "a/cache", "b"):
        ws.write(logs.scalars(range(3)), run=run)
    url = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").put(str(ws.logs), url, recursive=True)
    assert dbimport.reload(url, ws.db, name="exp", exclude="cache").runs == 2
    assert logs.dump(ws.db) == ws.clean_import(exclude="cache")
    assert dbimport.reload(f"file://{ws.logs}", ws.path / "file.db").points == 9


def test_an_error_that_mentions_a_range_is_still_an_error(ws, s3):
    ws.write(logs.scalar(1))
    s3.sync()
    s3.interfere = lambda kind: (403, "AccessDenied to lr_range_test") if kind == "get" else None
    assert len(s3.reload().errors) == 1


def test_a_move_while_objects_cannot_be_read_is_not_a_second_run(ws, s3):
    ws.write(logs.scalars(range(5)), run="a")
    s3.sync()
    s3.reload()
    (ws.logs / "a").rename(ws.logs / "b")
    s3.sync()
    s3.client.delete_object(Bucket=s3.bucket, Key=f"logs/a/{logs.FILE}")
    s3.interfere = lambda kind: (400, "ExpiredToken") if kind == "get" else None
    assert not s3.reload().complete
    s3.interfere = None
    assert dbimport.reload(s3.url.replace("s3:", "s3a:"), ws.db).complete and logs.dump(ws.db) == ws.clean_import()
    s3.interfere = lambda kind: (403, "AccessDenied")
    assert dbimport.open(ws.db).status()["bytes_behind"] is None


def test_settings_files_cost_no_listing_and_one_request_when_they_change(ws, s3):
    def requests_of_a_reload(**options):
        s3.sync()
        s3.requests.clear()
        s3.reload(options=options)
        return [kind for kind, *_ in s3.requests[len(LOOKING) :]]

    for run in "ab":
        ws.write(logs.scalar(1), run=run)
        ws.write(b"lr: 1", run=f"{run}/.hydra", name="config.yaml")
    ws.write(b'{"seed": 7}', run=".", name="args.json")
    assert requests_of_a_reload(skip="settings") == ["list", "get", "get"]
    assert requests_of_a_reload(skip=()).count("list") == 1
    assert ws.count("settings") == 4 and requests_of_a_reload() == ["list"]

    ws.write(b"lr: 2", run="b/.hydra", name="config.yaml")
    assert requests_of_a_reload() == ["list", "get"]
    assert ws.rows("SELECT run, value FROM settings WHERE name = 'lr' ORDER BY run") == [("a", 1), ("b", 2)]


def test_a_link_takes_one_ranged_read_and_no_listing(ws, s3):
    images = [bytes([step]) * 1000 for step in range(3)]
    ws.write(*(logs.image(data, step, f"tag{step}") for step, data in enumerate(images)), run="é 1?[%")
    s3.sync()
    s3.reload(options={"link": "images"})
    s3.requests.clear()
    assert [blob.data for blob in dbimport.open(ws.db).blobs()] == images
    assert [(kind, bool(byte_range)) for kind, byte_range, _ in s3.requests] == [("get", True)] * 3
    with servers.ours(ws) as board:
        (listed,) = board.json("plugin/images/images", run="é 1?[%", tag="tag1")
        assert logs.get(f"{board.url}/data/plugin/images/individualImage?{listed['query']}") == (200, images[1])

    s3.client.delete_object(Bucket=s3.bucket, Key=f"logs/é 1?[%/{logs.FILE}")
    with pytest.raises(dbimport.BrokenLinkError, match="is gone"):
        list(dbimport.open(ws.db).blobs())
    s3.sync()
    assert s3.reload(options={"link": "none"}).complete and ws.column("SELECT data FROM blobs ORDER BY step") == images
