"""DICOM segmentations and radiotherapy structure sets. Neither needs its CT."""

import struct
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError

from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, apply
from drivers.files.access import require_file
from drivers.imaging.contours import filled_contours
from drivers.imaging.structures import Structure
from drivers.imaging.surfaces import cropped
from drivers.imaging.volume import Volume

MAX_DICOM_BYTES = 2_000_000_000
_UNDEFINED_LENGTH = 0xFFFFFFFF
_DAMAGE = (
    *(AttributeError, EOFError, LookupError, NotImplementedError, RuntimeError, TypeError),
    *(OSError, ValueError, struct.error, BytesLengthException, InvalidDicomError),
)
"""pydicom parses lazily, and a damaged file surfaces as any of these."""


def read_dicom(path: Path) -> list[Structure] | None:
    """None for DICOM that is no segmentation, such as a slice of the CT."""
    require_file(path, max_bytes=MAX_DICOM_BYTES)
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            dataset = pydicom.dcmread(stream, force=True)
            if dataset.Modality not in ("SEG", "RTSTRUCT"):
                return None
            _require_whole(dataset)
            return _segments(dataset) if dataset.Modality == "SEG" else _regions(dataset)
        except _DAMAGE as error:
            raise InputError("it is cut short, damaged or not DICOM; export it again") from error


def _require_whole(dataset: pydicom.Dataset) -> None:
    """pydicom reads a cut file without complaint, and the organ would lose its last slices."""
    for element in dataset.elements():
        is_sized = isinstance(element, pydicom.dataelem.RawDataElement) and element.value
        if is_sized and element.length not in (len(element.value), _UNDEFINED_LENGTH):  # type: ignore[union-attr, arg-type]
            raise EOFError


def _segments(dataset: pydicom.Dataset) -> list[Structure]:
    import highdicom  # Slow to import, and not needed for structure sets.

    segmentation = highdicom.seg.Segmentation.from_dataset(dataset, copy=False)
    structures = []
    for number in segmentation.segment_numbers:
        description = segmentation.get_segment_description(number)
        volume = segmentation.get_volume(segment_numbers=[number])
        inside = np.asarray(volume.array)[..., 0] >= 0.5
        if not inside.any():
            continue
        colour = None
        if lab := description.get("RecommendedDisplayCIELabValue"):
            red, green, blue = highdicom.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
            colour = red / 255, green / 255, blue / 255
        mask = cropped(Volume(inside, LPS_TO_RAS @ volume.affine[:, [2, 1, 0, 3]]))
        structures.append(Structure.of_mask(description.segment_label, int(number), mask, colour))
    return structures


def _regions(dataset: pydicom.Dataset) -> list[Structure]:
    names = {int(one.ROINumber): one.get("ROIName") for one in dataset.StructureSetROISequence}
    structures = []
    for region in dataset.ROIContourSequence:
        contours_mm = [
            apply(LPS_TO_RAS, np.array(contour.ContourData, dtype=float).reshape(-1, 3))
            for contour in region.get("ContourSequence", [])
            if contour.ContourGeometricType.startswith("CLOSED") and len(contour.ContourData) >= 9
        ]
        if not contours_mm:
            continue
        points_mm = np.asarray_chkfinite(np.concatenate(contours_mm))
        colour = None
        if rgb := region.get("ROIDisplayColor"):
            colour = rgb[0] / 255, rgb[1] / 255, rgb[2] / 255
        number = int(region.ReferencedROINumber)
        make_mask = partial(filled_contours, contours_mm)
        structures.append(Structure(names[number] or None, number, points_mm, make_mask, colour))
    return structures
