"""This module runs a server on a node, so that it can be killed, suspended and started again."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from common.command_line import Failure
from common.processes import Child, Command
from common.workspace import Workspace

from .network import Node


class Server:
    """A Server owns the `process` that start() made last. The owner must call close().

    Each run has a log of its own.
    """

    process: Child

    def __init__(self, name: str, node: Node, command: Command, workspace: Workspace) -> None:
        self.name = name
        self.node = node
        self._command = node.host.command(command)
        self._workspace = workspace
        self._runs = 0
        self._is_killed = False
        self._cleanup = ExitStack()

    def start(self) -> None:
        """This does not wait for the server to be ready."""
        self.close()
        self._runs += 1
        log = self._workspace.log(f"{self.name}.{self._runs}")
        self.process = self._cleanup.enter_context(Child(self._command, name=self.name, log=log))
        self._is_killed = False

    def close(self) -> None:
        self._cleanup.close()

    def check_running(self) -> None:
        if not self._is_killed and not self.process.is_running():
            raise Failure(f"{self.name} has ended by itself", self.process.log_text())

    @contextmanager
    def killed(self) -> Iterator[None]:
        """The server is dead during the block, and is started again after it."""
        self.process.kill()
        self._is_killed = True
        yield
        self.start()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)
