"""This module checks that the history of one versioned region is linearizable.

The model is a register with compare-and-set, in which each commit raises the generation. Values
are unique, and generations give the order of the commits, so no search is needed:

1. The successful operations show a list of versions, each with at most one store.
2. Each version has a deadline, by which some operation had shown it or a later version.
3. No operation on a version may start after the deadline of the next one.
4. A version that only peeks have shown needs a store that is in doubt. So does a conflict that no
   known version explains. Each takes the earliest store that is left, in the order of deadlines.

The check takes O(n log n) steps. It is exact if each store-if names a generation that had been seen
before it began. It accepts any other conflict.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from .history import Kind, Operation, Outcome

_START = attrgetter("start")
_END = attrgetter("end")


class Violation(Exception):
    """No order of the operations explains the history. `evidence` holds those that show it."""

    def __init__(self, message: str, *evidence: Operation | None) -> None:
        super().__init__(message)
        self.evidence = sorted(set(filter(None, evidence)), key=_START)


@dataclass(slots=True)
class _Version:
    """This is what the history says of one generation.

    `shown_by` holds the successful operations that returned it. `conflict` is the first refusal
    that says that it had been replaced. `deadline` is the operation by whose end it was committed.
    """

    generation: int
    shown_by: list[Operation] = field(default_factory=list)
    store: Operation | None = None
    conflict: Operation | None = None
    deadline: Operation | None = None


class _StoresInDoubt:
    """These stores have failed, and no load has shown their values. Each can be used once."""

    def __init__(self, stores: Iterable[Operation]) -> None:
        latest_first = sorted(stores, key=_START, reverse=True)
        self._plain = [store for store in latest_first if store.kind is Kind.STORE]
        self._earliest_if = {
            store.if_generation: store for store in latest_first if store.kind is Kind.STORE_IF
        }

    def take(self, replaced: _Version, deadline: Operation) -> bool:
        """The result says whether one of them can have replaced that version by the deadline."""
        conditional = self._earliest_if.pop(replaced.generation, None)
        if conditional and conditional.start <= deadline.end:
            return True
        return bool(self._plain) and self._plain.pop().start <= deadline.end


def check(history: Sequence[Operation]) -> None:
    """The region must have been empty at first. This raises Violation at the first fault."""
    for operation in history:
        _check_outcome(operation)
    versions = _versions_in(history)
    in_doubt = _assign_stores(versions, history)
    _assign_conflicts(versions, history)
    _assign_deadlines(versions)
    for version, successor in zip(versions, [*versions[1:], None]):
        _check_times(version, successor)
        _check_replacement(version, successor, in_doubt)


def _check_outcome(operation: Operation) -> None:
    if operation.outcome is Outcome.CORRUPT:
        raise Violation("a load returned bytes that nobody stored", operation)
    if "has lost generation" in operation.cause:
        raise Violation("a handle was told that a generation is lost", operation)
    if operation.outcome is Outcome.CONFLICT and operation.kind is not Kind.STORE_IF:
        raise Violation("an operation without a condition had a conflict", operation)


def _versions_in(history: Sequence[Operation]) -> list[_Version]:
    versions = {0: _Version(0)}
    for operation in history:
        if operation.outcome is Outcome.OK:
            if operation.generation not in versions:
                versions[operation.generation] = _Version(operation.generation)
            versions[operation.generation].shown_by.append(operation)
    return [versions[generation] for generation in sorted(versions)]


def _value_shown(version: _Version) -> Operation | None:
    """The result is an operation that has the version's value, unless there are only peeks."""
    first = next((each for each in version.shown_by if each.kind is not Kind.PEEK), None)
    for each in version.shown_by:
        other = first or version.shown_by[0]
        differs = each.kind is not Kind.PEEK and each.value != other.value
        if differs or each.checksum != other.checksum:
            raise Violation(f"generation {version.generation} has two values", other, each)
    return first


def _assign_stores(versions: Sequence[_Version], history: Sequence[Operation]) -> _StoresInDoubt:
    stores = {operation.value: operation for operation in history if operation.is_store}
    shown: dict[int, Operation] = {}
    for version in versions:
        if not (witness := _value_shown(version)):
            continue
        if version.generation == 0:
            if witness.value:
                raise Violation("generation 0 has a value", witness)
            continue
        if witness.value in shown:
            raise Violation("one store has two generations", shown[witness.value], witness)
        shown[witness.value] = witness
        version.store = stores.get(witness.value)
        if not version.store:
            raise Violation("a load returned a value that nobody stored", witness)
        if version.store.outcome is Outcome.CONFLICT:
            raise Violation("a store that was refused has taken effect", version.store, witness)
    return _StoresInDoubt(
        store
        for store in stores.values()
        if store.outcome is Outcome.FAILED and store.value not in shown
    )


def _assign_conflicts(versions: Sequence[_Version], history: Sequence[Operation]) -> None:
    by_generation = {version.generation: version for version in versions}
    first_shown = {
        version.generation: min(map(_END, version.shown_by)) for version in versions[1:]
    } | {0: -1}
    for operation in history:
        if operation.outcome is not Outcome.CONFLICT:
            continue
        if first_shown.get(operation.if_generation, operation.start) < operation.start:
            version = by_generation[operation.if_generation]
            version.conflict = _first_to_end(version.conflict, operation)


def _assign_deadlines(versions: Sequence[_Version]) -> None:
    deadline = None
    for version in reversed(versions):
        deadline = version.deadline = _first_to_end(deadline, version.conflict, *version.shown_by)


def _check_times(version: _Version, successor: _Version | None) -> None:
    store, deadline = version.store, version.deadline
    replaced = _first_to_end(version.conflict, successor.deadline if successor else None)
    last = max(version.shown_by, key=_START, default=None)
    if last and replaced and last.start > replaced.end:
        if replaced.outcome is Outcome.CONFLICT:
            fault = "a store-if was wrongly refused, or a read is stale"
        elif last.is_store:
            fault = "a store got an old generation"
        else:
            fault = "a read is stale, or a commit was lost"
        raise Violation(f"{fault}: generation {version.generation} had ended", replaced, last)
    if store and deadline and store.start > deadline.end:
        raise Violation(f"generation {version.generation} came before its store", store, deadline)


def _check_replacement(
    version: _Version, successor: _Version | None, in_doubt: _StoresInDoubt
) -> None:
    """Some store must have replaced the version, if it has a successor or a conflict."""
    conflict, store = version.conflict, successor.store if successor else None
    if successor and not store:
        deadline = _first_to_end(conflict, successor.deadline)
        if deadline and not in_doubt.take(version, deadline):
            message = f"no store can have made generation {successor.generation} in time"
            raise Violation(message, deadline, successor.shown_by[0])
        return
    is_conditional = store is not None and store.kind is Kind.STORE_IF
    if store and is_conditional and store.if_generation != version.generation:
        message = f"a store-if wrongly succeeded: it followed generation {version.generation}"
        raise Violation(message, store, _first_to_end(*version.shown_by))
    if not conflict or (store and store.start <= conflict.end):
        return
    is_adjacent = successor is not None and successor.generation == version.generation + 1
    if is_conditional or is_adjacent or not in_doubt.take(version, conflict):
        message = f"a store-if was wrongly refused: generation {version.generation} was current"
        raise Violation(message, conflict, store)


def _first_to_end(*operations: Operation | None) -> Operation | None:
    return min(filter(None, operations), key=_END, default=None)
