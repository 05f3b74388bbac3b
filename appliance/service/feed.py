"""Hands what the scanner sends to guidance, the recording, the page and the consoles."""

import logging
from collections.abc import Callable

from appliance.guidance.instrument.greys import grey_voxels
from appliance.service.calls import Call
from appliance.service.config import Config
from appliance.service.desk import Desk
from appliance.service.pictures import Pictures
from calibration.errors import InputError
from drivers.igtl.framing import Fault, Packet
from drivers.igtl.intake import Cartesian, Event, WholeSweep
from drivers.igtl.outbox import Picture
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume
from drivers.scanner import ScannerLost

NO_MOTOR = "the probe has no motor and no tracker, so it gives pictures but no registration"
NO_SCANLINES = "in Cartesian volumes only the instrument is sought; the kidney needs scanlines"

logger = logging.getLogger(__name__)


class Feed:
    def __init__(self, config: Config, desk: Desk, show: Callable[[Picture], None]) -> None:
        self._config, self._desk, self._show = config, desk, show
        self.pictures = Pictures(desk.probe, show, desk.note)

    def take(self, event: Event | ScannerLost) -> None:
        match event:
            case Slice():
                self._take_slice(event)
            case (Sweep() as sweep) | WholeSweep(sweep):
                self._take_sweep(sweep, whole=sweep is not event)
            case Cartesian(volume, timestamp_s):
                self._take_volume(volume)
                self._show(Picture(volume, timestamp_s))
            case Fault(reason):
                self._desk.note(f"scanner: {reason}")
            case ScannerLost(reason):
                logger.warning("%s", reason)
                self._desk.input_lost(reason)

    def take_raw(self, image: Packet) -> None:
        if self._config.recording.raw and (recorder := self._desk.recorder):
            recorder.note_raw(image)

    def _take_slice(self, one: Slice) -> None:
        desk = self._desk
        desk.latest_slice = one
        desk.metrics.slices.inc()
        if recorder := desk.recorder:
            recorder.note_picture(one)
        if desk.swept_by:
            shed = desk.worker.shed_slices
            desk.worker.offer_slice(one)
            desk.metrics.shed.inc(desk.worker.shed_slices - shed)
        elif desk.case:
            desk.note(NO_MOTOR)
        if not desk.probe.motor:
            self.pictures.offer(one)

    def _take_sweep(self, sweep: Sweep, *, whole: bool) -> None:
        desk = self._desk
        desk.latest_sweep = sweep
        desk.metrics.sweeps.inc()
        if whole:
            desk.latest_slice = sweep.slices[len(sweep.slices) // 2]
        if recorder := desk.recorder:
            recorder.note_picture(sweep)
        desk.worker.offer_sweep(sweep, whole=whole)
        if sweep.motor:
            self.pictures.offer(sweep)

    def _take_volume(self, volume: Volume) -> None:
        desk = self._desk
        desk.metrics.sweeps.inc()
        if desk.case:
            desk.note(NO_SCANLINES)
        if self._config.instrument is None:
            return
        try:
            desk.worker.tell(Call("offer_volume", Volume(grey_voxels(volume), volume.ijk_to_ras)))
        except InputError as error:
            desk.note(reason := f"the scanner's volume cannot be used: {error}")
            desk.input_lost(reason)
