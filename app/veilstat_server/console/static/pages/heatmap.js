import { api, route } from "../lib/api.js";
import { card, empty, row, split } from "../lib/dom.js";
import { form, numeric, select, text, when } from "../lib/forms.js";
import { latestJobPanel } from "../lib/jobs.js";
import { payment } from "../lib/price.js";
import { columnsOfType, mapForm } from "./map-form.js";

const CYCLES = [
  ["hour_of_day", "Each hour of the day"],
  ["day_of_week", "Each day of the week"],
];
const STEPS = [
  ["PT1H", "Hour by hour"],
  ["P1D", "Day by day"],
  ["P7D", "Week by week"],
  ["P1M", "Month by month"],
];
// H3's resolutions, each with the mean distance between the centres of neighbours.
const RESOLUTIONS = [
  [2, "2: 320 km"],
  [3, "3: 120 km"],
  [4, "4: 45 km"],
  [5, "5: 17 km"],
  [6, "6: 6.5 km"],
  [7, "7: 2.4 km"],
  [8, "8: 920 m"],
  [9, "9: 350 m"],
  [10, "10: 130 m"],
  [11, "11: 50 m"],
  [12, "12: 19 m"],
];
const isStep = (frames) => frames?.startsWith("P");

function timeFields(times) {
  const frames = select("time.step", "Frames", [
    [undefined, "One map of all times"],
    ...CYCLES,
    ...STEPS,
  ]);
  const column = select("time.column", "Time", times);
  const zone = text("time.time_zone", "Time zone", { value: "UTC" });
  const [start, end] = [
    ["time.start", "From"],
    ["time.end", "Until before"],
  ].map((names) => text(...names, { type: "date", required: true }));
  function read() {
    if (!frames.read()) return undefined;
    const sequence = isStep(frames.read())
      ? { step: frames.read(), start: start.read(), end: end.read() }
      : { repeat: frames.read() };
    return { column: column.read(), time_zone: zone.read(), ...sequence };
  }
  return {
    fields: times.length > 0 && [row(column, zone), frames, when(frames, isStep, row(start, end))],
    read,
  };
}

function cellFields({ onSpark }) {
  const shape = select("shape", "Cells", [
    ["grid", "A grid"],
    ...(onSpark ? [] : [["h3", "H3 hexagons"]]),
  ]);
  const side = numeric("grid", "Cells a side", { value: 64, min: 1, required: true });
  const resolution = select("h3", "Resolution", RESOLUTIONS, { value: 8 });
  return {
    fields: row(
      shape,
      when(shape, (chosen) => chosen === "grid", side),
      when(shape, (chosen) => chosen === "h3", resolution),
    ),
    read: () =>
      shape.read() === "h3" ? { h3: resolution.read() } : { grid: [side.read(), side.read()] },
  };
}

export async function heatmapTab(context) {
  const map = mapForm(context);
  if (!map) return empty("A heat map needs two columns of numbers: a latitude and a longitude.");
  const price = payment(context, "laplace");
  const panel = await latestJobPanel(
    context,
    ["heatmap"],
    "Choose the coordinates and the map's edges to see where people are.",
    map.showBackdrop,
  );
  const [time, cells] = [
    timeFields(columnsOfType(context, "timestamp", "date")),
    cellFields(context),
  ];

  async function start(path, { epsilon }) {
    const body = { ...(await map.read()), ...cells.read(), time: time.read(), epsilon };
    panel.start(await api.post(route`/datasets/${context.name}/` + path, body));
    price.refresh();
  }
  const fields = [
    map.place,
    cells.fields,
    time.fields,
    map.areas,
    price,
  ];
  const actions = {
    "Pay and release": (values) => start("heatmaps", values),
    ...(context.isOwner &&
      !context.onSpark && { "Check for free": (values) => start("heatmaps/check", values) }),
  };
  return split(card("Release a heat map", form(fields, actions)), panel);
}
