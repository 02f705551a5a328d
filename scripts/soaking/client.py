"""This module runs bench/soak_client.cpp, which does random work and verifies all that it reads."""

import random
from dataclasses import dataclass

from common.command_line import Failure
from common.processes import Child
from common.workspace import Workspace

# With a fixed threshold glibc gives back large buffers as they are freed, so that they hide no leak
# and feign none.
_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=65536"}

# A client ends by itself, but only long after the soak should have stopped it.
_SPARE_SECONDS = 600


@dataclass(frozen=True)
class Totals:
    """A client prints these as it exits. A loss is an error that a daemon's fault explains."""

    steps: int
    verified_bytes: int
    losses: int


@dataclass(frozen=True)
class ClientLauncher:
    """The launcher starts the clients of a soak of `seconds`, each with a seed from `choices`."""

    workspace: Workspace
    seconds: int
    choices: random.Random

    def start(self, name: str, address: str, *, expect_crashes: bool = False) -> Child:
        """The client's regions have names that start with `name` and a space."""
        seed, lifetime = self.choices.randrange(1 << 15), self.seconds + _SPARE_SECONDS
        command = ["small-pages", "soak-client", address, name, str(seed), str(lifetime)]
        if expect_crashes:
            command.append("crashes")
        return Child(command, name=name, env=_ENVIRONMENT, log=self.workspace.log(name))

    def kill(self, client: Child) -> None:
        """The client must not have failed. Its log is removed, as it can explain nothing later."""
        client.kill()
        self.workspace.log(client.name).unlink()

    def stop(self, client: Child) -> Totals:
        """The client must exit with status 0. Its log is then removed."""
        client.terminate()
        numbers = client.output().split()
        if len(numbers) != 3:
            raise Failure(f"{client.name} did not print its totals")
        self.workspace.log(client.name).unlink()
        return Totals(*map(int, numbers))
