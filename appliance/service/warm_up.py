"""Loads every kernel that a configuration will use, so that ready means warm."""

import numpy as np

from appliance.guidance.guide import Guide, warm_up
from appliance.service.config import Config
from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume


def warm_guidance(config: Config) -> None:
    warm_up(config.registration.method)
    if config.instrument is None:
        return
    probe = BUILT_IN_PROBES["4dc7"]
    guide = Guide(probe.motor, instrument=config.instrument)
    noise = np.random.default_rng(0).integers(1, 200, size=(24, 48, 160), dtype=np.uint8)
    if config.scanner.volumes:
        guide.offer_volume(Volume(noise, np.diag([0.5, 0.5, 0.5, 1])), 0.0)
        return
    geometry = probe.geometry(*noise.shape[1:])
    slices = (Slice(echoes, geometry, n / 30, n / 30, n - 11.5) for n, echoes in enumerate(noise))
    if search := guide.offer_sweep(Sweep.of(slices, probe.motor), 1.0, whole=True):
        search()
