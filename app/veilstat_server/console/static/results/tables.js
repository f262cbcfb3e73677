import { notes } from "../lib/dom.js";
import { HIDDEN, cost, number, range } from "../lib/format.js";
import { figures, table } from "../lib/tables.js";

const COLUMNS = [
  ["Table", ({ variables }) => variables.join(" × ") || "Total"],
  ["File", ({ file }) => file],
  ["Cells", ({ cells }) => number(cells), "number"],
  ["Standard error", ({ standard_error }) => number(standard_error), "number"],
];

export function showTables({ result }) {
  const total = result.total === null ? HIDDEN : number(result.total);
  return [
    figures(
      [total, `in all (${range(result.total_interval, number)})`],
      [cost(result.charged), "charged for the whole set"],
    ),
    table(COLUMNS, result.tables),
    notes(result.notes),
  ];
}
