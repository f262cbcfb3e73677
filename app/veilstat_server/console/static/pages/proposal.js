// Pays for proposed bounds, a cap and group values, and adds them to the policy.

import { api, route } from "../lib/api.js";
import { button, card, fill, h, hint, note, row } from "../lib/dom.js";
import { cost, count, datum } from "../lib/format.js";
import { form } from "../lib/forms.js";
import { mayLeave } from "../lib/leaving.js";
import { payment } from "../lib/price.js";
import { table } from "../lib/tables.js";

export const proposalsIn = ({ proposed_bounds, proposed_values }) => ({
  proposed_bounds,
  proposed_values,
});

export const hasProposals = (policy) =>
  Boolean(policy?.proposed_max_rows_per_unit) ||
  Object.values(policy?.columns ?? {}).some((c) => c.proposed_bounds || c.proposed_values);

function findings({ proposed, not_proposed }) {
  const [bounds, values] = [proposed.bounds, proposed.values].map(
    (byColumn) => new Map(Object.entries(byColumn)),
  );
  const names = [...new Set([...bounds.keys(), ...values.keys()])];
  const columns = [
    ["Column", (name) => h("strong", {}, name)],
    ["Bounds", (name) => bounds.get(name)?.join(" to ")],
    ["Groups", (name) => values.get(name)?.map(datum).join(", ")],
  ];
  const cap = proposed.max_rows_per_unit;
  return [
    cap !== null && h("p", {}, `Few people have more than ${count(cap, "row")}.`),
    names.length > 0 && table(columns, names),
    not_proposed.map(({ subject, column, reason }) =>
      note(`Could not propose ${subject.replaceAll("_", " ")} for ${column}. ${reason}`, "caution"),
    ),
  ];
}

export function proposalCard(context) {
  const { name, savePolicy, reload } = context;
  const epsilon = payment(context, "gaussian", "Epsilon (ε) for the proposal");
  const outcome = h("div.stack", { role: "status" });

  async function propose(body) {
    const proposal = await api.post(route`/datasets/${name}/policy/proposal`, body);
    epsilon.refresh();
    async function apply() {
      if (!mayLeave()) return;
      await savePolicy(proposal.policy, proposal.etag);
      await reload(); // the form above still holds the policy as it was
    }
    const price = proposal.replayed
      ? "A stored proposal, so free."
      : `Charged ${cost(proposal.charged)}.`;
    fill(outcome, findings(proposal), row(button("Add to the policy", apply), hint(price)));
  }

  const element = card(
    "Declare without peeking",
    hint(
      "Once the policy is saved, the service can propose bounds, a cap and groups from noisy measurements, which are charged to the total. Proposals never clamp or cap an answer.",
    ),
    form(epsilon, { "Pay and propose": propose }),
    outcome,
  );
  return Object.assign(element, { reprice: epsilon.refresh });
}
