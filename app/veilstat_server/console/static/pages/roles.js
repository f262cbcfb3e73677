// What each column is, for risk, anonymisation, synthesis and utility.

import { api, route } from "../lib/api.js";
import { card, fill, h, hint, note, stack } from "../lib/dom.js";
import { checkbox, form, select } from "../lib/forms.js";
import { table } from "../lib/tables.js";

const ROLES = [
  ["identifier", "Direct identifier"],
  ["quasi_identifier", "Quasi-identifier"],
  ["sensitive", "Sensitive"],
  ["weight", "Sampling weight"],
  ["household", "Household id"],
  ["other", "Other"],
];
const SCALES = [
  ["category", "Category"],
  ["quantity", "Quantity"],
];

function inputsOf({ name, role, scale, household_level }) {
  return {
    role: select("role", `Role of ${name}`, ROLES, { value: role, quiet: true }),
    scale: select("scale", `Scale of ${name}`, SCALES, { value: scale, quiet: true }),
    household_level: checkbox("", household_level, { "aria-label": `${name} is the household's` }),
  };
}

/** What was changed, and every proposed role, which saving confirms. */
function statementOf(column, inputs) {
  const values = Object.entries(inputs).map(([field, input]) => [field, input.read()]);
  return Object.fromEntries(
    values.filter(
      ([field, value]) => value !== column[field] || (field === "role" && column.reason),
    ),
  );
}

export async function rolesTab({ name }) {
  const path = route`/datasets/${name}/description`;
  const holder = stack();
  function show({ columns }, message) {
    const inputs = new Map(columns.map((column) => [column, inputsOf(column)]));
    const listing = table(
      [
        ["Column", (c) => [h("strong", {}, c.name), c.label && hint(c.label)]],
        ["Role", (c) => inputs.get(c).role],
        ["Scale", (c) => inputs.get(c).scale],
        ["The household's", (c) => inputs.get(c).household_level],
        ["Why", (c) => (c.stated.includes("role") ? "You stated it." : c.reason)],
      ],
      columns,
    );
    async function confirmRoles() {
      const stated = columns.map((c) => [c.name, statementOf(c, inputs.get(c))]);
      show(await api.patch(path, { columns: Object.fromEntries(stated) }), "The roles are saved.");
    }
    const saved = message && note(message, "good");
    fill(holder, form(listing, { "Confirm the roles": confirmRoles }), saved);
  }
  show(await api.get(path));
  return card(
    "What the columns are",
    hint(
      "Risk, anonymisation, synthesis and utility use these. They are proposed from names, labels and values, and only you see them.",
    ),
    holder,
  );
}
