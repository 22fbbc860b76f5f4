"""Sources, experiments and runs."""

import json
import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from dbimport.common.names import claim_name
from dbimport.events.model import Problem
from dbimport.logdirs.location import EVENT_FILE_MARK, ROOT
from dbimport.store import rows, setting_layers, shards, transactions
from dbimport.store.records import Options, PathState, Run, Source, SourceProblem

SOURCE_COLUMNS = "location, name, checksum, exclude, skip, settings, link, metrics"
_IS_A_DIRECTORY = "home_id IS NULL AND NOT EXISTS (SELECT 1 FROM _pieces WHERE joined_id = d.run_id)"
logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 0.2


def sources(connection: sqlite3.Connection) -> list[Source]:
    return _sources(connection, "1")


def source_of(connection: sqlite3.Connection, run_id: int) -> Source:
    (source,) = _sources(connection, "source_id = (SELECT source_id FROM _run_dirs WHERE run_id = ?)", run_id)
    return source


def _sources(connection: sqlite3.Connection, condition: str, *parameters: object) -> list[Source]:
    found = []
    sql = f"SELECT source_id, {SOURCE_COLUMNS} FROM _sources WHERE {condition} ORDER BY source_id"
    for source_id, location, name, checksum, *lists in connection.execute(sql, parameters):
        exclude, skip, settings, link, metrics = map(json.loads, lists)
        options = Options(
            checksum=bool(checksum),
            exclude=tuple(exclude),
            skip=frozenset(skip),
            settings=tuple(settings),
            link=frozenset(link),
            metrics=tuple(metrics),
        )
        found.append(Source(source_id, location, name, options))
    return found


def save_source(connection: sqlite3.Connection, source: Source) -> None:
    options = source.options
    lists = (options.exclude, sorted(options.skip), options.settings, sorted(options.link), options.metrics)
    connection.execute(
        f"INSERT OR REPLACE INTO _sources (source_id, {SOURCE_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (source.source_id, source.location, source.name, int(options.checksum), *map(json.dumps, lists)),
    )


def forget_stamps(connection: sqlite3.Connection, source_id: int) -> None:
    """Has every event file of a source examined again, and every settings file that was refused."""
    of_source = "run_id IN (SELECT run_id FROM _run_dirs WHERE source_id = ?)"
    connection.execute(f"UPDATE _paths SET stamp = '' WHERE {of_source}", (source_id,))
    connection.execute(f"UPDATE _settings_files SET stamp = '' WHERE problem NOT NULL AND {of_source}", (source_id,))


def runs(connection: sqlite3.Connection, source: Source) -> dict[str, Run]:
    """A source's runs by directory, removed ones included. Of a joined run it gives the pieces."""
    return _runs(connection, source, "1")


def present_runs(connection: sqlite3.Connection, source: Source) -> dict[str, Run]:
    """Those that are neither missing nor removed."""
    return _runs(connection, source, "NOT coalesce(r.missing, p.missing)")


def runs_at(connection: sqlite3.Connection, source: Source, directories: Iterable[str]) -> dict[str, Run]:
    return _runs(connection, source, f"directory {rows.AMONG}", rows.among(directories))


def run_by_id(connection: sqlite3.Connection, source: Source, run_id: int) -> Run:
    (run,) = _runs(connection, source, "run_id = ?", run_id).values()
    return run


def run_ids_at(connection: sqlite3.Connection, experiment: str, directory: str) -> list[int]:
    """From all of the experiment's sources."""
    return _run_ids(connection, experiment, "directory = ?", directory)


def run_ids_within(connection: sqlite3.Connection, experiment: str, directory: str) -> list[int]:
    """Those at a directory, and those below it."""
    below = _run_ids(connection, experiment, "directory > ? AND directory < ?", f"{directory}/", f"{directory}0")
    return run_ids_at(connection, experiment, directory) + below


def has_events_within(connection: sqlite3.Connection, experiment: str, directory: str) -> bool:
    """Whether a run at a directory or below it has an event file, whether or not that is still there."""
    below = (
        _run_ids(connection, experiment, "1")
        if directory == ROOT
        else run_ids_within(connection, experiment, directory)
    )
    sql = f"SELECT 1 FROM _files WHERE run_id {rows.AMONG} AND NOT barred AND instr(name, ?)"
    return connection.execute(sql, (rows.among(below), EVENT_FILE_MARK)).fetchone() is not None


