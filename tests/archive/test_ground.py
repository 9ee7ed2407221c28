import numpy as np
import pytest

from treescout.archive.ground import Ground
from treescout.edge.ranking import best_of_each, quantile_of_each


def test_the_ground_is_found_beside_a_forest_and_is_unknown_deep_inside_it():
    rng = np.random.default_rng(0)
    xy_m = rng.uniform(0, (200, 80), (8000, 2))
    canopy_m = 15 + 4 * np.sin(xy_m[:, 0] / 2.3) * np.cos(xy_m[:, 1] / 1.9) + rng.normal(0, 2, 8000)
    false_m = rng.uniform(-15, 30, 8000) * (rng.random(8000) < 0.05)
    z_m = 0.1 * xy_m[:, 1] + canopy_m * (xy_m[:, 0] > 80) + false_m + rng.normal(0, 0.2, 8000)
    levels_m = Ground(np.column_stack([xy_m, z_m, np.full(8000, 0.2)])).level_m(
        np.array([[30, 20], [88, 60], [170, 40]])
    )
    assert levels_m == pytest.approx([2, 6, np.nan], abs=0.5, nan_ok=True)


def test_no_points_is_no_ground():
    assert np.isnan(Ground(np.empty((0, 4))).level_m(np.zeros((2, 2)))).all()


def test_order_statistics_within_groups():
    owner, values = np.array([2, 0, 2, 0, 2, 3]), np.array([5.0, 1, 9, 3, 6, np.nan])
    assert quantile_of_each(owner, values, 0.5, 4) == pytest.approx([2, np.nan, 6, np.nan], nan_ok=True)
    assert best_of_each(owner[:5], values[:5], 2).tolist() == [3, 1, 2, 4]
