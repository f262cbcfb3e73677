// A box of the map on which to draw censored areas, by pointer or keyboard.

import { projection } from "./box.js";
import { button, fill, h, hint, row, stack, svg } from "./dom.js";
import { count } from "./format.js";
import { polygonsOf } from "./geojson.js";

const SIZE = 400;
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** `fixed` are the policy's polygons, which are shown and cannot be changed here. */
export function areaPad(fixed) {
  let [box, rings, cells, cursor] = [null, [[]], [], [SIZE / 2, SIZE / 2]];
  const [backdrop, shapes, status] = [svg("g.cells"), svg("g"), hint()];
  status.role = "status";
  const pad = svg(
    "svg.pad",
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Censored areas",
      viewBox: `0 0 ${SIZE} ${SIZE}`,
      preserveAspectRatio: "none",
      onclick,
      onkeydown,
    },
    backdrop,
    shapes,
  );

  const outline = (kind, ring, attributes) =>
    svg(`polygon.${kind}`, { points: ring.map(box.project).join(" "), ...attributes });

  function draw() {
    const drawn = rings.filter((ring) => ring.length >= 3).length;
    status.textContent = box
      ? `${count(drawn, "area")} drawn. Click each corner, or use the arrow keys and Enter.`
      : "Fill in the map's edges first.";
    fill(
      shapes,
      box && [
        fixed.map(([ring]) => outline("fixed", ring)),
        rings.map((ring) => [
          outline("drawn", ring),
          ring.map(box.project).map(([cx, cy]) => svg("circle", { cx, cy, r: 4 })),
        ]),
        svg("path.cursor", { d: `M${cursor}m-10,0h20m-10,-10v20` }),
      ],
    );
  }

  function drawBackdrop() {
    const most = cells.reduce((highest, { properties }) => Math.max(highest, properties.value), 0);
    const shade = ({ geometry, properties }) =>
      polygonsOf(geometry).map(([ring]) =>
        outline("cell", ring, { opacity: Math.sqrt(properties.value / most) }),
      );
    fill(
      backdrop,
      box && cells.filter(({ properties }) => properties.value > most / 500).map(shade),
    );
  }

  function addCorner(point) {
    if (!box) return;
    rings.at(-1).push(box.degreesAt(point).map((degrees) => Number(degrees.toFixed(6))));
    draw();
  }

  function onclick({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(pad.getScreenCTM().inverse());
    addCorner([x, y]);
  }

  function onkeydown(event) {
    if (event.key === "Enter" || event.key === " ") addCorner(cursor);
    else if (event.key in MOVES)
      cursor = cursor.map((at, i) => Math.min(SIZE, Math.max(0, at + 10 * MOVES[event.key][i])));
    else return;
    event.preventDefault();
    draw();
  }

  function undo() {
    if (!rings.at(-1).length && rings.length > 1) rings.pop();
    rings.at(-1).pop();
    draw();
  }

  const controls = row(
    button("Start another area", () => rings.at(-1).length && rings.push([])),
    button("Undo", undo),
  );
  return Object.assign(stack(h("div", {}, pad), status, controls), {
    isUnfinished: () => rings.some((ring) => ring.length > 0 && ring.length < 3),
    polygons: () => rings.filter((ring) => ring.length >= 3).map((ring) => [[...ring, ring[0]]]),
    setBox(edges) {
      box = projection(edges, SIZE);
      pad.style.aspectRatio = Math.min(3, Math.max(0.6, box?.aspectRatio ?? 2));
      drawBackdrop();
      draw();
    },
    /** The cells of an earlier release, to find one's way by. */
    setBackdrop(features) {
      cells = features;
      drawBackdrop();
    },
  });
}
