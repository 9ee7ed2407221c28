import time
from contextlib import closing

import pytest

from treescout.edge.buffer import Buffer
from treescout.edge.threads import made_ahead, mapped_ahead
from treescout.workflows import run


def test_results_keep_their_order_and_few_items_are_taken_early():
    taken = []

    def items():
        for number in range(20):
            taken.append(number)
            yield number

    def slowly(number):
        time.sleep(0.004 * (number % 3 == 0))
        return number

    for expected, result in zip(range(20), mapped_ahead(slowly, items(), most_threads=3), strict=True):
        assert result == expected
        assert len(taken) <= expected + 3


def test_a_fault_comes_after_what_was_made_before_it():
    def items():
        yield from (None, 1)
        raise OSError("gone")

    ahead = made_ahead(items(), 3)
    assert [next(ahead), next(ahead)] == [None, 1]
    with pytest.raises(OSError, match="gone"):
        next(ahead)


def test_closing_closes_the_source():
    source = (number for number in range(100))
    with closing(made_ahead(source, 2)) as ahead:
        assert next(ahead) == 0
    assert list(source) == []


def test_features_recalled_while_frames_are_committed_give_the_same_links(flight, mapped, tmp_path, monkeypatch):
    monkeypatch.setattr("treescout.edge.registration.registrar.AT_HAND", 4)
    run(flight / "images", tmp_path, buffer_only=True)
    with closing(Buffer(mapped / "buffer.sqlite")) as first, closing(Buffer(tmp_path / "buffer.sqlite")) as second:
        assert first.seals() == second.seals()
        assert any(int(link.later[4:8]) - int(link.earlier[4:8]) > 4 for link in second.links())
