import { api, route } from "../lib/api.js";
import { card, empty, h, heading, link, split } from "../lib/dom.js";
import { count } from "../lib/format.js";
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

export async function datasetsPage({ me }) {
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
  return [
    heading(
      "Datasets",
      "Nobody else can use a table until you give it a policy and grant a budget.",
    ),
    split(uploadCard(reading, refresh), [reading, list]),
  ];
}
