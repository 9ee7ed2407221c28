"""The self-check: an engine must reproduce the outputs that PyTorch gave when the bundle was made."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treescout.edge.arrays import read_arrays
from treescout.edge.bundle import graph_name
from treescout.edge.engines.base import Engine
from treescout.edge.engines.errors import EngineError
from treescout.edge.manifest import Network, Precision

MAX_ERROR: dict[Precision, float] = {"fp32": 0.01, "fp16": 0.05, "int8": 0.25}
INT8_LEEWAY = 1.5  # engines round differently from each other


def relative_error(output: np.ndarray, expected: np.ndarray) -> float:
    """The root mean square error of each channel (axis 1) over that channel's spread, pooled."""
    others = (0, *range(2, expected.ndim))
    spread = expected.var(axis=others) if expected.ndim > 2 else expected.var()
    return float(np.sqrt((((output - expected) ** 2).mean(axis=others) / spread).mean()))


@dataclass(frozen=True)
class Reference:
    """Simulated inputs, and each network's FP32 output for them."""

    images: np.ndarray
    maps: np.ndarray
    crops: np.ndarray
    embeddings: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Reference":
        return cls(**read_arrays(path.read_bytes(), str(path)))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    def cases(self) -> dict[Network, tuple[np.ndarray, np.ndarray]]:
        """One crop comes twice, so that the last batch is not a full one."""
        crops = [*range(len(self.crops)), 0]
        return {"finder": (self.images, self.maps), "treespecvit": (self.crops[crops], self.embeddings[crops])}

    def check(self, engine: Engine) -> float:
        """The larger of the two networks' errors. Raises if one is more than its graph accounts for."""
        errors = []
        for (network, (inputs, expected)), infer in zip(
            self.cases().items(), (engine.crown_maps, engine.embed), strict=True
        ):
            error, limit = relative_error(infer(inputs), expected), MAX_ERROR[engine.precision]
            gate = engine.gates.get(graph_name(network, engine.precision))
            if gate and gate.reference_error:
                limit = min(limit, INT8_LEEWAY * gate.reference_error)
            if not error <= limit:  # NaN fails too
                raise EngineError(
                    f"{engine.name} at {engine.precision} disagrees with the bundle's reference: "
                    f"the {network} error is {error:.3f}, and the limit is {limit:.3f}"
                )
            errors.append(error)
        return max(errors)
