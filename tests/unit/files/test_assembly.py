from dataclasses import replace

import numpy as np
import pytest

from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.assembly import Refusal, SweepAssembler, assemble
from drivers.imaging.sweep import Slice

PROBE = BUILT_IN_PROBES["4dc7"]
MOTOR = PROBE.motor


def to_and_fro(sweeps):
    geometry, echoes = PROBE.geometry(4, 100), np.zeros((4, 100), np.uint8)
    return [
        Slice(
            echoes, geometry, n / 30, n / 30, (n % 80 - 39.5) * 0.7317 * (-1) ** (n // 80), n // 80
        )
        for n in range(80 * sweeps)
    ]


def summary(slices):
    return [
        one.reason if isinstance(one, Refusal) else (len(one.slices), one.rising)
        for one in assemble(slices, MOTOR)
    ]


def test_a_sweep_is_complete_at_its_last_slice_or_the_next_index():
    assembler, slices = SweepAssembler(MOTOR), to_and_fro(3)
    del slices[100]
    assert [n for n, one in enumerate(slices) if assembler.add(one)] == [79, 159, 238]
    assert assembler.flush() == []


def test_reset_forgets_the_sweep_in_progress():
    assembler = SweepAssembler(MOTOR)
    for one in to_and_fro(1)[:50]:
        assembler.add(one)
    assembler.reset()
    assert assembler.flush() == []


def test_repeated_slices_count_once():
    doubled = [one for one in to_and_fro(2) for _ in range(2)]
    assert summary(doubled) == [(80, True), (80, False)]
    slices = to_and_fro(1)
    assert summary([*slices[:60], slices[30], *slices[60:]]) == [(80, True)]


def test_reordered_slices_stay_in_their_own_sweep():
    slices = to_and_fro(2)
    for n in 10, 79, 120:
        slices[n], slices[n + 1] = slices[n + 1], slices[n]
    assert summary(slices) == [(79, True), (80, False)]


def test_turning_round_ends_a_sweep_whose_index_never_changes():
    slices = [replace(one, volume_index=0) for n, one in enumerate(to_and_fro(3)) if n % 9 != 4]
    sweeps = assemble(slices, MOTOR)
    assert [one.rising for one in sweeps] == [True, False, True]
    assert all(np.all(np.diff(one.times_s) * (1 if one.rising else -1) > 0) for one in sweeps)


def test_a_restarted_scanner_starts_a_new_sweep():
    slices = to_and_fro(2)
    assert summary(slices[:130] + slices[:80]) == [(80, True), (50, False), (80, True)]


@pytest.mark.parametrize(
    ("angle_deg", "cause"),
    [
        (lambda _: np.nan, "missing"),
        (lambda _: 3.0, "constant"),
        (np.radians, "in degrees"),
        (lambda angle: 1000 * angle, "implausible"),
    ],
)
def test_bad_angles_give_reasons_and_no_sweep(angle_deg, cause):
    slices = [replace(one, motor_angle_deg=angle_deg(one.motor_angle_deg)) for one in to_and_fro(2)]
    reasons = summary(slices)
    assert cause in reasons[0]
    assert all(isinstance(one, str) for one in reasons)


def test_short_and_mixed_sweeps_are_refused_and_the_next_is_used():
    slices = to_and_fro(3)
    slices[120:] = [replace(one, geometry=PROBE.geometry(4, 120)) for one in slices[120:]]
    short, mixed, good = summary(slices[70:])
    assert "too few slices, 10 of 80" in short
    assert "changed in mid-sweep" in mixed
    assert good == (80, True)
