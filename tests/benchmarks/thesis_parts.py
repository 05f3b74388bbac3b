"""Phase congruency, mesh cutting, ICP and CPD beside their fastest peers, on one thread."""

import os
import time
from functools import partial

import numpy as np
import open3d
import pyvista
from scipy import ndimage

from appliance.guidance.kidney.model import spread_order
from appliance.guidance.kidney.thesis import fitters
from appliance.guidance.kidney.thesis.cpd import coherent_point_drift
from appliance.guidance.kidney.thesis.icp import EDGE_SCATTER_MM, fit_icp
from appliance.guidance.kidney.thesis.phase import phase_congruency
from calibration.geometry import plane_to_transducer
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import apply, rigid_motion
from drivers.imaging.cutting import cut_surface
from simulators.cases import random_case
from tests.benchmarks.timing import median_seconds, report
from tests.unit.thesis import peers
from tests.unit.thesis.shapes import plane_edges_picture

_CASE = random_case(2)
KIDNEY = _CASE.plan.kidney.transformed(_CASE.ct_to_transducer)


def phase():
    picture = plane_edges_picture()
    peer_s, expected = median_seconds(lambda: peers.phasepack_congruency(picture), repeats=3)
    ours_s, found = median_seconds(lambda: phase_congruency(picture, pixels_per_mm=3))
    gap = np.abs(found - expected).max()
    assert gap < 2e-3
    work = "Phase congruency, 450x600"
    report(work, ours_s, "phasepack", peer_s, target=6, agreement=f"largest difference {gap:.0e}")
    ours_s, found = median_seconds(lambda: phase_congruency(picture, pixels_per_mm=3, stride=2))
    # Compared at every pixel, by the interpolation that the trackers read it with.
    whole = [
        ndimage.map_coordinates(one, np.indices(picture.shape) / 2, order=1, mode="nearest")
        for one in found
    ]
    r = np.corrcoef(np.ravel(whole), expected.ravel())[0, 1]
    assert r >= 0.995
    report(f"{work}, band-limited", ours_s, "phasepack", peer_s, target=20, agreement=f"r {r:.4f}")


def cutting():
    geometry = BUILT_IN_PROBES["4dc7"].geometry(128, 480)
    planes = np.stack([plane_to_transducer(geometry, angle) for angle in np.linspace(-29, 29, 80)])
    mesh = pyvista.PolyData.from_regular_faces(KIDNEY.points_mm, KIDNEY.triangles)
    peer_s, cuts = median_seconds(lambda: peers.vtk_cuts(mesh, planes))
    ours_s, outlines = median_seconds(lambda: cut_surface(KIDNEY, planes))
    gap_mm = max(
        abs(peers.vtk_length_mm(cut) - peers.length_mm(outline))
        for cut, outline in zip(cuts, outlines, strict=True)
    )
    assert gap_mm < 1e-3
    work = f"Mesh cut by 80 planes, {len(KIDNEY.triangles)} triangles"
    report(work, ours_s, "VTK", peer_s, target=5, agreement=f"lengths within {gap_mm:.0e} mm")


def icp():
    rng, methods = np.random.default_rng(0), open3d.pipelines.registration
    motion = rigid_motion(
        [0.08, -0.1, 0.06], np.array([3, -2, 3]), centre_mm=KIDNEY.points_mm.mean(axis=0)
    )
    points_mm = apply(motion, rng.choice(KIDNEY.points_mm, 3000)) + rng.normal(0, 0.5, (3000, 3))
    points_mm[:300] += rng.normal(0, 5, (300, 3))
    source, target = (
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(one))
        for one in (points_mm, KIDNEY.points_mm)
    )
    target.normals = open3d.utility.Vector3dVector(KIDNEY.normals)
    robust = methods.TransformationEstimationPointToPlane(methods.CauchyLoss(EDGE_SCATTER_MM))
    ours_s, fit = median_seconds(lambda: fit_icp(KIDNEY, points_mm), repeats=21)
    # By default Open3D iterates past the accuracy that we stop at, so it is timed both ways.
    for peer, change in (("Open3D", 1e-6), ("Open3D stopped early", 1e-3)):
        stop = methods.ICPConvergenceCriteria(relative_fitness=change, relative_rmse=change)
        peer_s, result = median_seconds(
            partial(methods.registration_icp, source, target, 30, np.eye(4), robust, stop)
        )
        there_and_back = apply(result.transformation @ fit.ct_to_reference, KIDNEY.points_mm)
        gap_mm = np.linalg.norm(there_and_back - KIDNEY.points_mm, axis=1).mean()
        assert gap_mm < 0.1
        agreement = f"poses {gap_mm:.3f} mm apart"
        report("Robust ICP, 3,000 points", ours_s, peer, peer_s, target=4, agreement=agreement)


def cpd():
    source, target = (KIDNEY.points_mm[spread_order(KIDNEY.points_mm, n)] for n in (1000, 3000))
    target = target + 3 * np.sin(target[:, [2, 0, 1]] / 30)
    options = {
        "width_mm": fitters.CPD_WIDTH_MM,
        "stiffness": fitters.CPD_STIFFNESS,
        "variance_mm2": fitters.CPD_START_VARIANCE_MM2,
        # As many as this fit takes. Left to the tolerance, rounding can stop one a step sooner.
        "max_iterations": 33,
        "tolerance_mm2": 0,
    }
    began_s = time.perf_counter()
    expected = peers.pycpd_drift(source, target, **options)
    peer_s = time.perf_counter() - began_s
    ours_s, found = median_seconds(
        lambda: coherent_point_drift(source, target, **options)(source), repeats=3
    )
    gap_mm = np.linalg.norm(found - expected, axis=1).max()
    assert gap_mm < 0.05
    agreement = f"points within {gap_mm:.3f} mm"
    report("CPD, 1,000 to 3,000 points", ours_s, "pycpd", peer_s, target=10, agreement=agreement)


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # The peers' pools too.
    for benchmark in (phase, cutting, icp, cpd):
        benchmark()
