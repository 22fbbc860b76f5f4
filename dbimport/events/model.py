"""What decoding yields: tags, points, and the values that could not be read."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Kind = Literal["scalar", "text", "histogram", "blob", "tensor"]
"""Which view a series appears in."""

GRAPH_TAG = "__run_graph__"
META_GRAPH_TAG = "__run_meta_graph__"
SESSION_START = 1

PLUGINS: dict[str, tuple[Kind, str]] = {
    # plugin: the kind that it logs, and the word that --skip knows it by
    "scalars": ("scalar", "scalars"),
    "text": ("text", "text"),
    "histograms": ("histogram", "histograms"),
    "images": ("blob", "images"),
    "audio": ("blob", "audio"),
    "graphs": ("blob", "graphs"),
    "meta_graphs": ("blob", "graphs"),
    "graph_keras_model": ("blob", "graphs"),
    "graph_run_metadata": ("blob", "graphs"),
    "graph_run_metadata_graph": ("blob", "graphs"),
    "graph_tagged_run_metadata": ("blob", "graphs"),
    "hparams": ("tensor", "hparams"),
    "pr_curves": ("tensor", "pr_curves"),
    "mesh": ("tensor", "mesh"),
}
_UNKNOWN_PLUGIN: tuple[Kind, str] = ("tensor", "other")
SKIPPABLE = tuple(sorted({word for _, word in [*PLUGINS.values(), _UNKNOWN_PLUGIN]}))
NEVER_ORPHANED = frozenset({"graphs", "meta_graphs", "graph_keras_model", "graph_run_metadata_graph", "hparams"})


def expected_kind(plugin: str) -> Kind:
    return PLUGINS.get(plugin, _UNKNOWN_PLUGIN)[0]


def skip_word(plugin: str) -> str:
    return PLUGINS.get(plugin, _UNKNOWN_PLUGIN)[1]


class Metadata(NamedTuple):
    plugin: str = ""
    content: bytes = b""
    display_name: str = ""
    description: str = ""
    data_class: int = 0


class Tag:
    """One tag of one kind. A run's TagBook holds one for each key, so within a run they compare by identity."""

    __slots__ = ("key", "kind", "metadata", "name")

    def __init__(self, name: str, kind: Kind, metadata: Metadata) -> None:
        self.name, self.kind, self.metadata = name, kind, metadata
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
    digest: int
    data: bytes


class Content(NamedTuple):
    """The value of a point that is not a scalar."""

    dtype: str | None = None
    shape: str | None = None
    data: str | Padded | None = None
    total: float | None = None
    min: float | None = None
    max: float | None = None
    parts: tuple[Part, ...] = ()
    hparams: tuple[tuple[str, float | str | None, str], ...] = ()

    @property
    def size(self) -> int:
        if self.data is None:
            return sum(len(part.data) for part in self.parts)
        return len(self.data) if isinstance(self.data, str) else self.data.size


class Item(NamedTuple):
    """A point that is not a scalar."""

    record: int
    tag: Tag
    step: int
    wall_time: float
    content: Content


class SessionLog(NamedTuple):
    step: int
    wall_time: float
    status: int
    checkpoint_path: str
    message: str


class Problem(NamedTuple):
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

    size: int = 0
    digests: bytes = b""
    new_tags: list[Tag] = field(default_factory=list)  # in order of first use, skipped ones included
    keys: list[Tag] = field(default_factory=list)  # what the keys of `points` stand for
    points: bytes = b""  # scalars as columns.POINT, in written order
    items: list[Item] = field(default_factory=list)
    item_bytes: int = 0
    session_logs: list[SessionLog] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # offsets count from the stretch's start
    left_out: set[str] = field(default_factory=set)  # which skipped kinds occurred
    # Only on request: the Summary.Value behind each point, and behind each item (None for graphs).
    point_origins: list[Any] = field(default_factory=list)
    item_origins: list[Any] = field(default_factory=list)

    @property
    def ends_with_start(self) -> bool:
        return bool(self.session_logs) and self.session_logs[-1].status == SESSION_START
