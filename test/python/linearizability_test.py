"""The checker of scripts/check-cluster."""

import random
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))

from clustering.history import Kind, Operation, Outcome, parse_line  # noqa: E402
from clustering.linearizability import Violation, check  # noqa: E402


def load(start: int, end: int, generation: int, value: int) -> Operation:
    return Operation(Kind.LOAD, Outcome.OK, start, end, generation=generation, value=value)


def peek(start: int, end: int, generation: int) -> Operation:
    return Operation(Kind.PEEK, Outcome.OK, start, end, generation=generation)


def store(start: int, end: int, generation: int, value: int, on: int | None = None) -> Operation:
    kind = Kind.STORE if on is None else Kind.STORE_IF
    return Operation(kind, Outcome.OK, start, end, on or 0, generation, value=value)


def in_doubt(start: int, end: int, value: int, on: int | None = None) -> Operation:
    return store(start, end, 0, value, on)._replace(outcome=Outcome.FAILED)


def refused(start: int, end: int, value: int, on: int) -> Operation:
    return store(start, end, 0, value, on)._replace(outcome=Outcome.CONFLICT)


FIRST = store(1, 2, generation=1, value=101)


def accepts(*later: Operation) -> None:
    check([FIRST, *later])


def rejects(reason: str, *later: Operation) -> None:
    with pytest.raises(Violation, match=reason):
        check([FIRST, *later])


def test_a_read_during_a_store_may_see_either_version() -> None:
    accepts(store(3, 9, 5, 102), load(4, 5, 1, 101), load(4, 7, 5, 102), peek(6, 8, 1))


def test_a_stale_read_is_rejected() -> None:
    rejects("stale", store(3, 4, 2, 102), load(5, 6, 1, 101))
    rejects("stale", store(3, 4, 2, 102), peek(5, 6, 1))
    rejects("stale", store(3, 9, 2, 102), peek(4, 5, 2), load(6, 7, 1, 101))


def test_a_lost_commit_is_rejected() -> None:
    rejects("commit was lost", load(3, 4, 0, 0))
    rejects("old generation", store(3, 4, 7, 102), store(5, 6, 2, 103))
    rejects("two generations", store(3, 4, 2, 102), load(5, 6, 3, 101))
    told = Operation(Kind.PEEK, Outcome.FAILED, 3, 4, cause="the daemon has lost generation 1")
    rejects("is lost", told)


def test_two_values_for_one_generation_are_rejected() -> None:
    rejects("two values", store(1, 2, 1, 102))
    rejects("two values", in_doubt(1, 2, 102), load(3, 4, 1, 102))
    rejects("two values", peek(3, 4, 1)._replace(checksum=7))


def test_a_value_that_was_not_stored_by_then_is_rejected() -> None:
    rejects("nobody stored", load(3, 4, 2, 102))
    rejects("nobody stored", load(3, 4, 1, 0)._replace(outcome=Outcome.CORRUPT))
    rejects("before its store", load(3, 4, 2, 102), in_doubt(5, 6, 102))
    rejects("was refused", store(3, 4, 2, 102), refused(5, 6, 103, on=1), load(7, 8, 3, 103))


def test_a_store_if_succeeds_only_on_its_generation() -> None:
    accepts(store(3, 4, 9, 102, on=1))
    rejects("wrongly succeeded", store(3, 6, 2, 102, on=1), store(3, 6, 3, 103, on=1))
    rejects("wrongly succeeded", store(3, 4, 2, 102), in_doubt(5, 6, 103, on=1), load(7, 8, 3, 103))


def test_a_store_if_is_refused_only_after_another_store() -> None:
    accepts(refused(3, 5, 102, on=1), store(4, 6, 2, 103))
    rejects("wrongly refused", refused(3, 4, 102, on=1))
    rejects("wrongly refused", refused(3, 4, 102, on=1), store(5, 6, 2, 103))
    rejects("wrongly refused", store(3, 9, 2, 103), refused(4, 5, 102, on=1), peek(6, 7, 1))


