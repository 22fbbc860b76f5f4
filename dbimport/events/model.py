"""What decoding yields: tags, points, and the values that could not be read."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Kind = Literal["scalar", "text", "histogram", "blob", "tensor"]
"""Which view a series appears in."""

GRAPH_TAG = "__run_graph__"
META_GRAPH_TAG = "__run_meta_graph__"
SESSION_START = 1  # SessionLog.START


class Plugin(NamedTuple):
    """What we know of one of TensorBoard's plugins."""

    kind: Kind  # what it logs
    skip_word: str  # what --skip calls it


PLUGINS = {
    "scalars": Plugin("scalar", "scalars"),
    "text": Plugin("text", "text"),
    "histograms": Plugin("histogram", "histograms"),
    "images": Plugin("blob", "images"),
    "audio": Plugin("blob", "audio"),
    "graphs": Plugin("blob", "graphs"),
    "meta_graphs": Plugin("blob", "graphs"),
    "graph_keras_model": Plugin("blob", "graphs"),
    "graph_run_metadata": Plugin("blob", "graphs"),
    "graph_run_metadata_graph": Plugin("blob", "graphs"),
    "graph_tagged_run_metadata": Plugin("blob", "graphs"),
    "hparams": Plugin("tensor", "hparams"),
    "pr_curves": Plugin("tensor", "pr_curves"),
    "mesh": Plugin("tensor", "mesh"),
}
_UNKNOWN_PLUGIN = Plugin("tensor", "other")
SETTINGS_FILES = "settings"  # the word by which --skip knows them
METRIC_FILES = "metrics"
_KINDS_OF_POINTS = {plugin.skip_word for plugin in [*PLUGINS.values(), _UNKNOWN_PLUGIN]}
SKIPPABLE = tuple(sorted({*_KINDS_OF_POINTS, SETTINGS_FILES, METRIC_FILES}))
LINKABLE = ("audio", "images")
"""What --link takes. Each is the name of its plugin too."""
PRUNABLE = tuple(sorted(_KINDS_OF_POINTS - {"hparams"}))
NEVER_ORPHANED = frozenset({"graphs", "meta_graphs", "graph_keras_model", "graph_run_metadata_graph", "hparams"})
"""The plugins that describe a whole run, whatever its step, so that a restart does not outdate their values."""


def expected_kind(plugin: str) -> Kind:
    return PLUGINS.get(plugin, _UNKNOWN_PLUGIN).kind


def skip_word(plugin: str) -> str:
    return PLUGINS.get(plugin, _UNKNOWN_PLUGIN).skip_word


class Metadata(NamedTuple):
    """A SummaryMetadata proto. An empty `plugin` means that the value names none."""

    plugin: str = ""
    content: bytes = b""
    display_name: str = ""
    description: str = ""
    data_class: int = 0


class Tag:
    """One tag of one kind. A run's TagBook holds one for each key, so within a run they compare by identity."""

    __slots__ = ("key", "kind", "metadata", "name")

    def __init__(self, name: str, kind: Kind, metadata: Metadata) -> None:
        self.name = name
        self.kind = kind
        self.metadata = metadata
        self.key = (name, metadata.plugin, kind)


class Padded(NamedTuple):
    """Bytes that are expanded only when stored, since a tiny record may declare a large tensor."""

    head: bytes
    filler: bytes = b""
    repeats: int = 0
    tail: bytes = b""

    @property
    def size(self) -> int:
        return len(self.head) + len(self.filler) * self.repeats + len(self.tail)

    def expand(self) -> bytes:
        return self.head + self.filler * self.repeats + self.tail


class Part(NamedTuple):
    """One blob of a point. An image's width and height are at positions -2 and -1."""

    position: int
    digest: int  # the length in the upper half, and the CRC-32C in the lower
    data: bytes


class Link(NamedTuple):
    """A Part that stays in its event file."""

    position: int
    offset: int  # in the file
    digest: int


class Clip(NamedTuple):
    """What was logged beside the bytes of one audio clip. A tensor may have a label, and the legacy form the rest."""

    position: int  # of its Part
    label: str | None = None
    sample_rate: float | None = None
    num_channels: int | None = None
    length_frames: int | None = None
    content_type: str | None = None


HParam = tuple[str, float | str | None, str]
"""The name, value and type of a hyperparameter."""


class Content(NamedTuple):
    """The value of a point that is not a scalar."""

    dtype: str | None = None
    shape: str | None = None  # as JSON
    data: str | Padded | None = None  # None if the value is in `parts` and `links`
    total: float | None = None  # this, min and max are a histogram's
    min: float | None = None
    max: float | None = None
    sums: tuple[float, float] | None = None  # of a legacy histogram's values, and of their squares
    parts: tuple[Part, ...] = ()
    clips: tuple[Clip, ...] = ()
    hparams: tuple[HParam, ...] = ()
    links: tuple[Link, ...] = ()

    @property
    def size(self) -> int:
        if self.data is None:
            labels = sum(len(clip.label or "") for clip in self.clips)
            return labels + sum(len(part.data) for part in self.parts)
        return len(self.data) if isinstance(self.data, str) else self.data.size


class Item(NamedTuple):
    """A point that is not a scalar."""

    record: int  # the index of its record within the decoded stretch
    tag: Tag
    step: int
    wall_time: float
    content: Content


class SessionLog(NamedTuple):
    """A writer's note that it started, stopped or saved a checkpoint."""

    step: int
    wall_time: float
    status: int
    checkpoint_path: str
    message: str


SEVERAL_TRIALS = "several-trials"
"""The kind of Problem by which answers know that a file's curves are not one job's."""


class Problem(NamedTuple):
    """Something in a file that could not be read. `offset` is in bytes."""

    offset: int
    kind: str
    message: str


class BadValueError(Exception):
    """One value cannot be read. Its neighbours can."""

    def __init__(self, message: str, kind: str = "bad-value") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(slots=True)
class Decoded:
    """What a stretch of valid records holds. A SessionLog.START can only be its last record."""

    size: int = 0  # in bytes
    digests: bytes = b""  # framing.DIGEST_BYTES for each record
    new_tags: list[Tag] = field(default_factory=list)  # in order of first use, skipped ones included
    keys: list[Tag] = field(default_factory=list)  # what the keys of `points` stand for
    points: bytes = b""  # scalars as columns.POINT, in written order
    items: list[Item] = field(default_factory=list)
    item_bytes: int = 0
    linked_bytes: int = 0  # of `size`, those that only links refer to
    session_logs: list[SessionLog] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # offsets count from the stretch's start
    left_out: set[str] = field(default_factory=set)  # which skipped kinds occurred
    # Only on request: the Summary.Value behind each point and each item (None for graphs, links and secrets).
    point_origins: list[Any] = field(default_factory=list)
    item_origins: list[Any] = field(default_factory=list)

    @property
    def ends_with_start(self) -> bool:
        return bool(self.session_logs) and self.session_logs[-1].status == SESSION_START
