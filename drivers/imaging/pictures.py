"""Recovers scanlines from pictures that a scanner has already scan-converted.

Guidance then knows where the fan ends, and does not take its black border for an edge.
"""

from functools import lru_cache

import numpy as np

from calibration.arrays import Grey
from calibration.errors import InputError
from calibration.geometry import ScanGeometry, plane_position_mm
from calibration.probe import MAX_DEPTH_MM, Probe, ScanConverted
from drivers.imaging.lookup import Lookup, plane_lookup


def scanlines_of(picture: Grey, probe: Probe, raster: ScanConverted) -> tuple[Grey, ScanGeometry]:
    """`picture` is in FM orientation, so it is indexed [column, row] of the MF picture."""
    face_column, face_row = raster.face(len(picture))
    if raster.crop_pixels:
        column, row, width, height = raster.crop_pixels
        column, row = max(column, 0), max(row, 0)
        picture = np.ascontiguousarray(picture[column : column + width, row : row + height])
        face_column, face_row = face_column - column, face_row - row
    columns, rows = picture.shape
    across_mm, down_mm = raster.pixel_mm
    depth_mm = (rows - face_row) * down_mm
    if min(columns, rows, rows - face_row) < 2 or max(depth_mm, rows * down_mm) > MAX_DEPTH_MM:
        raise InputError(
            f"a picture of {columns} by {rows} pixels would be {depth_mm:.0f} mm deep; "
            "check the probe's [scan_converted] table"
        )
    grid = ScanGeometry(
        lines=columns,
        samples=rows,
        sample_mm=down_mm,
        convex=False,
        array_radius_mm=0.0,
        line_pitch=across_mm,
        centre_line=face_column,
        motor_radius_mm=probe.motor.radius_mm if probe.motor else 0.0,
        first_sample_mm=-face_row * down_mm,
    )
    if probe.array is None:
        return picture, grid
    if probe.sampling and probe.sampling.depth_mm:
        depth_mm = min(depth_mm, probe.sampling.depth_mm)
    geometry = probe.geometry_at(raster.lines, max(int(depth_mm / down_mm), 2), down_mm)
    return _lookup(grid, geometry).read(picture), geometry


@lru_cache(maxsize=2)
def _lookup(grid: ScanGeometry, geometry: ScanGeometry) -> Lookup:
    line, sample = np.indices((geometry.lines, geometry.samples), dtype=float)
    return plane_lookup(grid, *plane_position_mm(geometry, line, sample))
