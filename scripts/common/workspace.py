"""This module prepares what a run needs: the built programs, and a temporary folder."""

import os
import resource
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .processes import Child, run

SCRIPTS = Path(__file__).resolve().parents[1]

_BUILD_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Workspace:
    """`build` holds the programs. `folder` holds a run's configuration, keys and logs."""

    build: Path
    folder: Path

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def make_certificates(self) -> None:
        """The folder gets ca.pem, server.pem and server.key."""
        run([SCRIPTS / "make-certs", self.folder])


@contextmanager
def temporary_workspace(build: Path) -> Iterator[Workspace]:
    """The programs keep their automatic key in the folder, which is removed when the block ends."""
    with tempfile.TemporaryDirectory(prefix="zap-") as folder:
        workspace = Workspace(build, Path(folder).absolute())
        os.environ["XDG_CONFIG_HOME"] = str(workspace.folder)
        yield workspace


def build_benchmarks() -> Path:
    """scripts/build brings the product and bench/ up to date. The result is their folder."""
    with Child([SCRIPTS / "build", "bench"], cleanup_signal=signal.SIGTERM) as build:
        build.wait(timeout=_BUILD_SECONDS)
        return Path(build.output().rstrip("\n"))


def raise_descriptor_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
