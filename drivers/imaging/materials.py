"""The grey levels of blood, tissue and an instrument's material, as one scanner shows them."""

from enum import IntEnum
from typing import Literal

from pydantic import Field

from calibration.probe import Table


class Label(IntEnum):
    """The classes of a label volume."""

    BLOOD = 0
    TISSUE = 1
    INSTRUMENT = 2


class Greys(Table):
    mean: float = Field(ge=0, le=255)
    deviation: float = Field(gt=0, le=128)


class Material(Table):
    version: Literal[1] = 1
    blood: Greys
    tissue: Greys
    instrument: Greys

    @property
    def classes(self) -> tuple[Greys, Greys, Greys]:
        """In the order of their labels."""
        return self.blood, self.tissue, self.instrument


def _on_sonos_7500(mean: float, deviation: float) -> Material:
    return Material(
        blood=Greys(mean=16.1, deviation=14.6),
        tissue=Greys(mean=91.5, deviation=38.0),
        instrument=Greys(mean=mean, deviation=deviation),
    )


MATERIALS = {
    "acetal": _on_sonos_7500(100.2, 13.4),
    "wood": _on_sonos_7500(175.8, 30.9),
    "fiberglass": _on_sonos_7500(119.3, 21.9),
    "epoxy": _on_sonos_7500(130.1, 28.7),
}
"""Linguraru 2007, table 1. Fiberglass and epoxy are coatings on threaded steel."""
