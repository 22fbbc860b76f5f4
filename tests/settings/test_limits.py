"""Small inputs that stand for huge ones, and large ones, each in a process with little memory and CPU time."""

import itertools
import json
import subprocess
import sys

import pytest

from dbimport.settings import files, limits
from dbimport.settings.model import SettingsError

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (768 << 20, 768 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from dbimport.settings import files, model
try:
    print(len(files.parse(sys.argv[1], sys.stdin.buffer.read())), "settings")
except model.SettingsError as error:
    print(error)
"""
VALUES = "limit of 100,000"
BYTES = "limit of 16 MiB"
LEVELS = "limit of 64 levels"
MILLION = 1_000_000
STARTS_OF_SECRETS = [
    *("token", "key=", "a.key.", "token='", 'token=\\"', "token: [", "token:\n ", "token=)", "|token|", "token: <"),
    *("--token ", "://a", "://a:", "https://", "eyJ", "eyJaaaaaaaaaaaa.", "Bearer ", "sk-", "token: ,", "key: a/"),
    *("-----BEGIN PRIVATE KEY-----", "token=${", "token= ", "token:(\n "),
]


def numbered(line, count):
    return "".join(line.format(n=n, before=n - 1, after=n + 1) + "\n" for n in range(1, count + 1))


def spellings_of_one_name(parts, numbers):
    """`a.a: 1`, `a: {a: 2}` and so on, in JSON."""
    if parts == 0:
        return str(next(numbers))
    keys = {".".join("a" * length): parts - length for length in range(1, parts + 1)}
    return "{" + ",".join(f'"{key}": {spellings_of_one_name(rest, numbers)}' for key, rest in keys.items()) + "}"


CASES = {
    "aliases.yaml": (lambda: "a0: &a0 [x]\n" + numbered("a{n}: &a{n} [*a{before}, *a{before}]", 50), VALUES),
    "merges.yaml": (lambda: "a0: &a0 {x: 1}\n" + numbered("a{n}: &a{n} {{<<: *a{before}, k{n}: 1}}", 40_000), VALUES),
    "aliased-text.yaml": (lambda: f"a: &a {'x' * MILLION}\n" + numbered("b{n}: *a", 50_000), BYTES),
    "aliased-keys.yaml": (lambda: f"a: &a [{'1,' * 30_000}]\n" + "*a : 1\n" * 30_000, VALUES),
    "aliased-pairs.yaml": (
        lambda: (
            f"a: &a [{numbered('[{n}, 1],', 15_000)}]\n"
            + numbered("b{n}: !!python/object/apply:collections.OrderedDict [*a]", 15_000)
        ),
        VALUES,
    ),
    "aliased-depth.yaml": (lambda: "a0: &a0 []\n" + numbered("a{n}: &a{n} [*a{before}]", 300), LEVELS),
    "doubled-text.yaml": (lambda: "a0: xx\n" + numbered("a{n}: ${{a{before}}}${{a{before}}}", 60), BYTES),
    "doubled-lists.yaml": (lambda: "a0: 1\n" + numbered("a{n}: ['${{a{before}}}', '${{a{before}}}']", 50), VALUES),
    "chain.yaml": (lambda: numbered("a{n}: x${{a{after}}}", 5000), LEVELS),
    "references.yaml": (lambda: "a: " + "${b}" * 3 * MILLION, VALUES),
    "cycle.yaml": (lambda: numbered("b{n}: ${{a}}", 50_000) + f"a: {'x' * MILLION}${{a}}", BYTES),
    "lists.yaml": (lambda: "a: " + "[" * MILLION, LEVELS),
    "blocks.yaml": (lambda: "- " * MILLION, LEVELS),
    "keys.yaml": (lambda: "? " * MILLION, LEVELS),
    "wide.yaml": (lambda: "a:\n" + "- 1\n" * 3 * MILLION, VALUES),
    "integer.yaml": (lambda: f"a: {'9' * 5 * MILLION}\nb: 1{':1' * MILLION}", "2 settings"),
    "lists.json": (lambda: "[" * MILLION, LEVELS),
    "wide.json": (lambda: '{"a": [' + "0," * 7 * MILLION + "0]}", VALUES),
    "mappings.json": (lambda: '{"a": [' + "{}," * 5 * MILLION + "0]}", VALUES),
    "integer.json": (lambda: f'{{"a": {"9" * 5 * MILLION}}}', "too many digits"),
    "long-name.json": (lambda: f'{{"{"a" * MILLION}": {{{numbered(""" "{n}": 1,""", 50_000)} "z": 1}}}}', BYTES),
    "long-secret.json": (lambda: f'{{"{"a" * 8 * MILLION}_secret_x": [{"1," * 90_000}1]}}', "1 settings"),
    "secrets.json": (lambda: json.dumps({"a": [start * 10_000 for start in STARTS_OF_SECRETS]}), "1 settings"),
    "one-name.json": (lambda: spellings_of_one_name(16, itertools.count()), "32768 settings"),
    "lists.gin": (lambda: "a = " + "[" * MILLION, LEVELS),
    "wide.gin": (lambda: "a = [" + "1," * 7 * MILLION + "]", VALUES),
    "sum.gin": (lambda: "a = 1" + "+1" * 7 * MILLION, VALUES),
    "signs.gin": (lambda: "a = " + "-" * MILLION + "1", "not a literal"),
    "text.gin": (lambda: f"a = '{'x' * 15 * MILLION}'", "1 settings"),
    "escapes.gin": (lambda: "a = '" + r"\n" * 7 * MILLION + "'", "1 settings"),
    "unclosed.gin": (lambda: "a = '''" + r"\'''" * MILLION, VALUES),
    "integer.gin": (lambda: "a = [0x" + "f" * MILLION + "]", "not a literal"),
    "macros.gin": (lambda: "a0 = 1\n" + numbered("a{n} = [%a{before}, %a{before}]", 50), VALUES),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.matrix(11)
def test_an_extreme_file_ends_within_the_caps(name):
    make, outcome = CASES[name]
    result = subprocess.run([sys.executable, "-c", CAPPED, name], input=make(), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert outcome in result.stdout


@pytest.mark.parametrize(("name", "form"), [("a.yaml", "a: {}"), ("a.json", '{{"a": {}}}'), ("a.gin", "a = {}")])
def test_a_file_at_a_limit_is_read_and_one_past_it_is_not(name, form):
    def parse(value, size=0):
        return files.parse(name, form.format(value).encode().ljust(size))

    assert parse("[" * 63 + "]" * 63) == {"a": "[" * 63 + "]" * 63}
    assert parse([1] * 99_999) == {"a": str([1] * 99_999)}
    assert parse(1, limits.MAX_BYTES) == {"a": 1}
    with pytest.raises(SettingsError, match=LEVELS):
        parse("[" * 64 + "]" * 64)
    with pytest.raises(SettingsError, match=VALUES):
        parse([1] * 100_000)
    with pytest.raises(SettingsError, match=BYTES):
        parse(1, limits.MAX_BYTES + 1)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.yaml", "a{n}: {{b: [1, x]}}"),
        ("a.yaml", "a{n}: &a{n} {{b: 1}}\nc{n}: {{<<: *a{n}}}"),
        ("a.yaml", "a{n}: x${{b{n}}}\nb{n}: 1"),
        ("a.yaml", "a{n}: ${{a{n}}}"),
        ("a.gin", "M{n} = 1\na.b{n} = [%M{n}, @c()]"),
    ],
)
def test_ten_times_the_lines_take_ten_times_the_calls(name, line):
    def calls(lines):
        data = numbered(line, lines).encode()
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            files.parse(name, data)
        finally:
            sys.setprofile(None)
        return next(counter)

    calls(1000)  # loads the parser, and fills the caches for both
    assert calls(1000) < 11 * calls(100)
