import math
import random

import pytest

from tests import logs
from tests.logs import FILE, OTHER, scalar, scalars, start, version


@pytest.fixture(params=["live", "afterwards"])
def play(request, ws):
    """Appends to files in turn, importing after each turn or only at the end."""

    def play(*turns):
        for name, data in turns:
            ws.append(data, name=name)
            if request.param == "live":
                ws.reload()
        return ws.reload()

    return play


@pytest.mark.parametrize(("old", "new"), [(FILE, OTHER), (OTHER, FILE)])
def test_a_resumed_job_hides_the_steps_it_repeats_whatever_the_names(ws, play, old, new):
    report = play((old, scalars(range(101))), (new, scalars(range(50, 151), since=2000)))
    assert (ws.steps(), ws.count("all_scalars"), report.orphans) == (list(range(151)), 202, 51)
    assert ws.rows("SELECT DISTINCT file FROM all_scalars WHERE orphaned") == [(old,)]
    assert ws.rows("SELECT count, first_step, last_step, last_value FROM scalar_summary") == [(151, 0, 150, 150)]


def test_writers_may_take_turns(ws, play):
    play((FILE, scalar(1)), (OTHER, scalar(2)), (FILE, scalar(3)))
    assert ws.steps() == [1, 2, 3]


def test_a_late_second_writer_hides_nothing_once_the_first_goes_on(ws, play):
    play((FILE, scalars(range(10))), (OTHER, scalars(range(5), since=1020)), (FILE, scalars([10], since=1030)))
    assert ws.count("scalars") == 16


def test_one_evaluation_point_hides_nothing(ws, play):
    play((FILE, scalars(range(10))), (OTHER, scalars([0], since=2000)))
    assert ws.count("scalars") == 11


def test_graphs_and_hparams_are_never_orphaned(ws, play):
    first = logs.graph() + logs.hparams({"a": 1}) + start(0, 1001) + logs.text("x") + start(0, 1002)
    play((FILE, first), (OTHER, start(0, 2000)))
    assert (ws.count("blobs"), ws.count("hparams"), ws.count("texts"), ws.count("all_texts")) == (1, 1, 0, 1)


def test_steps_that_go_back_within_a_file_are_just_data(ws, play):
    play((FILE, scalars(range(100), "a")), (FILE, scalars(range(100), "b")), (FILE, logs.text("done")))
    assert ws.count("scalars") + ws.count("texts") == 201


def test_purge_step_in_a_new_file_hides_every_tag(ws, play):
    old = scalars(range(100)) + logs.histogram(49) + logs.histogram(50) + logs.image(b"png", 60)
    play((FILE, old), (OTHER, version(2000) + start(50, 2000)))
    assert (ws.steps(), ws.steps("histograms"), ws.steps("blobs")) == (list(range(50)), [49], [])


def test_only_a_later_start_hides_points_of_its_own_file(ws, play):
    play((FILE, scalars([5, 6])), (FILE, start(0, 1010) + scalars([7, 8])), (FILE, start(6, 1020) + scalars([6])))
    assert ws.rows("SELECT step, seq FROM scalars ORDER BY seq") == [(5, 0), (6, 4)]


@pytest.mark.parametrize("wall_time", [1009.0, 0.0, -1.0, math.nan, math.inf])
def test_a_tie_or_an_unusable_time_orphans_nothing(ws, play, wall_time):
    play((FILE, scalars(range(10))), (OTHER, start(0, wall_time) + scalar(0, wall_time=wall_time) + scalar(20)))
    assert ws.count("scalars") == 12


def test_orphans_can_be_shown_without_the_logs_and_the_choice_is_remembered(ws):
    paths = [ws.write(scalars(range(10))), ws.write(scalars(range(5, 12), since=2000), name=OTHER)]
    ws.reload()
    for path in paths:
        path.unlink()
    for options, count in [({"purge_orphaned_data": False}, 17), ({}, 17), ({"purge_orphaned_data": True}, 12)]:
        ws.reload(**options)
        assert ws.count("scalars") == ws.column("SELECT count FROM scalar_summary")[0] == count


def model_orphans(files):
    """The rule as the manual words it. An event is (tag, step, wall time), and the tag of a START is None."""
    for name, events in files.items():
        for at, (tag, step, _) in enumerate(events):
            if tag is None:
                continue
            newest = max((time for other, _, time in events if other == tag and time > 0), default=math.inf)
            first_start = next((n for n, event in enumerate(events) if event[0] is None), None)
            limits = [e[1] for n, e in enumerate(events) if e[0] is None and n > at and n != first_start]
            for other in (its for its_name, its in files.items() if its_name != name):
                restarts, points = [e for e in other if e[0] is None], [e for e in other if e[0] == tag]
                if any(point[1] > points[0][1] for point in points):
                    restarts.append(points[0])
                limits += [restart_step for _, restart_step, time in restarts if time > newest]
            seq = sum(event[0] == tag for event in events[:at])
            yield name, tag, seq, step, any(step >= limit for limit in limits)


@pytest.mark.parametrize("has_jobs", [False, True])
@pytest.mark.parametrize("seed", range(25))
@pytest.mark.matrix(10)
def test_random_histories_follow_the_rule(request, ws, seed, has_jobs):
    if not has_jobs:
        request.getfixturevalue("restart_rule_alone")
    rng, files = random.Random(seed), {}
    for now in range(1, 150):
        name = f"events.tfevents.{min(now // 40 + (rng.random() < 0.02), 3) ^ seed % 4}"
        if name not in files:
            ws.write(version(now), name=name)
        tag, step, time = event = (
            rng.choice(["a"] * 20 + ["t"] * 5 + [None]),
            rng.randrange(30),
            now // 2 * (now % 11 > 0),
        )
        files.setdefault(name, []).append(event)
        data = (
            start(step, time)
            if tag is None
            else scalar(step, rng.random(), tag, time)
            if tag == "a"
            else logs.text("x", step, tag, time)
        )
        ws.append(data, name=name)
        if rng.random() < 0.3:
            ws.reload()
    report = ws.reload()
    columns = "file, tag, seq, step, orphaned"
    found = ws.rows(f"SELECT {columns} FROM all_scalars UNION ALL SELECT {columns} FROM all_texts")
    compared = slice(-1 if has_jobs else None)
    assert sorted(row[compared] for row in found) == sorted(row[compared] for row in model_orphans(files))
    assert report.orphans == sum(row[-1] for row in found)
    summary = ws.rows("SELECT count, min_value, max_value FROM scalar_summary")
    assert summary == ws.rows("SELECT count(*), min(value), max(value) FROM scalars GROUP BY tag")
    assert logs.dump(ws.db) == ws.clean_import()
