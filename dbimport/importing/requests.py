"""What a caller asks to have imported: log directories, each with its name and options."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.common.names import Path
from dbimport.errors import UsageError
from dbimport.events.model import LINKABLE, SKIPPABLE
from dbimport.logdirs import servers
from dbimport.logdirs.address import Address

_OF_SETTINGS = (
    "--settings takes a name such as 'cfg.yaml' or 'conf/*.json', not {!r}. It is looked for beside each run's events, "
    "and in the three folders above."
)
_OF_METRICS = (
    "--metrics takes a name such as 'history.csv' or 'logs/*.jsonl', not {!r}. It is looked for in every folder."
)


class OptionChanges(NamedTuple):
    """The fields of store.records.Options. One that is None stays as the database remembers it."""

    checksum: bool | None = None
    exclude: tuple[str, ...] | None = None
    skip: frozenset[str] | None = None
    settings: tuple[str, ...] | None = None
    link: frozenset[str] | None = None
    metrics: tuple[str, ...] | None = None

    @classmethod
    def parse(
        cls,
        checksum: bool | None = None,
        exclude: Iterable[str] | None = None,
        skip: Iterable[str] | None = None,
        settings: Iterable[str] | None = None,
        link: Iterable[str] | None = None,
        metrics: Iterable[str] | None = None,
    ) -> "OptionChanges":
        """Checks a caller's arguments."""
        skipped = _kinds(skip, SKIPPABLE, "skip")
        linked = _kinds(link, LINKABLE, "link")
        return cls(
            checksum,
            _strings(exclude),
            skipped,
            _file_globs(settings, _OF_SETTINGS),
            linked,
            _file_globs(metrics, _OF_METRICS),
        )

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


class Request(NamedTuple):
    """One log directory to import."""

    address: Address
    name: str | None  # of its experiment; None: as it is stored, or else the address's label
    options: OptionChanges

    @classmethod
    def parse(cls, path: Path, name: str | None = None, options: OptionChanges | None = None) -> "Request":
        """Checks a caller's arguments."""
        address = Address.parse(path)
        servers.name(address.target)
        return cls(address, names.from_os(name) if name else None, options or OptionChanges())


def parse_requests(
    logdirs: Path | Sequence[Path], name: str | Sequence[str] | None, options: OptionChanges
) -> list[Request]:
    """One or several log directories, with a name for each or for none."""
    paths = [logdirs] if isinstance(logdirs, str | os.PathLike) else list(logdirs)
    given = [name] if isinstance(name, str) else name
    if not given:
        return [Request.parse(path, None, options) for path in paths]
    if len(given) != len(paths):
        raise UsageError(f"Give one name for each log directory, or none: there are {len(given)} for {len(paths)}.")
    return [Request.parse(path, its_name, options) for path, its_name in zip(paths, given, strict=True)]


def check_present(requests: Iterable[Request]) -> None:
    """Of paths alone. A Dask worker that cannot see the logs must not take them for gone."""
    for request in requests:
        if request.address.is_absent():
            raise absence_error(request)


def absence_error(request: Request) -> UsageError:
    return UsageError(f"The log directory {request.address.label} does not exist.")


def _kinds(given: Iterable[str] | None, known: tuple[str, ...], verb: str) -> frozenset[str] | None:
    """A string may list several, with commas between them. The word "none" stands for none."""
    strings = _strings(given)
    if strings is None:
        return None
    kinds = frozenset(word.strip() for string in strings for word in string.split(",")) - {"none", ""}
    if unknown := sorted(kinds - set(known)):
        raise UsageError(f"Cannot {verb} {', '.join(unknown)}. The kinds are: {', '.join(known)}.")
    return kinds


def _file_globs(given: Iterable[str] | None, refusal: str) -> tuple[str, ...] | None:
    globs = _strings(given)
    if globs is None:
        return None
    normal = tuple(posixpath.normpath(glob).removeprefix("**/") for glob in globs)
    for glob in normal:
        if glob.startswith(("/", "../")):
            raise UsageError(refusal.format(glob))
    return normal


def _strings(given: Iterable[str] | None) -> tuple[str, ...] | None:
    """One string or several, in their stored form. An empty one stands for none."""
    if given is None:
        return None
    strings = [given] if isinstance(given, str) else given
    return tuple(names.from_os(string) for string in strings if string)
