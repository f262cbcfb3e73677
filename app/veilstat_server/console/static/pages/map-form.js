// What heat maps and synthetic tracks both ask: the coordinates, the edges and the censored areas.

import { api, jobFile, route } from "../lib/api.js";
import { areaPad } from "../lib/area-pad.js";
import { edgeFields } from "../lib/box.js";
import { button, h, handedOn, hint, more, note, row } from "../lib/dom.js";
import { file, refuse, select } from "../lib/forms.js";
import { areaOf, polygonsOf, shapesIn } from "../lib/geojson.js";
import { latestJob } from "../lib/jobs.js";
import { rulesOf } from "./columns.js";

const LARGEST_BACKDROP_BYTES = 8 * 2 ** 20;

/** The names of the columns of these types that are not hidden. */
export const columnsOfType = ({ dataset, policy }, ...types) =>
  dataset.columns
    .filter(({ name, type }) => types.includes(type) && !rulesOf(policy, name).hidden)
    .map(({ name }) => name);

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
  const box = edgeFields("bbox");
  const [west, south, east, north] = box.edges;

  // Declared bounds are public. Edges read off the data would give away its outermost people.
  function useDeclaredBounds(column, ...ends) {
    rulesOf(policy, column.read()).bounds?.forEach((bound, i) => (ends[i].control.value = bound));
    pad.setBox(box.read());
  }
  for (const [column, ...ends] of [
    [latitude, south, north],
    [longitude, west, east],
  ]) {
    column.addEventListener("change", () => useDeclaredBounds(column, ...ends));
    useDeclaredBounds(column, ...ends);
  }
  for (const edge of box.edges) edge.addEventListener("input", () => pad.setBox(box.read()));
  return {
    fields: [row(latitude, longitude), box.fields],
    columns: () => ({ latitude: latitude.read(), longitude: longitude.read() }),
    box,
  };
}

async function lastReleasedCells(name) {
  const job = await latestJob(name, ["heatmap"], "done");
  if (!job) return [];
  const response = await jobFile(job, "map.geojson");
  if (response.headers.get("Content-Length") <= LARGEST_BACKDROP_BYTES)
    return (await response.json()).features;
  await response.body.cancel();
  return [];
}

/** Null if the dataset has no two columns that could be coordinates. */
export function mapForm(context) {
  const { name, policy, isOwner, reload } = context;
  const numbers = columnsOfType(context, "integer", "number");
  if (numbers.length < 2) return null;

  const fixed = polygonsOf(policy.censor?.area);
  const pad = areaPad(fixed);
  const place = placeFields(numbers, policy, pad);
  const chooser = file("censor", "GeoJSON polygons", { accept: ".geojson,.json" });

  async function censored() {
    if (pad.isUnfinished())
      refuse(null, "An area needs three corners or more. Finish it, or undo it.");
    const chosen = chooser.read();
    const loaded = chosen ? await shapesIn(chosen, polygonsOf, "censor", "polygon") : [];
    return [...pad.polygons(), ...loaded];
  }

  async function censorForAll() {
    const added = await censored();
    if (!added.length) refuse(null, "Draw an area first, or choose a file.");
    const { value: current, save } = await api.edit(route`/datasets/${name}/policy`);
    const area = areaOf([...polygonsOf(current.censor?.area), ...added]);
    await save({
      ...current,
      censor: { ...place.columns(), ...current.censor, area },
    });
    await reload({ outcome: note("The areas are in the policy now.", "good") });
  }

  return {
    place: place.fields,
    areas: [
      h("h3", {}, "Censored areas"),
      hint("Your latest heat map, if any, is drawn underneath. Its areas do not carry over."),
      pad,
      handedOn(context.outcome),
      fixed.length > 0 && hint("Grey areas are in the policy, and bind every release."),
      more("Add areas from a file", chooser),
      isOwner && row(button("Add the areas to the policy", censorForAll)),
    ],
    async read() {
      place.box.check();
      return { ...place.columns(), bbox: place.box.read(), censor: areaOf(await censored()) };
    },
    showBackdrop: () => lastReleasedCells(name).then(pad.setBackdrop, () => pad.setBackdrop([])),
  };
}
