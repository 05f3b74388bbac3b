"""Flat pictures of the ultrasound, placed in Reference. The probe's mark is on the left."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from appliance.guidance.report import Guidance
from calibration.arrays import Floats, Grey, Matrix, Points
from calibration.geometry import ScanGeometry, plane_position_mm
from calibration.probe import BUILT_IN_PROBES, Probe
from calibration.transforms import apply, compose
from drivers.imaging.conversion import convert_slice
from drivers.imaging.cutting import cut_surface
from drivers.imaging.plan import Surface
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.sweep import Slice, Sweep

SLICE_PIXELS = 640
RESLICE_PIXELS = 280
JPEG_QUALITY = 85
_ARC_POINTS = 17
_X, _Y, _Z = np.eye(3)


@dataclass(frozen=True, eq=False)
class View:
    grey: Grey
    pixel_to_reference: Matrix
    """(column, row, 0), with whole numbers at the pixels' centres. Pixels are square."""
    face_mm: Points
    """The centre of the probe's face, from which the scale counts."""

    def jpeg(self) -> bytes:
        stream = BytesIO()
        Image.fromarray(self.grey).save(stream, "JPEG", quality=JPEG_QUALITY)
        return stream.getvalue()

    def outlines(
        self, surfaces: Mapping[str, Surface], frame_to_reference: Matrix | None = None
    ) -> dict[str, Floats]:
        """Segments in pixels, shape (n, 2 ends, 2), of surfaces in Reference or another frame."""
        plane = self.pixel_to_reference
        if frame_to_reference is not None:
            plane = np.linalg.solve(frame_to_reference, plane)
        return {name: cut_surface(one, plane[np.newaxis])[0] for name, one in surfaces.items()}

    def outlines_now(self, guidance: Guidance) -> dict[str, Floats]:
        pose = guidance.ct_to_reference
        anatomy = self.outlines(guidance.structures_ct, pose.matrix) if pose else {}
        return anatomy | self.outlines(rod_of(guidance))

    @property
    def sheet(self) -> Surface:
        """The picture's rectangle, which other pictures cut in a line."""
        rows, columns = self.grey.shape
        corners = np.array([[0.0, 0, 0], [columns, 0, 0], [columns, rows, 0], [0, rows, 0]])
        return Surface(apply(self.pixel_to_reference, corners), np.array([[0, 1, 2], [0, 2, 3]]))


def rod_of(guidance: Guidance) -> dict[str, Surface]:
    """The instrument in Reference, if it is found."""
    rod = guidance.instrument.surface if guidance.instrument else None
    return {"Instrument": rod} if rod else {}


def fan_mm(geometry: ScanGeometry) -> Points:
    """Once round a slice in its own plane, starting at the marked end of the face."""
    lines = np.linspace(geometry.lines - 1, 0, _ARC_POINTS)
    samples = np.repeat([0.0, geometry.samples - 1.0], _ARC_POINTS)
    x_mm, v_mm = plane_position_mm(geometry, np.concatenate([lines, lines[::-1]]), samples)
    return np.column_stack([x_mm, v_mm, np.zeros_like(x_mm)])


def live_view(one: Slice, probe: Probe) -> View:
    pixel_mm = float(np.ptp(fan_mm(one.geometry), axis=0).max()) / SLICE_PIXELS
    picture = convert_slice(one, probe, spacing_mm=pixel_mm)
    grey = picture.voxels[0, :, ::-1]
    mirror = compose(np.diag([-1, 1, -1]), [grey.shape[1] - 1, 0, 0])
    return View(
        np.ascontiguousarray(grey), picture.ijk_to_ras @ mirror, one.plane_to_reference[:3, 3]
    )


def slice_view(sweep: Sweep, index: int) -> View:
    """Resampled, not converted: a turning motor bends a slice out of its plane by a millimetre."""
    plane_to_reference = sweep.planes_to_reference[index]
    return _resliced(sweep, plane_to_reference, fan_mm(sweep.geometry), (-_X, _Y), SLICE_PIXELS)


def cross_views(sweep: Sweep, x_mm: float, depth_mm: float) -> dict[str, View]:
    """The planes at one x and at one y of the probe in mid-sweep."""
    probe_to_reference = sweep.transducer_to_reference
    planes = np.linalg.solve(probe_to_reference, sweep.planes_to_reference)
    outline_mm = fan_mm(sweep.geometry)
    field_mm = np.concatenate([apply(plane, outline_mm) for plane in planes])
    across_mm, level_mm = field_mm.copy(), field_mm.copy()
    across_mm[:, 0], level_mm[:, 1] = x_mm, depth_mm
    return {
        "across": _resliced(sweep, probe_to_reference, across_mm, (_Z, _Y), RESLICE_PIXELS),
        "level": _resliced(sweep, probe_to_reference, level_mm, (-_X, _Z), RESLICE_PIXELS),
    }


def warm_up() -> None:
    """Load the kernels now: in mid-case that would hold the GIL until the pose expired."""
    probe = BUILT_IN_PROBES["4dc7"]
    echoes, geometry = np.zeros((8, 8), np.uint8), probe.geometry(8, 8)
    sweep = Sweep.of((Slice(echoes, geometry, n, n, n) for n in range(2)), probe.motor)
    view = live_view(sweep.newest, probe)
    view.outlines({"": cross_views(sweep, 0, 1)["across"].sheet})
    view.jpeg()


def _resliced(
    sweep: Sweep,
    frame_to_reference: Matrix,
    held_mm: Points,
    right_and_down: tuple[Points, Points],
    longer_side: int,
) -> View:
    """The least picture that holds some points of one plane."""
    axes = np.column_stack([*right_and_down, np.cross(*right_and_down)])
    along_mm = held_mm @ axes
    size_mm = np.ptp(along_mm[:, :2], axis=0)
    pixel_mm = size_mm.max() / longer_side
    to_reference = frame_to_reference @ compose(axes * pixel_mm, axes @ along_mm.min(axis=0))
    columns, rows = (np.arange(count + 1)[:, np.newaxis] for count in np.rint(size_mm / pixel_mm))
    first_row_mm = to_reference[:3, 3] + columns * to_reference[:3, 0]
    points_mm = first_row_mm + (rows * to_reference[:3, 1])[:, np.newaxis]
    grey = np.fmax(sample_echoes(sweep, points_mm), 0).round().astype(np.uint8)
    return View(grey, to_reference, frame_to_reference[:3, 3])
