"""Writes a simulated case as a case folder."""

import json
from pathlib import Path

import tomli_w

from drivers.files.points import write_points
from drivers.files.sweeps import write_sweeps
from drivers.files.volume import write_volume
from simulators.case import Case

CLICKS = 12


def write_case(folder: Path, case: Case, *, sweeps: int = 1) -> None:
    """`truth.json` holds the rigid pose at rest and, with breathing, each slice's shift from it."""
    folder.mkdir(parents=True, exist_ok=True)
    slices = [one for index in range(sweeps) for one in case.scan.slices(index)]
    write_sweeps(folder / "sweep.igs.mha", slices)
    write_volume(folder / "plan.nii.gz", case.labels)
    (folder / "probe.toml").write_text(
        tomli_w.dumps(case.probe.model_dump(exclude_none=True)), encoding="utf-8"
    )
    truth: dict[str, object] = {"grade": case.grade, "side": case.side, "ct_to_transducer": None}
    if case.ct_to_transducer is not None:
        truth["ct_to_transducer"] = case.ct_to_transducer.tolist()
        write_points(folder / "points.mrk.json", case.clicks(CLICKS))
        shifts_mm = [case.shift_mm(one.time_s).tolist() for one in slices]
        if any(map(any, shifts_mm)):
            truth["shift_mm"] = shifts_mm
    (folder / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
