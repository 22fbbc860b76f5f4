"""Serves /metrics for Prometheus, and /healthz."""

import contextlib
import logging
import os
import socket
import socketserver
import threading
from collections.abc import Iterable, Iterator
from typing import Any
from wsgiref import simple_server

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dbimport.daemon.observer import Observer
from dbimport.errors import DbImportError
from dbimport.vocabulary import FINDINGS

logger = logging.getLogger(__name__)

_COUNTERS = {
    # metric: the observer's total, and what it counts
    "cycles": ("cycles", "Cycles that succeeded."),
    "failed_cycles": ("failed_cycles", "Cycles that failed, or could not list a log directory."),
    "cycle_seconds": ("seconds", "Time spent in cycles."),
    "points": ("points", "Points imported."),
    "events": ("events", "Records imported."),
    "read_bytes": ("bytes", "Bytes of records imported."),
    "problems": ("problem_count", "Cases of damage recorded."),
    "op_values": ("op_values", "Values that came from TensorFlow's import op."),
    "remote_requests": ("requests", "Requests to object storage."),
    "remote_bytes": ("bytes_fetched", "Bytes fetched from object storage."),
}


class _Metrics(Collector):
    """Reads the observer afresh for each scrape."""

    def __init__(self, observer: Observer, database: str) -> None:
        self._observer = observer
        self._database = os.path.realpath(database)

    def collect(self) -> Iterator[Metric]:
        observer = self._observer
        report = observer.last_report
        for name, (total, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"dbimport_{name}", meaning, observer.totals[total])
        gauges = [
            ("healthy", "1 if /healthz would answer 200.", observer.complaint() is None),
            ("last_success_timestamp_seconds", "When a cycle last succeeded.", observer.last_success or 0),
            ("database_bytes", "The size of the database file.", _size(self._database)),
            ("wal_bytes", "The size of its write-ahead log.", _size(f"{self._database}-wal")),
        ]
        if report:
            gauges += [
                ("runs", "Runs in the log directories.", report.runs),
                ("behind_bytes", "Bytes that the last cycle left for the next.", report.bytes_behind),
                ("errors", "Files and directories that cannot be imported at present.", len(report.errors)),
                ("orphans", "Points that restarts have superseded.", report.orphans),
            ]
        for name, meaning, value in gauges:
            yield GaugeMetricFamily(f"dbimport_{name}", meaning, float(value))
        if (found := observer.findings) is not None:
            findings = GaugeMetricFamily("dbimport_findings", "What `dbimport check` would list.", labels=["kind"])
            for kind in FINDINGS:
                findings.add_metric([kind], found[kind])
            yield findings


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


class _Handler(simple_server.WSGIRequestHandler):
    timeout = 10  # seconds; a client that says nothing must not keep a thread

    def log_message(self, *_: Any) -> None:
        pass


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def handle_error(self, *_: Any) -> None:
        """A client that hangs up is nobody's concern."""


@contextlib.contextmanager
def serving(address: tuple[str, int], observer: Observer, database: str) -> Iterator[None]:
    host, port = address
    registry = prometheus_client.CollectorRegistry()
    registry.register(_Metrics(observer, database))
    prometheus_client.ProcessCollector(registry=registry)
    metrics = prometheus_client.make_wsgi_app(registry)

    def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, start_response))
        if environ["PATH_INFO"] != "/healthz":
            status, text = "404 Not Found", "See /metrics and /healthz."
        elif complaint := observer.complaint():
            status, text = "503 Service Unavailable", complaint
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8"), ("X-Content-Type-Options", "nosniff")])
        return [f"{text}\n".encode(errors="backslashreplace")]

    try:
        server = _Server(host, port)
    except OSError as error:
        raise DbImportError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from error
    with server:
        server.set_app(application)
        threading.Thread(target=server.serve_forever, name="dbimport-metrics", daemon=True).start()
        logger.info("Metrics at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
