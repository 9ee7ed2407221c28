"""What the archive knows of the trees around a flight, as arrays."""

from dataclasses import dataclass

import numpy as np

from treescout.archive.identity import DOUBTFUL, GONE_BEFORE, LONG_GONE, STANDING
from treescout.archive.ledger import Ledger
from treescout.archive.states import BARE, GONE, best_sighting, times_bare
from treescout.archive.stores.base import Box, Store
from treescout.archive.stores.schema import COVARIANCE


@dataclass(frozen=True)
class Known:
    """One value a tree in each field. The last six fields are of each one's best sighting, if it has one."""

    tree_id: np.ndarray
    outline_m: np.ndarray
    times_bare: np.ndarray
    deleted: np.ndarray
    sighted: np.ndarray
    order_s: np.ndarray
    measured: np.ndarray
    diameter_m: np.ndarray
    error_m: np.ndarray
    covariance_m2: np.ndarray

    @classmethod
    def around(cls, store: Store, box_m: Box) -> "Known":
        ledger, flights = Ledger(store), {row["flight_id"]: row for row in store.select("flights")}
        entries = ledger.near(box_m)
        histories = ledger.histories(entry.tree_id for entry in entries)
        best = [best_sighting(histories[entry.tree_id], flights) or {} for entry in entries]
        bare = [times_bare(histories[entry.tree_id], flights) for entry in entries]
        felled = [bool(entry.row and entry.row["status"] == GONE) for entry in entries]  # perhaps by a person's word
        covariance_m2 = np.zeros((len(best), 2, 2))
        for column, (i, j) in COVARIANCE.items():
            covariance_m2[:, i, j] = covariance_m2[:, j, i] = [row.get(column, 0) for row in best]
        return cls(
            tree_id=np.array([entry.tree_id for entry in entries], int),
            outline_m=np.array([entry.outline_m for entry in entries], object),
            times_bare=np.maximum(bare, felled),
            deleted=np.array([entry.row is None for entry in entries], bool),
            sighted=np.array([bool(row) for row in best], bool),
            order_s=np.array([flights[row["flight_id"]]["order_s"] if row else 0 for row in best], float),
            measured=np.array([row.get("measured", True) for row in best], bool),  # as one that a person drew is
            diameter_m=np.array([row.get("diameter_m", 0) for row in best], float),
            error_m=np.array([row.get("position_error_m", 0) for row in best], float),
            covariance_m2=covariance_m2,
        )

    def standing(self, places: np.ndarray, order_s: float) -> np.ndarray:
        """For `match_trees`. A later crown may be a successor. A deleted rock may come and go in the mask."""
        doubtful = (places == BARE) | (self.order_s > order_s)
        return np.select(
            [(self.times_bare > 1) & ~self.deleted, self.times_bare > 0, doubtful],
            [LONG_GONE, GONE_BEFORE, DOUBTFUL],
            STANDING,
        )
