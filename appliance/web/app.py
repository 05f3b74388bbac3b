"""Puts the routes together, and turns every refusal into one plain message."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from appliance.service.desk import Desk
from appliance.web.case_routes import add_case_routes
from appliance.web.control_routes import add_control_routes
from appliance.web.draft_routes import Drafts, add_draft_routes
from appliance.web.history import History
from appliance.web.picture_routes import add_picture_routes
from appliance.web.status_routes import add_status_routes
from appliance.web.views import warm_up
from calibration.errors import InputError

STATIC = Path(__file__).with_name("static")


@asynccontextmanager
async def running_app(desk: Desk) -> AsyncIterator[FastAPI]:
    await asyncio.to_thread(warm_up)
    history, drafts = History(desk), Drafts(desk)
    # One thread, so that however many pages are open, guidance keeps a core.
    painter = ThreadPoolExecutor(1, thread_name_prefix="page")
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    add_status_routes(app, desk)
    add_picture_routes(app, desk, history, painter)
    add_control_routes(app, desk)
    add_case_routes(app, desk, history)
    add_draft_routes(app, desk, drafts)
    app.get("/")(_page)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.exception_handler(InputError)(_refuse_input)
    app.exception_handler(RequestValidationError)(_refuse_request)
    watching = asyncio.create_task(history.run())
    try:
        yield app
    finally:
        watching.cancel()
        drafts.discard()
        painter.shutdown(wait=False, cancel_futures=True)
        await asyncio.wait([watching])


async def _page() -> Response:
    return FileResponse(STATIC / "index.html")


async def _refuse_input(_: Request, error: InputError) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


async def _refuse_request(_: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}; correct the request"}, 400)
