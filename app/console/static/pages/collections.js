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
  link,
  note,
  row,
  secret,
  split,
  stack,
} from "../lib/dom.js";
import { count, number, percent, time } from "../lib/format.js";
import { form, lines, numeric, select, text, when } from "../lib/forms.js";
import { jobPanel } from "../lib/jobs.js";
import { table } from "../lib/tables.js";

const WATCH_MILLISECONDS = 5000;
const MOST_BARS = 25;
const MOST_ROWS = 500;
const MECHANISMS = {
  rr: "Randomized response",
  oue: "Unary encoding",
  rappor: "RAPPOR",
  staircase: "Staircase response",
};

const COLLECTIONS = [
  [
    "Collection",
    ({ name, closed }) => [
      h("strong", {}, link(route`#/collections/${name}`, name)),
      " ",
      closed && h("span.badge", {}, "closed"),
    ],
  ],
  ["Mechanism", ({ mechanism }) => MECHANISMS[mechanism]],
  ["ε a report", ({ epsilon }) => number(epsilon), "number"],
  ["Reports", ({ reports }) => number(reports), "number"],
];
const ESTIMATES = [
  ["Value", ({ value }) => value],
  ["Share", ({ share }) => h("strong", {}, percent(share)), "number"],
  ["95% interval", ({ low, high }) => `${percent(low)} to ${percent(high)}`, "number"],
  ["Detected", ({ detected }) => (detected ? "Yes" : "No")],
];

export async function collectionsPage() {
  const [created, list] = [stack(), stack()];
  async function refresh() {
    const { collections } = await api.get("/collections");
    fill(
      list,
      collections.length
        ? card(null, table(COLLECTIONS, collections))
        : empty(
            "You have no collections yet.",
            "Create one, and put its report key into your app.",
          ),
    );
  }
  async function create(body) {
    const { name, report_key } = await api.post("/collections", body);
    fill(created, secret(`This is the report key of ${name}, for your app.`, report_key));
    await refresh();
  }
  const mechanism = select("mechanism", "Answers", [
    ["auto", "One of a known list"],
    ["rappor", "Any text (RAPPOR)"],
  ]);
  const fields = [
    text("name", "Name", { required: true }),
    mechanism,
    when(
      mechanism,
      (chosen) => chosen === "auto",
      lines("values", "Values", {
        required: true,
        rows: 4,
        hint: "One a line. They cannot change later.",
      }),
      text("other", "Catch-all value", {
        hint: "The one that devices report for anything unlisted.",
      }),
    ),
    numeric("epsilon", "Epsilon (ε) of a report", { value: 1, required: true }),
  ];
  await refresh();
  return [
    heading(
      "Collections",
      "Each device randomises its own answer, so the service never sees a true one.",
    ),
    split(card("New collection", form(fields, { Create: create })), [created, list]),
  ];
}

function estimatesCard({ reports, estimates, unexplained }) {
  const ranked = estimates.toSorted((a, b) => b.share - a.share);
  const bars = ranked
    .slice(0, MOST_BARS)
    .map(({ value, share, low, high }) => ({ label: value, value: share, interval: [low, high] }));
  return card(
    `Estimates from ${count(reports, "report")}`,
    barChart("Share of devices, with 95% intervals", bars, { format: percent, tick: percent }),
    unexplained?.share > 0 &&
      note(
        `About ${percent(unexplained.share)} have a value that is not among the candidates.`,
        "caution",
      ),
    table(ESTIMATES, ranked.slice(0, MOST_ROWS)),
    ranked.length > MOST_ROWS &&
      hint(`These are the ${MOST_ROWS} commonest of ${count(ranked.length, "value")}.`),
  );
}

export async function collectionPage({ name, signal, reload }) {
  const path = route`/collections/${name}`;
  let collection = await api.get(path);
  const [outcome, checked] = [jobPanel(signal), hint()];
  const needsCandidates = collection.mechanism === "rappor";
  let [request, reportsShown] = [{}, null];

  async function estimate(wanted) {
    const { reports } = collection;
    if (!reports)
      fill(
        outcome,
        empty("No reports yet.", [
          "Put the report key into your app, or try ",
          h("code", {}, `veilstat collections simulate ${name}`),
        ]),
      );
    else if (needsCandidates && !wanted.candidates)
      fill(outcome, empty("List the values to look for."));
    else fill(outcome, estimatesCard(await api.post(`${path}/estimates`, wanted)));
    [request, reportsShown] = [wanted, reports];
  }

  async function watch() {
    if (signal.aborted) return;
    try {
      collection = await api.get(path);
      if (collection.reports !== reportsShown) await estimate(request);
      fill(checked, "New reports show here as they arrive.");
    } catch (error) {
      fill(checked, error.message);
    }
    setTimeout(watch, WATCH_MILLISECONDS);
  }

  const drawMap = async (period) => outcome.start(await api.post(`${path}/heatmap`, period));

  if (collection.grid) {
    fill(
      outcome,
      empty(
        `Devices have sent ${count(collection.reports, "location")}.`,
        "Draw the map to see where they are.",
      ),
    );
  } else {
    await estimate(request);
    watch();
  }
  const fields = [
    needsCandidates &&
      lines("candidates", "Candidates", { required: true, rows: 6, hint: "One a line." }),
    row(text("start", "From", { type: "date" }), text("end", "Until before", { type: "date" })),
  ];
  const toggle = button(collection.closed ? "Reopen" : "Close to new reports", () =>
    api.patch(path, { closed: !collection.closed }).then(reload),
  );
  return [
    heading(
      name,
      `${MECHANISMS[collection.mechanism]} · ε ${number(collection.epsilon)} a report · since ${time(collection.created_at)}`,
    ),
    split(
      [
        card(
          "Estimate",
          form(fields, collection.grid ? { "Draw the map": drawMap } : { Estimate: estimate }),
        ),
        card(collection.closed ? "Closed" : "Open", checked, row(toggle)),
      ],
      outcome,
    ),
  ];
}
