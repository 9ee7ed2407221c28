"""The solver alone, on exact ties."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from treescout.edge.camera import camera_rotation
from treescout.edge.registration.adjustment import MAX_DENSE_FRAMES, Adjustment
from treescout.edge.registration.features import TIE, Link, fit_motion
from treescout.edge.registration.fix import Fix
from treescout.simulation.flight import Survey, plan_shots


def exact_block(survey, shear=0.0):
    """True views, noisy fixes, and links through scattered points on the ground and in the canopy."""
    rng, shots = np.random.default_rng(0), plan_shots(survey)
    count = int(np.prod(np.add(survey.size_m, 80)) / 90)
    points_m = np.column_stack(
        [rng.uniform(-40, np.add(survey.size_m, 40), (count, 2)), rng.choice([0, 0, 0, 9, 18], count)]
    )
    truth, fixes, links = {}, {}, []
    for shot in shots:
        view = truth[shot.name] = replace(shot.truth, readout=(rng.normal(0, shear), 0))
        tagged = replace(shot.truth, position_m=shot.tagged_m, rotation=camera_rotation(shot.tagged_yaw_deg, -90, 0))
        fixes[shot.name] = Fix(tagged, True, True, (1.5, 1.5, 0.7), 1.5, 4.0)
        for other in (name for name in truth if 0 < np.linalg.norm(truth[name].position_m - view.position_m) < 45):
            pixels = np.stack([truth[name].to_pixels(points_m) for name in (other, shot.name)], axis=1)
            shared = np.flatnonzero(((pixels > 0) & (pixels < survey.image_px)).all(axis=(1, 2)))
            ties = np.zeros(len(shared), TIE)
            ties["feature"], ties["ray"] = shared[:, None], survey.camera.rays(pixels[shared])
            if motion := fit_motion(ties, fixes[other], fixes[shot.name]):
                links.append(Link(other, shot.name, *motion))
    return truth, fixes, links


@pytest.mark.parametrize("size_m", [(100, 100), (320, 320)], ids=["dense", "iterative"])
def test_ties_and_noisy_tags_give_the_true_poses(size_m):
    truth, fixes, links = exact_block(Survey(size_m=size_m, gps_noise_m=1.5, yaw_noise_deg=3))
    assert (len(fixes) > MAX_DENSE_FRAMES) == (size_m[0] > 100)
    adjustment = Adjustment(fixes, links).solve(15)
    misses_m = np.array([adjustment.view(name).position_m - view.position_m for name, view in truth.items()])
    turns = Rotation.from_matrix([adjustment.view(name).rotation @ view.rotation.T for name, view in truth.items()])
    assert np.median(np.linalg.norm(misses_m - misses_m.mean(axis=0), axis=1)) < 0.6
    assert np.degrees(np.median(turns.magnitude())) < 0.7


def test_a_rolling_shutters_shear_is_recovered():
    truth, fixes, links = exact_block(Survey(size_m=(100, 100), gps_noise_m=0.3), shear=0.02)
    misses = Adjustment(fixes, links).solve(15).readouts - [view.readout for view in truth.values()]
    assert misses.std(axis=0).max() < 0.004


def test_one_wild_gps_position_moves_nothing_else():
    truth, fixes, links = exact_block(Survey(size_m=(100, 100), gps_noise_m=0.1))
    wild = fixes["DJI_0007.JPG"]
    fixes["DJI_0007.JPG"] = replace(
        wild, view=replace(wild.view, position_m=wild.view.position_m + np.array([25, 0, 0]))
    )
    adjustment = Adjustment(fixes, links).solve(15)
    assert adjustment.positions_m == pytest.approx(np.array([view.position_m for view in truth.values()]), abs=0.7)


def test_a_false_link_is_left_out():
    truth, fixes, links = exact_block(Survey(size_m=(100, 100), gps_noise_m=0.1))
    upside_down = [replace(link, turn=-link.turn, shift=-1j * link.shift) for link in links[3::11]]
    adjustment = Adjustment(fixes, [*links, *upside_down]).solve(15)
    assert len(adjustment.links) == len(links)
    assert adjustment.positions_m == pytest.approx(np.array([view.position_m for view in truth.values()]), abs=0.5)
