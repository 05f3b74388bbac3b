"""Kovesi's phase congruency, one image for each orientation (Bartlett 2011, 4.2.2)."""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from calibration.arrays import Floats, Ints, Mask
from calibration.compiled import kernel

ORIENTATIONS = 8
SCALES = 3
SHORTEST_WAVELENGTH_MM = 5.0
SCALE_FACTOR = 2.2
BANDWIDTH = 0.4
"""The log-Gabor filters' kappa over their centre frequency."""
NOISE_DEVIATIONS = 7.0

# Kovesi's own defaults, where the thesis is silent.
LOWPASS_CUTOFF, LOWPASS_ORDER = 0.45, 15
SPREAD_CUTOFF, SPREAD_GAIN = np.float32(0.5), np.float32(10)
EPSILON = np.float32(1e-4)

_THRESHOLD_PER_MEDIAN = (
    sum(SCALE_FACTOR**-scale for scale in range(SCALES))
    * (np.sqrt(np.pi / 2) + NOISE_DEVIATIONS * np.sqrt((4 - np.pi) / 2))
    / np.sqrt(np.log(4))
)
"""From the finest scale's median amplitude to the noise energy, taking noise as Rayleigh."""


def phase_congruency(
    image: Floats, *, pixels_per_mm: float, stride: int = 1, inside: Mask | None = None
) -> Floats:
    """Shape (orientations, rows, columns), at every `stride`-th pixel; it must divide the shape.

    Orientation n answers to change along n * 180 / 8 degrees, anticlockwise from +x with rows
    running down. Noise is measured only `inside`.
    """
    bins, gains = _filter_bank(image.shape, pixels_per_mm, stride)
    spectrum = fft.fft2(image.astype(np.float32))
    measured = slice(None) if inside is None else np.flatnonzero(inside[::stride, ::stride])
    congruency = np.empty(bins.shape, np.float32)
    for out, own_bins, own_gains in zip(congruency, bins, gains, strict=True):
        responses = fft.ifft2(spectrum.take(own_bins) * own_gains, overwrite_x=True)
        powers, rank = _near_median_powers(responses[0].ravel()[measured].view(np.float32))
        median = np.sqrt(np.partition(powers, rank)[rank])
        threshold = max(np.float32(_THRESHOLD_PER_MEDIAN * median), EPSILON)
        ratio, shortfall = _congruency(responses.view(np.float32).ravel(), threshold)
        # numpy's exponential is vectorised and numba's is not.
        out[:] = (ratio / (1 + np.exp(shortfall))).reshape(out.shape)
    return congruency


def orientation_of(directions: Floats) -> Ints:
    """The orientation that answers best to change along (column, row) directions."""
    angles = np.arctan2(-directions[..., 1], directions[..., 0])
    nearest: Ints = np.rint(angles * ORIENTATIONS / np.pi).astype(int) % ORIENTATIONS
    return nearest


