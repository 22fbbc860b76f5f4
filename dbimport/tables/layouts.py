"""What a caller asks of a table of results, and the caption that says it back."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from dbimport.common.remarks import first_few
from dbimport.errors import UsageError
from dbimport.runs import relations
from dbimport.runs.grouping import Grouping
from dbimport.runs.selection import Selection
from dbimport.series import reductions, statistics
from dbimport.series.curves import Repeats
from dbimport.series.reductions import Reduction
from dbimport.series.terms import Applied, Term
from dbimport.series.tracing import Tracing
from dbimport.store.read.tags import ALL_STEPS
from dbimport.tables import estimates
from dbimport.tables.estimates import Stat

Spread = Literal["ci", "std", "sem", "none"]

_STATS = {"mean": "mean", "median": "median", "iqm": "interquartile mean"}
_SPREADS = {"std": " and standard deviation", "sem": " and standard error", "none": ""}


@dataclass(frozen=True)
class Layout:
    rows: tuple[str, ...] = ()  # globs of settings
    columns: tuple[str, ...] = ()
    regex: str | None = None  # whose named groups serve as settings
    reduction: Reduction | None = None  # for the metrics that are curves
    x: str = "step"
    smoothing: float | None = None
    confidence: float = 0.95
    best: Literal["min", "max"] | None = None
    compare: Literal["rows", "cols"] | None = None
    repeats: Repeats | None = None
    spread: Spread = "ci"
    stat: Stat = "mean"
    baseline: tuple[str, ...] = ()  # each is NAME=VALUE
    tune: tuple[str, ...] = ()  # globs of settings
    by: str | None = None  # the number that tunes them

    def __post_init__(self) -> None:
        statistics.check_confidence(self.confidence)
        Grouping(regex=self.regex)  # which checks it
        if bool(self.tune) != (self.by is not None):
            raise UsageError("--tune and --by go together, as in --tune lr --by 'min(val/loss)'.")

    @property
    def tracing(self) -> Tracing:
        return Tracing(self.x, self.smoothing or 0.0, self.repeats)


class Metric(NamedTuple):
    """One number of a table."""

    name: str  # as it was typed
    term: Term
    higher_is_better: bool | None  # None: nothing settles it
    is_reached_from_below: bool | None  # None unless it is a `reach`
    is_short_form: bool  # `name` is a curve, and --value reduces it

    def description(self, layout: Layout) -> str:
        how = layout.reduction or Reduction("last")
        caption = reductions.KINDS[how.kind].caption if self.is_short_form else "{tag}"
        reaches = any(isinstance(part, Applied) and part.name == "reach" for part in self.term.parts())
        smoothing = reductions.SMOOTHING_TO_REACH if reaches and layout.smoothing is None else layout.smoothing
        smoothed = f" (smoothing {smoothing:g})" if smoothing else ""
        return caption.format(tag=self.name, x=layout.x, number=how.number) + smoothed

    @property
    def side(self) -> str:
        if self.is_reached_from_below is not None:
            return f"The level is reached from {'below' if self.is_reached_from_below else 'above'}."
        if self.higher_is_better is None:
            return f"Nothing is marked as best in {self.name}: --best says which end is better."
        return f"{'Higher' if self.higher_is_better else 'Lower'} {self.name} is taken as better."


def caption(
    layout: Layout, metrics: list[Metric], tuner: Metric | None, selection: Selection, averages_over: list[str]
) -> str:
    """It says enough to make the table again."""
    percent = f"{layout.confidence * 100:g}%"
    interval = f"{percent} interval" if layout.stat == "mean" else f"{percent} bootstrap interval"
    statistic = _STATS[layout.stat] + _SPREADS.get(layout.spread, f" and {interval}")
    over = f", and so over {first_few(averages_over, relations.LISTED_SETTINGS)}" if averages_over else ""
    sentences = [f"{'; '.join(metric.description(layout) for metric in metrics)}: {statistic} over runs{over}."]
    sentences += dict.fromkeys(metric.side for metric in metrics)
    if tuner:
        end = "highest" if tuner.higher_is_better else "lowest"
        sentences.append(f"In each cell, {', '.join(layout.tune)} is chosen by the {end} mean of {tuner.name}.")
    if layout.baseline:
        sentences.append(
            f"A gap is from {', '.join(layout.baseline)}, with its {interval}. "
            "p is Welch's, two-sided, with Holm's correction over the table."
        )
    if layout.stat != "mean":
        sentences.append(f"The bootstrap takes percentiles of {estimates.RESAMPLES:,} seeded resamples of the runs.")
    parts = [part for each in [*metrics, tuner] if each for part in each.term.parts()]
    defined = {part.text: part.definition for part in parts if isinstance(part, Applied) and part.definition}
    sentences += [f"{name} is {text}." for name, text in defined.items()]
    if conditions := _conditions(layout, selection):
        sentences.append(f"With {'; '.join(conditions)}.")
    return " ".join(sentences)


def _conditions(layout: Layout, selection: Selection) -> list[str]:
    first, last = selection.points.steps
    steps = f"{'' if first == ALL_STEPS.first else first}:{'' if last == ALL_STEPS.last else last}"
    given = {
        f"experiments {', '.join(selection.experiments)}": selection.experiments,
        f"runs {', '.join(selection.runs)}": selection.runs,
        f"runs where {selection.where and selection.where.text}": selection.where,
        f"settings from names by {layout.regex}": layout.regex,
        f"steps {steps}": steps != ":",
        f"x as {layout.x}": layout.x != "step",
        f"the {layout.repeats} of a step's repeats": layout.repeats,
        "orphans": selection.points.orphans,
        "hidden runs": selection.hidden,
        "no missing runs": not selection.missing,
    }
    return [text for text, is_given in given.items() if is_given]
