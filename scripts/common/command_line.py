"""This module gives the scripts one way to read a count, to report a failure and to exit."""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

_EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """A script cannot go on. `details` holds the lines of a log that may say why."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


def positive_integer(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def run_script(name: str, main: Callable[[], int]) -> NoReturn:
    """This process runs `main`, and exits with its status, or with 1 after a failure.

    A signal that would end the process raises SystemExit instead, so every `with` block cleans up.
    """
    for number in _EXIT_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, _exit_on_signal)
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.stdout.flush()
        print(f"{name}: {error}", file=sys.stderr)
        if isinstance(error, Failure) and error.details:
            print(error.details.rstrip("\n"), file=sys.stderr)
        sys.exit(1)


def _exit_on_signal(number: int, _: FrameType | None) -> NoReturn:
    for later in _EXIT_SIGNALS:
        signal.signal(later, lambda *_: None)  # A second Ctrl-C must not cut the cleanup short.
    sys.exit(128 + number)
