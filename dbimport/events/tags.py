"""The decoder's state: what a run's tags are."""

import itertools
from collections.abc import Mapping

from dbimport.events.model import Kind, Metadata, Tag


class TagBook:
    """Remembers each tag's first metadata, since later values may carry none."""

    def __init__(self, stored: Mapping[str, Metadata] | None = None) -> None:
        self._first = dict(stored or {})
        self._tags: dict[tuple[str, str, Kind], Tag] = {}

    def metadata(self, name: str, own: Metadata) -> Metadata:
        """The metadata that applies to a value: its own if that names a plugin, or else the tag's first."""
        return own if own.plugin else self._first.get(name, own)

    def tag(self, name: str, kind: Kind, metadata: Metadata) -> Tag:
        return self._tags.get((name, metadata.plugin, kind)) or self.adopt(Tag(name, kind, metadata))

    def adopt(self, tag: Tag) -> Tag:
        """The run's own tag with this key, which is `tag` if it has none yet."""
        if tag.metadata.plugin:
            self._first.setdefault(tag.name, tag.metadata)
        return self._tags.setdefault(tag.key, tag)

    def mark(self) -> tuple[int, int]:
        return len(self._first), len(self._tags)

    def tags_since(self, mark: tuple[int, int]) -> list[Tag]:
        return list(itertools.islice(self._tags.values(), mark[1], None)) if len(self._tags) > mark[1] else []

    def forget_since(self, mark: tuple[int, int]) -> None:
        while len(self._first) > mark[0]:
            self._first.popitem()
        while len(self._tags) > mark[1]:
            self._tags.popitem()
