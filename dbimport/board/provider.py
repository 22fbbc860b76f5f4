"""TensorBoard's DataProvider over the database."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tensorboard import errors
from tensorboard.compat.proto.summary_pb2 import DATA_CLASS_BLOB_SEQUENCE, DATA_CLASS_SCALAR, DATA_CLASS_TENSOR
from tensorboard.data import provider

from dbimport.board import blob_keys, descriptions, downloads, hparams, lanes, lookup, margins, points
from dbimport.board.lookup import ByRunAndTag, Query, Series
from dbimport.board.naming import Naming, Scope
from dbimport.common import names
from dbimport.common.names import Path, absolute
from dbimport.errors import BrokenLinkError
from dbimport.logdirs.location import Location
from dbimport.store.read import series, snapshot
from dbimport.store.read.snapshot import Snapshot


class _Cache(NamedTuple):
    """What holds until the next commit. Every viewer asks for the same listings, and some plugins ask twice.

    It is replaced and never cleared, so a thread that still reads an older snapshot cannot spoil a newer cache.
    """

    revisions: tuple[int, ...]  # of each shard
    naming: Naming
    listings: dict[Query, ByRunAndTag[Any]]  # only of queries without a filter


class SqliteDataProvider(provider.DataProvider):  # type: ignore[misc]
    """Serves a dbimport database to TensorBoard's plugins.

    It only reads. Each call opens and closes a connection of its own, so any thread may call, and there is nothing to
    close. The globs `runs` and the condition `where` narrow what it shows, and `hidden` adds the runs so labelled.
    """

    def __init__(
        self, db: Path, *, runs: str | Iterable[str] | None = None, where: str | None = None, hidden: bool = False
    ) -> None:
        self._db = absolute(db)
        self._scope = Scope(runs, where, hidden)
        self._cache: _Cache | None = None
        self._locations: dict[str, Location] = {}  # the log directories that links have led to
        with snapshot.take(db):
            pass  # a wrong path should fail here, not in the first request

    def __str__(self) -> str:
        return f"SqliteDataProvider({self._db!r})"

    def experiment_metadata(self, ctx: Any = None, *, experiment_id: str) -> Any:
        with self._reading() as (_, naming):
            name = naming.experiment_name(experiment_id)
        return provider.ExperimentMetadata(data_location=names.from_os(self._db), experiment_name=name)

    def list_plugins(self, ctx: Any = None, *, experiment_id: str) -> list[str]:
        found: set[str] = set()
        with self._reading() as (state, naming):
            for connection, run_ids in state.by_shard(naming.runs(experiment_id).values()):
                found |= series.plugins(connection, run_ids)
            if "hparams" not in found and hparams.has_settings(state, naming, experiment_id):
                found.add("hparams")
        found.discard("")  # of values that name no plugin
        return sorted(found)

    def list_runs(self, ctx: Any = None, *, experiment_id: str) -> list[Any]:
        with self._reading() as (_, naming):
            runs = naming.runs(experiment_id)
        return [provider.Run(run_id=name, run_name=name, start_time=run.started_time) for name, run in runs.items()]

    def list_scalars(
        self, ctx: Any = None, *, experiment_id: str, plugin_name: str, run_tag_filter: Any = None
    ) -> ByRunAndTag[Any]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_SCALAR, run_tag_filter)
        return self._list(query, descriptions.of_scalars)

    def read_scalars(
        self,
        ctx: Any = None,
        *,
        experiment_id: str,
        plugin_name: str,
        downsample: int | None = None,
        run_tag_filter: Any = None,
    ) -> ByRunAndTag[list[Any]]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_SCALAR, run_tag_filter)
        chart = margins.current.get()
        if chart is None:
            return self._read(query, points.scalars, downsample)
        with self._reading() as (state, naming):
            chart.choose_points(state, naming, query, _limit(downsample))
        return self._read(query, chart.read, downsample)

    def read_last_scalars(
        self, ctx: Any = None, *, experiment_id: str, plugin_name: str, run_tag_filter: Any = None
    ) -> ByRunAndTag[Any]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_SCALAR, run_tag_filter)
        with self._reading() as (state, naming):
            return points.last_scalars(state, lookup.find(state, naming, query, described=False))

    def list_tensors(
        self, ctx: Any = None, *, experiment_id: str, plugin_name: str, run_tag_filter: Any = None
    ) -> ByRunAndTag[Any]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_TENSOR, run_tag_filter)
        if plugin_name == "hparams":
            whole = self._listing(query._replace(run_tag_filter=None), hparams.listing)
            return lookup.filtered(whole, run_tag_filter)
        return self._list(query, descriptions.of_tensors)

    def read_tensors(
        self,
        ctx: Any = None,
        *,
        experiment_id: str,
        plugin_name: str,
        downsample: int | None = None,
        run_tag_filter: Any = None,
    ) -> ByRunAndTag[list[Any]]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_TENSOR, run_tag_filter)
        return self._read(query, points.tensors, downsample)

    def list_blob_sequences(
        self, ctx: Any = None, *, experiment_id: str, plugin_name: str, run_tag_filter: Any = None
    ) -> ByRunAndTag[Any]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_BLOB_SEQUENCE, run_tag_filter)
        return self._list(query, lambda each: descriptions.of_blob_sequences(each, plugin_name))

    def read_blob_sequences(
        self,
        ctx: Any = None,
        *,
        experiment_id: str,
        plugin_name: str,
        downsample: int | None = None,
        run_tag_filter: Any = None,
    ) -> ByRunAndTag[list[Any]]:
        query = Query(experiment_id, plugin_name, DATA_CLASS_BLOB_SEQUENCE, run_tag_filter)
        return self._read(query, points.blob_sequences, downsample)

    def read_blob(self, ctx: Any = None, *, blob_key: str) -> bytes:
        try:
            with snapshot.take(self._db) as state:
                data = blob_keys.read(state, blob_key, self._locations)
        except BrokenLinkError as error:
            raise errors.NotFoundError(str(error)) from error
        if data is None:
            raise errors.NotFoundError("There is no such blob.")
        return data

    @contextlib.contextmanager
    def _reading(self) -> Iterator[tuple[Snapshot, Naming]]:
        with snapshot.take(self._db) as state:
            yield state, self._cache_for(state).naming

    def _cache_for(self, state: Snapshot) -> _Cache:
        revisions = state.revisions()
        cache = self._cache  # read once, since another thread may replace it
        if cache is None or cache.revisions != revisions:
            cache = _Cache(revisions, self._scope.naming(state), listings={})
            self._cache = cache
        return cache

    def _read(
        self, query: Query, read_points: Callable[[Series, int], list[Any]], downsample: int | None
    ) -> ByRunAndTag[list[Any]]:
        with self._reading() as (state, naming):
            found = lookup.find(state, naming, query, described=False)
            limit = _limit(downsample)
            if not limit:
                lanes.move_to(lanes.Lane.BULK)
            lanes.expect(len(found), len(found) * limit)
            return lookup.by_run_and_tag(found, lambda each: read_points(each, limit))

    def _list(self, query: Query, describe: Callable[[Series], Any]) -> ByRunAndTag[Any]:
        def describe_all(state: Snapshot, naming: Naming, query: Query) -> ByRunAndTag[Any]:
            return lookup.by_run_and_tag(lookup.find(state, naming, query, described=True), describe)

        return self._listing(query, describe_all)

    def _listing(self, query: Query, make: Callable[[Snapshot, Naming, Query], ByRunAndTag[Any]]) -> ByRunAndTag[Any]:
        with snapshot.take(self._db) as state:
            cache = self._cache_for(state)
            listing = None if query.run_tag_filter else cache.listings.get(query)
            if listing is None:
                listing = make(state, cache.naming, query)
                if not query.run_tag_filter:
                    cache.listings[query] = listing
        return {run: dict(tags) for run, tags in listing.items()}  # a copy, which the caller may change


def _limit(downsample: int | None) -> int:
    if downsample is not None and downsample < 0:
        raise errors.InvalidArgumentError("The number of samples cannot be negative.")
    if downloads.in_progress.get():
        return 0
    return downsample or 0
