"""Changes which files make up a run: joins the pieces of a job, parts them again, and splits a directory's files.

The logs are never changed.
"""

import logging
import re
from collections import defaultdict
from typing import Any, NamedTuple

from dbimport.common import names
from dbimport.common.names import Path
from dbimport.errors import DbImportError, NoMatchError, UsageError
from dbimport.runs import resumptions
from dbimport.runs.selection import Selection, chosen_runs
from dbimport.store import catalog
from dbimport.store.jobs import family, sorting
from dbimport.store.joins import editing, objections, pieces, planning, rules
from dbimport.store.joins.layout import Layout, Member
from dbimport.store.joins.planning import Join, Rule
from dbimport.store.joins.sub_runs import folder_of
from dbimport.store.read import snapshot
from dbimport.store.read.snapshot import RunRow, Snapshot

logger = logging.getLogger(__name__)


class Request(NamedTuple):
    """What to do. Exactly one of the first five is given."""

    name: str | None = None
    regex: str | None = None
    sub_runs: bool = False
    suggest: bool = False
    undo: bool = False
    dry_run: bool = False
    force: bool = False

    def check(self) -> None:
        ways = [self.name is not None, self.regex is not None, self.sub_runs, self.suggest, self.undo]
        if sum(ways) != 1:
            raise UsageError("Give one of --as NAME, --regex, --sub-runs, --suggest and --undo.")
        if self.name == "":
            raise UsageError("A name cannot be empty.")
        if self.regex is None:
            return
        try:
            captures = re.compile(self.regex).groups
        except re.error as error:
            raise UsageError(f"{self.regex!r} is not a regular expression: {error}.") from None
        if not captures:
            raise UsageError(r"The expression must capture the joined run's name, as in '(.*)/version_\d+'.")


class Outcome(NamedTuple):
    """A run that was joined or parted, or that could be joined."""

    experiment: str
    run: str
    pieces: list[str]  # oldest first
    hidden: int | None  # how many more points show apart than joined; None in a suggestion


def join(db: Path, selection: Selection, request: Request) -> list[Outcome]:
    request.check()
    selection = selection._replace(hidden=True)
    if request.suggest:
        with snapshot.take(db) as state:
            return _suggestions(state, selection)
    # A dry run does the very same work, so its counts cannot differ.
    with snapshot.rehearsing(db) if request.dry_run else snapshot.editing(db) as state:
        if request.undo:
            return _undo(state, selection)
        if request.name is not None:
            return _join_as(state, selection, names.globs(request.name)[0], request.force)
        return _join_by_rule(state, selection, Rule(request.regex, selection.runs), request.force)


def _by_experiment(runs: list[RunRow]) -> dict[str, set[tuple[int, int]]]:
    """The shard and id of each run."""
    found = defaultdict(set)
    for run in runs:
        found[run.experiment].add((run.shard, run.run_id))
    return found


def _members(layout: Layout, chosen: set[tuple[int, int]]) -> list[Member]:
    return [run for run in layout.runs if (run.shard, run.run_id) in chosen]


def _join_as(state: Snapshot, selection: Selection, name: str, force: bool) -> list[Outcome]:
    if not selection.names_runs:
        raise UsageError("Say which runs to join, as in -r 'big/version_*'.")
    (experiment, chosen), *others = _by_experiment(chosen_runs(state, selection)).items()
    if others:
        raise UsageError(f"Those runs are in {experiment!r} and in {others[0][0]!r}. Name one experiment.")
    layout = Layout(state.connections, experiment)
    if restored := _end_split(layout, _members(layout, chosen), name):
        return [restored]
    layout = Layout(state.connections, experiment)
    members = _members(layout, chosen)
    namesake = next((run for run in layout.runs if run.name == name), None)
    if namesake and not namesake.is_joined and namesake not in members:
        raise UsageError(f"{experiment!r} has a run called {name!r} already. Select it too, or choose another name.")
    into = namesake if namesake and namesake.is_joined else None
    directory = names.claim_name(name, {run.directory for run in layout.runs if run not in members})
    planned = Join(name, directory, into, {run: "" for run in members if run != into})
    if not force and (reason := _objection(layout, planned)):
        raise _refusal([reason])
    return _carry_out(layout, [planned], by_rule=False) if planned.prefixes else []


