"use strict";

/** A map in metres, with a scale bar, a north arrow and the flight's pictures. */
function makeMap({ bounds, north }, mosaics) {
  const options = { crs: L.CRS.Simple, minZoom: -14, maxZoom: 6, zoomSnap: 0.1, attributionControl: false };
  const map = L.map("map", { ...options, scrollWheelZoom: false }).fitBounds(bounds, { padding: [8, 8] });
  map.setMinZoom(map.getZoom() - 1);
  // Until the map is clicked, the wheel is for the page.
  map.on("focus", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
  map.createPane("pictures").style.zIndex = 100;
  for (const mosaic of mosaics) L.imageOverlay(mosaic.url, mosaic.bounds, { pane: "pictures" }).addTo(map);
  L.control.scale({ imperial: false, maxWidth: 140 }).addTo(map);
  const arrow = L.control({ position: "topright" });
  arrow.onAdd = () => element("div", { className: "north", style: `rotate: ${north}deg`, title: "True north" }, "N");
  arrow.addTo(map);
  return map;
}

/** Outlines drawn in tiles, since a Leaflet layer for each would be too slow. `style` gives null to hide one. */
const Outlines = L.GridLayer.extend({
  options: { minZoom: -20, maxZoom: 20 },

  initialize({ step, steps, sizes }, style) {
    const xy = new Float64Array(steps.length), ends = [], boxes = [];
    let at = 0, x = 0, y = 0;
    for (const size of sizes) {
      let west = Infinity, south = Infinity, east = -Infinity, north = -Infinity;
      for (const end = at + 2 * size; at < end; at += 2) {
        xy[at] = x += step * steps[at];
        xy[at + 1] = y += step * steps[at + 1];
        west = Math.min(west, x), south = Math.min(south, y), east = Math.max(east, x), north = Math.max(north, y);
      }
      ends.push(at);
      boxes.push([west, south, east, north]);
    }
    Object.assign(this, { xy, ends, boxes, style });
  },

  eachVertex(shape, visit) {
    for (let at = this.ends[shape - 1] ?? 0; at < this.ends[shape]; at += 2) visit(this.xy[at], this.xy[at + 1]);
  },

  /** The shapes on show whose boxes meet this one. */
  meeting(west, south, east, north) {
    const found = [];
    this.boxes.forEach((box, shape) => {
      if (box[2] >= west && box[0] <= east && box[3] >= south && box[1] <= north && this.style(shape)) found.push(shape);
    });
    return found;
  },

  createTile({ x: column, y: row, z: zoom }) {
    const side = this.getTileSize().x, density = Math.max(2, devicePixelRatio), scale = 2 ** zoom;
    const tile = element("canvas", { width: side * density, height: side * density }), pen = tile.getContext("2d");
    const west = (column * side) / scale, north = (-row * side) / scale, margin = 2 / scale, span = side / scale + margin;
    pen.scale(density, density);
    pen.lineJoin = "round";
    for (const shape of this.meeting(west - margin, north - span, west + span, north + margin)) {
      const { fill, line, speck = fill } = this.style(shape), [left, bottom, right, top] = this.boxes[shape];
      const width = (right - left) * scale;
      if (width < 4) {
        pen.fillStyle = speck;
        pen.fillRect((left - west) * scale, (north - top) * scale, Math.max(width, 1), Math.max((top - bottom) * scale, 1));
        continue;
      }
      pen.beginPath();
      this.eachVertex(shape, (x, y) => pen.lineTo((x - west) * scale, (north - y) * scale));
      Object.assign(pen, { fillStyle: fill, strokeStyle: line, lineWidth: Math.min(1.6, width / 10) });
      pen.fill();
      pen.stroke();
    }
    return tile;
  },

  centre(shape) {
    const [west, south, east, north] = this.boxes[shape];
    return L.latLng((south + north) / 2, (west + east) / 2);
  },

  /** The shape under a click, or under a finger that just missed. */
  at(place) {
    const nearest = (shapes) => shapes.sort((a, b) => apart(a) - apart(b))[0];
    const apart = (shape) => this._map.distance(place, this.centre(shape));
    const within = (reach) => this.meeting(place.lng - reach, place.lat - reach, place.lng + reach, place.lat + reach);
    return nearest(within(0)) ?? nearest(within(10 / 2 ** this._map.getZoom()));
  },

  highlight(shape) {
    const ring = [];
    this.eachVertex(shape, (x, y) => ring.push([y, x]));
    const stroke = (color, weight) => L.polygon(ring, { color, weight, fill: false, interactive: false });
    this.ring?.remove();
    this.ring = L.layerGroup([stroke("#111", 6), stroke("#fff", 3)]).addTo(this._map);
  },
});
