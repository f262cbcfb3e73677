import { h, svg } from "./dom.js";
import { HIDDEN, compact, number, range } from "./format.js";

/** A scale from 0 to 1 that covers zero and all `values`, and ends on round ticks. */
function scaleFor(values) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (most - least || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(least / step);
  const steps = Math.max(1, Math.ceil(most / step) - first);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
  return { ticks, at: (value) => (value / step - first) / steps };
}

/**
 * Horizontal bars of `{ label, value, interval }`. An interval is drawn as an error bar, which runs
 * to the edge and ends in an arrow where it is open. A null value gets words in place of a bar.
 */
export function barChart(title, bars, { format = number, tick = compact } = {}) {
  const drawn = bars.filter(({ value }) => value !== null);
  const figures = drawn.flatMap(({ value, interval = [] }) => [value, ...interval]);
  const { ticks, at } = scaleFor(figures.filter((figure) => figure !== null));
  const span = (a, b) => ({
    left: `${100 * at(Math.min(a, b))}%`,
    width: `${100 * Math.abs(at(b) - at(a))}%`,
  });
  const errorBar = ([low, high]) =>
    h(`i.error-bar${low === null ? ".open-low" : ""}${high === null ? ".open-high" : ""}`, {
      style: span(low ?? ticks[0], high ?? ticks.at(-1)),
    });
  const track = (value, interval) =>
    h(
      "div.track",
      { title: format(value) + (interval ? ` (${range(interval, format)})` : "") },
      ticks.map((place) => h("i.gridline", { style: span(place, place) })),
      h("i.bar", { style: span(0, value) }),
      interval && errorBar(interval),
    );
  const rows = bars.map(({ label, value, interval }) => [
    h("span.bar-label", { title: label }, label),
    value === null ? h("div.track.absent", {}, HIDDEN) : track(value, interval),
  ]);
  const axis = h(
    "div.axis",
    {},
    ticks.map((place) => h("span", { style: { left: `${100 * at(place)}%` } }, tick(place))),
  );
  return h(
    "figure",
    {},
    h("figcaption", {}, title),
    h("div.bars", { role: "img", "aria-label": title }, rows, axis),
  );
}

/** Spreads out small values, where the good choices crowd. */
function rootScaleFor(values) {
  const most = scaleFor(values).ticks.at(-1);
  const ticks = [0, 0.01, 0.05, 0.2, 0.5, 1].map((share) => share * most);
  return { ticks, at: (value) => Math.sqrt(Math.max(0, value) / most) };
}

const PLOT = { width: 640, height: 320, left: 62, right: 24, top: 14, bottom: 46 };

/** Points of `{ x, y, label, kind, title, choose }`, with a line through those in `line`. */
export function scatterPlot(points, { xTitle, yTitle, format, line }) {
  const { height, left, right, top, bottom } = PLOT;
  // On a phone the plot is narrower, so that its text does not shrink.
  const width = Math.min(PLOT.width, innerWidth);
  const [across, up] = [rootScaleFor(points.map((p) => p.x)), scaleFor(points.map((p) => p.y))];
  const x = (value) => left + across.at(value) * (width - left - right);
  const y = (value) => height - bottom - up.at(value) * (height - top - bottom);
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` },
    across.ticks.map((tick) => [
      svg("line", { x1: x(tick), x2: x(tick), y1: top, y2: height - bottom }),
      svg("text", { x: x(tick), y: height - bottom + 18 }, format(tick)),
    ]),
    up.ticks.map((tick) => [
      svg("line", { x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      svg("text.end", { x: left - 12, y: y(tick) + 4 }, format(tick)),
    ]),
    svg("text", { x: (left + width - right) / 2, y: height - 6 }, xTitle),
    svg("text", { transform: `translate(12 ${(top + height - bottom) / 2}) rotate(-90)` }, yTitle),
    svg("polyline", { points: line.map((p) => `${x(p.x)},${y(p.y)}`).join(" ") }),
    points.map((p) =>
      svg(
        `g.point.${p.kind}`,
        { transform: `translate(${x(p.x)} ${y(p.y)})`, onclick: p.choose },
        svg("title", {}, p.title),
        svg("circle", { r: 9 }),
        svg("text", { y: 3.5 }, p.label),
      ),
    ),
  );
}
