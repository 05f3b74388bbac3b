"""Sorts voxels into blood, tissue and instrument by their grey level."""

from itertools import pairwise

import numpy as np

from calibration.arrays import Floats, Grey, Ints
from calibration.errors import InputError
from drivers.imaging.materials import Greys, Label, Material

WEIGHTS = np.array([1.0, 1.0, 3.0])
"""They start the mixture and, at the end, part instrument from tissue. Held at every step between,
they let the instrument's class swallow the other two."""
SETTLED_SHARE = 0.005
"""EM stops when a smaller share of the voxels than this passes between classes in a step."""
_MOST_ITERATIONS = 50
_LEAST_DEVIATION = 1.0
_LEAST_LABELLED_VOXELS = 100
_LEVELS = np.arange(256.0)


def smoothed(greys: Grey) -> Grey:
    """Each observation is the mean of its 3x3x3 neighbourhood."""
    sums = np.pad(greys, 1, mode="edge").astype(np.uint16)
    sums = sums[2:] + sums[1:-1] + sums[:-2]
    sums = sums[:, 2:] + sums[:, 1:-1] + sums[:, :-2]
    sums = sums[..., 2:] + sums[..., 1:-1] + sums[..., :-2]
    return np.asarray((sums + 13) // 27, np.uint8)


def expectation_maximisation(greys: Grey, material: Material) -> tuple[Grey, Greys]:
    """The class of each grey level, and the instrument's own distribution (equations 1 to 5).

    It runs on the histogram, which gives the same result as the voxels one by one.
    """
    shares = np.bincount(greys.ravel(), minlength=256) / greys.size
    means, deviations = np.array([[one.mean, one.deviation] for one in material.classes]).T
    memberships = _memberships(WEIGHTS, means, deviations)
    for _ in range(_MOST_ITERATIONS):
        held = memberships * shares + 1e-15
        mixture = held.sum(axis=1)
        means = held @ _LEVELS / mixture
        variances = (held * (_LEVELS - means[:, None]) ** 2).sum(axis=1) / mixture
        deviations = np.maximum(np.sqrt(variances), _LEAST_DEVIATION)
        before, memberships = memberships, _memberships(mixture, means, deviations)
        if np.abs(memberships - before).max(axis=0) @ shares < SETTLED_SHARE:
            break
    instrument = Greys(mean=means[Label.INSTRUMENT], deviation=deviations[Label.INSTRUMENT])
    mixture[1:] = mixture[1:].sum() * WEIGHTS[1:] / WEIGHTS[1:].sum()
    return _memberships(mixture, means, deviations).argmax(axis=0).astype(np.uint8), instrument


def _memberships(priors: Floats, means: Floats, deviations: Floats) -> Floats:
    logs = (
        np.log(priors / deviations)[:, None]
        - ((_LEVELS - means[:, None]) / deviations[:, None]) ** 2 / 2
    )
    chances = np.exp(logs - logs.max(axis=0))
    memberships: Floats = chances / chances.sum(axis=0)
    return memberships


def thresholds(material: Material) -> Grey:
    """The paper's comparison: dark, mid-grey and bright, each cut equally far from two classes."""
    cuts = [
        (low.mean * high.deviation + high.mean * low.deviation) / (low.deviation + high.deviation)
        for low, high in pairwise(material.classes)
    ]
    return np.searchsorted(np.sort(cuts), _LEVELS).astype(np.uint8)


def learn_material(greys: Grey, labels: Ints) -> Material:
    """The statistics of table 1, for another material or scanner. Other labels are left out."""
    classes = {}
    for label in Label:
        name, values = label.name.lower(), greys[labels == label]
        if len(values) < _LEAST_LABELLED_VOXELS:
            raise InputError(
                f"it has {len(values)} voxels of {name}; "
                f"give at least {_LEAST_LABELLED_VOXELS} the label {label.value}"
            )
        classes[name] = Greys(mean=values.mean(), deviation=max(values.std(), _LEAST_DEVIATION))
    if classes["blood"].mean >= min(classes["tissue"].mean, classes["instrument"].mean):
        raise InputError(
            "its blood is not the darkest class; label blood 0, tissue 1, instrument 2"
        )
    return Material.model_validate(classes)
