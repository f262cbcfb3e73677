import { api, route } from "../lib/api.js";
import { barChart, scatterPlot } from "../lib/charts.js";
import { button, h, hint, note, notes } from "../lib/dom.js";
import { select } from "../lib/forms.js";
import { number, percent } from "../lib/format.js";
import { figures, table } from "../lib/tables.js";
import { verdictOf } from "./verdict.js";

const FORMATS = [
  [[], "CSV"],
  [["excel"], "Excel and CSV"],
  [["parquet"], "Parquet and CSV"],
  [["spss"], "SPSS and CSV"],
  [["stata"], "Stata and CSV"],
];

const listing = (title, names) =>
  names?.length > 0 && h("p", {}, h("strong", {}, `${title}: `), names.join(", "));

function badge({ tone, verdict, meets_target, sampled_rows }) {
  if (sampled_rows) return h(`span.badge.${tone}`, { title: verdict }, "tried on a sample");
  if (tone === "good") return h("span.badge.good", {}, "meets the target");
  return meets_target && verdict && h(`span.badge.${tone}`, { title: verdict }, "not safe");
}

export function showSearch({ result }, { start }) {
  const { dataset, version, candidates } = result;
  const formats = select("formats", "Format of the file", FORMATS, {
    hint: "All but CSV keep types and labels, and a suppressed cell is a missing value.",
  });
  async function make({ recipe }) {
    const { version: latest } = await api.get(route`/datasets/${dataset}`);
    if (latest !== version)
      throw new Error(`The rows have changed since version ${version}. Compare the recipes again.`);
    const body = { ...recipe, version, formats: formats.read() };
    start(await api.post(route`/datasets/${dataset}/anonymize`, body));
  }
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
    kind: c.tone === "good" ? "good" : "muted",
    choose: () => buttons.get(c).focus(),
  });
  const measured = candidates.filter((c) => !c.sampled_rows);
  const isBeaten = (c) => measured.some(({ loss, risk }) => loss <= c.loss && risk < c.risk);
  const front = measured.filter((c) => !isBeaten(c)).sort((a, b) => a.loss - b.loss);
  const columns = [
    ["No.", (c) => c.number, "number"],
    [
      "Recipe",
      (c) => [c.description, " ", badge(c)],
    ],
    ["k", (c) => number(c.k), "number"],
    ["Risk", (c) => percent(c.risk), "number"],
    ["Loss", (c) => percent(c.loss), "number"],
    ["File", (c) => buttons.get(c)],
  ];
  return [
    verdictOf(result),
    listing("The file will hold", result.columns),
    listing("Left out", result.left_out),
    scatterPlot(candidates.map(point).reverse(), {
      xTitle: "Utility lost (square-root scale)",
      yTitle: "Re-identification risk",
      format: percent,
      line: front.map(point),
    }),
    hint(
      "Lower left is better. Green recipes are safe, and the line joins those that no other beats on both.",
    ),
    formats,
    table(columns, candidates),
    notes(result.failed.map(({ description, reason }) => `${description}: ${reason}`)),
  ];
}

export function showAnonymized({ result }) {
  const said = [result.verdict, ...(result.findings ?? [])];
  const losses = result.losses.map(({ name, loss }) => ({ label: name, value: loss }));
  return [
    verdictOf(result),
    result.warnings.filter((text) => !said.includes(text)).map((text) => note(text, "caution")),
    listing("The file holds", result.columns),
    figures(
      [number(result.rows), "rows"],
      result.k !== null && [number(result.k), "in the smallest class (k)"],
      result.risk !== null && [percent(result.risk), "re-identified, if known to be in the file"],
      [percent(result.information_loss), "of information lost"],
    ),
    losses.length > 0 &&
      barChart("Information lost, by column", losses, { format: percent, tick: percent }),
    notes(result.notes),
  ];
}
