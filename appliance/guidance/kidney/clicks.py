"""What an operator's clicks on the kidney's edge say about a pose."""

import numpy as np

from appliance.guidance.kidney.model import KidneyModel
from calibration.arrays import Floats, Points

CLICK_ERROR_MM = 2.5


def click_gaps_mm(model: KidneyModel, clicks_mm: Points, ct_to_frame: Floats) -> Floats:
    """Each click's distance from the plan, for one pose or a stack of them."""
    clicks_ct_mm = (clicks_mm - ct_to_frame[..., None, :3, 3]) @ ct_to_frame[..., :3, :3]
    return np.asarray(model.surface_tree.query(clicks_ct_mm, eps=0.2)[0])


def click_misfit(gaps_mm: Floats, *, error_mm: float = CLICK_ERROR_MM) -> Floats:
    """The negative log-likelihood of the gaps, heavy-tailed so that one stray click is borne."""
    misfit: Floats = 2.5 * np.log1p((gaps_mm / error_mm) ** 2 / 4).sum(axis=-1)
    return misfit
