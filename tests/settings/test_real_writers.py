"""Files that Hydra, OmegaConf, gin and yaml.dump write."""

import argparse
import collections
import dataclasses
import enum
import json
import math
import pathlib
import subprocess
import sys

import numpy
import pytest
import yaml
from omegaconf import OmegaConf

from dbimport.settings import files
from tests import logs
from tests.settings.expecting import assert_same

HYDRA_JOB = """
import pathlib, shutil
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base=None, config_path=".", config_name="job")
def main(config):
    folder = pathlib.Path(HydraConfig.get().runtime.output_dir, "tensorboard", "version_0")
    folder.mkdir(parents=True)
    shutil.copy("events", folder / "events.out.tfevents.1")

main()
"""
HYDRA_CONFIG = """
seed: 0
model: {lr: 1e-3, widths: [64, 32], first: "${.widths[0]}"}
title: lr${model.lr}-s${seed}
data: ${oc.env:HOME}/data
wandb: {api_key: hush}
"""
GIN_JOB = """
import gin

@gin.configurable
def schedule(warmup=100, floor=1e-8): pass

@gin.configurable
def train(lr=None, files=None, decay=None, sizes=None, note=None, api_key=None, shuffle=True, options=None): pass

gin.parse_config('''
LR = 3e-4
WIDTH = 64
train.lr = %LR
train.files = ["a/rather/long/path/to/shard-0", "a/rather/long/path/to/shard-1", "a/rather/long/path/to/shard-2"]
train.decay = @slow/schedule()
train.sizes = (%WIDTH, -1, @schedule)
train.note = "NOTE"
train.api_key = "hush"
train.options = {"clip": 0.5, 3: None}
slow/schedule.warmup = 5000
'''.replace("NOTE", "it's 100% #1 " * 12))
train()
print(gin.operative_config_str())
"""


def stored(ws, run):
    return dict(ws.rows("SELECT name, value FROM settings WHERE run = ?", run))


def test_a_sweep_of_hydra(ws):
    (ws.path / "job.py").write_text(HYDRA_JOB)
    (ws.path / "job.yaml").write_text(HYDRA_CONFIG)
    (ws.path / "events").write_bytes(logs.scalar(0))
    sweep = ["--multirun", "model.lr=1e-5,0.1", "+amp=true", f"hydra.sweep.dir={ws.logs}"]
    subprocess.run([sys.executable, "job.py", *sweep], cwd=ws.path, check=True, capture_output=True)
    ws.reload()
    for job, lr in enumerate([1e-5, 0.1]):
        assert stored(ws, f"{job}/tensorboard/version_0") == {
            "seed": 0,
            "model.lr": lr,
            "model.widths": "[64, 32]",
            "model.first": 64,
            "title": f"lr{lr}-s0",
            "data": "${oc.env:HOME}/data",
            "amp": 1,
        }


def test_the_operative_config_of_gin(ws):
    written = subprocess.run([sys.executable, "-c", GIN_JOB], check=True, capture_output=True).stdout
    assert b"\\\n" in written
    ws.write(written, run=".", name="operative_config.gin")
    ws.write(logs.scalar(0), run="train")
    ws.reload()
    assert stored(ws, "train") == {
        "LR": 3e-4,
        "WIDTH": 64,
        "slow.schedule.floor": 1e-8,
        "slow.schedule.warmup": 5000,
        "train.decay": "@slow/schedule()",
        "train.files": json.dumps([f"a/rather/long/path/to/shard-{number}" for number in range(3)]),
        "train.lr": 3e-4,
        "train.note": "it's 100% #1 " * 12,
        "train.options.clip": 0.5,
        "train.options.3": None,
        "train.shuffle": 1,
        "train.sizes": '[64, -1, "@schedule"]',
    }


