"""Notices a stream that keeps its pace but has fallen behind, as through a congested link."""

EARLIEST_REAL_STAMP_S = 1e9
"""Stamps from before 2001 come from a file or a counter, and may pause when the sender does."""
DRIFT = 0.01
"""Far more than between any two real clocks."""
PROOF_S = 2.0
PUNCTUAL_S = 0.005
JITTER_S = 0.1


class Lateness:
    """Measures each arrival against the most punctual so far, once the stamps have kept time."""

    def __init__(self) -> None:
        self._previous: tuple[float, float] | None = None
        self._offset_s = self._late_s = self._agreed_since_s = 0.0
        self._proven = False

    def late_s(self, stamp_s: float, arrival_s: float) -> float:
        offset_s = arrival_s - stamp_s
        if self._previous is None or (not self._proven and self._late_s > JITTER_S):
            self._offset_s, self._agreed_since_s = offset_s, arrival_s
        elif stamp_s < self._previous[0]:  # The clock went back, which delays nothing.
            self._offset_s, self._agreed_since_s = offset_s - self._late_s, arrival_s
        elif self._late_s < JITTER_S:
            self._offset_s += DRIFT * min(
                arrival_s - self._previous[1], stamp_s - self._previous[0]
            )
        self._previous = stamp_s, arrival_s
        self._offset_s = min(self._offset_s, offset_s)
        self._late_s = offset_s - self._offset_s
        self._proven |= (
            stamp_s > EARLIEST_REAL_STAMP_S
            and arrival_s > self._agreed_since_s + PROOF_S
            and self._late_s < PUNCTUAL_S
        )
        return self._late_s if self._proven else 0.0
