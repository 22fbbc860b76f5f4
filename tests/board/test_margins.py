"""A margin chart pairs its tags' points by their places in the answer."""

from tests import logs
from tests.board import servers


def test_the_tags_of_a_custom_chart_are_sampled_at_the_same_steps(ws):
    spikes = {"mean": 777, "low": 1234, "high": 2345}
    lengths = {"mean": 3001, "low": 3000, "high": 3000}  # the run is live
    for tag, spike in spikes.items():
        ws.append(*(logs.scalar(step, 9 if step == spike else 1, tag) for step in range(lengths[tag])))
    ws.append(logs.scalars(range(0, 3000, 300), "rare"))
    ws.reload()
    with servers.ours(ws) as board:
        answer = board.json("plugin/custom_scalars/scalars", run="run", tag="(mean)|(low)|(high)|(rare)")
    steps = {tag: [step for _, step, _ in points] for tag, points in answer["tag_to_events"].items()}
    assert steps["low"] == steps["high"] and steps["mean"] == [*steps["low"], 3000]
    assert 500 <= len(steps["mean"]) <= 1000 and {0, 2999, *spikes.values()} <= set(steps["low"])
    assert steps["rare"] == list(range(0, 3000, 300))
