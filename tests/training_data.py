"""Tiny training sets and recipes, made from the simulator."""

import json
from collections import Counter

import numpy as np
import shapely
import yaml
from pyogrio.raw import write

from tests.rasters import NORTH_M, WEST_M, write_geotiff
from treescout.edge.crops import cut_crops
from treescout.edge.images import encode_jpeg
from treescout.simulation.park import make_park

CREDIT = {"licence": "CC0-1.0", "credit": "simulated"}
SCHEDULE = {"steps": 3, "batch": 4, "learning_rate": 0.001}


def write_layer(path, shapes, crs="EPSG:32632", layer="crowns", **columns):
    geometry, values = shapely.to_wkb(np.array(list(shapes), object)), [np.array(c, object) for c in columns.values()]
    write(str(path), geometry, values, list(columns), layer=layer, geometry_type="Unknown", crs=crs)


def write_species_folders(folder, seeds, trees=None):
    """A folder for each kind of tree, with crops of at most so many of them. Returns the number of each."""
    counts = Counter()
    for park in (make_park((60, 60), seed, 0.1, trees_per_ha=120) for seed in seeds):
        picture = park.orthophoto()
        for tree in (each for each in park.trees if counts[each.kind] != trees):
            left, top, right, bottom = np.clip(shapely.transform(tree.outline_m, park.to_pixels).bounds, 0, None)
            counts[tree.kind] += 1
            (folder / tree.kind).mkdir(parents=True, exist_ok=True)
            crop = picture[int(top) : int(bottom), int(left) : int(right)]
            (folder / tree.kind / f"{counts[tree.kind]}.jpg").write_bytes(encode_jpeg(crop))
    return counts


def write_mosaic(folder, size_m=(70, 60)):
    """`ortho.tif` of a park, and its true crowns in `crowns.gpkg`."""
    park = make_park(size_m, 7, 0.1, trees_per_ha=90)
    write_geotiff(folder / "ortho.tif", park.orthophoto())
    crowns_px = shapely.transform([tree.outline_m for tree in park.trees], park.to_pixels)
    crowns_m = shapely.transform(crowns_px, lambda xy: xy * (0.1, -0.1) + (WEST_M, NORTH_M))
    write_layer(folder / "crowns.gpkg", crowns_m, Species=[tree.kind for tree in park.trees])
    return folder


def write_training_data(folder):
    """`crowns/`, half outlines and half boxes; `crops/` with `crops.csv`; and a recipe for each network."""
    from transformers import Dinov2Config, Dinov2Model

    (folder / "crowns/images").mkdir(parents=True)
    (folder / "crops").mkdir()
    images, annotations, rows = [], [], ["file,species,group"]
    for number in range(6):
        park = make_park((40, 40), number, 0.1, trees_per_ha=120)
        picture = park.orthophoto()
        (folder / f"crowns/images/{number}.jpg").write_bytes(encode_jpeg(picture))
        images.append({"id": number, "file_name": f"{number}.jpg", "gsd_m": 0.1, "group": number})
        for index, tree in enumerate(park.trees):
            outline = shapely.transform(tree.outline_m, park.to_pixels)
            left, top, right, bottom = outline.bounds
            rings = [shapely.get_coordinates(outline).ravel().tolist()] * (number % 2)
            annotations.append(
                {"image_id": number, "bbox": [left, top, right - left, bottom - top], "segmentation": rings}
            )
            name = f"crops/{number}-{index}.jpg"
            (folder / name).write_bytes(encode_jpeg(cut_crops(picture, shapely.bounds([outline]), 64)[0]))
            rows.append(f"{name},{tree.kind},{number}")
    (folder / "crowns/annotations.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    (folder / "crops.csv").write_text("\n".join(rows))
    teacher = Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28))
    teacher.save_pretrained(folder / "teacher")

    common = {"licence": "CC0-1.0", "schedule": SCHEDULE, "pretrained": False}
    recipes = {
        "finder": {
            "crop_px": 128,
            "simulated": {"parks": 1},
            "pasting": {"made_up": 0.3},
            "data": [{"path": "crowns", **CREDIT}],
        },
        "treespecvit": {
            "input_px": 64,
            "distil": {
                "teacher": {"name": str(folder / "teacher"), **CREDIT},
                "teacher_px": 28,
                "data": [{"path": "crowns", "crowns": 40, "patches": 20, **CREDIT}],
            },
            "labels": {"path": "crops.csv", **CREDIT},
        },
    }
    for network, recipe in recipes.items():
        (folder / f"{network}.yaml").write_text(yaml.safe_dump({"network": network, **common, **recipe}))
