"""Runs the guide on one thread, in order, and its searches on another."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn

from appliance.guidance.guide import Guide, Search
from appliance.guidance.report import Guidance, State
from calibration.arrays import Points
from calibration.errors import InputError
from drivers.igtl.link import wait_for_event
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep

REPORT_PERIOD_S = 0.1
CATCH_UP_LIMIT_S = 0.5
MAX_WAITING_SLICES = 15
"""Half a second. Older ones are shed, to stay current; their sweep still has them."""
FAILED = "guidance failed and has started afresh; see the log"

logger = logging.getLogger(__name__)


class _Kind(Enum):
    SLICE = auto()
    SWEEP = auto()
    CLICKS = auto()
    LOSS = auto()
    OTHER = auto()


_MOST_WAITING = {_Kind.SLICE: MAX_WAITING_SLICES, _Kind.SWEEP: 1, _Kind.CLICKS: 1, _Kind.LOSS: 1}


@dataclass(frozen=True, eq=False)
class _Job:
    kind: _Kind
    work: Callable[[Guide, float], Any]
    answer: asyncio.Future[str | None] | None = None
    """Gets the reason why the work was refused, or None."""


class GuidanceWorker:
    """Called from the event loop only. Nothing here waits for the guide but the `async` methods."""

    def __init__(
        self,
        new_guide: Callable[[], Guide],
        on_report: Callable[[], None],
        on_fault: Callable[[str], None],
    ) -> None:
        self._new_guide, self._on_report, self._on_fault = new_guide, on_report, on_fault
        self._guide = new_guide()
        self._plan: Plan | None = None
        self._latest = Guidance(State.WAITING, "starting")
        self._loss: tuple[_Job, str] | None = None
        self._jobs: deque[_Job] = deque()
        self._has_jobs, self._idle = asyncio.Event(), asyncio.Event()
        self._searches: asyncio.Queue[tuple[Guide, Search]] = asyncio.Queue()

    def guidance(self, now_s: float) -> Guidance:
        """The latest report, hidden if it has expired or the guide has yet to hear of a loss."""
        latest = self._latest.at(now_s)
        if self._loss and latest.state is not State.WAITING:
            return Guidance(State.LOST, self._loss[1], structures_ct=latest.structures_ct)
        return latest

    def offer_slice(self, one: Slice) -> None:
        self._add(_Job(_Kind.SLICE, lambda guide, now_s: guide.offer_slice(one, now_s)))

    def offer_sweep(self, sweep: Sweep, *, whole: bool) -> None:
        def offer(guide: Guide, now_s: float) -> Search | None:
            return guide.offer_sweep(sweep, now_s, whole=whole)

        self._add(_Job(_Kind.SWEEP, offer))

    def set_clicks(self, points_mm: Points) -> None:
        self._add(_Job(_Kind.CLICKS, lambda guide, now_s: guide.set_clicks(points_mm, now_s)))

    def scanner_lost(self, reason: str) -> None:
        job = _Job(_Kind.LOSS, lambda guide, now_s: guide.scanner_lost(reason, now_s))
        self._loss = job, reason
        self._add(job)

    async def command(self, name: str) -> str | None:
        """Why the command was refused, if it was."""
        return await self._ask(lambda guide, now_s: guide.command(name, now_s))

    async def open_case(self, plan: Plan) -> None:
        if refusal := await self._ask(lambda guide, now_s: guide.open_case(plan, now_s)):
            raise InputError(f"the plan cannot be used: {refusal}")
        self._plan = plan

    async def caught_up(self) -> None:
        """Wait, but not for long, until nothing is waiting for the guide."""
        await wait_for_event(self._idle, CATCH_UP_LIMIT_S)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._do_jobs())
            group.create_task(self._do_searches())

    def _add(self, job: _Job) -> None:
        alike = [other for other in self._jobs if other.kind is job.kind]
        if len(alike) == _MOST_WAITING.get(job.kind):
            self._jobs.remove(alike[0])
        self._jobs.append(job)
        self._has_jobs.set()
        self._idle.clear()

    async def _ask(self, work: Callable[[Guide, float], Any]) -> str | None:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._add(_Job(_Kind.OTHER, work, answer))
        return await answer

    async def _next_job(self) -> _Job:
        if not self._jobs:
            self._has_jobs.clear()
            self._idle.set()
            await wait_for_event(self._has_jobs, REPORT_PERIOD_S)
        return self._jobs.popleft() if self._jobs else _Job(_Kind.OTHER, lambda *_: None)

    async def _do_jobs(self) -> NoReturn:
        thread = ThreadPoolExecutor(1, thread_name_prefix="guidance")
        try:
            while True:
                job = await self._next_job()
                if not (job.answer and job.answer.cancelled()):
                    await self._do(job, thread)
                self._on_report()
        finally:
            thread.shutdown(wait=False)

    async def _do(self, job: _Job, thread: ThreadPoolExecutor) -> None:
        guide = self._guide

        def work() -> tuple[Any, Guidance]:
            return job.work(guide, time.monotonic()), guide.report(time.monotonic())

        try:
            result, self._latest = await asyncio.wrap_future(thread.submit(work))
        except Exception as error:
            logger.exception("guidance failed")
            self._start_afresh()
            result = str(error) if isinstance(error, InputError) else FAILED
        else:
            if job.kind is _Kind.SWEEP and result:
                self._searches.put_nowait((guide, result))
        if job.answer and not job.answer.done():
            job.answer.set_result(result)
        if self._loss and self._loss[0] is job:
            self._loss = None

    async def _do_searches(self) -> NoReturn:
        while True:
            await self._search(*await self._searches.get())

    async def _search(self, asker: Guide, search: Search) -> None:
        try:
            outcome = await asyncio.to_thread(search)
        except Exception:
            logger.exception("a search failed")
            self._start_afresh()
            return

        def apply(guide: Guide, now_s: float) -> None:
            if guide is asker:
                guide.apply_search(outcome, now_s)

        self._add(_Job(_Kind.OTHER, apply))

    def _start_afresh(self) -> None:
        """After an error nothing that the guide holds can be trusted, so it is replaced."""
        self._guide = self._new_guide()
        self._latest = Guidance(State.LOST, FAILED, structures_ct=self._latest.structures_ct)
        self._on_fault(FAILED)
        if plan := self._plan:
            self._add(_Job(_Kind.OTHER, lambda guide, now_s: guide.open_case(plan, now_s)))
