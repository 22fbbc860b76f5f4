"""Damages settings files, texts and paths at random. A parser gives storable settings, or raises SettingsError.

scripts/fuzz runs this module: python -m tests.settings.fuzzing SECONDS SEED
"""

import argparse
import collections
import json
import pathlib
import random
import re
import sys
import time

import numpy
import yaml

from dbimport.settings import files, paths, summaries, yaml_entries, yaml_files
from dbimport.settings.model import JsonText, SettingsError

OBJECTS = {
    "ordered": collections.OrderedDict(a=(1, 2), b={3, 4}, c=frozenset([5])),
    "args": argparse.Namespace(path=pathlib.PurePosixPath("/a/b"), part=slice(None), kind=int),
    "numpy": [numpy.float32(0.1), numpy.str_("adam"), numpy.ones((2, 1), "i2")],
}
SAMPLES = [
    *(("a.yaml", yaml.dump({name: value})) for name, value in OBJECTS.items()),
    ("a.yaml", "a: &a {b: 1e-3, c: [x, ~]}\nd: {<<: *a, token: t}\n? [1]\n: !!omap [e: 0x1f]\nf: !!set {g}\n"),
    ("a.yaml", "a: {b: [1, '${..c}'], c: '${d}'}\nd: x${a.b[0]}\ne: ${a}\nf: ${e.b.1}${g:${d}}\n"),
    (
        "a.yaml",
        "# c\na:\n  b: 1 # d\n  c:\n  - x\n  - y: 2\n\n  d: |\n    e: f\n# g\nh:\n i:\n   j: 'k\n     l'\nm: "
        "[1,\n 2]\n",
    ),
    ("a.yaml", "a:\r\n  b: &b x\r\n  c:\r\n    d: *b\r\n    d: >+\r\n      e\r\n\r\nf:\r\n  g\r\nh:\r\n"),
    ("a.json", '{"a": {"b": [1, NaN, {"c": "\\u00e9"}]}, "a.b": "${d}", "d": -1e5, "password": 1}'),
    ("a.gin", "import a\nM = 1e-3\ns/a.b = [%M, @c(), {'k': (1,)}]  # c\nd:\n  e = \\\n '''x\n'''\nf.g = 'y${M}'\n"),
    ("text", "|param|value|\n|-|-|\n|a|1e-3|\n|b|{'c': [1, (2,)]}|\n|d|'x'|"),
    ("text", "\ta:\t1\n\tb:\t\n\t  c:\t[1, 2]\n\t  d:\t\n\t    e:\tNone"),
    ("text", '{"a": {"b": [1, 2.5]}, "c": null}'),
    ("path", "lr=1e-3_n=2/+a.b=[1,2],c={1:2}/d='x'_2024-05-01_10-00-00"),
]
WORDS = re.compile(r"\w+|.", re.DOTALL)
ODD_WORDS = [
    *("\0", "\r", "\ufeff", "\udcff", "²", "٣", "\\ud800", "%ed%a0%80", "&a ", "*a", "<<: ", "---\n", "${", "[]", "{}"),
    *("1e999", "1j", "0x" + "f" * 4000, "9" * 400, "-1", "0", "null", "b'x'", "...", "!!int ", "!!bool ", "!!binary "),
]


def damaged(rng, sample):
    words = WORDS.findall(sample)
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        donor = rng.choice([ODD_WORDS, words or ODD_WORDS, WORDS.findall(rng.choice(SAMPLES)[1])])
        start = rng.randrange(len(donor))
        length = rng.choice([0, 1] if donor is ODD_WORDS else [0, 1, 4, 20])
        at = rng.randrange(len(words) + 1)
        words[at : at + rng.choice([0, 1, 1, 4])] = donor[start : start + length]
    return "".join(words).encode(errors="surrogateescape")


def parse(name, data):
    if name == "text":
        return summaries.parse(data.decode(errors="replace"))
    if name == "path":
        return paths.parse(data.decode(errors="replace"))
    try:
        return files.parse(name, data)
    except SettingsError:
        return {}


def outcome(parser, data):
    try:
        return repr(parser(data))
    except SettingsError as error:
        return str(error)


def check_one(rng):
    """Returns whether the input gave settings."""
    name, sample = rng.choice(SAMPLES)
    data = damaged(rng, sample)
    try:
        settings = parse(name, data)
        if name.endswith(".yaml"):
            assert outcome(yaml_entries.parse, data) == outcome(yaml_files.parse, data)
        json.dumps(settings, ensure_ascii=False).encode()
        for value in settings.values():
            assert value is None or isinstance(value, int | float | str)
            if isinstance(value, JsonText):
                json.loads(value)
    except Exception as error:
        raise AssertionError(f"{name}: {data!r}") from error
    return bool(settings)


def main(seconds, seed):
    rng = random.Random(seed)
    deadline = time.monotonic() + seconds
    outcomes = collections.Counter()
    while time.monotonic() < deadline:
        outcomes[check_one(rng)] += 1
    print(f"Settings, seed {seed}: {outcomes[True]:,} inputs gave settings and {outcomes[False]:,} gave none.")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
