"""Every state, met by everything that can happen to a guide, through its public calls."""

import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from appliance.guidance.guide import LONGEST_IDLE_S
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import apply, rigid_motion, translation
from simulators.cases import random_case
from tests.trials import Bench, shown_error_mm

PROBE = BUILT_IN_PROBES["4dc7"]
FRAMES = PROBE.motor.frames
CASE = cache(lambda: random_case(3, grade="clear", probe=PROBE))
slice_at = cache(lambda number: CASE().slice_at(number))


class Patient(Bench):
    def __init__(self):
        super().__init__(CASE().plan, PROBE.motor, search_slices=0)
        self.number = 0

    def scan(self, count, change=lambda one: one):
        reports = []
        for _ in range(count):
            one = slice_at(self.number % (2 * FRAMES))
            one = replace(one, time_s=self.now_s + 1 / 30, volume_index=self.number // FRAMES)
            reports.append(self.offer(change(one)))
            self.number += 1
        return reports

    def command(self, name):
        return self.guide.command(name, self.now_s)

    def wait(self, seconds):
        self.now_s += seconds

    def fall_silent(self):
        self.guide.scanner_lost("the scanner is silent", self.now_s)


@cache
def _in_state(state):
    if state == "waiting":
        return Patient()
    before, reach = {
        "searching": ("waiting", lambda patient: patient.scan(5)),
        "tracking": ("searching", lambda patient: patient.scan(FRAMES + 25)),
        "held": ("tracking", lambda patient: patient.command("hold")),
        "lost": ("tracking", Patient.fall_silent),
    }[state]
    patient = in_state(before)
    reach(patient)
    return patient


def in_state(state):
    patient = copy.deepcopy(_in_state(state))
    assert patient.report().state == state
    return patient


def frozen(one):
    return replace(one, echoes=slice_at(0).echoes)


def lifted(one):
    return replace(
        one,
        echoes=np.random.default_rng(int(30 * one.time_s)).integers(
            4, size=one.echoes.shape, dtype=np.uint8
        ),
    )


def moved(by_mm):
    return lambda one: replace(one, transducer_to_reference=translation([by_mm, 0, 0]))


STATES = "waiting", "searching", "tracking", "held", "lost"
EVENTS = {
    "a slice": (lambda p: p.scan(1), "searching searching tracking held lost"),
    "silence": (Patient.fall_silent, "waiting lost lost lost lost"),
    "a freeze": (lambda p: p.scan(5, frozen), "lost lost lost lost lost"),
    "a lifted probe": (lambda p: p.scan(3, lifted), "searching searching lost lost lost"),
    "hold": (lambda p: p.command("hold"), "waiting searching held held lost"),
    "resume": (lambda p: p.command("resume"), "waiting searching tracking searching lost"),
    "reacquire": (lambda p: p.command("reacquire"), "waiting searching searching searching lost"),
    "a second": (lambda p: p.wait(1), "waiting searching lost held lost"),
    "31 seconds": (lambda p: p.wait(31), "waiting searching lost lost lost"),
    "15 minutes": (lambda p: p.wait(LONGEST_IDLE_S + 1), "waiting " * 5),
    "closing": (lambda p: p.guide.close_case(p.now_s), "waiting " * 5),
    "opening": (lambda p: p.guide.open_case(CASE().plan, p.now_s), "waiting " * 5),
}


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("state", STATES)
def test_each_event_in_each_state(state, event):
    patient, (happen, outcomes) = in_state(state), EVENTS[event]
    happen(patient)
    report = patient.report()
    assert report.state == outcomes.split()[STATES.index(state)]
    assert report.reason
    assert (report.ct_to_reference is not None) == (report.state in ("tracking", "held"))
    assert (report.error_bound_mm is not None) == (report.state == "tracking")


@pytest.mark.parametrize("state", ["searching", "lost"])
def test_tracking_comes_by_itself_within_two_sweeps(state):
    assert in_state(state).scan(2 * FRAMES)[-FRAMES // 2].state == "tracking"


def test_resuming_needs_no_new_search():
    patient = in_state("held")
    assert patient.command("resume") is None
    assert patient.scan(1)[0].state == "tracking"


def test_a_refused_command_says_why():
    patient = in_state("searching")
    assert patient.command("hold") == "cannot hold while searching"
    assert "no command" in patient.command("stop")


def test_a_held_pose_stays_put_until_the_picture_contradicts_it():
    patient = in_state("held")
    held = patient.report().ct_to_reference.matrix
    reports = [patient.scan(1, moved(0.4 * step))[0] for step in range(20)]
    assert all((one.ct_to_reference.matrix == held).all() for one in reports[:10])
    assert reports[9].age_s == pytest.approx(10 / 30)
    assert (
        "moved from where it was held" in next(one for one in reports if one.state != "held").reason
    )


def test_a_jump_of_the_probe_hides_the_surfaces_at_once():
    assert {one.state for one in in_state("tracking").scan(10, moved(20))} == {"lost"}


@pytest.mark.parametrize("axis", np.eye(3), ids=["tilt", "twist", "rock"])
def test_a_probe_that_turns_in_the_hand_shows_nothing_far_off(axis):
    patient = in_state("tracking")
    for step in range(60):
        pose = rigid_motion(np.radians(0.4 * min(step, 30)) * axis, 0 * axis, centre_mm=0 * axis)
        (report,) = patient.scan(1, partial(replace, transducer_to_reference=pose))
        true = {name: apply(pose, points) for name, points in CASE().true_points().items()}
        assert not shown_error_mm(report, true) > 5


@pytest.mark.parametrize("change", [moved(20), lifted], ids=["a jump", "a lifted probe"])
def test_a_picture_of_something_else_ends_a_hold(change):
    assert in_state("held").scan(2, change)[-1].state == "lost"


def test_a_lifted_probe_is_named_and_poor_contact_at_the_ends_is_not():
    assert "back on the skin" in in_state("tracking").scan(FRAMES, lifted)[-1].reason

    def dark_ends(one):
        return replace(one, echoes=one.echoes * (abs(one.motor_angle_deg) < 23))

    assert in_state("waiting").scan(2 * FRAMES + 40, dark_ends)[-1].state == "tracking"


def test_an_idle_case_waits_for_the_operator():
    patient = in_state("lost")
    patient.wait(LONGEST_IDLE_S + 1)
    assert {one.state for one in patient.scan(2 * FRAMES)} == {"waiting"}
    tracked_s = patient.guide.tracked_s
    patient.guide.open_case(CASE().plan, patient.now_s)
    patient.guide.idle_since(tracked_s, patient.now_s)
    assert patient.scan(1)[0].state == "waiting"
    assert patient.command("reacquire") is None
    assert "tracking" in {one.state for one in patient.scan(2 * FRAMES)}


def test_a_search_from_before_a_loss_or_for_another_case_is_ignored():
    for interrupt in (Patient.fall_silent, lambda p: p.guide.open_case(CASE().plan, p.now_s)):
        patient = in_state("searching")
        search = patient.guide.offer_sweep(CASE().sweep(), patient.now_s)
        interrupt(patient)
        patient.guide.apply_search(search(), patient.now_s)
        assert "tracking" not in {one.state for one in patient.scan(FRAMES // 2)}


def test_clicks_that_contradict_the_pose_hide_it_and_clicks_on_it_do_not():
    patient, clicks = in_state("tracking"), CASE().clicks(6)
    patient.guide.set_clicks(clicks, patient.now_s)
    assert patient.report().state == "tracking"
    patient.guide.set_clicks(clicks + np.array([0, 0, 90]), patient.now_s)
    assert "clicks lie" in patient.report().reason
    assert patient.report().state == "lost"


@pytest.mark.parametrize("clicks", [0, 20])
def test_a_thesis_method_acquires_the_pose_that_is_then_followed(clicks):
    patient = in_state("searching")
    patient.guide.set_method("prior-icp", patient.now_s)
    patient.guide.set_clicks(CASE().clicks(20)[:clicks], patient.now_s)
    assert shown_error_mm(patient.scan(FRAMES + 30)[-1], CASE().true_points()) < 2


def test_a_thesis_method_names_too_few_clicks():
    patient = in_state("searching")
    patient.guide.set_method("prior-icp", patient.now_s)
    patient.guide.set_clicks(CASE().clicks(4), patient.now_s)
    assert "4 clicks" in patient.scan(FRAMES)[-1].reason


def test_whole_sweeps_are_tracked_only_while_they_agree():
    guide, states = in_state("waiting").guide, []
    for index, by_mm in enumerate([0, 0, 3.5, 3.5, 3.5]):
        sweep, now_s = CASE().sweep(min(index, 3)), (index + 1) * FRAMES / 30
        sweep = replace(sweep, slices=tuple(map(moved(by_mm), sweep.slices)))
        if search := guide.offer_sweep(sweep, now_s, whole=True):
            guide.apply_search(search(), now_s)
        states.append(guide.report(now_s).state)
    assert states == ["searching", "tracking", "lost", "tracking", "lost"]
    assert "repeating one picture" in guide.report(now_s).reason
