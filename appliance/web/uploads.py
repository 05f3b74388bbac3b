"""Receives a plan's files into a private folder, within limits."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from calibration.errors import InputError
from drivers.files.access import naming

MAX_UPLOAD_BYTES = 500_000_000
MAX_FILES = 200
MAX_NAME_BYTES = 200
STALL_LIMIT_S = 30.0
MAX_HEADER_BYTES = 1_000_000
_TEXT_HEADERS = (".mha", ".mhd", ".nrrd", ".nhdr")
_OTHER_FILE = re.compile(rb"ElementDataFile(?![ \t]*=[ \t]*LOCAL\r?\n)|data ?file:", re.IGNORECASE)
_HEADER_END = re.compile(rb"\nElementDataFile|\ANRRD.*?\n\r?\n", re.DOTALL)


class Upload:
    def __init__(self, uploads_dir: Path) -> None:
        with naming(uploads_dir):
            self._folder = Path(tempfile.mkdtemp(dir=uploads_dir))
        self._files: list[Path] = []
        self._size_bytes = 0

    @property
    def path(self) -> Path:
        """The only file, or the folder of several."""
        return self._files[0] if len(self._files) == 1 else self._folder

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Name files as their sender knows them."""
        try:
            yield
        except InputError as error:
            message = str(error).replace(f"{self._folder}/", "")
            raise InputError(message.replace(str(self._folder), "the plan")) from error

    async def receive(self, name: str, request: Request) -> None:
        file = self._folder / _file_name(name)
        with self.plain_errors(), naming(file):
            if len(self._files) == MAX_FILES or file.exists():
                raise InputError(f"a plan is up to {MAX_FILES} files, named differently; send less")
            self._require_room(int(request.headers.get("content-length", 0)), file)
            try:
                with file.open("xb") as stream:
                    async for chunk in _chunks(request):
                        self._require_room(len(chunk), file)
                        self._size_bytes += len(chunk)
                        await asyncio.to_thread(stream.write, chunk)
                await asyncio.to_thread(_require_own_voxels, file)
            except BaseException:
                file.unlink(missing_ok=True)
                raise
        self._files.append(file)

    def _require_room(self, more_bytes: int, file: Path) -> None:
        if self._size_bytes + more_bytes > MAX_UPLOAD_BYTES:
            raise HTTPException(
                413,
                f"{file.name}: a plan is up to {MAX_UPLOAD_BYTES / 1e6:g} MB; "
                "check that this is the segmentation, not the CT, and save it compressed",
            )


def _file_name(name: str) -> str:
    """Its ending tells the format, and the rest may name a mesh."""
    plain = "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1])).strip().lstrip(".")
    if not 0 < len(plain.encode()) <= MAX_NAME_BYTES:
        raise InputError(f"a plan's file name is 1 to {MAX_NAME_BYTES} bytes long; rename it")
    return plain


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    stream = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), STALL_LIMIT_S):
            yield chunk
    except (ClientDisconnect, TimeoutError) as error:
        raise InputError("the upload was cut short; send it again") from error


def _require_own_voxels(file: Path) -> None:
    """A header that names another file could make the appliance read any of its own."""
    if file.suffix.lower() not in _TEXT_HEADERS:
        return
    with file.open("rb") as stream:
        head = stream.read(MAX_HEADER_BYTES)
    if _OTHER_FILE.search(head):
        raise InputError("its voxels are in another file; save it as one .nii.gz, .nrrd or .mha")
    if len(head) == MAX_HEADER_BYTES and not _HEADER_END.search(head):
        raise InputError("it does not start with a NRRD or MetaImage header; save it again")
