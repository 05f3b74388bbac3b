"""Volumes in NIfTI, NRRD and MetaImage files. ITK presents every one of them in LPS."""

import gzip
import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from calibration.arrays import Matrix
from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, compose
from drivers.files.access import naming, replacing, require_file
from drivers.imaging.volume import Volume

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 600_000_000
_STDERR_LOCK = threading.Lock()


def read_volume(path: Path) -> Volume:
    path = Path(path)
    with naming(path):
        image = read_image(path)
        if image.GetNumberOfComponentsPerPixel() != 1:
            raise InputError("it has several values in each voxel; give a scalar volume")
        return Volume(SimpleITK.GetArrayFromImage(image), ijk_to_ras(image))


def read_image(path: Path) -> SimpleITK.Image:
    require_file(path, max_bytes=8 * MAX_VOXELS)
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with _muted():
            reader.ReadImageInformation()
            size = reader.GetSize()
            if len(size) != 3:
                raise InputError(f"it has {len(size)} dimensions; give a 3-D volume")
            if math.prod(size) * reader.GetNumberOfComponents() > MAX_VOXELS:
                raise InputError(f"it has over {MAX_VOXELS / 1e6:g} million voxels; crop it")
            if reader.HasMetaDataKey("vox_offset"):
                _require_whole_nifti(path, reader)
            return reader.Execute()
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            "it is cut short, damaged or not a volume; give a whole NIfTI, NRRD or MetaImage file"
        ) from error


def _require_whole_nifti(path: Path, reader: SimpleITK.ImageFileReader) -> None:
    """ITK fills in the missing end of a NIfTI file without a word."""
    offset, bits = (int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        stream.seek(offset + math.prod(reader.GetSize()) * bits // 8 - 1)
        # Reading past the end makes gzip check its sum.
        if not stream.read(2):
            raise EOFError


@contextmanager
def _muted() -> Iterator[None]:
    """ITK's parsers print from C++, besides raising the error that we report."""
    with _STDERR_LOCK, Path(os.devnull).open("wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def ijk_to_ras(image: SimpleITK.Image) -> Matrix:
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return LPS_TO_RAS @ compose(axes, image.GetOrigin())


def require_volume_name(path: Path) -> None:
    if not path.name.endswith(VOLUME_SUFFIXES):
        raise InputError(f"{path}: unknown format; end the name in {', '.join(VOLUME_SUFFIXES)}")


def write_volume(path: Path, volume: Volume) -> None:
    path = Path(path)
    require_volume_name(path)
    ijk_to_lps = LPS_TO_RAS @ volume.ijk_to_ras
    image = SimpleITK.GetImageFromArray(volume.voxels, isVector=False)
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetOrigin(ijk_to_lps[:3, 3].tolist())
    image.SetDirection((ijk_to_lps[:3, :3] / volume.spacing_mm).ravel().tolist())
    with replacing(path) as scratch, _muted():
        try:
            SimpleITK.WriteImage(image, str(scratch), useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise InputError("it could not be written; check the free space") from error
