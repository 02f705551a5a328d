"""This module runs child processes. None outlives the script, and every wait has a deadline."""

import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from .command_line import Failure

Word = str | int | Path
Command = Sequence[Word]

TIMEOUT_SECONDS = 120
KILLED = 128 + signal.SIGKILL

_CLEANUP_SECONDS = 10


class BadStatus(Failure):
    """A child process has ended with another status than the expected one."""


class Child:
    """A Child owns a process and its process group, until close() or the end of a `with` block.

    The process's standard output is kept for output(). Its standard error goes to `log`, or else
    to the script's own. `env` adds to its environment. The group gets `cleanup_signal` from
    close(), and the process gets it from the kernel if the script is killed.
    """

    def __init__(
        self,
        command: Command,
        *,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        stdin: bytes = b"",
        cleanup_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        words = [str(word) for word in command]
        self.name = name or f"'{shlex.join(words)}'"
        self._log = log
        self._cleanup_signal = cleanup_signal
        if env:  # The settings come after setpriv, which LD_PRELOAD is not meant for.
            words = ["env", *(f"{key}={value}" for key, value in env.items()), *words]
        self._stdout = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")
        with ExitStack() as files:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", cleanup_signal.name.removeprefix("SIG"), *words],
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=files.enter_context(log.open("w")) if log else None,
                process_group=0,
            )
        self.pid = self._process.pid
        self._pidfd = os.pidfd_open(self.pid)
        if pipe := self._process.stdin:
            with suppress(BrokenPipeError), pipe:
                pipe.write(stdin)  # A few bytes fit in the pipe, so this does not block.

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._stdout.closed:
            return
        for number in (self._cleanup_signal, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)
            if self._ends_within(_CLEANUP_SECONDS):
                break
        self._stdout.close()
        os.close(self._pidfd)

    def fileno(self) -> int:
        """This descriptor becomes readable when the process ends, so select() takes a Child."""
        return self._pidfd

    def is_running(self) -> bool:
        return self._process.poll() is None

    def send_signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def output(self) -> str:
        self._stdout.seek(0)
        return self._stdout.read()

    def log_text(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace") if self._log else ""

    def wait(self, expected: int = 0, timeout: float = TIMEOUT_SECONDS) -> None:
        """The process must end in time, with the `expected` status as a shell would show it."""
        if not self._ends_within(timeout):
            raise Failure(f"{self.name} did not end within {timeout:g} s", self.log_text())
        code = self._process.returncode
        status = 128 - code if code < 0 else code
        if status != expected:
            raise BadStatus(f"{self.name} ended with status {status}", self.log_text())

    def terminate(self) -> None:
        """The process gets SIGTERM, and must then exit with status 0."""
        self.send_signal(signal.SIGTERM)
        self.wait()

    def kill(self) -> None:
        """The process gets SIGKILL. It must not have ended in any other way."""
        self.send_signal(signal.SIGKILL)
        self.wait(KILLED)

    def await_condition(
        self, condition: Callable[[], object], what: str, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        """The process must make `condition` true in time. `what` completes "it did not ..."."""
        wait_until(lambda: condition() or not self.is_running(), timeout, interval=0.02)
        if not condition():
            raise Failure(f"{self.name} did not {what}", self.log_text())

    def logged(self, text: str) -> list[str]:
        """The result has the rest of each whole line of the log that holds `text`."""
        return re.findall(f"{re.escape(text)}(.*)\n", self.log_text())

    def await_log(self, text: str) -> str:
        """The process must log `text` in time. The result is the rest of that line."""
        self.await_condition(lambda: self.logged(text), f"log '{text.strip()}'")
        return self.logged(text)[0]

    def _ends_within(self, seconds: float) -> bool:
        # Popen.wait() would poll, and so take CPU time from what is being measured.
        select.select([self], [], [], seconds)
        return not self.is_running()


def run(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    stdin: bytes = b"",
) -> str:
    """The command must exit in time with status 0. The result is its standard output."""
    with Child(command, env=env, log=log, stdin=stdin) as child:
        child.wait()
        return child.output()


def succeeds(command: Command, *, log: Path | None = None) -> bool:
    """The command must end in time. The result says whether its status was 0."""
    try:
        run(command, log=log)
    except BadStatus:
        return False
    return True


def wait_until(condition: Callable[[], object], timeout: float, interval: float) -> bool:
    """The result says whether `condition` became true within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(interval)
    return True
