"""Made-up campuses whose coupling is known, and the files that describe a site."""

import numpy as np
import shapely
from pyproj import CRS
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from tests.rasters import NORTH_M, WEST_M
from treescout.archive.coupling.models import EPSILON, QUANTILES, Sample
from treescout.archive.vectors import write_layer
from treescout.edge.geodesy import MapGrid

CELL_M, PEAK = 25, 50
GRID = MapGrid(CRS(32632))
# Table 8 of the paper, with a place for each site.
TABLE_8 = [
    ("S1", "T1", "07:40\N{EN DASH}08:10", 30, 1350, 45.0),
    ("S1", "T2", "11:50\N{EN DASH}12:20", 30, 750, 25.0),
    ("S1", "T3", "17:10\N{EN DASH}17:40", 30, 1050, 35.0),
    ("S2", "T1", "07:40\N{EN DASH}08:10", 30, 600, 20.0),
    ("S2", "T2", "11:50\N{EN DASH}12:20", 30, 1500, 50.0),
    ("S2", "T3", "17:10\N{EN DASH}17:40", 30, 1350, 45.0),
]


def smooth(rng, side, cells):
    """Standard normal values that are alike over so many cells."""
    impulse = np.zeros((8 * cells + 1,) * 2)
    impulse[4 * cells, 4 * cells] = 1
    noise = gaussian_filter(rng.normal(size=(side + 8 * cells,) * 2), cells)[4 * cells :, 4 * cells :][:side, :side]
    return noise.ravel() / np.linalg.norm(gaussian_filter(impulse, cells))


def campus(model, seed, side=24):
    """Its cells, and the true values of what `model` estimates. Activity, terrain and errors all come in patches."""
    rng = np.random.default_rng(seed)
    xy_m = CELL_M * np.indices((side, side)).reshape(2, -1).T.astype(float)
    activity = PEAK * ndtr(smooth(rng, side, 2)) ** 2
    terrain = smooth(rng, side, 3) + activity / PEAK
    errors = 0.8 * smooth(rng, side, 1) + 0.6 * rng.normal(size=side**2)
    spread = 2 * ndtr(errors) - 1  # even, from -1 to 1
    if model == "log_linear":
        cover = np.exp(-(1.2 + 0.02 * activity + 0.1 * terrain + 0.25 * errors)) - EPSILON
        truth = {"theta0": 1.2, "theta1": 0.02, "theta2 terrain": 0.1}
    elif model == "exponential_decay":
        cover, truth = 0.5 * np.exp(-0.08 * activity) + 0.15 + 0.12 * spread, {"a": 0.5, "b": 0.08, "c": 0.15}
    elif model == "quantile":
        cover = 0.6 - 0.012 * activity + 1e-4 * activity**2 + 0.02 * terrain + (0.2 - 0.002 * activity) * spread
        truth = {
            f"{tau:g}": {
                "alpha0": 0.6 + 0.2 * (2 * tau - 1),
                "alpha1": -0.012 - 0.002 * (2 * tau - 1),
                "alpha2": 1e-4,
                "alpha3 terrain": 0.02,
            }
            for tau in QUANTILES
        }
    elif model == "loess":
        cover = 0.6 - 0.008 * activity + 0.15 * spread
        truth = {"change": -0.008 * np.diff(np.percentile(activity, (10, 90))).item()}
    else:  # no coupling, but canopy in patches as large as activity's
        cover, truth = 0.8 * ndtr(0.9 * smooth(rng, side, 2) + 0.44 * rng.normal(size=side**2)) ** 2, {}
    controls = {"terrain": terrain} if model in ("log_linear", "quantile") else {}
    return Sample(xy_m, cover, activity, controls), truth


def on_map(shapes):
    """From metres east and north of a wood's corner."""
    return shapely.transform(np.array(shapes, object), lambda xy_m: xy_m + np.array([WEST_M, NORTH_M]))


def write_features(path, shapes, **columns):
    """In WGS 84, from metres east and north of a wood's corner."""
    driver = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}[path.suffix]
    arrays = {name: np.array(each, object if isinstance(each[0], str) else None) for name, each in columns.items()}
    wkb = shapely.to_wkb(shapely.transform(on_map(shapes), GRID.to_lonlat))
    write_layer(path, driver, path.stem, arrays, wkb, "Unknown", CRS(4326))
    return path


def lonlat(x_m, y_m):
    return GRID.to_lonlat(np.array([WEST_M + x_m, NORTH_M + y_m])).tolist()


def table_8(sites_m=((50, 100), (150, 100))):
    places = {name: "{1:.8f},{0:.8f}".format(*lonlat(*xy_m)) for name, xy_m in zip(("S1", "S2"), sites_m, strict=True)}
    rows = (",".join([*map(str, row), places[row[0]]]) for row in TABLE_8)
    return "\n".join(["Site,Slot,Interval,T (min),N (Persons),H (Persons/min),lat,lon", *rows, ""])


def write_site(folder):
    """One road through a wood of 200 m, from west to east, with Table 8 counted on it."""
    write_features(folder / "roads.geojson", [shapely.LineString([(-50, 100), (250, 100)])])
    (folder / "counts.csv").write_text(table_8(), encoding="utf-8")
    (folder / "activity.yaml").write_text("roads: roads.geojson\ncounts: counts.csv\n")
    return folder / "activity.yaml"
