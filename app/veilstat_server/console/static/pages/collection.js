// One collection: its estimates, or its map if devices report locations.

import { api, route } from "../lib/api.js";
import { barChart } from "../lib/charts.js";
import {
  button,
  card,
  empty,
  fill,
  h,
  heading,
  hint,
  more,
  note,
  row,
  secret,
  split,
  stack,
} from "../lib/dom.js";
import { count, number, percent, time } from "../lib/format.js";
import { form, lines, numeric, text } from "../lib/forms.js";
import { jobPanel } from "../lib/jobs.js";
import { session } from "../lib/session.js";
import { table } from "../lib/tables.js";

const WATCH_MILLISECONDS = 5000;
const MOST_BARS = 25;
const MOST_ROWS = 500;
export const MECHANISMS = {
  rr: "Randomized response",
  oue: "Unary encoding",
  rappor: "RAPPOR",
  staircase: "Staircase response",
  square_wave: "Square wave",
  set_rr: "Randomized response for sets",
  set_oue: "Unary encoding for sets",
};

const ESTIMATES = [
  ["Value", ({ value }) => value],
  ["Share", ({ share }) => h("strong", {}, percent(share)), "number"],
  ["95% interval", ({ low, high }) => `${percent(low)} to ${percent(high)}`, "number"],
  ["Detected", ({ detected }) => (detected ? "Yes" : "No")],
];

const STATISTICS = [
  ["Statistic", ({ quantile }) => (quantile ? `Quantile ${quantile}` : "Mean")],
  ["Estimate", ({ value }) => h("strong", {}, value === null ? "" : number(value)), "number"],
  ["95% interval", ({ low, high }) => `${number(low)} to ${number(high)}`, "number"],
];

function robustColumns({ false_reports }, format) {
  if (false_reports === null) return [];
  const interval = ({ robust_low, robust_high }) =>
    `${format(robust_low)} to ${format(robust_high)}`;
  return [[`With ${count(false_reports, "false report")}`, interval, "number"]];
}

function estimatesCard(result) {
  const { reports, mean, quantiles, start, values_since } = result;
  if (!reports) return empty("No reports in this period.");
  const statistics = [...STATISTICS, ...robustColumns(result, number)];
  return card(
    `Estimates from ${count(reports, "report")}`,
    ...(mean ? [table(statistics, [mean, ...quantiles])] : shares(result)),
    values_since !== start && hint(`Devices took these values from ${time(values_since)} on.`),
  );
}

function shares(result) {
  const { estimates, unexplained } = result;
  const ranked = estimates.toSorted((a, b) => b.share - a.share);
  const bars = ranked
    .slice(0, MOST_BARS)
    .map(({ value, share, low, high }) => ({ label: value, value: share, interval: [low, high] }));
  return [
    barChart("Share of devices, with 95% intervals", bars, { format: percent, tick: percent }),
    unexplained?.share > 0 &&
      note(
        `About ${percent(unexplained.share)} have a value that is not among the candidates.`,
        "caution",
      ),
    table([...ESTIMATES, ...robustColumns(result, percent)], ranked.slice(0, MOST_ROWS)),
    ranked.length > MOST_ROWS &&
      hint(`These are the ${MOST_ROWS} commonest of ${count(ranked.length, "value")}.`),
  ];
}

function keyForm(path, name) {
  const issued = stack();
  async function rotate({ overlap_days }) {
    const { report_key } = await api.post(`${path}/key`, { overlap_days });
    fill(issued, secret(`This is the new report key of ${name}.`, report_key));
  }
  const overlap = numeric("overlap_days", "Days that earlier keys still work", {
    value: 90,
    min: 0,
    required: true,
  });
  return more("Replace the report key", form(overlap, { "Make a new key": rotate }), issued);
}

const noReports = (name) =>
  empty("No reports yet.", [
    "Put the report key into your app, or try ",
    h("code", {}, `veilstat collections simulate ${name}`),
  ]);

