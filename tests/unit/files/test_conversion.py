import re
import struct
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from scipy import ndimage

from calibration.errors import InputError
from calibration.transforms import apply, rigid_motion
from drivers.files.probe import read_probe
from drivers.files.sequence import Frame, Sequence, write_sequence
from drivers.files.sweeps import read_slices, read_sweeps, transform_fields, write_sweeps
from drivers.files.volume import read_volume
from drivers.imaging.conversion import convert_slice, convert_sweep
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.sweep import Sweep
from tests.unit.files import scans

CENTRE_MM = (14.0, 60.0, -9.0)


@pytest.fixture
def probe_file(tmp_path):
    def write(text=None, **options):
        (tmp_path / "probe.toml").write_text(text or scans.profile(**options))
        return tmp_path / "probe.toml"

    return write


def assert_sphere(volume, centre_mm, *, within_mm=0.05):
    found_mm, diameters_mm = scans.measured(volume)
    assert np.abs(diameters_mm - 20).max() <= 0.3
    assert np.linalg.norm(found_mm - centre_mm) < within_mm


@pytest.mark.parametrize("convex", [True, False])
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sphere_measures_20_mm_at_three_depths(
    tmp_path, probe_file, convex, continuous, direction
):
    probe = read_probe(probe_file(convex=convex, continuous=continuous))
    for centre_mm in (12.0, 25.0, 4.0), CENTRE_MM, (-15.0, 100.0, 20.0):
        echoes = scans.sphere_scan(
            centre_mm, convex=convex, continuous=continuous, direction=direction
        )
        path = scans.save(tmp_path / "sweep.igs.mha", echoes, scans.angles_deg(direction))
        (sweep,) = read_sweeps(path, probe)
        assert_sphere(convert_sweep(sweep, spacing_mm=0.8), centre_mm)


@pytest.mark.parametrize("suffix", [".mha", ".nii.gz"])
def test_convert_writes_lps(tmp_path, probe_file, sweepguide, suffix):
    source = scans.save(tmp_path / "sweep.igs.mha", scans.sphere_scan(CENTRE_MM))
    output = tmp_path / f"volume{suffix}"
    done = sweepguide("convert", source, output, "--probe", probe_file(), "--spacing-mm", 1)
    assert (done.returncode, done.stderr) == (0, "")
    image = SimpleITK.ReadImage(output)
    centre = ndimage.center_of_mass(SimpleITK.GetArrayFromImage(image))[::-1]
    centre_lps = image.TransformContinuousIndexToPhysicalPoint(centre)
    assert centre_lps == pytest.approx((-14, -60, -9), abs=0.05)


def test_a_moved_probe_carries_its_volume_and_pictures_along(tmp_path, probe_file):
    probe = read_probe(probe_file())
    pose = rigid_motion(np.array([0.3, -1.0, 0.5]), np.array([50, 20, -70]), centre_mm=np.zeros(3))
    still = read_slices(scans.save(tmp_path / "a.mha", scans.sphere_scan(CENTRE_MM)), probe)
    write_sweeps(tmp_path / "b.mha", [replace(one, transducer_to_reference=pose) for one in still])
    (sweep,) = read_sweeps(tmp_path / "b.mha", probe)
    centre_mm = apply(pose, np.array(CENTRE_MM))
    assert_sphere(convert_sweep(sweep, spacing_mm=1), centre_mm)
    picture = convert_slice(sweep.slices[15], probe)
    ijk = np.argwhere(np.abs(picture.voxels.astype(int) - 125) < 3)[:, ::-1]
    radii_mm = np.linalg.norm(apply(picture.ijk_to_ras, ijk) - centre_mm, axis=1)
    assert len(radii_mm) > 20
    assert np.abs(radii_mm - 10).max() < 0.15


def test_a_volume_is_the_sweep_sampled_with_gaps_left_black(tmp_path, probe_file):
    noise = np.random.default_rng(1).integers(1, 256, (scans.FRAMES, 24, 60), np.uint8)
    probe = read_probe(probe_file(continuous=True))
    slices = read_slices(scans.save(tmp_path / "a.mha", noise), probe)
    for kept in slices, slices[:10] + slices[12:20] + slices[26:]:
        sweep = Sweep.of(kept, probe.motor)
        volume = convert_sweep(sweep, spacing_mm=0.5)
        ijk = np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1)
        expected = np.nan_to_num(sample_echoes(sweep, apply(volume.ijk_to_ras, ijk)))
        assert np.array_equal(volume.voxels > 0, expected > 0)
        assert np.abs(volume.voxels - expected).mean() < 0.5


def test_scan_converted_slices_give_the_same_sphere_and_no_false_border(tmp_path, probe_file):
    row, column = np.indices((300, 380))
    x_mm, v_mm = (column - 180) * 0.4, (row - 20) * 0.35
    pictures = scans.sphere_at(CENTRE_MM, x_mm, v_mm, scans.angles_deg()[:, None, None])
    table = "[scan_converted]\npixel_mm = [0.4, 0.35]\nface_pixel = [180, 20]\nlines = 96"
    probe = read_probe(probe_file(more=table))
    (sweep,) = read_sweeps(scans.save(tmp_path / "porta.mha", pictures), probe)
    assert_sphere(convert_sweep(sweep, spacing_mm=0.8), CENTRE_MM)
    assert np.isnan(sample_echoes(sweep, np.array([[50.0, 10, 0]])))


