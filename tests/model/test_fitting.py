# ruff: noqa: E402
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from treescout.edge.progress import silent
from treescout.model.fitting import CHECKPOINT_STEPS, fit
from treescout.model.recipes import Schedule

SCHEDULE = Schedule(steps=CHECKPOINT_STEPS + 60, batch=4, learning_rate=0.05)


class Blur(torch.nn.Module):
    """The loss of a convolution that should learn to sum its input."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = torch.nn.Conv2d(2, 1, 3)

    def forward(self, batch):
        return (self.conv(batch["x"]).flatten() - batch["x"].sum(dim=(1, 2, 3))).square().mean()


def sample(rng):
    return {"x": rng.standard_normal((2, 3, 3), np.float32)}


def test_a_resumed_run_learns_exactly_what_an_unbroken_one_does(tmp_path_factory):
    def interrupt(task, done, total):
        if done == CHECKPOINT_STEPS + 10:
            raise KeyboardInterrupt

    unbroken, resumed, folder, steps = Blur(), Blur(), tmp_path_factory.mktemp("resumed"), []
    fit(unbroken, sample, SCHEDULE, tmp_path_factory.mktemp("unbroken"), silent)
    with pytest.raises(KeyboardInterrupt):
        fit(Blur(), sample, SCHEDULE, folder, interrupt)
    fit(resumed, sample, SCHEDULE, folder, lambda task, done, total: steps.append(done))
    assert steps[0] == CHECKPOINT_STEPS + 1
    assert torch.equal(resumed.conv.weight, unbroken.conv.weight)
    assert unbroken.conv.weight.detach().numpy() == pytest.approx(1, abs=0.1)
