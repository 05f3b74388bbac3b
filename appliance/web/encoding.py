"""The JSON forms of cases, meshes and arrays."""

from base64 import b64encode
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from appliance.service.case import CaseSummary, OpenCase
from drivers.imaging.plan import Surface


def packed(values: ArrayLike, dtype: str = "<f4") -> str:
    """Base 64, since writing numbers as text would hold the GIL for milliseconds."""
    return b64encode(np.asarray(values, dtype).tobytes()).decode()


def meshes_json(surfaces: Mapping[str, Surface]) -> list[dict[str, object]]:
    return [
        {
            "name": name,
            "volume_ml": surface.volume_ml,
            "points_mm": packed(surface.points_mm),
            "triangles": packed(surface.triangles, "<u4"),
        }
        for name, surface in surfaces.items()
    ]


def case_json(case: OpenCase) -> dict[str, object]:
    return {**_either_json(case), "structures": list(case.plan.structures)}


def summary_json(summary: CaseSummary) -> dict[str, object]:
    return {
        **_either_json(summary),
        "closed": summary.closed.isoformat(),
        "recordings": [path.name for path in summary.recordings],
        "recording_fault": summary.recording_fault,
        "seconds_in_state": summary.seconds_in_state,
        "least_tumour_distance_mm": summary.least_tumour_distance_mm,
    }


def _either_json(case: OpenCase | CaseSummary) -> dict[str, object]:
    return {
        "id": case.id,
        "side": case.side,
        "method": case.method,
        "opened": case.opened.isoformat(),
        "recording": case.recording and case.recording.name,
    }
