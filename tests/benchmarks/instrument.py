"""The published pipeline against library stages, and `auto` against its time and memory limits."""

import resource
from itertools import count

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from appliance.guidance.instrument.finder import Finder
from appliance.guidance.instrument.published import classes
from appliance.guidance.instrument.published.neighbours import WIDTHS, apply_rules
from appliance.guidance.instrument.published.neighbours import (
    corrected_by_neighbours as our_neighbours,
)
from appliance.guidance.instrument.published.pipeline import CANDIDATES, Stages, segment
from drivers.imaging.materials import Label
from simulators.cardiac import random_cardiac_scene
from simulators.pool import random_pool
from tests.benchmarks.timing import median_seconds, report


def box_sums(values, width):
    """OpenCV filters 2-D pictures of many channels, so twice covers three axes."""
    options = {"ddepth": cv2.CV_16U, "normalize": False, "borderType": cv2.BORDER_REPLICATE}
    planes = np.stack([cv2.boxFilter(one, ksize=(width, width), **options) for one in values])
    flat = planes.reshape(len(planes), -1)
    return cv2.boxFilter(flat, ksize=(1, width), **options).reshape(values.shape)


def library_classes(volume, material):
    greys = ((box_sums(volume.voxels, 3) + 13) // 27).astype(np.uint8)
    table, instrument = classes.expectation_maximisation(greys, material)
    labels = cv2.LUT(greys.reshape(len(greys), -1), table).reshape(greys.shape)
    halves = np.diff([0, *np.power(WIDTHS, 3)]) // 2
    mostly = []
    for label in (Label.BLOOD, Label.INSTRUMENT):
        mask = (labels == label.value).view(np.uint8)
        inner, middle, outer = (box_sums(mask, width) for width in WIDTHS)
        shells = (inner, middle - inner, outer - middle)
        mostly.append([shell > int(half) for shell, half in zip(shells, halves, strict=True)])
    medians = [np.uint8(1) - blood + bright for blood, bright in zip(*mostly, strict=True)]
    return greys, apply_rules(labels, *medians), instrument


def library_pipeline(volume, material):
    """The same stages. The library's watershed floods all of each candidate, and has no ratio F."""
    greys, labels, instrument = library_classes(volume, material)
    parts, _ = ndimage.label(labels == Label.INSTRUMENT.value, np.ones((3, 3, 3)))
    ratios, boxes = {}, ndimage.find_objects(parts)
    for part in np.flatnonzero(np.bincount(parts.ravel())[1:] > 250):
        spread = np.linalg.eigvalsh(np.cov(np.nonzero(parts[boxes[part]] == part + 1)))
        ratios[part] = spread[2] / spread[1]
    for part in sorted(ratios, key=ratios.get)[-CANDIDATES:]:
        distances = np.abs(greys[boxes[part]] - np.float32(instrument.mean + instrument.deviation))
        slopes = np.sqrt(sum(slope**2 for slope in np.gradient(distances)))
        watershed(slopes, connectivity=3, mask=parts[boxes[part]] == part + 1)
    return labels


def limit(work, seconds, limit_ms, note):
    report(work, seconds, "its limit", limit_ms / 1000, target=1, agreement=note)


def main():
    for touching in (False, True):
        scene = random_cardiac_scene(10_000, touching=touching)
        volume, rod = scene.volume_at(), scene.rod_at(0.0)
        arguments = (volume, scene.material, rod.diameter_mm, Stages(neighbours=True))
        ours_s, found = median_seconds(lambda arguments=arguments: segment(*arguments))
        peer_s, labels = median_seconds(lambda given=arguments[:2]: library_pipeline(*given))
        greys = classes.smoothed(volume.voxels)
        table, _ = classes.expectation_maximisation(greys, scene.material)
        assert np.array_equal(our_neighbours(table[greys]), labels)
        work = f"Published pipeline, tip {'touching' if touching else 'free'}"
        same = "the same classes before the watershed"
        report(work, ours_s, "OpenCV, scipy and scikit-image", peer_s, target=2, agreement=same)
        limit(work, ours_s, 85, error(found.tip.sighting, rod))

    pool = random_pool(10_000, "touching")
    sweep = pool.scan.sweep(0)
    seconds, sighting = median_seconds(lambda: Finder(pool.rod.diameter_mm).find(sweep))
    limit("auto, from nothing on a sweep", seconds, 150, error(sighting, pool.rod))

    beat = [scene.volume_at(frame / 25) for frame in range(16)]
    finder, frames = Finder(rod.diameter_mm), count()
    seconds, sighting = median_seconds(lambda: finder.find(beat[next(frames)]), repeats=15)
    limit("auto, tracking in a beating heart", seconds, 15, error(sighting, scene.rod_at(15 / 25)))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Peak memory, with the simulator and the peers: {peak_mb:.0f} MB (limit 500 MB)")


def error(sighting, rod):
    return f"tip {np.linalg.norm(sighting.rod.tip_mm - rod.tip_mm):.2f} mm off"


if __name__ == "__main__":
    main()
