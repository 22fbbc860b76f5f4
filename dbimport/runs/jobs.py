"""Has statistics count each job once.

The pieces of a resumed job as one run, and a copy of a run's files not at all.
"""

import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

from dbimport import vocabulary
from dbimport.common.remarks import first_few
from dbimport.events import fingerprints
from dbimport.runs import resumptions, settings
from dbimport.store import files
from dbimport.store.jobs import verdicts
from dbimport.store.read import outlines
from dbimport.store.read.outlines import Content
from dbimport.store.read.snapshot import RunRow, Snapshot

_LISTED = 5
_RECORDS_THAT_TELL = 2  # many writers begin with the very same record


class Jobs(NamedTuple):
    runs: list[RunRow]  # one for each job: its newest piece
    earlier: dict[RunRow, list[RunRow]]  # the other pieces of those that have any, oldest first


def count_once(state: Snapshot, runs: list[RunRow]) -> Jobs:
    copies = _copies(state, runs)
    originals = [run for run in runs if run not in copies]
    chains = resumptions.chains(state, originals)
    if copies:
        listed = first_few([f"{copy.name} of {original.name}" for copy, original in sorted(copies.items())], _LISTED)
        state.remarks.warn(f"Left out as copies of other runs' files: {listed}.")
    if chains:
        listed = first_few([" + ".join(run.name for run in chain) for chain in chains], _LISTED)
        state.remarks.warn(
            f"Counted once, as a job that was resumed: {listed}. `dbimport join` makes that so everywhere."
        )
    pieces = {run for chain in chains for run in chain[:-1]}
    return Jobs([run for run in originals if run not in pieces], {chain[-1]: chain[:-1] for chain in chains})


def _copies(state: Snapshot, runs: list[RunRow]) -> dict[RunRow, RunRow]:
    """The runs of which another has every file, whole or longer, each with that other."""
    contents = outlines.contents(state, runs)
    alike = defaultdict(list)
    for content in contents:
        if fingerprints.record_count(content.head) >= _RECORDS_THAT_TELL:
            alike[fingerprints.prefixes(content.head)[_RECORDS_THAT_TELL - 1]].append(content)
    holders: dict[Content, RunRow] = {}
    file_counts = Counter(content.run for content in contents)
    for group in alike.values():
        if len({content.run for content in group}) > 1:
            holders |= _holders(state, group, file_counts)
    by_run = defaultdict(set)
    for content in contents:
        by_run[content.run].add(holders.get(content))
    found = {run: holder for run, (holder, *others) in by_run.items() if holder and not others}
    return {run: holder for run, holder in found.items() if holder != run and _are_one_job(state, run, holder)}


def _holders(state: Snapshot, group: list[Content], file_counts: Counter[RunRow]) -> dict[Content, RunRow]:
    """In the order of their digests, a file comes just before one that it is a prefix of. Of equals, the last holds."""
    known = settings.of_all_runs(state).by_run
    digests = {each: files.digests(state.connections[each.run.shard], each.file_id) for each in group}
    by_name = sorted(group, key=lambda each: (len(each.run.name), each.run), reverse=True)
    ordered = sorted(by_name, key=lambda each: (digests[each], file_counts[each.run], len(known[each.run])))
    holders: dict[Content, RunRow] = {}
    for longer, shorter in itertools.pairwise(reversed(ordered)):
        if digests[longer].startswith(digests[shorter]) and longer.head.startswith(shorter.head):
            holders[shorter] = holders.get(longer, longer.run)
    return holders


def _are_one_job(state: Snapshot, first: RunRow, second: RunRow) -> bool:
    known = settings.of_all_runs(state).by_run
    seeds = {vocabulary.seeds_in(run.name) for run in (first, second)} - {()}
    return len(seeds) < 2 and not verdicts.differ(known[first], known[second])
