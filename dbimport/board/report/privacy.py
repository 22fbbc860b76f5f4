"""Keeps the machine's paths out of a report. They come in as names of experiments, and as values of settings."""

import os
import re
from collections import Counter
from typing import Any

from dbimport.common import names
from dbimport.common.names import claim_name
from dbimport.runs import settings
from dbimport.store.read import status
from dbimport.store.read.snapshot import RunRow, Snapshot

_ELIDED = "…"
_PATH = re.compile(
    r"""(?<![\w/\\.<…*]) (?: \w+://(?=/) | ~ | [A-Za-z]: | (?!//) )  # a URL with a host is none
        (?: [/\\]+ [^\s/\\'",;:=()\[\]{}<>]+ ){2,} (?<!\.)""",
    re.VERBOSE,
)
_SEVERAL = re.compile(r" -|[/\\].*[:;, ]/")
_NUMBERS = frozenset({"x", "y", "raw", "low", "high", "n", "steps"})  # a chart's long lists, which hold no text


class Privacy:
    """A path becomes its end, as in `…/train`."""

    def __init__(self, db: str, state: Snapshot, runs: list[RunRow]) -> None:
        taken: set[str] = set()
        self._labels = {
            name: claim_name(_last_part(name), taken) if _is_a_path(name) else name
            for name in sorted(state.experiments())
        }
        by_run = settings.of_all_runs(state).by_run
        texts = {value for run in runs for value in by_run[run].values() if isinstance(value, str)}
        self._short = _short_forms({path for text in texts for path in _paths_in(text)})
        self._lengths = sorted(set(map(len, self._short)), reverse=True)
        folders = {os.path.expanduser("~"), os.path.dirname(names.from_os(db))}
        folders |= {os.path.dirname(location) for location in status.with_run_directories(state)}
        folders |= {os.path.dirname(name.rstrip("/")) for name in self._labels if _is_a_path(name)}
        spellings = [re.escape(folder) for folder in sorted(folders, key=len, reverse=True) if folder.strip("/")]
        self._folders = re.compile(rf"(?<![\w.])(?:{'|'.join(spellings) or '(?!)'})(?![\w-])")

    def label(self, experiment: str) -> str:
        return self._labels[experiment]

    def named(self, runs: list[RunRow]) -> dict[str, RunRow]:
        has_several = len({run.experiment for run in runs}) > 1
        taken: set[str] = set()
        return {
            claim_name(f"{self.label(run.experiment)}/{run.name}" if has_several else run.name, taken): run
            for run in runs
        }

    def flags(self, selection: dict[str, Any]) -> dict[str, Any]:
        """A selection that still works, with a glob for an experiment's path."""
        experiments = names.globs(selection.get("experiment"))
        return selection | {
            "experiment": [f"*/{_last_part(each)}" if _is_a_path(each) else each for each in experiments]
        }

    def without_paths(self, node: Any) -> Any:
        """A copy of any JSON."""
        if isinstance(node, str):
            return self._folders.sub(_ELIDED, self._shortened(node))
        if isinstance(node, list | tuple):
            return list(map(self.without_paths, node))
        if isinstance(node, dict):
            return {name: child if name in _NUMBERS else self.without_paths(child) for name, child in node.items()}
        return node

    def _shortened(self, text: str) -> str:
        parts = []
        done = 0
        for start in (match.start() for match in _PATH.finditer(text) if match.start() >= done):
            candidates = (text[start : start + length] for length in self._lengths)
            if path := next(filter(self._short.__contains__, candidates), None):
                parts += [text[done:start], self._short[path]]
                done = start + len(path)
        return "".join([*parts, text[done:]])


def _paths_in(value: str) -> list[str]:
    """A value that begins as a path is one, whatever it holds, unless it is a command line or a list of paths."""
    is_one = _PATH.match(value) and not _SEVERAL.search(value)
    return [value] if is_one else _PATH.findall(value)


def _short_forms(paths: set[str]) -> dict[str, str]:
    """The last part of each, and the one before if that tells some apart. The first two may name a user."""
    namesakes = Counter(map(_last_part, paths))
    taken: set[str] = set()
    short = {}
    for path in sorted(paths):
        parts = [part for part in re.split(r"[/\\]", path) if part and not part.endswith(":")]
        kept = parts[-2:] if namesakes[_last_part(path)] > 1 and len(parts) > 3 else parts[-1:]
        short[path] = claim_name("/".join([_ELIDED, *kept]), taken)
    return short


def _is_a_path(experiment: str) -> bool:
    return os.path.isabs(experiment) or "://" in experiment


def _last_part(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]
