"""What is in an exported log directory, and yet stock TensorBoard will not show."""

import enum
import logging
from collections import defaultdict

import numpy as np

from dbimport.common.arrays import Array
from dbimport.events.model import NEVER_ORPHANED, PLUGINS, Tag

logger = logging.getLogger(__name__)

_LISTED_TAGS = 3
_DRAWN_PLUGINS = {*PLUGINS, "custom_scalars"}


class Cause(enum.Enum):
    """Each ends a sentence that begins with "Stock TensorBoard"."""

    FLOAT64 = "needs --load_fast=false to show scalars that do not fit float32"
    STEPS = "drops earlier points where a step repeats or goes back"
    WALL_TIME = "needs --load_fast=false to show points whose wall time is not finite"
    SHARED_NAME = "shows only one kind of data for a tag that has several"
    TENSOR = "has no dashboard for some tensors"
    META_GRAPH = "needs --load_fast=false to show a graph that is only in a meta graph"
    DECLARED_HPARAMS = "has HParams columns only for the settings that a logged experiment summary declares"


class Unshown:
    """Looks at what is written, a tag at a time, and says each cause once."""

    def __init__(self) -> None:
        self._tag_names: dict[Cause, set[str]] = defaultdict(set)
        self._last_step: tuple[Tag, int] | None = None

    def note(self, cause: Cause, tag: Tag) -> None:
        self._tag_names[cause].add(tag.name)

    def see_tags(self, tags: list[Tag]) -> None:
        """Those of one run that have points."""
        names = set()
        plugins = {tag.metadata.plugin for tag in tags}
        for tag in tags:
            plugin = tag.metadata.plugin
            if tag.name in names:
                self.note(Cause.SHARED_NAME, tag)
            names.add(tag.name)
            is_misshapen = plugin in PLUGINS and PLUGINS[plugin].kind != tag.kind
            if is_misshapen or plugin not in _DRAWN_PLUGINS:
                self.note(Cause.TENSOR, tag)
            if plugin == "meta_graphs" and "graphs" not in plugins:
                self.note(Cause.META_GRAPH, tag)

    def see_points(self, tag: Tag, steps: Array, wall_times: Array) -> None:
        """The next points of the tag, of which there is at least one."""
        goes_back = bool((steps[1:] <= steps[:-1]).any())
        if self._last_step and self._last_step[0] is tag:
            goes_back |= bool(steps[0] <= self._last_step[1])
        self._last_step = (tag, steps[-1])
        if goes_back and tag.metadata.plugin not in NEVER_ORPHANED:
            self.note(Cause.STEPS, tag)
        if not np.isfinite(wall_times).all():
            self.note(Cause.WALL_TIME, tag)

    def mention(self) -> None:
        for cause, names in self._tag_names.items():
            listed = ", ".join(map(repr, sorted(names)[:_LISTED_TAGS]))
            if len(names) > _LISTED_TAGS:
                listed += f" and {len(names) - _LISTED_TAGS:,} more"
            logger.warning("Stock TensorBoard %s: %s. The export has it all.", cause.value, listed)
