// A dataset's heading and tabs.

import { api, route } from "../lib/api.js";
import { empty, h, heading, link, navigation } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { anonymizeTab } from "./anonymize.js";
import { budgetsTab, deletedDatasetPage } from "./budgets.js";
import { columnsTab } from "./columns.js";
import { heatmapTab } from "./heatmap.js";
import { policyTab } from "./policy.js";
import { queryTab } from "./query.js";
import { riskTab } from "./risk.js";
import { rolesTab } from "./roles.js";
import { synthesisTab } from "./synthesis.js";
import { tracksTab } from "./tracks.js";
import { versionsTab } from "./versions.js";

const TABS = [
  { id: "query", title: "Query", render: queryTab, for: ["owner", "analyst"], needsPolicy: true },
  { id: "columns", title: "Columns", render: columnsTab, for: ["owner", "analyst", "auditor"] },
  { id: "policy", title: "Policy", render: policyTab, for: ["owner"] },
  {
    id: "budgets",
    title: "Budgets",
    render: budgetsTab,
    for: ["owner", "auditor"],
    needsPolicy: true,
  },
  { id: "roles", title: "Roles", render: rolesTab, for: ["owner"] },
  { id: "risk", title: "Risk", render: riskTab, for: ["owner"] },
  { id: "anonymize", title: "Anonymise", render: anonymizeTab, for: ["owner"] },
  { id: "synthesize", title: "Synthesise", render: synthesisTab, for: ["owner", "analyst"] },
  {
    id: "heatmap",
    title: "Heat map",
    render: heatmapTab,
    for: ["owner", "analyst"],
    needsPolicy: true,
  },
  {
    id: "tracks",
    title: "Tracks",
    render: tracksTab,
    for: ["owner", "analyst"],
    needsPolicy: true,
  },
  { id: "versions", title: "Versions", render: versionsTab, for: ["owner"] },
];
const NEED_AN_UPLOAD = ["roles", "anonymize", "synthesize", "tracks", "versions"];
const NEED_A_BUDGET = ["query", "budgets", "heatmap", "tracks"];

function describeUnit({ privacy_unit, link: parent, public: isPublic }) {
  if (isPublic) return "public";
  if (parent) return `linked to ${parent.to}`;
  return privacy_unit === null ? "each row is one person" : `protects each ${privacy_unit}`;
}

export async function datasetPage(context) {
  const { me, name } = context;
  const dataset = await api.get(route`/datasets/${name}`).catch((error) => {
    if (error.status !== 404 || !["admin", "auditor"].includes(me.role)) throw error;
  });
  if (!dataset) return deletedDatasetPage(context);
  const { value: policy, save: savePolicy } = await api.edit(route`/datasets/${name}/policy`, 409);
  const isOwner = dataset.rows !== null; // nobody else is told the exact size
  const viewer = isOwner ? "owner" : me.role === "auditor" ? "auditor" : "analyst";
  const onSpark = dataset.engine === "spark";
  const unsuited = [
    onSpark && NEED_AN_UPLOAD,
    policy?.public && [NEED_A_BUDGET, !isOwner && "synthesize"],
  ].flat(2);
  const tabs = TABS.filter((tab) => tab.for.includes(viewer) && !unsuited.includes(tab.id));
  const tab = tabs.find(({ id }) => id === (context.tab ?? (isOwner && "columns"))) ?? tabs[0];
  const base = route`#/datasets/${name}`;
  const names = dataset.columns.map((column) => column.name);

  const facts = [
    isOwner && count(dataset.rows, "row") + (onSpark ? " at the last count" : ""),
    onSpark && "on Spark",
    count(names.length, "column"),
    `version ${dataset.version}`,
    policy && describeUnit(policy),
  ];
  return [
    heading(name, facts.filter(Boolean).join(" · ")),
    h("nav.tabs", { "aria-label": "Dataset" }, navigation(tabs, tab, base)),
    tab.needsPolicy && !policy
      ? empty(
          "This needs a policy, which says who is protected and how much may be spent.",
          isOwner && link(`${base}/policy`, "Set the policy"),
        )
      : await tab.render({ ...context, dataset, names, policy, savePolicy, isOwner, onSpark }),
  ];
}
