"""All that an operator can see and do, for the consoles and the page alike."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from appliance.guidance.guide import NO_CASE, Guide
from appliance.guidance.kidney.methods import check_method
from appliance.guidance.report import Guidance, State
from appliance.service.archive import Archive
from appliance.service.calls import Call, Step, take_step
from appliance.service.case import CaseSummary, Diary, OpenCase
from appliance.service.config import Config
from appliance.service.disk import private_folder
from appliance.service.metrics import Metrics
from appliance.service.notices import Notices, with_alarms
from appliance.service.recording.recorder import Recorder
from appliance.service.worker import GuidanceWorker
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.console import clicks_refusal
from drivers.files.access import naming
from drivers.files.plan import read_plan
from drivers.imaging.plan import Plan, Side
from drivers.imaging.sweep import Slice, Sweep

COMMAND_LIMIT_S = 4.0
"""3D Slicer waits five seconds for a reply."""
NO_CLICKS: Points = np.empty((0, 3))

logger = logging.getLogger(__name__)


class Desk:
    """Called on the service's event loop only."""

    def __init__(
        self,
        config: Config,
        probe: Probe,
        *,
        on_change: Callable[[], None],
        on_new_patient: Callable[[], None],
        input_faults: Callable[[], list[str | None]],
    ) -> None:
        self.probe = probe
        self.case: OpenCase | None = None
        self.last_case: CaseSummary | None = None
        self.clicks = NO_CLICKS
        """In Reference."""
        self.latest_slice: Slice | None = None
        self.latest_sweep: Sweep | None = None
        self.metrics = Metrics()
        self._config, self._input_faults = config, input_faults
        self._on_change, self._on_new_patient = on_change, on_new_patient
        self._notices = Notices()
        self._diary: Diary | None = None
        self._changing = asyncio.Lock()
        self._archive = Archive(config, probe)
        self.worker = GuidanceWorker(self._new_guide, self._take_step, self._note_fresh_start)

    @property
    def swept_by(self) -> Literal["motor", "hand"] | None:
        """None if the scanner gives nothing in which the kidney can be sought."""
        if self._config.scanner.volumes:
            return None
        if self.probe.motor:
            return "motor"
        return "hand" if self._config.tracker else None

    @property
    def recorder(self) -> Recorder | None:
        return self._archive.recorder

    @property
    def uploads_dir(self) -> Path:
        """A private folder for plans on their way in. Delete each once it has been read."""
        with naming(self._archive.uploads_dir):
            return private_folder(self._archive.uploads_dir)

    def guidance(self, now_s: float | None = None) -> Guidance:
        """Aged to now, with faults of the input in its reason."""
        guidance = self.worker.guidance(time.monotonic() if now_s is None else now_s)
        return replace(guidance, reason=with_alarms(guidance.reason, self.alarms()))

    def input_faults(self) -> list[str]:
        """The alarms that keep pictures from guidance."""
        return list(filter(None, self._input_faults()))

    def alarms(self) -> list[str]:
        """Technical faults that stand, or have only just passed."""
        standing = filter(None, [*self.input_faults(), self._archive.alarm])
        return [*standing, *self._notices.shown(time.monotonic())]

    def metrics_text(self) -> bytes:
        self.metrics.case_open.set(self.case is not None)
        self.metrics.recording.set(self._archive.recorder is not None)
        with suppress(OSError):
            self.metrics.disk_free.set(shutil.disk_usage(self._config.state_dir).free)
        self.metrics.alarms.set(len(self.alarms()))
        return self.metrics.text(self.guidance())

    async def start(self, warm_up: Callable[[], Awaitable[None]], plan: Plan | None) -> None:
        """Warm up, then open `plan`, or else resume a case that a crash cut short."""
        store = self._archive.store
        async with self._changing:
            self._archive.claim()
            if plan:
                store.forget()
            await warm_up()
            if case := await asyncio.to_thread(store.resumable):
                await self._resume(case)
        if plan:
            await self.open_plan(plan)

    async def stop(self, *, crashed: bool) -> None:
        """Close the recording. Only a crash leaves the case to be resumed."""
        if not crashed:
            await self._end_case()
        await self._archive.finish(resumable=crashed)
        self._archive.store.release()

    async def open_case(
        self,
        path: Path,
        *,
        side: Side,
        kidney: str | None = None,
        tumour: str | None = None,
        method: str | None = None,
    ) -> OpenCase:
        """Close any case and open this one. An InputError leaves the open case as it was."""
        plan = await asyncio.to_thread(read_plan, path, side=side, kidney=kidney, tumour=tumour)
        with naming(path):
            return await self.open_plan(plan, method)

    async def open_plan(self, plan: Plan, method: str | None = None) -> OpenCase:
        case = OpenCase.new(plan, check_method(method or self._config.registration.method))
        async with self._changing:
            case = await self._begin_case(case)
            await asyncio.to_thread(self._archive.store.keep, case)
        return case

    async def close_case(self) -> CaseSummary:
        """Empty every surface. An InputError if no case is open."""
        async with self._changing:
            if summary := await self._end_case():
                return summary
        raise InputError(f"{NO_CASE}, so there is none to close")

    async def command(self, name: str) -> str | None:
        """Why the command was refused, if it was."""
        try:
            async with asyncio.timeout(COMMAND_LIMIT_S):
                refusal = await self.worker.ask(Call("command", name))
        except TimeoutError:
            refusal = "the appliance is busy; try again"
        if name == "reacquire" and not refusal:
            self.clicks = NO_CLICKS
        self._note_action(name, refusal)
        return refusal

    def set_clicks(self, points_reference_mm: Points) -> None:
        """Replace the list of clicks on the kidney's edge."""
        points_mm = np.asarray(points_reference_mm, float).reshape(-1, 3)
        if refusal := clicks_refusal(points_mm):
            raise InputError(refusal)
        if self.case and not np.array_equal(points_mm, self.clicks):
            self.clicks = points_mm
            self.worker.tell(Call("set_clicks", points_mm))
            self._note_action(f"{len(points_mm)} clicks")

    async def set_method(self, name: str) -> None:
        """Register the open case with another method. An InputError if that cannot be."""
        name = check_method(name)
        async with self._changing:
            if self.case is None:
                raise InputError(f"{NO_CASE}; open one, then choose its method")
            if refusal := await self.worker.ask(Call("set_method", name)):
                raise InputError(refusal)
            self.case = replace(self.case, method=name)
            self._note_action(f"method {name}")
            await asyncio.to_thread(self._archive.store.amend, self.case)

    def note(self, fault: str) -> None:
        self.metrics.faults.inc()
        self._notices.add(fault, time.monotonic())

    def input_lost(self, reason: str) -> None:
        """The scanner is silent or closed, or the tracker no longer sees the probe."""
        self.worker.scanner_lost(reason)
        self._on_change()

    def _note_fresh_start(self, fault: str) -> None:
        """The new guide has no clicks: their sweeps are gone, and they may have been the cause."""
        self.clicks = NO_CLICKS
        self.note(fault)

    def _new_guide(self, case: OpenCase | None = None) -> Guide:
        case = case or self.case
        method = case.method if case else self._config.registration.method
        return Guide(self.probe.motor, method=method, instrument=self._config.instrument)

    async def _resume(self, case: OpenCase) -> None:
        """It is not kept anew, or a service that crashed in a loop would keep it for ever."""
        try:
            await self._begin_case(case, resumed=True)
        except InputError as error:
            logger.warning("the last case is not resumed: %s", error)
            self._archive.store.forget()
        else:
            self.worker.tell(Call("idle_since", time.monotonic() - self._archive.store.idle_s()))
            self._note_action("resumed after a crash")

    async def _begin_case(self, case: OpenCase, *, resumed: bool = False) -> OpenCase:
        guide, opening = self._new_guide(case), Call("open_case", case.plan)
        step = await asyncio.to_thread(take_step, guide, opening, time.monotonic())
        await self._end_case()
        self._forget_pictures()
        self.case = self._archive.start_recording(case)
        self._diary = Diary(case, time.monotonic(), resumed=resumed)
        self.worker.change_case(guide, case.plan, step.guidance)
        self._take_step(step)
        logger.info("case %s is open", case.id)
        return self.case

    async def _end_case(self) -> CaseSummary | None:
        case, diary, now_s = self.case, self._diary, time.monotonic()
        if not (case and diary):
            return None
        diary.note(self.worker.guidance(now_s), now_s)
        logger.info("case %s is closed", case.id)
        self.case = self.last_case = self._diary = None
        self.clicks = NO_CLICKS
        guide = self._new_guide()
        self.worker.change_case(guide, None, guide.report(now_s))
        self._forget_pictures()
        self._on_change()
        fault = await self._archive.finish(resumable=False)
        self.last_case = diary.summary(case, self._archive.recordings_of(case), fault)
        return self.last_case

    def _forget_pictures(self) -> None:
        self.latest_slice = self.latest_sweep = None
        self._on_new_patient()

    def _note_action(self, name: str, refusal: str | None = None) -> None:
        if self._diary:
            self._diary.note_action(name, refusal)
        if recorder := self._archive.recorder:
            recorder.note_action(name, refusal)
        if name == "reacquire" and not refusal:
            self._archive.note_activity()

    def _take_step(self, step: Step) -> None:
        self._on_change()
        now_s = time.monotonic()
        if self._diary:
            self._diary.note(step.guidance, now_s)
        if recorder := self._archive.recorder:
            recorder.note_step(step)
        if step.guidance.state is State.TRACKING:
            self._archive.note_activity()
        if isinstance(step.call.subject, Slice):
            self.metrics.latency.observe(now_s - step.call.subject.time_s)
