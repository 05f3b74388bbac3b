"""A search from nothing, and the next sweep, beside SimpleITK's local registration."""

import time

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from appliance.guidance.kidney.auto import bending
from appliance.guidance.kidney.methods import Registrar
from appliance.guidance.kidney.model import KidneyModel
from appliance.guidance.kidney.warm_up import warm_up
from calibration.probe import BUILT_IN_PROBES
from calibration.transforms import apply, compose, rigid_motion, unit
from drivers.imaging.conversion import convert_sweep
from drivers.imaging.plan import registration_error_mm
from simulators.cases import random_case
from tests.benchmarks.timing import median_seconds, report
from tests.trials import placed_points, verdict_on

SEEDS = range(200_000, 200_010)


def itk_image(voxels, ijk_to_world):
    """RAS is used as ITK's world throughout, so nothing is converted."""
    image = sitk.GetImageFromArray(voxels)
    spacing = np.linalg.norm(ijk_to_world[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(ijk_to_world[:3, 3].tolist())
    image.SetDirection((ijk_to_world[:3, :3] / spacing).ravel().tolist())
    return image


def signed_distance_mm(surface):
    """On a 1 mm grid, exact out to 12 mm from the surface."""
    low_mm = surface.points_mm.min(axis=0) - 12
    k, j, i = np.indices(np.ceil(np.ptp(surface.points_mm, axis=0) + 24).astype(int)[::-1])
    grid_mm = np.stack([i, j, k], axis=-1) + low_mm
    gaps_mm, nearest = KDTree(surface.points_mm).query(grid_mm, eps=0.1, workers=-1)
    outward = np.sum((grid_mm - surface.points_mm[nearest]) * surface.normals[nearest], axis=-1)
    return np.copysign(gaps_mm, outward), compose(np.eye(3), low_mm)


def mutual_information(case, sweep, rng):
    """The peer's seconds and pose. Its images are prepared outside the time."""
    distance_mm, grid_to_ct = signed_distance_mm(case.plan.kidney)
    fixed = itk_image(np.clip(distance_mm, -4, 4).astype(np.float32), grid_to_ct)
    mask = itk_image((np.abs(distance_mm) < 10).astype(np.uint8), grid_to_ct)
    volume = convert_sweep(sweep, spacing_mm=1.0)
    moving = itk_image(volume.voxels.astype(np.float32), volume.ijk_to_ras)
    centre_mm = case.plan.kidney.points_mm.mean(axis=0)
    turn, shift = unit(rng.normal(size=(2, 3)))
    start = case.ct_to_transducer @ rigid_motion(
        np.radians(10) * turn, 5 * shift, centre_mm=centre_mm
    )
    transform = sitk.VersorRigid3DTransform()
    transform.SetCenter(centre_mm.tolist())
    transform.SetMatrix(start[:3, :3].ravel().tolist(), 1e-6)
    transform.SetTranslation((apply(start, centre_mm) - centre_mm).tolist())

    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(24)
    method.SetMetricFixedMask(mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.15, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1])
    method.SetOptimizerAsRegularStepGradientDescent(1.5, 0.02, 120)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform)
    began_s = time.perf_counter()
    method.Execute(fixed, moving)
    seconds = time.perf_counter() - began_s
    return seconds, compose(
        np.reshape(transform.GetMatrix(), (3, 3)), transform.TransformPoint([0.0] * 3)
    )


def main():
    warm_up()
    rows = []
    for seed in SEEDS:
        grade = ("clear", "typical")[seed % 2]
        case = random_case(seed, grade=grade, probe=BUILT_IN_PROBES["4dc7"])
        sweeps = case.sweep(0), case.sweep(1)
        registrar = Registrar(KidneyModel.of(case.plan), method="auto", start=None, clicks=None)
        runs = []
        for sweep in sweeps:
            began_s = time.perf_counter()
            pose = registrar.register(sweep).ct_to_reference
            runs.append((time.perf_counter() - began_s, pose))
        runs.append(mutual_information(case, sweeps[0], np.random.default_rng(seed)))
        true = case.true_points()
        rows.append(
            [(s, registration_error_mm(placed_points(case.plan, at), true)) for s, at in runs]
        )
    first, following, (peer_s, peer_mm) = np.median(rows, axis=0)
    for work, (ours_s, ours_mm), target in (
        ("Registration from nothing", first, 4),
        ("Registration of the next sweep", following, 50),
    ):
        agreement = f"median error {ours_mm:.2f} mm against {peer_mm:.2f} mm"
        report(work, ours_s, "SimpleITK", peer_s, target=target, agreement=agreement)
    found = verdict_on(sweeps[0], KidneyModel.of(case.plan)).alignment
    print(f"Deformation: {1000 * median_seconds(lambda: bending(found))[0]:.0f} ms (limit 300 ms)")


if __name__ == "__main__":
    main()
