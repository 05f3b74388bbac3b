"""What the service stores, as MessagePack. Only the fields named here ever reach a file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgpack
import numpy as np

from appliance.guidance.report import Guidance
from appliance.service.case import OpenCase
from calibration.errors import InputError
from calibration.geometry import ScanGeometry
from drivers.imaging.plan import KIDNEY, TUMOUR, Plan, Surface
from drivers.imaging.sweep import Slice

FORMAT_VERSION = 1
PROFILE = "sweepguide"
MAX_RECORD_BYTES = 256 << 20
REACH = 2048
"""A message may refer to any of this many slices and sweeps before it."""

Fields = dict[str, Any]


def pack(fields: Mapping[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(fields, default=_packable)
    return packed


def unpack(data: bytes) -> Fields:
    return dict(msgpack.unpackb(data, object_hook=_revived))


@contextmanager
def distrusting() -> Iterator[None]:
    """Stored bytes that do not make what they should are bad input."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, msgpack.UnpackException) as error:
        raise InputError("it is damaged; copy it again") from error


def _packable(value: np.ndarray[Any, Any] | np.generic) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return {"dtype": value.dtype.str, "shape": value.shape, "data": value.tobytes()}


def _revived(fields: Fields) -> object:
    if fields.keys() != {"dtype", "shape", "data"}:
        return fields
    # A copy, as kernels are compiled apart for read-only arrays.
    return np.frombuffer(fields["data"], fields["dtype"]).reshape(fields["shape"]).copy()


def case_fields(case: OpenCase) -> Fields:
    return {
        "format_version": FORMAT_VERSION,
        "id": case.id,
        "opened": case.opened.isoformat(),
        "method": case.method,
        "side": case.side,
        "structures": [
            {"name": name, "points_mm": one.points_mm, "triangles": one.triangles}
            for name, one in case.plan.structures.items()
        ],
    }


def case_from(fields: Fields) -> OpenCase:
    if (version := fields["format_version"]) != FORMAT_VERSION:
        raise InputError(
            f"its format is version {version!r}, and this reads {FORMAT_VERSION}; "
            "use the release of sweepguide that wrote it"
        )
    surfaces = {one["name"]: _surface_from(one) for one in fields["structures"]}
    plan = Plan(surfaces.pop(KIDNEY), fields["side"], surfaces.pop(TUMOUR, None), surfaces)
    return OpenCase(fields["id"], plan, fields["method"], datetime.fromisoformat(fields["opened"]))


def _surface_from(fields: Fields) -> Surface:
    surface = Surface(np.asarray(fields["points_mm"]), np.asarray(fields["triangles"]))
    if not np.isfinite(surface.points_mm[surface.triangles]).all():
        raise ValueError("a point is not finite")
    return surface


def slice_fields(one: Slice) -> Fields:
    return {
        "echoes": one.echoes,
        "geometry": one.geometry._asdict(),
        "time_s": one.time_s,
        "timestamp_s": one.timestamp_s,
        "motor_angle_deg": one.motor_angle_deg,
        "volume_index": one.volume_index,
        "transducer_to_reference": one.transducer_to_reference,
    }


def slice_from(fields: Fields) -> Slice:
    fields["geometry"] = ScanGeometry(**fields["geometry"])
    one = Slice(**fields)
    # Kernels index by the geometry and check no bounds.
    if np.shape(one.echoes) != (one.geometry.lines, one.geometry.samples):
        raise ValueError("the echoes do not fit their geometry")
    return one


def result_fields(guidance: Guidance) -> Fields:
    pose = guidance.ct_to_reference
    return guidance.summary() | {
        "ct_to_reference": pose.matrix.tolist() if pose else None,
        "timestamp_s": guidance.timestamp_s,
    }
