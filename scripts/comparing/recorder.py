"""This module picks the rows and figures that a pattern names, and collects their samples."""

import re
from collections.abc import Callable

from .samples import Figure, Measurement, Rate, Row, Sample


class Recorder:
    """The recorder keeps a run's samples. Its owner sets `round` as each round begins."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.samples: list[Sample] = []
        self.round = 1
        self._pattern = pattern
        self._row_title = ""

    def start_row(self, row: Row) -> bool:
        """The result says whether the row is wanted. If it is, rate() adds to it from now on."""
        if not self._pattern.search(row.title):
            return False
        self._row_title = row.title
        self.samples.append(row)
        return True

    def rate(self, contender: str, measurement: Measurement | None) -> None:
        """A contender that is not installed has no measurement, and is left out."""
        if measurement is not None:
            self.samples.append(Rate(self._row_title, contender, self.round, measurement))

    def figure(self, title: str, measure: Callable[[], float]) -> None:
        """The recorder calls `measure` only if the figure is wanted."""
        if self._pattern.search(title):
            self.samples.append(Figure(title, measure()))
