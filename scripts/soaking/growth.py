"""This module judges from a process's samples whether the process has leaked or stalled."""

from collections.abc import Sequence
from dataclasses import dataclass

# A shorter run has too few samples in a quarter.
SHORTEST_JUDGED_SECONDS = 60


@dataclass(frozen=True)
class Usage:
    """A process holds these resources. Its memory is the resident part that it does not share."""

    memory_kib: int
    descriptors: int
    shared_mappings: int


_ALLOWED_GROWTH = Usage(memory_kib=1024, descriptors=2, shared_mappings=2)


@dataclass(frozen=True)
class Sample:
    """A process that was at work had this usage, that many seconds into the run."""

    seconds: float
    usage: Usage


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str


def judge(samples: Sequence[Sample], run_seconds: int) -> Verdict:
    """The least usage of the last quarter must not be much above the least of the second.

    The least is compared because what is in use comes and goes.
    """
    second = [each.usage for each in samples if 1 <= 4 * each.seconds / run_seconds < 2]
    last = [each.usage for each in samples if 3 <= 4 * each.seconds / run_seconds]
    if not second or not last:
        return Verdict(False, "did no work for a quarter of the run")
    early, late = _least(second), _least(last)
    grew = (
        late.memory_kib > early.memory_kib + _ALLOWED_GROWTH.memory_kib
        or late.descriptors > early.descriptors + _ALLOWED_GROWTH.descriptors
        or late.shared_mappings > early.shared_mappings + _ALLOWED_GROWTH.shared_mappings
    )
    text = (
        f"{early.memory_kib:6} -> {late.memory_kib:6} KiB, "
        f"{early.descriptors:3} -> {late.descriptors:3} descriptors, "
        f"{early.shared_mappings:3} -> {late.shared_mappings:3} shared mappings"
    )
    return Verdict(not grew, f"{text}  GREW" if grew else text)


def _least(usages: Sequence[Usage]) -> Usage:
    return Usage(
        min(usage.memory_kib for usage in usages),
        min(usage.descriptors for usage in usages),
        min(usage.shared_mappings for usage in usages),
    )
