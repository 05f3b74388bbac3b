"""Finds the instrument in one picture after another, starting each from the last."""

import numpy as np

from appliance.guidance.instrument import auto
from appliance.guidance.instrument.beams import INTO_THE_PATIENT, likeliest_beam
from appliance.guidance.instrument.greys import field_marked, grey_voxels
from appliance.guidance.instrument.search import Line
from appliance.guidance.instrument.sighting import Sighting
from appliance.guidance.instrument.view import View, sweep_view, volume_view
from calibration.errors import InputError
from drivers.imaging.sweep import Sweep
from drivers.imaging.volume import Volume

DIAMETER_RANGE_MM = (1.0, 12.0)
_LAST_AXIS = np.array([0.0, 0.0, 1.0])


def check_diameter(diameter_mm: float) -> None:
    least, most = DIAMETER_RANGE_MM
    if not least <= diameter_mm <= most:
        raise InputError(
            f"an instrument cannot be {diameter_mm:g} mm across; "
            f"give its shaft's diameter, from {least:g} to {most:g} mm"
        )


class Finder:
    """The `auto` method."""

    def __init__(self, diameter_mm: float) -> None:
        check_diameter(diameter_mm)
        self._radius_mm = diameter_mm / 2
        self._face: Line | None = None
        self._beam = INTO_THE_PATIENT

    def find(self, picture: Sweep | Volume) -> Sighting | None:
        return self._keep(
            self._in_volume(picture) if isinstance(picture, Volume) else self._in_sweep(picture)
        )

    def follow(self, sweep: Sweep) -> Sighting | None:
        """Look only near the last sighting, which is quick."""
        return self._keep(self._near(sweep_view(sweep)))

    def glance(self, sweep: Sweep) -> Sighting | None:
        """The same, but remember nothing."""
        fit = self._near(sweep_view(sweep))
        return fit.sighting() if fit else None

    def _keep(self, fit: auto.Fit | None) -> Sighting | None:
        if not (fit and fit.accepted):
            self._face = None
            return None
        self._face = fit.face
        return fit.sighting()

    def _near(self, view: View) -> auto.Fit | None:
        return auto.follow(view, self._face, self._radius_mm) if self._face else None

    def _in_sweep(self, sweep: Sweep) -> auto.Fit | None:
        view = sweep_view(sweep)
        return self._near(view) or auto.search(view, self._radius_mm)

    def _in_volume(self, volume: Volume) -> auto.Fit | None:
        marked = Volume(field_marked(grey_voxels(volume)), volume.ijk_to_ras)
        view = volume_view(marked, self._beam)
        if followed := self._near(view):
            return followed
        fit = auto.search(view, self._radius_mm)
        if not (fit and fit.accepted) and not view.fan.spreads:
            # A rod that runs along the beam that was assumed cannot be seen under it.
            other = INTO_THE_PATIENT if abs(self._beam @ _LAST_AXIS) else _LAST_AXIS
            fit = auto.search(volume_view(marked, other), self._radius_mm)
        if not (fit and fit.accepted) or view.fan.spreads:
            return fit
        self._beam = likeliest_beam(fit)
        if np.array_equal(self._beam, fit.view.to_reference[:3, 1]):
            return fit
        return auto.follow(volume_view(marked, self._beam), fit.face, self._radius_mm)
