"""The language of conditions, curves and numbers, parsed into plain records. It is never run as code, or put in SQL."""

import functools
import re
from typing import Any, NamedTuple

from dbimport.errors import UsageError
from dbimport.settings import literals

_MAX_CHARACTERS = 100_000
_MAX_LEVELS = 64
_SHOWN_CHARACTERS = 30  # before the place of an error
_LOOKS_LIKE_A_FORMULA = re.compile(r"[(`]|\s[-+*/^]\s|^\s*-")
_EXAMPLES = {
    "condition": 'lr > 1e-4 and lr < 1e-2 or opt in ["adam", "sgd"]',
    "expression": "last(val/loss - train/loss)",
}

_GRAMMAR = r"""
    ?condition: any_of
    expression: sum ("," sum)*
    ?any_of: all_of (_OR all_of)*
    ?all_of: test (_AND test)*
    ?test: _NOT test                -> negation
         | sum SIGN sum             -> comparison
         | sum [NOT] IN sum         -> word_comparison
         | sum [NOT] LIKE sum       -> word_comparison
         | sum _IS [NOT] NULL       -> null_test
         | sum
    ?sum: product | sum PLUS product            -> operation
    ?product: signed | product TIMES signed     -> operation
    ?signed: power | MINUS signed               -> negative
    ?power: atom | atom POWER signed            -> operation
    ?atom: NAME                     -> name
         | QUOTED_NAME              -> quoted_name
         | NAME "(" sum ("," sum)* ")" -> call
         | "(" any_of ")"           -> group
         | NUMBER "%"               -> percentage
         | literal
    ?literal: NUMBER                -> number
         | STRING                   -> string
         | (BOOL | NULL)            -> word
         | "[" (literal ("," literal)* ","?)? "]" -> sequence

    // Tags have slashes and dashes in them, so an operator has spaces around it.
    PLUS: /(?<=\s)[-+](?=\s)/
    TIMES: /(?<=\s)[*\/](?=\s)/
    POWER: /(?<=\s)\^(?=\s)/
    MINUS: /-(?=[\w(`])/
    SIGN: "==" | "=" | "!=" | "<>" | "<=" | "<" | ">=" | ">"
    // Without the flag a, a Turkish dotless i would pass for an i.
    _OR.2: /(?ai:or){end}/
    _AND.2: /(?ai:and){end}/
    _NOT.2: /(?ai:not){end}(?!\s+(?ai:in|like|null|none){end})/
    NOT.2: /(?ai:not)(?=\s+(?ai:in|like|null|none){end})/
    IN.2: /(?ai:in){end}/
    LIKE.2: /(?ai:like){end}/
    _IS.2: /(?ai:is){end}/
    BOOL.2: /(?ai:true|false){end}/
    NULL.2: /(?ai:null|none){end}/
    NUMBER.2: /[-+]?(?ai:([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf){end}/
    NAME: /\w[\w.\/@:-]*/
    QUOTED_NAME: /`([^`]|``)*`/
    STRING: /"([^"\\]|\\.)*"/s | /'([^'\\]|\\.)*'/s
    %ignore /\s+/
""".replace("{end}", r"(?![\w.\/@:-])")


class Name(NamedTuple):
    """A tag, a setting, a definition, or a property of a run."""

    name: str
    is_quoted: bool
    text: str  # as it was typed
    position: int  # in the whole text, from 0


class Call(NamedTuple):
    function: str  # or an operator
    arguments: "tuple[Operand, ...]"
    text: str
    position: int


class Constant(NamedTuple):
    value: Any
    text: str = ""
    position: int = 0


Operand = Name | Call | Constant
NEGATIVE = "-x"
"""The operator of one operand."""


class Comparison(NamedTuple):
    left: Operand
    operator: str  # "==", "!=", "<", "<=", ">", ">=", "in", "not in", "like" or "not like"
    right: Operand


class Not(NamedTuple):
    test: "Test"


class AllOf(NamedTuple):
    tests: "list[Test]"


class AnyOf(NamedTuple):
    tests: "list[Test]"


Test = Comparison | Not | AllOf | AnyOf