def _run_ids(connection: sqlite3.Connection, experiment: str, condition: str, *parameters: object) -> list[int]:
    found = connection.execute(
        "SELECT run_id FROM _sources CROSS JOIN _run_dirs d USING (source_id) "
        f"WHERE name = ? AND {condition} AND {_IS_A_DIRECTORY}",
        (experiment, *parameters),
    )
    return [run_id for (run_id,) in found]


def sources_with_runs_at(
    connection: sqlite3.Connection, experiment: str, directories: Iterable[str]
) -> defaultdict[str, set[int]]:
    """The ids of an experiment's sources that have a run in each of these directories."""
    found = connection.execute(
        "SELECT directory, source_id FROM _run_dirs CROSS JOIN _sources USING (source_id) "
        f"WHERE name = ? AND directory {rows.AMONG}",
        (experiment, rows.among(directories)),
    )
    by_directory = defaultdict(set)
    for directory, source_id in found:
        by_directory[directory].add(source_id)
    return by_directory


def _runs(connection: sqlite3.Connection, source: Source, condition: str, *parameters: object) -> dict[str, Run]:
    found = connection.execute(
        "SELECT run_id, directory, coalesce(run_name, p.name), coalesce(r.missing, p.missing) "
        "FROM _run_dirs d LEFT JOIN Runs r USING (run_id) LEFT JOIN _pieces p USING (run_id) "
        f"WHERE source_id = ? AND {condition} AND {_IS_A_DIRECTORY}",
        (source.source_id, *parameters),
    )
    by_id = {
        run_id: Run(run_id, source.source_id, directory, source.name, name, bool(missing))
        for run_id, directory, name, missing in found
    }
    found = connection.execute(
        "SELECT run_id, name, size, stamp, problem_offset, problem_kind, problem_message "
        f"FROM _paths WHERE run_id {rows.AMONG}",
        (rows.among(by_id),),
    )
    for run_id, name, size, stamp, offset, kind, message in found:
        problem = Problem(offset, kind, message) if kind else None
        by_id[run_id].paths[name] = PathState(size, stamp, problem)
    return {run.directory: run for run in by_id.values()}


def experiment_id(connection: sqlite3.Connection, name: str) -> int:
    """Creates the experiment if need be."""
    connection.execute("INSERT OR IGNORE INTO Experiments (experiment_name) VALUES (?)", (name,))
    return int(
        connection.execute("SELECT experiment_id FROM Experiments WHERE experiment_name = ?", (name,)).fetchone()[0]
    )


def drop_empty_experiments(connection: sqlite3.Connection) -> None:
    connection.execute(
        "DELETE FROM Experiments WHERE NOT EXISTS (SELECT 1 FROM Runs WHERE experiment_id = Experiments.experiment_id)"
    )


def add_runs(connection: sqlite3.Connection, source: Source, directories: list[str]) -> list[Run]:
    added = add_directories(connection, source, directories)
    publish_runs(connection, added)
    return added


def add_directories(connection: sqlite3.Connection, source: Source, directories: list[str]) -> list[Run]:
    """Their runs have no names yet."""
    added = [
        Run(run_id, source.source_id, directory, source.name, None)
        for run_id, directory in enumerate(directories, rows.next_id(connection, "_run_dirs"))
    ]
    new_rows = [(run.run_id, run.source_id, run.directory) for run in added]
    rows.insert(connection, "_run_dirs", "run_id, source_id, directory", new_rows)
    return added


def publish_runs(connection: sqlite3.Connection, new: list[Run]) -> None:
    """Gives runs their rows in Runs, named after their directories."""
    by_experiment = defaultdict(list)
    for run in new:
        by_experiment[run.experiment].append(run)
    for name, its_runs in by_experiment.items():
        experiment = experiment_id(connection, name)
        tried: set[str] = set()
        for run in its_runs:
            run.name = claim_name(run.directory, tried)
            while _has_run(connection, experiment, run.name):
                run.name = claim_name(run.directory, tried)
        new_rows = [(run.run_id, experiment, run.name) for run in its_runs]
        rows.insert(connection, "Runs", "run_id, experiment_id, run_name", new_rows)
    setting_layers.refresh_paths(connection, {run.run_id: run.directory for run in new})


def place_run(connection: sqlite3.Connection, run_id: int, wanted: str) -> None:
    """Puts a run's row in Runs, if it has one, into the experiment of its source, under a name that is free there."""
    if connection.execute("UPDATE Runs SET run_name = CAST(run_id AS BLOB) WHERE run_id = ?", (run_id,)).rowcount:
        experiment = experiment_id(connection, source_of(connection, run_id).name)
        connection.execute(
            "UPDATE Runs SET experiment_id = ?, run_name = ? WHERE run_id = ?",
            (experiment, free_name(connection, experiment, wanted), run_id),
        )


