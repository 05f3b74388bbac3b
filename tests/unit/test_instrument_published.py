import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from appliance.guidance.instrument.published import classes
from appliance.guidance.instrument.published.neighbours import corrected_by_neighbours
from appliance.guidance.instrument.published.parts import Grid, flood
from appliance.guidance.instrument.published.pipeline import Stages, segment
from drivers.imaging.materials import MATERIALS, Label
from drivers.imaging.volume import Volume
from simulators.cardiac import BEAM, VOXEL_MM, random_cardiac_scene

BLOOD, TISSUE, INSTRUMENT = Label


def tip_error_voxels(scene, stages):
    rod = scene.rod_at(0.0)
    tip = segment(scene.volume_at(), scene.material, rod.diameter_mm, stages).tip
    return np.linalg.norm(tip.face_mm - rod.face_tip_mm(BEAM)) / VOXEL_MM if tip else np.inf


@pytest.mark.parametrize("material", MATERIALS)
def test_each_material_is_simulated_as_in_table_1_and_segmented(material):
    scene = random_cardiac_scene(2, setting="tank", material=material)
    learnt = classes.learn_material(scene.volume_at().voxels, scene.labels_at().voxels)
    for seen, published in zip(learnt.classes, MATERIALS[material].classes, strict=True):
        assert seen.mean == pytest.approx(published.mean, rel=0.08)
        assert seen.deviation == pytest.approx(published.deviation, rel=0.2)
    assert tip_error_voxels(scene, Stages(neighbours=True)) < 3


def test_the_watershed_parts_a_rod_from_the_wall_that_it_touches():
    scene = random_cardiac_scene(103, material="epoxy", touching=True)
    assert tip_error_voxels(scene, Stages(watershed=False, follow_axis=False)) > 10
    assert tip_error_voxels(scene, Stages(follow_axis=False)) < 3


def test_thin_voxels_need_no_more_memory_than_their_number_explains():
    scene = random_cardiac_scene(2, setting="tank")
    volume, rod = scene.volume_at(), scene.rod_at(0.0)
    thin = Volume(volume.voxels.repeat(5, axis=0), volume.ijk_to_ras * [1, 1, 1 / 5, 1])
    tracemalloc.start()
    tip = segment(thin, scene.material, rod.diameter_mm, Stages()).tip
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 60 * thin.voxels.size
    assert np.linalg.norm(tip.face_mm - rod.face_tip_mm(BEAM)) < 2


def test_em_recovers_a_mixture_from_table_1():
    rng = np.random.default_rng(0)
    greys = (
        rng.normal([25, 80, 200], [6, 14, 10], (50_000, 3)).clip(0, 255).round().astype(np.uint8)
    )
    table, instrument = classes.expectation_maximisation(greys, MATERIALS["wood"])
    assert (instrument.mean, instrument.deviation) == pytest.approx((200, 10), abs=1)
    assert table[[25, 80, 200]].tolist() == [BLOOD, TISSUE, INSTRUMENT]


@pytest.mark.parametrize(
    ("centre", "near", "background", "expected"),
    [
        (TISSUE, INSTRUMENT, BLOOD, INSTRUMENT),
        (BLOOD, INSTRUMENT, TISSUE, INSTRUMENT),
        (BLOOD, TISSUE, TISSUE, TISSUE),
        (INSTRUMENT, TISSUE, TISSUE, TISSUE),
        (TISSUE, INSTRUMENT, TISSUE, TISSUE),
        (INSTRUMENT, TISSUE, BLOOD, INSTRUMENT),
        (BLOOD, TISSUE, BLOOD, BLOOD),
    ],
)
def test_the_neighbour_rules(centre, near, background, expected):
    labels = np.full((21, 21, 21), background, np.uint8)
    labels[7:14, 7:14, 7:14] = near
    labels[9:12, 9:12, 9:12] = centre
    assert corrected_by_neighbours(labels)[10, 10, 10] == expected


def test_components_and_their_ratios_agree_with_scipy_and_numpy():
    mask = np.pad(np.random.default_rng(1).random((20, 25, 30)) < 0.08, 1)
    spacing_mm = (0.5, 0.7, 1.1)
    grid = Grid(*mask.shape[1:], spacing_mm, 10.0, np.inf)
    parts, ratios = flood(np.flatnonzero(mask), mask.size, grid, False)
    expected, count = ndimage.label(mask, np.ones((3, 3, 3)))
    assert len(set(zip(parts, expected[mask], strict=True))) == len(set(parts)) == count
    largest = np.bincount(parts).argmax()
    covariance = np.cov(np.argwhere(mask)[parts == largest].T, bias=True) + np.eye(3) / 12
    spread = np.linalg.eigvalsh(covariance * np.outer(spacing_mm, spacing_mm))
    assert ratios[largest] == pytest.approx(spread[2] / spread[1])
