"""The page's pictures and meshes. The loop only picks what to draw; a thread draws it."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Annotated

import numpy as np
from fastapi import FastAPI, Query
from fastapi.responses import JSONResponse, Response

from appliance.guidance.report import Guidance
from appliance.service.desk import Desk
from appliance.web.encoding import meshes_json, packed
from appliance.web.history import History, Noted, as_swept
from appliance.web.views import View, cross_views, fan_mm, live_view, rod_of, slice_view
from calibration.arrays import Floats
from calibration.probe import MAX_DEPTH_MM, Probe
from calibration.transforms import apply
from drivers.imaging.sweep import Slice, Sweep

Millimetres = Annotated[float | None, Query(ge=-MAX_DEPTH_MM, le=MAX_DEPTH_MM)]
Part = Annotated[float | None, Query(ge=0, le=1)]


def add_picture_routes(app: FastAPI, desk: Desk, history: History, painter: Executor) -> None:
    async def painted(work: Callable[[], object]) -> Response:
        return await asyncio.wrap_future(painter.submit(lambda: JSONResponse(work())))

    # Each route draws in the lull after a pose, so as not to compete with guidance for the GIL.
    @app.get("/api/page/live")
    async def live() -> Response:
        await desk.worker.caught_up()
        one, guidance = desk.latest_slice, desk.guidance()
        return await painted(lambda: one and _live_json(one, guidance, desk.probe))

    @app.get("/api/page/sweep")
    async def swept(
        part: Part = None, x_mm: Millimetres = None, depth_mm: Millimetres = None
    ) -> Response:
        await desk.worker.caught_up()
        sweep, guidance, poses = desk.latest_sweep, desk.guidance(), history.poses()
        return await painted(
            lambda: sweep and _sweep_json(sweep, guidance, poses, part, x_mm, depth_mm)
        )

    @app.get("/api/page/model")
    async def model() -> Response:
        await desk.worker.caught_up()
        guidance = desk.guidance()
        return await painted(lambda: _model_json(guidance))


def _live_json(one: Slice, guidance: Guidance, probe: Probe) -> dict[str, object]:
    view = live_view(one, probe)
    return {**_view_json(view, view.outlines_now(guidance)), **_slice_json(one)}


def _sweep_json(
    sweep: Sweep,
    guidance: Guidance,
    poses: Sequence[Noted],
    part: float | None,
    x_mm: float | None,
    depth_mm: float | None,
) -> dict[str, object]:
    """Two reslices and, `part` of the way through the sweep, a slice."""
    depth_mm = sweep.geometry.depth_mm / 2 if depth_mm is None else depth_mm
    views, extras = cross_views(sweep, x_mm or 0.0, depth_mm), {}
    if part is not None:
        index = round(part * (len(sweep.slices) - 1))
        views["slice"], extras["slice"] = slice_view(sweep, index), _slice_json(sweep.slices[index])
    shown = guidance.structures_ct if guidance.ct_to_reference and poses else {}
    surfaces = {name: as_swept(surface, sweep, poses) for name, surface in shown.items()}
    surfaces |= rod_of(guidance)
    drawn = {}
    for name, view in views.items():
        crossings = view.outlines({key: one.sheet for key, one in views.items() if key != name})
        drawn[name] = {
            **_view_json(view, view.outlines(surfaces)),
            **extras.get(name, {}),
            "crossings": packed(np.concatenate(list(crossings.values()))),
        }
    ends = sweep.planes_to_reference[[0, -1]]
    return {
        "views": drawn,
        "planes": np.linalg.inv(sweep.planes_to_reference)[:, 2].tolist(),
        "reference_to_probe": np.linalg.inv(sweep.transducer_to_reference).tolist(),
        "ends_mm": [apply(plane, fan_mm(sweep.geometry)).tolist() for plane in ends],
    }


def _view_json(view: View, outlines: Mapping[str, Floats]) -> dict[str, object]:
    return {
        "jpeg": b64encode(view.jpeg()).decode(),
        "pixel_to_reference": view.pixel_to_reference.tolist(),
        "face_mm": view.face_mm.tolist(),
        "outlines": [{"name": name, "ends": packed(ends)} for name, ends in outlines.items()],
    }


def _slice_json(one: Slice) -> dict[str, object]:
    return {
        "time_s": one.time_s,
        "angle_deg": one.motor_angle_deg,
        "fan_mm": apply(one.plane_to_reference, fan_mm(one.geometry)).round(2).tolist(),
    }


def _model_json(guidance: Guidance) -> dict[str, object]:
    """In Ct, so that the page can follow the pose without fetching the meshes again."""
    support = guidance.support
    return {
        "meshes": meshes_json(guidance.structures_ct),
        "support": None if support is None else packed(support),
    }
