"""What makes a case clear, typical or hard: the ranges that its settings are drawn from."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Grade: TypeAlias = Literal["clear", "typical", "hard"]
Range: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Difficulty:
    """Echo levels are in decibels over the fat round the kidney."""

    cortex_db: Range
    capsule_db: Range
    fat_texture_db: Range
    ribs: tuple[int, ...]
    gas_chance: float
    sound_speed_error: Range


DIFFICULTIES: dict[Grade, Difficulty] = {
    "clear": Difficulty((-12, -6), (1, 8), (1.8, 3.2), (0,), 0.0, (0.0, 0.003)),
    "typical": Difficulty((-7.5, -3), (-1, 6), (2.0, 3.6), (1, 1, 1, 0), 0.15, (0.0, 0.008)),
    "hard": Difficulty((-5, -1), (-5, 2), (2.2, 3.8), (2, 2, 2, 1), 0.85, (0.006, 0.016)),
}


def amplitude(level_db: float) -> float:
    return float(10 ** (level_db / 20))
