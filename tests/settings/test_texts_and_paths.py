import math

import pytest

from dbimport.settings import layers, paths, summaries
from dbimport.settings.model import Layer, Rank
from tests import logs
from tests.settings.expecting import assert_same


def table(values):
    """As CleanRL writes it."""
    return "|param|value|\n|-|-|\n" + "\n".join(f"|{name}|{value}|" for name, value in values.items())


@pytest.mark.parametrize(
    "value",
    [
        *(1, -2.5e-4, 1e-100, math.inf, math.nan, True, None, [64, "a|b"]),
        *("", "CartPole-v1", "a|b", "|", "256_128", "1234e567", "<class 'torch.nn.Tanh'>", "[[1. 2.]\n [3. 4.]]"),
    ],
    ids=repr,
)
def test_a_value_in_a_table_comes_back_as_it_was(value):
    values = {"first": 1, "x": value, "last": value}
    assert_same(summaries.parse(table(values)), values)


def test_a_table_has_tuples_and_mappings_and_may_be_padded():
    assert_same(summaries.parse(table({"a": (1, 2), "b": {"c": None}})), {"a": [1, 2], "b.c": None})
    assert summaries.parse("| name | value |\r\n| --- | --- |\r\n| lr | 0.1 |\r\n\r\nA remark.") == {"lr": 0.1}


def test_a_run_of_cleanrl(ws):
    ws.write(logs.text(table({"learning_rate": 2.5e-4, "cuda": True}), tag="hyperparameters/text_summary"))
    ws.reload()
    assert ws.rows("SELECT name, value, type, origin FROM settings ORDER BY name") == [
        ("cuda", 1, "bool", "hyperparameters/text_summary"),
        ("learning_rate", 2.5e-4, "number", "hyperparameters/text_summary"),
    ]


def test_indented_text():
    text = "\ttrainer:\tppo\n\tnet:\t\n\t  memory:\t\n\t    size:\t8\n\t  units:\t[1, 2]\n\tpath:\tC:\\a"
    expected = {"trainer": "ppo", "net.memory.size": 8, "net.units": [1, 2], "path": "C:\\a"}
    assert_same(summaries.parse(text), expected)


@pytest.mark.parametrize("text", ["", "We tried lr=0.1.", "{not json", "[1]", "|just|a heading|", "\tindented prose"])
def test_other_text_gives_nothing(text):
    assert summaries.parse(text) == {}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("lr=0.1,seed=2", {"lr": 0.1, "seed": 2}),
        ("lr=1e-3_batch_size=32/train", {"lr": 0.001, "batch_size": 32}),
        ("seed=1/amp=True/seed=2", {"seed": 2, "amp": True}),
        ("+model.sizes=[1,2],opt=adam", {"model.sizes": [1, 2], "opt": "adam"}),
        ("hidden=256_128,steps=1_000_000", {"hidden": "256_128", "steps": 1_000_000}),
        ("lr=0.1_2024-05-01_10-00-00", {"lr": 0.1}),
        ("opt=adam_weight_decay=0.1", {}),
        ("PPO_CartPole-v1_5e2f1_00000_0_lr=0.0000_2024-05-01_10-00-00", {}),
        ("objective_5e2f1a9c_12_lr=0.0003_2024-05-01_10-00-00", {}),
        ("version_0", {}),
    ],
)
def test_a_path(path, expected):
    assert_same(paths.parse(path), expected)


def test_only_a_value_that_loses_to_a_neighbour_is_kept_under_its_stem():
    by_slot = {
        "../config.yaml": {"a": 9, "far": 1},
        "args.yaml": {"a": 3, "flag": 1},
        "config.json": {"a": 2, "same": 1},
        "config.yaml": {"a": 1, "same": 1, "flag": True, "args.a": 0},
    }
    ranked = layers.FileRanker().rank(Layer(slot, Rank.FILE, slot, settings) for slot, settings in by_slot.items())
    found = layers.resolve(sorted(ranked, key=lambda layer: layer.rank))
    losers = {"config.a": 2, "args.a (2)": 3, "args.flag": 1}
    assert_same(found, by_slot["config.yaml"] | losers | {"far": 1})