def _end_split(layout: Layout, members: list[Member], name: str) -> Outcome | None:
    """Joining all the runs of a directory that was split ends that. None unless they are then one run again."""
    connection = layout.connections[members[0].shard]
    home_id = family.home_of(connection, members[0].run_id)
    its_runs = {run_id for run_id in family.run_ids(connection, home_id) if family.member(connection, run_id).name}
    is_whole_family = {(members[0].shard, run_id) for run_id in its_runs} == {
        (run.shard, run.run_id) for run in members
    }
    if not is_whole_family or not sorting.is_split(connection, home_id):
        return None
    shown_apart = pieces.count_shown_points(connection, its_runs)
    sorting.set_split(connection, home_id, False)
    if family.with_jobs(connection, [home_id]):
        return None
    catalog.place_run(connection, home_id, name)
    hidden = shown_apart - pieces.count_shown_points(connection, [home_id])
    return Outcome(layout.experiment, editing.name_of(connection, home_id), [run.name for run in members], hidden)


def _objection(layout: Layout, planned: Join) -> str | None:
    if len({run.shard for run in planned.runs}) > 1:  # which is refused anyway
        return None
    connection = layout.connections[planned.runs[0].shard]
    prefixes = objections.prefixes_in(connection, planned)
    old_pieces = {piece.run_id for piece in pieces.of(connection, planned.into.run_id)} if planned.into else set()
    objection = objections.find(connection, prefixes, prefixes.keys() - old_pieces)
    return objection.reason if objection else None


def _refusal(reasons: list[str]) -> UsageError:
    return UsageError(f"Nothing was joined, because {reasons[0]}, so they are not one job. --force joins them anyway.")


def _join_by_rule(state: Snapshot, selection: Selection, rule: Rule, force: bool) -> list[Outcome]:
    """The globs are left to the rule, since they may be meant for runs that are still to come."""
    is_remembered = _can_remember(state, selection, force)
    outcomes = []
    reasons: list[str] = []
    for experiment, chosen in _by_experiment(chosen_runs(state, selection._replace(runs=()))).items():
        layout = Layout(state.connections, experiment)
        candidates = _members(layout, chosen)
        known = rules.load(state.connections[0], experiment)
        without_exceptions = [each._replace(exceptions=frozenset()) for each in known]
        place = without_exceptions.index(rule) if rule in without_exceptions else len(known)
        if rule in without_exceptions:  # it must not see its own results
            candidates = [run for run in candidates if not run.by_rule]
        joins = planning.plan(layout, rule, candidates)
        refused = {each.directory: reason for each in joins if not force and (reason := _objection(layout, each))}
        reasons += refused.values()
        joins = [each for each in joins if each.directory not in refused]
        outcomes += _carry_out(layout, joins, is_remembered, rule.regex is None)
        if is_remembered:
            known[place : place + 1] = [rules.excepting(rule, set(refused))]
            rules.save(state.connections[0], experiment, known)
    if reasons and not outcomes:
        raise _refusal(reasons)
    for reason in reasons:
        state.remarks.warn(f"Not joined, because {reason}. --force joins them anyway.")
    return outcomes


def _can_remember(state: Snapshot, selection: Selection, force: bool) -> bool:
    if force:
        logger.warning("A join with --force is not remembered, since it would swallow later jobs.")
        return False
    shard = catalog.shard(state.connections[0])
    if shard and shard.total > 1:
        logger.warning("Shards cannot remember a join, since a later piece may go to another. See: dbimport merge")
        return False
    if selection.where:
        logger.warning("A join with --where is not remembered, since the answer may change as runs go on.")
        return False
    return True


def _carry_out(layout: Layout, joins: list[Join], by_rule: bool, folds_sub_runs: bool = False) -> list[Outcome]:
    outcomes = []
    for planned in joins:
        first, *others = planned.runs
        if stranger := next((run for run in others if run.shard != first.shard), None):
            raise DbImportError(
                f"Nothing was joined, because {first.name!r} and {stranger.name!r} are in different shards. "
                "Merge the shards into one file, and join there. See: dbimport merge"
            )
        connection = layout.connections[first.shard]
        shown_apart = pieces.count_shown_points(connection, (run.run_id for run in planned.runs))
        joined_id = editing.join(connection, planned, by_rule)
        hidden = shown_apart - pieces.count_shown_points(connection, [joined_id])
        piece_names = [piece.name for piece in pieces.of(connection, joined_id)]
        outcomes.append(Outcome(layout.experiment, editing.name_of(connection, joined_id), piece_names, hidden))
    if not folds_sub_runs:
        _mention_sub_runs(layout, {run for planned in joins for run in planned.runs})
    return sorted(outcomes)


