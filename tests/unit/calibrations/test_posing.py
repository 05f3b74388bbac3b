from dataclasses import replace

import numpy as np
import pytest

from appliance.service.calibrations import Calibrations
from appliance.service.freehand import FreehandPasses
from appliance.service.posing import MOVED, Poser
from appliance.service.tracker_config import TrackerTable
from calibration.probe import BUILT_IN_PROBES
from calibration.records import PivotRecord, rows_of
from calibration.transforms import translation
from drivers.files.calibration import write_calibration
from drivers.igtl.intake import WholeSweep
from drivers.imaging.sweep import Slice, Sweep
from drivers.tracker import Sighting, ToolLost

PROBE = BUILT_IN_PROBES["4dc7"]
EYE = np.eye(4)


def slice_at(time_s):
    return Slice(np.zeros((4, 4), np.uint8), PROBE.geometry(4, 4), time_s, time_s, time_s)


class Rig:
    """The probe slides along x at `speed` mm/s, on a table that is itself rising."""

    def __init__(self, lag_ms=0, speed=100, paths=(), **tools):
        table = TrackerTable(
            serial_port="x",
            probe=1,
            reference=2,
            lag_ms=lag_ms,
            transducer_to_probe=rows_of(EYE),
            **tools,
        )
        self.events, self.losses, self._speed = [], [], speed
        known = Calibrations(paths, PROBE, table)
        self.poser = Poser(
            table.tools, known, self.events.append, self.losses.append, freehand=False
        )

    def report(self, *times_s):
        for time_s in times_s:
            for tool, x_mm in (("probe", self._speed * time_s), ("reference", 0)):
                self.poser.hear(Sighting(tool, time_s, translation([x_mm, 7 * time_s, 0])))


@pytest.mark.parametrize("lag_ms", [-65, 0, 120])
def test_a_slice_waits_for_the_pose_of_its_own_time(lag_ms):
    rig = Rig(lag_ms)
    rig.report(0.0, 0.1, 0.2)
    rig.poser.offer(slice_at(0.23), EYE)
    assert len(rig.events) == (lag_ms < 0)
    rig.report(0.3, 0.4)
    (posed,) = rig.events
    assert posed.transducer_to_reference == pytest.approx(translation([23 + lag_ms / 10, 0, 0]))


def test_no_slice_from_a_loss_gets_out_even_in_its_sweep():
    rig, slices = Rig(), [slice_at(n / 30 + 0.001) for n in range(80)]
    for number, one in enumerate(slices):
        if 10 <= number < 13:
            rig.poser.hear(ToolLost("reference", "hidden"))
            assert (rig.losses, rig.poser.fault) == (["hidden"], "hidden")
        else:
            rig.report(number / 30)
        rig.poser.offer(one, EYE)
    rig.poser.offer(Sweep.of(slices, PROBE.motor), EYE)
    rig.report(80 / 30)
    *singles, sweep = rig.events
    assert [int(30 * one.time_s) for one in singles] == [*range(9), *range(13, 80)]
    assert list(sweep.slices) == singles[9:]


def test_silence_is_a_loss_and_is_not_bridged():
    rig = Rig()
    rig.report(0.0)
    rig.poser.check(0.2)
    rig.poser.offer(slice_at(0.2), EYE)
    assert not rig.losses
    rig.report(0.4, 0.5)
    assert "no longer reports the probe" in rig.losses[0]
    assert not rig.events


@pytest.mark.parametrize("speed", [0.5, 10])
def test_a_whole_sweep_needs_a_still_probe(speed):
    rig = Rig(speed=speed)
    rig.report(*np.arange(0, 3, 0.1))
    rig.poser.offer(WholeSweep(Sweep.of(map(slice_at, np.arange(80) / 30), PROBE.motor)), EYE)
    assert (len(rig.events), rig.losses) == ((1, []) if speed < 1 else (0, [MOVED]))


def test_a_stylus_may_be_put_down(tmp_path):
    path = write_calibration(tmp_path, PivotRecord(tip_mm=(0, 0, 9), error_mm=0, poses=50))
    rig = Rig(paths=[path], stylus=3)
    rig.report(0.0)
    rig.poser.hear(Sighting("stylus", 0.0, translation([1, 2, 3])))
    assert rig.poser.transforms(None)["StylusTipToReference"][:3, 3] == pytest.approx([1, 2, 12])
    rig.poser.hear(ToolLost("stylus", "hidden"))
    assert (rig.poser.transforms(None), rig.losses) == ({}, [])


@pytest.mark.parametrize(("reach_mm", "passes"), [(25, 3), (3, 0)])
def test_each_pass_of_a_hand_is_a_sweep(reach_mm, passes):
    rng, cutter, sweeps = np.random.default_rng(0), FreehandPasses(), []
    for time_s in np.arange(0, 7, 1 / 30):
        z_mm = reach_mm * np.cos(np.pi * time_s / 2) + rng.normal(0, 0.15)
        one = replace(
            slice_at(time_s), motor_angle_deg=0, transducer_to_reference=translation([0, 0, z_mm])
        )
        sweeps += filter(None, [cutter.add(one)])
    assert [sweep.rising for sweep in sweeps] == [False, True, False][:passes]
    for sweep in sweeps:
        assert np.ptp(sweep.planes_to_reference[:, 2, 3]) > 45
        assert len(set(np.sign(np.diff(sweep.times_s)))) == 1
