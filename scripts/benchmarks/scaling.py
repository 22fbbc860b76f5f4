"""Object storage and shards. The S3 server is moto on loopback, so only its request counts mean anything."""

import json
import logging
import os
import shutil

import distributed

from benchmarks.harness import DBIMPORT, Bench, Result, at_least, at_most, run
from tests import s3


def idle_bucket(bench: Bench) -> None:
    with s3.running(os.environ.update) as server:
        server.client.create_bucket(Bucket="bench")
        server.upload(bench.logs("sweep"), "bench")
        command = [*DBIMPORT, "reload", "s3://bench/logs", "--db", bench.new_db(), "--json"]
        first = json.loads(run(command).output)
        server.requests.clear()
        assert json.loads(run(command).output)["requests"] == len(server.requests)
        listings = sum(kind == "list" for kind, *_ in server.requests)
    print(f"{first['runs']:,} runs: {first['requests']:,} requests to import; {listings} listing pages when idle")
    at_most("other requests when idle", len(server.requests) - listings, 0, "")


def two_workers(bench: Bench) -> None:
    logs, folder = bench.logs("scalars", 10), bench.scratch / "shards"

    def with_workers(count: int, *flags: object) -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with distributed.LocalCluster(n_workers=count, silence_logs=logging.ERROR, **options) as cluster:
            address = cluster.scheduler_address
            return run([*DBIMPORT, "reload", logs, "--db", folder, "--shards", 8, "--dask", address, *flags])

    one, two, serial = bench.in_turns(
        lambda: with_workers(1), lambda: with_workers(2), lambda: with_workers(1, "--threads", 1)
    )
    size = sum(file.stat().st_size for file in logs.rglob("*tfevents*")) / 1e6
    print(f"{size:,.0f} MB: one worker {one.seconds:.1f} s, two {two.seconds:.1f} s")
    at_least("two workers against one", one.seconds / two.seconds, 1.4)
    print(f"one worker that decodes on no second core (--threads 1): {serial.seconds:.1f} s")
    print(f"merging the shards takes {run([*DBIMPORT, 'merge', folder, '--db', bench.new_db()]).seconds:.1f} s")


CASES = [idle_bucket, two_workers]
