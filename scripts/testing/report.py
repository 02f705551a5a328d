"""Shows progress and failures as they come, and adds up the results."""

import asyncio
import sys
import textwrap
import time
from collections.abc import Sequence

from .batch import Batch, Result, Verdict
from .cases import Case, Need

_PLACES = {
    Need.NOTHING: "no RDMA",
    Need.RDMA_DEVICE: "RDMA on one host",
    Need.TWO_HOSTS: "RDMA on two hosts",
    Need.IWARP: "iWARP",
}


class Report:
    """The results of one run. On a terminal, the line of progress is rewritten in place."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.results: list[Result] = []
        self._cases = cases
        self._started = time.monotonic()
        self._erase = "\r\033[K" if sys.stdout.isatty() else ""

    def say(self, text: str) -> None:
        print(self._erase + text, flush=True)

    def add(self, batch: Batch, ending: str | None) -> None:
        for result in batch.results(ending):
            self.results.append(result)
            if result.verdict == Verdict.FAILED:
                output = textwrap.indent(result.output.strip(), "    ")
                self.say(f"FAILED: {result.case.name} (in {batch.log})\n{output}")

    def skip(self, cases: Sequence[Case], cause: str) -> None:
        self.results += [Result(case, Verdict.SKIPPED, 0, cause) for case in cases]
        self.say(f"Skipping {len(cases)} tests: {cause}")

    def count(self, verdict: Verdict) -> int:
        return sum(result.verdict == verdict for result in self.results)

    def progress(self) -> str:
        parts = []
        for need, place in _PLACES.items():
            if total := sum(case.need == need for case in self._cases):
                done = sum(result.case.need == need for result in self.results)
                parts.append(f"{place} {done}/{total}")
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"{minutes}:{seconds:02}  {', '.join(parts)}; {self.count(Verdict.FAILED)} failed"

    async def show_progress(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(1 if self._erase else 15)
            print(self._erase + self.progress(), end="" if self._erase else "\n", flush=True)

    def times(self) -> str:
        """A line for each test, with its seconds and its verdict. The slowest comes first."""
        return "".join(
            f"{result.seconds:.3f}\t{result.verdict.name.lower()}\t{result.case.name}\n"
            for result in sorted(self.results, key=lambda result: -result.seconds)
        )

    def totals(self) -> str:
        return ", ".join(f"{self.count(verdict)} {verdict.name.lower()}" for verdict in Verdict)
