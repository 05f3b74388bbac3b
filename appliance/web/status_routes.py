"""What the appliance is doing now."""

import time

from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST

from appliance.guidance.kidney.methods import METHODS
from appliance.service.desk import Desk
from appliance.service.notices import without_alarms
from appliance.web.encoding import case_json, meshes_json, summary_json
from appliance.web.views import rod_of


def add_status_routes(app: FastAPI, desk: Desk) -> None:
    @app.get("/api/status")
    async def status() -> Response:
        return JSONResponse(desk.guidance().summary())

    @app.get("/api/alarms")
    async def alarms() -> Response:
        return JSONResponse(desk.alarms())

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(desk.metrics_text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/api/page/panel")
    async def panel() -> Response:
        return JSONResponse(_panel(desk))


def _panel(desk: Desk) -> dict[str, object]:
    """All that the page shows but its pictures, as of one moment."""
    guidance, alarms, now_s = desk.guidance(), desk.alarms(), time.monotonic()
    pose, one, sweep = guidance.ct_to_reference, desk.latest_slice, desk.latest_sweep
    return {
        **guidance.summary(),
        "reason": without_alarms(guidance.reason, alarms),
        "alarms": alarms,
        "input_is_faulty": bool(desk.input_faults()),
        "swept_by": desk.swept_by,
        "case": desk.case and case_json(desk.case),
        "last_case": desk.last_case and summary_json(desk.last_case),
        "methods": METHODS,
        "clicks_mm": desk.clicks.tolist(),
        "ct_to_reference": pose and pose.matrix.tolist(),
        "rod": next(iter(meshes_json(rod_of(guidance))), None),
        "slice_age_s": one and now_s - one.time_s,
        "sweep_age_s": sweep and now_s - sweep.newest.time_s,
        "sweep_s": sweep and sweep.newest.time_s,
    }
