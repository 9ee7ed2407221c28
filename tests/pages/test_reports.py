import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.archives import Wood, survey, trees
from tests.browsers import PHONE, open_file, overflows, pictured
from tests.campuses import table_8, write_site
from treescout.edge.images import decode_image, resize
from treescout.workflows import couple, edit_tree, report, sync, trace_tree

HOSTILE = "</script><script>alert(1)</script><!--{{ 7*7 }}"


def click_shape(page, layer, number):
    page.locator("#map").scroll_into_view_if_needed()
    place = page.evaluate(f"map.latLngToContainerPoint({layer}.centre({number}))")
    page.locator("#map").click(position=place)


def test_a_click_on_a_crown_shows_its_picture_and_record(page, mapped, tmp_path):
    archive = shutil.copy(mapped / "trees.gpkg", tmp_path / "<b>park.gpkg")
    edit_tree(archive, 11, species="<script>", note=HOSTILE)
    open_file(page, report(archive))
    assert page.inner_text("h1") == "<b>park"
    assert page.inner_text(".verdict h2") == "No need to fly again."
    assert page.inner_text(".leaflet-control-scale").endswith(" m")
    assert page.inner_text(".north") == "N"
    assert page.locator("#mix tbody th").all_inner_texts() == ["unknown", "<script>"]
    assert page.locator("#widths rect").count() > 3

    click_shape(page, "crowns", 10)
    assert (page.text_content("#tree-id"), page.inner_text("#tree-species")) == ("Tree 11", "<script>")
    assert HOSTILE in page.inner_text("#record")
    assert f"{trees(archive)[11]['area_m2']:.1f} m²" in page.inner_text("#record")
    shown = resize(decode_image(page.locator("#portrait").screenshot()), 12, 12).astype(int)
    crops = {tree: resize(decode_image(trace_tree(archive, tree).crops[0].jpeg), 12, 12) for tree in pictured(archive)}
    assert min(crops, key=lambda tree: np.abs(shown - crops[tree]).mean()) == 11

    page.fill("#find", "3")
    page.press("#find", "Enter")
    assert page.text_content("#tree-id") == "Tree 3"
    page.set_viewport_size(PHONE)
    page.wait_for_selector("#widths svg[width^='33']")
    assert not overflows(page)


def test_a_flight_with_no_trees_has_a_report(page, tmp_path):
    wood = Wood.grown(50)
    sync(survey(tmp_path, wood.without(range(len(wood)))), tmp_path / "lawn.gpkg")
    page.goto(report(tmp_path / "lawn.gpkg").as_uri())
    assert "No trees were found" in page.inner_text(".atlas")
    couple(tmp_path / "lawn.gpkg", tmp_path / "out", activity=write_site(tmp_path))
    open_file(page, tmp_path / "out/coupling.html")
    assert page.inner_text(".verdict h2").startswith("Too few cells")


@pytest.mark.parametrize("with_activity", [True, False])
def test_the_coupling_page(page, tmp_path, with_activity):
    wood, activity = Wood.grown(200), write_site(tmp_path)
    wood = replace(wood, radius_m=1 + np.abs(wood.xy_m[:, 1] - 100) / 25)
    (tmp_path / "counts.csv").write_text(table_8().replace("S1", HOSTILE), encoding="utf-8")
    sync(survey(tmp_path, wood), tmp_path / "campus.gpkg")
    coupling = couple(tmp_path / "campus.gpkg", tmp_path / "out", activity=activity if with_activity else None)
    open_file(page, tmp_path / "out/coupling.html")
    page.click("text=Tree density")
    click_shape(page, "grid", 9)
    assert "625 m²" in page.inner_text("#record")
    assert page.locator("#sizes tbody tr").count() == 3
    if with_activity:
        assert page.inner_text(".verdict h2") == "Busier places have less canopy."
        assert "not a cause" in page.inner_text(".verdict")
        assert HOSTILE in page.text_content("#counts")
        assert (page.locator(".pin").count(), page.locator("#scatter circle").count()) == (10, coupling.fits.cells)
    page.set_viewport_size(PHONE)
    page.reload()
    assert not overflows(page)
