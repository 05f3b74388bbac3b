import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

from appliance.guidance.kidney.thesis.immpdaf import PRESETS, Tuning, track
from appliance.guidance.kidney.thesis.ukf import unscented_update

STEP = 2 * np.pi / 120


def follow(edges, strengths=None, *, tuning=PRESETS["thesis"], damping=1.0):
    edges = np.reshape(edges, (1, len(edges), -1)).astype(float)
    strengths = (
        np.ones_like(edges) if strengths is None else np.broadcast_to(strengths, edges.shape)
    )
    return track(edges, strengths, np.zeros(1), step_rad=STEP, tuning=tuning, damping=damping)[0]


def test_equal_models_and_one_edge_settle_to_the_closed_form_alpha_beta_filter():
    process, noise = 1e5, 20.0
    index = np.sqrt(process) * STEP**2 / np.sqrt(noise)  # Kalata's tracking index.
    root = (4 + index - np.sqrt(8 * index + index**2)) / 4
    alpha, beta = 1 - root**2, 2 * (1 - root) ** 2
    edges = np.random.default_rng(0).normal(0, 3, 300).cumsum()
    place, pace, expected = 0.0, 0.0, []
    for edge in edges:
        miss = edge - (place + pace)
        place, pace = place + pace + alpha * miss, pace + beta * miss
        expected.append(place)
    found = follow(edges, tuning=Tuning((process, process), (noise, noise), 12))
    assert found[150:] == pytest.approx(expected[150:], abs=1e-6)


def test_damping_settles_to_the_riccati_gain():
    advance, push = np.array([[1, STEP], [0, 0.9]]), np.array([STEP**2 / 2, STEP])
    spread = solve_discrete_are(advance.T, [[1], [0]], 1e5 * np.outer(push, push), [[20]])
    found = follow([0] * 200 + [1], tuning=Tuning((1e5, 1e5), (20, 20), 12), damping=0.9)
    assert found[-1] == pytest.approx(spread[0, 0] / (spread[0, 0] + 20))


def test_candidates_are_weighed_by_equation_4_5():
    tuning = Tuning((0, 0), (20, 20), 12)
    predicted = 100 + 1e3 * STEP**2
    edges, strengths = np.array([-4.0, 3.0, 25.0]), np.array([1.0, 2.0, 3.0])
    weights = strengths**2 * np.exp(-(edges**2) / (2 * (predicted + 20)))
    expected = predicted / (predicted + 20) * np.average(edges, weights=weights)
    assert follow([edges], strengths, tuning=tuning) == pytest.approx([expected])


def test_two_models_are_smoother_than_the_one_and_nimbler_than_the_other():
    true = np.concatenate([np.zeros(150), 25 * np.sin(np.arange(100) / 6)])
    edges = true + np.random.default_rng(0).normal(0, 4, len(true))
    smooth, mixed, nimble = (
        follow(edges, tuning=Tuning(process, (20, 20), 12)) - true
        for process in ((10, 10), (10, 1e5), (1e5, 1e5))
    )
    assert mixed[30:150].std() < nimble[30:150].std()
    assert mixed[150:].std() < smooth[150:].std() / 2


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_follows_an_edge_through_clutter_and_a_gap(preset):
    true = 8 * np.sin(np.arange(120) * STEP * 2)
    edges = np.column_stack([true, np.random.default_rng(0).uniform(-30, 30, (120, 4))])
    strengths = np.tile([1, 0.4, 0.4, 0.4, 0.4], (120, 1))
    strengths[60:66] = 0
    found = follow(edges, strengths, tuning=PRESETS[preset], damping=0.99)
    assert np.abs(found - true).mean() < 1.5


def test_the_unscented_update_of_a_linear_measurement_is_kalmans():
    rng = np.random.default_rng(0)
    mean, root, matrix = rng.normal(size=6), rng.normal(size=(6, 6)), rng.normal(size=(9, 6))
    covariance, observed, noise = root @ root.T, rng.normal(size=9), rng.uniform(1, 2, 9)
    expected = np.linalg.inv(np.linalg.inv(covariance) + matrix.T / noise @ matrix)
    found = unscented_update(mean, covariance, lambda state: matrix @ state, observed, noise)
    assert found[1] == pytest.approx(expected)
    assert found[0] == pytest.approx(
        mean + expected @ matrix.T @ ((observed - matrix @ mean) / noise)
    )
