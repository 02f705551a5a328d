"""This module does the report's arithmetic: medians, ranges and ratios over the rounds."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .samples import DEFAULT_SETTINGS, Counts, Figure, Measurement, Rate, Row, Sample

# These contenders are libzap. Every other one is a peer or a limit.
_LIBZAP = ("busy", "busy again", "adaptive", "sleep", "plain", "region", DEFAULT_SETTINGS)


@dataclass(frozen=True)
class Spread:
    """A spread is the median and the range of a value over the rounds."""

    median: float
    least: float
    most: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        return Spread(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class RowResults:
    """`contenders` has the measurements of each contender in a row, in the order of the rounds."""

    row: Row
    contenders: dict[str, list[Measurement]] = field(default_factory=dict)

    def ours(self) -> str:
        """The result is the contender to which the row's target applies."""
        return DEFAULT_SETTINGS if DEFAULT_SETTINGS in self.contenders else "busy"

    def peers_and_limits(self) -> list[str]:
        return [name for name in self.contenders if name not in _LIBZAP]

    def rate(self, contender: str) -> Spread:
        return Spread.of([each.ops_per_s for each in self.contenders[contender]])

    def cpu_us_per_op(self, contender: str) -> float | None:
        """The result is the median, or None if the contender has given no CPU time."""
        times = [each.cpu_us_per_op for each in self.contenders.get(contender, [])]
        known = [time for time in times if time is not None]
        return statistics.median(known) if known else None

    def ratio(self, contender: str, reference: str) -> Spread:
        """The rates are divided within each round, as the machine's speed drifts between rounds."""
        rounds = zip(self.contenders[contender], self.contenders[reference], strict=True)
        return Spread.of([above.ops_per_s / below.ops_per_s for above, below in rounds])

    def best_reference(self) -> str | None:
        """The result is the reference with the highest median rate, if any has run."""
        present = [name for name in self.peers_and_limits() if name in self.row.references]
        if not present:
            return None
        return max(present, key=lambda name: self.rate(name).median)


class Summary:
    """A summary groups samples by their titles, in the order in which those first came."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self.rows: dict[str, RowResults] = {}
        self.figures: dict[str, list[float]] = {}
        self.counts: list[Counts] = []
        for sample in samples:
            if isinstance(sample, Row):
                self.rows.setdefault(sample.title, RowResults(sample))
            elif isinstance(sample, Rate):
                contenders = self.rows[sample.title].contenders
                contenders.setdefault(sample.contender, []).append(sample.measurement)
            elif isinstance(sample, Figure):
                self.figures.setdefault(sample.title, []).append(sample.value)
            else:
                self.counts.append(sample)
