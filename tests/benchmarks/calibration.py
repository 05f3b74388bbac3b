"""Each calibration as a user runs it: start-up, reading, solving, the plot and the file."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from calibration.transforms import apply
from drivers.files.points import write_points
from drivers.files.sweeps import write_sweeps
from tests.benchmarks.timing import median_seconds
from tests.conftest import SHARED_DATA, SWEEPGUIDE
from tests.reference.test_plus_calibrations import temporal_arguments, wire_arguments
from tests.unit.calibrations import bench

TARGET_S = 5


def commands(folder):
    rng = np.random.default_rng(100)
    yield wire_arguments(SHARED_DATA / "plus")
    yield temporal_arguments(SHARED_DATA / "plus")
    write_sweeps(folder / "sphere.mha", bench.sphere_slices(rng, contrast_db=-9))
    yield "sphere", "sphere.mha", "--probe", "4dc7"
    poses = bench.swivel(rng, [0, 0, 150], count=1000)
    yield "pivot", bench.save(folder / "pivot.mha", StylusToReference=poses)
    marks_mm = rng.uniform(-60, 60, (8, 3))
    write_points(folder / "marks.csv", marks_mm)
    touched_mm = apply(bench.random_pose(rng), marks_mm) + rng.normal(0, 0.3, (8, 3))
    write_points(folder / "touched.csv", touched_mm)
    yield "landmarks", "touched.csv", "--phantom", "marks.csv"
    markers, patterns = bench.camera_views(rng, bench.random_pose(rng), count=300)
    views = {"CameraMarkerToReference": markers, "PatternToCamera": patterns}
    yield "camera", bench.save(folder / "camera.mha", **views)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for words in commands(Path(folder)):
            command = [*SWEEPGUIDE, "calibrate", *words, "--json"]
            seconds, output = median_seconds(
                lambda command=command: subprocess.check_output(command, cwd=folder), repeats=3
            )
            result = json.loads(output)
            print(
                f"calibrate {words[0]}: {seconds:.2f} s "
                f"(target {TARGET_S} s, {'met' if seconds < TARGET_S else 'MISSED'}); "
                f"error {result.get('validation_error_mm', result.get('error_mm')):.3f} mm",
                flush=True,
            )


if __name__ == "__main__":
    main()
