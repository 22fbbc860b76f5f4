"""Finds known files by name and by content, without comparing each with every other."""

import bisect
from collections import defaultdict
from collections.abc import Iterable

from dbimport.events import fingerprints
from dbimport.loading.identity import Examiner
from dbimport.store.records import FileState


class _HeadIndex:
    """Narrows many files down to those whose heads a path agrees with."""

    def __init__(self) -> None:
        self._heads: dict[int, list[tuple[bytes, int]]] = defaultdict(list)  # by offset: sorted, each with its file id

    def add(self, file: FileState) -> None:
        bisect.insort(self._heads[file.head_offset], (file.head, file.file_id))

    def ids_agreeing_with(self, examiner: Examiner) -> set[int]:
        ids = set()
        for offset, heads in self._heads.items():
            own = examiner.head_at(offset)
            for prefix in fingerprints.prefixes(own):
                for position in range(bisect.bisect_left(heads, (prefix,)), len(heads)):
                    head, file_id = heads[position]
                    if head != prefix and not head.startswith(own):
                        break
                    ids.add(file_id)
        return ids


class KnownFiles:
    """The files of one run, each in its latest state."""

    def __init__(self, files: Iterable[FileState]) -> None:
        self.by_id: dict[int, FileState] = {}
        self._ids_by_name: dict[str, set[int]] = defaultdict(set)
        self._heads = _HeadIndex()  # a file's earlier heads stay in it, which only costs a comparison
        self._unindexed_ids: set[int] = set()  # most loaders never search by content
        for file in files:
            self.keep(file)

    def keep(self, file: FileState) -> FileState:
        before = self.by_id.get(file.file_id)
        if before:
            self._ids_by_name[before.name].remove(file.file_id)
        if not before or (before.head_offset, before.head) != (file.head_offset, file.head):
            self._unindexed_ids.add(file.file_id)
        self._ids_by_name[file.name].add(file.file_id)
        self.by_id[file.file_id] = file
        return file

    def held_by(self, name: str) -> list[FileState]:
        named = (self.by_id[file_id] for file_id in sorted(self._ids_by_name.get(name, ())))
        return [file for file in named if not file.replaced]

    def resembling(self, examiner: Examiner) -> list[FileState]:
        """The files that a path may have part or all of. One of which nothing was read resembles none."""
        if not self.by_id:
            return []
        while self._unindexed_ids:
            self._heads.add(self.by_id[self._unindexed_ids.pop()])
        ids = self._heads.ids_agreeing_with(examiner) if examiner.has_sound_head() else self.by_id
        return [self.by_id[file_id] for file_id in sorted(ids) if self.by_id[file_id].consumed]