def test_a_store_in_doubt_may_take_effect_at_any_later_time_or_never() -> None:
    doubt = in_doubt(3, 4, 102)
    accepts(doubt, load(5, 6, 1, 101))
    accepts(doubt, load(5, 6, 2, 102))
    accepts(doubt, store(5, 6, 2, 103), load(7, 8, 2, 103), load(9, 10, 3, 102))
    rejects("stale", doubt, load(5, 6, 2, 102), load(7, 8, 1, 101))


def test_a_store_in_doubt_explains_one_generation_that_only_peeks_show() -> None:
    accepts(in_doubt(3, 4, 102), peek(5, 6, 2))
    accepts(in_doubt(3, 4, 102), in_doubt(3, 4, 103, on=1), peek(5, 6, 2), peek(7, 8, 3))
    rejects("no store", peek(5, 6, 2))
    rejects("no store", peek(3, 4, 2), in_doubt(5, 6, 102))
    rejects("no store", in_doubt(3, 4, 102), peek(5, 6, 2), peek(7, 8, 3))
    rejects("no store", in_doubt(3, 4, 102, on=0), peek(5, 6, 2))


def test_a_store_in_doubt_explains_a_conflict_if_a_generation_is_free_for_it() -> None:
    earlier = in_doubt(3, 4, 102), refused(5, 6, 103, on=1)
    accepts(*earlier, store(7, 8, 3, 104))
    rejects("wrongly refused", *earlier, store(7, 8, 2, 104))
    rejects("wrongly refused", *earlier, store(7, 8, 3, 104, on=1))


def test_a_line_of_the_client_is_parsed_with_its_cause() -> None:
    expected = in_doubt(3, 4, 102, on=1)._replace(cause="no answer", client="c")
    assert parse_line("r store-if failed 3 4 1 0 0 102 no answer", "c") == ("r", expected)


HIGHEST_GENERATION = 9


def has_an_order(left: Sequence[Operation], generation: int = 0, value: int = 0) -> bool:
    """This tries every order, and every generation for each store that is in doubt."""
    ends = [each.end for each in left if each.outcome is not Outcome.FAILED]
    if not ends:
        return True
    for index, each in enumerate(left):
        holds = each.kind is not Kind.STORE_IF or each.if_generation == generation
        if each.start > min(ends):
            states = []
        elif each.outcome is Outcome.CONFLICT:
            states = [] if holds else [(generation, value)]
        elif each.is_store:
            later = range(generation + 1, HIGHEST_GENERATION + 2) if holds else range(0)
            is_free = each.outcome is Outcome.FAILED
            states = [(new, each.value) for new in later if is_free or new == each.generation]
        else:
            has_value = each.kind is Kind.PEEK or each.value == value
            states = [(generation, value)] if each.generation == generation and has_value else []
        if any(has_an_order([*left[:index], *left[index + 1 :]], *state) for state in states):
            return True
    return False


def nearly_right_history(choices: random.Random) -> list[Operation]:
    history: list[Operation] = []
    versions = [(0, 0)]
    for step in range(1, 8):
        start, end = 10 * step - choices.randrange(10), 10 * step + choices.randrange(15)
        generation, value = versions[-1] if choices.randrange(6) else choices.choice(versions)
        seen = [each.generation for each in history if each.end < start]
        on = choices.choice([None, max(seen, default=0)])
        new = min(generation + choices.randint(1, 2), HIGHEST_GENERATION)
        choice = choices.randrange(5)
        if choice == 0:
            history.append(load(start, end, generation, value))
        elif choice == 1:
            history.append(peek(start, end, generation))
        elif on is not None and (on != generation) == (choices.randrange(6) > 0):
            history.append(refused(start, end, step, on))
        elif choice == 2:
            history.append(store(start, end, new, step, on))
            versions.append((new, step))
        else:
            history.append(in_doubt(start, end, step, on))
            versions += [(new, step)] * choices.randrange(2)
    return history


def test_the_verdict_is_that_of_a_search_of_every_order() -> None:
    choices = random.Random(1)
    verdicts = []
    for _ in range(3000):
        history = nearly_right_history(choices)
        verdicts.append(has_an_order(history))
        if verdicts[-1]:
            check(history)
        else:
            with pytest.raises(Violation):
                check(history)
    assert min(verdicts.count(True), verdicts.count(False)) > 500
