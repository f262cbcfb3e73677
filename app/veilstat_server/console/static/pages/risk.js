import { api, route } from "../lib/api.js";
import { card, more, split } from "../lib/dom.js";
import { choices, form, numeric, optional, refuse, select } from "../lib/forms.js";
import { latestJobPanel } from "../lib/jobs.js";

export const keyFields = (names) => [
  choices("quasi_identifiers", "Quasi-identifiers", names, {
    hint: "What an intruder could know about a person.",
  }),
  choices("sensitive", "Sensitive columns", names, { hint: "What they must not learn. Optional." }),
];

export function requireKeys({ quasi_identifiers }) {
  if (!quasi_identifiers.length) refuse("quasi_identifiers", "Tick at least one column.");
}

export async function riskTab(context) {
  const { name, names } = context;
  const panel = await latestJobPanel(
    context,
    ["risk"],
    "Tick the quasi-identifiers to see who could be singled out.",
  );
  const fields = [
    keyFields(names),
    !context.onSpark &&
      more(
        "If it is a sample",
        select("weight", "Survey weights", optional(names)),
        select("household", "Household", optional(names)),
        numeric("population_size", "People in the population", { min: 1 }),
      ),
  ];
  async function assess(body) {
    requireKeys(body);
    panel.start(await api.post(route`/datasets/${name}/risk`, body));
  }
  return split(card("Score the risk", form(fields, { "Score the risk": assess })), panel);
}
