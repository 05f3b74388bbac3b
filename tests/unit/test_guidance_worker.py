import threading
import time

import numpy as np
import pytest

from appliance.guidance.report import Guidance, State
from appliance.service.worker import FAILED, MAX_WAITING_SLICES, GuidanceWorker
from calibration.pose import Pose
from tests.hardware_in_loop.rig import running, until


class ScriptedGuide:
    """Slices are functions, which it calls; a sweep is the search that it asks for."""

    def __init__(self):
        self.plan, self.outcomes, self.lost = None, [], False
        self.tracked_s = 0.0

    def idle_since(self, tracked_s, now_s):
        self.tracked_s = tracked_s

    def open_case(self, plan, now_s):
        self.plan = plan

    def offer_slice(self, one, now_s):
        one()

    def offer_sweep(self, sweep, now_s, *, whole):
        return sweep

    def apply_search(self, outcome, now_s):
        self.outcomes.append(outcome)

    def scanner_lost(self, reason, now_s):
        self.lost = True

    def report(self, now_s):
        pose = Pose(np.eye(4), "Ct", "Reference", now_s, now_s + 600)
        return Guidance(State.LOST, "") if self.lost else Guidance(State.TRACKING, "", 1, 0, pose)


@pytest.fixture
async def rig():
    guides, faults, gate = [], [], threading.Event()

    def new_guide():
        guides.append(ScriptedGuide())
        return guides[-1]

    worker = GuidanceWorker(new_guide, lambda step: None, faults.append)
    async with running(worker.run()):
        worker.change_case(guides[0], "plan", guides[0].report(time.monotonic()))
        yield worker, guides, faults, gate
        gate.set()


async def test_a_backlog_is_shed_to_the_newest_slices_in_order(rig):
    worker, *_ = rig
    seen = []
    for number in range(100):
        worker.offer_slice(lambda number=number: seen.append(number))
    await until(lambda: 99 in seen)
    assert seen == list(range(100 - MAX_WAITING_SLICES, 100))


async def test_a_slow_search_does_not_hold_up_slices(rig):
    worker, (guide,), _, gate = rig
    seen = threading.Event()
    worker.offer_sweep(gate.wait, whole=False)
    worker.offer_slice(seen.set)
    await until(seen.is_set)
    assert guide.outcomes == []
    gate.set()
    await until(lambda: guide.outcomes == [True])


async def test_a_loss_hides_the_pose_before_a_busy_guide_hears_of_it(rig):
    worker, (guide,), _, gate = rig
    worker.offer_slice(gate.wait)
    assert worker.guidance(time.monotonic()).ct_to_reference
    worker.scanner_lost("closed")
    guidance = worker.guidance(time.monotonic())
    assert (guidance.state, guidance.ct_to_reference, guide.lost) == (State.LOST, None, False)


@pytest.mark.parametrize("where", ["slice", "search"])
async def test_an_error_replaces_the_guide_and_keeps_the_case(rig, where):
    worker, guides, faults, _ = rig
    if where == "slice":
        worker.offer_slice(lambda: 1 / 0)
    else:
        worker.offer_sweep(lambda: 1 / 0, whole=False)
    await until(lambda: len(guides) == 2 and guides[1].plan == "plan")
    assert faults == [FAILED]
