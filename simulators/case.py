"""A seeded patient under a probe, with the answers known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.arrays import Matrix, Points
from calibration.probe import Probe
from calibration.transforms import apply
from drivers.imaging.plan import Plan, Side
from drivers.imaging.surfaces import surface_of
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume
from simulators.anatomy import KIDNEY_LABEL, TUMOUR_LABEL, Anatomy
from simulators.approach import Approach
from simulators.clicks import edge_clicks
from simulators.grades import Grade
from simulators.motion import Breathing, Deformation
from simulators.rays import Echoes, Patient, Rays
from simulators.scanning import Scan


@dataclass(frozen=True, eq=False)
class Abdomen:
    patient: Patient
    breathing: Breathing

    def shift_mm(self, time_s: float) -> Points:
        return self.breathing.shift_mm(time_s)

    def echoes(self, rays: Rays, time_s: float) -> Echoes:
        return self.patient.echoes(rays, self.shift_mm(time_s))


@dataclass(frozen=True, eq=False)
class Case:
    """There is no tracker, so Reference is Transducer."""

    seed: int
    grade: Grade
    side: Side
    probe: Probe
    ct_to_transducer: Matrix | None
    """At rest; None when no kidney is in view."""
    scan: Scan
    anatomy: Anatomy
    """As the probe finds it: in Ct, but deformed."""
    deformation: Deformation | None
    outline: Callable[[], Volume]
    instrument: Approach | None = None
    """`instrument.at(time_s)` is the true rod."""

    @property
    def labels(self) -> Volume:
        return self.outline()

    @cached_property
    def plan(self) -> Plan:
        kidney, tumour = (
            Volume(self.labels.voxels == label, self.labels.ijk_to_ras)
            for label in (KIDNEY_LABEL, TUMOUR_LABEL)
        )
        return Plan(
            surface_of(kidney), self.side, surface_of(tumour) if tumour.voxels.any() else None
        )

    def slice_at(self, number: int) -> Slice:
        return self.scan.slice_at(number)

    def sweep(self, index: int = 0) -> Sweep:
        return self.scan.sweep(index)

    def shift_mm(self, time_s: float) -> Points:
        """What breathing adds to the translation of `ct_to_transducer`."""
        return self.scan.scene.shift_mm(time_s)

    def true_points(self, time_s: float = 0.0) -> dict[str, Points]:
        """Where the plan's points are; empty when no kidney is in view."""
        return {name: at + self.shift_mm(time_s) for name, at in self._resting_points.items()}

    @cached_property
    def _resting_points(self) -> dict[str, Points]:
        if self.ct_to_transducer is None:
            return {}
        bend = self.deformation.moved if self.deformation else np.asarray
        return {
            name: apply(self.ct_to_transducer, bend(surface.points_mm))
            for name, surface in self.plan.structures.items()
        }

    def clicks(self, count: int, error_mm: float = 2.0) -> Points:
        """Points on the edge as the first sweep shows it; none when no kidney is in view."""
        if self.ct_to_transducer is None:
            return np.empty((0, 3))
        rng = np.random.default_rng([self.seed, count])
        edge_mm = apply(self.ct_to_transducer, self.anatomy.outer_points_mm)
        return edge_clicks(rng, self.scan, edge_mm, count, error_mm)
