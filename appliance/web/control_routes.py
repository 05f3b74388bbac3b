"""What an operator does during a case."""

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from pydantic import TypeAdapter, ValidationError

from appliance.service.desk import Desk
from calibration.errors import InputError

MAX_CLICKS_BYTES = 100_000
_CLICKS = TypeAdapter(list[tuple[float, float, float]])


def add_control_routes(app: FastAPI, desk: Desk) -> None:
    @app.post("/api/commands/{name}", status_code=204)
    async def command(name: str) -> None:
        if refusal := await desk.command(name):
            raise HTTPException(409, refusal)

    @app.put("/api/method", status_code=204)
    async def method(name: str) -> None:
        await desk.set_method(name)

    @app.put("/api/clicks", status_code=204)
    async def clicks(request: Request) -> None:
        if not 0 < int(request.headers.get("content-length", 0)) <= MAX_CLICKS_BYTES or (
            "transfer-encoding" in request.headers
        ):
            raise HTTPException(413, f"send 1 to {MAX_CLICKS_BYTES} bytes, with a Content-Length")
        try:
            points_mm = _CLICKS.validate_json(await request.body())
        except ValidationError as error:
            raise InputError("these are not clicks; send a JSON list of [x, y, z]") from error
        if desk.case is None:
            raise HTTPException(409, "no case is open; open one, then mark its kidney")
        desk.set_clicks(np.array(points_mm))
