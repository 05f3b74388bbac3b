"""Decides what a recording holds: every picture, and every call into the guide, in order."""

import re
from dataclasses import asdict, replace
from typing import Any
from weakref import WeakKeyDictionary

from appliance.guidance.guide import InstrumentSettings
from appliance.service.calls import Step
from appliance.service.case import OpenCase
from appliance.service.recording.encoding import (
    REACH,
    Fields,
    case_fields,
    result_fields,
    slice_fields,
)
from appliance.service.recording.writer import RecordingWriter
from calibration.probe import Probe
from drivers.igtl.framing import Packet
from drivers.imaging.plan import Plan
from drivers.imaging.sweep import Slice, Sweep
from drivers.imaging.volume import Volume

_ANATOMICAL = re.compile(
    r"(?:[ _-]|left|right|label|segment|kidney|renal|tumou?r|mass|cyst|margin"
    r"|arter(?:y|ies)|veins?|vessels?|aorta|ureter|pelvis|sinus|cortex|medulla)+\d{0,3}",
    re.IGNORECASE,
)


class Recorder:
    def __init__(
        self,
        writer: RecordingWriter,
        case: OpenCase,
        probe: Probe,
        instrument: InstrumentSettings | None,
    ) -> None:
        self.writer = writer
        # Guidance knows a sweep's slices by identity, so each is stored once and then referred to.
        self._numbers: WeakKeyDictionary[Slice | Sweep, int] = WeakKeyDictionary()
        self._count = 0
        setup = {
            "probe": probe.model_dump(mode="json"),
            "instrument": instrument and instrument.model_dump(),
        }
        writer.add("/case", case_fields(replace(case, plan=_impersonal(case.plan))) | setup)

    def note_picture(self, picture: Slice | Sweep) -> None:
        """As it arrives, whether or not guidance finds time for it."""
        self._store(picture, arrived=True)

    def note_raw(self, image: Packet) -> None:
        self.writer.add("/raw", asdict(image))

    def note_action(self, name: str, refusal: str | None) -> None:
        self.writer.add("/action", {"name": name, "refusal": refusal})

    def note_step(self, step: Step) -> None:
        call = step.call
        fields = {"call": call.name, **self._subject(step), "options": dict(call.options)}
        result = result_fields(step.guidance)
        self.writer.add("/step", fields | {"now_s": step.now_s, "result": result})

    def _subject(self, step: Step) -> Fields:
        subject: Any = step.call.subject
        if isinstance(subject, Slice | Sweep):
            return {"picture": self._number(subject)}
        if isinstance(subject, Volume):
            return {"volume": {"voxels": subject.voxels, "ijk_to_ras": subject.ijk_to_ras}}
        # The plan is in the case, and a search is run again.
        return {"subject": None if step.call.name in ("open_case", "apply_search") else subject}

    def _number(self, picture: Slice | Sweep, *, reach: int = REACH) -> int:
        number = self._numbers.get(picture)
        if number is None or number < self._count - reach:
            return self._store(picture, arrived=False)
        return number

    def _store(self, picture: Slice | Sweep, *, arrived: bool) -> int:
        fields: Fields
        if isinstance(picture, Slice):
            topic, fields = "/slice", {"slice": slice_fields(picture)}
        else:
            numbers = [self._number(one, reach=REACH // 2) for one in picture.slices]
            topic, fields = "/sweep", {"slices": numbers}
        self.writer.add(topic, {"number": self._count, "arrived": arrived, **fields})
        self._numbers[picture] = self._count
        self._count += 1
        return self._count - 1


def _impersonal(plan: Plan) -> Plan:
    """A mesh is named after its file, which is often named after its patient."""
    others = {
        name if _ANATOMICAL.fullmatch(name) else f"Structure {number}": surface
        for number, (name, surface) in enumerate(plan.others.items(), 1)
    }
    return replace(plan, others=others)
