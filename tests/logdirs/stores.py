"""Every kind of store, serving the workspace's logs on loopback. `publish` makes a store show them as they are now."""

import contextlib
import functools
import hashlib
import http.server
import json
import os
import shutil
import socket
import threading
import urllib.parse
import uuid
from collections.abc import Callable
from typing import NamedTuple

import fsspec

from tests import s3 as s3_server

PASSWORD = "p@ss/word"
LOGIN = f"me:{urllib.parse.quote(PASSWORD, safe='')}"


class Store(NamedTuple):
    url: str
    publish: Callable[[], object] = lambda: None


@contextlib.contextmanager
def file(ws, monkeypatch):
    (ws.path / "my logs").symlink_to(ws.logs)
    yield Store((ws.path / "my logs").as_uri())


@contextlib.contextmanager
def memory(ws, monkeypatch):
    url = f"memory://{uuid.uuid4().hex}"
    yield Store(url, lambda: fsspec.filesystem("memory").pipe({f"{url}/{path}": data for path, data in _files(ws)}))


def _files(ws):
    return [(str(path.relative_to(ws.logs)), path.read_bytes()) for path in ws.logs.rglob("*") if path.is_file()]


def _pack(ws, name):
    packing = {"zip": "zip", "tar": "tar", "gz": "gztar", "bz2": "bztar", "xz": "xztar"}[name.rpartition(".")[2]]
    os.replace(shutil.make_archive(str(ws.path / "packing"), packing, ws.logs), ws.path / name)


def archive(name, spelling="{}"):
    @contextlib.contextmanager
    def serve(ws, monkeypatch):
        yield Store(spelling.format(ws.path / name), lambda: _pack(ws, name))

    return serve


class _Plain(http.server.SimpleHTTPRequestHandler):
    """As `python -m http.server`, which ignores ranges."""

    def log_message(self, *_):
        pass


class _WithRanges(_Plain):
    def do_GET(self):
        path = self.translate_path(self.path)
        if "Range" not in self.headers or not os.path.isfile(path):
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with open(path, "rb") as file:
            return self.reply(206, file.read()[first : last + 1])

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class _Hub(_WithRanges):
    """The routes of the Hugging Face Hub that a reader needs, for a repository me/model."""

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        if url.path.startswith("/me/model/resolve/main/"):
            self.path = url.path.removeprefix("/me/model/resolve/main")
            return super().do_GET()
        if not url.path.startswith("/api/models/me/model/tree/main"):
            return self.reply(200, b'{"id": "me/model"}')
        top = self.translate_path(url.path.removeprefix("/api/models/me/model/tree/main"))
        if not os.path.exists(top):
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("Content-Length", "0")
            return self.end_headers()
        found = []
        for folder, directories, files in os.walk(top):
            found += [self._describe(os.path.join(folder, name)) for name in directories + files]
            if "recursive=true" not in url.query.lower():
                break
        return self.reply(200, json.dumps(found).encode())

    def _describe(self, path):
        name = os.path.relpath(path, self.directory)
        if os.path.isdir(path):
            return {"type": "directory", "path": name, "oid": "0", "size": 0}
        with open(path, "rb") as file:
            data = file.read()
        return {"type": "file", "path": name, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)}


@contextlib.contextmanager
def web_server(folder, handler=_Plain):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def web(handler, name="logs"):
    @contextlib.contextmanager
    def serve(ws, monkeypatch):
        with web_server(ws.path, handler) as origin:
            yield Store(f"{origin}/{name}", lambda: name == "logs" or _pack(ws, name))

    return serve


@contextlib.contextmanager
def hf(ws, monkeypatch):
    with web_server(ws.path, _Hub) as origin:
        from huggingface_hub import constants

        monkeypatch.setattr(constants, "ENDPOINT", origin)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", origin + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": origin, "token": False})
        yield Store("hf://me/model/logs")


