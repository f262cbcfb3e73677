import { api, route } from "../lib/api.js";
import { card, empty, h, heading, hint, link, row, split } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { form, select, text } from "../lib/forms.js";
import { table } from "../lib/tables.js";
import { uploadCard } from "./upload.js";

const COLUMNS = [
  [
    "Dataset",
    ({ name, engine }) => [
      h("strong", {}, link(route`#/datasets/${name}`, name)),
      " ",
      engine === "spark" && h("span.badge", {}, "on Spark"),
    ],
  ],
  ["Version", ({ version }) => version, "number"],
  ["Size", ({ rows }) => (rows === null ? "Private" : count(rows, "row")), "number"],
  [
    "Policy",
    ({ has_policy }) =>
      has_policy ? h("span.badge.good", {}, "set") : h("span.badge.caution", {}, "needed"),
  ],
];

const RESERVED = [
  ["Name", ({ name }) => h("strong", {}, name)],
  ["Owner", ({ owner }) => owner ?? "A deleted client"],
];

function reservedCard(names, me, reload) {
  async function handOn({ name, owner }) {
    if (!confirm(`Give ${owner} the name ${name}, with its ledger and what was spent?`)) return;
    await api.put(route`/reserved-names/${name}`, { owner });
    await reload();
  }
  const choices = names.map(({ name }) => name);
  const fields = row(
    select("name", "Reserved name", choices),
    text("owner", "New owner", { required: true }),
  );
  return card(
    "Names of deleted datasets",
    hint("Only its owner can use such a name again, until the admin hands it on."),
    table(RESERVED, names),
    me.role === "admin" && form(fields, { "Hand on": handOn }),
  );
}

export async function datasetsPage({ me, reload }) {
  const mayUpload = me.role === "curator" || me.role === "admin";
  const advice = mayUpload
    ? "Upload a file to begin."
    : `Ask a dataset's curator to grant a budget to “${me.name}”.`;
  const list = h("div");
  async function refresh() {
    const { datasets } = await api.get("/datasets");
    list.replaceChildren(
      datasets.length
        ? card(null, table(COLUMNS, datasets))
        : empty("You have no datasets yet.", advice),
    );
  }
  await refresh();
  if (!mayUpload) return [heading("Datasets", "The tables that are open to you."), list];

  const reading = h("div");
  const { names } = await api.get("/reserved-names");
  const reserved = names.length > 0 && reservedCard(names, me, reload);
  return [
    heading(
      "Datasets",
      "Nobody else can use a table until you give it a policy and grant a budget.",
    ),
    split(uploadCard(reading, refresh), [reading, list, reserved]),
  ];
}
