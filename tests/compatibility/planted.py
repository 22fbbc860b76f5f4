"""Logs with a marked secret in every source of settings.

v1-secrets.zip and v2-secrets.zip hold what the releases of those formats made of them, after which the run `gone` was
removed. They were written with secure_delete off, which is SQLite's default in most builds.
"""

import json

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import api, summary_v2

from tests import logs

MARK = "PLANTED"
SHAPED = f"hf_{MARK}{'x' * 27}"
FILES = {
    "config.json": json.dumps(
        {
            "env": ["WANDB_API_KEY=PLANTED1", "A=b"],
            "variables": [{"name": "HF_TOKEN", "value": "PLANTED2"}],
            "repository": "https://PLANTED3@example.invalid/a.git",
            "gemini_key": "PLANTED4",
            "remark": SHAPED,
            "limit": float("inf"),
            "unset": float("nan"),
        }
    ),
    "config.yaml": "slack_key: PLANTED5\ncopy: ${slack_key}\nargv: [--hub_token, PLANTED6]\ndepth: 3",
    "operative_config.gin": "KEY = 'sk-ant-PLANTED7xxxxxxxxxxxxxxxx'\nLogger.login = %KEY",
    "args.yaml": "password: PLANTED8: [",
}


def events(seed):
    declared = summary_v2.hparams_config_pb([api.HParam("api_key", api.Discrete(["PLANTED9"])), api.HParam("seed")], [])
    table = [b"lr", b"0.1", b"password", b"PLANTED10"]
    return [
        logs.version(seed + 1),
        *PADDING,
        logs.text(json.dumps({"hub_token": "PLANTED11", "push_token": "<PUSH_TOKEN>"}), tag="args/text_summary"),
        logs.text("|param|value|\n|-|-|\n|wandb_key|PLANTED12|\n|gamma|0.9|", tag="hyperparameters"),
        logs.text("\tcredentials:\t\n\t  user:\tPLANTED13\n\tbeta:\t2", tag="Hyperparameters"),
        logs.text("lr: 1\napi_key: PLANTED14\n" + "# long enough for pages of its own\n" * 4000, tag="config"),
        logs.text("train.py --hub_token PLANTED15", tag="how"),
        logs.text("PLANTED16", tag="hf_token/text_summary"),
        logs.tensor("table", "text", dtype="string", shape=(2, 2), string_val=table),
        logs.record(Event(wall_time=1000, summary=declared)),
        logs.hparams({"api_key": f"PLANTED17-{seed}", "seed": seed, "label": SHAPED}),
        logs.scalars(range(10)),
    ]


PADDING = [logs.scalars(range(20), tag="padding")]


def write(ws):
    for seed, run in enumerate(["a", "b", "gone"]):
        ws.write(*events(seed), run=run)
        for name, text in FILES.items():
            ws.write(text.encode(), run=run, name=name)
