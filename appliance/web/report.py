"""A closed case on one printed page: a single HTML file that needs nothing else."""

from base64 import b64encode
from importlib.metadata import version

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from appliance.guidance.kidney.trust import MAX_BOUND_MM
from appliance.guidance.report import Guidance
from appliance.service.case import CaseSummary
from appliance.web.history import Keepsake
from appliance.web.views import live_view
from calibration.arrays import Floats
from calibration.probe import Probe
from drivers.imaging.sweep import Slice

MAX_ACTIONS = 12
CHART_BARS = 240
_PAGES = Environment(
    loader=PackageLoader("appliance.web"), autoescape=True, undefined=StrictUndefined
)


def report_html(summary: CaseSummary, keepsake: Keepsake | None, probe: Probe) -> str:
    length_s = max((summary.closed - summary.opened).total_seconds(), 1.0)
    times_s, bounds_mm = np.reshape(summary.bounds_mm, (-1, 2)).T
    seen = keepsake and keepsake.last_seen
    return _PAGES.get_template("report.html").render(
        case=summary,
        length_s=length_s,
        structures=keepsake.plan.structures if keepsake else {},
        bound_mm=np.percentile(bounds_mm, [50, 95, 100]).tolist() if len(bounds_mm) else None,
        bars=_worst_by_part(times_s, bounds_mm, length_s),
        limit_mm=MAX_BOUND_MM,
        picture=_picture(*seen, probe) if seen else None,
        actions=summary.actions[-MAX_ACTIONS:],
        probe=probe.name,
        version=version("sweepguide"),
    )


def _worst_by_part(times_s: Floats, bounds_mm: Floats, length_s: float) -> list[float]:
    """The largest bound in each equal part of the case; 0 where nothing was tracked."""
    worst_mm = np.zeros(min(CHART_BARS, int(length_s / 2) + 1))
    parts = (times_s / length_s * len(worst_mm)).astype(int).clip(0, len(worst_mm) - 1)
    np.maximum.at(worst_mm, parts, bounds_mm)
    return list(map(float, worst_mm))


def _picture(one: Slice, guidance: Guidance, probe: Probe) -> dict[str, object]:
    view = live_view(one, probe)
    paths = {
        name: "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*ends.ravel()) for ends in segments)
        for name, segments in view.outlines_now(guidance).items()
    }
    return {
        "jpeg": b64encode(view.jpeg()).decode(),
        "size": view.grey.shape[::-1],
        "pixel_mm": float(np.linalg.norm(view.pixel_to_reference[:3, 0])),
        "paths": paths,
    }
