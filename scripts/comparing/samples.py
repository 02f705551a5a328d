"""This module defines the samples of a comparison, and their format in samples.tsv.

Each line of that file is one sample, with tabs between these fields:

    row     TITLE REFERENCES TARGET BYTES
    rate    TITLE CONTENDER ROUND OPERATIONS_A_SECOND [CPU_US_FOR_EACH]
    figure  TITLE VALUE
    counts  TITLE OPERATIONS WORK_REQUESTS DOORBELLS COMPLETIONS COPIES REGISTRATIONS
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from common.command_line import Failure

# This contender is a program that changes no setting of libzap or zapd.
DEFAULT_SETTINGS = "default"


@dataclass(frozen=True)
class Row:
    """A row is one piece of work, which several contenders do.

    libzap should reach `target` times the rate of the fastest contender among `references`. If
    `bytes_per_op` is not 0, the row's rates are shown in bytes.
    """

    title: str
    references: tuple[str, ...]
    target: float
    bytes_per_op: int = 0


@dataclass(frozen=True)
class Measurement:
    """One run of a contender has this rate. Not every contender gives its CPU time."""

    ops_per_s: float
    cpu_us_per_op: float | None = None


@dataclass(frozen=True)
class Rate:
    """A contender had this measurement in one round of the row that has this title."""

    title: str
    contender: str
    round: int
    measurement: Measurement


@dataclass(frozen=True)
class Figure:
    """A figure is one round's value of something that is compared with no peer."""

    title: str
    value: float


@dataclass(frozen=True)
class Counts:
    """The rdma plugin counted these over the life of one connection."""

    title: str
    operations: int
    work_requests: int
    doorbells: int
    completions: int
    copies: int
    registrations: int


Sample = Row | Rate | Figure | Counts


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    path.write_text("".join(f"{_encode(sample)}\n" for sample in samples), encoding="utf-8")


def read_samples(path: Path) -> list[Sample]:
    samples = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        try:
            samples.append(_decode(line))
        except ValueError as error:
            raise Failure(f"line {number} of {path} is not a sample: {error}") from error
    return samples


def _encode(sample: Sample) -> str:
    fields: list[object]
    if isinstance(sample, Row):
        references = "|".join(sample.references)
        fields = ["row", sample.title, references, f"{sample.target:g}", sample.bytes_per_op]
    elif isinstance(sample, Rate):
        numbers = [number for number in astuple(sample.measurement) if number is not None]
        fields = ["rate", sample.title, sample.contender, sample.round, *numbers]
    elif isinstance(sample, Figure):
        fields = ["figure", sample.title, sample.value]
    else:
        fields = ["counts", *astuple(sample)]
    return "\t".join(map(str, fields))


def _decode(line: str) -> Sample:
    match line.split("\t"):
        case ["row", title, references, target, size]:
            return Row(title, tuple(references.split("|")), float(target), int(size))
        case ["rate", title, contender, round_, *numbers] if len(numbers) in (1, 2):
            return Rate(title, contender, int(round_), Measurement(*map(float, numbers)))
        case ["figure", title, value]:
            return Figure(title, float(value))
        case ["counts", title, *numbers] if len(numbers) == 6:
            return Counts(title, *map(int, numbers))
    raise ValueError("its kind is unknown, or it has the wrong number of fields")
