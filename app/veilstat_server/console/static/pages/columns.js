import { api, route, save } from "../lib/api.js";
import { asJson, button, card, h, hint, row } from "../lib/dom.js";
import { datum, number } from "../lib/format.js";
import { table } from "../lib/tables.js";

const MOST_VALUES_SHOWN = 12;
const MOST_PUBLIC_ROWS = 20;

export const rulesOf = (policy, name) =>
  policy && Object.hasOwn(policy.columns, name) ? policy.columns[name] : {};

function describe(bounds, values) {
  const listed = values?.slice(0, MOST_VALUES_SHOWN).map(datum).join(", ");
  const rest =
    values?.length > MOST_VALUES_SHOWN
      ? `, and ${number(values.length - MOST_VALUES_SHOWN)} more`
      : "";
  return [bounds?.join(" to "), listed && listed + rest].filter(Boolean).join("; ");
}

export function describeProposals({ proposed_bounds, proposed_values }) {
  const proposed = describe(proposed_bounds, proposed_values);
  return proposed && `proposed: ${proposed}`;
}

export function describeRules(rules) {
  if (rules.hidden) return "Hidden from analysts";
  return describe(rules.bounds, rules.values) || describeProposals(rules);
}

function sketch({ histogram, commonest, distinct }) {
  if (!histogram.length)
    return (
      commonest
        .slice(0, 4)
        .map(({ value }) => datum(value))
        .join(", ") + (distinct > 4 ? ", …" : "")
    );
  const most = Math.max(...histogram.map((bin) => bin.rows));
  const bar = ({ low, high, rows }) =>
    h("i", {
      title: `${datum(low)} to ${datum(high)}: ${number(rows)}`,
      style: { height: `${(100 * rows) / most}%` },
    });
  return h("div.histogram", { role: "img", "aria-label": "Histogram" }, histogram.map(bar));
}

function deleteButton(name, question) {
  async function remove() {
    if (!confirm(`${question} This cannot be undone.`)) return;
    await api.delete(route`/datasets/${name}`);
    location.hash = "#/datasets";
  }
  return button("Delete this dataset", remove, "danger");
}

async function profileCard({ name, policy }) {
  const { columns } = await api.get(route`/datasets/${name}/profile`);
  return card(
    "What is in the table",
    hint(
      "These figures are exact, and only you see them. Do not copy them into the policy, which is public: ask for a proposal on the Policy tab.",
    ),
    table(
      [
        ["Column", (c) => h("strong", {}, c.name)],
        ["Type", (c) => c.type],
        ["Missing", (c) => number(c.missing), "number"],
        ["Distinct", (c) => number(c.distinct), "number"],
        [
          "Range",
          (c) => c.type !== "text" && c.min !== null && `${datum(c.min)} to ${datum(c.max)}`,
        ],
        ["Values", sketch],
        ["Policy", (c) => describeRules(rulesOf(policy, c.name))],
      ],
      columns,
    ),
    row(deleteButton(name, `Delete ${name}, with all of its rows, answers and results?`)),
  );
}

function shapeCard({ dataset, policy, isOwner }) {
  const columns = [
    ["Column", (c) => h("strong", {}, c.name)],
    ["Type", (c) => c.type],
    [
      "Declared",
      (c) =>
        describeRules(rulesOf(policy, c.name)) ||
        (policy?.public ? "Nothing" : "Nothing: each query finds bounds or groups privately"),
    ],
  ];
  return card(isOwner ? "Columns" : "The table's public shape", table(columns, dataset.columns));
}

function sparkCard({ name, me, reload }) {
  const refresh = () => api.post(route`/datasets/${name}/refresh`).then(() => reload());
  return card(
    "The rows stay on Spark",
    hint(
      "Queries, heat maps on a grid and risk scores run there. For anything else, upload an extract. ",
      "After the table changes, the admin starts a new version, so that questions get new answers.",
    ),
    row(
      me.role === "admin" && button("Start a new version", refresh),
      deleteButton(name, `Delete ${name}, with its answers and results? The table on Spark stays.`),
    ),
  );
}

const rowsTable = (columns, rows) =>
  table(
    columns.map(({ name }) => [name, (values) => datum(values[name])]),
    rows,
  );

async function publicRowsCard({ name }) {
  const { columns, rows } = await api.get(route`/datasets/${name}/public-rows`);
  return card(
    "The first rows",
    hint("This table is public, so they are exact. Join it in a query on a private dataset."),
    rowsTable(columns, rows.slice(0, MOST_PUBLIC_ROWS)),
  );
}

const policyCard = ({ policy }) => policy && card("The whole policy", asJson(policy));

async function madeUpCard({ name }) {
  const path = route`/datasets/${name}/made-up-rows`;
  const { columns, rows } = await api.get(`${path}?rows=8`);
  const download = () =>
    save(api.file(`${path}?rows=1000`, { headers: { Accept: "text/csv" } }), `${name}-made-up.csv`);
  return card(
    "Made-up rows",
    hint(
      "Drawn from the policy alone. They show what a row looks like, and say nothing about the real ones.",
    ),
    rowsTable(columns, rows),
    row(button("1,000 rows as CSV", download, "download")),
  );
}

export async function columnsTab(context) {
  if (context.isOwner)
    return context.onSpark ? [shapeCard(context), sparkCard(context)] : profileCard(context);
  if (context.me.role === "auditor") return [shapeCard(context), policyCard(context)];
  const rowsCard = context.policy?.public ? publicRowsCard : madeUpCard;
  return [shapeCard(context), await rowsCard(context)];
}
