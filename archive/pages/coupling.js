"use strict";

const { cells, fits, unit } = data;
const GREENS = ["#ffffe5", "#addd8e", "#238443", "#003420"], HEAT = ["#fffbe0", "#fdb863", "#e2492d", "#67001f"];
const figure = (value) => d3.format(value < 10 ? ".2f" : ",.0f")(value);
const activity = (value) => (unit === "index" ? figure(value) : `${figure(value)} ${unit}`);
const themes = [
  ["unshaded_activity", "Unshaded activity", HEAT, activity, "Activity times the share of open ground. The numbers mark the best places to plant."],
  ["activity", "Activity", HEAT, activity, "How many people are likely to walk here."],
  ["canopy_cover", "Canopy cover", GREENS, percent, "The share of the surveyed ground that lies under trees."],
  ["crown_cover", "Crown cover", GREENS, percent, "The share that lies under the outlines of standing crowns."],
  ["tree_density", "Tree density", GREENS, (value) => `${figure(value)} a hectare`, `Trees within ${data.radius} m of the cell’s middle.`],
].filter(([column]) => column in cells);

let colourOf, themeColumn;
const map = makeMap(data.frame, data.mosaics);
// A cell that was only partly surveyed is fainter, and the picture shows through all of them.
const opacity = (cell) => (data.mosaics.length ? 170 : 255) * Math.min(1, (2 * cells.surveyed_m2[cell]) / data.cell_m ** 2);
const grid = new Outlines(data.outlines, (cell) => ({
  fill: colourOf(cells[themeColumn][cell] ?? 0) + d3.format("02x")(Math.round(opacity(cell))),
  line: "#ffffff50",
}));

const buttons = themes.map(([column, name, colours, format, meaning]) => {
  const button = element("button", {}, name);
  button.onclick = () => {
    const highest = d3.max(cells[column]) || 1;
    themeColumn = column;
    colourOf = d3.scale.linear().domain(colours.map((_, step) => (highest * step) / (colours.length - 1))).range(colours);
    byId("ramp").style.background = `linear-gradient(to right, ${colours})`;
    byId("highest").textContent = format(highest);
    byId("meaning").textContent = meaning;
    for (const each of buttons) each.ariaPressed = each === button;
    grid.redraw();
  };
  return button;
});
byId("themes").append(...buttons);
buttons[0].click();
grid.addTo(map);

function showCell(cell) {
  const rank = cells.planting_rank?.[cell];
  byId("cell").textContent = rank ? `Rank ${rank} for planting` : "This cell";
  const values = themes.map(([column, name, , format]) => [name, cells[column][cell] === null ? null : format(cells[column][cell])]);
  showRecord(byId("record"), [...values, ["Open ground", `${cells.open_m2[cell]} m²`], ["Surveyed", `${cells.surveyed_m2[cell]} m²`]]);
  grid.highlight(cell);
}

map.on("click", ({ latlng }) => {
  const cell = grid.at(latlng);
  if (cell !== undefined) showCell(cell);
});
cells.planting_rank?.forEach((rank, cell) => {
  if (!rank || rank > data.pins) return;
  const icon = L.divIcon({ className: "pin", iconSize: [24, 24], html: element("span", {}, rank) });
  L.marker(grid.centre(cell), { icon, zIndexOffset: -rank }).on("click", () => showCell(cell)).addTo(map);
});

if (fits) {
  const curves = [
    ["LOESS, with its interval", "#1d2a24", "", [fits.loess]],
    ["Exponential decay", "#d9532c", "", [fits.exponential_decay]],
    ["Quartiles and median", "#3d78c2", "5 4", Object.values(fits.quantile ?? {})],
  ].filter(([, , , own]) => own.some((fit) => fit?.curve));
  for (const [name, colour, dashes] of curves) {
    const key = element("span", { className: "key", style: `color: ${colour}; border-top-style: ${dashes ? "dashed" : "solid"}` });
    byId("keys").append(element("span", {}, key, name));
  }
  const highest = (axis) => d3.max(data.points, (point) => point[axis]) || 1;
  const axes = { x: { domain: [0, highest(0)], label: `Activity, ${unit}` }, y: { domain: [0, highest(1)], label: "Cover", format: ".0%" } };
  chart(byId("scatter"), { height: 360, ...axes }, (svg, x, y) => {
    const along = (_, step) => x(fits.curve_activity[step]), level = (side) => (point) => y.clamp(true)(point[side]);
    const radius = data.points.length > 400 ? 2 : 3.5;
    svg.selectAll("circle").data(data.points).enter().append("circle")
      .attr({ cx: (point) => x(point[0]), cy: (point) => y(point[1]), r: radius, fill: "#4f9470", opacity: 0.5 });
    if (fits.loess?.curve) {
      svg.append("path").attr({ d: d3.svg.area().x(along).y0(level("low")).y1(level("high"))(fits.loess.curve), fill: "#1d2a2418" });
    }
    for (const [, colour, dashes, own] of curves) {
      for (const { curve } of own.filter((fit) => fit.curve)) {
        svg.append("path").attr({ d: d3.svg.line().x(along).y(level("value"))(curve), fill: "none", stroke: colour })
          .attr({ "stroke-width": dashes ? 1.5 : 2.5, "stroke-dasharray": dashes });
      }
    }
  });
}
