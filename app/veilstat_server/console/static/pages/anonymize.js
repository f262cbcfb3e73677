import { api, route } from "../lib/api.js";
import { card, fill, more, row, split, stack } from "../lib/dom.js";
import { choices, form, numeric, optional, select } from "../lib/forms.js";
import { latestJobPanel } from "../lib/jobs.js";
import { recordsCard } from "./records.js";
import { keyFields, orByRole, withKeys } from "./risk.js";

export async function anonymizeTab(context) {
  const { name, names } = context;
  const records = stack();
  const showRecords = async () => fill(records, await recordsCard(name));
  await showRecords();
  const panel = await latestJobPanel(
    context,
    ["recipe_search"],
    "Set a target to compare recipes by their risk and by the utility that they lose.",
    showRecords,
  );
  const fields = [
    keyFields(names),
    choices("keep", "Other columns to release", names, {
      hint: "They pass through unchanged. Columns that are ticked nowhere are left out.",
    }),
    numeric("target.k", "Smallest class (k)", {
      value: 5,
      min: 2,
      hint: "Everybody shares their quasi-identifiers with at least k − 1 others.",
    }),
    more(
      "More targets and options",
      numeric("target.risk", "Highest risk", { min: 0, max: 1, placeholder: "0.05" }),
      row(
        numeric("target.l", "l-diversity", { min: 1 }),
        numeric("target.t", "t-closeness", { min: 0, max: 1 }),
      ),
      select("weight", "Survey weights", orByRole(names)),
      select("household", "Household id, released with new numbers", optional(names)),
    ),
  ];
  async function search({
    "target.k": k,
    "target.risk": risk,
    "target.l": l,
    "target.t": t,
    ...body
  }) {
    panel.start(
      await api.post(route`/datasets/${name}/anonymize/search`, {
        ...withKeys(body),
        target: { k, risk, l, t },
      }),
    );
  }
  return split(
    card("Find a recipe", form(fields, { "Compare recipes": search })),
    stack(panel, records),
  );
}
