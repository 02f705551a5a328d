"""Finds a build's tests, picks those that a filter names, and groups them into batches."""

import enum
import fnmatch
import itertools
import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

# The areas whose tests take longest start first, so that no worker is left alone at the end.
SLOW_AREAS = ("survival", "service", "programs")


class Need(enum.Enum):
    """What a test needs besides the build."""

    NOTHING = enum.auto()
    RDMA_DEVICE = enum.auto()
    TWO_HOSTS = enum.auto()
    IWARP = enum.auto()  # on one host, or on two


@dataclass(frozen=True)
class Case:
    """One test, with the path of its file below test/."""

    name: str
    file: str
    need: Need

    @property
    def area(self) -> str:
        return self.file.split("/")[0]

    def matches(self, pattern: str) -> bool:
        """A pattern is an area, rdma, no-rdma, iwarp, a test file, or a glob for a whole name."""
        kind = "no-rdma" if self.need == Need.NOTHING else "rdma"
        path = pattern.removeprefix(f"{SOURCE}/").removeprefix("./")
        path = path.removeprefix("test/").rstrip("/")
        return (
            pattern == kind
            or (pattern == "iwarp" and self.need == Need.IWARP)
            or path in (self.area, self.file)
            or fnmatch.fnmatchcase(self.name, pattern)
        )


class NoSuchTest(Exception):
    """A filter names no test."""


def googletest_cases(program: Sequence[str]) -> list[Case]:
    with tempfile.NamedTemporaryFile() as listing:
        subprocess.run(
            [*program, "--gtest_list_tests", f"--gtest_output=json:{listing.name}"],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        suites = json.load(listing)["testsuites"]
    cases = []
    for suite in suites:
        for test in suite["testsuite"]:
            name = f"{suite['name']}.{test['name']}"
            need = Need.RDMA_DEVICE if re.search("[Rr]dma", name) else Need.NOTHING
            need = Need.IWARP if re.search("[Ii]warp", name) else need
            cases.append(Case(name, test["file"].rpartition("test/")[2], need))
    return cases


def two_host_cases() -> list[Case]:
    labs = [("Lab", Need.TWO_HOSTS, "*"), ("IwarpLab", Need.IWARP, "any_driver")]
    return [
        Case(f"{suite}.{name}", f"lab/{file.name}", need)
        for suite, need, files in labs
        for file in sorted(SOURCE.glob(f"test/lab/{files}_test.sh"))
        for name in re.findall(r"^test_(\w+)\(\)", file.read_text(), re.MULTILINE)
    ]


def select(cases: Sequence[Case], wanted: Sequence[str], unwanted: Sequence[str]) -> list[Case]:
    """The cases that match any wanted pattern (or all, if there is none), less the unwanted."""
    for pattern in (*wanted, *unwanted):
        if not any(case.matches(pattern) for case in cases):
            areas = ", ".join(sorted({case.area for case in cases}))
            raise NoSuchTest(
                f"no test matches '{pattern}'. Give an area ({areas}), no-rdma, a test file, "
                "or a pattern for whole names, such as '*Versions*'"
            )
    chosen = [
        case
        for case in cases
        if any(map(case.matches, wanted or ["*"])) and not any(map(case.matches, unwanted))
    ]
    if not chosen:
        raise NoSuchTest("--except leaves no test to run")
    return chosen


def batches(cases: Iterable[Case], size: int) -> list[list[Case]]:
    """Groups of up to `size` tests of one file, in the order in which they should start."""

    def rank(case: Case) -> tuple[int, str]:
        slow = case.area in SLOW_AREAS
        return SLOW_AREAS.index(case.area) if slow else len(SLOW_AREAS), case.file

    groups = []
    for _, members in itertools.groupby(sorted(cases, key=rank), key=rank):
        tests = list(members)
        count = -(-len(tests) // size)
        groups += [tests[first::count] for first in range(count)]
    return groups
