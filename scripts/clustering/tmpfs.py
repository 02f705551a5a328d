"""This module makes temporary folders in memory, for files that a busy disk must not delay."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TMPFS = Path("/dev/shm")


@contextmanager
def memory_folder(needed_bytes: int) -> Iterator[Path]:
    """The folder is an ordinary temporary one if the tmpfs has too little room."""
    has_room = _TMPFS.is_dir() and shutil.disk_usage(_TMPFS).free > needed_bytes
    with tempfile.TemporaryDirectory(prefix="zap-", dir=_TMPFS if has_room else None) as folder:
        yield Path(folder)
