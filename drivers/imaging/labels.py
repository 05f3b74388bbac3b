"""Splits a label map into structures, and refuses a picture given in its place."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from calibration.errors import InputError
from drivers.imaging.structures import Colour, Structure, corners_mm
from drivers.imaging.surfaces import bounding_box, within
from drivers.imaging.volume import Volume

MAX_LABEL = 2**16 - 1
MAX_LABELS = 1000
MAX_SPECKLE = 0.5
"""In a picture most voxels differ from the next; in a label map few do."""
_FEW_LABELS = 20


def structures_in(
    label_map: Volume, names: Mapping[int, tuple[str | None, Colour | None]] | None = None
) -> list[Structure]:
    """Nothing that is returned refers to the map's own memory."""
    box = bounding_box(label_map.voxels)
    if box is None:
        return []
    used = within(label_map, box)
    labels = Volume(_whole_numbers(used.voxels), used.ijk_to_ras)
    boxes = {n: box for n, box in enumerate(ndimage.find_objects(labels.voxels), start=1) if box}
    if len(boxes) > MAX_LABELS or (len(boxes) > _FEW_LABELS and _is_speckled(labels.voxels)):
        raise _not_labels(f"{len(boxes)} mingled values")
    structures = []
    for label, box in boxes.items():
        name, colour = (names or {}).get(label, (None, None))
        around = within(labels, box)
        make_mask = partial(_mask, around, label)
        structures.append(Structure(name, label, corners_mm(around), make_mask, colour))
    return structures


def _mask(labels: Volume, label: int) -> Volume:
    return Volume(labels.voxels == label, labels.ijk_to_ras)


def _whole_numbers(voxels: NDArray[Any]) -> NDArray[Any]:
    low, high = voxels.min(), voxels.max()
    if not 0 <= low <= high <= MAX_LABEL:
        raise _not_labels(f"values from {low:g} to {high:g}")
    labels = voxels.astype(np.min_scalar_type(int(high)))
    if voxels.dtype.kind == "f" and not all(map(np.array_equal, labels, voxels)):
        raise _not_labels("fractions")
    return labels


def _is_speckled(labels: NDArray[Any]) -> bool:
    section = labels[len(labels) // 2]
    both = (section[:, 1:] > 0) & (section[:, :-1] > 0)
    changes = np.count_nonzero(both & (section[:, 1:] != section[:, :-1]))
    return bool(changes > MAX_SPECKLE * np.count_nonzero(both))


def _not_labels(evidence: str) -> InputError:
    return InputError(
        f"it holds {evidence}, so it is a CT or another picture, not labels; "
        "give the segmentation that was made from it"
    )
