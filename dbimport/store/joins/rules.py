"""The table _join_rules: the joins that are remembered, and so take in runs that are imported later."""

import json
import logging
import sqlite3
from collections.abc import Iterable

from dbimport.store.joins import editing, objections, pieces, planning
from dbimport.store.joins.layout import Layout
from dbimport.store.joins.neighbours import Neighbours
from dbimport.store.joins.planning import Rule
from dbimport.store.joins.sub_runs import SubRuns
from dbimport.store.rows import AMONG, among

logger = logging.getLogger(__name__)

_OF_EXPERIMENT = "source_id IN (SELECT source_id FROM _sources WHERE name = ?)"


def load(connection: sqlite3.Connection, experiment: str) -> list[Rule]:
    """In the order in which they were given."""
    sql = f"SELECT regex, globs, exceptions FROM _join_rules WHERE {_OF_EXPERIMENT} ORDER BY position"
    return [
        Rule(regex, tuple(json.loads(globs)), frozenset(json.loads(exceptions)))
        for regex, globs, exceptions in connection.execute(sql, (experiment,))
    ]


def save(connection: sqlite3.Connection, experiment: str, rules: list[Rule]) -> None:
    """They are kept with the experiment's first source, which outlives its runs and follows its renames."""
    connection.execute(f"DELETE FROM _join_rules WHERE {_OF_EXPERIMENT}", (experiment,))
    connection.executemany(
        "INSERT INTO _join_rules (source_id, position, regex, globs, exceptions) "
        "SELECT source_id, ?, ?, ?, ? FROM _sources WHERE name = ? ORDER BY source_id LIMIT 1",
        [
            (position, rule.regex, json.dumps(rule.globs), json.dumps(sorted(rule.exceptions)), experiment)
            for position, rule in enumerate(rules)
        ],
    )


def apply(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    """Joins what the rules say, in the caller's transaction.

    `run_ids` are those of the directories that are new, have moved or have new tags. The cost goes by those alone.
    """
    found = connection.execute(
        "SELECT name, json_group_array(directory) FROM _run_dirs CROSS JOIN _sources USING (source_id) "
        f"WHERE run_id {AMONG} AND name IN (SELECT name FROM _join_rules CROSS JOIN _sources USING (source_id)) "
        "GROUP BY name",
        (among(run_ids),),
    )
    for experiment, directories in found.fetchall():
        _apply_to(connection, experiment, set(json.loads(directories)))


def _apply_to(connection: sqlite3.Connection, experiment: str, changed: set[str]) -> None:
    """A rule sees what the rules before it have just made, but never its own results."""
    known = load(connection, experiment)
    neighbours = Neighbours(connection, experiment)
    if any(rule.regex is None for rule in known):
        layout, concerned = neighbours.around(changed, regex=None)
        for home in SubRuns(layout).wrongly_folded(concerned):
            editing.release(connection, home.run.run_id, home.run_id)
    closed = _release_other_jobs(connection, *neighbours.around(changed, regex=None))
    just_made: set[int] = set()
    for rule in known:
        layout, concerned = neighbours.around(changed, rule.regex)
        candidates = [
            run for run in layout.runs if run.directory in concerned and (not run.is_joined or run.run_id in just_made)
        ]
        for planned in planning.plan(layout, rule._replace(exceptions=rule.exceptions | closed), candidates):
            newcomers = {run.run_id for run in planned.prefixes}
            if objection := objections.find(connection, objections.prefixes_in(connection, planned), newcomers):
                closed.add(_close(planned.directory, objection))
                planned.prefixes = {
                    run: its for run, its in planned.prefixes.items() if run.run_id not in objection.run_ids
                }
                if planned.into or not planned.prefixes:
                    continue
            joined_id = editing.join(connection, planned, by_rule=True)
            if not planned.into:
                just_made.add(joined_id)
                changed.add(planned.directory)
    if closed:
        save(connection, experiment, [excepting(rule, closed) for rule in known])


def excepting(rule: Rule, directories: set[str]) -> Rule:
    """Folding sub-runs goes on, since it mixes no jobs."""
    return rule if rule.regex is None else rule._replace(exceptions=rule.exceptions | directories)


def _release_other_jobs(connection: sqlite3.Connection, layout: Layout, concerned: set[str]) -> set[str]:
    """A directory joins as soon as it is found, and may then prove to be another job. Returns what _close() does."""
    closed = set()
    for joined in (run for run in layout.runs if run.by_rule):
        its_pieces = pieces.of(connection, joined.run_id)
        newcomers = {piece.run_id for piece in its_pieces if piece.directory in concerned and piece.by_rule}
        if objection := objections.find(connection, {piece.run_id: piece.prefix for piece in its_pieces}, newcomers):
            closed.add(_close(joined.directory, objection))
            for piece in (piece for piece in its_pieces if piece.run_id in objection.run_ids and piece.by_rule):
                editing.release(connection, joined.run_id, piece.run_id)
    return closed


def _close(directory: str, objection: objections.Objection) -> str:
    """A later run might go on from either job, so no rule adds to this joined run again."""
    logger.warning("No more runs join %r by a rule, since %s.", directory, objection.reason)
    return directory
