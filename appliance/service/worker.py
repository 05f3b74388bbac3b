"""Runs the guide on one thread, in order, and its searches on another."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NoReturn

from appliance.guidance.guide import Guide, Search
from appliance.guidance.report import Guidance, State
from appliance.service.calls import TICK, Call, Step, take_step
from appliance.service.memory import return_freed_memory
from calibration.errors import InputError
from drivers.igtl.link import wait_for_event
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep

REPORT_PERIOD_S = 0.1
CATCH_UP_LIMIT_S = 0.5
LONGEST_SEARCH_S = 180.0
"""Well beyond the slowest method."""
MAX_WAITING_SLICES = 15
"""Half a second. Older ones are shed, to stay current; their sweep still has them."""
FAILED = "guidance failed and has started afresh; see the log"
MIN_SLEEP_S = 1.0
SLEPT = "the computer has been asleep"
CASE_CHANGED = "the case has changed"

logger = logging.getLogger(__name__)

_MOST_WAITING = {
    "offer_slice": MAX_WAITING_SLICES,
    "offer_sweep": 1,
    "offer_volume": 1,
    "set_clicks": 1,
    "scanner_lost": 1,
}


@dataclass(frozen=True, eq=False)
class _Job:
    call: Call
    answer: asyncio.Future[str | None] | None = None
    """Gets the reason why the call was refused, or None."""

    def reply(self, refusal: str | None) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_result(refusal)


def slept_s() -> float:
    """How long the computer has been suspended since it started."""
    with_sleep = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
    return time.clock_gettime(with_sleep) - time.monotonic()


class GuidanceWorker:
    """Called from the event loop only. Nothing here waits for the guide but the `async` methods."""

    def __init__(
        self,
        new_guide: Callable[[], Guide],
        on_step: Callable[[Step], None],
        on_fault: Callable[[str], None],
    ) -> None:
        self._new_guide, self._on_step, self._on_fault = new_guide, on_step, on_fault
        self._guide = new_guide()
        self._plan: Plan | None = None
        self._latest = replace(self._guide.report(time.monotonic()), reason="starting")
        self._loss: Call | None = None
        self._jobs: deque[_Job] = deque()
        self._has_jobs, self._idle = asyncio.Event(), asyncio.Event()
        self._searches: asyncio.Queue[tuple[Guide, Search]] = asyncio.Queue()
        self._stepped_s = time.monotonic()
        self._search_due_s = math.inf
        self._slept_s = slept_s()
        self.shed_slices = 0

    def stalled(self, limit_s: float) -> bool:
        """Whether a call has taken this long, or a search will never end."""
        return time.monotonic() > min(
            self._stepped_s + REPORT_PERIOD_S + limit_s, self._search_due_s
        )

    def guidance(self, now_s: float) -> Guidance:
        """The latest report, hidden if it has expired or the guide has yet to hear of a loss."""
        latest = self._latest.at(now_s)
        if self._loss and latest.state is not State.WAITING:
            return latest.lost(self._loss.subject)
        return latest

    def offer_slice(self, one: Slice) -> None:
        self.tell(Call("offer_slice", one))

    def offer_sweep(self, sweep: Sweep, *, whole: bool) -> None:
        self.tell(Call("offer_sweep", sweep, {"whole": whole}))

    def scanner_lost(self, reason: str) -> None:
        self._loss = Call("scanner_lost", reason)
        self.tell(self._loss)

    def tell(self, call: Call) -> None:
        self._add(_Job(call))

    async def ask(self, call: Call) -> str | None:
        """Why the call was refused, if it was."""
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._add(_Job(call, answer))
        return await answer

    def change_case(self, guide: Guide, plan: Plan | None, report: Guidance) -> None:
        """Take a guide that has just been given `plan`. Nothing of the last case reaches it."""
        self._guide, self._plan, self._latest, self._loss = guide, plan, report, None
        while self._jobs:
            self._jobs.pop().reply(CASE_CHANGED)

    async def caught_up(self) -> None:
        """Wait, but not for long, until nothing is waiting for the guide."""
        await wait_for_event(self._idle, CATCH_UP_LIMIT_S)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._do_jobs())
            group.create_task(self._do_searches())

    def _add(self, job: _Job) -> None:
        name = job.call.name
        alike = [other for other in self._jobs if other.call.name == name]
        if len(alike) >= _MOST_WAITING.get(name, math.inf):
            self._jobs.remove(alike[0])
            self.shed_slices += name == "offer_slice"
        self._jobs.append(job)
        self._has_jobs.set()
        self._idle.clear()

    async def _next_job(self) -> _Job:
        if not self._jobs:
            self._has_jobs.clear()
            self._idle.set()
            await wait_for_event(self._has_jobs, REPORT_PERIOD_S)
        self._allow_for_sleep()
        return self._jobs.popleft() if self._jobs else _Job(Call(TICK))

    def _allow_for_sleep(self) -> None:
        """The guide's clock stops while the computer sleeps, perhaps until the next patient."""
        before_s, self._slept_s = self._slept_s, slept_s()
        if (missed_s := self._slept_s - before_s) > MIN_SLEEP_S:
            self._jobs.appendleft(_Job(Call("idle_since", self._guide.tracked_s - missed_s)))
            self._jobs.appendleft(_Job(Call("scanner_lost", SLEPT)))

    async def _do_jobs(self) -> NoReturn:
        thread = ThreadPoolExecutor(1, thread_name_prefix="guidance")
        self._stepped_s = time.monotonic()
        try:
            while True:
                job = await self._next_job()
                if not (job.answer and job.answer.cancelled()):
                    job.reply(await self._do(job.call, thread))
                self._stepped_s = time.monotonic()
        finally:
            thread.shutdown(wait=False)

    async def _do(self, call: Call, thread: ThreadPoolExecutor) -> str | None:
        guide = self._guide
        try:
            taking = thread.submit(lambda: take_step(guide, call, time.monotonic()))
            step = await asyncio.wrap_future(taking)
        except Exception as error:
            logger.exception("guidance failed")
            self._start_afresh(guide)
            return str(error) if isinstance(error, InputError) else FAILED
        finally:
            if self._loss is call:
                self._loss = None
        if guide is not self._guide:
            return CASE_CHANGED
        self._latest = step.guidance
        if call.name == "offer_sweep" and step.answer:
            self._searches.put_nowait((guide, step.answer))
        self._on_step(step)
        return step.answer if isinstance(step.answer, str) else None

    async def _do_searches(self) -> NoReturn:
        while True:
            await self._search(*await self._searches.get())
            await asyncio.to_thread(return_freed_memory)

    async def _search(self, asker: Guide, search: Search) -> None:
        self._search_due_s = time.monotonic() + LONGEST_SEARCH_S
        try:
            finding = await asyncio.to_thread(search)
        except Exception:
            logger.exception("a search failed")
            self._start_afresh(asker)
        else:
            if asker is self._guide:
                self.tell(Call("apply_search", finding))
        finally:
            self._search_due_s = math.inf

    def _start_afresh(self, failed: Guide) -> None:
        """After an error nothing that the guide holds can be trusted, so it is replaced."""
        if failed is not self._guide:
            return
        guide = self._new_guide()
        self.change_case(guide, self._plan, guide.report(time.monotonic()).lost(FAILED))
        self._on_fault(FAILED)
        if self._plan:
            self.tell(Call("open_case", self._plan))
            self.tell(Call("idle_since", failed.tracked_s))
