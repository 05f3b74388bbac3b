"""Reads a plan from whatever a segmentation tool saved."""

from pathlib import Path

from drivers.files.access import naming
from drivers.files.volume import read_volume
from drivers.imaging.plan import Plan, Side
from drivers.imaging.surfaces import surface_of
from drivers.imaging.volume import Volume


def read_plan(
    path: Path, *, side: Side, kidney: str | None = None, tumour: str | None = None
) -> Plan:
    labels = read_volume(path)
    with naming(path):
        kidney_mask, tumour_mask = (
            Volume(labels.voxels == int(label), labels.ijk_to_ras)
            for label in (kidney or 1, tumour or 2)
        )
        found = surface_of(tumour_mask) if tumour_mask.voxels.any() else None
        return Plan(surface_of(kidney_mask), side, found)
