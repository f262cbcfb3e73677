import { barChart } from "../lib/charts.js";
import { note, notes } from "../lib/dom.js";
import { cost, number, percent } from "../lib/format.js";
import { figures } from "../lib/tables.js";
import { verdictOf } from "./verdict.js";

const SHARES = { format: percent, tick: percent };

export function showSynthesis({ result }) {
  const { utility } = result;
  const kept = (result.relations ?? []).filter((relation) => relation.kept);
  const distances = utility?.columns.map(({ name, total_variation }) => ({
    label: name,
    value: total_variation,
  }));
  return [
    verdictOf(result),
    note(
      "These rows come from a model of the real ones, with no formal guarantee. Read the report before you share them.",
      "caution",
    ),
    figures(
      [number(result.rows), "rows"],
      utility?.two_way && [
        percent(utility.two_way.total_variation),
        "distance between two-way tables",
      ],
      utility?.classifier && [
        number(utility.classifier.auc),
        "AUC for telling them from real rows (0.5 is best)",
      ],
    ),
    distances && barChart("Distance from the real distribution, by column", distances, SHARES),
    notes(kept.map(({ relation }) => `Kept: ${relation}`)),
    notes(result.notes),
  ];
}

export function showPrivateSynthesis({ result }) {
  const tables = result.marginals.map(({ columns, noise_share }) => ({
    label: columns.join(" × "),
    value: noise_share,
  }));
  return [
    note("These rows are differentially private. Analysing them costs no more budget.", "good"),
    figures(
      [number(result.rows), "rows"],
      [cost(result.charged), "charged"],
      [number(tables.length), "noisy tables behind them"],
    ),
    barChart("Noise in each table that was measured", tables, SHARES),
    notes(result.notes),
  ];
}
