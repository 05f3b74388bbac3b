"""Writes surfaces as VTK PolyData files that 3D Slicer opens in the right place."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from drivers.files.access import naming, replacing
from drivers.imaging.plan import Surface

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^\.')


def write_surfaces(folder: Path, surfaces: Mapping[str, Surface]) -> None:
    """Write each as NAME.vtp, in RAS and marked so: Slicer takes an unmarked mesh for LPS."""
    from drivers.files.meshes import poly_data  # VTK is slow to load, and rarely needed.

    folder = Path(folder)
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, surface in surfaces.items():
        mesh = poly_data(surface)
        mesh.field_data["SPACE"] = np.array(["RAS"])
        stem = _NOT_IN_FILE_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", name)
        with replacing(folder / f"{stem}.vtp") as scratch:
            mesh.save(scratch)
