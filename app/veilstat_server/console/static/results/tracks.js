import { api, jobFile, route } from "../lib/api.js";
import { projection } from "../lib/box.js";
import { barChart } from "../lib/charts.js";
import { button, fill, h, hint, note, notes, row, svg } from "../lib/dom.js";
import { cost, number, percent } from "../lib/format.js";
import { polygonsOf } from "../lib/geojson.js";
import { figures } from "../lib/tables.js";

const SIZE = 1000;
const MOST_DRAWN = 1500;
const DIVERGENCES = {
  trip_lengths: "Trip lengths",
  flows: "Flows",
  origins: "Origins",
  destinations: "Destinations",
  density: "Density",
};

/** Reads no further into the file than the tracks that are drawn. */
async function firstTracks(job) {
  const response = await jobFile(job, "tracks.csv");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const tracks = new Map();
  let unfinished = "";
  while (tracks.size <= MOST_DRAWN) {
    const { value, done } = await reader.read();
    if (done) break;
    const rows = (unfinished + value).split("\n");
    unfinished = rows.pop();
    for (const [track, , latitude, longitude] of rows.map((line) => line.split(","))) {
      if (Number.isNaN(Number(track))) continue; // the header
      if (!tracks.has(track)) tracks.set(track, []);
      tracks.get(track).push([Number(longitude), Number(latitude)]);
    }
  }
  await reader.cancel();
  return [...tracks.values()].slice(0, MOST_DRAWN);
}

async function drawTracks(job) {
  const [tracks, { bbox, censor }] = await Promise.all([
    firstTracks(job),
    jobFile(job, "request.json").then((response) => response.json()),
  ]);
  const { project, aspectRatio } = projection(bbox, SIZE);
  const points = (line) => line.map(project).join(" ");
  const opacity = Math.min(1, 7 / Math.sqrt(tracks.length));
  const title = `Map of ${number(tracks.length)} of the tracks`;
  const [west, south, east, north] = bbox;
  return [
    svg(
      "svg.map.tracks",
      {
        role: "img",
        "aria-label": title,
        viewBox: `0 0 ${SIZE} ${SIZE}`,
        preserveAspectRatio: "none",
        style: { aspectRatio, maxWidth: `${34 * aspectRatio}rem` },
      },
      tracks.map((line) => svg("polyline", { points: points(line), "stroke-opacity": opacity })),
      polygonsOf(censor).map(([ring]) => svg("polygon", { points: points(ring) })),
    ),
    hint(
      `${title}, from longitude ${west} to ${east} and latitude ${south} to ${north}.`,
      censor && " Grey areas were censored for this release.",
    ),
  ];
}

function realTrips({ estimated_trips: estimate, trips_interval: interval }) {
  if (estimate === null) return [`At least ${number(interval[0])}`, "real trips"];
  const range = interval ? ` (${interval.map(number).join(" to ")})` : "";
  return [number(estimate), `real trips, by a noisy count${range}`];
}

export function showTracks(job, { isOwner, start }) {
  const { result } = job;
  const map = h("div.stack", {}, hint("Drawing the map…"));
  drawTracks(job)
    .catch((error) => note(error.message, "danger"))
    .then((content) => fill(map, content));
  const compare = async () =>
    start(await api.post(route`/datasets/${job.datasets[0]}/tracks/quality`, { job: job.id }));
  return [
    note("These tracks are differentially private. Analysing them costs no more budget.", "good"),
    map,
    figures(
      [number(result.tracks), result.tracks === 1 ? "track, of one trip" : "tracks, each one trip"],
      realTrips(result),
      [cost(result.charged), "charged"],
    ),
    notes(result.notes),
    isOwner && row(button("Compare with the real trips", compare)),
  ];
}

export function showTracksQuality({ result }) {
  const bars = Object.entries(DIVERGENCES).map(([name, label]) => {
    const value = result.divergences[name];
    return { label: `${label}: ${value.toFixed(3)}`, value };
  });
  return [
    note("This comparison is exact. Do not publish it.", "caution"),
    figures(
      [number(result.real_trips), "real trips"],
      [number(result.synthetic_trips), "synthetic trips"],
      result.frequent_paths_kept !== null && [
        percent(result.frequent_paths_kept),
        "of the commonest paths are kept",
      ],
    ),
    barChart("Jensen-Shannon divergence: 0 for equal shares, 1 for nothing in common", bars),
  ];
}
