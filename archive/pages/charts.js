"use strict";

/** Draws axes, and has `draw` fill them in, again whenever the chart's width changes. */
function chart(holder, { height, x, y }, draw) {
  const margin = { top: 26, right: 10, bottom: 40, left: 44 };
  const redraw = () => {
    const width = holder.clientWidth, bottom = height - margin.bottom;
    const across = d3.scale.linear().domain(x.domain).range([margin.left, width - margin.right]);
    const up = d3.scale.linear().domain(y.domain).range([bottom, margin.top]).nice();
    holder.replaceChildren();
    const svg = d3.select(holder).append("svg").attr({ width, height, role: "img", "aria-label": `${y.label} by ${x.label}` });
    const level = d3.svg.axis().scale(up).orient("left").ticks(4).tickFormat(d3.format(y.format));
    svg.append("g").attr("transform", `translate(${margin.left})`).call(level.tickSize(margin.left + margin.right - width).tickPadding(6));
    svg.append("g").attr("transform", `translate(0,${bottom})`).call(d3.svg.axis().scale(across).ticks(width / 70).tickSize(4));
    svg.append("text").attr({ y: 12 }).text(y.label);
    svg.append("text").attr({ x: d3.mean(across.range()), y: height - 3, "text-anchor": "middle" }).text(x.label);
    draw(svg, across, up);
  };
  new ResizeObserver(redraw).observe(holder);
  holder.style.height = `${height}px`;
}

function histogram(holder, values, label) {
  const scale = d3.scale.linear().domain([0, d3.max(values) * 1.001]).nice(14);
  const bins = d3.layout.histogram().bins(scale.ticks(14))(values);
  const axes = { x: { domain: scale.domain(), label }, y: { domain: [0, d3.max(bins, (bin) => bin.y)], label: "Trees", format: ",d" } };
  chart(holder, { height: 220, ...axes }, (svg, x, y) =>
    svg.selectAll("rect").data(bins).enter().append("rect")
      .attr({ x: (bin) => x(bin.x) + 1, width: (bin) => Math.max(x(bin.dx) - x(0) - 2, 1), rx: 2, fill: "#4f9470" })
      .attr({ y: (bin) => y(bin.y), height: (bin) => y(0) - y(bin.y) })
      .append("title").text((bin) => `${count(bin.y, "tree")} of ${+bin.x.toFixed(1)} to ${+(bin.x + bin.dx).toFixed(1)} m`),
  );
}
