"""Case folders: a sweep, its plan and the known answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from calibration.arrays import Matrix, Points
from calibration.errors import InputError
from calibration.transforms import is_rigid, translation
from drivers.files.access import naming, read_text
from drivers.files.plan import read_plan
from drivers.files.points import read_points
from drivers.files.probe import read_probe
from drivers.files.sweeps import read_sweeps
from drivers.imaging.plan import Plan, Side
from drivers.imaging.sweep import Sweep

SWEEP, PLAN, TRUTH = "sweep.igs.mha", "plan.nii.gz", "truth.json"
POINTS, PROBE = "points.mrk.json", "probe.toml"


class NoKidneyError(InputError):
    """The case is sound, but its answer is that there is nothing to find."""


class _Truth(BaseModel):
    side: Side
    ct_to_transducer: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]] | None
    shift_mm: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat]] = []
    """What breathing adds to the translation at each slice, in the order of the file."""


@dataclass(frozen=True, eq=False)
class KnownCase:
    folder: Path
    sweep: Sweep
    """The file's first."""
    plan: Plan
    ct_to_reference: Matrix
    """At the sweep's newest slice."""
    clicks_mm: Points | None


def find_cases(folder: Path) -> list[Path]:
    """The folder itself if it is a case, otherwise those in it that hold a plan."""
    with naming(folder):
        inside = sorted(folder.iterdir())
        if any(path.name in (SWEEP, PLAN, TRUTH) for path in inside):
            return [folder]
        cases = [path for path in inside if (path / PLAN).exists()]
        if not cases:
            raise InputError(f"it holds no case; give folders with {SWEEP}, {PLAN} and {TRUTH}")
        return cases


def read_case(folder: Path) -> KnownCase:
    truth = _read_truth(folder / TRUTH)
    if truth.ct_to_transducer is None:
        raise NoKidneyError(f"{folder}: no kidney is in view, so there is no error to measure")
    sweep = read_sweeps(folder / SWEEP, read_probe(_probe_path(folder)))[0]
    shifts_mm = truth.shift_mm[: len(sweep.slices)] or [(0.0, 0.0, 0.0)]
    ct_to_transducer = translation(shifts_mm[-1]) @ np.array(truth.ct_to_transducer)
    ct_to_reference = sweep.transducer_to_reference @ ct_to_transducer
    clicks_mm = read_points(folder / POINTS) if (folder / POINTS).exists() else None
    plan = read_plan(folder / PLAN, side=truth.side)
    return KnownCase(folder, sweep, plan, ct_to_reference, clicks_mm)


def _read_truth(path: Path) -> _Truth:
    with naming(path):
        truth = _Truth.model_validate_json(read_text(path))
        if truth.ct_to_transducer is not None and not is_rigid(np.array(truth.ct_to_transducer)):
            raise InputError("ct_to_transducer is not a rigid 4x4 matrix; give its four rows")
        return truth


def _probe_path(folder: Path) -> Path:
    for path in (folder / PROBE, folder.resolve().parent / PROBE):
        if path.exists():
            return path
    raise InputError(f"{folder}: there is no {PROBE} in it or its parent; add the probe's profile")
