import { api, route } from "../lib/api.js";
import { card, split } from "../lib/dom.js";
import { choices, form, numeric, optional, select, when } from "../lib/forms.js";
import { latestJobPanel } from "../lib/jobs.js";
import { payment } from "../lib/price.js";
import { orByRole } from "./risk.js";

const PRIVATE = ["dp", "Differentially private"];
const MODELS = [
  ["xgboost", "Boosted trees"],
  ["forest", "Random forest"],
  ["logit", "Logistic regression"],
  ["compare", "The best of the three models"],
];

export async function synthesisTab(context) {
  const { name, names, policy, isOwner } = context;
  const price = policy && !policy.public && payment(context, "gaussian");
  const panel = await latestJobPanel(
    context,
    ["synthesis", "dp_synthesis"],
    "Choose a method to make a table of people who do not exist.",
  );
  const method = select(
    "method",
    "Method",
    [...(price ? [PRIVATE] : []), ...(isOwner ? MODELS : [])],
    {
      hint:
        isOwner &&
        "A private table spends budget. A model is free and closer to the data, but gives no guarantee.",
    },
  );
  const fields = [
    method,
    choices("columns", "Columns", names, { hint: "With none ticked, all that can be used." }),
    numeric("rows", "Rows", {
      min: 1,
      hint: "If empty, about as many as there are. With survey weights, the whole population.",
    }),
    when(method, (chosen) => chosen === "dp", price),
    when(
      method,
      (chosen) => chosen !== "dp",
      select("household", "Household", orByRole(names)),
      select("weight", "Survey weights", orByRole(names)),
      select("stratum", "Stratum", optional(names)),
    ),
  ];
  async function synthesize({ columns, ...body }) {
    panel.start(
      await api.post(route`/datasets/${name}/synthesize`, {
        ...body,
        columns: columns.length ? columns : undefined,
      }),
    );
    if (body.method === "dp") price.refresh();
  }
  return split(card("Make synthetic rows", form(fields, { Synthesise: synthesize })), panel);
}
