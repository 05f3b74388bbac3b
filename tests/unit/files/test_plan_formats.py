import itertools
import json

import numpy as np
import pydicom.examples
import pytest
import SimpleITK
from typer.testing import CliRunner

from appliance.cli.plan import app
from calibration.errors import InputError
from drivers.files import plan as plan_module
from drivers.files.plan import read_plan
from drivers.files.volume import write_volume
from drivers.imaging.meshes import centre_mm, is_closed
from drivers.imaging.volume import Volume
from tests.unit.files import anatomy
from tests.unit.files.anatomy import LEFT, MARGIN, RIGHT, RIGHT_TUMOUR, label_map

SHAPES = {"Kidney_R": RIGHT, "Renal mass": RIGHT_TUMOUR, "Resection margin": MARGIN}
SENT = {"Kidney": RIGHT, "Tumour": RIGHT_TUMOUR, "Resection margin": MARGIN}
WRITERS = {
    "plan.seg.nrrd": anatomy.write_seg_nrrd,
    "seg.dcm": anatomy.write_dicom_seg,
    "rtstruct": anatomy.write_rtstruct,
}


@pytest.fixture(scope="module")
def masks():
    return {name: label_map([(1, shape)]) for name, shape in SHAPES.items()}


def assert_in_place(plan, shapes):
    assert list(plan.structures) == list(shapes)
    for name, surface in plan.structures.items():
        assert is_closed(surface)
        assert np.abs(shapes[name].distance_mm(surface.points_mm)).mean() < 0.3
        assert np.linalg.norm(centre_mm(surface) - shapes[name].centre_mm) < 0.2
        assert surface.volume_ml == pytest.approx(shapes[name].volume_ml, rel=0.02)


def test_every_axis_order_and_label_format_lands_in_the_same_place(tmp_path):
    write_volume(tmp_path / "a.nrrd", label_map([(1, RIGHT)], (0.9, 1.1, 4)))
    image = SimpleITK.ReadImage(tmp_path / "a.nrrd")
    suffixes = itertools.cycle([".nii.gz", ".nrrd", ".mha", ".nii", ".mhd"])
    for n, order in enumerate(itertools.permutations(range(3))):
        flipped = SimpleITK.Flip(image, [bool(n >> bit & 1) for bit in range(3)])
        path = tmp_path / f"{n}{next(suffixes)}"
        SimpleITK.WriteImage(SimpleITK.PermuteAxes(flipped, order), path)
        assert_in_place(read_plan(path, side="right"), {"Kidney": RIGHT})


@pytest.mark.parametrize("name", WRITERS)
def test_named_overlapping_segments_land_in_place_and_a_cut_file_is_refused(tmp_path, masks, name):
    path = tmp_path / name
    WRITERS[name](path, masks)
    assert_in_place(read_plan(path, side="right"), SENT)
    whole = path.read_bytes()
    for share in 0.02, 0.3, 0.6, 0.97:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match="cut short"):
            read_plan(path, side="right")


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj", ".vtk", ".vtp"])
@pytest.mark.parametrize("space", ["LPS", "RAS"])
def test_a_mesh_lands_in_place_and_is_refused_quietly_when_cut(
    tmp_path, masks, suffix, space, capfd
):
    path = tmp_path / f"model{suffix}"
    anatomy.write_mesh(path, masks["Kidney_R"], space)
    assert_in_place(read_plan(path, side="right"), {"Kidney": RIGHT})
    if space == "LPS":
        whole = path.read_bytes()
        for share in 0.3, 0.9:
            path.write_bytes(whole[: int(share * len(whole))])
            with pytest.raises(InputError, match=r"cut short|is open"):
                read_plan(path, side="right")
    assert capfd.readouterr() == ("", "")


def test_the_groups_of_an_obj_file_are_structures(tmp_path, masks):
    lines, count = [], 1
    for name, mask in masks.items():
        mesh = anatomy.mesh_of(mask)
        lines += [f"v {x} {y} {z}" for x, y, z in mesh.points] + [f"g {name}"]
        lines += [f"f {a} {b} {c}" for a, b, c in mesh.regular_faces + count]
        count += mesh.n_points
    (tmp_path / "all.obj").write_text("\n".join(lines) + "\n")
    assert_in_place(read_plan(tmp_path / "all.obj", side="right"), SENT)