def _mention_sub_runs(layout: Layout, joined: set[Member]) -> None:
    directories = {run.directory for run in joined} - {"."}
    if below := [run for run in layout.runs if run not in joined and folder_of(run.directory) in directories]:
        logger.warning(
            "%d sub-run(s), such as %r, stay apart, with their settings. --sub-runs folds them in.",
            len(below),
            below[0].name,
        )


def _undo(state: Snapshot, selection: Selection) -> list[Outcome]:
    outcomes = []
    forgot_rules = False
    for experiment, chosen in _by_experiment(chosen_runs(state, selection)).items():
        layout = Layout(state.connections, experiment)
        undone = {run for run in _members(layout, chosen) if run.is_joined}
        outcomes += [_part(layout, run) for run in sorted(undone)]
        is_whole_experiment = len(chosen) == len(layout.runs)
        if undone or is_whole_experiment:
            forgot_rules |= _keep_apart(layout, undone, is_whole_experiment)
    if not (outcomes or forgot_rules):
        raise NoMatchError("None of the matching runs is a joined one.")
    return outcomes


def _part(layout: Layout, run: Member) -> Outcome:
    connection = layout.connections[run.shard]
    shown_joined = pieces.count_shown_points(connection, [run.run_id])
    run_ids = [piece.run_id for piece in editing.undo(connection, run.run_id)]
    hidden = pieces.count_shown_points(connection, run_ids) - shown_joined
    return Outcome(layout.experiment, run.name, [editing.name_of(connection, run_id) for run_id in run_ids], hidden)


def _keep_apart(layout: Layout, undone: set[Member], is_whole_experiment: bool) -> bool:
    """Forgets the experiment's rules, or makes exceptions while other runs need them. Returns whether it had any."""
    connection = layout.connections[0]
    known = rules.load(connection, layout.experiment)
    kept = []
    by_rule = {run for run in layout.runs if run.by_rule}
    are_still_waiting = not by_rule and not is_whole_experiment
    if by_rule - undone or are_still_waiting:
        directories = {directory for directory, home in layout.homes.items() if home.run in undone}
        kept = [rule._replace(exceptions=rule.exceptions | directories) for rule in known]
    rules.save(connection, layout.experiment, kept)
    return bool(known)


def _suggestions(state: Snapshot, selection: Selection) -> list[Outcome]:
    return [
        Outcome(chain[0].experiment, chain[0].name, [run.name for run in chain], None)
        for chain in resumptions.chains(state, chosen_runs(state, selection))
    ]


def split(db: Path, selection: Selection, dry_run: bool) -> list[dict[str, Any]]:
    """Makes a run of each file, now and later. Returns the runs of each directory, oldest first."""
    if not selection.names_runs:
        raise UsageError("Say which runs to split, as in -r NAME.")
    report = []
    with snapshot.rehearsing(db) if dry_run else snapshot.editing(db) as state:
        for experiment, chosen in _by_experiment(chosen_runs(state, selection._replace(hidden=True))).items():
            layout = Layout(state.connections, experiment)
            members = _members(layout, chosen)
            homes = {(run.shard, home_id) for run in members for home_id in _homes_of(layout, run)}
            if joined := {run for run in members if run.is_joined}:
                _keep_apart(layout, joined, is_whole_experiment=False)
            for shard, home_id in sorted(homes):
                connection = state.connections[shard]
                sorting.set_split(connection, home_id, True)
                runs = [*family.earlier_jobs(connection, home_id), family.member(connection, home_id)]
                its_names = [run.name for run in runs if run.name is not None]
                report.append({"experiment": experiment, "run": its_names[-1], "runs": its_names})
    return report


def _homes_of(layout: Layout, run: Member) -> set[int]:
    """A joined run is parted first."""
    connection = layout.connections[run.shard]
    run_ids = [piece.run_id for piece in editing.undo(connection, run.run_id)] if run.is_joined else [run.run_id]
    return {family.home_of(connection, run_id) for run_id in run_ids}
