"""A transform that knows its frames, its time and when it stops being true."""

from dataclasses import dataclass

from calibration.arrays import Matrix


@dataclass(frozen=True, eq=False)
class Pose:
    """Times are on the appliance's monotonic clock. An invalid pose is `None`, never a flag."""

    matrix: Matrix
    from_frame: str
    to_frame: str
    time_s: float
    expires_s: float

    def valid_at(self, now_s: float) -> bool:
        return now_s <= self.expires_s
