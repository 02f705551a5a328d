"""A private zapd for your own tests.

    @pytest.fixture
    def client():
        with libzap.testing.Daemon() as daemon, daemon.connect() as client:
            yield client
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Mapping
from pathlib import Path

from . import _programs
from ._client import Client, connect
from ._common import Closing
from ._errors import Error

__all__ = ["Daemon"]

_PATIENCE_SECONDS = 60


class Daemon(Closing):
    """Starts a zapd that keeps its configuration, its log and its state in a temporary `folder`.

    It listens on shm at `address`, and on a free port of the loopback at `sock_address`. `config`
    has further keys of zapd.yaml(5), such as {"limits": {"memory": "1GiB"}}.
    """

    def __init__(self, config: Mapping[str, object] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="zapd-"))
        self.address = "shm:localhost:0"
        self.sock_address = "sock:127.0.0.1:0"
        self._processes: list[subprocess.Popen[bytes]] = []
        self._clean_up = weakref.finalize(self, _remove, self._processes, self.folder, os.getpid())
        settings = json.dumps({"state_dir": "state", **(config or {})}, ensure_ascii=False)
        (self.folder / "zapd.yaml").write_text(settings, encoding="utf-8")
        self.start()

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        """The daemon's latest process, which you may send signals to."""
        return self._processes[-1]

    def log(self) -> str:
        """Returns what that process has logged."""
        return (self.folder / "log").read_text(encoding="utf-8", errors="replace")

    def connect(self, *, timeout: float | None = None) -> Client:
        """Returns a new client, on shm."""
        return connect(self.address, timeout=timeout)

    def start(self) -> None:
        """Starts the daemon again after stop(), at the same addresses."""
        command = [_programs.find("zapd"), "-c", str(self.folder / "zapd.yaml")]
        command += ["-x", self.address, "-x", self.sock_address]
        with (self.folder / "log").open("wb") as log:
            self._processes.append(
                subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
        end = time.monotonic() + _PATIENCE_SECONDS
        while len(addresses := re.findall(r"listening on (\S+)\n", self.log())) < 2:
            if self.process.poll() is not None or time.monotonic() > end:
                self.stop(kill=True)
                raise Error(f"zapd has not started: {self.log().strip()}")
            time.sleep(0.005)
        self.address, self.sock_address = addresses[:2]

    def stop(self, *, kill: bool = False) -> None:
        """Stops the daemon cleanly, or with `kill` as a crash would. Its folder stays."""
        self.process.send_signal(signal.SIGKILL if kill else signal.SIGTERM)
        self.process.send_signal(signal.SIGCONT)
        self.process.wait(_PATIENCE_SECONDS)

    def restart(self, *, kill: bool = False) -> None:
        """stop(), and then start(). The persistent regions are restored."""
        self.stop(kill=kill)
        self.start()

    def close(self) -> None:
        """Ends the daemon, and removes its folder."""
        self._clean_up()


def _remove(processes: "list[subprocess.Popen[bytes]]", folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        for process in processes:
            process.kill()
            process.wait()
        shutil.rmtree(folder, ignore_errors=True)
