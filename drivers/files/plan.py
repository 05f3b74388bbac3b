"""Reads a plan from whatever a segmentation tool saved."""

from pathlib import Path

from drivers.files.access import naming
from drivers.files.plan_cache import cache_entry, load_plan, store_plan
from drivers.files.structures import plan_files, read_structures
from drivers.imaging.plan import Plan, Side
from drivers.imaging.selection import choose_plan


def read_plan(
    path: Path, *, side: Side, kidney: str | None = None, tumour: str | None = None
) -> Plan:
    """`kidney` and `tumour` are names or labels; without them, names and then sizes decide."""
    path = Path(path)
    files = plan_files(path)
    with naming(path):
        entry = cache_entry(files, (path.is_dir(), side, kidney, tumour))
    if entry and (cached := load_plan(entry, side)):
        return cached
    structures = read_structures(path)
    with naming(path):
        plan = choose_plan(structures, side=side, kidney=kidney, tumour=tumour)
    if entry:
        store_plan(entry, plan)
    return plan
