"""Scan-converts the newest sweep or 2-D frame for the consoles, off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

import numpy as np

from calibration.errors import InputError
from calibration.probe import BUILT_IN_PROBES, Probe
from drivers.igtl.outbox import Picture
from drivers.imaging.conversion import convert_slice, convert_sweep
from drivers.imaging.sweep import Slice, Sweep

VOXELS_IN_DEPTH = 120
"""About the spacing of the scanlines at a kidney, and a volume of a few megabytes at any depth."""


class Pictures:
    def __init__(
        self, probe: Probe, show: Callable[[Picture], None], on_fault: Callable[[str], None]
    ) -> None:
        self._probe, self._show, self._on_fault = probe, show, on_fault
        self._newest: asyncio.Queue[Slice | Sweep] = asyncio.Queue(1)

    def offer(self, scanlines: Slice | Sweep) -> None:
        if self._newest.full():
            self._newest.get_nowait()
        self._newest.put_nowait(scanlines)

    def warm_up(self) -> None:
        """Load the kernels, on a tiny picture."""
        geometry = BUILT_IN_PROBES["4dc7"].geometry(8, 8)
        echoes = np.zeros((8, 8), np.uint8)
        motor = self._probe.motor
        if motor:
            slices = (Slice(echoes, geometry, n, n, n * motor.step_deg) for n in range(2))
            self._convert(Sweep.of(slices, motor))
        else:
            self._convert(Slice(echoes, geometry, 0.0, 0.0))

    async def run(self, give_way: Callable[[], Awaitable[None]]) -> NoReturn:
        """`give_way` is awaited before each picture, since poses need the cores more."""
        while True:
            scanlines = await self._newest.get()
            await give_way()
            try:
                self._show(await asyncio.to_thread(self._convert, scanlines))
            except InputError as error:
                self._on_fault(f"no picture: {error}")

    def _convert(self, scanlines: Slice | Sweep) -> Picture:
        if isinstance(scanlines, Slice):
            return Picture(convert_slice(scanlines, self._probe), scanlines.timestamp_s)
        spacing_mm = scanlines.geometry.depth_mm / VOXELS_IN_DEPTH
        volume = convert_sweep(scanlines, spacing_mm=spacing_mm)
        return Picture(volume, scanlines.newest.timestamp_s)
