"""How soon a whole-body label map is a plan, new and cached, each in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from calibration.transforms import apply, compose
from drivers.files.volume import write_volume
from drivers.imaging.volume import Volume
from tests.unit.files.anatomy import LEFT, LEFT_TUMOUR, RIGHT, RIGHT_TUMOUR, Ellipsoid

IJK_TO_RAS = compose(np.diag([0.78, 0.78, 0.8]), [-365, -160, 60])
READER = """
import json, re, sys, time
from pathlib import Path
from drivers.files.plan import read_plan
start, cpu_start = time.perf_counter(), time.process_time()
plan = read_plan(sys.argv[1], side="right", kidney="1", tumour="2")
seconds, cpu_s = time.perf_counter() - start, time.process_time() - cpu_start
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
print(json.dumps([seconds, cpu_s, peak_kb / 1e6, plan.kidney.volume_ml]))
"""


def body(organs, dtype):
    voxels = np.zeros((600, 512, 512), dtype)
    for label, organ in organs:
        centre = apply(np.linalg.inv(IJK_TO_RAS), organ.centre_mm)[::-1]
        reach = organ.radii_mm.max() / 0.78 + 1
        box = tuple(slice(int(middle - reach), int(middle + reach)) for middle in centre)
        points_mm = apply(IJK_TO_RAS, np.moveaxis(np.mgrid[box][::-1], 0, -1))
        voxels[box][organ.distance_mm(points_mm) < 0] = label
    return Volume(voxels, IJK_TO_RAS)


def main():
    kidneys = [(2, LEFT_TUMOUR), (2, RIGHT_TUMOUR), (1, LEFT), (1, RIGHT)]
    centres_mm = np.random.default_rng(0).uniform([-330, -125, 95], [0, 205, 505], (100, 3))
    atlas = [(3 + n, Ellipsoid(centre_mm, 30)) for n, centre_mm in enumerate(centres_mm)]
    cases = {
        "Two kidneys, 8-bit": (kidneys, np.uint8),
        "Two kidneys, float": (kidneys, np.float32),
        "102 labels, 16-bit": (atlas + kidneys, np.int16),
    }
    for name, (organs, dtype) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "plan.nii.gz")
            write_volume(path, body(organs, dtype))
            for state, target_s in ("new", 3), ("cached", 0.2):
                printed = subprocess.check_output(
                    [sys.executable, "-c", READER, path],
                    env=os.environ | {"XDG_CACHE_HOME": folder},
                )
                seconds, cpu_s, peak_gb, kidney_ml = json.loads(printed)
                assert abs(kidney_ml / RIGHT.volume_ml - 1) < 0.02
                verdict = "met" if seconds <= target_s and peak_gb <= 1.5 else "MISSED"
                print(
                    f"{name}, 512x512x600, {state}: {seconds:.2f} s ({cpu_s:.2f} s of CPU), "
                    f"{peak_gb:.2f} GB (target {target_s} s and 1.5 GB, {verdict})"
                )


if __name__ == "__main__":
    main()
