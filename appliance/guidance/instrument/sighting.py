"""An instrument as one picture shows it."""

from dataclasses import dataclass

from drivers.imaging.rod import Rod


@dataclass(frozen=True, eq=False)
class Sighting:
    rod: Rod
    """In Reference."""
    at_edge: bool
    """The shaft runs out of the field or into a shadow, so the true tip may be further on."""