class ExpressionError(UsageError):
    """A fault at one place in an expression."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


def parse_condition(text: str) -> Test:
    if not isinstance(text, str) or not text.strip():
        raise ExpressionError("`where` needs a condition, such as: lr < 1e-3")
    return _Builder(text).test(_parse(text, "condition"), 0)


def parse_list(text: str) -> list[Operand]:
    """Of curves and numbers, with commas between them."""
    return [_Builder(text).operand(tree, 0) for tree in _parse(text, "expression").children]


def looks_like_a_formula(text: str) -> bool:
    """Other text can only be a name or a glob."""
    return bool(_LOOKS_LIKE_A_FORMULA.search(text))


def _parse(text: str, what: str) -> Any:
    import lark  # which takes longer to load than a small import takes

    if len(text) > _MAX_CHARACTERS:
        raise ExpressionError(f"The {what} is over the limit of {_MAX_CHARACTERS:,} characters.")
    try:
        return _parser(what).parse(text)
    except lark.UnexpectedInput as error:
        is_cut_short = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        position = len(text) if is_cut_short else error.pos_in_stream or 0
        raise ExpressionError(_describe_syntax_error(text, position, what), position) from None


def _describe_syntax_error(text: str, position: int, what: str) -> str:
    before = text[max(0, position - _SHOWN_CHARACTERS) : position]
    after = text[position : position + _SHOWN_CHARACTERS]
    if not after:
        expected = " A ) was expected." if text.count("(") > text.count(")") else ""
        return f"The {what} ends too soon, at column {position + 1}: {before}<here>{expected}"
    if after[0] in "\"'`" and after[0] not in text[position + 1 :]:
        hint = "A quote is not closed."
    elif after[0] in "+-*/^":
        hint = "An operator stands between two values, with spaces around it."
    else:
        hint = f"Write it like this: {_EXAMPLES[what]}"
    return f"The {what} has a syntax error at column {position + 1}: {before}<here>{after} ({hint})"


@functools.cache
def _parser(what: str) -> Any:
    import lark

    return lark.Lark(_GRAMMAR, start=what, parser="lalr", propagate_positions=True)


def _check_level(level: int) -> None:
    if level > _MAX_LEVELS:
        raise ExpressionError(f"The expression is nested deeper than the limit of {_MAX_LEVELS} levels.")


class _Builder:
    """Turns Lark's tree of a text into records."""

    def __init__(self, text: str) -> None:
        self._text = text

    def test(self, tree: Any, level: int) -> Test:
        _check_level(level)
        operand = functools.partial(self.operand, level=level)
        match [tree.data, *tree.children]:
            case ["any_of", *tests]:
                return AnyOf([self.test(test, level + 1) for test in tests])
            case ["all_of", *tests]:
                return AllOf([self.test(test, level + 1) for test in tests])
            case ["negation", test]:
                return Not(self.test(test, level + 1))
            case ["group", _]:
                return self.test(_ungrouped(tree), level)
            case ["comparison", left, sign, right]:
                return Comparison(operand(left), {"=": "==", "<>": "!="}.get(sign, str(sign)), operand(right))
            case ["word_comparison", left, negated, word, right]:
                return Comparison(operand(left), f"not {word.lower()}" if negated else word.lower(), operand(right))
            case ["null_test", subject, negated, _]:
                return Comparison(operand(subject), "!=" if negated else "==", Constant(None))
            case _:
                return Comparison(operand(tree), "==", Constant(True))

    def operand(self, tree: Any, level: int) -> Operand:
        _check_level(level)
        position = tree.meta.start_pos
        text = self._text[position : tree.meta.end_pos]

        def call(function: str, *trees: Any) -> Call:
            return Call(function, tuple(self.operand(each, level + 1) for each in trees), text, position)

        match [tree.data, *tree.children]:
            case ["name" | "quoted_name", token]:
                return Name(_unquoted(token), tree.data == "quoted_name", text, position)
            case ["group", _]:
                return self.operand(_ungrouped(tree), level)
            case ["call", function, *arguments]:
                return call(function.lower(), *arguments)
            case ["operation", base, "^", _] if base.data == "number" and text.startswith("-"):
                raise ExpressionError(
                    f"Put parentheses in {text!r}, to say whether the sign is in the power.", position
                )
            case ["operation", left, operator, right]:
                return call(str(operator), left, right)
            case ["negative", _, argument]:
                return call(NEGATIVE, argument)
            case ["percentage", token]:
                return Constant(_number(token), text, position)
            case ["number" | "string" | "word" | "sequence", *_]:
                return Constant(_literal(tree, level), text, position)
            case _:
                raise ExpressionError(f"{text!r} is a condition, where a value was expected.", position)


def _ungrouped(tree: Any) -> Any:
    while tree.data == "group":
        (tree,) = tree.children
    return tree


def _literal(tree: Any, level: int) -> Any:
    _check_level(level)
    if tree.data == "sequence":
        return [_literal(element, level + 1) for element in tree.children]
    (token,) = tree.children
    if tree.data == "string":
        return _unquoted(token)
    if tree.data == "word":
        return {"true": True, "false": False}.get(token.lower())
    return _number(token)


def _number(token: Any) -> Any:
    digits = token.replace("_", "")
    value = literals.parse(digits)  # which keeps a large integer exact
    return float(digits) if isinstance(value, str) else value


def _unquoted(token: Any) -> str:
    """In a string, a backslash escapes only a quote or another backslash, so that a Windows path can be pasted."""
    if token.type == "QUOTED_NAME":
        return str(token[1:-1]).replace("``", "`")
    if token.type == "STRING":
        return re.sub(r"""\\(["'\\])""", r"\1", token[1:-1])
    return str(token)
