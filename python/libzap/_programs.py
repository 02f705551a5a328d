"""Finds zapd and zapctl, which pip installs inside the package."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._errors import Error


def find(name: str) -> str:
    """The package's own program comes before one on PATH."""
    if found := shutil.which(name, path=Path(__file__).parent / "bin") or shutil.which(name):
        return found
    raise Error(f"{name} is not on PATH; on Debian, it is in the package zapd")


def main() -> NoReturn:
    """Becomes the program that has the name of this command."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    name = Path(sys.argv[0]).name
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])
