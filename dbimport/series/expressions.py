"""The language of --where, parsed into a tree of plain records. It is never run as code, or pasted into SQL."""

import functools
import re
from typing import Any, NamedTuple

from dbimport.errors import UsageError
from dbimport.settings import literals

FUNCTIONS = ("min", "max", "last", "last_step", "count")
"""Of a tag."""

_MAX_CHARACTERS = 100_000
_MAX_LEVELS = 64
_EXAMPLE = 'lr > 1e-4 and lr < 1e-2 or opt in ["adam", "sgd"]'
_SHOWN_CHARACTERS = 30  # before the place of an error

_GRAMMAR = r"""
    ?any_of: all_of (_OR all_of)*
    ?all_of: test (_AND test)*
    ?test: _NOT test                        -> negation
         | "(" any_of ")"
         | operand SIGN operand             -> comparison
         | operand [NOT] IN operand         -> word_comparison
         | operand [NOT] LIKE operand       -> word_comparison
         | operand _IS [NOT] NULL           -> null_test
         | operand                          -> flag
    ?operand: NAME                          -> name
         | QUOTED_NAME                      -> quoted_name
         | NAME "(" (NAME | QUOTED_NAME | STRING | NUMBER) ")" -> call
         | literal
    ?literal: NUMBER                        -> number
         | STRING                           -> string
         | (BOOL | NULL)                    -> word
         | "[" (literal ("," literal)* ","?)? "]" -> sequence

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
    """A setting, or a property of a run."""

    name: str
    is_quoted: bool
    position: int  # in the text, from 0


class Call(NamedTuple):
    function: str  # one of FUNCTIONS, or "label"
    argument: str
    position: int


class Constant(NamedTuple):
    value: Any


Operand = Name | Call | Constant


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


def parse(text: str) -> Test:
    import lark  # which takes longer to load than a small import takes

    if not isinstance(text, str) or not text.strip():
        raise ExpressionError("`where` needs a condition, such as: lr < 1e-3")
    if len(text) > _MAX_CHARACTERS:
        raise ExpressionError(f"The condition is over the limit of {_MAX_CHARACTERS:,} characters.")
    try:
        return _test(_parser().parse(text), 0)
    except lark.UnexpectedInput as error:
        is_cut_short = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        position = len(text) if is_cut_short else error.pos_in_stream or 0
        raise ExpressionError(_describe_syntax_error(text, position), position) from None


def _describe_syntax_error(text: str, position: int) -> str:
    before = text[max(0, position - _SHOWN_CHARACTERS) : position]
    after = text[position : position + _SHOWN_CHARACTERS]
    if not after:
        return f"The condition ends too soon, at column {position + 1}: {before}<here>"
    is_open_quote = after[0] in "\"'`" and after[0] not in text[position + 1 :]
    hint = "A quote is not closed." if is_open_quote else f"Write it like this: {_EXAMPLE}"
    return f"The condition has a syntax error at column {position + 1}: {before}<here>{after} ({hint})"


@functools.cache
def _parser() -> Any:
    import lark

    return lark.Lark(_GRAMMAR, start="any_of", parser="lalr")


def _check_level(level: int) -> None:
    if level > _MAX_LEVELS:
        raise ExpressionError(f"The condition is nested deeper than the limit of {_MAX_LEVELS} levels.")


def _test(tree: Any, level: int) -> Test:
    _check_level(level)
    match [tree.data, *tree.children]:
        case ["any_of", *tests]:
            return AnyOf([_test(test, level + 1) for test in tests])
        case ["all_of", *tests]:
            return AllOf([_test(test, level + 1) for test in tests])
        case ["negation", test]:
            return Not(_test(test, level + 1))
        case ["comparison", left, sign, right]:
            return Comparison(_operand(left), {"=": "==", "<>": "!="}.get(sign, str(sign)), _operand(right))
        case ["word_comparison", left, negated, word, right]:
            return Comparison(_operand(left), f"not {word.lower()}" if negated else word.lower(), _operand(right))
        case ["null_test", operand, negated, _]:
            return Comparison(_operand(operand), "!=" if negated else "==", Constant(None))
        case _:
            return Comparison(_operand(tree.children[0]), "==", Constant(True))


def _operand(tree: Any) -> Operand:
    match [tree.data, *tree.children]:
        case ["name", token]:
            return Name(str(token), False, token.start_pos)
        case ["quoted_name", token]:
            return Name(_unquoted(token), True, token.start_pos)
        case ["call", function, argument]:
            if function.lower() not in (*FUNCTIONS, "label"):
                cause = f"There is no function {str(function)!r}. There are {', '.join(FUNCTIONS)} and label."
                raise ExpressionError(cause, function.start_pos)
            return Call(function.lower(), _unquoted(argument), argument.start_pos)
        case _:
            return Constant(_literal(tree, 0))


def _literal(tree: Any, level: int) -> Any:
    _check_level(level)
    if tree.data == "sequence":
        return [_literal(element, level + 1) for element in tree.children]
    (token,) = tree.children
    if tree.data == "string":
        return _unquoted(token)
    if tree.data == "word":
        return {"true": True, "false": False}.get(token.lower())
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
