"""Real frameworks' directories, against what PyYAML, json and protobuf find in them."""

import json

import pytest
import yaml
from tensorboard.compat.proto.event_pb2 import Event

import dbimport
from tests import logs

SETTINGS = logs.SHARED.parent / "settings"
TYPES = {bool: "bool", int: "number", float: "number", str: "string", type(None): "null", list: "json", dict: "json"}

pytestmark = pytest.mark.skipif(not SETTINGS.exists(), reason="the real directories in ../shared are absent")


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor(
    "tag:yaml.org,2002:python/object/apply:collections.OrderedDict",
    lambda loader, node: dict(loader.construct_sequence(node, deep=True)[0]),
)


def flat(tree, prefix=""):
    found = {}
    for key, value in tree.items():
        found |= flat(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {f"{prefix}{key}": value}
    return found


def from_file(path):
    return flat(json.loads(path.read_text()) if path.suffix == ".json" else yaml.load(path.read_text(), Loader))


def json_texts(path):
    """The last of each tag in an event file."""
    texts = {}
    with open(path, "rb") as file:
        while header := file.read(12):
            record = file.read(int.from_bytes(header[:8], "little") + 4)
            for value in Event.FromString(record[:-4]).summary.value:
                if value.tensor.string_val:
                    texts[value.tag] = flat(json.loads(value.tensor.string_val[0]))
    return texts


def imported(ws, directory):
    """The rows of the view by run and name, once the command and the library have been seen to agree with it."""
    assert ws.command("reload", directory).returncode == 0
    assert ws.problems() == []
    runs = {}
    for run, name, value, its_type, origin in ws.rows("SELECT run, name, value, type, origin FROM settings"):
        runs.setdefault(run, {})[name] = (json.loads(value) if its_type == "json" else value, its_type, origin)
    with dbimport.open(ws.db) as db:
        in_library = db.settings()[["run", "name", "type", "origin"]].itertuples(index=False, name=None)
        assert sorted(in_library) == sorted(ws.rows("SELECT run, name, type, origin FROM settings"))
        for row in db.runs().to_dict("records"):
            for name, (value, its_type, _) in runs[row["run"]].items():
                if its_type in ("number", "bool") and name in row:
                    assert row[name] == value, name
    return runs


def assert_has(found, expected, origin):
    """The hparams plugin outranks a file."""
    assert expected
    for name, value in expected.items():
        if found[name][2] == "hparams":
            assert found[name][0] == value, name
        else:
            assert found[name] == (value, TYPES[type(value)], origin), name


@pytest.mark.parametrize(
    ("directory", "names", "run_count"),
    [
        ("lightning-hparams", ["hparams.yaml"], 5),
        ("lightning-cli", ["hparams.yaml", "config.yaml"], 3),
        ("ray-rllib", ["params.json"], 2),
        ("ultralytics", ["args.yaml"], 4),
    ],
)
def test_files_beside_the_events(ws, directory, names, run_count):
    runs = imported(ws, SETTINGS / directory)
    assert len(runs) == run_count
    for run, found in runs.items():
        expected = {f"{run}/{name}": from_file(SETTINGS / directory / run / name) for name in names}
        for origin, values in expected.items():
            assert_has(found, values, origin)
        from_files = {name for name, (_, _, origin) in found.items() if origin in expected}
        assert from_files <= {name for values in expected.values() for name in values}


def test_rl_zoo_has_two_files_above_the_events_that_disagree(ws):
    runs = imported(ws, SETTINGS / "rl-zoo")
    assert len(runs) == 3
    for run, found in runs.items():
        home = run.removesuffix("/PPO_1")
        config = from_file(SETTINGS / "rl-zoo" / home / "config.yml")
        args = from_file(SETTINGS / "rl-zoo" / home / "args.yml")
        args["args.n_timesteps"] = args.pop("n_timesteps")
        assert_has(found, config, f"{home}/config.yml")
        assert_has(found, args, f"{home}/args.yml")
        assert found.keys() == config.keys() | args.keys()


def test_the_text_of_ml_agents_says_what_its_file_says(ws):
    found = imported(ws, SETTINGS / "ml-agents")["Test1/BalanceBall1"]
    in_file = from_file(SETTINGS / "ml-agents/Test1/configuration.yaml")
    prefix = "behaviors.BalanceBall1."
    in_text = {name.removeprefix(prefix): value for name, value in in_file.items() if name.startswith(prefix)}
    assert_has(found, in_file, "Test1/configuration.yaml")
    assert_has(found, in_text, "Hyperparameters/text_summary")
    assert found.keys() == in_file.keys() | in_text.keys()


def test_hf_trainer_has_two_texts(ws):
    directory = logs.SHARED / "hf-trainer"
    found = imported(ws, directory)["."]
    texts = json_texts(next(directory.glob("*tfevents*")))
    args, model = texts["args/text_summary"], texts["model_config/text_summary"]
    assert_has(found, args, "args/text_summary")
    for name in args.keys() & model.keys():
        assert model.pop(name) == args[name]
    assert_has(found, model, "model_config/text_summary")
    assert found.keys() == args.keys() | model.keys()
