// A budget in plain words.

import { api, route } from "./api.js";
import { h, hint, note, stack } from "./dom.js";
import { number, percent } from "./format.js";

// Rounded, since 1 - 0.9 is not 0.1 in floating point.
export const epsilonLeft = (balance) =>
  Math.max(0, Number((balance.epsilon - balance.epsilon_spent).toFixed(9)));

export const deltaLeft = ({ delta, delta_spent }) =>
  delta - delta_spent > delta * 1e-9 ? delta - delta_spent : 0;

function describeDelta(balance) {
  if (!balance.delta) return null;
  if (deltaLeft(balance))
    return hint(`Delta (δ): ${number(deltaLeft(balance))} left of ${number(balance.delta)}.`);
  return note("All of the delta (δ) is spent. What needs none can still be asked.", "caution");
}

export function shareLeft(balance) {
  const spent = balance.rho
    ? balance.rho_spent / balance.rho
    : balance.epsilon_spent / balance.epsilon;
  return Math.max(0, 1 - spent) || 0;
}

export const gauge = (balance) =>
  h("progress", { value: shareLeft(balance), "aria-label": "Budget left" });

export function budgetSummary(balance) {
  const whose = balance.client ? "your budget" : "the dataset's total budget";
  const left = shareLeft(balance);
  return stack(
    h(
      "p.headline",
      {},
      h("strong", {}, number(epsilonLeft(balance))),
      ` left of ε ${number(balance.epsilon)}`,
    ),
    gauge(balance),
    hint(
      left > 0 ? `${percent(left)} of ${whose} remains. ` : `All of ${whose} is spent. `,
      "It does not refill, but earlier answers stay free.",
    ),
    balance.rho > 0 &&
      hint(
        `Under zCDP, costs add up in ρ: ${number(balance.rho_spent)} of ${number(balance.rho)} is spent. `,
        "Epsilon falls faster at first.",
      ),
    describeDelta(balance),
  );
}

/** An owner with no budget of its own draws on the total. */
export async function ownBalance({ name, me, isOwner }) {
  if (!isOwner) return api.get(route`/datasets/${name}/budgets/${me.name}`);
  const { total, budgets } = await api.get(route`/datasets/${name}/budgets`);
  return budgets.find(({ client }) => client === me.name) ?? total;
}
