"""What the consoles are told about the instrument."""

from dataclasses import dataclass, replace

from appliance.guidance.instrument.distance import signed_distance_mm
from appliance.guidance.instrument.sighting import Sighting
from calibration.arrays import Matrix, Points
from drivers.imaging.plan import Surface

FRESH_S = 1.0
"""No distance is given from a tip older than this."""
SHOWN_S = 6.0
"""A slow motor can take two sweeps to pass the tip again; after that the rod is not shown."""
MODEL_LENGTH_MM = 100.0


@dataclass(frozen=True, eq=False)
class InstrumentReport:
    """Everything is in Reference, and None unless the instrument is found."""

    sighting: Sighting | None = None
    seen_s: float = 0.0
    age_s: float | None = None

    def at(self, now_s: float) -> "InstrumentReport":
        """The same report, aged."""
        if self.sighting is None or now_s - self.seen_s > SHOWN_S:
            return InstrumentReport()
        return replace(self, age_s=max(now_s - self.seen_s, 0.0))

    @property
    def found(self) -> bool:
        return self.sighting is not None

    @property
    def at_edge(self) -> bool:
        return self.sighting is not None and self.sighting.at_edge

    @property
    def tip_mm(self) -> Points | None:
        return self.sighting.rod.tip_mm if self.sighting else None

    @property
    def direction(self) -> Points | None:
        return self.sighting.rod.direction if self.sighting else None

    @property
    def tip_to_reference(self) -> Matrix | None:
        return self.sighting.rod.tip_to_frame if self.sighting else None

    @property
    def surface(self) -> Surface | None:
        return self.sighting.rod.surface(MODEL_LENGTH_MM) if self.sighting else None

    def distance_mm(self, tumour: Surface | None) -> float | None:
        """From the tip, negative inside. Pass no tumour unless its own pose is being tracked."""
        fresh = self.age_s is not None and self.age_s <= FRESH_S
        if tumour is None or self.tip_mm is None or self.at_edge or not fresh:
            return None
        return signed_distance_mm(self.tip_mm, tumour)

    def summary(self, tumour: Surface | None, margin_mm: float) -> dict[str, object]:
        """The `instrument` field of the `Guidance` JSON."""
        distance_mm = self.distance_mm(tumour)
        return {
            **sighting_fields(self.sighting),
            "age_s": self.age_s,
            "distance_mm": distance_mm,
            "warning": distance_mm is not None and distance_mm <= margin_mm,
        }


def sighting_fields(sighting: Sighting | None) -> dict[str, object]:
    return {
        "found": sighting is not None,
        "tip_mm": sighting.rod.tip_mm.tolist() if sighting else None,
        "direction": sighting.rod.direction.tolist() if sighting else None,
        "at_edge": sighting.at_edge if sighting else None,
    }
