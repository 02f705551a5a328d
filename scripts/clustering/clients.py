"""This module runs bench/cluster_client.cpp, and follows the history that it prints."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from common.command_line import Failure
from common.processes import Child, Word
from common.workspace import Workspace

from .history import Operation, Outcome, parse_line
from .network import Node


@dataclass(frozen=True)
class Load:
    """A client does this work on each of the regions. A timeout of 0 is the library's default."""

    work: Literal["read", "mixed", "commit"]
    regions: Sequence[str]
    seconds: int
    pause_ms: int
    timeout_ms: int = 0
    seed: int = 0


class Client:
    """A Client owns a process until the end of a `with` block.

    The clients of a region must differ in `number`. The history goes to the file NAME.history.
    """

    def __init__(
        self,
        name: str,
        number: int,
        load: Load,
        *,
        node: Node,
        addresses: Sequence[str],
        workspace: Workspace,
    ) -> None:
        self.name = name
        self.load = load
        self.node = node
        self._operations: dict[str, list[Operation]] = {region: [] for region in load.regions}
        self._unfinished_line = ""
        file = workspace.folder / f"{name}.history"
        command: list[Word] = ["sh", "-c", 'exec "$@" >"$0"', file]
        command += [workspace.build / "cluster-client", load.work, number, load.seed, load.seconds]
        command += [load.pause_ms, load.timeout_ms, ",".join(load.regions), *addresses]
        with ExitStack() as cleanup:
            self._file = cleanup.enter_context(file.open("w+", errors="replace"))
            self.process = cleanup.enter_context(
                Child(node.host.command(command), name=name, log=workspace.log(name))
            )
            self.process.await_log("ready")
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check_running(self) -> None:
        if not self.process.is_running():
            raise Failure(f"{self.name} has ended by itself", self.process.log_text())

    def operations(self, region: str) -> Sequence[Operation]:
        """The result has the operations that have ended so far, in their order."""
        *lines, self._unfinished_line = (self._unfinished_line + self._file.read()).split("\n")
        for line in lines:
            name, operation = parse_line(line, self.name)
            self._operations[name].append(operation)
        return self._operations[region]

    def successes_since(self, region: str, moment_ns: int) -> list[Operation]:
        """The result has the successful operations that began after that moment, in their order."""
        recent = takewhile(lambda each: each.start > moment_ns, reversed(self.operations(region)))
        return [operation for operation in recent if operation.outcome is Outcome.OK][::-1]
