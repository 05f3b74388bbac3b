from simulators.cases import random_case
from simulators.faults import Kind
from tests.hardware_in_loop.bedside import PROBE
from tests.hardware_in_loop.fault_run import ordeals


async def test_no_fault_shows_a_wrong_surface_and_tracking_returns(state_dir):
    case = random_case(3, grade="clear", breathing_mm=15, probe=PROBE)
    # Long enough for late pictures to be tracked, if they were taken for fresh ones.
    results = await ordeals(case, state_dir, dict.fromkeys(Kind, 1.0) | {Kind.DELAY: 5.0})
    assert 0 < max(one.worst_mm for one in results) <= 5, results
    assert max(one.recovery_sweeps - one.searching_sweeps for one in results) <= 2, results
