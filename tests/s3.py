"""A real S3 server (moto) on loopback, which counts requests and can be made to misbehave."""

import contextlib
import logging
import threading

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

LOGIN = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


class Server:
    def __init__(self):
        self.requests, self.interfere = [], None
        self._moto = DomainDispatcherApplication(create_backend_app)
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"
        self.environment = LOGIN | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.client = None

    def _answer(self, environ, start_response):
        if environ["REQUEST_METHOD"] in ("GET", "HEAD"):
            kind = "list" if "list-type" in environ["QUERY_STRING"] else environ["REQUEST_METHOD"].lower()
            self.requests.append((kind, environ.get("HTTP_RANGE"), environ.get("HTTP_AUTHORIZATION", "")))
            if fault := self.interfere and self.interfere(kind):
                start_response(f"{fault[0]} Error", [("Content-Type", "application/xml")])
                return [f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()]
        return self._moto(environ, start_response)

    def upload(self, folder, bucket, prefix="logs"):
        for file in folder.rglob("*"):
            if file.is_file():
                self.client.put_object(
                    Bucket=bucket, Key=f"{prefix}/{file.relative_to(folder)}", Body=file.read_bytes()
                )


@contextlib.contextmanager
def running(set_environment):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    set_environment(server.environment)
    server.client = boto3.Session().client("s3")
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.http.shutdown()
