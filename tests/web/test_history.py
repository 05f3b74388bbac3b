"""Outlines on a finished sweep belong where the kidney was as each slice was taken."""

from types import SimpleNamespace

import numpy as np
import pytest

from appliance.guidance.report import OUT_OF_DATE, Guidance, State
from appliance.service.case import OpenCase
from appliance.web.history import History, as_swept
from appliance.web.views import slice_view
from calibration.pose import Pose
from calibration.transforms import apply, translation
from drivers.imaging.sweep import Slice, Sweep
from tests.web.theatre import PROBE

DRIFT_MM_S = np.array([6.0, 0, 0])


@pytest.fixture(scope="module")
def sweep():
    motor, geometry = PROBE.motor, PROBE.geometry(128, 480)
    echoes = np.zeros((128, 480), np.uint8)
    angles_deg = (np.arange(motor.frames) - motor.frames / 2) * motor.step_deg
    return Sweep.of(
        (Slice(echoes, geometry, n / 30, 0, a) for n, a in enumerate(angles_deg)), motor
    )


def drifting(patient, times_s):
    return [(at_s, translation(at_s * DRIFT_MM_S) @ patient.ct_to_transducer) for at_s in times_s]


def test_each_slice_is_outlined_with_the_pose_of_its_own_time(patient, sweep):
    kidney = patient.plan.kidney
    swept = as_swept(kidney, sweep, drifting(patient, np.arange(0, 5, 0.05)))
    for index in (30, 40, 50):
        view = slice_view(sweep, index)
        [(_, then)] = drifting(patient, [sweep.times_s[index]])
        ends = [view.outlines({"": one})[""] for one in (swept, kidney.transformed(then))]
        drawn_mm, true_mm = (
            apply(view.pixel_to_reference, np.pad(one.reshape(-1, 2), [(0, 0), (0, 1)]))
            for one in ends
        )
        gaps_mm = np.linalg.norm(drawn_mm[:, None] - true_mm, axis=2).min(axis=1)
        assert gaps_mm.mean() < 0.5


def test_slices_from_before_the_pose_was_found_get_no_outline(patient, sweep):
    swept = as_swept(patient.plan.kidney, sweep, drifting(patient, np.arange(1.5, 5, 0.05)))
    early, late = (slice_view(sweep, index).outlines({"": swept})[""] for index in (33, 48))
    assert len(early) == 0 < len(late)


@pytest.mark.parametrize(("reason", "kept"), [(OUT_OF_DATE, 1), ("it no longer fits", 0)])
def test_poses_outlast_a_pause_but_not_a_doubt(patient, reason, kept):
    history = History(SimpleNamespace(case=OpenCase.new(patient.plan, "auto"), latest_slice=None))
    tracked = Guidance(State.TRACKING, "", 1, 0, Pose(np.eye(4), "Ct", "Reference", 0, 1))
    history._note(tracked)
    history._note(tracked.lost(reason))
    assert len(history.poses()) == kept
