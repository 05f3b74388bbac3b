"""The instrument's accuracy on simulated pictures. Constants were fitted on other seeds."""

import sys
from dataclasses import replace

import numpy as np

from appliance.guidance.instrument.finder import Finder
from appliance.guidance.instrument.published.pipeline import Stages, segment
from simulators.cardiac import BEAM, VOXEL_MM, random_cardiac_scene
from simulators.cases import random_case
from simulators.pool import random_pool

FIRST_SEED = 70_000
STAGES = {
    "thresholds, PCA": Stages(em=False, watershed=False, follow_axis=False),
    "EM, PCA": Stages(watershed=False, follow_axis=False),
    "EM, PCA, watershed": Stages(follow_axis=False),
    "EM, PCA, watershed, axis (em-pca-watershed)": Stages(),
    "the same with --neighbours": Stages(neighbours=True),
    "thresholds, PCA, watershed, axis (threshold)": Stages(em=False),
}


def angle_deg(found, true):
    return np.degrees(np.arccos(np.clip(found.direction @ true.direction, -1, 1)))


def volumes(count=50):
    """As in the paper: half fiberglass and half epoxy, and half of each touching the wall."""
    errors = {name: [] for name in [*STAGES, "auto"]}
    for n in range(count):
        material = ["fiberglass", "epoxy"][n // 2 % 2]
        scene = random_cardiac_scene(FIRST_SEED + n, material=material, touching=n % 2 == 1)
        volume, rod = scene.volume_at(), scene.rod_at(0.0)
        for name, stages in STAGES.items():
            if tip := segment(volume, scene.material, rod.diameter_mm, stages).tip:
                errors[name].append(np.linalg.norm(tip.face_mm - rod.face_tip_mm(BEAM)))
        if sighting := Finder(rod.diameter_mm).find(volume):
            errors["auto"].append(np.linalg.norm(sighting.rod.tip_mm - rod.tip_mm))
    for name, errors_mm in errors.items():
        voxels = np.array(errors_mm) / VOXEL_MM
        print(
            f"{name}: found in {len(voxels)} of {count}; {voxels.mean():.2f} +/- "
            f"{voxels.std():.2f} voxels, median {np.median(voxels):.2f}, worst {voxels.max():.1f}",
            flush=True,
        )


def in_pool(seed, contact):
    pool = random_pool(seed, contact)
    return pool.scan.sweep(0), pool.rod


def in_fat(seed):
    """The rod is held still, somewhere on its way to the tumour."""
    case = random_case(seed, instrument_mm=3 + seed % 4)
    rod = case.instrument.at(seed)
    return replace(case.scan, scene=replace(case.scan.scene, rod_at=lambda _: rod)).sweep(0), rod


def sweeps(count=50):
    scenes = {
        "free in blood": lambda seed: in_pool(seed, "free"),
        "touching the wall": lambda seed: in_pool(seed + count, "touching"),
        "beside a kidney": in_fat,
    }
    for name, scene in scenes.items():
        errors = []
        for sweep, rod in map(scene, range(FIRST_SEED, FIRST_SEED + count)):
            if found := Finder(rod.diameter_mm).find(sweep):
                tip_mm = np.linalg.norm(found.rod.tip_mm - rod.tip_mm)
                errors.append([tip_mm, angle_deg(found.rod, rod), found.at_edge])
        tip_mm, axis_deg, at_edge = np.array(errors).T
        print(
            f"{name}: found in {len(errors)} of {count}; median tip {np.median(tip_mm):.2f} mm, "
            f"axis {np.median(axis_deg):.2f} degrees; {at_edge.sum():.0f} out of sight; "
            f"others over 5 mm: {tip_mm[(tip_mm > 5) & (at_edge == 0)].round(1)}",
            flush=True,
        )


def absences(count=100):
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        grade = ["clear", "typical", "hard", None][seed % 4]
        sweep = random_case(seed, grade=grade).sweep() if grade else in_pool(seed, "absent")[0]
        if Finder(3 + seed // 4 % 4).find(sweep):
            found.append(seed)
    print(f"no instrument: found in {len(found)} of {count} {found}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["volumes", "sweeps", "absences"]:
        {"volumes": volumes, "sweeps": sweeps, "absences": absences}[part]()
