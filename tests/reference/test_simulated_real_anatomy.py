import json

import numpy as np
import pytest

from calibration.transforms import apply, rotate
from drivers.files.volume import read_volume
from drivers.imaging.plan import KIDNEY
from drivers.imaging.sampling import sample_echoes
from drivers.imaging.volume import Volume
from simulators.cases import random_case
from simulators.fields import voxel_points_mm


@pytest.mark.parametrize("name", ["kidney-clear-2", "kidney-clear-3"])
def test_a_clinical_label_map_is_imaged_where_its_plan_lies(shared_data, name):
    folder = shared_data / "sweeps" / name
    case = random_case(1, grade="clear", labels=read_volume(folder / "plan.nii.gz"))
    assert case.side == json.loads((folder / "truth.json").read_text())["side"]
    sweep, points_mm = case.sweep(), case.true_points()[KIDNEY]
    normals = rotate(case.ct_to_transducer, case.plan.kidney.normals)

    def contrast(shift_mm):
        at_mm = points_mm + shift_mm
        return np.nanmean(sample_echoes(sweep, at_mm) - sample_echoes(sweep, at_mm - 2 * normals))

    assert contrast(0) > max(map(contrast, [*1.5 * np.eye(3), *-1.5 * np.eye(3)]))


def test_a_real_ct_puts_the_liver_in_the_picture(shared_data):
    organs = read_volume(shared_data / "ct" / "labels.nii.gz")
    ct = read_volume(shared_data / "ct" / "ct.nii.gz")
    kidney = Volume((organs.voxels == 2).astype(np.uint8), organs.ijk_to_ras)
    case = random_case(1, grade="clear", labels=kidney, ct=ct)
    assert case.side == "right"
    assert case.plan.tumour is None
    sweep = case.sweep()

    def grey(mask):
        points_mm = apply(case.ct_to_transducer, voxel_points_mm(Volume(mask, ct.ijk_to_ras)))
        return np.nanmedian(sample_echoes(sweep, points_mm[np.abs(points_mm[:, 1] - 60) < 25]))

    assert grey(organs.voxels == 5) < grey(np.abs(ct.voxels + 100) < 30) - 5
