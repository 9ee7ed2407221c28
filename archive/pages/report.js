"use strict";

const { trees, pictures } = data;
const styleOf = ({ species, colour }) => ({ fill: colour + (species === "unknown" ? "20" : "70"), line: colour, speck: colour });
const kinds = new Map(data.species.map((row) => [row.species, styleOf(row)]));
const hidden = new Set();
const map = makeMap(data.frame, data.mosaics);
const crowns = new Outlines(data.outlines, (tree) => (hidden.has(trees.species[tree]) ? null : kinds.get(trees.species[tree])));
crowns.addTo(map);

function addToLegend(name, colour, shown, toggle) {
  const swatch = element("span", { className: "swatch", style: `background: ${colour}` });
  const button = element("button", { ariaPressed: shown }, swatch, name);
  button.onclick = () => toggle((button.ariaPressed = shown = !shown));
  byId("legend").append(button);
}

for (const { species, colour } of data.species.slice(0, data.legend)) {
  addToLegend(species, colour, true, (shown) => {
    shown ? hidden.delete(species) : hidden.add(species);
    crowns.redraw();
  });
}
for (const { name, colour, filled, shown, outlines } of data.overlays) {
  const layer = new Outlines(outlines, () => ({ fill: colour + (filled ? "90" : "00"), line: colour }));
  if (shown) layer.addTo(map);
  addToLegend(name, colour, shown, (show) => (show ? layer.addTo(map) : layer.remove()));
}

function showTree(tree) {
  const of = (column) => trees[column][tree];
  const metres = (column, unit = "m") => (of(column) === null ? null : `${of(column).toFixed(1)} ${unit}`);
  const source = of("verified") ? "a person or register" : of("confidence") && `the model, ${percent(of("confidence"))} sure`;
  byId("tree-id").textContent = of("tree_id") === null ? "Drawn by hand" : `Tree ${of("tree_id")}`;
  byId("tree-species").textContent = of("species");
  showRecord(byId("record"), [
    ["Named by", source],
    ["Best guess", source ? null : of("best_guess")],
    ["Crown width", metres("diameter_m")],
    ["Crown area", metres("area_m2", "m²")],
    ["Height", metres("height_m")],
    ["Position", of("lat") === null ? null : `${of("lat").toFixed(6)}, ${of("lon").toFixed(6)}`],
    ["Position error", metres("position_error_m")],
    ["Seen in", of("views") === null ? null : count(of("views"), "frame")],
    ["Status", of("status")],
    ["Last seen", of("last_seen")],
    ["Growth", metres("growth_m")],
    ["Register ID", of("asset_id")],
    ["Note", of("note")],
  ]);

  const place = pictures.places[tree], across = pictures.across, portrait = byId("portrait");
  const sheet = document.getElementsByClassName("sheet")[Math.floor(place / across ** 2)];
  portrait.hidden = !sheet;
  if (sheet) {
    const offset = (steps) => `${(100 * (Math.floor(steps) % across)) / (across - 1)}%`;
    portrait.style.backgroundImage = `url(${sheet.text})`;
    portrait.style.backgroundSize = `${100 * across}%`;
    portrait.style.backgroundPosition = `${offset(place)} ${offset(place / across)}`;
  }
  byId("hint").hidden = true;
  byId("tree").hidden = false;
  crowns.highlight(tree);
}

map.on("click", ({ latlng }) => {
  const tree = crowns.at(latlng);
  if (tree === undefined) return;
  showTree(tree);
  byId("portrait").scrollIntoView({ block: "nearest" });
});

byId("find")?.addEventListener("change", ({ target }) => {
  const wanted = target.value.trim();
  if (!wanted) return;
  const byNumber = trees.tree_id.indexOf(Number(wanted)), tree = byNumber < 0 ? trees.asset_id.indexOf(wanted) : byNumber;
  if (tree < 0) {
    Object.assign(byId("hint"), { hidden: false, textContent: `No standing tree has the ID ${wanted}.` });
    return;
  }
  showTree(tree);
  if (trees.lat[tree] !== null) map.setView(crowns.centre(tree), Math.max(map.getZoom(), 3));
});

for (const [id, column, label] of [["widths", "diameter_m", "Crown width, m"], ["heights", "height_m", "Height, m"]]) {
  const values = trees[column].filter((value) => value > 0);
  if (values.length) histogram(byId(id), values, label);
}
