"""What guidance tells the consoles, the page and the recorder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from appliance.guidance.instrument.report import InstrumentReport
from calibration.arrays import Floats
from calibration.pose import Pose
from drivers.imaging.plan import TUMOUR, Surface

OUT_OF_DATE = "the pose is out of date; waiting for new pictures"


class State(StrEnum):
    WAITING = "waiting"
    SEARCHING = "searching"
    TRACKING = "tracking"
    HELD = "held"
    LOST = "lost"


@dataclass(frozen=True, eq=False)
class Guidance:
    state: State
    reason: str
    error_bound_mm: float | None = None
    age_s: float | None = None
    ct_to_reference: Pose | None = None
    """The rigid part of the pose; None whenever nothing may be shown."""
    timestamp_s: float | None = None
    """The scanner's stamp on the newest slice behind the pose."""
    structures_ct: Mapping[str, Surface] = field(default_factory=dict)
    """Every structure of the plan, with its deformation, before the rigid part."""
    support: Floats | None = None
    """How well the picture supports each point of the kidney, from 0 to 1."""
    instrument: InstrumentReport | None = None
    """None when it is turned off."""
    instrument_margin_mm: float = 0.0

    def at(self, now_s: float) -> "Guidance":
        """The same report, aged; lost if its pose has expired with no newer report to follow."""
        pose = self.ct_to_reference
        aged = replace(self, instrument=self.instrument.at(now_s)) if self.instrument else self
        if pose is None:
            return aged
        if pose.valid_at(now_s):
            return replace(aged, age_s=max(now_s - pose.time_s, 0.0))
        return aged.lost(OUT_OF_DATE)

    def lost(self, reason: str) -> "Guidance":
        """The same report with its pose hidden."""
        return Guidance(
            State.LOST,
            reason,
            structures_ct=self.structures_ct,
            instrument=self.instrument,
            instrument_margin_mm=self.instrument_margin_mm,
        )

    def surfaces(self) -> dict[str, Surface | None]:
        """Every structure in Reference, or None for each when the pose may not be shown."""
        pose = self.ct_to_reference
        return {
            name: surface.transformed(pose.matrix) if pose else None
            for name, surface in self.structures_ct.items()
        }

    def summary(self) -> dict[str, object]:
        """The fields of the `Guidance` JSON."""
        return {
            "state": self.state.value,
            "reason": self.reason,
            "error_bound_mm": self.error_bound_mm,
            "age_s": self.age_s,
            "instrument": self._instrument_summary,
        }

    @cached_property
    def _instrument_summary(self) -> dict[str, object] | None:
        if self.instrument is None:
            return None
        pose, tumour = self.ct_to_reference, self.structures_ct.get(TUMOUR)
        tracked = self.state is State.TRACKING
        placed = tumour.transformed(pose.matrix) if tracked and pose and tumour else None
        return self.instrument.summary(placed, self.instrument_margin_mm)
