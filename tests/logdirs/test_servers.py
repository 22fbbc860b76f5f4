"""A database that someone sent makes its reader contact no server that the reader has not named."""

import http.server
import shutil
import types

import pytest

import dbimport
from dbimport.logdirs import servers
from dbimport.logdirs.address import Address
from tests import logs, seams
from tests.board import servers as boards
from tests.logdirs import stores


@pytest.fixture
def sent(ws, monkeypatch):
    """A database with a linked image on a web server, as it is for a process that has not imported it."""
    requests = []

    class Recording(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    ws.write(logs.scalars(range(3)), logs.image(b"png" * 100))
    with stores.web_server(ws.path, Recording) as origin:
        seams.reload(ws, f"{origin}/logs", {"link": "images"})
        monkeypatch.setattr(servers, "_named", {})
        requests.clear()
        yield types.SimpleNamespace(url=f"{origin}/logs", origin=origin, requests=requests)


def test_no_reading_or_edit_contacts_the_server(ws, sent):
    db = dbimport.open(ws.db)
    for read in (lambda: list(db.blobs()), lambda: db.export(ws.path / "copy.db")):
        with pytest.raises(dbimport.BrokenLinkError, match=f"DBIMPORT_LOGDIRS={sent.url}"):
            read()
    assert db.status()["bytes_behind"] is None
    with pytest.raises(Exception, match="not contacted"):
        provider = dbimport.SqliteDataProvider(ws.db)
        (image,) = provider.read_blob_sequences(experiment_id="", plugin_name="images")["run"]["picture"]
        provider.read_blob(blob_key=image.values[-1].blob_key)
    ws.write(logs.scalar(7), run="../mine/run")
    seams.reload(ws, ws.path / "mine")
    db.prune(kind="scalars", keep_last=1)
    db.remove(run="run")
    assert sent.requests == []


def test_the_reader_can_name_the_log_directory(ws, sent, monkeypatch):
    monkeypatch.setenv("DBIMPORT_LOGDIRS", f"{sent.origin}/other {sent.origin}/log")
    with pytest.raises(dbimport.BrokenLinkError):
        list(dbimport.open(ws.db).blobs())
    monkeypatch.setenv("DBIMPORT_LOGDIRS", f"'{sent.origin}/my other' {sent.url}/")
    assert [blob.data for blob in dbimport.open(ws.db).blobs()] == [b"png" * 100]


def test_serve_follows_links_into_the_log_directory_that_it_is_given(ws, sent):
    with boards.ours(ws, sent.url) as board:
        (listed,) = board.json("plugin/images/images", run="run", tag="picture")
        assert logs.get(f"{board.url}/data/plugin/images/individualImage?{listed['query']}") == (200, b"png" * 100)


def test_a_named_log_directory_is_opened_with_its_login(ws, monkeypatch):
    ws.write(logs.image(b"png" * 100))
    shutil.make_archive(ws.path / "logs", "zip", ws.logs)
    with stores.ftp(ws, monkeypatch) as store:
        seams.reload(ws, f"zip://run::{store.url}.zip", {"link": "images"})
        monkeypatch.setattr(servers, "_named", {})
        monkeypatch.setenv("DBIMPORT_LOGDIRS", f"{store.url}.zip")
        assert [blob.data for blob in dbimport.open(ws.db).blobs()] == [b"png" * 100]


@pytest.mark.parametrize(
    "key",
    [
        "zip://logs::http://{server}/logs.zip",
        "zip://::tar://::http://{server}/logs.tar",
        "simplecache://::http://{server}/logs",
        "s3://bucket/logs::http://{server}/logs",
        "s3://bucket/logs?endpoint_url=http://{server}",
        "s3://key:secret@{server}/logs",
        "s3://{server}/logs",
        "abfs://container@{server}/logs",
        "sftp://{server}/logs",
        "HTTP://{server}/logs",
    ],
)
def test_a_server_cannot_be_hidden_in_a_stored_url(sent, key):
    with pytest.raises(PermissionError, match="not contacted"):
        Address.stored(key.format(server=sent.origin.removeprefix("http://"))).open()
    assert sent.requests == []


@pytest.mark.parametrize("url", ["s3://my.bucket-1/lr=0.1/é 1?[%", "gs://bucket", "az://container/logs"])
def test_the_readers_own_object_storage_needs_no_naming(url):
    assert servers.permitted(url) == url
