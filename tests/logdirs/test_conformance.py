"""Whatever holds the logs, the database is what an import of the directory gives."""

import http.server
import io
import random
import shutil
import socket
import tarfile
import zipfile

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import dbimport
from dbimport.common.clock import SYSTEM_CLOCK
from dbimport.importing.config import Tuning
from dbimport.logdirs import urls
from dbimport.logdirs.address import Address
from dbimport.logdirs.archives import Archive
from dbimport.logdirs.buckets import Bucket
from dbimport.logdirs.local import LocalFile
from tests import logs, seams
from tests.logdirs import stores

RUNS = [".", "a", "a/deep", "b é%20#+", "c", "d"]


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A library that falls back on its default endpoint fails the test, and reaches nothing."""
    look_up = socket.getaddrinfo
    others = []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror(f"{host} is not loopback")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    yield
    assert not others


def points(value, steps):
    return b"".join(logs.scalar(step, value) for step in steps)


def assert_as_the_directory(ws, report):
    assert report.complete, report.errors
    assert logs.dump(ws.db, logs.CLEAN_VIEWS) == ws.clean_import(logs.CLEAN_VIEWS)


@pytest.mark.parametrize("kind", stores.STORES)
@pytest.mark.matrix(8)
def test_import_grow_and_replace_under_threads(ws, monkeypatch, kind):
    for number, run in enumerate(RUNS):
        ws.write(points(number, range(600)), run=run)
    ws.write(b"weights", run="a", name="model.pt")
    locations = []

    def open_once(address, clock):  # as under `watch`, with whatever the store remembers
        locations.append(locations[0] if locations else address.open(clock))
        return locations[0]

    with stores.STORES[kind](ws, monkeypatch) as store:

        def reload():
            store.publish()
            report = seams.reload(ws, store.url, tuning=Tuning(threads=4, batch_bytes=8192), open_location=open_once)
            assert_as_the_directory(ws, report)
            return report.points

        assert reload() == 600 * len(RUNS)
        ws.append(points(7, range(600, 700)), run="a")
        ws.write(points(8, range(5)), run="new")
        assert reload() == 105
        ws.write(points(9, range(600)), run="c")  # of the same size, and perhaps within the same second
        assert reload() == 600
        assert reload() == 0


@pytest.mark.parametrize("kind", ["file", "memory", "http", "ftp", "sftp", "s3", "hf", "zip-url"])
def test_a_mistyped_log_directory_is_wrong_usage_and_creates_nothing(ws, monkeypatch, kind):
    ws.write(logs.scalar(1))
    with stores.STORES[kind](ws, monkeypatch) as store:
        store.publish()
        for typo in (store.url[:-1], f"{store.url}x/deeper"):
            with pytest.raises(dbimport.UsageError, match="does not exist"):
                seams.reload(ws, typo, clock=seams.NO_WAITING)
    assert not ws.db.exists()


@pytest.mark.parametrize("kind", ["http", "ftp", "sftp", "logs.zip"])
def test_the_runs_of_a_deleted_log_directory_are_missing(ws, monkeypatch, kind):
    ws.write(logs.scalar(1))
    with stores.STORES[kind](ws, monkeypatch) as store:
        store.publish()
        seams.reload(ws, store.url)
        shutil.rmtree(ws.logs)
        (ws.path / "logs.zip").unlink(missing_ok=True)
        with pytest.raises(dbimport.UsageError, match="does not exist"):
            seams.reload(ws, store.url)
    assert ws.column("SELECT missing FROM Runs") == [1] and ws.steps() == [1]


@pytest.mark.parametrize(
    "known_hosts, refusal",
    [
        ("{hashed} {key}", None),
        ("# a remark\n\n@cert-authority * {other}\n|1|bad {other}\n{host} {other}\nalias,[127.0.0.?]:* {key} me", None),
        ("", "is not in known_hosts"),
        ("127.0.0.1 {key}", "is not in known_hosts"),
        ("*,!{host} {key}", "is not in known_hosts"),
        ("{host} {other}", "differs"),
        ("{host} {key}\n@revoked * {key}", "revoked"),
    ],
)
def test_sftp_sends_a_login_only_to_a_known_host(ws, monkeypatch, known_hosts, refusal):
    ws.write(logs.scalar(1))
    logins = []
    with stores.sftp(ws, monkeypatch, known_hosts, logins) as store:
        report = seams.reload(ws, store.url)
    if refusal:
        assert refusal in report.errors[0].message and logins == []
    else:
        assert ws.steps() == [1] and logins == [stores.PASSWORD]


def test_sftp_cannot_be_reached_unchecked_through_a_chain(ws, monkeypatch):
    with stores.sftp(ws, monkeypatch) as store, pytest.raises(dbimport.UsageError, match="unchecked"):
        Address.parse(f"dir://::{store.url}")


def test_a_link_to_a_directory_over_ftp_is_not_passed_over_in_silence(ws, monkeypatch):
    from pyftpdlib.handlers import FTPHandler

    monkeypatch.setattr(FTPHandler, "ftp_MLSD", lambda self, path: self.respond("500 Unknown command."))
    (ws.logs / "weights").symlink_to(ws.write(logs.scalar(1)))
    (ws.logs / "outside").symlink_to(ws.write(logs.scalar(2), run="../elsewhere").parent)
    with stores.ftp(ws, monkeypatch) as store:
        (error,) = seams.reload(ws, store.url).errors
        assert error.run == "outside" and "link to a directory" in error.message
        assert seams.reload(ws, store.url, {"exclude": "outside"}).complete
    assert ws.steps() == [1]


@pytest.mark.parametrize("kind", ["ftp", "sftp"])
def test_a_wrong_password_is_named(ws, monkeypatch, kind):
    with stores.STORES[kind](ws, monkeypatch) as store:
        (error,) = seams.reload(ws, store.url.replace(stores.LOGIN, "me:wrong"), clock=seams.NO_WAITING).errors
    assert "credentials" in error.message


def test_a_directory_that_ftp_refuses_is_not_an_empty_one(ws, monkeypatch):
    path = ws.write(logs.scalar(1))
    with stores.ftp(ws, monkeypatch, closed=path.parent) as store:
        (error,) = seams.reload(ws, store.url).errors
    assert "does not list /logs/run" in error.message


def test_a_link_over_ftp_is_a_problem_and_not_a_short_file(ws, monkeypatch):
    from pyftpdlib.handlers import FTPHandler

    monkeypatch.setattr(FTPHandler, "ftp_MLSD", lambda self, path: self.respond("500 Unknown command."))
    ws.write(logs.scalar(1))
    (ws.logs / "run" / logs.OTHER).symlink_to(ws.write(logs.scalars(range(2, 50)), run="../elsewhere"))
    with stores.ftp(ws, monkeypatch) as store:
        (problem,) = seams.reload(ws, store.url).problems
    assert "not a regular file" in str(problem)
    assert ws.steps() == [1]


def test_a_range_past_the_end_is_known_by_its_status_alone(ws):
    class Terse(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(416, "")
            self.end_headers()

    with stores.web_server(ws.path, Terse) as origin:
        assert Bucket(f"{origin}/logs", seams.NO_WAITING).read(logs.FILE, 10, 5) == b""


def test_links_over_sftp_are_followed_as_on_disk(ws, monkeypatch):
    ws.write(logs.scalar(1))
    (ws.logs / "latest").symlink_to("run")
    (ws.logs / "run" / "loop").symlink_to(ws.logs)
    (ws.logs / "outside").symlink_to(ws.write(logs.scalar(2), run="../elsewhere").parent)
    with stores.sftp(ws, monkeypatch) as store:
        assert_as_the_directory(ws, seams.reload(ws, store.url))
    assert ws.steps() == [1, 2]


@pytest.mark.parametrize("path", ["absent", f"logs/run/{logs.FILE}"])
def test_a_web_address_that_is_no_directory_is_an_error(ws, path):
    ws.write(logs.scalar(1))
    with stores.web_server(ws.path) as origin, pytest.raises(dbimport.UsageError, match="does not exist"):
        seams.reload(ws, f"{origin}/{path}")


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_by_google_cloud_storage_is_about_credentials(ws, status):
    from gcsfs.retry import validate_response

    class Refusing(MemoryFileSystem):
        def find(self, path, **_):
            validate_response(status, b'{"error": {"code": %d, "message": "No access."}}' % status, path)

        ls = find

    fsspec.register_implementation("refusing", Refusing, clobber=True)
    (error,) = seams.reload(ws, "refusing://bucket", clock=seams.NO_WAITING).errors
    assert "credentials" in error.message and "network" not in error.message


@pytest.mark.parametrize(
    "url, on_windows, path",
    [
        ("file://localhost/logs", False, "/logs"),
        ("file://logs/a", False, "logs/a"),
        ("file:///C:/logs", True, "C:/logs"),
        ("file://C:/logs", True, "C:/logs"),
        ("file://server/share/logs", True, "//server/share/logs"),
        ("file:////server/share/logs", True, "//server/share/logs"),
    ],
)
def test_the_path_in_a_file_url(url, on_windows, path):
    assert urls.file_path(url, on_windows) == path


def test_a_file_url_that_was_never_encoded(ws):
    run = ws.write(logs.scalar(1), run="top%20").parent
    assert Address.parse(f"file://{run}").target == str(run)


def test_a_folder_of_an_archive_by_a_relative_path(ws, monkeypatch):
    with zipfile.ZipFile(ws.path / "all.zip", "w") as packed:
        packed.writestr(f"logs\\run\\{logs.FILE}", logs.scalar(1))
        packed.writestr(f"logs-old/run/{logs.FILE}", logs.scalar(2))
        packed.writestr(f"__MACOSX/logs-old/run/._{logs.FILE}", b"not events")
    monkeypatch.chdir(ws.path)
    assert dbimport.reload("zip://logs::all.zip", ws.db).complete
    assert ws.rows("SELECT experiment, run, step FROM scalars") == [("zip://logs::all.zip", "run", 1)]
    assert dbimport.reload("all.zip", ws.path / "all.db").runs == 2
    with pytest.raises(dbimport.UsageError, match="does not exist"):
        dbimport.reload("zip://typo::all.zip", ws.path / "typo.db")
    assert not (ws.path / "typo.db").exists()
    monkeypatch.chdir(ws.logs)
    assert dbimport.open(ws.db).status()["bytes_behind"] == 0


def pack(path, members, mode="w"):
    with tarfile.open(path, mode) as packed:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))


@pytest.mark.parametrize("name, mode", [("logs.tar", "w"), ("logs.tgz", "w:gz")])
@pytest.mark.parametrize("size", [0, 300, 1024, 1100])
def test_an_archive_that_is_cut_short_is_an_error(ws, name, mode, size):
    pack(ws.path / name, {f"{run}/{logs.FILE}": random.Random(run).randbytes(500) for run in "abc"}, mode)
    (ws.path / name).write_bytes((ws.path / name).read_bytes()[:size])
    (error,) = dbimport.reload(ws.path / name, ws.db).errors
    assert "not a whole, readable zip or tar archive" in error.message


def test_links_in_a_tar(ws):
    original = ws.write(logs.scalar(1), run="a")
    for run, link in (("hard", "hardlink_to"), ("soft", "symlink_to")):
        (ws.logs / run).mkdir()
        getattr(ws.logs / run / logs.FILE, link)(original if run == "hard" else f"../a/{logs.FILE}")
    with tarfile.open(ws.path / "logs.tgz", "w:gz") as packed:
        packed.add(ws.logs, ".")
    assert_as_the_directory(ws, seams.reload(ws, ws.path / "logs.tgz"))
    assert ws.steps() == [1, 1, 1]


def test_an_archive_that_is_rewritten_meanwhile_gives_no_other_members_bytes(ws):
    members = {"a": b"a" * (2 << 20), "b": b"b" * (2 << 20)}
    pack(ws.path / "logs.tar", members)
    archive = Archive(LocalFile(str(ws.path / "logs.tar"), clock=lambda: 0.0))
    archive.find(lambda path: True)
    pack(ws.path / "logs.tar", dict(reversed(members.items())))
    with pytest.raises(OSError, match="changed while"):
        archive.read("a", 0, 10)


def test_a_compressed_tar_is_read_a_few_times_in_whatever_order_it_is_asked_for(ws):
    members = {str(number): random.Random(number).randbytes(100_000) for number in range(60)}
    pack(ws.path / "logs.tgz", members, "w:gz")
    packed = (ws.path / "logs.tgz").read_bytes()
    fsspec.filesystem("memory").pipe("/whole.tgz", packed)
    archive = Archive(Bucket("memory://whole.tgz", SYSTEM_CLOCK))
    for name in reversed(archive.find(lambda path: True)):
        assert (
            archive.read(name, 50_000, 10) + archive.read(name, 0, 10)
            == members[name][50_000:50_010] + members[name][:10]
        )
    assert archive.take_traffic().bytes <= 3 * len(packed)
