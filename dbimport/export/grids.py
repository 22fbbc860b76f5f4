"""Any table as people read it: in text, Markdown or LaTeX. Names from logs are never markup."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dbimport.common.names import printable
from dbimport.common.remarks import counted

GAP = 2
"""Between columns of text, in terminal cells."""

_MEASURED_ROWS = 1000  # columns are aligned by these, and the rest is streamed. Nothing is cut or wrapped.

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$#!]|:(?=//)")

_LATEX_MARKS = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which would be read as part of the command before a row
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


class Estimate(NamedTuple):
    """A cell of a table of results."""

    numbers: str  # such as "0.42 ± 0.07", or "-"
    runs: str  # how many count, or another remark
    is_best: bool

    def marked(self, bold: str) -> str:
        return f"{bold.format(self.numbers) if self.is_best else self.numbers} ({self.runs})"


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]  # of plain values and Estimates
    notes: Sequence[str] = ()


class _Column(NamedTuple):
    width: int  # in terminal cells, of which a character may take two
    aligns_right: bool


def _plain(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, Estimate):
        return printable(value.marked("*{}"))
    if isinstance(value, bytes):
        return f"<{counted(len(value), 'byte')}>"
    if isinstance(value, float):
        if 1e6 <= abs(value) < 1e15:  # six digits would make all wall times look alike
            return f"{value:.3f}".removesuffix(".000")
        return f"{value:.6g}"
    return printable(str(value))


def _in_markdown(value: Any) -> str:
    if isinstance(value, Estimate):
        return value._replace(runs=_in_markdown(value.runs)).marked("**{}**")
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", _plain(value))


def _in_latex(value: Any) -> str:
    if isinstance(value, Estimate):
        numbers = "--" if value.numbers == "-" else re.sub(r"(?<!e)-", "$-$", value.numbers).replace("±", r"$\pm$")
        if value.is_best:
            numbers = rf"\textbf{{{numbers}}}"
        return rf"{numbers} {{\scriptsize ({_in_latex(value.runs)})}}"
    return re.sub("(?<=[-',])(?=[-',])", "{}", _plain(value).translate(_LATEX_MARKS))  # no ligatures


def width_of(title: str, values: Sequence[Any], spell: Callable[[Any], str] = _plain) -> int:
    from rich.cells import cell_len

    return max(cell_len(spell(value)) for value in (title, *values[:_MEASURED_ROWS]))


def _measured(grid: Grid, spell: Callable[[Any], str]) -> tuple[list[_Column], Iterator[Sequence[Any]]]:
    """Its columns, and its rows with the header first."""
    rows = iter(grid.rows)
    first_rows = list(itertools.islice(rows, _MEASURED_ROWS))
    columns = []
    for title, *values in zip(grid.header, *first_rows, strict=True):
        are_numbers = bool(values) and all(isinstance(value, int | float | Estimate | None) for value in values)
        columns.append(_Column(width_of(title, values, spell), are_numbers))
    return columns, itertools.chain([grid.header], first_rows, rows)


def _padded(texts: Iterable[str], columns: list[_Column]) -> Iterator[str]:
    from rich.cells import cell_len

    for text, column in zip(texts, columns, strict=True):
        padding = " " * (column.width - cell_len(text))
        yield padding + text if column.aligns_right else text + padding


def text(grid: Grid) -> Iterator[str]:
    """Its lines, here and below."""
    columns, rows = _measured(grid, _plain)
    for row in itertools.chain([next(rows), ["-" * column.width for column in columns]], rows):
        yield (" " * GAP).join(_padded(map(_plain, row), columns)).rstrip()
    if grid.notes:
        yield from ["", *map(printable, grid.notes)]


def markdown(grid: Grid) -> Iterator[str]:
    columns, rows = _measured(grid, _in_markdown)
    columns = [column._replace(width=max(3, column.width)) for column in columns]
    rule = ["-" * (column.width - 1) + (":" if column.aligns_right else "-") for column in columns]
    spelled = (map(_in_markdown, row) for row in rows)
    for texts in itertools.chain([next(spelled), rule], spelled):
        yield f"| {' | '.join(_padded(texts, columns))} |"
    for note in grid.notes:
        yield from ["", _in_markdown(note)]


def latex(grid: Grid) -> Iterator[str]:
    columns, rows = _measured(grid, _plain)
    lines = (" & ".join(map(_in_latex, row)) + r" \\" for row in rows)
    yield r"% Needs \usepackage{booktabs}."
    for note in grid.notes:
        yield f"% {printable(note)}".replace("^^", "^ ^")  # TeX reads ^^M as the end of a line
    yield rf"\begin{{tabular}}{{{''.join('r' if column.aligns_right else 'l' for column in columns)}}}"
    yield from itertools.chain([r"\toprule", next(lines), r"\midrule"], lines, [r"\bottomrule", r"\end{tabular}"])
