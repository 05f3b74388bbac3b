"""Loads or compiles the instrument's kernels before they are needed."""

import numpy as np

from appliance.guidance.instrument.finder import Finder
from calibration.probe import BUILT_IN_PROBES
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume


def noise_volume() -> Volume:
    return Volume(np.random.default_rng(0).integers(1, 200, (24, 32, 96), np.uint8), np.eye(4))


def warm_up() -> None:
    """Look for a rod in a small volume and a small sweep of noise."""
    probe, volume = BUILT_IN_PROBES["4dc7"], noise_volume()
    geometry = probe.geometry(*volume.voxels.shape[1:])
    slices = [Slice(echoes, geometry, n, n, n - 11.5) for n, echoes in enumerate(volume.voxels)]
    for picture in (volume, Sweep.of(slices, probe.motor)):
        Finder(3.0).find(picture)