def free_name(connection: sqlite3.Connection, experiment: int, wanted: str) -> str:
    """`wanted`, with a number after it if a run of the experiment has that name."""
    tried: set[str] = set()
    name = claim_name(wanted, tried)
    while _has_run(connection, experiment, name):
        name = claim_name(wanted, tried)
    return name


def _has_run(connection: sqlite3.Connection, experiment: int, name: str) -> bool:
    sql = "SELECT 1 FROM Runs WHERE experiment_id = ? AND run_name = ?"
    return connection.execute(sql, (experiment, name)).fetchone() is not None


def save_presence(connection: sqlite3.Connection, changed: Iterable[Run]) -> None:
    """Saves which source has each run, and whether it is missing."""
    for run in changed:
        connection.execute("UPDATE _run_dirs SET source_id = ? WHERE run_id = ?", (run.source_id, run.run_id))
        for table in ("Runs", "_pieces"):
            connection.execute(f"UPDATE {table} SET missing = ? WHERE run_id = ?", (run.missing, run.run_id))


def next_file_id(connection: sqlite3.Connection) -> int:
    """This id and all above it are free, until someone else writes."""
    return rows.next_id(connection, "_files")


def update_started_times(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    connection.execute(
        "UPDATE OR FAIL Runs SET started_time = ("
        "  SELECT min(coalesce((SELECT max(until) FROM _cuts WHERE whole_id = f.file_id), first_wall_time)) "
        "FROM _files f "
        "  WHERE f.run_id = Runs.run_id AND first_wall_time > 0 AND NOT barred AND NOT replaced) "
        f"WHERE run_id {rows.AMONG}",
        (rows.among(run_ids),),
    )


def source_problems(connection: sqlite3.Connection, source_id: int) -> set[SourceProblem]:
    sql = "SELECT directory, kind, message FROM _source_problems WHERE source_id = ?"
    return {SourceProblem(*row) for row in connection.execute(sql, (source_id,))}


def save_source_problems(connection: sqlite3.Connection, source_id: int, problems: set[SourceProblem]) -> None:
    connection.execute("DELETE FROM _source_problems WHERE source_id = ?", (source_id,))
    new_rows = [(source_id, problem.directory, problem.kind, problem.message) for problem in sorted(problems)]
    rows.insert(connection, "_source_problems", "source_id, directory, kind, message", new_rows)


def shows_orphans(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT show_orphans FROM _state").fetchone()[0])


def set_shows_orphans(connection: sqlite3.Connection, show: bool) -> None:
    connection.execute("UPDATE _state SET show_orphans = ?", (show,))


def has_imported(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT last_import FROM _state").fetchone()[0] is not None


def shard(connection: sqlite3.Connection) -> shards.Shard | None:
    (text,) = connection.execute("SELECT shard FROM _state").fetchone()
    return shards.parse(text) if text else None


def count_orphans(connection: sqlite3.Connection) -> int:
    sql = "SELECT total(orphans) FROM _series WHERE orphans > 0 AND file_id NOT IN (SELECT file_id FROM _copies)"
    return int(connection.execute(sql).fetchone()[0])


def record_import(connection: sqlite3.Connection, began: float, tolerance_seconds: float) -> None:
    """Writes nothing if the recorded time is that close already.

    The revision stays, since nothing that an importer or a reader has cached depends on this time. A failure to write
    does not fail the import: the earlier time is still true, and only makes the database look older than it is.
    """
    (recorded,) = connection.execute("SELECT last_import FROM _state").fetchone()
    if recorded is not None and abs(began - recorded) < tolerance_seconds:
        return
    try:
        with transactions.busy_timeout(connection, _PATIENCE_SECONDS):
            connection.execute("UPDATE _state SET last_import = ?", (began,))
    except sqlite3.OperationalError as error:
        logger.debug("The time of this import was not recorded: %s", error)


def definitions(connection: sqlite3.Connection, table: str = "_state") -> dict[str, str]:
    return dict(json.loads(connection.execute(f"SELECT definitions FROM {table}").fetchone()[0]))


def set_definitions(connection: sqlite3.Connection, by_name: dict[str, str]) -> None:
    connection.execute("UPDATE main._state SET definitions = ?", (json.dumps(by_name, sort_keys=True),))