@kernel
def _near_median_powers(response: NDArray[np.float32]) -> tuple[NDArray[np.float32], int]:
    """The few squared amplitudes that begin with the median's bits, and its rank among them.

    Positive floats sort as their bits do, and counting those is far quicker than a partition.
    """
    powers = np.empty(len(response) // 2, np.float32)
    for n in range(len(powers)):
        powers[n] = response[2 * n] * response[2 * n] + response[2 * n + 1] * response[2 * n + 1]
    bits, counts = powers.view(np.uint32), np.zeros(2**13, np.uint32)
    for n in range(len(bits)):
        counts[np.uint32(bits[n] >> 19)] += 1
    rank, leading = len(powers) // 2, 0
    while rank >= counts[leading] and leading < len(counts) - 1:
        rank, leading = rank - counts[leading], leading + 1
    kept = np.uint64(0)
    for n in range(len(bits)):
        alike, bits[kept] = bits[n] >> 19 == leading, bits[n]
        kept += np.uint64(alike)
    return powers[:kept], rank


@kernel
def _congruency(responses: NDArray[np.float32], threshold: np.float32) -> tuple[Floats, Floats]:
    """Energy over amplitude, and the exponent of the penalty on a narrow spread of scales."""
    count = len(responses) // (2 * SCALES)
    ratio, shortfall = np.empty(count, np.float32), np.empty(count, np.float32)
    scales = responses.reshape(SCALES, 2 * count)
    zero, one = np.float32(0), np.float32(1)
    for n in range(count):
        even = odd = total = largest = sideways = zero
        for scale in range(SCALES):
            real, imaginary = scales[scale, 2 * n], scales[scale, 2 * n + 1]
            amplitude = np.sqrt(real * real + imaginary * imaginary)
            even, odd, total = even + real, odd + imaginary, total + amplitude
            largest = largest if largest > amplitude else amplitude
        for scale in range(SCALES):
            sideways += abs(scales[scale, 2 * n] * odd - scales[scale, 2 * n + 1] * even)
        squared = even * even + odd * odd
        energy = (squared - sideways) / (np.sqrt(squared) + EPSILON) - threshold
        ratio[n] = energy / total if energy > zero else zero
        spread = (total / (largest + EPSILON) - one) / np.float32(SCALES - 1)
        shortfall[n] = SPREAD_GAIN * (SPREAD_CUTOFF - spread)
    return ratio, shortfall


@lru_cache(maxsize=2)
def _filter_bank(shape: tuple[int, int], pixels_per_mm: float, stride: int) -> tuple[Ints, Floats]:
    """For each orientation, which bins of the spectrum to take, and their gain at each scale.

    Sampling a response every `stride` pixels folds its spectrum. A filter is a one-sided wedge, so
    little is lost by keeping only the strongest of the bins that fold together.
    """
    down, along = (fft.fftfreq(size).astype(np.float32) for size in shape)
    radius = np.hypot(down[:, None], along)
    angle = np.arctan2(-down[:, None], along)
    radial = _log_gabors(radius, pixels_per_mm) / np.float32(stride**2)
    rows, columns = shape[0] // stride, shape[1] // stride
    numbers = np.arange(radius.size).reshape(shape)
    folds = np.stack(
        [
            numbers[j * rows : (j + 1) * rows, i * columns : (i + 1) * columns]
            for j, i in product(range(stride), repeat=2)
        ]
    )
    bins, gains = [], []
    for orientation in range(ORIENTATIONS):
        off = np.abs(angle - orientation * np.pi / ORIENTATIONS)
        off = np.minimum(off, 2 * np.pi - off)
        wedge = (np.cos(np.minimum(off * ORIENTATIONS / 2, np.pi)) + 1) / 2
        strongest = (wedge * radial[0]).take(folds).argmax(axis=0)
        bins.append(np.take_along_axis(folds, strongest[None], axis=0)[0])
        gains.append(wedge.take(bins[-1]) * radial.reshape(SCALES, -1).take(bins[-1], axis=1))
    return np.stack(bins), np.stack(gains)


def _log_gabors(radius: Floats, pixels_per_mm: float) -> Floats:
    """The filters' gains against frequency, in cycles a pixel, finest first."""
    wavelengths = SHORTEST_WAVELENGTH_MM * pixels_per_mm * SCALE_FACTOR ** np.arange(SCALES)
    detuning = np.log(np.maximum(radius, 1e-9) * wavelengths.astype(np.float32)[:, None, None])
    # Clamped where the gain is nil anyway: subnormal numbers would slow every transform.
    exponent = np.maximum(detuning**2 / np.float32(-2 * np.log(BANDWIDTH) ** 2), -20)
    lowpass = 1 + (np.maximum(radius / LOWPASS_CUTOFF, 0.1)) ** (2 * LOWPASS_ORDER)
    gains: Floats = np.exp(exponent) / lowpass * (radius > 0)
    return gains
