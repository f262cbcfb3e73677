// A query's answer or rehearsal, as a table and as charts with error bars.

import { api, route, save } from "../lib/api.js";
import { barChart } from "../lib/charts.js";
import { button, card, h, hint, note, notes, row } from "../lib/dom.js";
import { cost, count, datum, noisy } from "../lib/format.js";
import { table } from "../lib/tables.js";

const MOST_ROWS = 500;
const MOST_BARS = 40;

function cell(value, interval) {
  if (!interval || typeof value !== "number") return datum(value);
  const format = noisy(value, interval);
  return [
    h("strong", {}, format(value)),
    " ",
    h("span.interval", {}, interval.map(format).join(" to ")),
  ];
}

function chart(result, rows, keys) {
  const bars = rows
    .filter(({ values }) => typeof values[result] === "number")
    .map(({ values, intervals }) => ({
      label: keys.map((key) => datum(values[key])).join(" · ") || "All",
      value: values[result],
      interval: intervals.get(result),
    }));
  return barChart(result, bars);
}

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
    save(api.file(route`/queries/${answer.id}`, { headers: { Accept: "text/csv" } }), "answer.csv");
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
    notes(answer.notes),
    !isRehearsal &&
      row(
        button("answer.csv", download, "download"),
        hint(price(), " Ranges and error bars are 95% intervals."),
      ),
  );
}
