"""Opening and closing a case, and what is left of it afterwards."""

import asyncio
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response

from appliance.service.case import CaseSummary
from appliance.service.desk import Desk
from appliance.web.encoding import case_json, summary_json
from appliance.web.history import History
from appliance.web.report import report_html
from appliance.web.uploads import Upload
from drivers.imaging.plan import Side


def add_case_routes(app: FastAPI, desk: Desk, history: History) -> None:
    @app.get("/api/case")
    async def cases() -> Response:
        case, last = desk.case, desk.last_case
        return JSONResponse(
            {"case": case and case_json(case), "last_case": last and summary_json(last)}
        )

    @app.post("/api/case")
    async def open_case(
        request: Request,
        name: str,
        side: Side,
        kidney: str | None = None,
        tumour: str | None = None,
        method: str | None = None,
    ) -> Response:
        upload = Upload(desk.uploads_dir)
        try:
            await upload.receive(name, request)
            with upload.plain_errors():
                case = await desk.open_case(
                    upload.path, side=side, kidney=kidney, tumour=tumour, method=method
                )
        finally:
            upload.discard()
        return JSONResponse(case_json(case))

    @app.delete("/api/case")
    async def close_case(meant: Annotated[str | None, Query(alias="id")] = None) -> Response:
        if desk.case and meant not in (None, desk.case.id):
            raise HTTPException(409, "another case has been opened since; check which one it is")
        return JSONResponse(summary_json(await desk.close_case()))

    def closed(case_id: str) -> CaseSummary:
        if desk.last_case is None or desk.last_case.id != case_id:
            raise HTTPException(404, "only the case that was closed last can be downloaded")
        return desk.last_case

    @app.get("/api/cases/{case_id}/report")
    async def report(case_id: str) -> Response:
        summary = closed(case_id)
        page = await asyncio.to_thread(
            report_html, summary, history.keepsake_of(summary.id), desk.probe
        )
        saving = f'attachment; filename="sweepguide-{summary.id}.html"'
        return HTMLResponse(page, headers={"Content-Disposition": saving})

    @app.get("/api/cases/{case_id}/recording")
    async def recording(case_id: str, part: int | None = None) -> Response:
        summary = closed(case_id)
        parts = dict(enumerate(summary.recordings, 1))
        path = summary.recording if part is None else parts.get(part)
        if path is None or not path.is_file():
            raise HTTPException(404, "this case has no such recording")
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")
