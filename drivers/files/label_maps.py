"""Label maps, and 3D Slicer's `.seg.nrrd` with its names, colours and layers."""

import itertools
from pathlib import Path

from calibration.errors import InputError
from drivers.files.volume import read_layers
from drivers.imaging.labels import structures_in
from drivers.imaging.structures import Colour, Structure

Names = dict[int, tuple[str | None, Colour | None]]


def read_label_map(path: Path) -> list[Structure]:
    layers, fields = read_layers(path)
    if fields.get("qform_code") == fields.get("sform_code") == "0":
        raise InputError("it has no orientation, so left may be right; save it with a qform")
    names = _segments_by_layer(fields)
    if len(layers) > 1 and not names:
        raise InputError("it has several values in each voxel; give a label map or a .seg.nrrd")
    return [one for n, layer in enumerate(layers) for one in structures_in(layer, names.get(n))]


def _segments_by_layer(fields: dict[str, str]) -> dict[int, Names]:
    """Before Slicer 4.11, every segment was the 1 of a layer of its own."""
    layers: dict[int, Names] = {}
    prefixes = (f"Segment{index}_" for index in itertools.count())
    try:
        for index, prefix in enumerate(
            itertools.takewhile(
                lambda one: f"{one}Name" in fields or f"{one}ID" in fields, prefixes
            )
        ):
            colour = None
            if f"{prefix}Color" in fields:
                red, green, blue = map(float, fields[f"{prefix}Color"].split())
                colour = red, green, blue
            label = fields.get(f"{prefix}LabelValue")
            names = layers.setdefault(int(fields.get(f"{prefix}Layer", 0 if label else index)), {})
            names[int(label or 1)] = fields.get(f"{prefix}Name"), colour
    except ValueError as error:
        raise InputError(f"a segment's description is damaged ({error}); save it again") from error
    return layers
