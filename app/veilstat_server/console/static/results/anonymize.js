import { api, route } from "../lib/api.js";
import { barChart, scatterPlot } from "../lib/charts.js";
import { button, h, hint, note, notes } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { figures, table } from "../lib/tables.js";

export function showSearch({ result }, { start }) {
  const { dataset, version, candidates } = result;
  const make = async ({ recipe }) =>
    start(await api.post(route`/datasets/${dataset}/anonymize`, { ...recipe, version }));
  const buttons = new Map(
    candidates.map((c) => [
      c,
      button(
        "Make the file",
        () => make(c),
        c.number === result.best?.number ? "primary" : "plain",
      ),
    ]),
  );
  const point = (c) => ({
    x: c.loss,
    y: c.risk,
    label: String(c.number),
    title: c.description,
    kind: c.meets_target ? "good" : "muted",
    choose: () => buttons.get(c).focus(),
  });
  const isBeaten = (c) => candidates.some(({ loss, risk }) => loss <= c.loss && risk < c.risk);
  const front = candidates.filter((c) => !isBeaten(c)).sort((a, b) => a.loss - b.loss);
  const columns = [
    ["No.", (c) => c.number, "number"],
    [
      "Recipe",
      (c) => [c.description, " ", c.meets_target && h("span.badge.good", {}, "meets the target")],
    ],
    ["k", (c) => number(c.k), "number"],
    ["Risk", (c) => percent(c.risk), "number"],
    ["Loss", (c) => percent(c.loss), "number"],
    ["File", (c) => buttons.get(c)],
  ];
  return [
    note(result.verdict, result.best ? "good" : "caution"),
    scatterPlot(candidates.map(point).reverse(), {
      xTitle: "Utility lost (square-root scale)",
      yTitle: "Re-identification risk",
      format: percent,
      line: front.map(point),
    }),
    hint(
      "Lower left is better. Green recipes meet the target, and the line joins those that no other beats on both.",
    ),
    table(columns, candidates),
    notes(result.failed.map(({ description, reason }) => `${description}: ${reason}`)),
  ];
}

export function showAnonymized({ result }) {
  const losses = result.losses.map(({ name, loss }) => ({ label: name, value: loss }));
  return [
    result.warnings.map((warning) => note(warning, "caution")),
    figures(
      [number(result.rows), "rows"],
      result.k !== null && [number(result.k), "in the smallest class (k)"],
      result.risk !== null && [percent(result.risk), "re-identification risk"],
      [percent(result.information_loss), "of information lost"],
    ),
    losses.length > 0 &&
      barChart("Information lost, by column", losses, { format: percent, tick: percent }),
    notes(result.notes),
  ];
}
