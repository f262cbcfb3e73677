import { api, route } from "../lib/api.js";
import { budgetSummary, deltaLeft, epsilonLeft, gauge } from "../lib/budget.js";
import { button, card, empty, fill, h, heading, hint, link, more, row, split } from "../lib/dom.js";
import { cost, number, time } from "../lib/format.js";
import { form, numeric, refuse, text } from "../lib/forms.js";
import { titleOf } from "../lib/jobs.js";
import { pagedTable, table } from "../lib/tables.js";

const ledgerColumns = (total) => [
  ["When", ({ at }) => time(at), "brief"],
  ["Who", ({ client }) => client],
  [
    "What",
    ({ kind, summary }) =>
      kind === "query"
        ? h("code", {}, summary)
        : [h("span.badge", {}, titleOf({ kind })), " ", summary],
  ],
  [
    "Cost",
    (entry) => entry.kind !== "budget" && cost({ ...entry, rho: total.rho && entry.rho }),
    "number",
  ],
];

function grantCard(name, budgets, reload) {
  const epsilon = numeric("epsilon", "Epsilon (ε)", { required: true });
  const meaning = hint();
  epsilon.addEventListener("change", async () => {
    const explanation = await api
      .get(route`/budgets/explanation?epsilon=${epsilon.read()}`)
      .catch(() => null);
    fill(meaning, explanation?.text);
  });
  const client = text("client", "Client's name", { required: true });
  const delta = numeric("delta", "Delta (δ)", { placeholder: "0" });
  async function grant(values) {
    const shown = budgets.find((budget) => budget.client === values.client);
    const path = route`/datasets/${name}/budgets/${values.client}`;
    const { value: current, save } = await api.edit(path, 404);
    if (current?.epsilon !== shown?.epsilon || current?.delta !== shown?.delta)
      refuse("client", "This budget has changed since the page was loaded. Load it again.");
    const limit = { epsilon: values.epsilon, delta: values.delta ?? current?.delta };
    await save(limit).catch((error) => {
      throw error.status === 404 ? Object.assign(error, { field: "client" }) : error;
    });
    await reload();
  }
  client.addEventListener("input", () => {
    delta.control.placeholder = budgets.find((one) => one.client === client.read())?.delta ?? 0;
  });
  const fields = [
    client,
    row(epsilon, delta),
    hint(
      "The limits include past spending. An empty delta stays as it is. With a delta of 0, the client gets only the groups that the policy lists.",
    ),
    meaning,
  ];
  return card("Grant a budget", form(fields, { Grant: grant }));
}

export async function budgetsTab({ name, policy, isOwner, reload }) {
  const parent = policy?.link?.to;
  const mayGrant = isOwner && !parent;
  const { total, budgets } = await api.get(route`/datasets/${name}/budgets`);
  const [explanation, ledger] = await Promise.all([
    api.get(route`/budgets/explanation?epsilon=${total.epsilon}&delta=${total.delta}`),
    pagedTable(route`/datasets/${name}/ledger`, "entries", ledgerColumns(total)),
  ]);
  async function withdraw({ client }) {
    if (!confirm(`Withdraw the budget of ${client}? It loses access to its answers too.`)) return;
    await api.delete(route`/datasets/${name}/budgets/${client}`);
    await reload();
  }
  const access = (balance) => button("Withdraw", () => withdraw(balance));
  const columns = [
    ["Client", ({ client }) => h("strong", {}, client)],
    ["Limit", ({ epsilon, delta }) => cost({ epsilon, delta }), "number"],
    ["ε left", (balance) => number(epsilonLeft(balance)), "number"],
    ["δ left", (balance) => number(deltaLeft(balance)), "number"],
    ["Share left", gauge],
    ...(mayGrant ? [["Access", access]] : []),
  ];
  return split(
    [
      card("Total", budgetSummary(total), more("What the total means", hint(explanation.text))),
      mayGrant && grantCard(name, budgets, reload),
      parent &&
        hint(
          "Linked tables share these budgets and this ledger. See ",
          link(route`#/datasets/${parent}/budgets`, parent),
          ".",
        ),
    ],
    [
      budgets.length
        ? card("Clients", table(columns, budgets))
        : empty(
            "Nobody has a budget yet.",
            mayGrant && "Grant one to let an analyst ask questions.",
          ),
      ledger && card("Ledger", ledger),
    ],
  );
}

/** A ledger outlasts its dataset, for the admin and auditors. */
export async function deletedDatasetPage(context) {
  return [heading(context.name, "This dataset has been deleted."), await budgetsTab(context)];
}