@contextlib.contextmanager
def s3(ws, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with s3_server.running(lambda settings: [monkeypatch.setenv(*pair) for pair in settings.items()]) as server:
        bucket = f"b{uuid.uuid4().hex}"
        server.client.create_bucket(Bucket=bucket)
        yield Store(f"s3://{bucket}/only-named.zip", lambda: server.upload(ws.logs, bucket, "only-named.zip"))


@contextlib.contextmanager
def ftp(ws, monkeypatch, closed=None):
    from pyftpdlib import authorizers, handlers, ioloop, servers

    users = authorizers.DummyAuthorizer()
    users.add_user("me", PASSWORD, str(ws.path))
    if closed:
        users.override_perm("me", str(closed), "e", recursive=True)
    handler = type("Handler", (handlers.FTPHandler,), {"authorizer": users, "auth_failed_timeout": 0})
    server = servers.FTPServer(("127.0.0.1", 0), handler, ioloop.IOLoop())
    stopped = threading.Event()

    def serve():
        while not stopped.is_set():
            server.serve_forever(timeout=0.01, blocking=False, handle_exit=False)
        server.close_all()

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield Store(f"ftp://{LOGIN}@127.0.0.1:{server.address[1]}/logs")
    finally:
        stopped.set()


@contextlib.contextmanager
def sftp(ws, monkeypatch, known_hosts="{host} {key}", logins=None):
    """`known_hosts` is the text of that file. The passwords that the server gets are added to `logins`."""
    import paramiko

    key, other_key, unlisted_key = (paramiko.ECDSAKey.generate(bits=bits) for bits in (384, 384, 256))

    class Door(paramiko.ServerInterface):
        def check_auth_password(self, username, password):
            if logins is not None:
                logins.append(password)
            return paramiko.common.AUTH_SUCCESSFUL if password == PASSWORD else paramiko.common.AUTH_FAILED

        def check_channel_request(self, kind, chanid):
            return paramiko.common.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        def list_folder(self, path):
            if not os.path.exists(path):
                return paramiko.sftp.SFTP_NO_SUCH_FILE
            return [paramiko.SFTPAttributes.from_stat(os.lstat(each), each.name) for each in os.scandir(path)]

        def stat(self, path):
            return paramiko.SFTPAttributes.from_stat(os.stat(path))

        def canonicalize(self, path):
            return os.path.realpath(path)

        def open(self, path, flags, attr):
            handle = paramiko.SFTPHandle(flags)
            handle.readfile = open(path, "rb")  # noqa: SIM115 (the handle closes it)
            return handle

    def serve():
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport = paramiko.Transport(connection)
                transport.add_server_key(unlisted_key)  # of the type that a client prefers
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                transport.start_server(threading.Event(), Door())

    options = {"allow_agent": False, "look_for_keys": False}
    monkeypatch.setitem(fsspec.config.conf, "sftp", options)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        host = f"[127.0.0.1]:{listener.getsockname()[1]}"
        spelled = {
            name: f"{each.get_name()} {each.get_base64()}" for name, each in (("key", key), ("other", other_key))
        }
        monkeypatch.setenv("HOME", str(ws.path))
        (ws.path / ".ssh").mkdir(exist_ok=True)
        text = known_hosts.format(host=host, hashed=paramiko.HostKeys.hash_host(host), **spelled)
        (ws.path / ".ssh/known_hosts").write_text(text)
        yield Store(f"sftp://{LOGIN}@127.0.0.1:{listener.getsockname()[1]}{ws.logs}")


STORES = {
    "file": file,
    "memory": memory,
    "http": web(_Plain),
    "http-ranges": web(_WithRanges),
    "http-archive": web(_Plain, "logs.tar.gz"),
    "ftp": ftp,
    "sftp": sftp,
    "s3": s3,
    "hf": hf,
    "zip-url": archive("logs.zip", "zip://::{}"),
    "tar-url": archive("logs.tar", "tar://::file://{}"),
    **{name: archive(name) for name in ("logs.zip", "logs.tar", "logs.tar.gz", "logs.tar.bz2", "logs.tar.xz")},
}
