import json

import numpy as np
import pytest
import SimpleITK
from scipy import ndimage
from typer.testing import CliRunner

from appliance.cli import instrument, learn
from calibration.errors import InputError
from drivers.files.materials import read_material
from drivers.files.sweeps import write_sweeps
from drivers.files.volume import read_volume, write_volume
from drivers.imaging.materials import Label
from drivers.imaging.volume import Volume
from simulators.cardiac import IJK_TO_RAS, random_cardiac_scene
from simulators.pool import random_pool

SCENE = random_cardiac_scene(3, material="wood")
ROD = SCENE.rod_at(0.0)
DIAMETER = ("--diameter-mm", ROD.diameter_mm)


def run(command, *arguments):
    result = CliRunner().invoke(
        command.app, [*map(str, arguments), "--json"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def volume_file(tmp_path):
    write_volume(tmp_path / "heart.mha", SCENE.volume_at())
    return tmp_path / "heart.mha"


@pytest.mark.parametrize("method", ["auto", "em-pca-watershed", "threshold"])
def test_each_method_gives_the_tip_in_ras(volume_file, method):
    options = ["--method", method, "--material", "Wood"]
    (line,) = run(instrument, volume_file, *DIAMETER, *options)
    assert line["found"]
    assert np.linalg.norm(line["tip_mm"] - ROD.tip_mm) < 1.5
    assert line["direction"] @ ROD.direction > 0.999
    assert line["seconds"] > 0


def test_a_volume_that_plus_reconstructed_is_not_a_sweep(volume_file):
    last = b"ElementDataFile"
    fields = b"UltrasoundImageOrientation = MFA\nSeq_Frame0000_ImageStatus = OK\n"
    volume_file.write_bytes(volume_file.read_bytes().replace(last, fields + last, 1))
    (line,) = run(instrument, volume_file, *DIAMETER)
    assert np.linalg.norm(line["tip_mm"] - ROD.tip_mm) < 1.5


@pytest.mark.parametrize(("scale", "dtype"), [(1 / 255, np.float32), (200, np.uint16)])
def test_other_voxel_types_give_the_same_tip(tmp_path, scale, dtype):
    voxels = (SCENE.volume_at().voxels * float(scale)).astype(dtype)
    write_volume(tmp_path / "heart.nii.gz", Volume(voxels, IJK_TO_RAS))
    (line,) = run(instrument, tmp_path / "heart.nii.gz", *DIAMETER)
    assert np.linalg.norm(line["tip_mm"] - ROD.tip_mm) < 1.0


def test_a_new_scanner_is_learnt_and_its_labels_are_written(tmp_path):
    dim, outline, material, out = (
        tmp_path / name for name in ("a.nrrd", "b.nrrd", "c.toml", "d.nrrd")
    )
    write_volume(dim, Volume(SCENE.volume_at().voxels // 2, IJK_TO_RAS))
    write_volume(outline, SCENE.labels_at())
    run(learn, dim, outline, material)
    assert read_material(str(material)).instrument.mean == pytest.approx(175.8 / 2, rel=0.1)
    options = ["--method", "em-pca-watershed", "--material", material, "--labels", out]
    (line,) = run(instrument, dim, *DIAMETER, *options)
    assert np.linalg.norm(line["tip_mm"] - ROD.tip_mm) < 1.5
    found, true = read_volume(out).voxels, SCENE.labels_at().voxels
    assert np.mean(found == true) > 0.95
    face = true == Label.INSTRUMENT
    assert np.mean(found[face] == Label.INSTRUMENT) > 0.9
    assert ndimage.binary_dilation(face, iterations=3)[found == Label.INSTRUMENT].mean() > 0.98


def test_learning_refuses_labels_that_do_not_fit(volume_file, tmp_path):
    labels = SCENE.labels_at().voxels
    for voxels, cause in [(labels[1:], "grid"), (labels.clip(0, 1), "0 voxels of instrument")]:
        write_volume(tmp_path / "labels.mha", Volume(voxels, IJK_TO_RAS))
        with pytest.raises(InputError, match=f"labels.mha: .*{cause}"):
            run(learn, volume_file, tmp_path / "labels.mha", tmp_path / "new.toml")
    assert not (tmp_path / "new.toml").exists()


@pytest.mark.parametrize("method", ["auto", "em-pca-watershed"])
@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.zeros((20, 20, 20), np.uint8), "empty"),
        (np.full((20, 20, 20), 255, np.uint8), "saturated"),
        (np.pad(np.full((16, 16, 16), 4095, np.uint16), 2), "saturated"),
        (np.eye(40, dtype=np.uint8)[None], "2-D"),
        (np.eye(40, dtype=np.uint8), "2 dimensions"),
        (np.pad(np.ones((16, 16, 16), np.float32), 2, constant_values=np.nan), "NaN"),
    ],
)
def test_an_unusable_volume_is_named_with_its_fault(tmp_path, voxels, cause, method):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels), tmp_path / "bad.mha")
    with pytest.raises(InputError, match=f"bad.mha: .*{cause}"):
        run(instrument, tmp_path / "bad.mha", *DIAMETER, "--method", method)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *((["--diameter-mm", size], "from 1 to 12 mm") for size in ("0", "-4", "nan", "50")),
        ([*DIAMETER, "--material", "steel"], "steel: .* acetal, wood"),
        ([*DIAMETER, "--method", "hough"], "choose one of auto"),
        ([*DIAMETER, "--labels", "out.mha"], "labels no voxels"),
    ],
)
def test_impossible_options_are_refused(volume_file, options, cause):
    with pytest.raises(InputError, match=cause):
        run(instrument, volume_file, *options)


def test_the_labels_never_overwrite_an_input(volume_file):
    with pytest.raises(InputError, match="this is an input"):
        run(instrument, volume_file, *DIAMETER, "--method", "threshold", "--labels", volume_file)


def test_a_sweep_is_never_read_as_a_volume(tmp_path):
    scan = random_pool(0, "free").scan
    write_sweeps(tmp_path / "sweep.igs.mha", map(scan.slice_at, range(10)))
    with pytest.raises(InputError, match="which --probe"):
        run(instrument, tmp_path / "sweep.igs.mha", *DIAMETER)
