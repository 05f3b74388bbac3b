"""A console's clicks on the kidney's edge, each tied to the sweep shown when it first came."""

import numpy as np

from appliance.guidance.kidney.refine import Alignment
from appliance.guidance.kidney.trust import click_doubt
from calibration.arrays import Points


class ClickList:
    """A click steers searches until a pose has been measured against it.

    After that only its distance from that pose is kept, as the kidney moves on and it does not.
    """

    def __init__(self) -> None:
        self._gaps_mm: dict[tuple[float, ...], float | None] = {}

    @property
    def unmeasured_mm(self) -> Points:
        return np.reshape([one for one, gap in self._gaps_mm.items() if gap is None], (-1, 3))

    @property
    def all_unmeasured(self) -> bool:
        return all(gap is None for gap in self._gaps_mm.values())

    def replace(self, points_mm: Points) -> None:
        self._gaps_mm = {one: self._gaps_mm.get(one) for one in map(tuple, points_mm.tolist())}

    def measure(self, alignment: Alignment) -> str | None:
        """Tie the new clicks to this pose, or say why the list contradicts it."""
        new_mm = self.unmeasured_mm
        gaps_mm = self._gaps_mm | dict(
            zip(map(tuple, new_mm.tolist()), alignment.click_gaps_mm(new_mm), strict=True)
        )
        doubt = click_doubt(np.array(list(gaps_mm.values())))
        self._gaps_mm = dict.fromkeys(gaps_mm) if doubt else gaps_mm
        return doubt
