"""This module describes the operations that bench/cluster_client.cpp prints."""

import enum
from typing import NamedTuple


class Kind(enum.StrEnum):
    LOAD = "load"
    PEEK = "peek"
    STORE = "store"
    STORE_IF = "store-if"


class Outcome(enum.StrEnum):
    OK = "ok"
    CONFLICT = "conflict"
    FAILED = "failed"  # Such a store is in doubt: it may take effect at any later time, or never.
    CORRUPT = "corrupt"


class Operation(NamedTuple):
    """The times are those of time.monotonic_ns(). `value` is an ID, and 0 is the empty value."""

    kind: Kind
    outcome: Outcome
    start: int
    end: int
    if_generation: int = 0
    generation: int = 0
    checksum: int = 0
    value: int = 0
    cause: str = ""
    client: str = ""

    @property
    def is_store(self) -> bool:
        return self.kind in (Kind.STORE, Kind.STORE_IF)

    def __str__(self) -> str:
        words = [f"{self.start / 1e9:.6f} to {self.end / 1e9:.6f}", self.client, self.kind]
        if self.kind is Kind.STORE_IF:
            words.append(str(self.if_generation))
        if self.value:
            words.append(f"of value {self.value}")
        if self.outcome in (Outcome.OK, Outcome.CORRUPT):
            return f"{' '.join(words)}: {self.outcome}, generation {self.generation}"
        return f"{' '.join(words)}: {self.outcome} {self.cause}".rstrip()


def parse_line(line: str, client: str) -> tuple[str, Operation]:
    """The result is the region's name and the operation."""
    region, kind, outcome, *numbers, cause = line.split(" ", 9)
    start, end, if_generation, generation, checksum, value = map(int, numbers)
    return region, Operation(
        Kind(kind),
        Outcome(outcome),
        start,
        end,
        if_generation,
        generation,
        checksum,
        value,
        cause,
        client,
    )
