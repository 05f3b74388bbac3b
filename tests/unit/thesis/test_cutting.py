import numpy as np
import pytest
import pyvista

from appliance.guidance.kidney.thesis.guides import RAYS, guides_of
from calibration.transforms import rigid_motion, translation, unit
from drivers.imaging.cutting import cut_surface, filled, grid_around
from drivers.imaging.meshes import joined
from drivers.imaging.plan import Surface
from tests.unit.thesis.peers import length_mm, vtk_cuts, vtk_length_mm
from tests.unit.thesis.shapes import RADII_MM, ellipsoid_surface, lumpy


def area_mm2(outline):
    (x0, y0), (x1, y1) = outline.transpose(1, 2, 0)
    return np.sum(x0 * y1 - x1 * y0) / 2


def test_cuts_agree_with_vtk():
    surface, rng = lumpy(ellipsoid_surface()), np.random.default_rng(0)
    planes = np.stack(
        [
            rigid_motion(*rng.normal(0, [[1], [20]], (2, 3)), centre_mm=np.zeros(3))
            for _ in range(30)
        ]
    )
    mesh = pyvista.PolyData.from_regular_faces(surface.points_mm, surface.triangles)
    expected = [vtk_length_mm(cut) for cut in vtk_cuts(mesh, planes)]
    assert 0 in expected
    assert list(map(length_mm, cut_surface(surface, planes))) == pytest.approx(expected, abs=1e-3)


def test_an_outline_is_closed_and_anticlockwise():
    (outline,) = cut_surface(ellipsoid_surface(), translation([7, 0, 12])[None])
    assert area_mm2(outline) == pytest.approx(np.pi * 50 * 28 * (1 - (12 / 20) ** 2), rel=0.005)
    assert sorted(map(tuple, outline[:, 0])) == sorted(map(tuple, outline[:, 1]))
    assert outline[..., 0].max() == pytest.approx(40 - 7, abs=0.1)


def test_a_plane_through_vertices_still_gives_a_whole_outline():
    mesh = pyvista.Octahedron(radius=10).triangulate()
    surface = Surface(np.round(mesh.points.astype(float), 4), np.array(mesh.regular_faces))
    assert np.count_nonzero(surface.points_mm[:, 2] == 0) == 4
    (outline,) = cut_surface(surface, np.eye(4)[None])
    assert abs(area_mm2(outline)) == pytest.approx(200, rel=1e-3)


def test_filling_keeps_the_volume_and_the_place():
    surface = ellipsoid_surface().transformed(translation([3.3, -8.1, 100.4]))
    origin_mm, shape = grid_around(surface.points_mm, margin_mm=3, spacing_mm=1.5)
    inside = filled(surface, origin_mm, shape, 1.5)
    assert inside.sum() * 1.5**3 / 1000 == pytest.approx(surface.volume_ml, rel=0.002)
    centre = [np.average(index, weights=inside) for index in np.indices(shape)[::-1]]
    assert origin_mm + 1.5 * np.array(centre) == pytest.approx([3.3, -8.1, 100.4], abs=0.05)


def test_guide_points_are_equiangular_and_face_outward():
    guides = guides_of(ellipsoid_surface(), np.stack([translation([0, 0, z]) for z in (30, 0.1)]))
    assert guides.planes.tolist() == [1]
    (points_mm,), (normals,) = guides.points_mm, guides.normals
    assert points_mm.shape == (120, 2)
    assert unit(points_mm) == pytest.approx(RAYS, abs=0.01)
    assert np.linalg.norm(points_mm / RADII_MM[:2], axis=1) == pytest.approx(1, abs=0.005)
    assert np.sum(normals * unit(points_mm / RADII_MM[:2] ** 2), axis=1).min() > 0.99


def test_no_guide_point_lies_between_two_pieces():
    ball = ellipsoid_surface(np.full(3, 10.0))
    pair = joined([ball.transformed(translation([x, 0, 0])) for x in (-25, 25)])
    guides = guides_of(pair, translation([0, 0, 0.1])[None])
    points_mm = guides.points_mm[guides.crossed]
    assert 20 < len(points_mm) < 40
    assert np.hypot(np.abs(points_mm[:, 0]) - 25, points_mm[:, 1]) == pytest.approx(10, abs=0.1)
