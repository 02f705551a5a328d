"""This module finds the numbers in what a benchmark prints."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass

from common.command_line import Failure

from .samples import Measurement


@dataclass(frozen=True)
class Output:
    """`program` has printed `text`. To ask for a number that is not there is a failure."""

    program: str
    text: str

    def field(self, key: str) -> float:
        """The text must be a JSON object, with a number under `key`."""
        with suppress(KeyError, TypeError, ValueError):
            return _measured(json.loads(self.text)[key])
        raise Failure(f"{self.program} gave no result for {key}", self.text)

    def column(self, line_start: str, index: int, separator: str | None = None) -> float:
        """The number is in the first line whose start matches the pattern `line_start`."""
        lines = [line for line in self.text.splitlines() if re.match(line_start, line)]
        with suppress(IndexError, ValueError):
            return _measured(lines[0].split(separator)[index])
        raise Failure(f"{self.program} gave no result", self.text)


def bench_measurement(client: Output, server_cpu_seconds: float = 0) -> Measurement:
    """`client` is from `zapctl bench --json`. The server's CPU time is added to its own."""
    cpu_seconds = client.field("cpu_s") + server_cpu_seconds
    return Measurement(client.field("ops_per_s"), 1e6 * cpu_seconds / client.field("ops"))


def plain_measurement(plain_zap: Output) -> Measurement:
    return Measurement(plain_zap.field("ops_per_s"), plain_zap.field("cpu_us_per_op"))


def _measured(value: str | float) -> float:
    number = float(value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{value} is not a measurement")
    return number
