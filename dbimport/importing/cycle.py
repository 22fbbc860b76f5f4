"""The loading half of an import: runs the loaders of the runs that changed, and feeds the sink."""

import contextlib
import itertools
from collections.abc import Generator

from dbimport.events.decoder import Decoder
from dbimport.events.model import Problem
from dbimport.events.tags import TagBook
from dbimport.importing import pipeline, scheduling
from dbimport.importing.config import ImportConfig
from dbimport.importing.planning import Planner, Work
from dbimport.importing.report import ImportProblem, Tally
from dbimport.importing.scheduling import Limits, Scheduler, Turn
from dbimport.importing.sinks.base import EventSink
from dbimport.loading.identity import LedgerKey
from dbimport.loading.loader import UNREADABLE, LoaderContext, RunLoader
from dbimport.logdirs.location import describe
from dbimport.store import catalog, files
from dbimport.store.records import FileState, LedgerChunk, Run
from dbimport.store.transactions import Store
from dbimport.store.write.messages import EventBatch, FileChanged, Message, PathChanged

_MESSAGE_BYTES = 4096  # charged to the queue for any message, so that it is bounded in number too
_KEEPS_CHANGING = Problem(0, UNREADABLE, "cannot be read: it keeps being moved, cut or replaced meanwhile")


class Cycle:
    """Loads one list of work.

    Loaders on other threads cannot use the database, so they get their tags' metadata beforehand. A loader that needs
    a file's ledger, or meets content that may be another run's, says so and stops, and its run gets another pass.
    """

    def __init__(self, store: Store, sink: EventSink, tally: Tally, config: ImportConfig, limits: Limits) -> None:
        self._connection = store.connection
        self._sink = sink
        self._tally = tally
        self._tuning = config.tuning
        self._scheduler = Scheduler(limits, config.clock)
        self._ledgers: dict[LedgerKey, list[LedgerChunk]] = {}
        self._new_file_ids = itertools.count(catalog.next_file_id(store.connection))
        self._locations: dict[int, str] = {}  # by source id
        self._changed_meanwhile: list[ImportProblem] = []

    def run(self, work: list[Work], planner: Planner) -> list[ImportProblem]:
        """Commits all that it reads. Returns the files that changed between their listing and their reading."""
        self._locations = {item.source.source_id: item.source.location for item in work}
        while work:
            work = self._pass(work, planner)
        return self._changed_meanwhile

    def _pass(self, work: list[Work], planner: Planner) -> list[Work]:
        """Returns the work that needs another pass."""
        files_by_run = files.in_directories(self._connection, (item.run.run_id for item in work))
        metadata = {run_id: files.FirstMetadata(self._connection, run_id) for run_id in files_by_run}
        loaders = [self._loader(item, files_by_run[item.run.run_id], metadata.get(item.run.run_id)) for item in work]
        turns = self._scheduler.turns(loaders)
        self._tally.expect(sum(turn.backlog_bytes for turn in turns))

        is_remote = any(item.location.is_remote for item in work)
        threads, keep_to_lulls = scheduling.producers(self._tuning.threads, turns, is_remote)
        if threads:
            for of_run in metadata.values():
                of_run.fetch_all()
        metadata.clear()  # so that a run's tags are freed with its decoder
        jobs = [self._job(turn) for turn in turns]
        pipeline.run(jobs, self._consume, _queue_size, threads, self._scheduler.queue_bytes, keep_to_lulls)
        self._sink.writer.commit()

        again = []
        with_strangers = []
        for item, loader in zip(work, loaders, strict=True):
            self._changed_meanwhile += [
                self._describe(loader.run, name, _KEEPS_CHANGING) for name in loader.stale_names
            ]
            self._fetch_ledgers(loader.wanted_ledgers)
            if loader.met_stranger:
                with_strangers.append(item)
            elif loader.finished and loader.wanted_ledgers:
                again.append(item)
            else:
                self._report_what_is_left(loader)
        return again + planner.admits(with_strangers) if with_strangers else again

    def _loader(self, work: Work, known: list[FileState], metadata: files.FirstMetadata | None) -> RunLoader:
        options = work.source.options
        context = LoaderContext(
            location=work.location,
            checksum=options.checksum,
            file_ids=self._new_file_ids,
            ledgers=self._ledgers.get,
            cleared=work.cleared,
            metric_globs=options.metrics,
            batch_records=self._tuning.batch_records,
            batch_bytes=self._tuning.batch_bytes,
        )
        book = TagBook(metadata.of_tag if metadata else None)
        decoder = Decoder(book, options.skip, keep_origins=self._sink.needs_origins, link=options.link)
        return RunLoader(context, work.run, work.entries, known, decoder)

    def _job(self, turn: Turn) -> Generator[Message, None, None]:
        """Runs on a producer's thread."""
        if self._scheduler.must_stop(turn):
            return
        with contextlib.closing(turn.loader.load()) as messages:
            for message in messages:
                yield message
                if isinstance(message, EventBatch) and self._scheduler.must_stop(turn, can_resume=not message.again):
                    return

    def _consume(self, message: Message) -> None:
        if isinstance(message, EventBatch):
            for problem, _ in message.problems():
                self._warn(message.run, message.file.name, problem)
            self._tally.add_batch(message)
            self._sink.write_batch(message)  # last, since it may commit what has been counted
            return
        self._sink.writer.add_note(message)
        if isinstance(message, FileChanged) and message.problem:
            self._warn(message.run, message.file.name, message.problem)
        elif isinstance(message, PathChanged):
            self._note_path(message)

    def _note_path(self, change: PathChanged) -> None:
        """Keeps the cached run as the database will have it, and warns of a problem that is new."""
        run, name, path = change
        before = run.paths.pop(name, None)
        if path is None:
            return
        run.paths[name] = path
        is_known = before is not None and before.problem == path.problem
        if path.problem and not is_known and path.problem.kind != UNREADABLE:  # Retries logs what is unreadable
            self._warn(run, name, path.problem)

    def _fetch_ledgers(self, wanted: set[LedgerKey]) -> None:
        for key in wanted:
            self._ledgers[key] = files.ledger_before(self._connection, *key)

    def _report_what_is_left(self, loader: RunLoader) -> None:
        report = self._tally.report
        report.errors += [self._describe(loader.run, name, problem) for name, problem in loader.errors.items()]
        if not loader.finished:
            report.bytes_behind += max(1, loader.backlog_bytes())

    def _warn(self, run: Run, name: str, problem: Problem) -> None:
        self._tally.add_problem(self._describe(run, name, problem))

    def _describe(self, run: Run, name: str, problem: Problem) -> ImportProblem:
        path = describe(self._locations[run.source_id], run.directory, name)
        offset = None if problem.kind == UNREADABLE else problem.offset
        return ImportProblem(run.experiment, run.name or run.directory, path, offset, problem.kind, problem.message)


def _queue_size(message: Message) -> int:
    if not isinstance(message, EventBatch):
        return _MESSAGE_BYTES
    decoded = message.decoded
    # The records' size stands for the objects that were made of them. An origin keeps its whole record alive.
    has_origins = decoded.point_origins or decoded.item_origins
    record_bytes = decoded.size if has_origins else max(0, decoded.size - decoded.linked_bytes)
    return _MESSAGE_BYTES + record_bytes + len(decoded.points) + decoded.item_bytes
