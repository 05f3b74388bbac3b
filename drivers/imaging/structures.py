"""One named or numbered thing in a segmentation, and what its name says about it."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from calibration.arrays import Points
from calibration.transforms import apply
from drivers.imaging.plan import Side, Surface
from drivers.imaging.surfaces import surface_of
from drivers.imaging.volume import Volume

Colour: TypeAlias = tuple[float, float, float]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SIDES: dict[Side, set[str]] = {"left": {"left", "l", "lt"}, "right": {"right", "r", "rt"}}
_KIDNEY = {"kidney", "kidneys"}
_TUMOUR = {"tumour", "tumours", "tumor", "tumors", "mass", "lesion", "neoplasm", "rcc", "gtv"}
_COMPANIONS = {"artery", "arteries", "vein", "veins", "vessel", "vessels", "margin", "ureter"}
_PARTS = {"cyst", "cysts", "cortex", "medulla", "pelvis", "sinus", "hilum", "stone", "fat", "prv"}
_OTHER_ORGANS = {"liver", "hepatic", "adrenal", "spleen", "pancreas", "colon", "lung", "bone"}
_OTHER_ORGANS |= {"portal", "splenic", "iliac"}


@dataclass(frozen=True, eq=False)
class Structure:
    name: str | None
    label: int | None
    corners_mm: Points
    """Points whose box holds it, known without building it."""
    make_mask: Callable[[], Volume]
    """Called only if the structure is used: a many-organ map has over a hundred."""
    colour: Colour | None = None
    mesh: Surface | None = None
    """The file's own triangles, where they are fit to send as they are."""

    @classmethod
    def of_mask(
        cls, name: str | None, label: int | None, mask: Volume, colour: Colour | None = None
    ) -> "Structure":
        return cls(name, label, corners_mm(mask), lambda: mask, colour)

    @cached_property
    def surface(self) -> Surface:
        """Smooth and evenly meshed, whatever the file held."""
        return surface_of(self.make_mask())

    @property
    def title(self) -> str:
        return self.name or f"Label {self.label}"

    @cached_property
    def words(self) -> set[str]:
        return {word.lower() for word in _WORD.findall(self.name or "")}

    @property
    def is_unnamed(self) -> bool:
        """Slicer calls new segments Segment_1, Segment_2 and so on."""
        return self.label is not None and (self.name is None or self.words == {"segment"})

    @property
    def named_side(self) -> Side | None:
        sides = [side for side, words in _SIDES.items() if self.words & words]
        return sides[0] if len(sides) == 1 else None

    @property
    def is_renal(self) -> bool:
        return bool(self.words & {*_KIDNEY, "renal"})

    @property
    def is_kidney(self) -> bool:
        return bool(self.words & _KIDNEY) and not self.words & (_TUMOUR | _COMPANIONS | _PARTS)

    @property
    def is_tumour(self) -> bool:
        return bool(self.words & _TUMOUR) and not self.words & (_COMPANIONS | _OTHER_ORGANS)

    @property
    def is_vessel_or_margin(self) -> bool:
        return bool(self.words & _COMPANIONS) and not self.words & _OTHER_ORGANS


def corners_mm(volume: Volume) -> Points:
    corners = itertools.product(*[(-0.5, size - 0.5) for size in volume.voxels.shape[::-1]])
    return apply(volume.ijk_to_ras, np.array(list(corners)))
