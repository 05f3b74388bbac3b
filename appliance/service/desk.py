"""All that an operator can see and do, for the consoles and the page alike."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from appliance.guidance.guide import NO_CASE, Guide
from appliance.guidance.instrument.greys import grey_voxels
from appliance.guidance.kidney.methods import check_method
from appliance.guidance.report import Guidance, State
from appliance.service.archive import Archive
from appliance.service.calls import Call, Step, take_step
from appliance.service.case import CaseSummary, Diary, OpenCase
from appliance.service.config import Config
from appliance.service.metrics import Metrics
from appliance.service.notices import Notices
from appliance.service.worker import GuidanceWorker
from calibration.arrays import Points
from calibration.errors import InputError
from calibration.probe import Probe
from drivers.console import MAX_CLICKS
from drivers.files.access import naming
from drivers.files.plan import read_plan
from drivers.igtl.framing import Packet
from drivers.imaging.plan import Plan, Side
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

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
        on_change: Callable[[], None] = lambda: None,
        standing_faults: Callable[[], list[str | None]] = list,
    ) -> None:
        self.probe = probe
        self.case: OpenCase | None = None
        self.last_case: CaseSummary | None = None
        self.clicks = NO_CLICKS
        """In Reference."""
        self.latest_slice: Slice | None = None
        self.latest_sweep: Sweep | None = None
        self.metrics = Metrics()
        self._config, self._on_change, self._standing_faults = config, on_change, standing_faults
        self._notices = Notices()
        self._diary: Diary | None = None
        self._changing = asyncio.Lock()
        self._archive = Archive(config, probe)
        self.worker = GuidanceWorker(self._new_guide, self._take_step, self.note)

    @property
    def uploads_dir(self) -> Path:
        """A private folder for plans on their way in. Delete each once it has been read."""
        folder = self._config.state_dir / "uploads"
        with naming(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def guidance(self, now_s: float | None = None) -> Guidance:
        """Aged to now, with faults of the input in its reason."""
        guidance = self.worker.guidance(time.monotonic() if now_s is None else now_s)
        reasons = dict.fromkeys(filter(None, [guidance.reason, *self.alarms()]))
        return replace(guidance, reason="; ".join(reasons))

    def alarms(self) -> list[str]:
        """Technical faults that stand, or have only just passed."""
        standing = filter(None, [*self._standing_faults(), self._archive.alarm])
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
            store.claim()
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
        await self._archive.stop_recording()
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
        if len(points_mm) > MAX_CLICKS or not np.isfinite(points_mm).all():
            raise InputError(f"give at most {MAX_CLICKS} clicks, each a finite point")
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
            await asyncio.to_thread(self._archive.store.keep, self.case)

    def note(self, fault: str) -> None:
        self.metrics.faults.inc()
        self._notices.add(fault, time.monotonic())

    def offer_slice(self, one: Slice) -> None:
        self.latest_slice = one
        self.metrics.slices.inc()
        if recorder := self._archive.recorder:
            recorder.note_picture(one)
        if self.probe.motor or self._config.tracker:
            shed = self.worker.shed_slices
            self.worker.offer_slice(one)
            self.metrics.shed.inc(self.worker.shed_slices - shed)

    def offer_sweep(self, sweep: Sweep, *, whole: bool) -> None:
        self.latest_sweep = sweep
        self.metrics.sweeps.inc()
        if whole:
            self.latest_slice = sweep.slices[len(sweep.slices) // 2]
        if recorder := self._archive.recorder:
            recorder.note_picture(sweep)
        self.worker.offer_sweep(sweep, whole=whole)

    def offer_volume(self, volume: Volume) -> None:
        self.metrics.sweeps.inc()
        if self._config.instrument is None:
            return
        try:
            self.worker.tell(Call("offer_volume", Volume(grey_voxels(volume), volume.ijk_to_ras)))
        except InputError as error:
            self.note(reason := f"the scanner's volume cannot be used: {error}")
            self.input_lost(reason)

    def offer_raw(self, image: Packet) -> None:
        if self._config.recording.raw and (recorder := self._archive.recorder):
            recorder.note_raw(image)

    def input_lost(self, reason: str) -> None:
        """The scanner is silent or closed, or the tracker no longer sees the probe."""
        self.worker.scanner_lost(reason)
        self._on_change()

    def _new_guide(self, case: OpenCase | None = None) -> Guide:
        case = case or self.case
        method = case.method if case else self._config.registration.method
        return Guide(self.probe.motor, method=method, instrument=self._config.instrument)

    async def _resume(self, case: OpenCase) -> None:
        """It is not kept anew, or a service that crashed in a loop would keep it for ever."""
        try:
            await self._begin_case(case)
        except InputError as error:
            logger.warning("the last case is not resumed: %s", error)
            self._archive.store.forget()
        else:
            self._note_action("resumed after a crash")

    async def _begin_case(self, case: OpenCase) -> OpenCase:
        guide, opening = self._new_guide(case), Call("open_case", case.plan)
        step = await asyncio.to_thread(take_step, guide, opening, time.monotonic())
        await self._end_case()
        self.case = self._archive.start_recording(case)
        self._diary = Diary(case, time.monotonic())
        self.worker.change_case(guide, case.plan, step.guidance)
        self._take_step(step)
        logger.info("case %s is open", case.id)
        return self.case

    async def _end_case(self) -> CaseSummary | None:
        if not (self.case and self._diary):
            return None
        now_s = time.monotonic()
        self._diary.note(self.worker.guidance(now_s), now_s)
        self.last_case = self._diary.summary(self.case)
        logger.info("case %s is closed", self.case.id)
        self.case = self._diary = self.latest_slice = self.latest_sweep = None
        self.clicks = NO_CLICKS
        guide = self._new_guide()
        self.worker.change_case(guide, None, guide.report(now_s))
        self._on_change()
        await self._archive.stop_recording()
        await asyncio.to_thread(self._archive.store.forget)
        return self.last_case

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
