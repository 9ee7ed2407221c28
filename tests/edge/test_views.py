import numpy as np

from treescout.edge.views import MAX_VIEWS, BestViews


def chosen(qualities):
    views = BestViews()
    return [quality for quality in qualities if len(views.choose(np.array([7]), np.array([quality])))]


def test_even_a_poor_first_view_is_kept():
    assert chosen([0.05, 0.04]) == [0.05]


def test_a_tree_seen_in_many_frames_is_embedded_a_few_times_and_at_its_best():
    kept = chosen(np.geomspace(0.02, 0.9, 40).tolist())
    assert len(kept) <= MAX_VIEWS
    assert max(kept) > 0.5
