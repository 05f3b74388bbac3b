"""Opens users' files, so that every failure is one message that names the file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from calibration.errors import InputError

MAX_TEXT_BYTES = 4_000_000


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}; check the path") from error
    except ValidationError as error:
        faults = (
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()[:3]
        )
        raise InputError(f"{path}: {'; '.join(faults)}; correct the file") from error


def require_file(path: Path, *, max_bytes: int) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError("this is not a file; name one")
    if size == 0:
        raise InputError("the file is empty; save or copy it again")
    if size > max_bytes:
        raise InputError(f"the file is over {max_bytes / 1e6:g} MB; check that it is the right one")


def read_text(path: Path) -> str:
    require_file(path, max_bytes=MAX_TEXT_BYTES)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("this is not UTF-8 text; check the file and save it as UTF-8") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path of the same name; the file changes only once all has been written."""
    with naming(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        yield Path(folder, path.name)
        # Some formats write their pixels to a second file.
        for written in Path(folder).iterdir():
            written.replace(path.parent / written.name)
