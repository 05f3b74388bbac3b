"""The first pose, from clicks on the kidney's edge (Bartlett 2011, 4.1 and 6.2)."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from appliance.guidance.kidney.clicks import click_misfit
from appliance.guidance.kidney.model import own_frame
from appliance.guidance.kidney.registration import Fit
from appliance.guidance.kidney.thesis.ellipsoid import Ellipsoid, fit_ellipsoid, principal_axes
from appliance.guidance.kidney.thesis.icp import fit_icp
from calibration.arrays import Floats, Matrix, Points
from calibration.errors import InputError
from calibration.transforms import apply, compose
from drivers.imaging.plan import Plan, Surface
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.sweep import Sweep

MIN_CLICKS = 9
"""An ellipsoid has nine degrees of freedom."""
MAX_CLICKS = 1000
SAME_CLICK_MM = 0.5
FLAT_MM = 1.5
"""Clicks whose root-mean-square distance from a plane is less than this lie in it."""
CLICK_SLACK_MM = 6.0
"""A click on the very border of the picture may fall this far outside it."""
CLICK_SCATTER_MM = 3.0
HOLD_DEVIATION_RAD = np.radians(20)
"""How closely a probe on the flank follows the kidney's long axis and faces its side."""
FREEDOM = np.repeat([HOLD_DEVIATION_RAD, 20.0], 3)
"""Radians and millimetres. A few clicks hardly fix the turn about the kidney's long axis."""
_REMEDY = "click round the kidney's edge in three or more slices, well apart"


def start_from_clicks(sweep: Sweep, plan: Plan, clicks_reference_mm: Points) -> Matrix:
    """Ct to Reference, for a probe on the flank with its marked end toward the head."""
    clicks_mm = clicks_reference_mm
    _check_clicks(sweep, clicks_mm)
    ellipsoid = fit_ellipsoid(clicks_mm)
    if ellipsoid is None:
        raise InputError(f"the clicks do not outline an ellipsoid; {_REMEDY}")
    kidney_to_ct = own_frame(plan)
    known_turn = sweep.transducer_to_reference[:3, :3] @ kidney_to_ct[:3, :3].T
    # A few rough clicks can make a poor ellipsoid, so ICP also starts without its axes or centre.
    fits = [
        _pull_to_clicks(plan, compose(turn, centre_mm - turn @ kidney_to_ct[:3, 3]), clicks_mm)
        for turn in (_match_axes(plan.kidney, ellipsoid, known_turn), known_turn)
        for centre_mm in (ellipsoid.centre_mm, clicks_mm.mean(axis=0))
    ]
    poses = [fit.ct_to_reference for fit in fits if not fit.failure]
    if not poses:
        raise InputError(f"the clicks do not fit the kidney: {fits[0].failure}; {_REMEDY}")
    return min(poses, key=lambda pose: _misfit(plan, pose, clicks_mm, known_turn))


def _pull_to_clicks(plan: Plan, rough: Matrix, clicks_mm: Points) -> Fit:
    kidney = plan.kidney.transformed(rough)
    fit = fit_icp(kidney, clicks_mm, scatter_mm=CLICK_SCATTER_MM, freedom=FREEDOM)
    return replace(fit, ct_to_reference=fit.ct_to_reference @ rough)


def _misfit(plan: Plan, ct_to_reference: Matrix, clicks_mm: Points, known_turn: Floats) -> float:
    """How unlikely a pose is, given the clicks and the way that the probe is held."""
    clicks_ct_mm = apply(np.linalg.inv(ct_to_reference), clicks_mm)
    gaps_mm = cdist(clicks_ct_mm, plan.kidney.points_mm).min(axis=1)
    turn_rad = Rotation.from_matrix(ct_to_reference[:3, :3] @ known_turn.T).magnitude()
    return float(click_misfit(gaps_mm) + (turn_rad / HOLD_DEVIATION_RAD) ** 2 / 2)


def _match_axes(kidney: Surface, ellipsoid: Ellipsoid, known_turn: Floats) -> Floats:
    """Of the turns that lay the kidney's axes on the ellipsoid's, the nearest to the known one."""
    axes = principal_axes(kidney)
    pairings = Rotation.create_group("O").as_matrix()
    pairings *= np.sign(np.linalg.det(axes) * np.linalg.det(ellipsoid.axes))
    turns = ellipsoid.axes.T @ pairings @ axes.T
    nearest: Floats = turns[np.argmax(np.sum(turns * known_turn, axis=(1, 2)))]
    return nearest


def _check_clicks(sweep: Sweep, clicks_mm: Points) -> None:
    count = len(clicks_mm)
    if not MIN_CLICKS <= count <= MAX_CLICKS:
        raise InputError(
            f"there are {count} clicks, and the ellipsoid needs at least nine "
            f"(at most {MAX_CLICKS}); {_REMEDY}"
        )
    nudges_mm = CLICK_SLACK_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    outside = np.isnan(sample_echoes(sweep, clicks_mm[:, None] + nudges_mm)).all(axis=1)
    if outside.any():
        raise InputError(
            f"click {outside.argmax() + 1} lies outside the sweep ({outside.sum()} of {count} do); "
            "click on this sweep's picture, and check the points' coordinate system"
        )
    repeats = pdist(clicks_mm) < SAME_CLICK_MM
    if repeats.any():
        first, second = np.transpose(np.triu_indices(count, 1))[repeats.argmax()] + 1
        raise InputError(f"clicks {first} and {second} are repeated at one place; delete one")
    if np.linalg.eigvalsh(np.cov(clicks_mm.T))[0] < FLAT_MM**2:
        raise InputError(f"the clicks are coplanar; {_REMEDY}")
