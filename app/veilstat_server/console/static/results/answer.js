// A query's answer or rehearsal, as a table and as charts with error bars.

import { api, route, save } from "../lib/api.js";
import { barChart } from "../lib/charts.js";
import { button, card, h, hint, note, notes, row } from "../lib/dom.js";
import { HIDDEN, cost, count, datum, noisy, range } from "../lib/format.js";
import { table } from "../lib/tables.js";

const MOST_ROWS = 500;
const MOST_BARS = 40;

const isEstimate = (value) => value === null || typeof value === "number";

function cell(value, interval) {
  if (!interval || !isEstimate(value)) return datum(value);
  const format = noisy(value, interval);
  const isUnknown = value === null && interval.every((end) => end === null);
  return [
    value === null ? h("span.absent", {}, HIDDEN) : h("strong", {}, format(value)),
    " ",
    h("span.interval", {}, !isUnknown && range(interval, format)),
  ];
}

function chart(result, rows, keys) {
  const bars = rows
    .filter(({ values }) => isEstimate(values[result]))
    .map(({ values, intervals }) => ({
      label: keys.map((key) => datum(values[key])).join(" · ") || "All",
      value: values[result],
      interval: intervals.get(result),
    }));
  return bars.some(({ value }) => value !== null) && barChart(result, bars);
}

/** The stated bounds and caps, which the values and their intervals take as given. */
const limits = ({ bounds = [], caps = [] }) => [
  ...bounds.map(({ results, low, high }) => [results, `values are clamped to [${low}, ${high}]`]),
  ...caps.map(({ results, cap }) => [results, `a person counts at most ${count(cap, "time")}`]),
];

export function answerCard(answer, sql) {
  const isRehearsal = "made_up_rows" in answer;
  const rows = answer.rows
    .slice(0, MOST_ROWS)
    .map((values, i) => ({ values, intervals: new Map(Object.entries(answer.intervals[i])) }));
  const results = answer.columns.filter((name) =>
    rows.some(({ intervals }) => intervals.has(name)),
  );
  const keys = answer.columns.filter((name) => !results.includes(name));
  const columns = answer.columns.map((name) => [
    name,
    (r) => cell(r.values[name], r.intervals.get(name)),
    results.includes(name) && "number",
  ]);
  const download = () =>
    save(
      api.file(route`/queries/${answer.id}`, { headers: { Accept: "text/csv" } }),
      `answer-${answer.id.slice(0, 8)}.csv`,
    );
  const price = () =>
    answer.replayed ? "A stored answer, so free." : `Charged ${cost(answer.charged)}.`;
  return card(
    isRehearsal ? "Rehearsal" : "Answer",
    h("code.hint", {}, sql),
    isRehearsal &&
      note(
        `This ran on ${count(answer.made_up_rows, "made-up row")}. It was free, and says nothing about the real data.`,
        "caution",
      ),
    rows.length > 0 &&
      rows.length <= MOST_BARS &&
      h(
        "div.halves",
        {},
        results.map((result) => chart(result, rows, keys)),
      ),
    rows.length ? table(columns, rows) : note("The answer has no rows."),
    answer.rows.length > MOST_ROWS &&
      note(`These are the first ${MOST_ROWS} of ${count(answer.rows.length, "row")}.`),
    notes([
      ...answer.notes,
      ...limits(answer)
        .filter(([names]) => names.length)
        .map(([names, limit]) => `For ${names.join(", ")}, ${limit}.`),
    ]),
    answer.id === null && hint("This read no rows, so it was free."),
    answer.id &&
      row(
        button("answer.csv", download, "download"),
        hint(price(), ` Of version ${answer.version}. Ranges and error bars are 95% intervals.`),
      ),
  );
}
