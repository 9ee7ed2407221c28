import numpy as np
import shapely

from treescout.model.species.scenes import CROWN, GROUND, cut_lessons
from treescout.workflows.scenes import flight_scenes


def test_no_pixel_of_the_ground_that_is_kept_out_is_pretrained_on(flight, bundle):
    training, kept_out = flight_scenes(flight / "images", 0.3, bundle)
    seen, unseen = ({tree for scene in scenes for tree in scene.trees} for scenes in (training, kept_out))
    assert not seen & unseen
    assert 0.2 < len(unseen) / len(seen | unseen) < 0.4

    for scene, other in zip(training, kept_out, strict=True):
        assert shapely.covers(scene.kept_out_px.buffer(0.01), other.crowns_px).all()
        rows, columns = np.indices(scene.image.shape[:2])[:, ::2, ::2]
        scene.image[:] = 0
        scene.image[::2, ::2][shapely.contains_xy(scene.kept_out_px, columns, rows)] = 255
    crops = cut_lessons([(training, 150, 150)], 32)
    assert not crops.images.any()
    assert {CROWN, GROUND} <= set(crops.kinds)
    assert np.bincount(crops.trees).max() > 3
