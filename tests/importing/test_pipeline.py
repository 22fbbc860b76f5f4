import itertools
import random
import threading

import pytest

from dbimport import native
from dbimport.common import lulls
from dbimport.importing import pipeline
from dbimport.importing.config import Tuning
from dbimport.store.write.writer import CommitPolicy
from tests import logs, seams


def endless():
    yield from itertools.count()


def test_the_queue_is_bounded_in_bytes_and_keeps_each_jobs_order():
    made, consumed = [], []

    def job(name):
        for number in range(200):
            made.append(name)
            yield name, number

    def consume(item):
        assert len(made) - len(consumed) <= 5 + 3  # the queue, and one in each producer's hand
        consumed.append(item)

    pipeline.run([job(name) for name in "abcd"], consume, lambda _: 10, threads=3, queue_bytes=50)
    assert sorted(consumed, key=lambda item: item[0]) == list(itertools.product("abcd", range(200)))


def test_a_small_item_is_consumed_while_its_producer_is_stuck():
    consumed = threading.Event()

    def job():
        yield 0
        assert consumed.wait(60)

    pipeline.run([job()], lambda _: consumed.set(), lambda _: 1, threads=1)


def test_jobs_that_keep_to_lulls_start_in_one():
    started = [threading.Event() for _ in range(3)]
    is_consuming = threading.Event()

    def job(number):
        started[number].set()
        yield number
        assert is_consuming.wait(60)

    def consume(number):
        if number == 0:
            is_consuming.set()
            assert not started[1].wait(0.1)
            with lulls.lull():
                assert started[2].wait(60)

    pipeline.run([job(number) for number in range(3)], consume, lambda _: 1, threads=1, in_lulls=True)


@pytest.mark.parametrize("in_lulls", [False, True])
@pytest.mark.parametrize("side", ["producer", "consumer"])
def test_a_failure_stops_the_other_side_and_joins_every_thread(side, in_lulls):
    def failing():
        yield 0
        raise KeyError(side)

    def consume(item):
        if side == "consumer" and item == 50:
            raise KeyError(side)

    before = set(threading.enumerate())
    with pytest.raises(KeyError, match=side):
        jobs = [endless(), failing() if side == "producer" else endless()]
        pipeline.run(jobs, consume, lambda _: 10, 2, 30, in_lulls)
    assert set(threading.enumerate()) <= before


@pytest.mark.skipif(not native.AVAILABLE, reason="the kernel is not built")
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.matrix(6)
def test_batches_threads_commits_and_splits_never_change_the_result(ws, seed):
    from tests import fuzzing

    rng = random.Random(seed)
    files = {
        (f"run{number}", logs.FILE): logs.version() + b"".join(fuzzing.random_records(rng, seed % 2) for _ in range(15))
        for number in range(3)
    }
    cuts = {key: [*sorted(rng.sample(range(len(data)), 5)), len(data)] for key, data in files.items()}
    for turn in range(6):
        for (run, name), data in files.items():
            ws.write(data[: cuts[run, name][turn]], run=run, name=name)
        commits = CommitPolicy(total_bytes=rng.choice([1, 5000, 10**7]))
        tuning = Tuning(rng.choice([1, 2, 5]), rng.choice([1, 3, 1000]), rng.choice([1, 70, 1000, 10**6]), commits)
        seams.reload(ws, tuning=tuning)
    assert ws.count("all_scalars") > 20
    assert logs.dump(ws.db) == ws.clean_import()
