"""Turns echoes into B-mode scanlines: speckle, the beam's blur, noise and the grey curve."""

from dataclasses import dataclass

import numpy as np

from calibration.arrays import Floats, Grey, Points
from calibration.compiled import kernel
from calibration.geometry import ScanGeometry
from simulators.rays import Echoes, Rays

_CELL_MM = (0.45, 0.25, 1.3)
"""Tissue holds one scatterer in each such cell, so its speckle travels with it."""
_SCATTERERS = np.random.default_rng(0).normal(0, 0.5**0.5, (1 << 14, 2)).astype(np.float32)
_COHERENT_SHARE = 0.25
"""The part of a specular echo that adds in phase over the beam; the rest speckles."""


@dataclass(frozen=True)
class Picture:
    """A scanner's beam and settings. Levels are in decibels over fat."""

    pulse_mm: float
    beam_lines: float
    noise_db: float
    noise_db_per_mm: float
    depth_gain_db_per_mm: float
    """What the operator's depth gain leaves uncorrected of the tissue's attenuation."""
    side_loss_db: float
    dynamic_range_db: float
    fat_grey: float
    """0 to 1."""
    gamma: float
    despeckling: float
    """The share of the picture that is replaced by a smoothed copy."""
    seed: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Picture":
        processed = rng.random() < 0.4
        return cls(
            pulse_mm=rng.uniform(0.28, 0.58),
            beam_lines=rng.uniform(0.7, 1.5),
            noise_db=rng.uniform(-34, -20),
            noise_db_per_mm=rng.uniform(0.0, 0.07),
            depth_gain_db_per_mm=rng.uniform(-0.07, 0.025),
            side_loss_db=rng.uniform(0, 6),
            dynamic_range_db=rng.uniform(38, 62),
            fat_grey=rng.uniform(0.16, 0.42) if processed else rng.uniform(0.33, 0.58),
            gamma=rng.uniform(1.3, 2.2) if processed else rng.uniform(0.9, 1.4),
            despeckling=rng.uniform(0.6, 1.0) if processed else 0.0,
            seed=int(rng.integers(1 << 30)),
        )

    def scanlines(
        self, geometry: ScanGeometry, rays: Rays, echoes: Echoes, shift_mm: Points, number: int
    ) -> Grey:
        """The rays reach as deep as the samples, in coarser steps. `number` seeds the noise."""
        depths_mm = (np.arange(geometry.samples) * geometry.sample_mm).astype(np.float32)
        field = np.empty((2, geometry.lines, geometry.samples), np.float32)
        _scatter(
            rays,
            echoes.diffuse * echoes.transmission,
            echoes.specular * echoes.transmission,
            echoes.still_steps,
            shift_mm,
            10 ** ((self.noise_db + self.noise_db_per_mm * depths_mm) / 20),
            (self.seed, int(number)),
            _SCATTERERS,
            field,
        )
        pulse_samples = self.pulse_mm / geometry.sample_mm
        real, imaginary = (_blurred(part, self.beam_lines, pulse_samples, 2) for part in field)
        level_db = 10 * np.log10(real * real + imaginary * imaginary + 1e-9)
        if self.despeckling:
            smooth_db = _blurred(level_db, 1.0, 2.2 * pulse_samples, 1)
            level_db += self.despeckling * (smooth_db - level_db)
        level_db += self.depth_gain_db_per_mm * (depths_mm - 70)
        sideways = np.linspace(-1, 1, geometry.lines, dtype=np.float32)[:, None]
        level_db -= self.side_loss_db * sideways**4
        level = level_db / self.dynamic_range_db + self.fat_grey ** (1 / self.gamma)
        grey: Grey = (255.5 * np.exp(self.gamma * np.log(level.clip(1e-6, 1)))).astype(np.uint8)
        return grey


def _blurred(picture: Floats, lines: float, samples: float, norm: int) -> Floats:
    """A Gaussian blur that keeps the mean (`norm` 1) or the power of white noise (`norm` 2)."""

    def taps(width: float) -> Floats:
        reach = int(2.5 * width + 0.5)
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
        return np.asarray(weights / np.linalg.norm(weights, norm), np.float32)

    return _convolved(picture, taps(lines), taps(samples))


@kernel
def _convolved(picture: Floats, across: Floats, along: Floats) -> Floats:
    lines, samples = picture.shape
    out = np.zeros_like(picture)
    padded = np.empty(samples + len(along) - 1, np.float32)
    reach = len(along) // 2
    row = padded[reach : reach + samples]
    for line in range(lines):
        row[:] = 0
        for tap in range(len(across)):
            other = abs(line + tap - len(across) // 2)
            source, weight = picture[min(other, 2 * (lines - 1) - other)], across[tap]
            for sample in range(samples):
                row[sample] += weight * source[sample]
        for sample in range(reach):
            padded[sample] = row[reach - sample]
            padded[-1 - sample] = row[sample - reach - 1]
        for tap in range(len(along)):
            source, target, weight = padded[tap:], out[line], along[tap]
            for sample in range(samples):
                target[sample] += weight * source[sample]
    return out


@kernel
def _scatter(
    rays: Rays,
    diffuse: Floats,
    specular: Floats,
    still_steps: Floats,
    shift_mm: Points,
    noise: Floats,
    seeds: tuple[int, int],
    scatterers: Floats,
    field: Floats,
) -> None:
    _, lines, samples = field.shape
    origins_mm, directions = rays.origins_mm, rays.directions
    last, steps_a_sample = len(scatterers) - 1, (rays.steps - 1) / samples
    for line in range(lines):
        for sample in range(samples):
            place = sample * steps_a_sample
            step, part = np.uint32(place), place - int(place)
            moving = place >= still_steps[line]
            cell = seeds[0]
            for axis in range(3):
                at_mm = origins_mm[line, axis] + place * rays.step_mm * directions[line, axis]
                index = int((at_mm - moving * shift_mm[axis]) / _CELL_MM[axis] + 4096)
                cell = (cell << 13) + index
            # Multiplying by a large odd number, and folding, scatters neighbouring cells.
            cell *= 0x2545F4914F6CDD1D
            cell = ((cell ^ cell >> 29) * 0x2545F4914F6CDD1D >> 40) & last
            hiss = ((seeds[1] * lines + line) * samples + sample + seeds[0]) * 0x2545F4914F6CDD1D
            hiss = ((hiss ^ hiss >> 29) * 0x2545F4914F6CDD1D >> 40) & last
            rough = diffuse[line, step] * (1 - part) + diffuse[line, step + 1] * part
            mirror = specular[line, step] * (1 - part) + specular[line, step + 1] * part
            rough += 0.4 * mirror
            field[0, line, sample] = (
                rough * scatterers[cell, 0]
                + noise[sample] * scatterers[hiss, 0]
                + _COHERENT_SHARE * mirror
            )
            field[1, line, sample] = (
                rough * scatterers[cell, 1] + noise[sample] * scatterers[hiss, 1]
            )
