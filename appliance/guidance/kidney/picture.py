"""A sweep made ready for registration: even in grey curve, with its shadows blanked."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from calibration.arrays import Floats, Grey, Ints, Points
from calibration.compiled import kernel, over_cores
from calibration.geometry import ScanGeometry
from drivers.imaging.sampling import Stack
from drivers.imaging.sweep import Sweep

RANGE_STEP_MM = 0.9
"""Samples are averaged to about this spacing, which is finer than any capsule echo."""
BLOCK_SAMPLES = 6
SHADOW_LEVEL = 0.6
"""A line is in shadow from where nothing deeper reaches this share of the usual brightness."""
SHORTEST_SHADOW_BLOCKS = 3
TYPICAL_GREY = 0.5
"""The grey curve puts the median here, with the brightest hundredth at 1."""


@dataclass(frozen=True, eq=False)
class Exposure:
    """How one scanner's grey levels are read."""

    curve: Floats
    usual_by_depth: Floats

    def develop(self, echoes: Grey, geometry: ScanGeometry) -> Floats:
        """Turn (slices, lines, samples) into coarser samples, NaN where there is shadow."""
        values, blocks = _averaged(echoes, geometry, self.curve)
        return _without_shadows(values, blocks, self.usual_by_depth)


@dataclass(frozen=True, eq=False)
class Picture:
    sweep: Sweep
    values: Floats
    stack: Stack
    exposure: Exposure

    @classmethod
    def of(cls, sweep: Sweep) -> "Picture":
        curve = _grey_curve(sweep.echoes)
        values, blocks = _averaged(sweep.echoes, sweep.geometry, curve)
        usual_by_depth = np.percentile(blocks[::3, ::3], 70, axis=(0, 1)).astype(np.float32)
        return cls(
            sweep,
            _without_shadows(values, blocks, usual_by_depth),
            Stack.of(sweep)._replace(geometry=coarser(sweep.geometry)),
            Exposure(curve, usual_by_depth),
        )

    def stilled(self, shifts_mm: Points) -> "Picture":
        """The picture as if the tissue had not been shifted by `shifts_mm` at each slice."""
        planes = np.linalg.inv(self.sweep.planes_to_reference)
        planes[:, :3, 3] += np.einsum("nij,nj->ni", planes[:, :3, :3], shifts_mm)
        return replace(self, stack=self.stack._replace(frame_to_planes=planes))


def coarser(geometry: ScanGeometry) -> ScanGeometry:
    """The geometry of a picture's values."""
    run = _run_length(geometry)
    return geometry._replace(
        samples=geometry.samples // run,
        sample_mm=geometry.sample_mm * run,
        first_sample_mm=geometry.first_sample_mm + geometry.sample_mm * (run - 1) / 2,
    )


def _run_length(geometry: ScanGeometry) -> int:
    return max(min(round(RANGE_STEP_MM / geometry.sample_mm), geometry.samples // 2), 1)


def _grey_curve(echoes: Grey) -> Floats:
    """Undo a scanner's gamma, which otherwise makes bright tissue the noisiest."""
    median, bright = np.maximum(np.percentile(echoes[::4, ::5, ::7], [50, 99]), 1)
    gamma = np.clip(np.log(TYPICAL_GREY) / np.log(min(median / bright, 0.99)), 0.4, 1.0)
    return np.asarray((np.arange(256) / bright) ** gamma, np.float32)


def _averaged(echoes: Grey, geometry: ScanGeometry, curve: Floats) -> tuple[Floats, Floats]:
    """The coarser samples, and their means over blocks along each line."""
    samples = coarser(geometry).samples
    values = np.empty((*echoes.shape[:2], samples), np.float32)
    blocks = np.empty((*echoes.shape[:2], max(samples // BLOCK_SAMPLES, 1)), np.float32)
    over_cores(_average, len(echoes), echoes, curve, _run_length(geometry), values, blocks)
    return values, blocks


@kernel
def _average(
    start: int, stop: int, echoes: Grey, curve: Floats, run: int, values: Floats, blocks: Floats
) -> None:
    width = min(BLOCK_SAMPLES, values.shape[2])
    for index in range(start, stop):
        for line in range(echoes.shape[1]):
            source, target = echoes[index, line], values[index, line]
            target[:] = 0
            for part in range(run):
                for sample in range(len(target)):
                    target[sample] += curve[source[np.uint64(sample * run + part)]] / run
            for block in range(blocks.shape[2]):
                total = np.float32(0)
                for sample in range(block * width, (block + 1) * width):
                    total += target[np.uint64(sample)]
                blocks[index, line, block] = total / width


def _without_shadows(values: Floats, blocks: Floats, usual_by_depth: Floats) -> Floats:
    ends = np.empty(values.shape[:2], np.int64)
    over_cores(_last_echoes, len(blocks), blocks, SHADOW_LEVEL * usual_by_depth, ends)
    # The penumbra is an edge that belongs to no organ.
    ends = ndimage.minimum_filter(ends, 3)
    over_cores(_blank, len(values), ends, values)
    return values


@kernel
def _last_echoes(start: int, stop: int, blocks: Floats, levels: Floats, ends: Ints) -> None:
    """The sample at which each line's shadow begins, judged with its neighbours."""
    _, lines, depths = blocks.shape
    for index in range(start, stop):
        for line in range(lines):
            end = depths
            while end > 1:
                excess = 0.0
                for near in range(max(line - 1, 0), min(line + 2, lines)):
                    for block in (end - 2, end - 1):
                        excess += blocks[index, near, block] - levels[block]
                if excess > 0:
                    break
                end -= 1
            lit = depths - end < SHORTEST_SHADOW_BLOCKS
            ends[index, line] = (depths + 1 if lit else end - 1) * BLOCK_SAMPLES


@kernel
def _blank(start: int, stop: int, ends: Ints, values: Floats) -> None:
    for index in range(start, stop):
        for line in range(values.shape[1]):
            values[index, line, ends[index, line] :] = np.nan
