"""YAML, JSON and gin, as frameworks write them and as people type them."""

import json
import math

import pytest
import yaml

from dbimport.settings import files
from dbimport.settings.model import SettingsError
from tests import logs
from tests.settings.expecting import assert_same


def parse(text, name="config.yaml"):
    return files.parse(name, text.encode())


@pytest.mark.parametrize(
    ("spellings", "value"),
    [
        (["1e-3", "1E-3", "1.e-3", "1.0e-03", "+1e-3", ".001", ".1e-2", "0.0010", "!!float 1e-3"], 0.001),
        (["1000", "1e3", "1_000", "1000.", "1.0e+3", "0x3e8", "!!int '1000'", "!!float 01000"], 1000),
        (["-.5", "-5e-1"], -0.5),
        (["true", "True", "TRUE", "yes", "on"], True),
        (["", "~", "null", "Null", "!!python/none ''"], None),
        ([".inf", "+.Inf", "!!float inf"], math.inf),
        ([".nan", ".NaN", "!!float nan"], math.nan),
        (["'1e-3'", '"1e-3"', "!!str 1e-3", "|-\n  1e-3"], "1e-3"),
        ([str(2**128)], 2**128),
    ],
)
def test_spellings_of_a_value(spellings, value):
    for spelling in spellings:
        assert_same(parse(f"x: {spelling}"), {"x": value})


@pytest.mark.parametrize("text", ["2024-01-31", "2024-01-31 10:00:00", "12:30", "1234e567", "1.2.3", "0,1", "0x_", "="])
def test_what_only_looks_like_a_number_is_text(text):
    assert parse(f"x: {text}") == {"x": text}


def test_anchors_and_merges_are_as_pyyaml_reads_them():
    text = """
    a: &a {lr: 1, sizes: &sizes [1, 2]}
    b: &b {lr: 2, seed: 2}
    own_wins: {lr: 3, <<: *a}
    first_wins: {<<: [*b, *a]}
    last_key_wins: {<<: {lr: 4}, <<: *a}
    quoted: {"<<": *sizes}
    """
    assert_same(parse(text), parse(json.dumps(yaml.safe_load(text)), "config.json"))


@pytest.mark.parametrize("kind", [set, frozenset])
def test_the_members_of_a_set_keep_their_types(kind):
    assert_same(parse(yaml.dump({"layers": kind([2, 1, "3"])})), parse("layers: [1, 2, '3']"))


def test_json_has_numbers_that_are_not_finite_and_text_that_is_not_storable():
    text = json.dumps({"a": math.nan, "b": -math.inf, "c": [math.inf], "d": "\ud800\0", "e": 10**400})
    expected = {"a": math.nan, "b": -math.inf, "c": ["inf"], "d": r"\ud800\x00", "e": str(10**400)}
    assert_same(parse(text, "params.json"), expected)


def test_two_spellings_of_one_name_are_both_kept():
    assert parse("{a.b: 1, a: {b: 2}, c.d: 1, c: {d: 1}}") == {"a.b": 1, "a.b (2)": 2, "c.d": 1}


@pytest.mark.parametrize(
    "text",
    [
        "${missing}",
        "${x}",
        "${y}",
        "${oc.env:HOME}",
        "${eval:'${a} * ${a}'}",
        "${f:{k:1},${a}}",
        r"\${a}",
        "${a",
        "${}",
    ],
)
def test_any_other_interpolation_stays_text(text):
    assert parse(yaml.dump({"a": 2, "x": text, "y": "${x}"}))["x"] == text


def test_a_reference_is_resolved_beside_one_that_is_not():
    assert parse("a: 2\nx: ${now:%H}/${a}/{b}")["x"] == "${now:%H}/2/{b}"


@pytest.mark.parametrize(
    "line",
    [
        *(f"{key}: hush" for key in ("api_key", "apiKey", "WANDB_API_KEY", "password", "secret", "hub_token", "token")),
        *(f"{key}: hush" for key in ("aws_secret_access_key", "aws_access_key_id", "use_auth_token", "accesstoken")),
        "password: 123456",
        "api_keys: [hush, hush]",
        "credentials: {user: {name: hush}}",
        "wandb: {key: hush}",
        "loggers: [{api_key: hush}]",
    ],
)
def test_a_secret_is_left_out(line):
    assert parse(f"{line}\nlr: 1") == {"lr": 1}


