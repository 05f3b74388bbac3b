import numpy as np
import pytest

from calibration.errors import InputError
from drivers.imaging.labels import structures_in
from drivers.imaging.meshes import centre_mm
from drivers.imaging.selection import choose_plan
from tests.unit.files.anatomy import LEFT, LEFT_TUMOUR, RIGHT, RIGHT_TUMOUR, Ellipsoid, label_map

BOTH = [(1, LEFT), (1, RIGHT), (2, LEFT_TUMOUR), (2, RIGHT_TUMOUR)]
APART = [(1, LEFT), (2, RIGHT)]
VESSEL = Ellipsoid((-140, 40, 300), (14, 5, 5))


def chosen(shapes, names=(), *, side="right", **options):
    named = {label: (name, None) for label, name in enumerate(names, start=1)}
    return choose_plan(structures_in(label_map(shapes, (2, 2, 2)), named), side=side, **options)


def assert_holds(plan, **shapes):
    assert list(plan.structures) == list(shapes)
    for name, surface in plan.structures.items():
        assert np.linalg.norm(centre_mm(surface) - shapes[name].centre_mm) < 2


def test_side_picks_a_kidney_with_its_own_tumour():
    assert_holds(chosen(BOTH, side="right"), Kidney=RIGHT, Tumour=RIGHT_TUMOUR)
    assert_holds(chosen(BOTH, side="left"), Kidney=LEFT, Tumour=LEFT_TUMOUR)
    assert_holds(chosen(BOTH[:3], tumour="2"), Kidney=RIGHT)


def test_a_tumour_deep_inside_stays_with_its_kidney():
    deep = Ellipsoid(RIGHT.centre_mm, 7)
    assert_holds(chosen([*BOTH[:2], (2, deep)]), Kidney=RIGHT, Tumour=deep)


def test_labels_and_names_choose_and_the_other_kidney_stays_behind():
    assert_holds(chosen(APART, kidney="1", side="left"), Kidney=LEFT)
    assert_holds(chosen(APART, kidney="2"), Kidney=RIGHT)
    shapes = [*APART, (3, RIGHT_TUMOUR), (4, VESSEL)]
    plan = chosen(
        shapes, ["LeftKidney", "Niere rechts", "Herd", "Artery"], kidney="niere_RECHTS", tumour="3"
    )
    assert_holds(plan, Kidney=RIGHT, Tumour=RIGHT_TUMOUR, Artery=VESSEL)


def test_slicers_default_names_count_as_none():
    plan = chosen([(1, RIGHT), (2, RIGHT_TUMOUR)], ["Segment_1", "Segment_2"])
    assert_holds(plan, Kidney=RIGHT, Tumour=RIGHT_TUMOUR)


def test_of_an_atlas_only_the_kidneys_companions_travel():
    others = [(n, Ellipsoid((-275 + 10 * n, 80, 250), 4)) for n in range(3, 18)]
    names = ["kidney", "renal_artery", "pulmonary_vein", *(f"rib_{n}" for n in range(14))]
    assert_holds(
        chosen([(1, RIGHT), (2, VESSEL), *others], names), Kidney=RIGHT, renal_artery=VESSEL
    )


def test_extras_get_names_that_a_console_can_tell_apart():
    shapes = [(1, RIGHT), *((n, Ellipsoid((-150, 40, 240 + 20 * n), 6)) for n in (2, 3, 4))]
    plan = chosen(
        shapes, ["kidney", "Artère segmentaire supérieure", "Artère segmentaire b", "instrument"]
    )
    assert list(plan.others) == ["Artère segmentaire", "Artère segmentair 2", "instrument 2"]


@pytest.mark.parametrize(
    ("shapes", "names", "options", "cause"),
    [
        (APART, [], {}, "like the other kidney"),
        ([(1, RIGHT), (2, LEFT_TUMOUR)], [], {}, "too far for a tumour"),
        ([(2, RIGHT), (1, RIGHT_TUMOUR)], [], {}, "implausible"),
        ([(1, RIGHT), (3, RIGHT_TUMOUR)], [], {}, "--kidney one of 1, 3"),
        ([*BOTH[:2], (1, Ellipsoid((-165, 70, 350), 17))], [], {}, "3 large parts"),
        (APART, ["Kidney A", "Kidney B"], {}, "ambiguous"),
        (APART, ["kidney_right", "kidney_left"], {}, "swapped or the plan is mirrored"),
        (APART[:1], ["Left kidney"], {}, "not the right kidney"),
        (APART, [], {"kidney": "7"}, "choose from 1, 2"),
        (APART, [], {"kidney": "1", "tumour": "1"}, "kidney and tumour"),
    ],
)
def test_a_doubtful_kidney_is_refused(shapes, names, options, cause):
    with pytest.raises(InputError, match=cause):
        chosen(shapes, names, **options)
