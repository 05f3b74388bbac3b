import numpy as np
import pytest
import pyvista

from calibration.errors import InputError
from drivers.files.surfaces import write_surfaces
from drivers.imaging.meshes import edges, is_closed, shells
from drivers.imaging.surfaces import mask_volume_ml, surface_of
from drivers.imaging.volume import Volume
from tests.unit.files.anatomy import RIGHT, RIGHT_TUMOUR, Ellipsoid, label_map


@pytest.mark.parametrize(
    ("spacing_mm", "rms_mm"),
    [((1, 1, 1), 0.1), ((0.8, 0.8, 5), 0.25), ((5, 0.8, 0.8), 0.25), ((3, 3, 3), 0.3)],
)
def test_a_kidney_is_smooth_closed_even_and_true(spacing_mm, rms_mm):
    surface = surface_of(label_map([(1, RIGHT)], spacing_mm))
    errors_mm = RIGHT.distance_mm(surface.points_mm)
    tilts = np.arccos(np.sum(surface.normals * RIGHT.normals(surface.points_mm), axis=1))
    lengths_mm = np.linalg.norm(
        np.diff(surface.points_mm[edges(surface.triangles)], axis=1), axis=2
    )
    assert is_closed(surface)
    assert surface.volume_ml == pytest.approx(RIGHT.volume_ml, rel=0.01)
    error_mm = np.sqrt(np.mean(errors_mm**2))
    print(f"Voxels of {spacing_mm} mm: {error_mm:.2f} mm RMS")
    assert error_mm < rms_mm
    assert np.degrees(np.percentile(tilts, 95)) < 10
    assert 8000 < len(surface.triangles) < 15000
    assert np.percentile(lengths_mm, 1) > 0.4 * np.median(lengths_mm)


@pytest.mark.parametrize("radii_mm", [6, 13, (2.5, 2.5, 45), (25, 25, 2)])
def test_small_and_thin_things_keep_their_volume(radii_mm):
    mask = label_map([(1, Ellipsoid(RIGHT.centre_mm, radii_mm))], (0.8, 0.8, 5))
    surface = surface_of(mask)
    assert is_closed(surface)
    assert surface.volume_ml == pytest.approx(mask_volume_ml(mask), rel=0.02)


def test_specks_go_and_a_cavity_stays():
    speck, cavity = Ellipsoid((-200, 40, 300), 2), Ellipsoid(RIGHT.centre_mm, 12)
    surface = surface_of(label_map([(1, RIGHT), (1, speck), (0, cavity)]))
    wall, outside = sorted(shells(surface), key=lambda part: part.volume_ml)
    assert wall.volume_ml < 0
    # The two curve opposite ways, so one offset cannot hide smoothing's bias in both.
    assert abs(cavity.distance_mm(wall.points_mm).mean()) < 0.1
    assert abs(RIGHT.distance_mm(outside.points_mm).mean()) < 0.1


def test_a_mask_that_fills_its_grid_is_closed_and_an_empty_one_refused():
    assert is_closed(surface_of(Volume(np.ones((9, 9, 9)), np.eye(4))))
    assert surface_of(Volume(np.ones((1, 1, 1)), np.eye(4))).volume_ml > 0
    with pytest.raises(InputError, match="empty"):
        surface_of(Volume(np.zeros((9, 9, 9)), np.eye(4)))


def test_surfaces_are_written_in_marked_ras_inside_their_folder(tmp_path):
    surface = surface_of(label_map([(1, RIGHT_TUMOUR)]))
    write_surfaces(tmp_path / "new", {"Tumour": surface, "../a/b": surface})
    assert len(list((tmp_path / "new").glob("*.vtp"))) == len(list(tmp_path.rglob("*.vtp"))) == 2
    mesh = pyvista.read(tmp_path / "new" / "Tumour.vtp")
    assert list(mesh.field_data["SPACE"]) == ["RAS"]
    assert np.allclose(mesh.points, surface.points_mm)
