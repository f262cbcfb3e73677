import { api, jobFile, route } from "../lib/api.js";
import { areaOf, areaPad, polygonsOf } from "../lib/area-pad.js";
import { card, empty, h, hint, more, row, split } from "../lib/dom.js";
import { file, form, numeric, refuse, select, text, when } from "../lib/forms.js";
import { latestJob, latestJobPanel } from "../lib/jobs.js";
import { rulesOf } from "./columns.js";
import { isNumeric } from "./policy.js";

const LARGEST_BACKDROP_BYTES = 8 * 2 ** 20;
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
const isStep = (frames) => frames?.startsWith("P");

function placeFields(numbers, policy, pad) {
  const guess = (pattern) => numbers.find((name) => pattern.test(name));
  const axis = (name, label, value) =>
    select(name, label, [[undefined, "Choose…"], ...numbers], { value, required: true });
  const latitude = axis("latitude", "Latitude", policy.censor?.latitude ?? guess(/^lat/i));
  const longitude = axis(
    "longitude",
    "Longitude",
    policy.censor?.longitude ?? guess(/^(lon|lng)/i),
  );
  const edges = ["West", "South", "East", "North"].map((edge) =>
    numeric("bbox", edge, { required: true }),
  );
  const [west, south, east, north] = edges;
  const box = () => edges.map((edge) => edge.read());

  // Declared bounds are public. Edges read off the data would give away its outermost people.
  function useDeclaredBounds(column, ...ends) {
    rulesOf(policy, column.read()).bounds?.forEach((bound, i) => (ends[i].control.value = bound));
    pad.setBox(box());
  }
  for (const [column, ...ends] of [
    [latitude, south, north],
    [longitude, west, east],
  ]) {
    column.addEventListener("change", () => useDeclaredBounds(column, ...ends));
    useDeclaredBounds(column, ...ends);
  }
  for (const edge of edges) edge.addEventListener("input", () => pad.setBox(box()));
  return { fields: [row(latitude, longitude), row(south, north), row(west, east)], box };
}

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
    period: () => ({
      column: column.read(),
      time_zone: zone.read(),
      ...(isStep(frames.read()) && { start: start.read(), end: end.read() }),
    }),
  };
}

async function showLastRelease(pad, name) {
  const job = await latestJob(name, ["heatmap"], "done");
  if (!job) return;
  const response = await jobFile(job, "map.geojson");
  if (response.headers.get("Content-Length") > LARGEST_BACKDROP_BYTES) await response.body.cancel();
  else pad.setBackdrop((await response.json()).features);
}

async function censoredPolygons(pad, chosen) {
  if (pad.isUnfinished())
    refuse("censor", "An area needs three corners or more. Finish it, or undo it.");
  if (!chosen) return pad.polygons();
  const loaded = await new Response(chosen)
    .json()
    .then(polygonsOf)
    .catch(() => []);
  if (!loaded.length) refuse("censor", "That file holds no GeoJSON polygon.");
  return [...pad.polygons(), ...loaded];
}

export async function heatmapTab(context) {
  const { name, dataset, policy, isOwner, reload } = context;
  const columns = dataset.columns.filter((column) => !rulesOf(policy, column.name).hidden);
  const namesOf = (test) => columns.filter(test).map((column) => column.name);
  if (namesOf(isNumeric).length < 2)
    return empty("A heat map needs two columns of numbers: a latitude and a longitude.");

  const fixed = polygonsOf(policy.censor?.area);
  const pad = areaPad(fixed);
  const showBackdrop = () => showLastRelease(pad, name).catch(() => pad.setBackdrop([]));
  const panel = await latestJobPanel(
    context,
    ["heatmap"],
    "Choose the coordinates and the map's edges to see where people are.",
    showBackdrop,
  );
  const place = placeFields(namesOf(isNumeric), policy, pad);
  const time = timeFields(namesOf(({ type }) => type === "timestamp" || type === "date"));

  async function start(path, { latitude, longitude, epsilon, censor }, details) {
    const area = areaOf(await censoredPolygons(pad, censor));
    const body = { latitude, longitude, epsilon, bbox: place.box(), censor: area, ...details };
    panel.start(await api.post(route`/datasets/${name}/` + path, body));
  }
  const startMap = (path) => (values) =>
    start(path, values, { grid: [values.grid, values.grid], time: time.read() });
  const hasTracks =
    policy.privacy_unit !== null && columns.some(({ type }) => type === "timestamp");

  async function censorForAll({ latitude, longitude, censor }) {
    const added = await censoredPolygons(pad, censor);
    if (!added.length) refuse("censor", "Draw an area first, or choose a file.");
    const current = await api.get(route`/datasets/${name}/policy`);
    const area = areaOf([...polygonsOf(current.censor?.area), ...added]);
    await api.put(route`/datasets/${name}/policy`, {
      ...current,
      censor: { latitude, longitude, ...current.censor, area },
    });
    await reload();
  }

  const fields = [
    place.fields,
    time.fields,
    h("h3", {}, "Censored areas"),
    pad,
    fixed.length > 0 && hint("Grey areas are in the policy, and bind every release."),
    more("Add areas from a file", file("censor", "GeoJSON polygons", { accept: ".geojson,.json" })),
    row(
      numeric("grid", "Cells a side", { value: 64, min: 1, required: true }),
      numeric("epsilon", "Epsilon (ε) to pay", { value: 1, required: true }),
    ),
  ];
  const actions = {
    "Pay and release": startMap("heatmaps"),
    ...(hasTracks && {
      "Pay for synthetic tracks instead": (values) =>
        start("tracks", values, { time: time.period() }),
    }),
    ...(isOwner && {
      "Check for free": startMap("heatmaps/check"),
      "Add the areas to the policy": censorForAll,
    }),
  };
  return split(card("Release a heat map", form(fields, actions)), panel);
}
