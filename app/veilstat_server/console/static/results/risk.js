import { barChart } from "../lib/charts.js";
import { notes } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { figures } from "../lib/tables.js";
import { verdictOf } from "./verdict.js";

function sizeLabel({ smallest, largest }) {
  if (largest === null) return `${smallest} or more`;
  return smallest === largest ? String(smallest) : `${smallest} to ${largest}`;
}

export function showRisk({ result }) {
  const classes = result.class_sizes.map((sizes) => ({
    label: sizeLabel(sizes),
    value: sizes.people,
  }));
  const subsets = result.worst_subsets.map(({ columns, sample_uniques }) => ({
    label: columns.join(" + "),
    value: sample_uniques,
  }));
  const units = result.counted ?? "people";
  return [
    verdictOf(result),
    figures(
      [percent(result.sample_uniqueness), `of ${units} are unique in the file`],
      [number(result.k), "in the smallest class (k)"],
      [number(result.expected_reidentifications), "expected re-identifications"],
      result.population_uniqueness && [
        percent(result.population_uniqueness.estimate),
        "are unique in the population",
      ],
    ),
    barChart(`The ${units}, by how many share their quasi-identifiers`, classes),
    subsets.some(({ value }) => value) &&
      barChart(`The ${units} that are unique on these columns alone`, subsets),
    notes(result.notes),
  ];
}
