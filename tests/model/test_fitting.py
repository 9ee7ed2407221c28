# ruff: noqa: E402
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from treescout.edge.progress import silent
from treescout.model.fitting import CHECKPOINT_STEPS, fit
from treescout.model.recipes import Schedule

CHANNELS = 12


class Copy(torch.nn.Module):
    """The loss of a convolution that should learn to copy its input."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv = torch.nn.Conv2d(CHANNELS, CHANNELS, 1)

    def forward(self, batch):
        return (self.conv(batch["x"]) - batch["x"]).square().mean()


def sample(rng):
    return {"x": rng.standard_normal((CHANNELS, 3, 3), np.float32)}


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_resumed_run_learns_exactly_what_an_unbroken_one_does(tmp_path_factory, optimiser):
    schedule = Schedule(steps=CHECKPOINT_STEPS + 60, batch=4, learning_rate=0.05, optimiser=optimiser)

    def interrupt(task, done, total):
        if done == CHECKPOINT_STEPS + 10:
            raise KeyboardInterrupt

    unbroken, resumed, folder, steps = Copy(), Copy(), tmp_path_factory.mktemp("resumed"), []
    fit(unbroken, sample, schedule, tmp_path_factory.mktemp("unbroken"), silent)
    with pytest.raises(KeyboardInterrupt):
        fit(Copy(), sample, schedule, folder, interrupt)
    fit(resumed, sample, schedule, folder, lambda task, done, total: steps.append(done))
    assert steps[0] == CHECKPOINT_STEPS + 1
    assert torch.equal(resumed.conv.weight, unbroken.conv.weight)
    assert unbroken.conv.weight.detach().squeeze().numpy() == pytest.approx(np.eye(CHANNELS), abs=0.1)
