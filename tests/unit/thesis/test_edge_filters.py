import numpy as np
import pytest

from appliance.guidance.kidney.thesis.contours import (
    PRIOR_GUIDED,
    RADIAL,
    Seek,
    Tracker,
    star_filter,
)
from appliance.guidance.kidney.thesis.edges import (
    B_MODE,
    CANNY,
    PHASE,
    SIGMA_PX,
    EdgeImages,
    weighted_canny,
)
from appliance.guidance.kidney.thesis.guides import guides_of
from appliance.guidance.kidney.thesis.phase import orientation_of, phase_congruency
from appliance.guidance.kidney.thesis.pictures import Pictures
from appliance.guidance.kidney.thesis.strength import edge_strengths
from calibration.transforms import translation
from tests.unit.thesis.peers import phasepack_congruency
from tests.unit.thesis.shapes import ellipsoid_surface, ellipsoid_sweep, plane_edges_picture

CENTRE_MM, RADIUS_MM = np.array([25.0, 70.0, 0.0]), 25.0


@pytest.fixture(scope="module")
def ball():
    return Pictures(ellipsoid_sweep(translation(CENTRE_MM), np.full(3, RADIUS_MM)))


def around(pictures, edge_filter, radius_mm, centre_mm=CENTRE_MM):
    prior = ellipsoid_surface(np.full(3, radius_mm)).transformed(translation(centre_mm))
    images, guides = (
        EdgeImages(pictures, edge_filter),
        guides_of(prior, pictures.planes_to_reference),
    )
    images.prepare(guides.planes)
    return images, guides


def heights_mm(edges):
    return np.linalg.norm(edges.points_mm - CENTRE_MM, axis=1) - RADIUS_MM


def test_phase_congruency_agrees_with_phasepack():
    picture = plane_edges_picture((200, 240))
    expected = phasepack_congruency(picture)
    assert expected.max() > 0.3
    assert phase_congruency(picture, pixels_per_mm=3) == pytest.approx(expected, abs=2e-3)
    limited = phase_congruency(picture, pixels_per_mm=3, stride=2)
    assert np.corrcoef(limited.ravel(), expected[:, ::2, ::2].ravel())[0, 1] >= 0.995


@pytest.mark.parametrize("angle_deg", [0, 45, 90, 112.5, 200])
def test_an_edge_answers_in_the_orientation_of_its_normal(angle_deg):
    normal = np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    across = (np.indices((200, 200)).T - 100) @ normal
    picture = 50 * np.tanh(across) + np.random.default_rng(0).normal(0, 10, across.shape)
    assert phase_congruency(picture, pixels_per_mm=3)[:, 100, 100].argmax() == orientation_of(
        normal
    )


def test_the_star_filter_is_equation_4_1():
    rising = np.sort(np.random.default_rng(0).uniform(0, 255, 40))  # A median leaves it as it is.
    expected = [rising[r : r + 6].sum() - rising[r - 6 : r].sum() for r in range(6, 34)]
    assert star_filter(rising, 12)[6:34] == pytest.approx(expected)
    assert not star_filter(255.0 * (np.arange(40) == 20), 12).any()


def test_canny_edges_are_as_strong_as_their_gradients():
    columns = np.arange(300.0)
    picture = np.tile(100 * (columns > 99) + 40 * (columns > 199), (80, 1)).astype(np.float32)
    (edges,) = weighted_canny(picture, np.ones(picture.shape, bool))
    assert set(np.flatnonzero(edges[40])) <= {99, 100, 199, 200}
    peaks = [edges[40, :150].max(), edges[40, 150:].max()]
    assert peaks == pytest.approx(np.array([100, 40]) / SIGMA_PX / np.sqrt(2 * np.pi), rel=0.03)


@pytest.mark.parametrize(
    ("edge_filter", "tracker"),
    [
        (B_MODE, Tracker(RADIAL, Seek.DARK_TO_LIGHT)),
        (B_MODE, Tracker(PRIOR_GUIDED, Seek.DARK_TO_LIGHT)),
        (CANNY, Tracker(PRIOR_GUIDED, Seek.BRIGHTEST)),
        (PHASE, Tracker(RADIAL, Seek.BRIGHTEST)),
    ],
)
def test_a_contour_leaves_the_prior_for_the_edge(ball, edge_filter, tracker):
    found_mm = heights_mm(tracker.contour(*around(ball, edge_filter, RADIUS_MM - 3)))
    assert len(found_mm) > 800
    pixel_mm = edge_filter.stride / 3
    assert np.quantile(np.abs(found_mm), 0.75) < 0.75 * pixel_mm


def test_edges_of_the_wrong_sign_are_not_followed(ball):
    found = Tracker(PRIOR_GUIDED, Seek.LIGHT_TO_DARK).candidates(*around(ball, B_MODE, RADIUS_MM))
    assert np.mean(np.abs(heights_mm(found)) < 0.7) < 0.01


def test_light_to_dark_finds_the_outside_of_a_phase_band(ball):
    found = Tracker(PRIOR_GUIDED, Seek.LIGHT_TO_DARK).contour(*around(ball, PHASE, RADIUS_MM))
    assert 0.2 < np.median(heights_mm(found)) < 2


def test_the_border_of_the_fan_is_no_edge(ball):
    tracker = Tracker(PRIOR_GUIDED, Seek.BRIGHTEST)
    real = np.median(tracker.contour(*around(ball, PHASE, RADIUS_MM)).strengths)
    astride = tracker.candidates(*around(ball, PHASE, 12, np.array([-60.0, 35.0, 0.0])))
    assert astride.strengths.max(initial=0) < real / 4


def test_edges_far_from_the_prior_are_discarded_and_gaps_get_weak_ones(ball):
    images, guides = around(ball, PHASE, RADIUS_MM, CENTRE_MM + np.array([14, 0, 0]))
    bare, bridged = (
        edge_strengths(images, guides, range_mm=10, fill_gaps=fill)[10] for fill in (False, True)
    )

    def at(image, x_mm, v_mm):
        return image[tuple(np.rint(ball.pixels_of(np.array([x_mm, v_mm]))).astype(int))]

    crossing = at(bare, 32, 94)
    assert crossing > 0.05
    assert at(bare, 0, 70) == 0  # The true edge, 14 mm from the prior.
    gap = [(x_mm, 70) for x_mm in range(9, 20)]
    assert max(at(bare, *one) for one in gap) < max(at(bridged, *one) for one in gap) < crossing / 5
