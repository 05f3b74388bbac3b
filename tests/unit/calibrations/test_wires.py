from dataclasses import replace

import numpy as np
import pytest

from calibration.errors import InputError
from calibration.nwire import WireSettings, calibrate_wires
from calibration.phantom import NWires
from calibration.transforms import apply
from tests.unit.calibrations import bench

SETTINGS = WireSettings(pixel_mm=0.15)


def recorded(name, seed=0, **options):
    rng = np.random.default_rng(seed)
    return bench.wire_shots(rng, bench.wire_ends_mm(name), bench.random_pose(rng), **options)


def off_mm(fit, truth):
    pixels = np.insert(fit.cuts.dots.reshape(-1, 2), 2, 0, axis=1)
    return np.linalg.norm(apply(fit.image_to_probe, pixels) - apply(truth, pixels), axis=1).max()


@pytest.fixture(scope="module")
def usual():
    return *recorded("fCal-2"), NWires.of(bench.wire_ends_mm("fCal-2"))


@pytest.mark.parametrize(
    ("name", "facing", "pixel_mm"),
    [
        ("fCal-2", (1, 1), 0.29),
        ("two, symmetric", (-1, 1), 0.15),
        ("two, symmetric", (1, -1), 0.15),
        ("five, shuffled", (-1, -1), 0.25),
        ("one", (1, -1), 0.15),
    ],
)
def test_any_phantom_held_any_way(name, facing, pixel_mm):
    shots, truth = recorded(name, facing=facing, pixel_mm=pixel_mm)
    wires = NWires.of(bench.wire_ends_mm(name)[:, [1, 2, 0]])
    fit = calibrate_wires(shots, wires, WireSettings(pixel_mm=1.08 * pixel_mm))
    assert off_mm(fit, truth) < 0.6
    assert len(fit.cuts.frames) >= 27
    assert fit.residual_lag_s(shots) == 0


@pytest.mark.parametrize("pixel_mm", [None, 0.078, 0.4])
def test_a_missing_or_wrong_pixel_size_is_found(usual, pixel_mm):
    shots, truth, wires = usual
    assert off_mm(calibrate_wires(shots, wires, WireSettings(pixel_mm)), truth) < 0.6


@pytest.mark.parametrize("how", ["2D", "3D"])
def test_refinement_squares_the_pixels(usual, how):
    shots, truth, wires = usual
    fit = calibrate_wires(shots, wires, replace(SETTINGS, refinement=how, isotropic=True))
    axes = fit.image_to_probe[:3, :3]
    assert axes.T @ axes == pytest.approx(np.eye(3) * (axes[:, 0] @ axes[:, 0]))
    assert off_mm(fit, truth) < 0.6


def test_validation_shows_a_marker_that_slipped(usual):
    shots, _, wires = usual
    fit = calibrate_wires(shots, wires, SETTINGS)

    def slipped(by_mm):
        slip = bench.translation([by_mm, 0, 0])
        return [one._replace(phantom_to_probe=slip @ one.phantom_to_probe) for one in shots]

    assert fit.error_mm(fit.validate(slipped(2))) == pytest.approx(2, abs=0.2)
    with pytest.raises(InputError, match="from where the tracker has them"):
        fit.validate(slipped(10))


def test_too_little_motion_is_refused(usual):
    with pytest.raises(InputError, match=r"too little motion.*slide"):
        calibrate_wires(recorded("fCal-2", motion=0.05, count=12)[0], usual[2], SETTINGS)


def test_the_wrong_phantom_is_refused(usual):
    with pytest.raises(InputError, match="phantom's"):
        calibrate_wires(usual[0], NWires.of(bench.wire_ends_mm("five, shuffled")), SETTINGS)


def test_blank_pictures_are_refused(usual):
    blank = [one._replace(picture=0 * one.picture) for one in usual[0][:12]]
    with pytest.raises(InputError, match="only 0 of 12"):
        calibrate_wires(blank, usual[2], SETTINGS)


def test_a_phantom_in_metres_is_refused():
    with pytest.raises(InputError, match="in millimetres"):
        NWires.of(bench.wire_ends_mm("one") / 1000)