def test_what_is_near_a_secret_is_kept():
    kept = {"max_tokens": 5, "eos_token": "</s>", "tokenizer": "bpe", "key": "loss", "sort_key": "a", "hub_token": None}
    assert parse(yaml.dump(kept)) == kept
    text = "api_key: hush\ncopy: ${api_key}\nurl: pg://me:hu@sh@db/x\nloggers: [{name: csv}, {token: hush}]"
    assert_same(parse(text), {"copy": "${api_key}", "url": "pg://me:***@db/x", "loggers": [{"name": "csv"}, None]})


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.yaml", b"a: 1\nb: hush: 2", "line 2: it is not valid YAML"),
        ("a.yaml", b"a:\n\tb: hush", "line 2: it is not valid YAML"),
        ("a.yaml", b"a: 1\nb: *hush", "line 2: an alias"),
        ("a.yaml", b"a: 1\n<<: hush", "line 2: only a mapping"),
        ("a.yaml", b"a: 1\n---\nb: hush", "line 3: it holds a second document"),
        ("a.yaml", b"a: 1\nb: hush\xe9\n", "line 2: it is not UTF-8"),
        ("a.yaml", b"a: !%ed%a0%80 hush", "it is not valid YAML"),
        ("a.yaml", b"- hush", "it does not hold a mapping"),
        ("a.json", b'{"a": 1,\n"b": hush}', "line 2: it is not valid JSON"),
        ("a.json", b'{"a": 1,\n"b": "hush\xe9"}', "line 2: it is not Unicode"),
        ("a.gin", b"a.b = 1\n\na.c = hush", "line 3: it is not valid gin"),
        ("a.gin", b"a.b = [\n1]\na.c = 'hush", "line 3: it is not valid gin"),
        ("a.gin", b"a.b = 1\na.c = ['hush',\n", "line 2: it is not valid gin"),
        ("a.gin", b"a.b = 1\na.c = 'hush\xe9'", "line 2: it is not UTF-8"),
    ],
)
def test_a_problem_names_its_line_and_quotes_no_value(name, data, message):
    with pytest.raises(SettingsError, match=message) as raised:
        files.parse(name, data)
    assert "hush" not in str(raised.value)


GIN = r'''
from __gin__ import dynamic_registration
import models.mlp as mlp
include 'base.gin'

RATE = 1e-3  # a comment, with 'a quote
eval/RATE = %RATE
a/b/mlp.Net.rate=%eval/RATE
mlp.Net.elsewhere = %gin.REQUIRED
mlp.Net.parts = [
    @Dense(),  # the first
    ('a' 'b', -2.5),
]
mlp.Net.doc = """two "lines"
with \""" in them"""
train:
  steps = \
      1_000
  # between
  shuffle = False
last.one = None
'''
IN_GIN = {
    "RATE": 0.001,
    "eval.RATE": 0.001,
    "a.b.mlp.Net.rate": 0.001,
    "mlp.Net.elsewhere": "%gin.REQUIRED",
    "mlp.Net.parts": ["@Dense()", ["ab", -2.5]],
    "mlp.Net.doc": 'two "lines"\nwith """ in them',
    "train.steps": 1000,
    "train.shuffle": False,
    "last.one": None,
}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yaml", "# é\n---\na:\n  b: é  # why\nc: |\n  x\n  y\n...\n", {"a.b": "é", "c": "x\ny\n"}),
        ("a.json", '{\n"a": {"b": "é"}\n}\n', {"a.b": "é"}),
        ("a.gin", GIN, IN_GIN),
        ("a.yaml", "# nothing yet\n", {}),
    ],
    ids=["yaml", "json", "gin", "empty"],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_the_same_however_it_was_saved(name, text, expected, line_end, encoding):
    assert_same(files.parse(name, text.replace("\n", line_end).encode(encoding)), expected)


def imported(ws, run, texts):
    ws.write(logs.scalar(0), run=run)
    for name, text in texts.items():
        ws.write(text.encode(), run=run, name=name)
    ws.reload()
    assert ws.problems() == []
    return dict(ws.rows("SELECT name, value FROM settings"))


def test_isaac_lab(ws):
    terms = {
        f"term{n}": {"func": "mdp:reward", "weight": -n / 4, "range": (-1.0, n + 0.5), "joint_ids": slice(None)}
        for n in range(350)
    }
    agent = {"seed": 42, "algorithm": {"learning_rate": 1e-3}}
    env = {"seed": None, "rewards": terms}
    found = imported(ws, "run", {"params/agent.yaml": yaml.dump(agent), "params/env.yaml": yaml.dump(env)})
    assert len(found) == 1403
    assert (found["seed"], found["env.seed"], found["algorithm.learning_rate"]) == (42, None, 0.001)
    last = [found[f"rewards.term349.{key}"] for key in terms["term349"]]
    assert last == ["mdp:reward", -87.25, "[-1, 349.5]", "[null, null, null]"]


def test_yolov5(ws):
    hyp = {"lr0": 0.01, "mosaic": 1.0}
    opt = {"hyp": hyp, "device": "", "freeze": [0], "name": "exp"}
    found = imported(ws, "train/exp", {"opt.yaml": yaml.safe_dump(opt), "hyp.yaml": yaml.safe_dump(hyp)})
    assert found == hyp | {"hyp.lr0": 0.01, "hyp.mosaic": 1, "device": "", "freeze": "[0]", "name": "exp"}


def test_ray_tunes_rounded_name_does_not_stand_for_the_true_value(ws):
    run = "train_5e2f1_00003_3_batch=32,lr=0.0000_2024-05-01_10-00-00"
    found = imported(ws, run, {"params.json": '{"batch": 32, "optimizer": {"lr": 1e-05}}'})
    assert found == {"batch": 32, "optimizer.lr": 1e-5}


def test_a_seed_of_128_bits_is_exact(ws):
    imported(ws, "run", {"args.json": json.dumps({"seed": 2**127 + 1})})
    assert str(2**127 + 1) in ws.command("runs", "--json").stdout
