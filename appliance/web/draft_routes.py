"""A plan that has been uploaded to be looked at, and is not yet a case."""

import asyncio
import secrets

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response

from appliance.service.desk import Desk
from appliance.web.encoding import case_json, meshes_json
from appliance.web.uploads import Upload
from drivers.files.access import naming
from drivers.files.structures import read_structures
from drivers.imaging.plan import Plan, Side
from drivers.imaging.selection import choose_plan
from drivers.imaging.structures import Structure

DRAFT_LIFE_S = 15 * 60.0
"""A forgotten upload must not be there for the next patient."""
MAX_DRAWN = 8
"""An atlas has a hundred structures. All are listed, but meshing them would take minutes."""


class Draft:
    def __init__(self, upload: Upload) -> None:
        self.id, self.upload = secrets.token_hex(8), upload
        self._structures: list[Structure] = []

    def survey(self) -> dict[str, object]:
        with self.upload.plain_errors():
            self._structures = read_structures(self.upload.path)
            likeliest = sorted(
                self._structures, key=lambda one: not (one.is_renal or one.is_tumour)
            )
            with naming(self.upload.path):
                drawn = {one.title: one.mesh or one.surface for one in likeliest[:MAX_DRAWN]}
        return {"names": [one.title for one in self._structures], "meshes": meshes_json(drawn)}

    def plan(self, side: Side, kidney: str | None, tumour: str | None) -> Plan:
        with self.upload.plain_errors():
            structures = self._structures or read_structures(self.upload.path)
            with naming(self.upload.path):
                return choose_plan(structures, side=side, kidney=kidney, tumour=tumour)


class Drafts:
    """There is one at a time."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._draft: Draft | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def start(self) -> Draft:
        self.discard()
        self._draft = Draft(Upload(self._desk.uploads_dir))
        self._expiry = asyncio.get_running_loop().call_later(DRAFT_LIFE_S, self.discard)
        return self._draft

    def find(self, draft_id: str) -> Draft:
        if self._draft is None or self._draft.id != draft_id:
            raise HTTPException(404, "this upload has expired or been replaced; choose it again")
        return self._draft

    def discard(self, draft_id: str | None = None) -> None:
        if self._draft and self._expiry and draft_id in (None, self._draft.id):
            self._draft.upload.discard()
            self._expiry.cancel()
            self._draft = None


def add_draft_routes(app: FastAPI, desk: Desk, drafts: Drafts) -> None:
    @app.post("/api/page/drafts")
    async def start() -> Response:
        return JSONResponse({"id": drafts.start().id})

    @app.put("/api/page/drafts/{draft_id}/file", status_code=204)
    async def add_file(draft_id: str, name: str, request: Request) -> None:
        await drafts.find(draft_id).upload.receive(name, request)

    @app.get("/api/page/drafts/{draft_id}")
    async def survey(draft_id: str) -> Response:
        draft = drafts.find(draft_id)
        return await asyncio.to_thread(lambda: JSONResponse(draft.survey()))

    @app.get("/api/page/drafts/{draft_id}/plan")
    async def preview(
        draft_id: str, side: Side, kidney: str | None = None, tumour: str | None = None
    ) -> Response:
        plan = await asyncio.to_thread(drafts.find(draft_id).plan, side, kidney, tumour)
        return await asyncio.to_thread(lambda: JSONResponse(meshes_json(plan.structures)))

    @app.post("/api/page/drafts/{draft_id}/case")
    async def open_case(
        draft_id: str, side: Side, kidney: str | None = None, tumour: str | None = None
    ) -> Response:
        plan = await asyncio.to_thread(drafts.find(draft_id).plan, side, kidney, tumour)
        case = await desk.open_plan(plan)
        drafts.discard(draft_id)
        return JSONResponse(case_json(case))

    @app.delete("/api/page/drafts/{draft_id}", status_code=204)
    async def discard(draft_id: str) -> None:
        drafts.discard(draft_id)
