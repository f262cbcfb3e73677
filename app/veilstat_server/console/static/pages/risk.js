import { api, route } from "../lib/api.js";
import { card, more, split } from "../lib/dom.js";
import { choices, form, numeric, select } from "../lib/forms.js";
import { latestJobPanel } from "../lib/jobs.js";

export const keyFields = (names) => [
  choices("quasi_identifiers", "Quasi-identifiers", names, {
    hint: "What an intruder could know about a person. With none ticked, those under Roles.",
  }),
  choices("sensitive", "Sensitive columns", names, { hint: "What they must not learn. Optional." }),
];

/** With none ticked, the service takes those of the description. */
export const withKeys = ({ quasi_identifiers, ...body }) =>
  quasi_identifiers.length ? { quasi_identifiers, ...body } : body;

export const orByRole = (names) => [[undefined, "As under Roles"], ...names];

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
        select("weight", "Survey weights", orByRole(names)),
        select("household", "Household", orByRole(names)),
        numeric("population_size", "People in the population", { min: 1 }),
      ),
  ];
  async function assess(body) {
    panel.start(await api.post(route`/datasets/${name}/risk`, withKeys(body)));
  }
  return split(card("Score the risk", form(fields, { "Score the risk": assess })), panel);
}
