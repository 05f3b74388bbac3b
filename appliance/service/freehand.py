"""Cuts a tracked 2-D probe's slices into sweeps: each pass of the hand is one."""

import numpy as np

from drivers.imaging.sweep import Slice, Sweep

MIN_STEP_MM = 0.25
"""Nearer than this, the tracker's noise would decide the order of the slices."""
TURNING_BACK_MM = 2.0
MIN_TRAVEL_MM = 15.0
MIN_SLICES = 15
LONGEST_S = 6.0
"""Any longer and the first slices say little about where the kidney is now."""
PAUSE_S = 0.5


class FreehandPasses:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._slices: list[Slice] = []
        self._travel_mm = 0.0

    def add(self, one: Slice) -> Sweep | None:
        """The pass that this slice shows to be over, if it went far enough."""
        if not self._slices or one.geometry != self._slices[0].geometry:
            self._slices, self._travel_mm = [one], 0.0
            return None
        last = self._slices[-1]
        middle_mm = one.plane_to_reference @ [0, one.geometry.depth_mm / 2, 0, 1]
        step_mm = float(np.linalg.solve(last.plane_to_reference, middle_mm)[2])
        onward_mm = step_mm * (np.sign(self._travel_mm) or np.sign(step_mm))
        if (
            onward_mm < -TURNING_BACK_MM
            or one.time_s > last.time_s + PAUSE_S
            or one.time_s > self._slices[0].time_s + LONGEST_S
        ):
            slices, travel_mm = self._slices, abs(self._travel_mm)
            self._slices, self._travel_mm = [one], 0.0
            enough = len(slices) >= MIN_SLICES and travel_mm >= MIN_TRAVEL_MM
            return Sweep.of(slices, None) if enough else None
        if onward_mm >= MIN_STEP_MM:
            self._slices.append(one)
            self._travel_mm += step_mm
        return None
