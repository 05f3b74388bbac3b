"""Reads a calibration phantom, and how to look for it, from a Plus device-set configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args
from xml.etree.ElementTree import Element

import numpy as np

from calibration.arrays import Points
from calibration.errors import InputError
from calibration.nwire import LEAST_OFF_LINE_MM, WireSettings
from calibration.phantom import NWires
from calibration.wire_dots import Centring
from calibration.wire_fit import Refinement
from drivers.files.access import naming
from drivers.files.plus_probe import numbers, read_device_set

_ALGORITHMS = ("vtkPlusProbeCalibrationAlgo", "vtkProbeCalibrationAlgo")


@dataclass(frozen=True, eq=False)
class WirePhantom:
    wires: NWires
    settings: WireSettings
    phantom_frame: str
    probe_frame: str


def read_wire_phantom(path: Path) -> WirePhantom:
    with naming(path):
        root = read_device_set(path)
        patterns = [
            _wire_ends_mm(pattern)
            for pattern in root.iterfind(".//PhantomDefinition//Pattern")
            if pattern.get("Type", "").lower() == "nwire"
        ]
        algorithm = next((one.attrib for one in root if one.tag in _ALGORITHMS), {})
        return WirePhantom(
            NWires.of(np.array(patterns)),
            _settings(root.find("Segmentation"), algorithm),
            algorithm.get("PhantomCoordinateFrame", "Phantom"),
            algorithm.get("ProbeCoordinateFrame", "Probe"),
        )


def read_landmarks(path: Path) -> Points:
    with naming(path):
        landmarks = read_device_set(path).findall(".//PhantomDefinition//Landmark")
        if not landmarks:
            raise InputError("it has no Landmark elements; give a file with a PhantomDefinition")
        return np.array([numbers(landmark, "Position", 3) for landmark in landmarks])


def read_fixed_transforms(path: Path) -> dict[str, str]:
    """The CoordinateDefinitions, as fields that chain with those of a recording's frames."""
    with naming(path):
        return {
            f"{one.get('From')}To{one.get('To')}Transform": " ".join(
                map(repr, numbers(one, "Matrix", 16))
            )
            for one in read_device_set(path).iterfind("CoordinateDefinitions/Transform")
        }


def _wire_ends_mm(pattern: Element) -> list[list[list[float]]]:
    wires = pattern.findall("Wire")
    if len(wires) != 3:
        raise InputError(f"an NWire pattern has {len(wires)} wires; give three")
    return [[numbers(wire, end, 3) for end in ("EndPointFront", "EndPointBack")] for wire in wires]


def _settings(segmentation: Element | None, algorithm: dict[str, str]) -> WireSettings:
    refinement = algorithm.get("OptimizationMethod", "NONE").upper()
    if refinement not in get_args(Refinement):
        raise InputError(f"OptimizationMethod is {refinement!r}; give NONE, 2D or 3D")
    if segmentation is None:
        segmentation = Element("Segmentation")

    def number(name: str, lowest: float, highest: float) -> float | None:
        value = numbers(segmentation, name, 1)[0] if name in segmentation.attrib else None
        if value is not None and not lowest <= value <= highest:
            raise InputError(f"{name} is {value:g}; give {lowest:g} to {highest:g}")
        return value

    usual = Centring()
    centring = Centring(
        number("MorphologicalOpeningBarSizeMm", 0, 50) or usual.bar_mm,
        number("MorphologicalOpeningCircleRadiusMm", 0, 1) or usual.disc_mm,
        (number("ThresholdImagePercent", 0, 100) or 0) / 100 or usual.level,
    )
    return WireSettings(
        number("ApproximateSpacingMmPerPixel", 0.02, 1),
        _clip(segmentation),
        max(number("CollinearPointsMaxDistanceFromLineMm", 0, 10) or 0, LEAST_OFF_LINE_MM),
        centring,
        cast(Refinement, refinement),
        isotropic=algorithm.get("IsotropicPixelSpacing", "").upper() == "TRUE",
    )


def _clip(segmentation: Element) -> tuple[int, int, int, int] | None:
    if "ClipRectangleSize" not in segmentation.attrib:
        return None
    left, top = (max(0, int(n)) for n in numbers(segmentation, "ClipRectangleOrigin", 2))
    width, height = map(int, numbers(segmentation, "ClipRectangleSize", 2))
    return (left, top, width, height) if min(width, height) > 0 else None
