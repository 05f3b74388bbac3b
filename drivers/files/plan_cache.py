"""Keeps the last few plans' surfaces, found again by their files' content."""

import hashlib
import logging
import zipfile
from pathlib import Path

import numpy as np
import platformdirs

from calibration.errors import InputError
from drivers.files.access import replacing
from drivers.imaging.plan import KIDNEY, TUMOUR, Plan, Side, Surface

KEPT_PLANS = 8
MAX_HASHED_BYTES = 2_000_000_000
_DETACHED_HEADERS = (".mhd", ".nhdr")
"""Their voxels are in other files, which could change unseen."""

logger = logging.getLogger(__name__)


def cache_entry(files: list[Path], choices: object) -> Path | None:
    """Where this plan would be kept. The readers' own code is in the key, as their version."""
    for file in files:
        if not file.is_file() or file.suffix.lower() in _DETACHED_HEADERS:
            return None
    if sum(file.stat().st_size for file in files) > MAX_HASHED_BYTES:
        return None
    drivers = Path(__file__).parents[1]
    code = sorted([*drivers.glob("files/*.py"), *drivers.glob("imaging/*.py")])
    digests = [(file.name, _digest(file)) for file in (*files, *code)]
    key = hashlib.sha256(ascii((digests, choices)).encode()).hexdigest()
    return platformdirs.user_cache_path("sweepguide") / "plans" / f"{key}.npz"


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def load_plan(entry: Path, side: Side) -> Plan | None:
    try:
        with np.load(entry) as arrays:
            surfaces = {
                str(name): Surface(arrays[f"points{n}"], arrays[f"triangles{n}"])
                for n, name in enumerate(arrays["names"])
            }
        return Plan(surfaces.pop(KIDNEY), side, surfaces.pop(TUMOUR, None), surfaces)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None


def store_plan(entry: Path, plan: Plan) -> None:
    arrays = {"names": np.array(list(plan.structures))}
    for n, surface in enumerate(plan.structures.values()):
        arrays |= {f"points{n}": surface.points_mm, f"triangles{n}": surface.triangles}
    try:
        # These are a patient's anatomy.
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(entry) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
        by_age = sorted(entry.parent.glob("*.npz"), key=lambda one: one.stat().st_mtime_ns)
        for old in by_age[:-KEPT_PLANS]:
            old.unlink()
    except (OSError, InputError) as error:
        logger.info("The plan is not cached: %s", error)
