"""A spatial index that can be added to, so that a frame's cost does not grow with the flight."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np


class GridIndex:
    def __init__(self, cell_m: float) -> None:
        self._cell_m = cell_m
        self._cells: dict[tuple[int, ...], list[int]] = defaultdict(list)

    def add(self, numbers: Iterable[int], xy_m: np.ndarray) -> None:
        for number, cell in zip(numbers, (xy_m // self._cell_m).astype(int).tolist(), strict=True):
            self._cells[tuple(cell)].append(number)

    def near(self, xy_m: np.ndarray, margin_m: float) -> np.ndarray:
        """Everything within a margin of these points' bounding box, and perhaps a little more."""
        low = ((xy_m.min(axis=0) - margin_m) // self._cell_m).astype(int)
        high = ((xy_m.max(axis=0) + margin_m) // self._cell_m).astype(int) + 1
        cells = product(*map(range, low, high))
        return np.array([number for cell in cells for number in self._cells.get(cell, ())], int)
