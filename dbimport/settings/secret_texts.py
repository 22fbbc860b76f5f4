"""Masks the secrets in text of any form: a table, dumped YAML or Python, a command line or `NAME=VALUE`.

It finds each suspicious name, and what follows the name tells where its value ends. Nothing else is changed. The search
goes on after each value that it has examined, so it takes linear time.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dbimport.settings import secret_rules
from dbimport.settings.secret_rules import LONGEST_NAME, MASK, Suspicion

_NAME = re.compile(rf"(?<![\w./-])[\w./-]*?(?i:{secret_rules.NAME_HINTS})[\w./-]*")
_AFTER_A_NAME = re.compile(
    r"""
      (?P<pair>["']?,?\s{1,200}["']?value["']?[ ]?[:=][ ]?)  # name: HF_TOKEN, value: ...
    | (?:\\?["'`]|\*\*|</b>)?
      (?: (?P<equals>=(?!=))
        | [ \t]{0,200}(?:(?P<bar>\|)|</t[dh]>\s{0,200}<td>|:(?!//)(?:\*\*)?|=(?!=)|\.{3,200}[ ])[ \t]{0,200}
      )
    """,
    re.VERBOSE,
)
_AFTER_A_FLAG = re.compile(r"""["'],\s{0,200}(?=["'][^-])|[ \t]{1,200}(?:\\\n[ \t]{0,200})?(?![-\s])""")
_AFTER_THE_FIRST_OF_A_TUPLE = re.compile(r"""["'], ?(?=["'])""")
_START_OF_A_LINE = re.compile(r"""(?:\A|\n)([ \t]*)[-*|"'` \t]{0,6}\Z""")

_QUOTED = r"""[bur]?(?P<quote>\\?["'`])(?P<quoted>(?:\\.|[^\n])*?)(?:(?P=quote)|(?=\n)|\Z)"""
_QUOTED_VALUE = re.compile(_QUOTED)
_STAND_IN = re.compile(rf"(?:{secret_rules.STAND_IN})(?!\w)")
_OPENING = re.compile(r"[\[{(]|[A-Z]\w{0,40}\(|dict\(")
_IN_BRACKETS = re.compile(rf"""{_QUOTED}|(?P<word>[^\s,:="'`\[\]{{}}()]+)|[\[\]{{}}()]|\n(?P<indent>[ \t]*)""")
_ENDS_A_NAME = re.compile(r" ?[:=(]")
_WORD = re.compile(r"""(?:(?:Bearer|Basic|Token) )?(?:[^\s,;&/"'`<]|[,;&/](?![\s"']|\Z|[\w.+-]{1,100}=))*""")
_SHORT_WORD = re.compile(r"""["'`]?([\w+/.~-]{1,500}={0,2})""")
_CELL = re.compile(r"[^|\n]*")
_REST_OF_A_LINE = re.compile(r"(?:(?!<br|\s#)[^\n])*")
_STARTS_A_BLOCK = re.compile(r"(?:[|>][-+]?)?\r?(?=\n)")
_LINE_OF_A_BLOCK = re.compile(r"\n(?P<indent>[ \t]*)(?P<dash>- )?(?:[\w.-]+:(?:[ \t]+|(?=\r?\n)))?(?P<value>[^\n]*)")


class _Span(NamedTuple):
    start: int
    end: int


def masked(text: str, clear_from: Suspicion) -> str:
    """Under a name that is less suspicious than `clear_from`, only a value that looks random is masked."""
    if not secret_rules.may_hold_a_secret(text):
        return text
    text = secret_rules.without_shapes(text)
    pieces = []
    copied = 0  # how much of the text the pieces stand for
    for start, end in _secrets(text, clear_from):
        pieces += [text[copied:start], MASK]
        copied = end
    return "".join([*pieces, text[copied:]])


def _secrets(text: str, clear_from: Suspicion) -> Iterator[_Span]:
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        # What precedes a slash is a folder or a host, and says nothing of the value.
        suspicion = secret_rules.suspicion(name[0].rpartition("/")[2])
        if not suspicion or not (separator := _separator(text, name)):
            continue
        if suspicion >= clear_from:
            for value in _values(text, name, separator):
                position = value.end
                if secret_rules.is_secret(name[0], text[value.start : value.end], is_named_clearly=True):
                    yield value
        elif (word := _SHORT_WORD.match(text, separator.end())) and secret_rules.is_secret(name[0], word[1], False):
            position = word.end()
            yield _Span(*word.span(1))


def _separator(text: str, name: re.Match[str]) -> re.Match[str] | None:
    """What stands between a name and its value, if it has one."""
    if separator := _AFTER_A_NAME.match(text, name.end()):
        is_in_a_table = "|" in _before(text, name)[-4:]
        return separator if is_in_a_table or not separator["bar"] else None
    if name[0].startswith("-"):
        return _AFTER_A_FLAG.match(text, name.end())
    if _before(text, name).endswith(("('", '("')):
        return _AFTER_THE_FIRST_OF_A_TUPLE.match(text, name.end())
    return None


def _before(text: str, name: re.Match[str]) -> str:
    return text[max(0, name.start() - LONGEST_NAME) : name.start()]


def _values(text: str, name: re.Match[str], separator: re.Match[str]) -> Iterator[_Span]:
    """The value of a name, or each value in its list or mapping."""
    start = separator.end()
    form = separator.lastgroup if separator.re is _AFTER_A_NAME else "flag"
    line = _START_OF_A_LINE.search(_before(text, name))
    indent = len(line[1]) if line else 0
    if stand_in := _STAND_IN.match(text, start):
        yield _Span(*stand_in.span())
    elif quoted := _QUOTED_VALUE.match(text, start):
        yield _Span(*quoted.span("quoted"))
    elif _OPENING.match(text, start):
        yield from _in_brackets(text, start, indent)
    elif form == "bar":
        yield _trimmed(_CELL, text, start, " \t\r")
    elif not line or form is not None:  # more may follow on its line
        yield _trimmed(_WORD, text, start, ")]}|")
    elif block := _STARTS_A_BLOCK.match(text, start):
        yield from _in_block(text, block.end(), indent)
    else:
        yield _trimmed(_REST_OF_A_LINE, text, start, " \t\r,")


def _trimmed(pattern: re.Pattern[str], text: str, start: int, trailing: str) -> _Span:
    found = pattern.match(text, start)
    assert found  # each of the patterns matches an empty text
    return _Span(start, start + len(found[0].rstrip(trailing)))


def _in_brackets(text: str, start: int, indent: int) -> Iterator[_Span]:
    """A bracket that is never closed ends with the lines that are indented below it."""
    depth = 0
    end = len(text)
    for token in _IN_BRACKETS.finditer(text, start):
        if token["quote"] or token["word"]:
            if not _ENDS_A_NAME.match(text, token.end()):
                yield _Span(*token.span("quoted" if token["quote"] else "word"))
            continue
        is_newline = token["indent"] is not None
        if not is_newline:
            depth += 1 if token[0] in "[{(" else -1
        if depth == 0 or (is_newline and len(token["indent"]) <= indent):
            end = token.start()
            break
    yield _Span(end, end)  # so that the search goes on from here


def _in_block(text: str, start: int, indent: int) -> Iterator[_Span]:
    """The lines that are indented below a name. YAML does not indent a list."""
    while (line := _LINE_OF_A_BLOCK.match(text, start)) and len(line["indent"]) + bool(line["dash"]) > indent:
        yield _Span(line.start("value"), line.start("value") + len(line["value"].rstrip()))
        start = line.end()