export async function collectionPage({ name, signal }) {
  const path = route`/collections/${name}`;
  let collection = await api.get(path);
  const { grid, mechanism } = collection;
  const [outcome, news] = [jobPanel({ signal }), hint()];
  const needsCandidates = mechanism === "rappor" && !grid;
  let [request, reportsShown] = [{}, null];

  /** Each map is a job, so the same reports are not drawn twice. */
  async function mapJob(wanted) {
    const asked = JSON.stringify([collection.created_at, collection.reports, wanted]);
    const drawn = session.recall(`map ${name}`);
    const earlier =
      drawn?.asked === asked && (await api.get(route`/jobs/${drawn.id}`).catch(() => null));
    if (earlier?.status === "done") return earlier;
    const job = await api.post(`${path}/heatmap`, wanted);
    session.keep(`map ${name}`, { asked, id: job.id });
    return job;
  }

  async function estimate(wanted) {
    const { reports } = collection;
    if (!reports) fill(outcome, noReports(name));
    else if (grid) outcome.show(await mapJob(wanted));
    else if (needsCandidates && !wanted.candidates)
      fill(outcome, empty("List the values to look for."));
    else fill(outcome, estimatesCard(await api.post(`${path}/estimates`, wanted)));
    [request, reportsShown] = [wanted, reports];
    showNews();
  }

  async function estimateAfresh(wanted) {
    collection = await api.get(path);
    await estimate(wanted);
  }

  function showNews() {
    const unshown = collection.reports - reportsShown;
    if (unshown > 0) fill(news, `Draw the map again to add ${count(unshown, "new report")}.`);
    else if (collection.closed) fill(news, "New reports are refused.");
    else fill(news, grid ? "The map is up to date." : "New reports show here as they arrive.");
  }

  async function watch() {
    if (signal.aborted) return;
    try {
      collection = await api.get(path);
      // Each map is a job, so only the first is drawn unasked.
      if (collection.reports === reportsShown || (grid && reportsShown)) showNews();
      else await estimate(request);
    } catch (error) {
      fill(news, error.message);
    }
    setTimeout(watch, WATCH_MILLISECONDS);
  }

  await estimate(request).catch((error) => fill(outcome, note(error.message, "danger")));
  setTimeout(watch, WATCH_MILLISECONDS);

  const fields = [
    needsCandidates &&
      lines("candidates", "Candidates", { required: true, rows: 6, hint: "One a line." }),
    row(text("start", "From", { type: "date" }), text("end", "Until before", { type: "date" })),
    !grid && numeric("false_reports", "False reports to allow for", { min: 0, step: 1 }),
  ];
  const [state, toggle] = [h("h2"), button("Close to new reports", switchState)];
  function showState() {
    fill(state, collection.closed ? "Closed" : "Open");
    fill(toggle, collection.closed ? "Reopen" : "Close to new reports");
  }
  async function switchState() {
    collection = await api.patch(path, { closed: state.textContent === "Open" });
    showState();
    if (grid || collection.reports === reportsShown) showNews();
  }
  showState();
  async function remove() {
    if (!confirm(`Delete ${name}, with all of its reports and maps? This cannot be undone.`)) return;
    await api.delete(path);
    location.hash = "#/collections";
  }
  const facts = [
    MECHANISMS[mechanism],
    grid && `${grid.columns} by ${grid.rows} cells`,
    `ε ${number(collection.epsilon)} a report`,
    collection.tickets && "tickets required",
    `since ${time(collection.created_at)}`,
  ];
  return [
    heading(name, facts.filter(Boolean).join(" · ")),
    split(
      [
        card("Estimate", form(fields, { [grid ? "Draw the map" : "Estimate"]: estimateAfresh })),
        card(null, state, news, row(toggle, button("Delete", remove, "danger")), keyForm(path, name)),
      ],
      outcome,
    ),
  ];
}
