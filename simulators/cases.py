"""Draws cases at random, each from a seed."""

from dataclasses import replace
from functools import cache

import numpy as np

from calibration.arrays import Floats, Matrix
from calibration.errors import InputError
from calibration.probe import Probe
from calibration.transforms import apply, rotate, translation, unit
from drivers.imaging.plan import Side
from drivers.imaging.volume import Volume
from simulators.anatomy import Anatomy, anatomy_of, labels_of
from simulators.approach import random_approach
from simulators.case import Abdomen, Case
from simulators.case_files import write_case
from simulators.grades import DIFFICULTIES, Grade
from simulators.kidneys import random_anatomy
from simulators.motion import Breathing, Deformation
from simulators.picture import Picture
from simulators.placement import View, depth_setting, flank_pose, random_probe, slid_aside
from simulators.rays import Patient
from simulators.rods import WithRod
from simulators.scanning import Scan
from simulators.surroundings import random_surroundings
from simulators.tissue import Band, random_organ
from simulators.wall import random_wall

__all__ = ["Case", "random_case", "write_case"]

_ROD_ECHO_DB = (11.0, 22.0)
_OUT_OF_VIEW_MM = 1000.0
_ABOVE_THE_KIDNEYS_MM = 150.0


def random_case(
    seed: int,
    *,
    grade: Grade = "typical",
    breathing_mm: float = 0.0,
    breath_hold_s: float = 0.0,
    deformation_mm: float = 0.0,
    labels: Volume | None = None,
    ct: Volume | None = None,
    side: Side | None = None,
    probe: Probe | None = None,
    flipped: bool = False,
    band: Band = "normal",
    view: View = "full",
    instrument_mm: float | None = None,
) -> Case:
    """Draw a case. An option changes only what it names: the rest follows from the seed.

    `labels` (1 kidney, 2 tumour) replaces the procedural kidney, and `ct`, in Hounsfield units and
    the same patient space, replaces its procedural neighbours. `instrument_mm` is the diameter of
    a rod that keeps approaching the tumour.
    """
    if ct is not None and labels is None:
        raise InputError("a CT alone does not say where the kidney is; give its label map too")
    shapes, outlines, probes, poses, bends, organs, neighbours, walls, pictures, breaths = (
        np.random.default_rng(seed).spawn(10)
    )
    probe, difficulty = probe or random_probe(probes), DIFFICULTIES[grade]
    if probe.motor is None:
        raise InputError("the simulated scanner sweeps with a motor; choose a motorised probe")
    if labels is None:
        drawn_side: Side = "left" if shapes.random() < 0.5 else "right"
        planned = random_anatomy(shapes, side := side or drawn_side)
    else:
        planned = anatomy_of(labels)
        side = side or planned.likely_side
    deformation = Deformation.random(bends, planned, deformation_mm) if deformation_mm else None
    anatomy = deformation.bent(planned) if deformation else planned

    pose = flank_pose(poses, planned, side, flipped=flipped)
    kidney_mm = apply(pose, planned.inner_points_mm)
    geometry = depth_setting(poses, probe, kidney_mm)
    if view == "partial":
        pose = slid_aside(poses, pose, planned, geometry, probe.motor)
    organ_pose = pose
    if view == "absent":
        organ_pose = translation([_OUT_OF_VIEW_MM, 0, 0]) @ pose
        if ct is not None:
            pose = pose @ translation([0, 0, -_ABOVE_THE_KIDNEYS_MM])

    footward = _footward(pose, planned)
    room_mm = kidney_mm[:, 1].min() - deformation_mm - 0.2 * breathing_mm
    patient = Patient(
        random_wall(walls, difficulty, room_mm),
        random_surroundings(
            neighbours, anatomy, side, pose, difficulty, ct=ct, with_kidney=view != "absent"
        ),
        random_organ(organs, anatomy, organ_pose, difficulty, band),
    )
    scene = Abdomen(patient, Breathing.random(breaths, breathing_mm, footward, breath_hold_s))
    speed_error = pictures.choice([-1, 1]) * pictures.uniform(*difficulty.sound_speed_error)
    scan = Scan(scene, geometry, probe.motor, Picture.random(pictures), float(1 + speed_error))
    approach = None
    if instrument_mm:
        approach = random_approach(poses, anatomy, pose, scan, instrument_mm)
        scan = replace(scan, scene=WithRod.random(poses, scene, approach.at, _ROD_ECHO_DB))
    return Case(
        seed,
        grade,
        side,
        probe,
        None if view == "absent" else pose,
        scan,
        anatomy,
        deformation,
        cache(lambda: labels or labels_of(planned, outlines)),
        approach,
    )


def _footward(ct_to_transducer: Matrix, anatomy: Anatomy) -> Floats:
    """A kidney slides down the psoas, between its own axis and the body's, and under the wall."""
    direction = rotate(ct_to_transducer, -anatomy.long_axis - [0, 0, 1])
    return unit(direction * [1, 0.5, 1])