def test_references_resolve_as_omegaconf_resolves_them():
    config = OmegaConf.create(
        {
            "base": {"lr": 1e-5, "on": True, "none": None, "text": "10", "list": [1, {"deep": 2.5}]},
            "copy": "${base}",
            "through": "${copy.list[1].deep}",
            "dotted": "${base.list.0}",
            "bracketed": "${base[lr]}",
            "spaced": "${ base.text }",
            "spelled": "${base.lr}/${base.on}/${base.none}",
            "inner": {"seed": 3, "sibling": "${.seed}", "list": ["${..seed}", "${...through}"]},
        }
    )
    resolved = json.dumps(OmegaConf.to_container(config, resolve=True))
    assert "${" not in resolved
    expected = files.parse("config.json", resolved.encode())
    assert_same(files.parse("config.yaml", OmegaConf.to_yaml(config).encode()), expected)
    assert_same(files.parse("hparams.yaml", yaml.dump(config).encode()), expected)


class Optimizer(enum.Enum):
    ADAM = "adam"


class AttributeDict(dict):
    pass


@dataclasses.dataclass
class Schedule:
    warmup: int
    betas: tuple


Size = collections.namedtuple("Size", "width")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ((1.0, (2, 3)), {"x": [1, [2, 3]]}),
        (slice(None), {"x": [None, None, None]}),
        (Size(3), {"x": [3]}),
        ({"b", "a"}, {"x": ["a", "b"]}),
        (frozenset("cab"), {"x": ["a", "b", "c"]}),
        (collections.OrderedDict(b=1, a={"c": 2}), {"x.b": 1, "x.a.c": 2}),
        (collections.OrderedDict(), {"x": {}}),
        (collections.defaultdict(list, a=1), {"x.a": 1}),
        (AttributeDict(a=1), {"x.a": 1}),
        (argparse.Namespace(lr=1e-5, hub_token="hush"), {"x.lr": 1e-5}),
        (Schedule(5, (0.9, 0.99)), {"x.warmup": 5, "x.betas": [0.9, 0.99]}),
        ({(1, 2): "a", 3: "b"}, {"x.[1, 2]": "a", "x.3": "b"}),
        (pathlib.PurePosixPath("/data/2024/coco"), {"x": "/data/2024/coco"}),
        (pathlib.PurePosixPath("/"), {"x": "/"}),
        (pathlib.Path(), {"x": "."}),
        (pathlib.Path("runs/1"), {"x": "runs/1"}),
        (pathlib.PureWindowsPath("D:/data/coco"), {"x": "D:\\data\\coco"}),
        (Optimizer.ADAM, {"x": "adam"}),
        (Schedule, {"x": f"{__name__}.Schedule"}),
        (math.sqrt, {"x": "math.sqrt"}),
        (-math.inf, {"x": -math.inf}),
        (numpy.float64(1e-5), {"x": 1e-5}),
        (numpy.float32(0.1), {"x": 0.1}),
        (numpy.int8(-3), {"x": -3}),
        (numpy.uint64(2**63), {"x": 2**63}),
        (numpy.bool_(True), {"x": True}),
        (numpy.str_("adam"), {"x": "adam"}),
        (numpy.array([0.485, 0.456], "f4"), {"x": [0.485, 0.456]}),
        (numpy.array([[1, 2, 3], [4, 5, 6]], ">i2", order="F"), {"x": [[1, 2, 3], [4, 5, 6]]}),
        ([numpy.float64(0.5), numpy.float64(2)], {"x": [0.5, 2]}),
        (OmegaConf.create({"other": 1, "model": {"sizes": [1, 2]}}).model, {"x.sizes": [1, 2]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_object_that_pyyaml_dumps_is_its_plain_contents(value, expected):
    assert_same(files.parse("hparams.yaml", yaml.dump({"x": value}).encode()), expected)


def test_no_tag_is_constructed(tmp_path):
    made = tmp_path / "made"
    text = f"x: !!python/object/apply:os.mkdir [{made}]"
    assert files.parse("hparams.yaml", text.encode()) == {"x": str(made)}
    assert not made.exists()
