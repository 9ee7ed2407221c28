"""Archives of any size, made by copying one flight."""

import numpy as np
import shapely

from treescout.archive.layers import OF_A_FLIGHT
from treescout.archive.stores.base import shapes_of
from treescout.archive.stores.opening import open_archive
from treescout.archive.stores.schema import TABLES

SIDE_M, ACROSS = 900, 14  # of the flight, and how many of them lie side by side
FLIGHTS_A_MILLION = 194


def multiply(archive, flights=FLIGHTS_A_MILLION, facts=()):
    """Copy the one flight's records onto the ground beside it, with these tables of facts. Gives the count of trees."""
    with open_archive(archive) as store, store.transaction():
        placed = [table for table in ("trees", "baselines", *OF_A_FLIGHT) if table != "observations"]
        originals = {table: store.select(table) for table in ("flights", *placed)}
        store.query("UPDATE flights SET latest = ?", [flights == 1])
        for copy in range(1, flights):
            move_m, latest = SIDE_M * np.array(divmod(copy, ACROSS)), copy == flights - 1
            steps = {"tree_id": copy * len(originals["trees"]), "flight_id": copy}
            for table, rows in originals.items():
                changes = {"uuid": [str(copy)], "latest": [latest]} if table == "flights" else {}
                if TABLES[table].geometry:
                    changes["geom"] = moved_m = shapely.transform(
                        shapes_of(rows), lambda xy_m, by_m=move_m: xy_m + by_m
                    )
                if "status" in rows[0] and not latest:
                    changes["status"] = ["not flown"] * len(rows)
                if table == "baselines":  # which follows `trees`
                    changes["outline"] = shapely.to_wkb(moved_m)
                for column, step in (steps | dict(zip(("x_m", "y_m"), move_m.tolist(), strict=True))).items():
                    changes |= {column: [row[column] + step for row in rows]} if column in rows[0] else {}
                copies = [row.copy() for row in rows]
                for row, *values in zip(copies, *changes.values(), strict=True):
                    row.update(zip(changes, values, strict=True))
                    del row["fid"]
                store.insert(table, copies)
            for table in ("observations", *facts):
                columns = TABLES[table].columns
                values = ", ".join(f"{column} + {steps[column]}" if column in steps else column for column in columns)
                store.query(
                    f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {table} WHERE flight_id = 1"
                )
        return store.number("SELECT count(*) FROM trees")
