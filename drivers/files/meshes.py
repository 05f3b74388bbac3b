"""Closed meshes in STL, PLY, OBJ, VTK and VTP files."""

import io
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, apply, compose
from drivers.files.access import require_file
from drivers.files.surfaces import poly_data
from drivers.imaging.meshes import edges, is_closed
from drivers.imaging.plan import Surface
from drivers.imaging.structures import Structure
from drivers.imaging.volume import Volume

MAX_MESH_BYTES = 500_000_000
MAX_READING_S = 60
MAX_SENT_TRIANGLES = 20_000
"""A finer mesh is rebuilt, as consoles are sent it ten times a second."""
VOXEL_MM = 0.6
MAX_VOXELS_ACROSS = 400
_HEADER_BYTES = 1024
_GROUP = re.compile(rb"^g[ \t]+(.*?)\s*$", re.MULTILINE)


def read_meshes(path: Path) -> list[Structure]:
    """One structure named after the file, or one for each group of an OBJ file."""
    require_file(path, max_bytes=MAX_MESH_BYTES)
    mesh = _read(path)
    with path.open("rb") as stream:
        # As in 3D Slicer, a mesh is in LPS unless it is marked otherwise.
        is_ras = "RAS" in str(mesh["space"]) or b"SPACE=RAS" in stream.read(_HEADER_BYTES)
    points_mm = mesh["points"].astype(float)
    points_mm = points_mm if is_ras else apply(LPS_TO_RAS, points_mm)
    triangles, groups = mesh["triangles"], mesh["groups"].astype(int)
    names = _GROUP.findall(path.read_bytes()) if path.suffix.lower() == ".obj" else []
    if len(set(names)) > 1 and len(names) == groups.max() + 1:
        of_triangles = np.array(names)[groups]
        return [
            _structure(name.decode(errors="replace"), Surface(points_mm, used))
            for name in dict.fromkeys(names)
            if len(used := triangles[of_triangles == name])
        ]
    return [_structure(path.stem, Surface(points_mm, triangles))]


def _read(path: Path) -> dict[str, NDArray[Any]]:
    program = Path(__file__).with_name("mesh_reader.py")
    command = [sys.executable, "-P", str(program), str(path.absolute())]
    damaged = InputError("it is cut short, damaged or holds no triangles; export it again")
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=MAX_READING_S)
    except subprocess.SubprocessError as error:
        raise damaged from error
    mesh = dict(np.load(io.BytesIO(done.stdout)))
    points, triangles = mesh["points"], mesh["triangles"]
    if not (np.isfinite(points).all() and 0 <= triangles.min() <= triangles.max() < len(points)):
        raise damaged
    return mesh


def _structure(name: str, loose: Surface) -> Structure:
    surface = _welded(loose)
    _, uses = np.unique(np.sort(edges(surface.triangles)) @ [1, 2**32], return_counts=True)
    if len(uses) == 0 or np.any(uses % 2):
        raise InputError(
            f"the mesh {name!r} is open, with {np.count_nonzero(uses % 2)} edges round its holes, "
            "so it has no inside; fill the holes, or export it as a label map"
        )
    if surface.volume_ml < 0:
        surface = Surface(surface.points_mm, np.ascontiguousarray(surface.triangles[:, ::-1]))
    fit = len(surface.triangles) <= MAX_SENT_TRIANGLES and is_closed(surface)
    make_mask = partial(_filled, surface)
    return Structure(name, None, surface.points_mm, make_mask, mesh=surface if fit else None)


def _welded(surface: Surface) -> Surface:
    """Many writers repeat a point for each triangle or each sharp edge that it is on."""
    used, corners = np.unique(surface.triangles, return_inverse=True)
    points_mm, indices = np.unique(surface.points_mm[used] + 0.0, axis=0, return_inverse=True)
    triangles = indices.ravel()[corners].reshape(-1, 3)
    return Surface(points_mm, triangles[np.all(triangles != np.roll(triangles, 1, 1), axis=1)])


def _filled(surface: Surface) -> Volume:
    size_mm = np.ptp(surface.points_mm, axis=0)
    voxel_mm = max(min(VOXEL_MM, size_mm.max() / 40), size_mm.max() / MAX_VOXELS_ACROSS)
    # Off the lattice that the mesh was made on, where a voxel would be neither in nor out.
    origin_mm = surface.points_mm.min(axis=0) - 0.4871 * voxel_mm
    last = (size_mm / voxel_mm).astype(int) + 1
    stencil = vtkPolyDataToImageStencil()
    stencil.SetInputData(poly_data(surface))
    stencil.SetOutputOrigin(*origin_mm)
    stencil.SetOutputSpacing(voxel_mm, voxel_mm, voxel_mm)
    stencil.SetOutputWholeExtent(0, last[0], 0, last[1], 0, last[2])
    image = vtkImageStencilToImage()
    image.SetInputConnection(stencil.GetOutputPort())
    image.Update()
    voxels = vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()) != 0
    return Volume(voxels.reshape(last[::-1] + 1), compose(np.eye(3) * voxel_mm, origin_mm))
