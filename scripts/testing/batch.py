"""A batch is some tests that run in one process, and what its log says of each."""

import enum
import re
from dataclasses import dataclass
from pathlib import Path

from .cases import Case

# Far above what any batch takes, even under a sanitizer in the lab.
TIMEOUT_SECONDS = 900

_VERDICT_LINE = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+).* \((\d+) ms\)$", re.MULTILINE)


class Verdict(enum.Enum):
    PASSED = "OK"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"


@dataclass(frozen=True)
class Result:
    """The outcome of one test. `output` is what it printed, or why it has no outcome."""

    case: Case
    verdict: Verdict
    seconds: float
    output: str


@dataclass(frozen=True)
class Batch:
    """`command` runs `cases` and reports as GoogleTest does. Its output goes to `log`."""

    cases: list[Case]
    command: list[str]
    log: Path

    def results(self, ending: str | None) -> list[Result]:
        """Reads the log. `ending` says how the process ended, unless that was with status 0.

        A test without a verdict has failed. A bad ending that no test accounts for, such as a
        sanitizer's report at exit, fails the last test.
        """
        text = self.log.read_text(errors="replace") if self.log.exists() else ""
        cases = {case.name: case for case in self.cases}
        results = []
        position = 0
        for line in _VERDICT_LINE.finditer(text):
            if case := cases.pop(line[2], None):
                output = text[position : line.start()].rpartition("[ RUN      ] ")[2]
                output = output.partition("\n")[2]
                results.append(Result(case, Verdict(line[1]), int(line[3]) / 1000, output))
                position = line.end()

        rest = f"{text[position:].strip()}\nThe process {ending or 'ended too soon'}."
        for case in cases.values():
            results.append(Result(case, Verdict.FAILED, 0, rest))
            rest = "It did not run, as its process had ended."
        if ending and all(result.verdict != Verdict.FAILED for result in results):
            last = results.pop()
            cause = f"After this test, which was the last in its process:\n{rest}"
            results.append(Result(last.case, Verdict.FAILED, last.seconds, cause))
        return results


def describe_status(status: int) -> str | None:
    """An ending for Batch.results(), from the exit status of timeout(1)."""
    if status == 124:
        return f"was stopped after {TIMEOUT_SECONDS} s"
    if status < 0 or status > 128:
        return f"was killed by signal {abs(status) % 128}"
    return f"exited with status {status}" if status else None
