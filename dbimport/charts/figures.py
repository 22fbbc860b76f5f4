"""The one description of a figure. matplotlib, the terminal and the browser draw it, and decide nothing."""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from dbimport.charts import scales
from dbimport.charts.lines import BandKind, Line, Viewport
from dbimport.charts.looks import Look
from dbimport.charts.scales import Scales, XUnit
from dbimport.common.remarks import Remarks
from dbimport.errors import UsageError
from dbimport.runs.grouping import Grouping
from dbimport.series.curves import Span
from dbimport.series.groups import Averaging
from dbimport.series.tracing import Tracing

COLUMNS = 1500
"""Of pixels, to which a line is thinned."""


@dataclass(frozen=True)
class Design:
    """What a caller asks for."""

    tracing: Tracing = field(default_factory=Tracing)
    grouping: Grouping = field(default_factory=Grouping)
    averaging: Averaging = field(default_factory=Averaging)
    band: BandKind = "ci"
    panel_by: tuple[str, ...] = ()  # globs of settings
    scales: Scales = field(default_factory=Scales)
    columns: int = COLUMNS

    def __post_init__(self) -> None:
        if self.band not in get_args(BandKind):
            raise UsageError("The band is 'ci', 'std' or 'range'.")

    @property
    def viewport(self) -> Viewport:
        return Viewport(self.columns, self.scales.log_x, self.scales.x_span)


class Content(NamedTuple):
    """The numbers of a panel."""

    lines: list[Line]
    bins: int | None = None  # within which its runs were averaged
    categories: tuple[str, ...] = ()  # what x = 0, 1, ... stand for, if x is not a number


class Panel(NamedTuple):
    tag: str
    facet: str  # what its runs share, if panels go by settings
    lines: list[Line]
    bins: int | None
    categories: tuple[str, ...]
    unit: XUnit
    x_limits: Span
    y_limits: Span
    remark: str | None  # on what it does not show

    @classmethod
    def of(cls, tag: str, facet: str, content: Content, design: Design) -> "Panel":
        lines = content.lines
        x_limits = scales.x_limits(lines, design.scales)
        if content.categories:
            x_limits = scales.limited((-0.5, len(content.categories) - 0.5), design.scales.xlim)
        y_limits = scales.y_limits(lines, design.scales)
        remark = scales.what_is_not_shown(lines, design.scales, y_limits)
        return cls(tag, facet, *content, scales.x_unit(design.tracing.x, lines), x_limits, y_limits, remark)


class Chart(NamedTuple):
    panels: list[Panel]
    design: Design
    looks: dict[str, Look]  # by the name of each line, in the order of the legend
    notes: list[str]  # what a reader must know to read the lines rightly
    remarks: Remarks
