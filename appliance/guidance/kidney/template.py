"""What a kidney looks like in an edge field: a bright rim, a dark cortex and a bright sinus."""

from typing import NamedTuple

import numpy as np

from appliance.guidance.kidney.field import BRIGHT, CHANNELS, RIDGE
from appliance.guidance.kidney.model import KidneyModel
from calibration.arrays import Floats, Points
from calibration.transforms import apply, rotate

RIM_INSET_MM = 0.7
CORTEX_DEPTH_MM = 6.0
CORTEX_SHARE = 0.2
SINUS_SHARE = 0.08


class Template(NamedTuple):
    """Points in the kidney's own frame, each with the mix of channels that it expects."""

    points_mm: Points
    mixes: Floats

    @classmethod
    def of(cls, model: KidneyModel, count: int, *, ridge: float, region: float) -> "Template":
        """Against the capsule's step, `ridge` weighs its band and `region` the inside."""
        cortex_count, sinus_count = round(CORTEX_SHARE * count), round(SINUS_SHARE * count)
        rim = slice(count - cortex_count - sinus_count)
        cortex = np.flatnonzero(model.on_kidney)[:cortex_count]
        sinus = np.linspace(0, len(model.sinus_mm) - 1, sinus_count).astype(int)
        parts_mm = [
            model.points_mm[rim] - RIM_INSET_MM * model.normals[rim],
            model.points_mm[cortex] - CORTEX_DEPTH_MM * model.normals[cortex],
            model.sinus_mm[sinus],
        ]
        ct_to_kidney = np.linalg.inv(model.kidney_to_ct)
        mixes = [np.zeros((len(part), CHANNELS)) for part in parts_mm]
        mixes[0][:, :3] = rotate(ct_to_kidney, model.normals[rim])
        mixes[0][:, RIDGE] = ridge
        mixes[0] *= model.weights[rim, None]
        mixes[1][:, BRIGHT], mixes[2][:, BRIGHT] = -region, region
        return cls(apply(ct_to_kidney, np.concatenate(parts_mm)), np.concatenate(mixes))
