"""What the filter takes for a secret, and that it changes nothing else."""

import json
import random

import pytest
import yaml

from dbimport.settings import files, paths, secrets, summaries

RANDOM = "q7Rw2Lp9Xc4Vb8Nm1Zk5Tj3Hy6Gd0Fs2Ae9U"
COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"

# Each @@ is a secret.
TEXTS = [
    '{\n  "hub_token": "@@",\n  "lr": 1e-05,\n  "push_to_hub_token": "<PUSH_TO_HUB_TOKEN>", "x": NaN\n}',
    '{"credentials": {"user": "@@", "verify": true}, "api_keys": ["@@", "@@"], "n": 1.0}',
    '{"env": [{"value": "@@", "name": "HF_TOKEN"}, ["api_key", "@@"]], "argv": ["--token", "@@", "--lr", "1"]}',
    '{"inner": "{\\"api_key\\": \\"@@\\", \\"lr\\": 1}"}',
    '{"api_key": "@@", "api_key": null}',
    '{"cut": "short", "api_key": "@@',
    "|param|value|\n|-|-|\n|wandb_api_key|@@|\n|lr|0.1|\n|env|{'HF_TOKEN': '@@', 'a': 'b'}|",
    "| name | value |\n| --- | --- |\n| `password` | @@ |\n| eos_token | </s> |",
    "\tlr:\t0.1\n\tcredentials:\t\n\t  user:\t@@\n\tseed:\tsome",
    "lr: 0.1\napi_key: @@  # ours\napi_keys:\n- @@\n- @@\nenv:\n  - name: HF_TOKEN\n    value: @@\nlast: kept",
    "private_key: |\n  @@\n  @@\nmodel: big",
    "Namespace(lr=0.1, hub_token='@@', keys=['a'], secrets=dict(a='@@'), password=SecretStr('@@'), b='c')",
    "[('lr', 0.1), ('api_key', '@@')]",
    "python train.py --hub_token @@ --api-key=@@ --use_auth_token --lr 1 --password '@@' wandb.key=@@ a=b",
    "['train.py', '--hub_token', '@@', '--use_auth_token', '--lr', 'x']",
    "HF_TOKEN=@@ PGPASSWORD=@@ DB_PASS=@@ run; lr=1,token=@@,seed=2",
    "**api_key**: @@<br>**lr**: 1",
    "<tr><td>api_key</td><td>@@</td></tr>",
    "  hub_token ........... @@\n  lr ........... 1",
    "https://@@@host/a.git https://@@:x-oauth-basic@host pg://me:@@@db/x https://host/?api_key=@@&a=1&sig=@@",
    "s3://ID:@@@bucket https://hooks.slack.com/services/@@",
]
KEPT = {
    "max_tokens": 5,
    "eos_token": "EOS",
    "decoder_start_token": "begin",
    "tokenizer": "bert-base",
    "monitor_key": "val/loss",
    "wandb_metric_key": "loss",
    "first_stage_key": "jpg",
    "cache_key": COMMIT,
    "commit": COMMIT,
    "run_id": RANDOM,
    "hub_token": "<HUB_TOKEN>",
    "api_key": "${oc.env:API_KEY}",
    "api_key_env": "OPENAI_API_KEY",
    "use_auth_token": True,
    "forward_pass": "fused",
    "secret_bits": 100,
    "author": "me",
    "remote": "ssh://git@host/a.git",
    "task": "task-specific-fine-tuning-of-a-large-model",
    "command": "train --max_tokens 5 --token 3 --sort_key loss",
}


@pytest.mark.parametrize("text", TEXTS)
def test_only_the_secret_of_a_logged_text_is_replaced(text):
    masked = text.replace("@@", "***")
    assert secrets.masked_text(text.replace("@@", "hush"), "config") == masked
    assert secrets.masked_text(masked, "config") == masked


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + RANDOM for prefix in ("hf_", "ghp_", "github_pat_", "glpat-", "sk-", "sk-ant-", "AIza", "xoxb-")),
        "AKIA" + "A1" * 8,
        f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda key: key[:6],
)
def test_a_key_of_a_well_known_shape_goes_under_any_name(key):
    assert secrets.masked_text(f"I used {key} today", "notes") == "I used *** today"
    assert files.parse("a.json", json.dumps({"x": key, "y": [key]}).encode()) == {"x": "***", "y": '["***"]'}


def test_a_doubtful_name_counts_with_a_random_value():
    assert secrets.masked({"acme_key": RANDOM, "other_key": "image"}) == {"acme_key": "***", "other_key": "image"}


def test_real_settings_are_kept_in_every_form():
    assert files.parse("a.yaml", yaml.dump(KEPT).encode()) == KEPT
    table = "|a|b|\n|-|-|\n" + "\n".join(f"|{name}|{value}|" for name, value in KEPT.items())
    for text in json.dumps(KEPT), yaml.dump(KEPT), repr(KEPT), table:
        assert secrets.masked_text(text, "args") == text
    assert summaries.parse(json.dumps(KEPT)) == KEPT


def test_a_models_output_keeps_its_words_and_loses_its_keys():
    for text in '{"token": "cat", "p": 0.5}', "The secret: be kind.\ntop_token: dog", "|token|p|\n|-|-|\n|a|1|":
        assert secrets.masked_text(text, "samples") == text
    assert secrets.masked_text(f"token: {RANDOM}\napi_key: hush", "samples") == "token: ***\napi_key: ***"


def test_a_text_is_a_secret_if_its_tag_names_one():
    tag = "wandb_api_key/text_summary"
    assert [secrets.masked_text(text, tag) for text in ("hush", "None")] == ["***", "None"]


@pytest.mark.parametrize(
    "text",
    ["mine: hush1\napi_key: ${mine}", "mine: &a hush1\napi_key: *a", "api_key: &a hush1\nmine: [*a]"],
)
def test_a_copy_of_a_secret_goes_too(text):
    assert files.parse("a.yaml", f"{text}\nlr: 1".encode()) == {"lr": 1}


def test_a_path_gives_no_secret():
    assert paths.parse("lr=1,hub_token=hush") == {"lr": 1, "hub_token": "***"}


def test_damaged_texts_never_fail():
    rng = random.Random(0)
    for _ in range(2000):
        first, second = rng.choices(TEXTS, k=2)
        text = first[: rng.randrange(len(first))] + second[rng.randrange(len(second)) :]
        assert secrets.masked_text(text, "args").count("\n") == text.count("\n")
