"""Files for the service's user alone, and the room left for them."""

import os
from pathlib import Path
from typing import BinaryIO


def private_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def create_private(path: Path) -> BinaryIO:
    """A new file that only this user can read. It never replaces one."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def disk_shortage(free_bytes: float, min_free_gb: float) -> str | None:
    if free_bytes > min_free_gb * 1e9:
        return None
    return f"the disk has only {free_bytes / 1e9:.1f} GB left; move old recordings off it"
