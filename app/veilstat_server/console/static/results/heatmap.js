import { jobFile } from "../lib/api.js";
import { barChart } from "../lib/charts.js";
import { button, h, hint, note, notes } from "../lib/dom.js";
import { cost, count, number } from "../lib/format.js";
import { figures } from "../lib/tables.js";

const FRAME_MILLISECONDS = 700;

function player(job, frames, signal) {
  const pictures = job.files.filter((name) => /^frame_\d+\.png$/.test(name)).sort();
  const [image, label, addresses] = [h("img.map"), h("output"), new Map()];
  const slider = h("input", {
    type: "range",
    max: pictures.length - 1,
    value: 0,
    "aria-label": "Time",
    oninput: show,
  });
  const play = button("Play", toggle);
  let timer = null;

  async function show() {
    const index = slider.valueAsNumber;
    if (!addresses.has(index)) {
      const picture = jobFile(job, pictures[index]).then((response) => response.blob());
      addresses.set(index, picture.then(URL.createObjectURL));
    }
    try {
      const address = await addresses.get(index);
      if (signal.aborted || index !== slider.valueAsNumber) return;
      image.src = address;
      image.alt = `Heat map: ${frames[index].label}`;
      label.value = slider.ariaValueText = frames[index].label;
    } catch (error) {
      addresses.delete(index);
      label.value = error.message;
    }
  }

  function advance() {
    slider.value = (slider.valueAsNumber + 1) % pictures.length;
    show();
  }

  function toggle() {
    timer = timer ? clearInterval(timer) : setInterval(advance, FRAME_MILLISECONDS);
    play.textContent = timer ? "Pause" : "Play";
  }

  signal.addEventListener("abort", () => {
    clearInterval(timer);
    for (const address of addresses.values()) address.then(URL.revokeObjectURL, () => {});
  });
  show();
  return [pictures.length > 1 && h("div.player", {}, play, slider, label), image];
}

export function showHeatmap(job, { signal }) {
  const { result } = job;
  const isSequence = result.frames.length > 1;
  const units = { presence: "people", people: "people, added up by cell", time: "hours" };
  const interval = result.total_interval;
  const total = result.total === null ? `At least ${number(interval[0])}` : number(result.total);
  const range = interval?.[1] ? ` (${interval.map(number).join(" to ")})` : "";
  return [
    player(job, result.frames, signal),
    figures(
      [total, `${units[result.measure]}${isSequence ? ", in all frames" : ""}${range}`],
      [cost(result.charged), isSequence ? "charged for the whole sequence" : "charged"],
      [number(result.withheld_cells), "cells withheld"],
    ),
    notes(result.notes),
  ];
}

export function showLocationMap(job, { signal }) {
  const { reports, outside, epsilon, notes: doubts } = job.result;
  return [
    doubts.map((doubt) => note(doubt, "caution")),
    player(job, [{ label: count(reports, "report") }], signal),
    figures(
      [number(reports), "reports"],
      [number(Math.round(outside)), "estimated from outside"],
      [cost({ epsilon }), "for each report"],
    ),
    hint("Every value is an estimate. Trust the pattern, and not a single faint cell."),
  ];
}

const FATES = {
  used: "On the map",
  outside_box: "Outside its edges",
  censored: "In a censored area",
  outside_period: "Outside its period",
  no_time: "No time",
  no_coordinates: "No coordinates",
  no_fix: "At (0, 0)",
  off_the_globe: "Off the globe",
};

export function showCheck({ result }) {
  const rows = Object.keys(FATES).reduce((sum, fate) => sum + result[fate], 0);
  const bars = Object.entries(FATES)
    .filter(([fate]) => result[fate] > 0)
    .map(([fate, label]) => ({ label: `${label}: ${number(result[fate])}`, value: result[fate] }));
  return [
    result.warnings.map((warning) => note(warning, "caution")),
    figures(
      [number(result.used), "rows would be on the map"],
      [number(rows - result.used), "would be left out"],
    ),
    rows > result.used && barChart("Where the rows go", bars),
    hint("These counts are exact, and only you see them. Nothing was charged."),
  ];
}