def test_a_porta_recording_corrects_a_profile_for_another_depth(tmp_path, probe_file):
    recorded = np.array([[0.25, 0, 0, -10], [0, 0.25, 0, -1], [0, 0, 0.25, 0], [0, 0, 0, 1]])
    fields = transform_fields("ImageToTransducer", recorded) | {"MotorAngleDeg": "0"}
    path = tmp_path / "porta.mha"
    write_sequence(path, Sequence([Frame(np.ones((60, 80), np.uint8), fields)], {}))
    with pytest.raises(InputError, match="recorded with") as refusal:
        read_slices(path, read_probe(probe_file(more="[scan_converted]\npixel_mm = [0.4, 0.4]")))
    advice = re.findall(r"\w+ = \[.*?\]", str(refusal.value))
    assert read_slices(path, read_probe(probe_file(more="\n".join(["[scan_converted]", *advice]))))


def test_a_freehand_sweep_that_doubles_back_gives_the_sphere(tmp_path, probe_file):
    image_to_probe = np.array([[0, 0.3, 0, 5], [-0.3, 0, 0, 30], [0, 0, 0.3, -8], [0, 0, 0, 1]])
    to_tracker = rigid_motion(np.ones(3), np.array([300.0, 0, -900]), centre_mm=np.zeros(3))
    row, column = np.indices((160, 140))
    pixels = np.stack([column, row, 0 * row], axis=-1).astype(float)
    centre_mm, frames = np.array([30.0, 10, 0]), []
    for n, z_mm in enumerate([*np.arange(-12, 28, 0.9), *np.arange(28, 0, -1.3)]):
        turn = np.array([0.1 * np.sin(n / 5), 0.1 * np.cos(n / 7), 0.02 * n])
        pose = rigid_motion(turn, np.array([0, 0, z_mm]), centre_mm=centre_mm)
        radii_mm = np.linalg.norm(apply(pose @ image_to_probe, pixels) - centre_mm, axis=-1)
        fields = transform_fields("ProbeToTracker", to_tracker @ pose)
        fields |= transform_fields("ReferenceToTracker", to_tracker)
        if n == 20:
            fields |= transform_fields("ProbeToTracker", np.eye(4))
            fields["ProbeToTrackerTransformStatus"] = "INVALID"
        frames.append(Frame(np.clip(625 - 50 * radii_mm, 0, 250).astype(np.uint8), fields))
    write_sequence(tmp_path / "free.mha", Sequence(frames, {}))
    text = f"image_to_probe = {image_to_probe.tolist()}\n[scan_converted]\npixel_mm = [0.3, 0.3]"
    (sweep,) = read_sweeps(tmp_path / "free.mha", read_probe(probe_file(text)))
    assert len(sweep.slices) == len(frames) - 1
    assert_sphere(convert_sweep(sweep, spacing_mm=0.5), centre_mm, within_mm=0.15)


def test_a_sweep_of_a_vol_file_can_be_chosen(tmp_path, probe_file, sweepguide):
    second_mm = (-10.0, 50.0, 12.0)
    echoes = np.stack([scans.sphere_scan(CENTRE_MM), scans.sphere_scan(second_mm, direction=-1)])
    header = struct.pack("<7i", 0, 2, scans.FRAMES, scans.LINES, scans.SAMPLES, 8, 1000)
    source, output = tmp_path / "two.vol", tmp_path / "out.nrrd"
    source.write_bytes(header + echoes.tobytes())
    command = "convert", source, output, "--probe", probe_file(), "--spacing-mm", 1
    assert "sweep 2 of 2" in sweepguide(*command, "--sweep", 2).stdout
    assert_sphere(read_volume(output), second_mm)
    assert "from 1 to 2" in sweepguide(*command, "--sweep", 3).stderr
    with pytest.raises(InputError, match="frames = 48"):
        read_sweeps(source, read_probe("4dc7"))
    source.write_bytes(header + echoes.tobytes()[:-1])
    with pytest.raises(InputError, match="header implies"):
        read_sweeps(source, read_probe(probe_file()))


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("sweep.mha", [], "overwrite the input"),
        ("out.png", [], "unknown format"),
        ("absent/out.mha", ["--spacing-mm", 2], "No such file"),
        ("out.mha", ["--spacing-mm", 0], "spacing"),
        ("out.mha", ["--spacing-mm", 0.01], "larger spacing"),
    ],
)
def test_convert_refuses_and_loses_nothing(
    tmp_path, probe_file, sweepguide, output, options, cause
):
    source = scans.save(tmp_path / "sweep.mha", np.ones((scans.FRAMES, 32, 100), np.uint8))
    probe = probe_file()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = sweepguide("convert", source, tmp_path / output, "--probe", probe, *options)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert cause in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
