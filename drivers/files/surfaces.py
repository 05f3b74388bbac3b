"""Writes surfaces as VTK PolyData files that 3D Slicer opens in the right place."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from drivers.files.access import naming, replacing
from drivers.imaging.plan import Surface

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^\.')


def poly_data(surface: Surface) -> Any:
    import pyvista  # VTK is slow to load, and most commands never need it.

    points_mm: Any = surface.points_mm
    triangles: Any = surface.triangles
    return pyvista.PolyData.from_regular_faces(points_mm, triangles)


def write_surfaces(folder: Path, surfaces: Mapping[str, Surface]) -> None:
    """Write each as NAME.vtp, in RAS and marked so: Slicer takes an unmarked mesh for LPS."""
    folder = Path(folder)
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, surface in surfaces.items():
        mesh = poly_data(surface)
        mesh.field_data["SPACE"] = np.array(["RAS"])
        stem = _NOT_IN_FILE_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", name)
        with replacing(folder / f"{stem}.vtp") as scratch:
            mesh.save(scratch)
