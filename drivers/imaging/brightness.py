"""Turns deep B-mode and RF scanlines into 8-bit grey levels.

The grey curve never follows a slice's content: a step in gain between slices would be an edge.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from calibration.arrays import Floats, Grey
from calibration.errors import InputError
from calibration.probe import ImageType

WHITE = 255
RF_FULL_SCALE = 2.0**15
_FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**16 - 1)
"""Scanners put 8, 10, 12 or 16 bits into a 16-bit word; floats may run to 1."""


def white_level(frames: Iterable[NDArray[Any]], image_type: ImageType) -> float:
    """The sample value that is white, for a profile that does not say."""
    if image_type != "BRIGHTNESS":
        return RF_FULL_SCALE
    frames = list(frames)
    dtype = frames[0].dtype
    if dtype == np.uint8:
        return WHITE
    peak = max(float(frame.max()) for frame in frames)
    scales = _FULL_SCALES if dtype.kind == "f" else _FULL_SCALES[1:]
    level = next((scale for scale in scales if peak <= scale), peak)
    return level if dtype.kind == "f" else min(level, np.iinfo(dtype).max)


def grey_levels(brightness: NDArray[Any], white: float) -> Grey:
    if brightness.dtype == np.uint8 and white == WHITE:
        return np.ascontiguousarray(brightness)
    scaled = np.multiply(brightness, WHITE / white, dtype=np.float32)
    grey: Grey = np.clip(scaled + 0.5, 0, WHITE).astype(np.uint8, order="C")
    return grey


def echo_power(rf: NDArray[Any], image_type: ImageType) -> Floats:
    """The squared envelope of RF rows, shape (lines, samples)."""
    signal = rf.astype(np.float32, order="C")
    if image_type == "RF_REAL":
        in_phase = signal - signal.mean(axis=1, keepdims=True)
        quadrature = _hilbert_transform(in_phase)
    else:
        axis = 1 if image_type == "RF_IQ_LINE" else 0
        if signal.shape[axis] % 2:
            raise InputError(
                f"{image_type} needs pairs of {('rows', 'samples')[axis]}, but there are "
                f"{signal.shape[axis]}; check the image type"
            )
        in_phase, quadrature = (
            (signal[:, ::2], signal[:, 1::2]) if axis else (signal[::2], signal[1::2])
        )
    power: Floats = in_phase * in_phase + quadrature * quadrature
    return power


def _hilbert_transform(signal: Floats) -> Floats:
    """Half the work of `scipy.signal.hilbert`, and padded so the near field does not wrap."""
    samples = signal.shape[1]
    length = fft.next_fast_len(samples + 64, real=True)
    spectrum = fft.rfft(signal, length)
    spectrum *= np.complex64(-1j)
    return fft.irfft(spectrum, length, overwrite_x=True)[:, :samples]


def log_compress(power: Floats, *, white: float, dynamic_range_db: float) -> Grey:
    below_white_db = 10 * np.log10(np.maximum(power / np.float32(white * white), 1e-20))
    return grey_levels(below_white_db + dynamic_range_db, dynamic_range_db)
