// The price of what a form would release, and the balance that it would leave.

import { api } from "./api.js";
import { deltaLeft, epsilonLeft } from "./budget.js";
import { fill, h, hint } from "./dom.js";
import { cost, number } from "./format.js";
import { numeric } from "./forms.js";

const TYPING_PAUSE_MILLISECONDS = 350;

/** `costs` starts the sentence. Under zCDP the budget does not fall by the epsilon offered. */
export function describeQuote({ cost: price, affordable, remaining, budget }, costs = "Costs ") {
  const line = (amount, rest) => h("p", {}, costs, h("strong", {}, amount), rest);
  if (!affordable) {
    const left = budget.rho
      ? `ρ\u00a0${number(Math.max(0, budget.rho - budget.rho_spent))}`
      : `ε ${number(epsilonLeft(budget))}`;
    const delta = price.delta ? `, δ\u00a0${number(deltaLeft(budget))}` : "";
    return line(cost(price), `, which is more than you have left: ${left}${delta}.`);
  }
  const fall = price.rho && `ε ${number(epsilonLeft(budget) - remaining.epsilon)} (${cost(price)})`;
  const after = { epsilon: remaining.epsilon, delta: price.delta && remaining.delta };
  return line(fall || cost(price), `, and leaves ${cost(after)}.`);
}

/** Shows what `describe` gives. `refresh` asks now, and `refreshSoon` once typing pauses. */
export function pricePanel(describe, signal) {
  const preview = h("div.preview", { role: "status" });
  let [timer, latest] = [null, null];
  async function refresh() {
    clearTimeout(timer);
    preview.ariaBusy = "true";
    const asked = (latest = describe());
    const content = await asked.catch((error) => hint(error.message));
    if (asked !== latest) return;
    fill(preview, content);
    preview.ariaBusy = null;
  }
  function refreshSoon() {
    clearTimeout(timer);
    [latest, preview.ariaBusy] = [null, "true"];
    timer = setTimeout(refresh, TYPING_PAUSE_MILLISECONDS);
  }
  signal.addEventListener("abort", () => clearTimeout(timer));
  // Enter in a field does nothing while a form's first button is disabled, so it never pays.
  const noEnter = h("button", { hidden: true, disabled: true });
  return Object.assign(h("div", {}, noEnter, preview), { refresh, refreshSoon });
}

/** An epsilon with its price, for a release that has no plan of its own. */
export function payment({ name, signal }, mechanism, label = "Epsilon (ε) to pay") {
  const epsilon = numeric("epsilon", label, { value: 1, required: true });
  // The epsilon and the kind of noise set a price, so a count's stands for any release's.
  async function describe() {
    epsilon.check();
    const body = { sql: `SELECT COUNT(*) FROM "${name}"`, epsilon: epsilon.read(), mechanism };
    return describeQuote(await api.post("/queries/plan", body), "A new release costs ");
  }
  const price = pricePanel(describe, signal);
  epsilon.addEventListener("input", price.refreshSoon);
  price.refresh();
  return Object.assign(h("div.stack", {}, epsilon, price), { refresh: price.refresh });
}
