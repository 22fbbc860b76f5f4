"""Reads a file again from its start, when the part that was read holds more than was taken from it.

That is so when `--skip` was loosened, or when damage has healed. The writer keeps only what is not stored yet, so
whatever has rotted since, and wherever this is cut short, nothing is lost. Until it has ended, the file's state says
that it is still due.
"""

from collections.abc import Generator

from dbimport.events.model import SKIPPABLE, Problem
from dbimport.loading import damage
from dbimport.loading.identity import Examiner
from dbimport.loading.tailing import Follower
from dbimport.store.records import ByteRange, FileState, Run
from dbimport.store.write.messages import Message, Reread, RereadEnded


def kinds_to_gain(file: FileState, examiner: Examiner, skip: frozenset[str]) -> frozenset[str]:
    if any(damage.has_healed(examiner.window, gap.start, gap.end, examiner.check) for gap in file.gaps):
        return frozenset(SKIPPABLE)
    return file.left_out - skip


def read(
    run: Run, file: FileState, kinds: frozenset[str], follower: Follower, size: int
) -> Generator[Message, None, FileState]:
    """`follower` is at the start of a path of `size` bytes. Returns the file's new state."""
    end = min(size, file.consumed)
    stops = sorted({file.consumed, *(edge for gap in file.gaps for edge in gap)})
    again = Reread(file, kinds)
    problems: list[tuple[Problem, int | None]] = []
    seen = follower.file
    for batch in follower.batches(stops):
        if batch.offset >= end:
            problems += [(batch.gap.problem, end)] if batch.gap else []
            break
        problems += batch.problems()
        seen = batch.file
        yield batch._replace(again=again)
        if seen.consumed >= end:
            break
    else:
        problems += [(follower.problem, end)] if follower.problem else []

    is_whole = seen.consumed == file.consumed
    if not is_whole:  # what it could not see is as it was
        end = max([seen.consumed, *(gap_end for _, gap_end in problems if gap_end)])
    gaps = [ByteRange(problem.offset, gap_end) for problem, gap_end in problems if gap_end]
    file = _with_better_head(file, seen)._replace(
        epoch=max(file.epoch, seen.epoch),
        left_out=seen.left_out | (file.left_out - kinds if is_whole else file.left_out),
        gaps=(*gaps, *(gap for gap in file.gaps if gap.start >= end)),
    )
    yield RereadEnded(run, file, end, problems)
    return file


def _with_better_head(file: FileState, seen: FileState) -> FileState:
    """A head that damage had moved or cut short is now as a first reading would find it."""
    if seen.consumed and (seen.head_offset < file.head_offset or seen.head.startswith(file.head)):
        return file._replace(head_offset=seen.head_offset, head=seen.head, first_wall_time=seen.first_wall_time)
    return file
