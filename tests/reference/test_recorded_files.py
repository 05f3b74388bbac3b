"""Real recordings against Plus's own results, and real plans."""

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial import KDTree

from calibration.errors import InputError
from calibration.transforms import LPS_TO_RAS, apply
from drivers.files.probe import read_probe
from drivers.files.sequence import read_sequence
from drivers.files.structures import read_structures
from drivers.files.sweeps import read_sweeps
from drivers.files.volume import read_volume
from drivers.imaging.meshes import centre_mm, is_closed
from drivers.imaging.selection import choose_plan
from drivers.imaging.surfaces import mask_volume_ml


@pytest.fixture
def converted(shared_data, sweepguide, tmp_path):
    def convert(source, configuration, *options):
        plus = shared_data / "plus"
        probe = plus / f"PlusDeviceSet_{configuration}.xml"
        output = tmp_path / "out.mha"
        done = sweepguide("convert", plus / f"{source}.igs.mha", output, "--probe", probe, *options)
        assert (done.returncode, done.stderr) == (0, "")
        return read_volume(output)

    return convert


def pictures(path):
    return np.array([frame.pixels for frame in read_sequence(path).frames], dtype=float)


def test_convex_frames_match_plus(converted, shared_data):
    ours = converted(
        "UltrasonixCurvilinearBrightnessData", "RfProcessingAlgoCurvilinearTest", "--slices"
    ).voxels
    plus = pictures(shared_data / "plus/UltrasonixCurvilinearScanConvertedData.igs.mha")
    difference = np.abs(ours - plus)[plus > 0].mean()
    print(f"Convex frames differ by {difference:.3f} grey levels")
    assert difference <= 0.5
    assert np.array_equal(ours > 0, plus > 0)


def test_rf_ranks_as_plus_ranks_it(converted, shared_data):
    ours = converted("UltrasonixLinearRfData", "RfProcessingAlgoLinearTest", "--slices").voxels
    plus = pictures(shared_data / "plus/UltrasonixLinearScanConvertedData.igs.mha")
    for region in plus > 0, plus >= 0:
        correlation = stats.spearmanr(ours[region], plus[region]).statistic
        print(f"RF rank correlation {correlation:.4f}")
        assert correlation >= 0.98


def test_the_freehand_volume_matches_plus(converted, shared_data):
    ours = converted("SpinePhantomFreehand", "VolumeReconstructionOnly_SpinePhantom_NN_MEAN")
    plus = read_volume(shared_data / "plus/vtkVolumeReconstructorTestNNMEANvolumeRef.mha")
    # Plus writes Reference coordinates as they are, where MetaImage means LPS.
    plus_to_ours = np.linalg.inv(ours.ijk_to_ras) @ LPS_TO_RAS @ plus.ijk_to_ras
    ijk = apply(plus_to_ours, np.argwhere(plus.voxels)[:, ::-1])
    greys = ndimage.map_coordinates(ours.voxels, ijk.T[::-1], output=float, order=1)
    correlation = np.corrcoef(greys, plus.voxels[plus.voxels > 0])[0, 1]
    print(f"Freehand correlation {correlation:.4f}")
    assert correlation >= 0.98


def test_plus_nrrd_and_tracker_only_files_are_read(shared_data):
    frames = read_sequence(shared_data / "plus/NwirePhantomFreehand.igs.nrrd").frames
    assert (len(frames), frames[0].pixels.shape) == (97, (616, 820))
    assert frames[0].transform("Stylus", "Reference") is None
    poses = read_sequence(
        shared_data / "plus/WaterTankBottomTranslationTrackerBuffer.igs.mha"
    ).frames
    assert (len(poses), poses[0].has_image) == (5000, False)
    assert poses[0].transform("Probe", "Tracker")[0, 3] == 224.358


def test_a_file_of_four_sweeps_alternates(shared_data):
    probe = read_probe(shared_data / "sweeps/probe.toml")
    sweeps = read_sweeps(shared_data / "sweeps/kidney-breathing/sweep.igs.mha", probe)
    assert [(len(one.slices), one.rising) for one in sweeps] == [(80, True), (80, False)] * 2


def test_real_kidneys_and_tumours_keep_their_volume(shared_data):
    paths = sorted(shared_data.glob("sweeps/kidney-*/plan.nii.gz"))
    assert paths
    for path in paths:
        structures = read_structures(path)
        plan = choose_plan(structures, side="left")
        for one, surface in zip(structures, plan.structures.values(), strict=True):
            assert is_closed(surface), path
            assert surface.volume_ml == pytest.approx(mask_volume_ml(one.make_mask()), rel=0.02)


def test_a_dicom_seg_matches_its_nrrd_twin(shared_data):
    (dicom,), (nrrd,) = (
        read_structures(shared_data / "plans" / name) for name in ("liver.dcm", "liver_seg.nrrd")
    )
    assert dicom.name == "Liver"
    masks = dicom.make_mask(), nrrd.make_mask()
    ours, twin = (apply(one.ijk_to_ras, np.argwhere(one.voxels)[:, ::-1]) for one in masks)
    assert len(ours) == len(twin)
    assert KDTree(twin).query(ours)[0].max() < 0.01


def test_slicers_overlapping_segments_keep_their_names_and_voxels(shared_data):
    flat, layered = (
        {one.name: one for one in read_structures(shared_data / f"plans/{name}.seg.nrrd")}
        for name in ("Segmentation", "SegmentationOverlapping")
    )
    assert set(layered) - set(flat) == {"overlapping sphere"}
    assert layered["ribs"].colour == pytest.approx((0.992, 0.910, 0.620), abs=0.001)
    for name, one in flat.items():
        assert np.array_equal(one.make_mask().voxels, layered[name].make_mask().voxels)


def test_a_many_organ_map_needs_a_choice_and_its_ct_is_refused(shared_data):
    structures = read_structures(shared_data / "ct/labels.nii.gz")
    right, left = (
        choose_plan(structures, side=side, kidney=n) for side, n in (("right", "2"), ("left", "3"))
    )
    assert list(right.structures) == ["Kidney"]
    assert centre_mm(right.kidney)[0] > centre_mm(left.kidney)[0] + 100
    with pytest.raises(InputError, match="--kidney"):
        choose_plan(structures, side="left")
    with pytest.raises(InputError, match="a CT"):
        read_structures(shared_data / "ct/ct.nii.gz")
