import { barChart } from "../lib/charts.js";
import { note, notes } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { figures } from "../lib/tables.js";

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
  return [
    note(
      result.verdict,
      result.sample_uniques || result.direct_identifiers.length ? "danger" : "neutral",
    ),
    figures(
      [percent(result.sample_uniqueness), "of people are unique in the file"],
      [number(result.k), "in the smallest class (k)"],
      [number(result.expected_reidentifications), "expected re-identifications"],
      result.population_uniqueness && [
        percent(result.population_uniqueness.estimate),
        "are unique in the population",
      ],
    ),
    barChart("People, by how many share their quasi-identifiers", classes),
    subsets.some(({ value }) => value) &&
      barChart("People who are unique on these columns alone", subsets),
    notes(result.notes),
  ];
}