def test_a_folder_holds_one_structure_a_file(tmp_path, masks):
    folder = tmp_path / "plan"
    folder.mkdir()
    kidney = masks["Kidney_R"]
    write_volume(folder / "kidney_right.nii.gz", Volume(kidney.voxels * 255, kidney.ijk_to_ras))
    anatomy.write_labels(folder / "kidney_left.nii.gz", [(1, LEFT)])
    anatomy.write_labels(folder / "spleen.nii.gz", [])
    anatomy.write_mesh(folder / "TUMOR.stl", masks["Renal mass"], "LPS")
    anatomy.write_mesh(folder / "Resection margin.vtp", masks["Resection margin"], "RAS")
    (folder / "notes.txt").write_text("Not a mask.")
    assert_in_place(read_plan(folder, side="right"), SENT)


def test_an_open_mesh_and_plans_in_metres_are_refused(tmp_path, masks):
    mask = masks["Kidney_R"]
    anatomy.mesh_of(mask).clip("z").save(tmp_path / "open.stl")
    anatomy.mesh_of(mask).scale(0.001).save(tmp_path / "metres.stl")
    in_metres = np.diag([0.001, 0.001, 0.001, 1]) @ mask.ijk_to_ras
    write_volume(tmp_path / "metres.nrrd", Volume(mask.voxels, in_metres))
    for name in "open.stl", "metres.stl", "metres.nrrd":
        with pytest.raises(InputError, match=r"is open|in metres"):
            read_plan(tmp_path / name, side="right")


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("i2", -1000, 999), ("u1", 0, 255), ("f4", 0, 1)]
)
def test_a_picture_is_not_taken_for_labels(tmp_path, dtype, low, high):
    voxels = np.random.default_rng(0).uniform(low, high, (30, 30, 30)).astype(dtype)
    write_volume(tmp_path / "ct.nii.gz", Volume(voxels, np.eye(4)))
    with pytest.raises(InputError, match="a CT or another picture"):
        read_plan(tmp_path / "ct.nii.gz", side="right", kidney="1")


def test_a_folder_of_dicom_slices_is_not_a_plan(tmp_path):
    pydicom.examples.ct.save_as(tmp_path / "IM0001")
    with pytest.raises(InputError, match="it is a CT"):
        read_plan(tmp_path, side="left")


def test_the_cache_follows_the_content_and_survives_damage(tmp_path, cache_folder, monkeypatch):
    path = anatomy.write_labels(tmp_path / "a.nii", [(1, RIGHT), (2, RIGHT_TUMOUR)])
    first = read_plan(path, side="right")
    with monkeypatch.context() as patch:
        patch.delattr(plan_module, "read_structures")
        assert np.array_equal(
            read_plan(path, side="right").tumour.points_mm, first.tumour.points_mm
        )
    (entry,) = cache_folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-999])
    assert np.array_equal(read_plan(path, side="right").kidney.points_mm, first.kidney.points_mm)
    anatomy.write_labels(path, [(1, LEFT)])
    assert_in_place(read_plan(path, side="right"), {"Kidney": LEFT})


def test_the_plan_command_lists_and_draws(tmp_path, masks, monkeypatch):
    path = anatomy.write_seg_nrrd(tmp_path / "a.seg.nrrd", masks | {"$x^$": masks["Kidney_R"]})
    monkeypatch.chdir(tmp_path)
    assert "Renal mass" in CliRunner().invoke(app, [str(path)]).stdout
    done = CliRunner().invoke(app, [str(path), "--side", "right", "--json"])
    assert (done.exit_code, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    assert [one["name"] for one in found["structures"]] == [*SHAPES, "$x^$"]
    assert found["structures"][0]["centre_mm"] == pytest.approx(RIGHT.centre_mm, abs=0.2)
    assert found["structures"][0]["colour"] == [1, 0.5, 0]
    assert list(found["used_ml"]) == [*SENT, "$x^$"]
    assert (tmp_path / found["picture"]).read_bytes().startswith(b"\x89PNG")
