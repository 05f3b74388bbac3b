"""Volumes in NIfTI, NRRD and MetaImage files. ITK presents every one of them in LPS."""

import gzip
import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from numpy.typing import NDArray

from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, compose
from drivers.files.access import naming, replacing, require_file
from drivers.imaging.volume import Volume

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
MAX_VOXELS = 600_000_000
_NIFTI_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_NIFTI_TYPES |= {1024: "i8", 1280: "u8"}
_CHUNK_BYTES = 2**18
_STDERR_LOCK = threading.Lock()


def read_volume(path: Path) -> Volume:
    path = Path(path)
    with naming(path):
        layers, _ = read_layers(path)
        if len(layers) != 1:
            raise InputError("it has several values in each voxel; give a scalar volume")
        return layers[0]


def read_layers(path: Path) -> tuple[list[Volume], dict[str, str]]:
    """A volume for each of a voxel's values, and the header's fields."""
    require_file(path, max_bytes=8 * MAX_VOXELS)
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with _muted():
            reader.ReadImageInformation()
        shape = (*reader.GetSize()[::-1], reader.GetNumberOfComponents())
        if len(shape) != 4:
            raise InputError(f"it has {len(shape) - 1} dimensions; give a 3-D volume")
        if math.prod(shape) > MAX_VOXELS:
            raise InputError(f"it has over {MAX_VOXELS / 1e6:g} million voxels; crop it")
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        if "vox_offset" in fields and shape[3] == 1:
            voxels = _nifti_voxels(path, fields, math.prod(shape))
        else:
            with _muted():
                voxels = SimpleITK.GetArrayFromImage(reader.Execute())
    except (RuntimeError, EOFError, KeyError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            "it is cut short, damaged or not a volume; give a whole NIfTI, NRRD or MetaImage file"
        ) from error
    axes = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    ijk_to_ras = LPS_TO_RAS @ compose(axes, reader.GetOrigin())
    if not (np.isfinite(ijk_to_ras).all() and np.linalg.det(axes)):
        raise InputError("its voxels have no size or place; save it again")
    return [Volume(one, ijk_to_ras) for one in np.moveaxis(voxels.reshape(shape), 3, 0)], fields


def _nifti_voxels(path: Path, fields: dict[str, str], count: int) -> NDArray[Any]:
    """ITK would fill in the end of a cut file without a word, and take twice the memory."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        order = ">" if stream.read(1) == b"\0" else "<"
        voxels = np.empty(count, order + _NIFTI_TYPES[int(fields["datatype"])])
        stream.seek(int(float(fields["vox_offset"])))
        for chunk in np.array_split(voxels, voxels.nbytes // _CHUNK_BYTES + 1):
            if stream.readinto(chunk.view(np.uint8).data) < chunk.nbytes:
                raise EOFError
        stream.read(1)  # Makes gzip check its sum.
    slope, intercept = np.float32(fields["scl_slope"]), np.float32(fields["scl_inter"])
    if slope and np.isfinite(slope) and (slope != 1 or intercept != 0):
        return voxels * slope + intercept
    return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)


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
