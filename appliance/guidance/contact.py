"""Notices pictures that keep coming but no longer show the patient."""

import numpy as np

from calibration.arrays import Grey

FROZEN = "the scanner is repeating one picture; unfreeze it"
LIFTED = "there are no echoes from inside the body; put the probe back on the skin, with gel"
FROZEN_REPEATS = 3
"""A motor may send its last slice again as it turns, so one repeat is not yet a freeze."""
DARK_SHARE = 0.25
DARK_SLICES = 48
"""More than a rib along the slices, or poor contact at one end, which is passed twice running."""
USUAL_SLICES = 200


class Contact:
    """Watches one scanner's pictures, in order."""

    def __init__(self) -> None:
        self._last: Grey | None = None
        self._repeats = self._dark = 0
        self._usual_grey = 0.0

    @property
    def repeating(self) -> bool:
        return self._repeats > 0

    def fault(self, echoes: Grey) -> str | None:
        """Take the next slice, or the next whole sweep, and say what is wrong."""
        slices = int(np.prod(echoes.shape[:-2]))
        samples = echoes.shape[-1]
        grey = float(echoes[..., ::4, samples // 4 : 3 * samples // 4 : 4].mean())
        dark = grey <= DARK_SHARE * self._usual_grey
        same = not dark and self._last is not None and np.array_equal(echoes, self._last)
        self._last, self._repeats = echoes, self._repeats + slices if same else 0
        self._dark = self._dark + slices if dark else 0
        # It follows dark pictures too, slowly, or turning the gain down would never be forgiven.
        pace = min(slices / USUAL_SLICES, 1) * (0.1 if dark else 1) if self._usual_grey else 1
        self._usual_grey += pace * (grey - self._usual_grey)
        if self._dark >= DARK_SLICES:
            return LIFTED
        return FROZEN if self._repeats >= FROZEN_REPEATS else None
